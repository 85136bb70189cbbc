"""The rows that the exemplar objective averages over, laid out for computing gains in tiles.

With few columns they are sorted into the leaves of a KD-tree. A candidate x can be nearer to a row
w than nearest(w) only if d(x, c) < d(w, c) + nearest(w), where c is the mean of w's leaf; so
most leaves need not be opened.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tamis.compute import METRICS, as_readonly, compute_distances, jit, map_chunks
from tamis.compute.compiling import REORDER

TILE_ROWS = 2048
TILE_ENTRIES = 1 << 18  # 2 MiB of float64 distances in a task.
LEAF_ROWS = 512
TREE_COLUMNS = 8  # the tree is used up to this many columns
TREE_ROWS = 8192  # and from this many rows


@dataclass(frozen=True, eq=False)
class Ground:
    """Rows cut into tiles at `edges`. If those are a tree's leaves, they have `leaf_centers`."""

    rows: np.ndarray
    metric: str
    edges: np.ndarray
    leaf_centers: np.ndarray | None = None
    center_distances: np.ndarray | None = None

    @classmethod
    def of(cls, rows: np.ndarray, metric: str, tree: bool | None = None) -> "Ground":
        """Lay out a copy of `rows`, by default with a tree where that is faster."""
        rows = np.array(rows, np.float64, order="C")
        if tree is None:
            triangle = METRICS[metric].absolute or METRICS[metric].root
            tree = triangle and rows.shape[1] <= TREE_COLUMNS and len(rows) >= TREE_ROWS
        if not tree:
            return cls(rows, metric, np.r_[: len(rows) : TILE_ROWS, len(rows)])
        leaves = _split_into_leaves(rows)
        leaf_centers = np.array([leaf.mean(axis=0) for leaf in leaves])
        center_distances = [
            compute_distances(leaf_centers[i : i + 1], leaf, metric)[0]
            for i, leaf in enumerate(leaves)
        ]
        edges = np.cumsum([0, *map(len, leaves)])
        return cls(
            np.concatenate(leaves), metric, edges, leaf_centers, np.concatenate(center_distances)
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "Ground":
        return self

    def distances(self, row: np.ndarray) -> np.ndarray:
        """Return the distance from `row` to each ground row."""
        return compute_distances(row[None], self.rows, self.metric)[0]

    def compute_savings(self, nearest: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The mean of max(0, nearest(w) - d(w, x)), for each row of `nearest` and each x."""
        result = np.zeros((len(nearest), len(X)))
        radii = self._compute_gain_radii(nearest)

        def run_chunk(chunk: slice) -> None:
            candidates = np.asarray(X[chunk], np.float64)
            opened = np.ones((len(self.edges) - 1, len(candidates)), bool)
            if self.leaf_centers is not None:
                opened = compute_distances(self.leaf_centers, candidates, self.metric) <= radii
            for tile in np.flatnonzero(opened.any(axis=1)):
                start, stop = self.edges[tile : tile + 2]
                near = np.flatnonzero(opened[tile])
                distances = compute_distances(candidates[near], self.rows[start:stop], self.metric)
                _add_savings(
                    distances, as_readonly(nearest[:, start:stop]), near + chunk.start, result
                )

        size = TILE_ENTRIES // int(self.edges[1]) * (1 if self.leaf_centers is None else 4)
        map_chunks(run_chunk, len(X), size)
        return result / len(self.rows)

    def _compute_gain_radii(self, nearest: np.ndarray) -> np.ndarray | float:
        """How far from each leaf's mean a candidate can still gain there."""
        if self.center_distances is None:
            return np.inf
        farthest = np.maximum.reduceat(self.center_distances + nearest.max(axis=0), self.edges[:-1])
        return farthest[:, None] * (1 + 1e-12)


def _split_into_leaves(rows: np.ndarray) -> list[np.ndarray]:
    """Halve the rows along their most varied column until the parts are small."""
    if len(rows) <= LEAF_ROWS:
        return [rows]
    rows = rows[np.argsort(rows[:, rows.std(axis=0).argmax()], kind="stable")]
    return _split_into_leaves(rows[: len(rows) // 2]) + _split_into_leaves(rows[len(rows) // 2 :])


@jit(fastmath=REORDER)
def _add_savings(
    distances: np.ndarray, nearest: np.ndarray, indices: np.ndarray, result: np.ndarray
) -> None:
    for x in range(len(indices)):
        for selection in range(len(nearest)):
            total = 0.0
            for w in range(distances.shape[1]):
                saving = nearest[selection, w] - distances[x, w]
                total += saving if saving > 0.0 else 0.0
            result[selection, indices[x]] += total
