"""The default clustering, which chooses the number and the shape of the groups in a uniform sample.

Density finds groups of any shape, and centers find many that touch. One test serves both: a border
counts only if the density falls there by more than it does in data without groups. If no border
does, the rows are divided into a few segments.
"""

from typing import Any, NamedTuple

import numpy as np

from tamis.centers import Points, Solution, refine_centers
from tamis.clustering.choosing import score_centers
from tamis.clustering.density import find_dense_groups
from tamis.clustering.divisive import divide_rows
from tamis.clustering.neighbors import build_neighbor_graph
from tamis.clustering.round_groups import (
    RoundGroups,
    choose_by_modularity,
    choose_by_silhouette,
    find_round_groups,
    measure_borders,
)
from tamis.compute import Floats, Ints, compute_distances, find_nearest, serial_blas
from tamis.compute.projection import refine_axes
from tamis.errors import InputError
from tamis.validation import check_count

#: The largest number that can be chosen.
MAX_GROUP_COUNT = 256
_SEARCH_ROWS = 4096  # The distances between this many take 64 MiB.
# In more columns than this, rows are taken as embeddings: valleys between their topics are shallow,
# and they are projected on as many principal axes.
_MAX_NARROW_WIDTH = 64
_FIRST_MAX_COUNT, _NESTED_MAX_COUNT = 64, 16
_MIN_CONCLUSIVE_COUNT = 8  # So many cells with a valley around each are not pieces of a shape.
_MIN_NESTED_ROWS, _MIN_NESTED_DEPTH = 40, 2.5  # Each group is one more chance for a false split.
_MIN_LATTICE_STEPS = 4  # Fewer values are kinds of row, and not rounded measurements.
_LATTICE_SHARE = 0.8
_ROUNDING_COST = 1e-10  # The squared float32 error of a row. Cells this tight hold equal rows.
_REFINING_STEPS = 4  # Of the centers, on the whole sample and in all columns.
_SEGMENT_COUNTS = 4, 5, 6
_SEGMENT_GAIN = 1.05  # A further segment must raise the silhouette by more than sampling does.

CountRange = tuple[int, int]


class Groups(NamedTuple):
    """A row belongs to the group of its nearest prototype.

    `is_clear` is false if the groups are segments, with no valleys between them.
    """

    prototypes: Floats
    prototype_labels: Ints
    is_clear: bool

    def assign(self, X: Floats) -> Ints:
        """Return the group of each row."""
        return self.prototype_labels[find_nearest(X, self.prototypes)[0]]

    def sort_by_size(self, X: Floats) -> tuple["Groups", Ints]:
        """Return the groups that rows of `X` are in, the largest first, and each row's group."""
        labels = self.assign(X)
        sizes = np.bincount(labels, minlength=self.prototype_labels.max() + 1)
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        is_kept = sizes[self.prototype_labels] > 0
        kept = Groups(
            self.prototypes[is_kept], ranks[self.prototype_labels[is_kept]], self.is_clear
        )
        return kept, ranks[labels]


def parse_count_range(value: Any, name: str) -> CountRange:
    """Return the bounds that are given as a pair or as text such as "3..8"."""
    try:
        low, high = map(int, value.split("..")) if isinstance(value, str) else value
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number or a range such as 3..8, not {value!r}"
        ) from None
    low = check_count(f"the lower bound of {name}", low, maximum=MAX_GROUP_COUNT)
    return low, check_count(f"the upper bound of {name}", high, max(2, low), MAX_GROUP_COUNT)


def find_groups(X: Floats, seed: int = 0, bounds: CountRange | None = None) -> Groups:
    """Return the groups in `X`, a uniform sample. Their number is within `bounds`, if given."""
    return find_clear_groups(X, seed, bounds) or find_segments(X, bounds)


def find_clear_groups(X: Floats, seed: int, bounds: CountRange | None) -> Groups | None:
    """Return the groups in `X` that have valleys between them, or None if there are none."""
    rng = np.random.default_rng(seed)
    searched = X[np.sort(rng.permutation(len(X))[:_SEARCH_ROWS])]
    with serial_blas():
        points = _create_points(_normalize_rows(_undo_rounding(searched)))
        labels, cells = _search_groups(points, X.shape[1] > _MAX_NARROW_WIDTH)
        if not labels.any():
            return None
        if bounds and not bounds[0] <= labels.max() + 1 <= bounds[1]:
            solution = choose_by_silhouette(points, max(2, bounds[0]), bounds[1])
            if not (cells := measure_borders(points, solution)[0]).is_complete:
                return None
        if cells is None:
            return Groups(searched, labels, True)
        everything, means = _create_points(X), _compute_means(searched, cells.solution.labels)
        centers = refine_centers(everything, everything.assign(means), _REFINING_STEPS).centers
    return Groups(centers, cells.cell_labels[np.unique(cells.solution.labels)], True)


def find_segments(X: Floats, bounds: CountRange | None = None) -> Groups:
    """Return 4 to 6 k-means cells, or as near to that as `bounds` and the distinct rows allow."""
    with serial_blas():
        points, best_score = _create_points(_normalize_rows(X)), -np.inf
        best: Solution = points.assign(points.values[:1])
        for count in np.unique(np.clip(_SEGMENT_COUNTS, *(bounds or (1, MAX_GROUP_COUNT)))):
            solution = divide_rows(points, int(count), steps=50)
            score = score_centers(points, solution).mean if len(solution.centers) > 1 else 0
            if score > _SEGMENT_GAIN * best_score:
                best, best_score = solution, score
    centers = _compute_means(X, best.labels)
    return Groups(centers, np.arange(len(centers)), False)


def compute_silhouette(X: Floats, labels: Ints) -> float:
    """Return the mean of 1 - a / b, for a row's distances to its group's mean and the next one."""
    if not labels.any():
        return 0.0
    step = 1 + len(X) // _SEARCH_ROWS
    distances, own = compute_distances(X[::step], _compute_means(X, labels)), labels[::step]
    inside = distances[np.arange(len(own)), own]
    distances[np.arange(len(own)), own] = np.inf
    outside = distances.min(axis=1)
    scales = np.maximum(inside, outside).clip(np.finfo(float).tiny)
    return float(np.mean((outside - inside) / scales))


def _compute_means(X: Floats, labels: Ints) -> Floats:
    """Return the mean row for each label that occurs, in ascending order."""
    return np.array([X[labels == label].mean(0, float) for label in np.unique(labels)])


def _search_groups(points: Points, is_wide: bool) -> tuple[Ints, RoundGroups | None]:
    """Return each row's group, and the cells if the groups consist of them."""
    X = points.values
    if len(X) < 2:
        return np.zeros(len(X), np.int64), None
    cells = find_round_groups(points, _FIRST_MAX_COUNT)
    if is_wide and cells.solution.cost > _ROUNDING_COST * len(X):
        topics = choose_by_modularity(points, build_neighbor_graph(X), MAX_GROUP_COUNT, cells)
        return topics.labels * (cells.has_valley or topics.has_valley), topics
    if len(cells.cell_labels) > 0.9 * _FIRST_MAX_COUNT:
        cells = find_round_groups(points, MAX_GROUP_COUNT)
    if cells.is_complete and cells.group_count >= _MIN_CONCLUSIVE_COUNT:
        labels = _split_groups(X, cells.labels, 2 * len(X) // cells.group_count)
    else:
        # On a line, all groups are intervals, and chance gaps are wide.
        dense = find_dense_groups(X, build_neighbor_graph(X)) if X.shape[1] > 1 else cells.labels
        labels = _split_groups(X, dense if dense.any() else cells.labels)
        if dense.any() and not (cells.is_complete and cells.group_count > labels.max()):
            return labels, None
        if dense.any() and X.shape[1] > 1:
            labels = _split_groups(X, cells.labels)
    return labels, cells if labels.max() < cells.group_count else None


def _split_groups(X: Floats, labels: Ints, min_size: int = 0) -> Ints:
    """Look for round groups within each of two or more groups that has `min_size` rows."""
    result, sizes = labels.copy(), np.bincount(labels)
    for label in np.flatnonzero(sizes >= max(min_size, _MIN_NESTED_ROWS)) if labels.any() else ():
        rows = np.flatnonzero(labels == label)
        max_count = max(_NESTED_MAX_COUNT, _FIRST_MAX_COUNT * len(rows) // len(X))
        points = _create_points(_normalize_rows(X[rows]))
        nested = find_round_groups(points, max_count, _MIN_NESTED_DEPTH).labels
        result[rows] = np.where(nested > 0, result.max() + nested, label)
    return np.unique(result, return_inverse=True)[1]


def _create_points(X: Floats) -> Points:
    return Points(X, np.ones(len(X)), "sqeuclidean")


def _undo_rounding(X: Floats) -> Floats:
    """Spread equal rows over their columns' steps, whose gaps would otherwise be valleys."""
    if X.shape[1] > _MAX_NARROW_WIDTH:
        return X
    steps = np.zeros(X.shape[1])
    for column, values in enumerate(X.T.astype(np.float64)):
        values, counts = np.unique(values, return_counts=True)
        if _MIN_LATTICE_STEPS < len(values) <= len(X) / 2:
            # Most values may be rounded more coarsely than the rest, so the frequent ones decide.
            order = np.argsort(-counts, kind="stable")
            count = int(np.searchsorted(np.cumsum(counts[order]), _LATTICE_SHARE * len(X)))
            frequent = np.sort(values[order[: max(count, _MIN_LATTICE_STEPS) + 1]])
            steps[column] = np.median(np.diff(frequent))
    return X + steps * np.random.default_rng(0).uniform(-0.5, 0.5, X.shape) if steps.any() else X


def _normalize_rows(X: Floats) -> Floats:
    """Return float32 rows within [-1, 1], on at most 64 principal axes (Halko et al. 2011)."""
    centered = X - np.median(X[:: 1 + len(X) // 256], axis=0).astype(np.float64)
    rows = np.ascontiguousarray(centered / (np.abs(centered).max() or 1), np.float32)
    if X.shape[1] <= _MAX_NARROW_WIDTH:
        return rows
    rows -= rows.mean(axis=0)
    axes = np.random.default_rng(0).normal(size=(X.shape[1], _MAX_NARROW_WIDTH)).astype(np.float32)
    return rows @ refine_axes(rows, axes, 3)
