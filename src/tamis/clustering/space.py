"""Weighted points that are known only by their distances, under a metric or from a matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tamis.compute import Floats, Ints, as_rows, compute_distances, find_nearest
from tamis.errors import InputError
from tamis.sketches import Rows

#: Distances held at once.
STRIP_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Space:
    """`rows` under a metric's name. Under a matrix, a row's one value is its index there."""

    rows: Rows
    metric: str | Floats

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def weights(self) -> Floats:
        """Each point's weight, above 0."""
        return self.rows.weights

    def take(self, indices: Ints) -> "Space":
        """Some of the points."""
        return replace(self, rows=self.rows.take(indices))

    def distances(self, centers: Any) -> Floats:
        """For each of the points `centers`, how far every point is from it."""
        values = self.rows.values
        if isinstance(self.metric, str):
            return compute_distances(values[centers], values, self.metric)
        index = values[:, 0].astype(np.intp)
        return np.ascontiguousarray(self.metric[np.ix_(index, index[centers])].T, np.float64)

    def split_into_strips(self, centers: Ints) -> list[Ints]:
        """`centers` in runs whose distances fit in bounded memory."""
        step = max(1, STRIP_CELLS // len(self))
        return [centers[start : start + step] for start in range(0, len(centers), step)]

    def assign(self, centers: Ints) -> tuple[Ints, Floats]:
        """Each point's nearest among `centers`, as an index into that list, and its distance."""
        if isinstance(self.metric, str):
            return find_nearest(self.rows.values, self.rows.values[centers], self.metric)
        distances = self.distances(centers)
        return distances.argmin(axis=0), distances.min(axis=0)

    def cost(self, centers: Ints) -> float:
        """The weighted sum of the distances to the nearest of `centers`."""
        return float(self.weights @ self.assign(centers)[1])

    def medians(self, centers: Ints) -> Rows:
        """The `centers` that serve any point, each with the weight that it serves."""
        cluster_weights = np.bincount(self.assign(centers)[0], self.weights, len(centers)).astype(
            float
        )
        return self.rows.take(centers).with_weights(cluster_weights).take(cluster_weights > 0)

    def fill_to_k(self, centers: Ints, k: int) -> Ints:
        """`centers` without unused ones, extended to `k` by the points that cost most."""
        for _ in range(2 * k):
            labels, distances = self.assign(centers)
            centers, costs = centers[np.unique(labels)], self.weights * distances
            costs[centers] = 0
            if len(centers) >= k or not costs.any():
                break
            costliest = np.argsort(-costs, kind="stable")[: k - len(centers)]
            centers = np.concatenate([centers, costliest[costs[costliest] > 0]])
        return centers


def as_distances(matrix: Any, columns: int | None = None) -> Floats:
    """A checked matrix of distances: square, or with this many `columns`."""
    distances = as_rows(matrix, "the precomputed matrix")
    if distances.shape[1] != (len(distances) if columns is None else columns):
        requirement = (
            "be square" if columns is None else f"have a column for each of {columns} points"
        )
        raise InputError(
            f"the precomputed matrix must {requirement}, not of shape {distances.shape}"
        )
    if distances.size and distances.min() < 0:
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        raise InputError(
            f"Negative values in data: the precomputed matrix is negative in row {row}, "
            f"column {column}; give distances, not similarities"
        )
    return distances
