"""Chooses, for each numeric column, the label column and the numeric column that explain it best.

Both criteria are shares of the variance of its ranks, so neither outliers nor units affect them:
Kelley's epsilon squared for a label, and Spearman's correlation squared for a number.
"""

import math
from typing import NamedTuple

import numpy as np

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, Ints, serial_blas

MIN_GROUP_SIZE = 5  # The least for which the median and both ends of the usual range differ.
# The work is bounded by these. Further columns are not tested, and weaker relations are dropped.
_MAX_NUMERIC_COLUMNS, _MAX_LABEL_COLUMNS, _MAX_RELATION_COUNT = 256, 32, 32
_SCREENED_ROWS, _SCREENED_VALUES = 4096, 1 << 17
_MIN_DISTINCT_COUNT = 10  # With fewer distinct values, a column is a code or a flag.
# Under these shares, a column's own tails detect nearly as much, and the test only costs rate.
_MIN_LABEL_SHARE, _MIN_NUMERIC_SHARE = 0.1, 0.5
_MIN_STANDARD_ERRORS = 4  # A share must exceed 0 by as many, so that chance rarely selects one.
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MIN_BIN_SIZE, _MAX_BIN_COUNT = 16, 63
_UNBINNED_END_COUNT = 2  # Beyond so many rows from either end, a predictor's value is not trusted.


class Relation(NamedTuple):
    """The numeric column `target` depends on `predictor`, which indexes codes if `is_label`.

    `resolution` is the least difference between two values of the target.
    """

    target: int
    predictor: int
    is_label: bool
    resolution: float


def compute_uniform_sequence(count: int) -> Floats:
    """Return Weyl's low-discrepancy sequence in [0, 1), which needs no seed and has no period."""
    multiples = np.arange(count) * _GOLDEN_RATIO
    return multiples - np.floor(multiples)


def sort_codes(codes: Ints) -> Ints:
    """Return the stable order of non-negative `codes`. NumPy sorts 16-bit integers by radix."""
    return np.argsort(codes.astype(np.min_scalar_type(int(codes.max(initial=0)))), kind="stable")


def select_relations(sample: DetectorInput, group_column: int | None = None) -> list[Relation]:
    """Return the strongest relations. `group_column`, if given, is the label of every column."""
    values = sample.values[:, :_MAX_NUMERIC_COLUMNS]
    column_count, label_count = values.shape[1], min(sample.codes.shape[1], _MAX_LABEL_COLUMNS)
    if not column_count or column_count + label_count < 2 or len(values) < 2 * MIN_GROUP_SIZE:
        return []
    rows: slice | Ints = slice(None)
    if len(values) > (row_count := min(_SCREENED_ROWS, _SCREENED_VALUES // column_count)):
        rows = np.unique((compute_uniform_sequence(row_count) * len(values)).astype(np.intp))
    ranks, resolutions = compute_standard_ranks(np.array(values[rows].T, np.float64, order="C"))
    targets = np.flatnonzero(resolutions > 0)
    label_shares = np.zeros((max(1, label_count), len(targets)))
    for index in range(label_count) if group_column is None else [group_column]:
        shares = compute_label_shares(ranks[targets], sample.codes[rows, index])
        label_shares[index if group_column is None else 0] = shares
    if group_column is None:
        candidates = _select_best(label_shares, targets, _MIN_LABEL_SHARE, True)
    else:
        candidates = [(math.inf, target, group_column, True) for target in targets.tolist()]
    with serial_blas():
        filled = np.nan_to_num(ranks)
        shares = (filled @ filled[targets].T) ** 2
    shares[targets, np.arange(len(targets))] = 0
    # If a label explains more, the columns are related through it, and a bin would mix its groups.
    shares[shares < label_shares.max(axis=0)] = 0
    min_share = max(_MIN_NUMERIC_SHARE, _MIN_STANDARD_ERRORS**2 / ranks.shape[1])
    candidates += _select_best(shares, targets, min_share, False)
    candidates.sort(key=lambda candidate: -candidate[0])
    kept = candidates[: max(_MAX_RELATION_COUNT, 0 if group_column is None else len(targets))]
    return [Relation(*fields[1:], float(resolutions[fields[1]])) for fields in kept]


def compute_standard_ranks(columns: Floats) -> tuple[Floats, Floats]:
    """Return each row of `columns` as centered midranks of unit length, and its resolution.

    NaN stays NaN. The resolution is 0 for a column with too few distinct values to be a target.
    """
    ranks, resolutions = np.full(columns.shape, np.nan), np.zeros(len(columns))
    for index, column in enumerate(columns):
        order = np.flatnonzero(np.isfinite(column))
        order = order[np.argsort(column[order])]
        gaps = np.diff(column[order])
        bounds = np.concatenate([[0], np.flatnonzero(gaps) + 1, [len(order)]])
        if len(bounds) > 2:
            centered = (bounds[:-1] + bounds[1:] - len(order)).astype(float).repeat(np.diff(bounds))
            ranks[index, order] = centered / math.sqrt(np.square(centered).sum())
        if len(bounds) > _MIN_DISTINCT_COUNT:
            resolutions[index] = gaps[gaps > 0].min()
    return ranks, resolutions


def compute_label_shares(ranks: Floats, codes: Ints) -> Floats:
    """Return the share of each row of `ranks` that `codes` explain, or 0 if chance could."""
    order = sort_codes(codes)
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    ordered = ranks[:, order]
    is_missing = np.isnan(ordered)
    ordered[is_missing] = 0
    sizes = np.add.reduceat(~is_missing, starts, axis=1, dtype=np.int32)
    between = (np.add.reduceat(ordered, starts, axis=1) ** 2 / sizes.clip(1)).sum(axis=1)
    row_counts, group_counts = sizes.sum(axis=1), np.count_nonzero(sizes, axis=1)
    freedom = (row_counts - group_counts).clip(1)
    shares = 1 - (1 - between) * (row_counts - 1) / freedom
    errors = np.sqrt(2 * (group_counts - 1) / (freedom * row_counts))
    return np.where(shares > _MIN_STANDARD_ERRORS * errors, shares, 0.0)


def _select_best(
    shares: Floats, targets: Ints, min_share: float, is_label: bool
) -> list[tuple[float, int, int, bool]]:
    """Return the best predictor of each target, from `shares[predictor, target]`."""
    best = zip(shares.max(0).tolist(), targets.tolist(), shares.argmax(0).tolist(), strict=True)
    return [(*fields, is_label) for fields in best if fields[0] >= min_share]


class Bins(NamedTuple):
    """Ranges of a numeric predictor. Bin `i` holds the sample's values `lows[i]` to `highs[i]`."""

    lows: Floats
    highs: Floats

    @classmethod
    def fit(cls, values: Floats) -> "Bins":
        """Fit bins that hold fewer rows towards the ends, where the values are further apart."""
        ordered = np.sort(values[np.isfinite(values)].astype(np.float64))
        if len(ordered) > 2 * _UNBINNED_END_COUNT:
            ordered = ordered[_UNBINNED_END_COUNT:-_UNBINNED_END_COUNT]
        count = len(ordered)
        bin_count = min(_MAX_BIN_COUNT, round(math.sqrt(count) / 1.5))
        limit = math.log(max(1, count / _MIN_BIN_SIZE - 1))
        ranks = count / (1 + np.exp(np.linspace(limit, -limit, max(1, bin_count - 1))))
        starts = [0]
        for start in np.searchsorted(ordered, ordered[ranks.astype(int)]).tolist():
            if start - starts[-1] >= _MIN_BIN_SIZE:
                starts.append(start)
        return cls(ordered[starts], ordered[np.array([*starts[1:], count]) - 1])

    def compute_codes(self, values: Floats) -> Ints:
        """Return 1 plus the bin of each value. The first and last codes are for values in none."""
        edges = np.append(self.lows, np.nextafter(self.highs[-1], np.inf))
        return np.searchsorted(edges, values, "right")
