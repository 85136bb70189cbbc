"""Steps that visit one cluster at a time, so that their cost does not grow with k."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tamis.compute import (
    Floats,
    Ints,
    as_readonly,
    compute_distances,
    find_nearest,
    jit,
    map_chunks,
)
from tamis.compute.compiling import REORDER, jit_inline
from tamis.compute.tiles import allocate_tile, compute_tile_sums, fill_tile

NEIGHBOR_COUNT = 32  # The float32 lanes of the widest tile.
_MAX_ALL_PAIRS = 2048  # Twice the candidates of the two-level search.
_BATCH_ROWS = 16  # Members compared at a time. They stay in the L1 or L2 cache.
_CHUNK_COUNT = 16
#: Caps a point's share of a cluster in Hartigan's rule. All points move at once, so without a cap
#: a very small cluster attracts all its neighbors.
_MAX_SHIFT = 0.2


class Assignment(NamedTuple):
    """Each point's best and second best candidate, and its squared distances to them."""

    labels: Ints
    squares: Floats
    second_labels: Ints
    second_squares: Floats


class Partition:
    """Weighted points, grouped by their labels among `k` clusters."""

    def __init__(self, values: Floats, weights: Floats, labels: Ints, k: int) -> None:
        self.values, self.weights, self.k = as_readonly(values), as_readonly(weights), k
        self.order, self.starts = group_by_label(labels, k)

    def fit_centers(self, centers: Floats, median_steps: int = 0) -> None:
        """Set `centers` to the means, then take Weiszfeld steps. Empty clusters keep theirs."""
        arrays = self.values, self.weights, self.order, self.starts
        self._map_clusters(lambda a, b: _fit_centers(*arrays, a, b, median_steps, centers))

    def reassign(self, centers: Floats, neighbors: Ints, masses: Floats | None) -> Assignment:
        """Assign each point among the `neighbors` of its center, of which that is the first.

        With the clusters' `masses`, distances count the shift of both means (Hartigan's rule).
        """
        labels, squares = np.empty((2, len(self.values)), np.int64), np.empty((2, len(self.values)))
        found = Assignment(labels[0], squares[0], labels[1], squares[1])
        arrays = self.values, self.weights, self.order, self.starts
        inverse_masses = np.zeros(self.k)
        if masses is not None:
            np.divide(1, masses, inverse_masses, where=masses > 1e-300)
        self._map_clusters(
            lambda a, b: _reassign(*arrays, a, b, centers, neighbors, inverse_masses, found)
        )
        return found

    def choose_medoids(self, pool: Floats, candidates: Ints, root: bool) -> Ints:
        """For each cluster, return the row of `pool` among its `candidates` that costs least."""
        chosen, arrays = np.empty(self.k, np.int64), (self.values, self.weights, self.order)
        pool = as_readonly(pool)
        self._map_clusters(
            lambda a, b: _choose_medoids(*arrays, self.starts, a, b, pool, candidates, root, chosen)
        )
        return chosen

    def _map_clusters(self, function: Callable[[int, int], None]) -> None:
        map_chunks(lambda part: function(part.start, part.stop), self.k, 1 + self.k // _CHUNK_COUNT)


@jit
def group_by_label(labels: Ints, k: int) -> tuple[Ints, Ints]:
    """Return the stable order that sorts `labels`, and the `k + 1` boundaries of the groups."""
    ends, order = np.zeros(k + 2, np.int64), np.empty(len(labels), np.int64)
    for label in labels:
        ends[label + 2] += 1
    for label in range(k):
        ends[label + 2] += ends[label + 1]
    for i in range(len(labels)):
        order[ends[labels[i] + 1]] = i
        ends[labels[i] + 1] += 1
    return order, ends[: k + 1]


def find_neighbors(centers: Floats) -> Ints:
    """Return for each center itself, its nearest center, then other near ones.

    Many centers are grouped around pivots, and only neighboring groups are compared.
    """
    k, count = len(centers), min(NEIGHBOR_COUNT, len(centers))
    neighbors = np.empty((k, count), np.int64)

    def search_group(members: Ints, candidates: Ints) -> None:
        """`candidates` begins with `members`."""
        candidates = candidates if len(candidates) >= count else np.resize(candidates, count)
        scale = 1 / (np.abs(centers[candidates[:count]] - centers[members[0]]).max() or 1.0)
        for start in range(0, len(members), _MAX_ALL_PAIRS):
            part = members[start : start + _MAX_ALL_PAIRS]
            matrix = compute_distances(
                centers[part], centers[candidates], "euclidean", np.float32, scale
            )
            matrix[np.arange(len(part)), start + np.arange(len(part))] = -1
            nearest = np.argpartition(matrix, count - 1, axis=1)[:, :count]
            order = np.argsort(np.take_along_axis(matrix, nearest, 1), axis=1, kind="stable")
            neighbors[part] = candidates[np.take_along_axis(nearest, order, 1)]

    if k <= _MAX_ALL_PAIRS:
        search_group(np.arange(k), np.arange(k))
        return neighbors
    pivots = centers[::NEIGHBOR_COUNT]
    order, starts = group_by_label(find_nearest(centers, pivots)[0], len(pivots))
    groups, adjacent = np.split(order, starts[1:-1]), find_neighbors(pivots)

    def search_chunk(chunk: slice) -> None:
        for members, others in zip(groups[chunk], adjacent[chunk], strict=True):
            if len(members):
                search_group(members, np.concatenate([groups[other] for other in others]))

    map_chunks(search_chunk, len(pivots), 1 + len(pivots) // _CHUNK_COUNT)
    return neighbors


@jit(fastmath=REORDER)
def _fit_centers(
    values: Floats,
    weights: Floats,
    order: Ints,
    starts: Ints,
    first: int,
    stop: int,
    median_steps: int,
    centers: Floats,
) -> None:
    shift = np.empty(values.shape[1])
    for cluster in range(first, stop):
        members, center = order[starts[cluster] : starts[cluster + 1]], centers[cluster]
        if not len(members):
            continue
        for j in range(len(center)):
            center[j] = values[members[0], j]
        for step in range(1 + median_steps):
            shift[:], total = 0.0, 0.0
            for i in members:
                weight, row = weights[i], values[i]
                if step:
                    square = 0.0
                    for j in range(len(center)):
                        square += (row[j] - center[j]) ** 2
                    weight /= max(np.sqrt(square), 1e-150)
                total += weight
                for j in range(len(center)):
                    shift[j] += weight * (row[j] - center[j])
            for j in range(len(center)):
                center[j] += shift[j] / total if total > 0 else 0.0


@jit
def _allocate_scratch(column_count: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return tiles for the candidates, a batch of members, one tile's sums, and all the sums."""
    batch = np.empty((_BATCH_ROWS, column_count), np.float32)
    tiles, sums = allocate_tile(2 * column_count, batch), allocate_tile(_BATCH_ROWS, batch)
    return tiles, batch, sums, np.empty((_BATCH_ROWS, NEIGHBOR_COUNT))


@jit_inline
def _load_candidates(source: Floats, indices: Ints, gathered: Floats, tiles: Floats) -> float:
    """Fill `tiles` in a frame around the first candidate, and return the frame's scale."""
    width, spread = source.shape[1], 0.0
    for i in range(len(indices)):
        row, target = source[indices[i]], gathered[i]
        for j in range(width):
            target[j] = row[j]
    for i in range(1, len(indices)):
        if spread < 1e-150:
            for j in range(width):
                spread = max(spread, abs(gathered[i, j] - gathered[0, j]))
    scale = 1.0 / spread if spread >= 1e-150 else 1.0
    for i in range(1 + (len(indices) - 1) // tiles.shape[1]):
        fill_tile(gathered, i * tiles.shape[1], gathered[0], scale, tiles[i * width :][:width])
    return scale


@jit_inline
def _compare_batch(
    values: Floats,
    members: Ints,
    gathered: Floats,
    scale: float,
    scratch: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Set `scratch[3][i, j]` to the squared distance from `members[i]` to candidate `j`."""
    tiles, batch, sums, squares = scratch
    width, lane_count, factor = values.shape[1], tiles.shape[1], 1.0 / scale**2
    for i in range(len(members)):
        row, origin, target = values[members[i]], gathered[0], batch[i]
        for j in range(width):
            target[j] = (row[j] - origin[j]) * scale
    for first in range(0, len(gathered), lane_count):
        tile = tiles[first // lane_count * width :][:width]
        compute_tile_sums(tile, batch[: len(members)], False, sums)
        for i in range(len(members)):
            target, source = squares[i, first:], sums[i]
            for lane in range(lane_count):
                target[lane] = (source[lane] if source[lane] < 1e38 else 1e38) * factor


@jit
def _reassign(
    values: Floats,
    weights: Floats,
    order: Ints,
    starts: Ints,
    first: int,
    stop: int,
    centers: Floats,
    neighbors: Ints,
    inverse_masses: Floats,
    found: Assignment,
) -> None:
    scratch, count = _allocate_scratch(values.shape[1]), neighbors.shape[1]
    gathered, inverses, scores = (
        np.empty((count, values.shape[1])),
        np.empty(count),
        np.empty(count),
    )
    for cluster in range(first, stop):
        candidates, end = neighbors[cluster], starts[cluster + 1]
        scale = _load_candidates(centers, candidates, gathered, scratch[0])
        for j in range(count):
            inverses[j] = inverse_masses[candidates[j]]
        for start in range(starts[cluster], end, _BATCH_ROWS):
            members = order[start : min(start + _BATCH_ROWS, end)]
            _compare_batch(values, members, gathered, scale, scratch)
            for i in range(len(members)):
                point, squares = members[i], scratch[3][i]
                weight = weights[point]
                for j in range(count):
                    scores[j] = squares[j] / (1.0 + min(weight * inverses[j], _MAX_SHIFT))
                other, other_score = 0, np.inf
                for j in range(1, count):
                    other = j if scores[j] < other_score else other
                    other_score = min(scores[j], other_score)
                is_moving = other_score * (1.0 - min(weight * inverses[0], _MAX_SHIFT)) < squares[0]
                best, second = (other, 0) if is_moving and end - starts[cluster] > 1 else (0, other)
                found.labels[point], found.squares[point] = candidates[best], squares[best]
                found.second_labels[point] = candidates[second]
                found.second_squares[point] = squares[second]


@jit
def _choose_medoids(
    values: Floats,
    weights: Floats,
    order: Ints,
    starts: Ints,
    first: int,
    stop: int,
    pool: Floats,
    candidates: Ints,
    root: bool,
    chosen: Ints,
) -> None:
    scratch, count = _allocate_scratch(values.shape[1]), candidates.shape[1]
    gathered, costs = np.empty((count, values.shape[1])), np.empty(count)
    for cluster in range(first, stop):
        scale = _load_candidates(pool, candidates[cluster], gathered, scratch[0])
        costs[:], end = 0.0, starts[cluster + 1]
        for start in range(starts[cluster], end, _BATCH_ROWS):
            members = order[start : min(start + _BATCH_ROWS, end)]
            _compare_batch(values, members, gathered, scale, scratch)
            for i in range(len(members)):
                weight, squares = weights[members[i]], scratch[3][i]
                for j in range(count):
                    costs[j] += weight * (np.sqrt(squares[j]) if root else squares[j])
        best = 0
        for j in range(count):
            best = j if costs[j] < costs[best] else best
        chosen[cluster] = candidates[cluster, best]
