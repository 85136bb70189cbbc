"""The nearest neighbors of the rows of a sample, and their minimum spanning tree."""

from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, compute_distances, jit, map_chunks

# The rank of the neighbor whose distance is a row's core distance: HDBSCAN's min_samples of 5,
# which counts the row itself.
_CORE_RANK = 4
_NEIGHBOR_COUNT = 10
_CHUNK_ROWS = 256


class NeighborGraph(NamedTuple):
    """Each row's `neighbors`, the nearest first, its core distance, and a spanning tree.

    `edges` are those of the minimum spanning tree under mutual reachability: the largest of two
    rows' distance and their core distances. `edge_lengths` ascend.
    """

    neighbors: Ints
    core_distances: Floats
    edges: Ints
    edge_lengths: Floats


def build_neighbor_graph(X: Floats) -> NeighborGraph:
    """Return the graph of at least two rows. It takes 4 bytes for each pair of them."""
    matrix, count = compute_distances(X, X, dtype=np.float32), min(_NEIGHBOR_COUNT, len(X) - 1)
    neighbors, distances = np.zeros((len(X), count), np.int64), np.full((len(X), count), np.inf)
    map_chunks(
        lambda rows: _find_neighbors(matrix[rows], rows.start, neighbors[rows], distances[rows]),
        len(X),
        _CHUNK_ROWS,
    )
    core_distances = distances[:, min(_CORE_RANK, count) - 1].astype(np.float32)
    edges, lengths = _build_spanning_tree(matrix, core_distances)
    order = np.argsort(lengths, kind="stable")
    return NeighborGraph(neighbors, core_distances, edges[order], lengths[order])


@jit
def _find_neighbors(matrix: Floats, first_row: int, neighbors: Ints, distances: Floats) -> None:
    for row in range(len(matrix)):
        nearest, found = distances[row], neighbors[row]
        limit = nearest[-1]
        for column in range(matrix.shape[1]):
            distance = matrix[row, column]
            if distance < limit and column != first_row + row:
                index = len(nearest) - 1
                while index and nearest[index - 1] > distance:
                    nearest[index], found[index] = nearest[index - 1], found[index - 1]
                    index -= 1
                nearest[index], found[index] = distance, column
                limit = nearest[-1]


@jit
def _build_spanning_tree(matrix: Floats, core_distances: Floats) -> tuple[Ints, Floats]:
    """Prim's algorithm. A row in the tree has an infinite core distance, so it is never chosen."""
    count = len(matrix)
    edges, lengths = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    best, parents = np.full(count, np.inf, np.float32), np.zeros(count, np.int32)
    cores, latest = core_distances.copy(), 0
    for step in range(count - 1):
        cores[latest] = best[latest] = np.inf
        row, own = matrix[latest], core_distances[latest]
        for other in range(count):
            length = row[other] if row[other] > own else own
            length = length if length > cores[other] else cores[other]
            parents[other] = latest if length < best[other] else parents[other]
            best[other] = length if length < best[other] else best[other]
        latest = int(np.argmin(best.view(np.int32)))  # Nonnegative floats order as their bits.
        edges[step, 0], edges[step, 1], lengths[step] = parents[latest], latest, best[latest]
    return edges, lengths
