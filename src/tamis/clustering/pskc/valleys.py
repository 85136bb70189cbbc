"""How well clusters follow the valleys of the density: a score that needs no labels.

A row's density f is one over the mean squared distance to its nearest rows. A cluster's boundary
density b is the highest density at which it touches a row outside it. Its excess of mass, the sum
of 1 - b / f over its rows above b, is near 0 if its border cuts through a peak or a ridge. Less an
allowance for chance and a cost for outliers, that is its surplus. The score is the total surplus
times the entropy of its shares: it rises with each real valley followed, and is 0 for one cluster.
"""

import math

import numpy as np

from tamis.clustering.labels import NOISE
from tamis.compute import Floats, Ints, compute_distances
from tamis.sketches.rows import find_first_copies

_NEIGHBOR_COUNT = 20
_LINKS = 5
_LINK_SPACING = 0.7  # a link is no denser than rows this share of its length apart
_CHANCE = 1.5  # times the root of a cluster's size
_SHALLOW = 0.1  # times its size
_OUTLIER_SPACING = 3  # times its cluster's typical spacing
_OUTLIER_COST = 2
_BACKGROUND = 1.5  # times the typical spacing of the sparsest cluster with a surplus
_CHUNK_ROWS = 256
_HALF = 1 << 27  # of the last place that a key keeps of a distance


class Valleys:
    """The distinct rows of `X`, their densities, and links to their nearest rows."""

    def __init__(self, X: Floats) -> None:
        self.rows, copies = np.unique(find_first_copies(X), return_counts=True)
        n = len(self.rows)
        self.k = min(_NEIGHBOR_COUNT, math.isqrt(n), n - 1)
        self.has_few_distinct_rows = n <= _NEIGHBOR_COUNT and 2 * n <= len(X)
        neighbor_indices, distances = _find_neighbors(X[self.rows], self.k)
        multiplicity = np.sqrt(copies[neighbor_indices].mean(axis=1))
        spacings = np.sqrt(np.square(distances).sum(axis=1) / max(self.k, 1))
        self.spacings = np.maximum(spacings / multiplicity, np.finfo(float).tiny)
        links = slice(1, _LINKS + 1)
        self.ends = np.array(np.broadcast_arrays(np.arange(n)[:, None], neighbor_indices[:, links]))
        gaps = _LINK_SPACING * distances[:, links] / multiplicity[:, None]
        self.gaps = np.maximum(self.spacings[self.ends].max(axis=0), gaps)

    def measure_clusters(self, labels: Ints) -> tuple[Floats, Floats]:
        """Each cluster's surplus, or 0 if it has none, and its typical spacing."""
        groups = labels[self.rows] - NOISE  # so that the noise is group 0
        sizes, sides = np.bincount(groups), groups[self.ends]
        boundary_spacings, crossing = np.full(len(sizes), np.inf), sides[0] != sides[1]
        for side in sides:
            np.minimum.at(boundary_spacings, side[crossing], self.gaps[crossing])
        typical = np.exp(np.bincount(groups, np.log(self.spacings)) / np.maximum(sizes, 1))
        excess = 1 - (self.spacings / np.maximum(boundary_spacings[groups], self.spacings)) ** 2
        excess[self.spacings > _OUTLIER_SPACING * typical[groups]] = -_OUTLIER_COST
        surplus = np.bincount(groups, excess) - _CHANCE * np.sqrt(sizes) - _SHALLOW * sizes
        return np.maximum(surplus[1:], 0), typical[1:]

    def compute_score(self, labels: Ints) -> tuple[float, int]:
        """The score, then what settles ties: the size of the largest cluster.

        A few sets of copies have no valleys to show, and there the number of clusters does.
        """
        surplus, sizes = self.measure_clusters(labels)[0], np.bincount(labels - NOISE)[1:]
        surplus = np.sort(surplus[surplus > 0])
        score = float(np.sum(surplus * np.log(surplus.sum() / surplus)))
        return round(score, 6), len(sizes) if self.has_few_distinct_rows else int(
            sizes.max(initial=0)
        )

    def remove_noise_clusters(self, labels: Ints) -> Ints:
        """`labels`, where clusters with no surplus are noise if they are specks or background."""
        surplus, typical = self.measure_clusters(labels)
        is_negligible = np.bincount(labels - NOISE)[1:] < self.k
        if surplus.any():
            is_negligible |= typical > _BACKGROUND * typical[surplus > 0].max()
        return np.where(np.append(is_negligible & (surplus == 0), True)[labels], NOISE, labels)


def _find_neighbors(X: Floats, k: int) -> tuple[Ints, Floats]:
    """Each row and its k nearest, ties to the first, and their distances."""
    neighbor_indices, distances = np.empty((len(X), k + 1), np.intp), np.empty((len(X), k + 1))
    for start in range(0, len(X), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        table = compute_distances(X[rows], X)
        # A key is a distance's leading bits, then its column, so that rounding breaks no ties.
        keys = (table.view(np.int64) + _HALF) & -(2 * _HALF) | np.arange(len(X))
        neighbor_indices[rows] = np.sort(np.partition(keys, k)[:, : k + 1]) & (2 * _HALF - 1)
        distances[rows] = np.take_along_axis(table, neighbor_indices[rows], axis=1)
    return neighbor_indices, distances
