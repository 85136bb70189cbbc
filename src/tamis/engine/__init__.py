"""Runs an analysis over a source: aggregators, executors, file offsets and checkpoints."""
