"""What a search for centers gives."""

from dataclasses import dataclass

import numpy as np

from tamis.clustering.space import Space
from tamis.compute import Floats, Ints
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows
from tamis.sketches.rows import read_matrix, read_weights


@dataclass(frozen=True, eq=False)
class Clusters:
    """Centers, those that serve most first, and the weighted rows that they were found on."""

    centers: Floats
    weights: Floats
    cost: float  # the mean distance to the nearest center
    rows: Rows
    labels: Ints  # of `rows`
    typical: Ints  # the stream position of a real row near each center
    real: bool = False  # whether those rows are the centers
    lower_bound: float | None = None  # on the cost of any real rows, if one was proved
    separation: float | None = None  # the mean silhouette, if it chose the number of clusters

    @property
    def medoids(self) -> Ints | None:
        """The positions of the centers, if they are real rows."""
        return self.typical if self.real else None

    def to_state(self) -> State:
        """Return all fields."""
        return create_state(
            "clusters",
            1,
            centers=self.centers,
            weights=self.weights,
            cost=float(self.cost),
            rows=self.rows.to_state(),
            labels=self.labels.astype(np.int64, copy=False),
            typical_positions=self.typical,
            has_medoids=bool(self.real),
            lower_bound=None if self.lower_bound is None else float(self.lower_bound),
            separation=self.separation,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> "Clusters":
        """Load and validate clusters."""
        reader.check_type("clusters")
        rows = Rows.from_state(reader.get_child("rows"))
        centers = read_matrix(reader, "centers", rows.values.shape[1])
        reader.require(len(centers), "centers", "is empty")
        return cls(
            centers,
            read_weights(reader, "weights", len(centers)),
            reader.get_float("cost", 0),
            rows,
            reader.get_array("labels", "i", [len(rows)], 0, len(centers) - 1),
            reader.get_array("typical_positions", "i", [len(centers)], 0),
            reader.get_bool("has_medoids"),
            None if reader.is_null("lower_bound") else reader.get_float("lower_bound"),
            None if reader.is_null("separation") else reader.get_float("separation"),
        )

    @classmethod
    def of(
        cls, rows: Rows, centers: Floats, labels: Ints, cost: float, typical: Ints, real: bool
    ) -> "Clusters":
        """Put centers in order. `labels` and the summed `cost` are those of `rows`."""
        weights = np.bincount(labels, rows.weights, len(centers)).astype(float)
        order = np.argsort(-np.round(weights / weights.sum(), 12), kind="stable")
        labels, cost = np.argsort(order)[labels], float(cost / weights.sum())
        return cls(centers[order], weights[order], cost, rows, labels, typical[order], real)

    @classmethod
    def among(cls, space: Space, medians: Rows) -> "Clusters":
        """The clusters of `space` around `medians`, which are some of its rows."""
        order = np.argsort(space.rows.positions)
        indices = order[np.searchsorted(space.rows.positions, medians.positions, sorter=order)]
        labels, distances = space.assign(indices)
        cost = float(space.weights @ distances)
        return cls.of(space.rows, medians.values, labels, cost, medians.positions, real=True)
