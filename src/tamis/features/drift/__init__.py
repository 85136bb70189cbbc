"""The comparison of two tables from their statistics."""

from tamis.features.drift.changes import Change, ExampleRow, TableComparison
from tamis.features.drift.comparison import SAMPLE_ROWS, compare_tables

__all__ = ["SAMPLE_ROWS", "Change", "ExampleRow", "TableComparison", "compare_tables"]
