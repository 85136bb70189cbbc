"""Positions in the plane that keep neighbors together: t-SNE (van der Maaten and Hinton 2008).

Each row is attracted equally to its nearest neighbors, and repelled exactly by all rows, so the
time is quadratic. It is meant for the few thousand rows of a map.
"""

import numpy as np

from tamis.clustering.neighbors import build_neighbor_graph
from tamis.compute import Floats, Ints, jit, map_chunks
from tamis.compute.compiling import REORDER

# Steps, the factor on attraction, and the momentum: early exaggeration, and then the layout proper.
_PHASES = (60, 12.0, 0.5), (190, 1.0, 0.8)
_INITIAL_SCALE = 1e-2
_CHUNK_ROWS = 512


def compute_layout(X: Floats, initial: Floats) -> Floats:
    """Return two coordinates for each row of `X`, starting from its `initial` ones."""
    neighbors = build_neighbor_graph(X).neighbors
    points = np.ascontiguousarray(initial.T * (_INITIAL_SCALE / (initial.std() or 1)), np.float32)
    velocity = np.zeros_like(points)
    for step_count, exaggeration, momentum in _PHASES:
        for _ in range(step_count):
            # A learning rate of rows / exaggeration is stable (Belkina et al. 2019).
            gradient = compute_gradient(points, neighbors, exaggeration)
            velocity = momentum * velocity - np.float32(len(X) / exaggeration) * gradient
            points += velocity
    return points.T.astype(float)


def compute_gradient(points: Floats, neighbors: Ints, exaggeration: float) -> Floats:
    """Return a quarter of the gradient of the divergence. `points` has a column for each row."""
    attraction, repulsion = np.zeros((2, *points.shape), np.float32)
    _add_attraction(points, neighbors, attraction)
    sums = map_chunks(
        lambda rows: _add_repulsion(points, rows.start, rows.stop, repulsion),
        len(neighbors),
        _CHUNK_ROWS,
    )
    return attraction * (exaggeration / (2 * neighbors.size)) - repulsion / sum(sums)


@jit(_nrt=False)
def _add_attraction(points: Floats, neighbors: Ints, forces: Floats) -> None:
    for row in range(len(neighbors)):
        for other in neighbors[row]:
            dx, dy = points[0, row] - points[0, other], points[1, row] - points[1, other]
            similarity = 1 / (1 + dx * dx + dy * dy)
            for axis, force in enumerate((similarity * dx, similarity * dy)):
                forces[axis, row] += force
                forces[axis, other] -= force


@jit(_nrt=False, fastmath=REORDER)
def _add_repulsion(points: Floats, start: int, stop: int, forces: Floats) -> float:
    """Write the forces on some rows, and return the sum of their similarities to other rows."""
    x, y, one, total = points[0], points[1], np.float32(1), 0.0
    for row in range(start, stop):
        row_sum = force_x = force_y = np.float32(0)
        for other in range(len(x)):
            dx, dy = x[row] - x[other], y[row] - y[other]
            similarity = one / (one + dx * dx + dy * dy)
            row_sum += similarity
            force_x += similarity * similarity * dx
            force_y += similarity * similarity * dy
        forces[0, row], forces[1, row] = force_x, force_y
        total += float(row_sum) - 1
    return total
