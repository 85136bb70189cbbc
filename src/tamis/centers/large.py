"""The search for many centers, in which a point is compared only with centers near its own.

1. Seeding and the first steps run on the leading principal axes.
2. Meanwhile, centers that are cheap to close are swapped for points that gain more.
3. The last steps run on all columns.
"""

import numpy as np

from tamis.centers.closing import replace_unused_centers
from tamis.centers.moving import move_centers
from tamis.centers.partition import NEIGHBOR_COUNT, Assignment, Partition, find_neighbors
from tamis.centers.points import Points, Solution, draw_weighted_indices
from tamis.centers.search import find_smallest_per_label, seed_centers
from tamis.compute import Floats, Ints, find_nearest, normalize_rows
from tamis.compute.metrics import get_metric
from tamis.compute.projection import fit_projection

#: Below any of these limits, the search by swaps is affordable.
_MIN_CENTERS, _MIN_CENTER_VALUES = 256, 1 << 14
_MIN_WORK = 1 << 30  # rows times columns times centers
_AXIS_COUNT = 64
_OVERRELAXATION = 0.7  # Centers move 1.7 times as far as in Lloyd's step (Drezner 1995 uses 1.8).
_HARTIGAN_FACTOR = 2  # Doubling Hartigan's correction lowers the cost on text by 0.15%.
_MEDIAN_STEPS = 2  # Weiszfeld steps from the mean.
_MEDOID_ROUNDS = 3
_MAX_RELOCATIONS, _MAX_ROUNDS = 16, 10
_MAX_CENTER_ROUNDS = 200_000  # Bounds the time of the neighbor searches, which grows with k.
#: A relocation, or a round of two steps, that gains a smaller fraction of the cost is the last.
_MIN_RELOCATION_GAIN, _MIN_ROUND_GAIN = 2e-3, 5e-3


def is_large_problem(k: int, column_count: int, metric: str) -> bool:
    """Return whether `k` centers are placed by this module instead of by swaps."""
    return metric != "manhattan" and k >= _MIN_CENTERS and k * column_count >= _MIN_CENTER_VALUES


def is_expensive_problem(points: Points, k: int) -> bool:
    """Return whether the search by swaps, which costs 1 to 2% less on few rows, takes seconds."""
    return points.values.size * k >= _MIN_WORK


def find_many_centers(points: Points, k: int, rng: np.random.Generator) -> Floats:
    """Return up to `k` free centers. A few may serve no point."""
    centers, labels = _search_centers(_embed_rows(points.values, points), points, k, rng)
    if points.metric == "cosine":
        return move_centers(points, centers[:, :-1], labels, np.zeros(len(points)))
    return centers


def find_many_medoids(
    points: Points, pool: Floats, k: int, rng: np.random.Generator
) -> tuple[Ints, Solution]:
    """Return `k` rows of `pool`, which begins with the points, as indices and as a solution.

    There are fewer only if fewer points differ.
    """
    embedded = _embed_rows(pool, points)
    values, weights = embedded[: len(points)], points.weights
    centers, labels = _search_centers(values, points, k, rng)
    requested_count, k, is_median = k, len(centers), points.metric == "euclidean"
    extra_labels = find_nearest(embedded[len(points) :], centers)[0]
    for index in range(_MEDOID_ROUNDS):
        pool_labels = np.append(labels, extra_labels)
        by_label = Partition(embedded, np.ones(len(pool)), pool_labels, k)
        squares = by_label.reassign(centers, np.arange(k)[:, None], None).squares
        order, starts = np.lexsort((squares, pool_labels)), by_label.starts
        indices = np.minimum(starts[:-1, None] + np.arange(NEIGHBOR_COUNT), starts[1:, None] - 1)
        partition = Partition(values, weights, labels, k)
        chosen = partition.choose_medoids(embedded, order[indices], is_median)
        centers = embedded[chosen].astype(np.float64)
        if index + 1 < _MEDOID_ROUNDS:
            neighbors = find_neighbors(centers)
            found = partition.reassign(centers, neighbors, None)
            labels = _relocate_centers(values, weights, found, neighbors, is_median, rng)[0]
            Partition(values, weights, labels, k).fit_centers(centers)
    chosen = np.unique(chosen)
    current = replace_unused_centers(points, points.assign(pool[chosen]), requested_count, rng)
    if len(current.centers) != len(chosen) or not np.array_equal(current.centers, pool[chosen]):
        # A replacement is one of the points, so it is the nearest point in its own cluster.
        indices = {pool[index].tobytes(): index for index in chosen}
        nearest = find_smallest_per_label(
            current.labels, current.distances, len(current.centers), 1
        )
        nearest = nearest[np.argsort(current.labels[nearest])]
        pairs = zip(current.centers, nearest, strict=True)
        chosen = np.array([indices.get(center.tobytes(), index) for center, index in pairs])
    return chosen, current


def _embed_rows(values: Floats, points: Points) -> Floats:
    """Return rows whose Euclidean distances are monotone in the metric of `points`."""
    embedded = get_metric(points.metric).embed(values)
    is_near_overflow = values.dtype == np.float32 and max(values.max(), -values.min()) > 1e30
    return embedded.astype(np.float64) if is_near_overflow else embedded


def _search_centers(
    values: Floats, points: Points, k: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Return centers for the embedded `values`, and the labels that they were fitted to."""
    weights, is_median = points.weights, points.metric == "euclidean"
    is_wide = values.shape[1] > 2 * _AXIS_COUNT
    projected = fit_projection(values, _AXIS_COUNT).apply(values) if is_wide else values
    labels = seed_centers(Points(projected, weights, "sqeuclidean"), k, rng).labels
    centers = np.zeros((labels.max() + 1, projected.shape[1]))
    affordable_count = max(2, _MAX_CENTER_ROUNDS // k)
    for _ in range(min(_MAX_RELOCATIONS, affordable_count)):
        found, neighbors = _run_two_steps(projected, weights, labels, centers)
        labels, gain = _relocate_centers(projected, weights, found, neighbors, is_median, rng)
        if gain < _MIN_RELOCATION_GAIN:
            break
    labels = np.unique(labels, return_inverse=True)[1]
    centers, cost = np.zeros((labels.max() + 1, values.shape[1])), np.inf
    round_count = _MAX_ROUNDS
    if is_wide:  # Rounds in all columns are expensive, and correct only what the axes omit.
        round_count = max(1, round(_MAX_ROUNDS * _estimate_omitted_variance(values, projected)))
    for index in range(min(round_count, affordable_count)):
        is_angular = is_wide and index % 2 == 1
        found = _run_two_steps(values, weights, labels, centers, index > 0, is_angular)[0]
        labels, previous_cost, cost = found.labels, cost, (weights * found.squares).sum()
        if cost >= previous_cost * (1 - _MIN_ROUND_GAIN):
            break
    Partition(values, weights, labels, len(centers)).fit_centers(centers, _MEDIAN_STEPS * is_median)
    return centers, labels


def _estimate_omitted_variance(values: Floats, projected: Floats) -> float:
    """Return the fraction of the variance that `projected` lacks, on about 1,000 rows."""
    step = 1 + len(values) // 1000
    total, kept = (X[::step].var(axis=0, dtype=np.float64).sum() for X in (values, projected))
    return float(1 - kept / total) if total else 0.0


def _run_two_steps(
    values: Floats,
    weights: Floats,
    labels: Ints,
    centers: Floats,
    is_continued: bool = False,
    is_angular: bool = False,
) -> tuple[Assignment, Ints]:
    """Update `centers` in place and reassign the points, twice. Return the neighbors too.

    `is_continued` means that `labels` were assigned from `centers`. `is_angular` selects neighbors
    by direction from the mean: in many columns, the nearest ones are the same few central hubs.
    """
    k = len(centers)
    for step in range(2):
        partition, previous = Partition(values, weights, labels, k), centers.copy()
        partition.fit_centers(centers)
        if step or is_continued:
            centers += _OVERRELAXATION * (centers - previous)
        if not step:
            keys = normalize_rows(centers - centers.mean(axis=0)) if is_angular else centers
            neighbors = find_neighbors(keys)
        masses = np.bincount(labels, weights, k) / _HARTIGAN_FACTOR
        found = partition.reassign(centers, neighbors, masses)
        labels = found.labels
    return found, neighbors


def _relocate_centers(
    values: Floats,
    weights: Floats,
    found: Assignment,
    neighbors: Ints,
    is_median: bool,
    rng: np.random.Generator,
) -> tuple[Ints, float]:
    """Swap centers for points drawn by cost. Return the new labels and the relative gain."""
    k, labels, power = len(neighbors), found.labels, 0.5 if is_median else 1.0
    costs = weights * found.squares**power
    if k < 2 or not costs.any():
        return labels, 0.0
    losses = np.bincount(labels, weights * found.second_squares**power - costs, k)
    drawn = np.unique(draw_weighted_indices(weights * found.squares, 1 + k // 8, rng))
    nearest, squares = find_nearest(values, values[drawn], "sqeuclidean")
    savings = np.maximum(costs - weights * squares**power, 0)
    gains = np.bincount(nearest, savings, len(drawn))
    targets, (is_closed, is_protected) = np.full(len(drawn), -1), np.zeros((2, k), bool)
    closable, total = iter(np.argsort(losses, kind="stable")), 0.0
    for opened in np.argsort(-gains, kind="stable"):
        closed = next(
            (c for c in closable if not is_protected[c] and not is_closed[neighbors[c, 1]]), None
        )
        if closed is None or gains[opened] <= max(losses[closed], 0):
            break
        targets[opened], is_closed[closed], is_protected[neighbors[closed, 1]] = closed, True, True
        total += gains[opened] - losses[closed]
    fallbacks = np.where(is_closed[found.second_labels], neighbors[labels, 1], found.second_labels)
    labels = np.where(is_closed[labels], fallbacks, labels)
    is_moving = (targets[nearest] >= 0) & (savings > 0)
    return np.where(is_moving, targets[nearest], labels), float(total / costs.sum())
