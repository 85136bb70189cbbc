"""Reasons for extreme values and sentinels."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from tamis.anomaly.component import CERTAIN_SCORE
from tamis.anomaly.marginal import MarginalComponent
from tamis.compute import Floats
from tamis.features.columns.base import DetectorLayout
from tamis.features.outliers.findings import Explainer, Finding, TableRows
from tamis.io.values import format_quantities

_NORMAL_QUANTILE = 2.326  # The 99% quantile of a normal distribution, in deviations.


class MarginalExplainer(Explainer):
    """Gives each value beside the range that holds the middle 98% of its column."""

    def __init__(self, component: MarginalComponent, layout: DetectorLayout) -> None:
        self._component, self._layout = component, layout

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        values = rows.detector_input.values
        cells = self._component.find_extreme_cells(values)
        for row, column, score in zip(*(array.tolist() for array in cells), strict=True):
            name, value = self._layout.numeric_names[column], float(values[row, column])
            low, median, high = self._component.quantiles[column].tolist()
            side, edge = ("high", high) if value > median else ("low", low)
            spread = (abs(edge - median) or high - low) / _NORMAL_QUANTILE
            degree = abs(value - median) / spread if spread > 0 else 1 + abs(value - median)
            text = self._describe_value(column, value, "")
            degree = 1.0 if math.isnan(degree) else min(degree, sys.float_info.max)
            yield Finding(row, score, (name,), text, f"{name} {side}", degree)

    def explain_sentinels(self, values: Floats) -> Iterator[Finding]:
        """Yield a finding for each sentinel in `values`, in which they are not masked."""
        for column, sentinels in self._component.sentinels.items():
            name = self._layout.numeric_names[column]
            for sentinel in sentinels:
                text = self._describe_value(column, sentinel, "a sentinel, ")
                for row in np.flatnonzero(values[:, column] == sentinel).tolist():
                    yield Finding(row, CERTAIN_SCORE, (name,), text, f"{name} {sentinel}", 1.0)

    def _describe_value(self, column: int, value: float, prefix: str) -> str:
        name = self._layout.numeric_names[column]
        low, _, high = self._component.quantiles[column].tolist()
        if math.isnan(low):
            return f"{name} {value:g} (usually missing)"
        text, low_text, high_text = format_quantities(
            self._layout.is_date[column], value, low, high
        )
        usual = low_text if low == high else f"{low_text} to {high_text}"
        return f"{name} {text} ({prefix}usually {usual})"
