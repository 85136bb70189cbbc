"""Values that are extreme in their own column, and sentinels."""

import math
from typing import NamedTuple

import numpy as np

from tamis.anomaly.component import Component, DetectorInput
from tamis.anomaly.mixture import GroupTails
from tamis.anomaly.numeric_model import NumericModel
from tamis.anomaly.sentinels import find_sentinels
from tamis.anomaly.tail import TailModel, estimate_resolution
from tamis.anomaly.tail_table import TailTable
from tamis.compute import Floats, Ints, map_chunks

_RANGE_SHARES = np.array([0.01, 0.5, 0.99])
_COLUMNS_PER_TASK = 4
# Cells are scored only if that gives their row a probability below this, which few do.
_MAX_ROW_PROBABILITY = 0.5
# Each tail takes half a millisecond to fit. Wider tables share one pair of tails, after scaling.
_MAX_SEPARATE_COLUMNS = 256
_MIN_REGROUPED_SCORE = 2.0  # Lower scores pass no threshold of practical use.


class ExtremeCells(NamedTuple):
    """Cells by row and column, each with its score after allowing for the number of columns."""

    rows: Ints
    columns: Ints
    scores: Floats


class MarginalComponent(Component):
    """Tests both tails of each numeric column. It finds sentinels, but does not score them.

    After `fit_group_tails`, a value must be extreme both in its column and in its row's group.
    """

    weight = 0.3

    def __init__(self, sample: Floats) -> None:
        column_count = sample.shape[1]
        is_pooled = column_count > _MAX_SEPARATE_COLUMNS

        def fit_columns(columns: slice) -> list[tuple[list[float], Floats, list[TailModel]]]:
            ordered = np.sort(np.ascontiguousarray(sample.T[columns], np.float64))
            return [_fit_column(values[~np.isnan(values)], not is_pooled) for values in ordered]

        fitted = [
            c for part in map_chunks(fit_columns, column_count, _COLUMNS_PER_TASK) for c in part
        ]
        sentinels, quantiles, tails = zip(*fitted, strict=True)
        self.sentinels = {column: values for column, values in enumerate(sentinels) if values}
        #: For each column, its values at 1%, 50% and 99%, without its sentinels.
        self.quantiles = np.array(quantiles)
        self._origins, self._units = np.zeros(column_count), np.ones(column_count)
        self._tails = list(tails)
        self._groups: tuple[NumericModel, GroupTails] | None = None
        if is_pooled:
            self._fit_pooled_tails(self.mask_sentinels(sample))
        self._penalty = math.log10(2 * len(self._tails))
        min_score = self._penalty - math.log10(_MAX_ROW_PROBABILITY)
        limits = np.array([[tail.get_limit(min_score) for tail in pair] for pair in self._tails])
        self._limits = self._origins + limits.T * [[-1], [1]] * self._units
        with np.errstate(over="ignore"):
            rounded = self._limits.astype(np.float32)
        # Rounded inwards, so that float32 values compare as they do with the float64 limits.
        is_outside = np.array([rounded[0] < self._limits[0], rounded[1] > self._limits[1]])
        inwards = np.array([[np.inf], [-np.inf]], np.float32)
        self._float32_limits = np.where(is_outside, np.nextafter(rounded, inwards), rounded)
        self._table = TailTable.concatenate([tail.table for pair in self._tails for tail in pair])

    def fit_group_tails(self, sample: Floats, model: NumericModel) -> None:
        """Learn the residuals of `sample`, without sentinels, if `model` has a mixture."""
        if model.mixture:
            sample = sample[np.random.default_rng(0).permutation(len(sample))]
            labels, group_count = model.assign_groups(sample), len(model.mixture.centers)
            is_pooled = sample.shape[1] > _MAX_SEPARATE_COLUMNS
            self._groups = model, GroupTails(sample, labels, group_count, is_pooled)

    def mask_sentinels(self, values: Floats) -> Floats:
        """Return `values` with NaN for each sentinel. It is a copy only if there are any."""
        masked = values.copy() if self.sentinels else values
        for column, sentinels in self.sentinels.items():
            masked[np.isin(values[:, column], sentinels), column] = np.nan
        return masked

    def find_sentinel_rows(self, values: Floats) -> dict[tuple[int, float], Ints]:
        """Return the rows of each sentinel that occurs, by its column and value."""
        return {
            (column, sentinel): offsets
            for column, sentinels in self.sentinels.items()
            for sentinel in sentinels
            if len(offsets := np.flatnonzero(values[:, column] == sentinel))
        }

    def score(self, rows: DetectorInput) -> Floats:
        cells, scores = self.find_extreme_cells(rows.values), np.full(rows.row_count, -np.inf)
        np.maximum.at(scores, cells.rows, cells.scores)
        return scores

    def find_extreme_cells(self, values: Floats) -> ExtremeCells:
        """Return the cells that are far enough out to matter."""
        lower, upper = self._float32_limits if values.dtype == np.float32 else self._limits
        is_extreme = (values < lower) | (values > upper)
        if is_extreme.flags.c_contiguous:
            rows, columns = np.divmod(np.flatnonzero(is_extreme), values.shape[1])
        else:
            columns, rows = np.divmod(np.flatnonzero(is_extreme.T), len(values))
        cells = values[rows, columns]
        with np.errstate(over="ignore"):
            scaled = (cells - self._origins[columns]) / self._units[columns]
        indices = 2 * (columns % len(self._tails))  # Pooled tails serve all columns.
        is_high = cells > upper[columns]
        scores = self._table.score(np.where(is_high, scaled, -scaled), indices + is_high)
        extreme = ExtremeCells(rows, columns, scores - self._penalty)
        self._limit_by_group(values, extreme)
        return extreme

    def _limit_by_group(self, values: Floats, cells: ExtremeCells) -> None:
        """Lower the scores of `cells` to those within their groups."""
        if self._groups and len(high := np.flatnonzero(cells.scores > _MIN_REGROUPED_SCORE)):
            (model, tails), rows, columns = self._groups, cells.rows[high], cells.columns[high]
            distinct, inverse = np.unique(rows, return_inverse=True)
            labels = model.assign_groups(values[distinct])[inverse]
            limits = tails.score(values[rows, columns], labels, columns)
            cells.scores[high] = np.minimum(cells.scores[high], limits.clip(_MIN_REGROUPED_SCORE))

    def _fit_pooled_tails(self, sample: Floats) -> None:
        """Scale each column by its larger half range. A constant one gets the median scale."""
        low, median, high = np.nan_to_num(self.quantiles).T
        units = np.maximum(high - median, median - low)
        fallback = np.median(units[units > 0]) if units.any() else 1.0
        self._origins, self._units = median, np.where(units > 0, units, fallback)
        scaled = (sample - self._origins) / self._units
        self._tails = [[TailModel.fit(np.fmax.reduce(each, axis=1)) for each in (-scaled, scaled)]]


def _fit_column(ordered: Floats, has_tails: bool) -> tuple[list[float], Floats, list[TailModel]]:
    """Return a column's sentinels, its quantiles, and the tails of its negated and plain values."""
    if sentinels := find_sentinels(ordered):
        ordered = ordered[~np.isin(ordered, sentinels)]
    positions = _RANGE_SHARES * (len(ordered) - 1)
    indices = np.where(_RANGE_SHARES < 0.5, np.ceil(positions), np.floor(positions)).astype(int)
    quantiles = ordered[indices] if len(ordered) else np.full(3, np.nan)
    if not has_tails:
        return sentinels, quantiles, []
    resolution = estimate_resolution(ordered)
    tails = [TailModel.fit_sorted(values, resolution) for values in (-ordered[::-1], ordered)]
    return sentinels, quantiles, tails
