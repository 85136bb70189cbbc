"""Choosing the number of clusters by the silhouette.

A row's silhouette is 1 - a / b, for its distances a and b to the nearest two centers. Starting
from many centers, the one whose removal costs least is closed repeatedly. The number with the best
mean silhouette wins, unless there is a larger one at which every cluster is still well separated.

The silhouette favors two clusters whenever one group lies far from the rest. So two gives way to a
close runner-up whose clusters all have sparse borders with their neighbors.
"""

from typing import NamedTuple

import numpy as np

from tamis.centers import Points, Solution, find_centers, refine_centers
from tamis.centers.closing import close_centers
from tamis.centers.swaps import find_two_nearest_centers
from tamis.compute import METRICS, Floats

#: The largest number that can be chosen.
MAX_AUTOMATIC_CLUSTERS = 64
#: Below this mean silhouette the data has no clear groups, and few clusters serve a reader best.
MIN_CLEAR_SILHOUETTE = 0.3
_MAX_UNCLEAR_CLUSTERS = 8
_MIN_SEPARATED_SILHOUETTE = 0.75  # a normal or uniform spread, cut in two, reaches 0.62 at most
_MIN_RUNNER_UP_RATIO = 0.85
#: A normal or uniform spread, cut in two, is no thinner at the cut: 1 or more.
_MAX_BORDER_DENSITY = 0.5
_ROWS_PER_CLUSTER = 5
#: 1 removes a row's own bias; at 2, rows without groups score as a large sample does.
_BIAS_EXPONENT = 2.5


class Choice(NamedTuple):
    """Centers, and their mean and their worst cluster's silhouette."""

    centers: Floats
    mean: float
    worst: float


def choose_cluster_count(sample: Points, points: Points, rng: np.random.Generator) -> Choice:
    """Place centers on `sample`, and score each number of them on all the `points`."""
    n_rows = points.weights.sum() / points.weights.min()
    max_count = int(min(MAX_AUTOMATIC_CLUSTERS, max(2, n_rows // _ROWS_PER_CLUSTER)))
    current, choices = find_centers(sample, max_count + max_count // 4, rng), []
    while len(current.centers) > 1:
        if len(current.centers) <= max_count:
            choices.append(score_centers(points, current))
        current = refine_centers(sample, close_centers(sample, current, 1), 3, 1e-3)
    best = max(choices, key=lambda choice: choice.mean, default=Choice(current.centers, 0.0, 0.0))
    if best.mean < MIN_CLEAR_SILHOUETTE:
        return max(
            choices[1 - _MAX_UNCLEAR_CLUSTERS :], key=lambda choice: choice.mean, default=best
        )
    if len(best.centers) == 2 and len(choices) > 1:
        second = max(choices[1 - _MAX_UNCLEAR_CLUSTERS : -1], key=lambda choice: choice.mean)
        if second.mean >= _MIN_RUNNER_UP_RATIO * best.mean and _has_sparse_borders(
            points, second.centers
        ):
            best = second
    return next(
        choice for choice in choices if choice is best or choice.worst >= _MIN_SEPARATED_SILHOUETTE
    )


def _has_sparse_borders(points: Points, centers: Floats) -> bool:
    """Whether each cluster has far fewer rows at its border than in as wide a band inside."""
    nearest = find_two_nearest_centers(points, points.assign(centers))
    depths = np.square(nearest.second, dtype=float) - np.square(nearest.first, dtype=float)
    for label in np.unique(nearest.first_label):
        own = nearest.first_label == label
        depth, weights = depths[own] / np.median(depths[own]), points.weights[own]
        if (
            weights[depth < 0.4].sum()
            > _MAX_BORDER_DENSITY * weights[np.abs(depth - 1) < 0.2].sum()
        ):
            return False
    return True


def score_centers(points: Points, current: Solution) -> Choice:
    """Return the centers with their silhouettes, less what small clusters gain by chance."""
    nearest, k, definition = (
        find_two_nearest_centers(points, current),
        len(current.centers),
        METRICS[points.metric],
    )
    ratios = nearest.first / np.maximum(nearest.second, np.finfo(np.float32).tiny)
    ratios = ratios if definition.root or definition.absolute else np.sqrt(ratios)
    cluster_weights = np.bincount(nearest.first_label, points.weights, k)
    # A row biases its own center toward itself, and the search fits chance concentrations of
    # rows. Correct both, or small clusters would always win.
    others = cluster_weights[nearest.first_label] - points.weights.min()
    is_singleton = others < points.weights.min() / 2
    bias_correction = (
        cluster_weights[nearest.first_label] / np.maximum(others, points.weights.min() / 2)
    ) ** _BIAS_EXPONENT
    ratios = np.where(is_singleton, 1, np.minimum(1, ratios * bias_correction))
    sums = np.bincount(nearest.first_label, points.weights * (1 - ratios), k)
    worst = (sums / np.where(cluster_weights > 0, cluster_weights, np.inf)).min()
    return Choice(current.centers, float(sums.sum() / cluster_weights.sum()), float(worst))
