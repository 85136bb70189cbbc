"""The fewest numeric columns whose repair makes a row normal, and their expected values."""

from typing import NamedTuple

import numpy as np

from tamis.anomaly.distances import NEIGHBOR_COUNT
from tamis.anomaly.neighbors import find_partial_neighbors
from tamis.anomaly.numeric_model import NumericModel
from tamis.anomaly.whitening import RobustWhitener
from tamis.compute import Floats, Ints

_MAX_NAMED_COLUMNS = 3  # What fits in one cell of a terminal table.
_NORMAL_SCORE = 2.0  # A repaired row must not be among the most extreme 1%.
_MIN_PARTIAL_CORRELATION = 0.3  # A column with less explains under a tenth of what is left.
_MIN_CONTEXT_SHARE = 0.8  # The share of the strongest relation's sum of squares that is named.


class Repair(NamedTuple):
    """Columns of one row that are at fault.

    `expected` has, for each, the median of the ten other reference rows that are nearest in the
    `context` columns, or in all other columns if there is no context. It is empty if no repair of
    a few columns suffices, and `columns` are then those that differ most from the nearest rows.
    """

    columns: tuple[int, ...]
    context: tuple[int, ...] = ()
    expected: tuple[float, ...] = ()


def find_repairs(model: NumericModel, values: Floats) -> dict[int, Repair]:
    """Return the repairs of the rows of `values` by index. A row with one value has none."""
    whitener, present_counts = model.whitener, np.count_nonzero(~np.isnan(values), axis=1)
    pending = np.flatnonzero(present_counts > 1)
    if whitener is None or not len(pending):
        return {}
    scaled = model.scaler.transform(values)
    by_residual, by_distance = _rank_columns(model, whitener, scaled)
    targets = np.minimum(_NORMAL_SCORE, model.score(values) / 2)
    candidates = [by_residual[:, :1], by_distance[:, :1], by_distance[:, 1:2]]
    candidates += [by_distance[:, :size] for size in range(2, _MAX_NAMED_COLUMNS + 1)]
    repairs: dict[int, Repair] = {}
    for candidate in candidates:
        rows = pending[present_counts[pending] > candidate.shape[1]]
        masked = values[rows].astype(np.float64)
        np.put_along_axis(masked, candidate[rows], np.nan, axis=1)
        rows = rows[model.score(masked) < targets[rows]]
        columns = np.sort(candidate[rows], axis=1)
        contexts = _select_contexts(whitener, scaled[rows], columns)
        expected = _compute_expected(model, scaled[rows], columns, contexts)
        for index in np.flatnonzero(~np.isnan(expected).any(axis=1)).tolist():
            context = np.flatnonzero(contexts[index]).tolist()
            repairs[int(rows[index])] = Repair(
                tuple(columns[index].tolist()),
                tuple(context) if len(context) <= _MAX_NAMED_COLUMNS else (),
                tuple(expected[index].tolist()),
            )
        pending = pending[~np.isin(pending, [*repairs])]
    for row in pending.tolist():
        count = min(_MAX_NAMED_COLUMNS, present_counts[row])
        repairs[row] = Repair(tuple(by_distance[row, :count].tolist()))
    return repairs


def _rank_columns(model: NumericModel, whitener: RobustWhitener, scaled: Floats) -> list[Ints]:
    """Order each row's columns by their residual, and by their difference from the nearest rows."""
    complete = whitener.impute(scaled)
    residuals = (complete - whitener.mean) @ whitener.precision
    residuals /= np.sqrt(whitener.precision.diagonal())
    count = min(NEIGHBOR_COUNT, len(model.reference))
    neighbors = find_partial_neighbors(scaled, model.reference, count)
    differences = complete - sum(model.reference[indices] for indices in neighbors.T) / count
    sizes = [np.where(np.isnan(scaled), -1, np.abs(each)) for each in (residuals, differences)]
    return [np.argsort(-each, axis=1, kind="stable") for each in sizes]


def _select_contexts(whitener: RobustWhitener, scaled: Floats, columns: Ints) -> np.ndarray:
    """Return a mask of the up to three columns that predict `columns`, or else of all others."""
    is_other = ~np.isnan(scaled)
    np.put_along_axis(is_other, columns, False, axis=1)
    strengths = whitener.compute_partial_correlations()[columns].max(axis=1) * is_other
    is_strong = strengths >= _MIN_PARTIAL_CORRELATION
    squares = np.square(strengths)
    is_enough = (squares * is_strong).sum(axis=1) > _MIN_CONTEXT_SHARE * squares.sum(axis=1)
    is_few = is_strong.sum(axis=1) <= _MAX_NAMED_COLUMNS
    return np.where((is_enough & is_few)[:, None], is_strong, is_other)


def _compute_expected(
    model: NumericModel, scaled: Floats, columns: Ints, contexts: np.ndarray
) -> Floats:
    """Return the medians of `columns` in the rows that are nearest in `contexts`, or NaN."""
    count = min(NEIGHBOR_COUNT + 1, len(model.reference))
    queries = np.where(contexts, scaled, np.nan)
    neighbors = find_partial_neighbors(queries, model.reference, count)
    # The row itself is left out if it is among them, and otherwise the farthest is.
    ranks = np.empty(neighbors.shape)
    for index, indices in enumerate(neighbors.T):
        distances = np.nansum(np.square(model.reference[indices] - queries), axis=1)
        is_same = ~(np.abs(model.reference[indices] - scaled) > 0).any(axis=1)
        ranks[:, index] = np.where(is_same, np.inf, distances)
    neighbors = np.take_along_axis(neighbors, np.argsort(ranks, axis=1)[:, :-1], axis=1)
    ordered = np.sort(model.reference_values[neighbors[:, None], columns[:, :, None]], axis=2)
    # The lower median is a value that occurs, which suits counts and codes.
    middle = np.maximum(0, np.count_nonzero(~np.isnan(ordered), axis=2) - 1) // 2
    return np.take_along_axis(ordered, middle[:, :, None], axis=2)[:, :, 0]
