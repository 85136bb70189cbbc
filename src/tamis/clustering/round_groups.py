"""Groups around centers, which may touch: k-means cells, joined where no valley lies between."""

from typing import NamedTuple

import numpy as np

from tamis.centers import Points, Solution, refine_centers
from tamis.centers.swaps import find_two_nearest_centers
from tamis.clustering.choosing import score_centers
from tamis.clustering.divisive import iterate_solutions
from tamis.clustering.neighbors import NeighborGraph
from tamis.clustering.valleys import measure_valley
from tamis.compute import Floats, Ints

# Smaller cells show only empty valleys, which are sought among a few cells at most.
_ROWS_PER_CELL, _MIN_ROWS_PER_CELL, _FEW_CELLS = 10, 3, 6
# If every border is this deep, the cells are the groups. Cells of data without groups do that in
# under 1 of 20 runs. Otherwise each border is tested by itself, as one among many.
_MIN_COMMON_DEPTH, _MIN_SINGLE_DEPTH = 1.6, 3.5
_MAX_DENSITY_RATIO = 0.8  # That of two normal clusters 2.7 deviations apart, after smoothing.
_MANY_BORDERS = 16  # Among so many, three deep valleys in four do not arise along a shape.
_TESTED_NEIGHBOR_COUNT = 4  # The cells that a cell shares most of its border with.
_FINAL_STEPS = 10
_MODULARITY_STEP = 1.2
_MODULARITY_TOLERANCE = 0.02  # What it varies by between the local optima for one count.


class RoundGroups(NamedTuple):
    """The `solution`, the group of each of its cells, and the valleys that connect them."""

    solution: Solution
    cell_labels: Ints
    depths: Floats

    @property
    def labels(self) -> Ints:
        """The group of each row."""
        return self.cell_labels[self.solution.labels]

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return int(self.cell_labels.max()) + 1

    @property
    def is_complete(self) -> bool:
        """Whether valleys surround all cells, apart from one border in eight, or in four."""
        shallow_count = np.count_nonzero(self.depths <= _MIN_COMMON_DEPTH)
        border_count = len(self.depths)
        allowed_count = border_count // (4 if border_count >= _MANY_BORDERS else 8)
        return bool(border_count and shallow_count <= allowed_count)

    @property
    def has_valley(self) -> bool:
        """Whether any valley is significant."""
        return self.is_complete or bool((self.depths >= _MIN_SINGLE_DEPTH).any())


def find_round_groups(points: Points, max_count: int, min_median_depth: float = 0) -> RoundGroups:
    """Take the cells with the best silhouette, and join those without a valley between them."""
    solution = choose_by_silhouette(points, 2, _limit_cell_count(points, max_count))
    groups, edges = measure_borders(points, solution)
    if groups.is_complete and np.median(groups.depths) > min_median_depth:
        return groups
    labels = groups.cell_labels
    for (first, second), depth in zip(edges, groups.depths, strict=True):
        if depth < _MIN_SINGLE_DEPTH:
            labels[labels == labels[first]] = labels[second]
    return groups._replace(cell_labels=np.unique(labels, return_inverse=True)[1])


def choose_by_silhouette(points: Points, min_count: int, max_count: int) -> Solution:
    """Return the solution with the best silhouette among these numbers of centers."""
    best, best_key = points.assign(points.values.mean(axis=0, keepdims=True)), (-np.inf, 0.0)
    for solution in iterate_solutions(points, max(2, max_count)):
        shortfall = min(0, len(solution.centers) - min_count)
        if (key := (shortfall, score_centers(points, solution).mean)) > best_key:
            best, best_key = solution, key
        if len(solution.centers) <= min_count:
            break
    return refine_centers(points, best, _FINAL_STEPS)


def choose_by_modularity(
    points: Points, graph: NeighborGraph, max_count: int, preferred: RoundGroups
) -> RoundGroups:
    """Return the most cells that keep neighbors together about as well as any (Newman 2006).

    If the `preferred` cells do that and are complete, they are returned.
    """
    max_count = _limit_cell_count(points, max_count)
    solutions = list(iterate_solutions(points, max_count, _MODULARITY_STEP))
    if not solutions:
        return preferred
    scores = np.array([_compute_modularity(graph, solution) for solution in solutions])
    min_score = scores.max() - _MODULARITY_TOLERANCE * abs(scores.max())
    if preferred.is_complete and _compute_modularity(graph, preferred.solution) >= min_score:
        return preferred
    solution = refine_centers(points, solutions[int(np.argmax(scores >= min_score))], _FINAL_STEPS)
    return measure_borders(points, solution)[0]


def measure_borders(
    points: Points, solution: Solution
) -> tuple[RoundGroups, list[tuple[int, int]]]:
    """Return the cells as groups, and the spanning tree of the shallowest valleys between them."""
    count = len(solution.centers)
    roots, edges, depths = np.arange(count), [], []
    if count > 1:
        nearest = find_two_nearest_centers(points, solution)
        shared = np.zeros((count, count))
        np.add.at(shared, (nearest.first_label, nearest.second_label), 1)
        neighbors = np.argsort(-shared, axis=1, kind="stable")[:, :_TESTED_NEIGHBOR_COUNT].tolist()
        pairs = {(min(a, b), max(a, b)) for a in range(count) for b in neighbors[a] if shared[a, b]}
        cells = [points.values[solution.labels == label] for label in range(count)]
        valleys = [(measure_valley(cells[a], cells[b], _MAX_DENSITY_RATIO), a, b) for a, b in pairs]
        for depth, a, b in sorted(valleys):
            if roots[a] != roots[b]:
                roots[roots == roots[a]] = roots[b]
                edges.append((a, b))
                depths.append(depth)
    return RoundGroups(solution, np.arange(count), np.array(depths)), edges


def _limit_cell_count(points: Points, max_count: int) -> int:
    small_count = min(_FEW_CELLS, len(points) // _MIN_ROWS_PER_CELL)
    return min(max_count, max(2, small_count, len(points) // _ROWS_PER_CELL))


def _compute_modularity(graph: NeighborGraph, solution: Solution) -> float:
    labels, count = solution.labels, len(solution.centers)
    reached = labels[graph.neighbors]
    expected = np.bincount(labels, minlength=count) @ np.bincount(reached.ravel(), minlength=count)
    return float((reached == labels[:, None]).mean() - expected / (labels.size * reached.size))
