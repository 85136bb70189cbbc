"""Moving each center to the point that minimizes its cluster's cost under the metric.

euclidean     a step toward the geometric median (Weiszfeld's, as modified by Vardi and Zhang
              for a center that coincides with a point)
sqeuclidean   the mean
manhattan     the median of each column
cosine        the direction of the mean direction
"""

from typing import Any

import numpy as np

from tamis.centers.points import Points, Solution
from tamis.compute import CenterIndex, Floats, Ints, as_readonly, jit, normalize_rows, sum_chunks
from tamis.compute.distances import get_chunk_size, slice_weights

_COINCIDENT, _WEIGHT, _COST = -3, -2, -1  # The trailing columns of the result of `_accumulate`.
_MIN_AMORTIZED_CENTERS = 256  # From here on, allocating the sums would dominate a short chunk.


def refine_centers(
    points: Points, start: Solution, steps: int, tolerance: float = 1e-5
) -> Solution:
    """Move centers and assign points in turn, until a step gains less than `tolerance`."""
    best = start
    for _ in range(steps):
        moved = points.assign(move_centers(points, best.centers, best.labels, best.distances))
        has_converged = moved.cost >= best.cost * (1 - tolerance)
        best = moved if moved.cost <= best.cost * (1 + 1e-9) else best
        if has_converged:
            break
    return best


def move_centers(points: Points, centers: Floats, labels: Ints, distances: Floats) -> Floats:
    """One step. A center without points stays where it is."""
    k, weights = len(centers), points.get_active_weights(distances)
    centers = np.array(centers, np.float64)
    if points.metric == "manhattan":
        halves = np.bincount(labels, weights, k) * (0.5 - 1e-12)
        values, order = as_readonly(points.values), points.column_order
        _fill_column_medians(
            values, order, as_readonly(weights), as_readonly(labels), halves, np.empty(k), centers
        )
        return centers
    if points.metric == "cosine":
        directions = normalize_rows(points.values)
        origins = np.zeros((k, directions.shape[1]))
        offset_sums = _sum_offsets(directions, weights, labels, distances, origins, False)[
            :, :_COINCIDENT
        ]
        lengths = np.linalg.norm(offset_sums[:, :-1], axis=1)
        is_moving = lengths > offset_sums[:, -1]  # else the rows of zeros outweigh the others
        centers[is_moving] = offset_sums[is_moving, :-1] / lengths[is_moving, None]
        return centers
    is_median = points.metric == "euclidean"
    return _apply_step(
        centers, _sum_offsets(points.values, weights, labels, distances, centers, is_median)
    )


def move_centers_in_pass(
    X: Floats, weights: Floats | None, centers: Floats, metric: str
) -> tuple[Floats, float]:
    """Assign `X` and take one step, under "euclidean" or "sqeuclidean", in constant memory.

    Returns the moved centers, and the cost of the original ones.
    """
    index, centers = CenterIndex(centers, metric, X), np.array(centers, np.float64)
    sums = np.zeros((len(centers), centers.shape[1] - _COINCIDENT))

    def run_chunk(rows: slice) -> Floats:
        values = as_readonly(X[rows])
        labels, distances = index.assign(values)
        labels, distances = as_readonly(labels), as_readonly(distances)
        chunk_weights = slice_weights(weights, rows)
        return _accumulate(values, chunk_weights, labels, distances, centers, metric == "euclidean")

    chunk_size = index.get_chunk_size(len(X))
    if len(centers) >= _MIN_AMORTIZED_CENTERS:
        chunk_size = max(chunk_size, 4 * len(centers))
    sum_chunks(run_chunk, len(X), chunk_size, sums)
    return _apply_step(centers, sums), float(sums[:, _COST].sum())


def _apply_step(centers: Floats, sums: Floats) -> Floats:
    """Move `centers`, in place, by the result of `_accumulate`."""
    offset_sums, coincident_weights = sums[:, :_COINCIDENT], sums[:, _COINCIDENT]
    lengths = np.linalg.norm(offset_sums, axis=1)
    is_moving = lengths > coincident_weights
    steps = (1 - coincident_weights[is_moving] / lengths[is_moving]) / sums[is_moving, _WEIGHT]
    centers[is_moving] += offset_sums[is_moving] * steps[:, None]
    return centers


def _sum_offsets(
    values: Floats,
    weights: Floats,
    labels: Ints,
    distances: Floats,
    centers: Floats,
    is_median: bool,
) -> Floats:
    """Run `_accumulate` on the pool."""
    arrays: list[Any] = [as_readonly(array) for array in (values, weights, labels, distances)]
    sums = np.zeros((len(centers), centers.shape[1] - _COINCIDENT))

    def run_chunk(rows: slice) -> Floats:
        values, weights, labels, distances = (array[rows] for array in arrays)
        return _accumulate(values, weights, labels, distances, centers, is_median)

    chunk_size = max(get_chunk_size(len(values), 1, values.shape[1]), 4 * len(centers))
    sum_chunks(run_chunk, len(values), chunk_size, sums)
    return sums


@jit
def _accumulate(
    values: Floats,
    weights: Floats,
    labels: Ints,
    distances: Floats,
    centers: Floats,
    is_median: bool,
) -> Floats:
    """For each center, the weighted sum of the vectors to its points, then three more columns.

    For a median, weights are divided by distances. A point at the center adds to `_COINCIDENT`.
    """
    sums = np.zeros((len(centers), centers.shape[1] - _COINCIDENT))
    for i in range(values.shape[0]):
        label, weight = np.uintp(labels[i]), weights[i]
        sums[label, _COST] += weight * distances[i]
        if is_median and distances[i] == 0:
            sums[label, _COINCIDENT] += weight
            continue
        weight = weight / distances[i] if is_median else weight
        sums[label, _WEIGHT] += weight
        for j in range(values.shape[1]):
            sums[label, j] += weight * (values[i, j] - centers[label, j])
    return sums


@jit(_nrt=False)
def _fill_column_medians(
    values: Floats,
    order: Ints,
    weights: Floats,
    labels: Ints,
    halves: Floats,
    remaining_weights: Floats,
    centers: Floats,
) -> None:
    for j in range(values.shape[1]):
        for label in range(len(halves)):
            remaining_weights[label] = halves[label]
        for i in order[j]:
            label = labels[i]
            if remaining_weights[label] > 0:
                centers[label, j] = values[i, j]
                remaining_weights[label] -= weights[i]
