"""Closing the centers whose removal costs least, and a search that opens and closes in turn."""

import numpy as np

from tamis.centers.moving import refine_centers
from tamis.centers.points import Points, Solution
from tamis.centers.search import add_centers, seed_centers
from tamis.centers.swaps import find_two_nearest_centers
from tamis.compute import compute_distances

_MIN_RELATIVE_PROGRESS = 3e-4  # A round that lowers the cost by a smaller fraction has failed.


def close_centers(points: Points, current: Solution, count: int) -> Solution:
    """Close up to `count` centers. The one nearest to a closed center stays open."""
    nearest, k = find_two_nearest_centers(points, current), len(current.centers)
    losses = np.bincount(nearest.first_label, points.weights * (nearest.second - nearest.first), k)
    is_open, is_protected = np.ones(k, bool), np.zeros(k, bool)
    for center in np.argsort(losses, kind="stable"):
        if count and not is_protected[center]:
            is_open[center], count = False, count - 1
            center_distances = compute_distances(
                current.centers[center : center + 1], current.centers, points.metric
            )[0]
            is_protected[np.where(is_open, center_distances, np.inf).argmin()] = True
    return points.assign(current.centers[is_open])


def search_by_opening_and_closing(
    points: Points, current: Solution, rng: np.random.Generator, rounds: int
) -> Solution:
    """Open a few more centers, refine all, and close as many (Fritzke 2020).

    This escapes local optima that swaps cannot: in many dimensions, a real row is a poor center
    until it has moved. Each failure halves the number opened.
    """
    k = len(current.centers)
    count, retry_count = max(2, k // 8), rounds // 4
    for _ in range(rounds):
        if current.cost == 0 or k == 1 or not count:
            break
        trial = refine_centers(
            points,
            seed_centers(points, k + count, rng, current.centers),
            4,
            10 * _MIN_RELATIVE_PROGRESS,
        )
        while len(trial.centers) > k:
            trial = close_centers(points, trial, len(trial.centers) - k)
        trial = refine_centers(points, trial, 20, _MIN_RELATIVE_PROGRESS)
        if trial.cost >= current.cost * (1 - _MIN_RELATIVE_PROGRESS):
            count, retry_count = (count, retry_count - 1) if retry_count else (count // 2, 0)
        current = trial if trial.cost < current.cost * (1 - 1e-9) else current
    return current


def replace_unused_centers(
    points: Points, current: Solution, k: int, rng: np.random.Generator
) -> Solution:
    """`k` centers that all serve points, or as many as there are different points."""
    while True:
        is_used = points.get_cluster_weights(current) > 0
        if is_used.all() and (len(is_used) >= k or current.cost == 0):
            return current
        # Unused centers serve no point, so dropping them changes no distance.
        labels = (np.cumsum(is_used) - 1)[current.labels]
        current = current._replace(centers=current.centers[is_used], labels=labels)
        current = add_centers(points, current, k, rng)
