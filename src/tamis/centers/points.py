"""Weighted points under a metric, and drawing from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, find_nearest


class Solution(NamedTuple):
    """Centers, each point's nearest one and distance to it, and the weighted sum of those."""

    centers: Floats
    labels: Ints
    distances: Floats
    cost: float


@dataclass(frozen=True, eq=False)
class Points:
    """The points that centers are to serve. Weights are positive.

    `caps` are their distances to centers that are there already, which no point's cost exceeds.
    """

    values: Floats
    weights: Floats
    metric: str
    caps: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def assign(self, centers: Floats) -> Solution:
        """Give each point to its nearest center."""
        labels, distances = find_nearest(self.values, centers, self.metric)
        distances = distances if self.caps is None else np.minimum(distances, self.caps)
        return Solution(centers, labels, distances, float((self.weights * distances).sum()))

    def get_cluster_weights(self, solution: Solution) -> Floats:
        """The weight that each center serves."""
        weights = self.get_active_weights(solution.distances)
        return np.bincount(solution.labels, weights, len(solution.centers)).astype(float)

    def get_active_weights(self, distances: Floats) -> Floats:
        """The weights, with 0 for points that are served as well without the new centers."""
        return self.weights if self.caps is None else self.weights * (distances < self.caps)

    @cached_property
    def column_order(self) -> Ints:
        """For each column, the points from its smallest value to its largest."""
        return as_readonly(np.argsort(np.ascontiguousarray(self.values.T), axis=1))


def draw_weighted_indices(mass: Floats, count: int, rng: np.random.Generator) -> Ints:
    """`count` indices in rising order, each drawn in proportion to `mass`; they may repeat.

    One falls in each of `count` equal parts of the total, which spreads them evenly.
    """
    cumulative = np.cumsum(mass)
    thresholds = (np.arange(count) + rng.random(count)) * (cumulative[-1] / count)
    return np.searchsorted(
        cumulative, np.minimum(thresholds, np.nextafter(cumulative[-1], 0)), side="right"
    )
