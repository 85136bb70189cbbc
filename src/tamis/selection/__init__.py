"""Summaries: a few real rows that stand for the rest."""
