"""Groups that are connected by density: HDBSCAN (Campello et al. 2013) with a test of each border.

Rows join along the minimum spanning tree. Of the nested components, those with the greatest excess
of mass are taken, and every other row joins one along the tree. Two groups then stay apart only if
an empty gap or a significant valley lies between them.
"""

from dataclasses import dataclass, field

import numpy as np

from tamis.clustering.neighbors import NeighborGraph
from tamis.clustering.valleys import measure_valley
from tamis.compute import Floats, Ints

_MIN_SHARE, _MIN_SIZE = 0.02, 5  # The smallest group, as a share of the rows and as a count.
# The tree's edge over the core distances on both sides. Evenly filled curves, which have the widest
# chance gaps, reach 2.3.
_MIN_GAP_RATIO = 2.5
# These borders were chosen as the sparsest places, so they need more depth than those of centers.
_MIN_DEPTH = 3.0
_MAX_DENSITY_RATIO = 0.65  # The bend of an evenly filled curve gives a ratio of 0.7 or more.
# A valley is sought among this many rows on each side, relative to the smaller group.
_BORDER_SHARES = 1, 0.3
_CERTAIN_STRENGTH = 2.0  # Such a border is not measured again when its groups grow.


@dataclass
class _Component:
    """Connected rows, with the sum of the densities (1 / edge length) at which they joined."""

    rows: list[int]
    density_sum: float = 0.0
    groups: list[list[int]] = field(default_factory=list)
    group_mass: float = 0.0

    def select_groups(self, density: float) -> tuple[list[list[int]], float]:
        """Return itself or its groups, whichever have more excess of mass above `density`."""
        mass = self.density_sum - len(self.rows) * density
        if self.groups and mass < self.group_mass:
            return self.groups, self.group_mass
        return [self.rows.copy()], mass


def find_dense_groups(X: Floats, graph: NeighborGraph) -> Ints:
    """Return the group of each row of `X`. All are 0 if no border is significant."""
    if not (groups := select_components(graph)):
        return np.zeros(len(X), np.int64)
    labels = _attach_rows(graph, groups)
    crossing = np.flatnonzero(labels[graph.edges[:, 0]] != labels[graph.edges[:, 1]])
    strengths = {edge: _measure_border(X, graph, labels, edge) for edge in crossing.tolist()}
    # The weakest border goes first, because larger groups give the others more evidence.
    while strengths and strengths[weakest := min(strengths, key=strengths.__getitem__)] < 1:
        del strengths[weakest]
        first, second = labels[graph.edges[weakest]]
        labels[labels == first] = second
        for edge, strength in strengths.items():
            if strength < _CERTAIN_STRENGTH and second in labels[graph.edges[edge]]:
                strengths[edge] = _measure_border(X, graph, labels, edge)
    return np.unique(labels, return_inverse=True)[1]


def select_components(graph: NeighborGraph) -> list[list[int]]:
    """Return the rows of each of HDBSCAN's clusters."""
    count, lengths = len(graph.neighbors), graph.edge_lengths
    if not lengths[-1]:
        return []
    min_size = max(_MIN_SIZE, int(_MIN_SHARE * count))
    # Equal rows are taken to be half as far apart as the nearest different ones.
    densities = 1 / np.maximum(lengths, lengths[lengths > 0][0] / 2)
    components = [_Component([row]) for row in range(count)]
    for (first, second), density in zip(graph.edges.tolist(), densities.tolist(), strict=True):
        small, large = components[first], components[second]
        if len(small.rows) > len(large.rows):
            small, large = large, small
        if len(small.rows) >= min_size:
            (own, own_mass), (other, mass) = (c.select_groups(density) for c in (large, small))
            large.groups, large.group_mass = own + other, own_mass + mass
        if len(small.rows) >= min_size or len(large.rows) < min_size:  # A cluster begins here.
            large.density_sum = density * len(large.rows)
        large.density_sum += density * len(small.rows)
        large.rows += small.rows
        for row in small.rows:
            components[row] = large
    return components[0].groups


def _measure_border(X: Floats, graph: NeighborGraph, labels: Ints, edge: int) -> float:
    """Return 1 or more if a gap or a valley separates the groups at the ends of a tree's edge."""
    sides = []
    for end in graph.edges[edge]:
        rows = np.flatnonzero(labels == labels[end])
        sides.append(rows[np.argsort(np.square(X[rows] - X[end]).sum(axis=1), kind="stable")])
    count = min(map(len, sides))
    core_distance = max(np.median(graph.core_distances[rows[:count]]) for rows in sides)
    if graph.edge_lengths[edge] > _MIN_GAP_RATIO * core_distance:
        return _CERTAIN_STRENGTH
    pairs = ([X[rows[: int(share * count)]] for rows in sides] for share in _BORDER_SHARES)
    return max(measure_valley(a, b, _MAX_DENSITY_RATIO) for a, b in pairs) / _MIN_DEPTH


def _attach_rows(graph: NeighborGraph, groups: list[list[int]]) -> Ints:
    """Give the other rows the group that the tree connects them to first."""
    labels = np.full(len(graph.neighbors), -1)
    for label, rows in enumerate(groups):
        labels[rows] = label
    members = {row: [row] for row in np.flatnonzero(labels < 0).tolist()}
    for first, second in graph.edges[(labels[graph.edges] < 0).any(axis=1)].tolist():
        if labels[first] >= 0 and labels[second] >= 0:
            continue
        if labels[first] >= 0 or labels[second] >= 0:
            labels[members[first if labels[first] < 0 else second]] = labels[[first, second]].max()
            continue
        small, large = sorted((members[first], members[second]), key=len)
        large += small
        members.update(dict.fromkeys(small, large))
    return labels
