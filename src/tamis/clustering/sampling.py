"""The randomized step of STREAM (Guha et al. 2003, after Indyk 1999): 2k medians in time O(n k).

Primal-dual finds k medians of sqrt(n k) random points, and k more of the sqrt(n k) points that are
farthest from those.
"""

import math

import numpy as np

from tamis.clustering.primal_dual import MAX_POINTS, primal_dual
from tamis.clustering.space import Space
from tamis.compute import Ints


def find_sampled_medians(space: Space, k: int, rng: np.random.Generator) -> Ints:
    """Up to `2 k` medians, as indices into the points."""
    size = min(math.ceil(math.sqrt(len(space) * k)), MAX_POINTS)
    drawn = rng.choice(len(space), size, p=space.weights / space.weights.sum())
    sample, counts = np.unique(drawn, return_counts=True)
    drawn_space = Space(space.rows.take(sample).with_weights(counts.astype(float)), space.metric)
    first = sample[primal_dual(drawn_space, k, rng).indices]

    distances = space.assign(first)[1]
    farthest = np.argsort(-distances, kind="stable")[:size]
    farthest = np.setdiff1d(farthest[distances[farthest] > 0], first)
    if not len(farthest):
        return first
    return np.concatenate([first, farthest[primal_dual(space.take(farthest), k, rng).indices]])
