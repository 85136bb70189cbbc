"""The searches for k free centers and for k real rows, built from seeding, swaps and moves."""

import numpy as np

from tamis.centers.moving import refine_centers
from tamis.centers.points import Points, Solution, draw_weighted_indices
from tamis.centers.swaps import swap_in_candidates
from tamis.compute import Floats, Ints, as_readonly, find_nearest, jit

_STRIP_VALUES = 1 << 21  # `find_nearest` copies its centers: 12 bytes a value, so 24 MiB.
_MAX_ROUNDS = 12  # of swaps, at most
_MIN_RELATIVE_PROGRESS = 1e-3  # a round that gains a smaller share of the cost is the last


def seed_centers(
    points: Points, k: int, rng: np.random.Generator, start: Floats | None = None
) -> Solution:
    """Add points to `start` until there are `k` centers, or no point is left uncovered.

    Points are drawn by what they cost, as in k-means++, but a growing number at a time.
    """
    if start is None or not len(start):
        start = points.values[draw_weighted_indices(points.weights, 1, rng)]
    return add_centers(points, points.assign(start), k, rng)


def add_centers(points: Points, current: Solution, k: int, rng: np.random.Generator) -> Solution:
    """Continue `seed_centers` from the assignment in `current`."""
    centers, labels, distances, cost = current
    while len(centers) < k and cost > 0:
        count = min(k - len(centers), 1 + len(centers) // 2)
        new = points.assign(
            points.values[np.unique(draw_weighted_indices(points.weights * distances, count, rng))]
        )
        closer = new.distances < distances
        used = np.bincount(new.labels[closer], minlength=len(new.centers)) > 0
        labels = np.where(closer, len(centers) + np.cumsum(used)[new.labels] - 1, labels)
        centers = np.concatenate([centers, new.centers[used]])
        distances = np.minimum(distances, new.distances)
        cost = float((points.weights * distances).sum())
    return Solution(centers, labels, distances, cost)


def improve_by_swaps(
    points: Points, current: Solution, rng: np.random.Generator, candidate_count: int = 0
) -> Solution:
    """Run one round of swaps with points drawn by cost. Return `current` if none helps."""
    if current.cost == 0:
        return current
    candidates = points.values[_draw_candidates(points, current, candidate_count, rng)]
    chosen = swap_in_candidates(points, current, candidates)
    if chosen.max() < len(chosen):
        return current
    found = points.assign(np.concatenate([current.centers, candidates])[chosen])
    return found if found.cost < current.cost else current


def find_centers(
    points: Points, k: int, rng: np.random.Generator, start: Floats | None = None
) -> Solution:
    """Up to `k` free centers: seeding, then swaps among real points, then free moves."""
    current = seed_centers(points, k, rng, start)
    for _ in range(_MAX_ROUNDS):
        before, current = current.cost, improve_by_swaps(points, current, rng)
        if current.cost >= before * (1 - 10 * _MIN_RELATIVE_PROGRESS):
            break
    return refine_centers(points, current, steps=10, tolerance=_MIN_RELATIVE_PROGRESS)


def find_medoids(points: Points, pool: Floats, start: Floats, rng: np.random.Generator) -> Ints:
    """Rows of `pool` to serve as centers, one for each of `start`. `pool` begins with the points.

    Each round tries the rows nearest to each cluster's center, and some drawn by their cost.
    """
    k = len(start)
    chosen = _find_nearest_rows(start, pool, points.metric)
    current, failure_count = points.assign(pool[chosen]), 0
    for _ in range(_MAX_ROUNDS):
        if current.cost == 0 or failure_count == 2:
            break
        refined_centers = refine_centers(points, current, steps=2).centers
        central = find_smallest_per_label(
            *find_nearest(pool, refined_centers, points.metric), k, max(3, 64 // k)
        )
        drawn = _draw_candidates(points, current, 0, rng)
        candidates = np.concatenate([central, drawn])
        found = np.concatenate([chosen, candidates])[
            swap_in_candidates(points, current, pool[candidates], 4)
        ]
        better = points.assign(pool[found])
        failure_count = (
            failure_count + 1 if better.cost >= current.cost * (1 - _MIN_RELATIVE_PROGRESS) else 0
        )
        if better.cost < current.cost:
            chosen, current = found, better
    return chosen


def _find_nearest_rows(centers: Floats, pool: Floats, metric: str) -> Ints:
    """Return the index of each center's nearest row, searching `pool` in strips of bounded size."""
    indices, best = np.zeros(len(centers), np.int64), np.full(len(centers), np.inf)
    step = max(1, _STRIP_VALUES // pool.shape[1])
    for start in range(0, len(pool), step):
        labels, distances = find_nearest(centers, pool[start : start + step], metric)
        indices, best = (
            np.where(distances < best, start + labels, indices),
            np.fmin(distances, best),
        )
    return indices


def _draw_candidates(
    points: Points, current: Solution, count: int, rng: np.random.Generator
) -> Ints:
    count = count or 32 + 3 * len(current.centers) // 2
    return rng.permutation(
        np.unique(draw_weighted_indices(points.weights * current.distances, count, rng))
    )


def find_smallest_per_label(labels: Ints, values: Floats, k: int, count: int) -> Ints:
    """The indices, in order, of the `count` smallest different values under each of `k` labels."""
    smallest, found = np.full((k, count), np.inf), np.full((k, count), -1)
    _insert_smallest(as_readonly(labels), as_readonly(values), smallest, found)
    return np.sort(found[found >= 0])


@jit(_nrt=False)
def _insert_smallest(labels: Ints, values: Floats, smallest: Floats, found: Ints) -> None:
    last = smallest.shape[1] - 1
    for i in range(len(labels)):
        label, value = np.uintp(labels[i]), values[i]
        if value < smallest[label, last]:
            index = last
            while index > 0 and value < smallest[label, index - 1]:
                index -= 1
            if index == 0 or value > smallest[label, index - 1]:
                for j in range(last, index, -1):
                    smallest[label, j], found[label, j] = (
                        smallest[label, j - 1],
                        found[label, j - 1],
                    )
                smallest[label, index], found[label, index] = value, i
