"""One column of both sides, in the forms that the page and the plot show."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tamis.analyses.compare.sides import Side
from tamis.compute import Floats
from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.statistics import TableStatistics
from tamis.formatting import format_numbers, format_percent
from tamis.io.values import format_quantities, get_quantities
from tamis.render.distributions import count_labels

_QUANTITY_KINDS = "number", "date"


class LabelShares(NamedTuple):
    """Each side's label `counts` and their `totals`, and the `labels`, the most changed first."""

    counts: list[Mapping[str, int]]
    totals: list[int]
    labels: list[str]


class ColumnProfile:
    """The column `name` of both `sides`. A side that lacks it has no values."""

    def __init__(self, name: str, sides: tuple[Side, Side]) -> None:
        self.name, self._tables = name, [side.statistics for side in sides]
        self._columns = [table.columns.get(name, ColumnStatistics()) for table in self._tables]
        kinds = {column.kind for column in self._columns} - {"empty"}
        self.is_date = kinds == {"date"}
        self.is_quantity = self.is_date or kinds == {"number"}
        self.has_labels = not self.is_quantity and kinds <= {"label", *_QUANTITY_KINDS}

    def get_values(self) -> list[Floats]:
        """Return the value of each sampled row of each side, with NaN if it is no quantity."""
        return [
            get_quantities(table.get_sample().rows.typed, [self.name])[0]
            if self.name in table.columns
            else np.empty(0)
            for table in self._tables
        ]

    def compute_label_shares(self) -> LabelShares:
        """Return the labels by their terms of the Hellinger distance, which favors new labels."""
        counts, totals = [], []
        for table, column in zip(self._tables, self._columns, strict=True):
            side_counts, total = column.label_counts, column.value_count
            if column.kind in _QUANTITY_KINDS:
                side_counts = count_labels(table.get_sample().rows.typed[self.name])
                total = sum(side_counts.values())
            counts.append(side_counts)
            totals.append(max(1, total))

        def compute_sort_key(label: str) -> tuple[float, float, str]:
            first, second = (math.sqrt(counts[i].get(label, 0) / totals[i]) for i in range(2))
            return -abs(first - second), -first, label

        return LabelShares(counts, totals, sorted({*counts[0], *counts[1]}, key=compute_sort_key))

    def format_summary(self) -> list[tuple[str, str, str]]:
        """Return the name of each statistic, with its text for the reference and the current."""
        first, second = (
            _format_statistics(table, column, values) if self.name in table.columns else {}
            for table, column, values in zip(
                self._tables, self._columns, self.get_values(), strict=True
            )
        )
        keys = [key for key in first | second if key != "type" or first.get(key) != second.get(key)]
        return [(key, first.get(key, ""), second.get(key, "")) for key in keys]


def _format_statistics(
    table: TableStatistics, column: ColumnStatistics, values: Floats
) -> dict[str, str]:
    missing_share = 1 - column.value_count / table.row_count
    texts = {"type": column.kind, "missing": format_percent(missing_share)}
    if column.kind == "label":
        is_complete = sum(column.label_counts.values()) == column.value_count
        texts["distinct"] = f"{'' if is_complete else 'over '}{len(column.label_counts):,}"
    elif column.kind in _QUANTITY_KINDS and len(values := values[np.isfinite(values)]):
        median = float(np.quantile(values, 0.5, method="nearest"))
        ordered = format_quantities(column.kind == "date", column.minimum, median, column.maximum)
        texts |= dict(zip(("minimum", "median", "maximum"), ordered, strict=True))
        if column.kind == "number":
            with np.errstate(over="ignore", invalid="ignore"):
                texts["mean"] = format_numbers(float(values.mean()))[0]
                texts["std. dev."] = format_numbers(float(values.std()))[0]
    return texts
