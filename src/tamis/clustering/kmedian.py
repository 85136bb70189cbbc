"""The default k-median: minimize the mean distance to the nearest of k centers, on the coreset.

Swaps among real rows locate the clusters, free moves refine the centers, and opening and closing
centers in turn escapes the local optima of both. Many centers use `centers.large` instead.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from tamis.centers import (
    Points,
    Solution,
    find_centers,
    find_medoids,
    find_smallest_per_label,
    refine_centers,
)
from tamis.centers.closing import replace_unused_centers, search_by_opening_and_closing
from tamis.centers.large import find_many_centers, find_many_medoids, is_expensive_problem
from tamis.clustering.choosing import MAX_AUTOMATIC_CLUSTERS, choose_cluster_count
from tamis.clustering.result import Clusters
from tamis.compute import METRICS, Floats, find_nearest, serial_blas
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows
from tamis.sketches.coreset import MAX_K, Coreset

_STRIP_VALUES = 1 << 16  # A float64 copy of so many values stays in the L2 cache.
_WORK_BUDGET = 2e8  # rows times centers times columns times rounds of opening and closing
_MIN_ROUNDS, _MAX_ROUNDS = 3, 12


class KMedianSketch(Coreset):
    """A one-pass sketch for `k` centers or, with None, for as many as the data shows.

    Its bound in bytes is that of `Coreset`.
    """

    def __init__(
        self, k: int | None, metric: str = "euclidean", medoids: bool = False, seed: int = 0
    ) -> None:
        super().__init__(
            MAX_AUTOMATIC_CLUSTERS if k is None else k, metric, seed, keep_central=True
        )
        self.is_k_automatic, self.medoids = k is None, medoids

    def result(self, k: int | None = None) -> Clusters:
        """The clusters so far, for the sketch's own number or any other."""
        sketch, rng = self.copy_flushed(), self.rng()
        rows = _sort_canonically(sketch.rows) if sketch.exact else sketch.rows
        points, separation = sketch.points(rows), None
        with serial_blas():
            if k is None and self.is_k_automatic:
                start, separation, _ = choose_cluster_count(
                    sketch.points(sketch.sample_guide(rows, rng)), points, rng
                )
                k = len(start)
            else:
                k = k or self.k
                start = sketch.anchors if k == self.k else sketch.anchors[:0]
            pool = sketch.join_central(rows)
            is_large = self.is_large(k) and is_expensive_problem(points, k)
            if self.medoids and is_large:
                typical, current = find_many_medoids(points, pool.values, k, rng)
            elif self.medoids:
                centers = _search_centers(points, k, start, rng).centers
                typical = find_medoids(points, pool.values, centers, rng)
                current = points.assign(pool.values[typical])
            else:
                if is_large:
                    current = points.assign(find_many_centers(points, k, rng))
                    current = replace_unused_centers(points, current, k, rng)
                else:
                    current = _search_centers(points, k, start, rng)
                labels, distances = current.labels, current.distances
                if len(sketch.central):
                    central = find_nearest(sketch.central.values, current.centers, self.metric)
                    labels, distances = np.r_[labels, central[0]], np.r_[distances, central[1]]
                typical = find_smallest_per_label(labels, distances, len(current.centers), 1)
                typical = typical[np.argsort(labels[typical])]
        positions = pool.positions[typical]
        found = Clusters.of(
            rows, current.centers, current.labels, current.cost, positions, self.medoids
        )
        return replace(found, separation=separation)

    def to_state(self) -> State:
        """Return the coreset and the search parameters."""
        fields = {"is_k_automatic": self.is_k_automatic, "medoids": self.medoids}
        return create_state("kmedian_sketch", 1, **self._get_base_fields(), **fields)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("kmedian_sketch")
        k = None if reader.get_bool("is_k_automatic") else reader.get_int("k", 1, MAX_K)
        sketch = cls(k, reader.get_string("metric", METRICS), reader.get_bool("medoids"))
        sketch._load_base_fields(reader)
        return sketch

    def _get_merge_settings(self) -> dict[str, Any]:
        return {"n_clusters": "auto" if self.is_k_automatic else self.k, "metric": self.metric}


def _search_centers(points: Points, k: int, start: Floats, rng: np.random.Generator) -> Solution:
    rounds = int(np.clip(_WORK_BUDGET / (points.values.size * k), _MIN_ROUNDS, _MAX_ROUNDS))
    current = search_by_opening_and_closing(
        points, find_centers(points, k, rng, start), rng, rounds
    )
    return replace_unused_centers(points, refine_centers(points, current, steps=100), k, rng)


def _sort_canonically(rows: Rows) -> Rows:
    """Rows sorted along one direction, so that the order in which they came does not matter."""
    direction = np.random.default_rng(0).random(rows.values.shape[1])
    origin, step = (
        rows.values.min(axis=0).astype(np.float64),
        1 + _STRIP_VALUES // rows.values.shape[1],
    )
    keys = [(rows.values[i : i + step] - origin) @ direction for i in range(0, len(rows), step)]
    return rows.take(np.argsort(np.concatenate(keys), kind="stable"))
