"""The published experiments, run again with Tamis (docs/experiments.md)."""
