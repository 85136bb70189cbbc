"""The representative summary: the k real rows S that minimize mean over x of min d(x, s).

Free centers are found on the coreset first. The kept rows nearest to them then start a search by
swaps, in which every kept row may be chosen and the coreset says what a choice costs.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from tamis.centers import (
    draw_weighted_indices,
    find_centers,
    find_medoids,
    refine_centers,
    seed_centers,
)
from tamis.centers.large import find_many_medoids, is_expensive_problem
from tamis.compute import METRICS, Floats, find_nearest, serial_blas
from tamis.selection.result import RANDOM_DRAWS, Summary
from tamis.serialization import State, StateReader, create_state
from tamis.sketches.coreset import MAX_K, Coreset

_BASELINE_ROWS = 4096  # For many centers, these estimate the cost of random rows to about 1%.


class Representative(Coreset):
    """A one-pass sketch of the rows that lie nearest to all the others.

    Its bound in bytes is that of `Coreset`, plus the rows in `given`.
    """

    def __init__(self, k: int, metric: str = "euclidean", seed: int = 0) -> None:
        super().__init__(k, metric, seed, keep_central=True)
        self.given: Floats | None = None  # rows that serve already

    def result(self, k: int | None = None) -> Summary:
        """Up to `k` rows; fewer only if the stream has fewer that differ, and are not given."""
        sketch, rng, k = self.copy_flushed(), self.rng(), k or self.k
        points, pool = sketch.points(sketch.rows), sketch.join_central(sketch.rows)
        if self.given is not None:
            points = replace(points, caps=find_nearest(points.values, self.given, self.metric)[1])
        sample = points
        if self.is_large(k) and is_expensive_problem(points, k):
            with serial_blas():
                chosen, found = find_many_medoids(points, pool.values, k, rng)
            if len(points) > _BASELINE_ROWS:
                drawn = draw_weighted_indices(points.weights, _BASELINE_ROWS, rng)
                weights = np.full(_BASELINE_ROWS, points.weights.sum() / _BASELINE_ROWS)
                sample = replace(points, values=points.values[drawn], weights=weights)
        else:
            if sketch.exact or k != self.k or self.given is not None:
                start = find_centers(points, k, rng)
            else:
                start = refine_centers(points, seed_centers(points, k, rng, sketch.anchors), 2)
            chosen = find_medoids(points, pool.values, start.centers, rng)
            found = points.assign(pool.values[chosen])
        picks, weights = pool.take(chosen), points.get_cluster_weights(found)
        draws = [draw_weighted_indices(points.weights, k, rng) for _ in range(RANDOM_DRAWS)]
        random_cost = np.mean([sample.assign(points.values[item]).cost for item in draws])
        picks, total = picks.with_weights(weights).take(weights > 0), points.weights.sum()
        return Summary.of(picks, found.cost / total, float(random_cost / total))

    def is_large(self, k: int) -> bool:
        """Return False with `given` rows, which only the search by swaps supports."""
        return self.given is None and super().is_large(k)

    def to_state(self) -> State:
        """Return the coreset and the given rows."""
        return create_state("representative_sketch", 1, **self._get_base_fields(), given=self.given)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("representative_sketch")
        sketch = cls(reader.get_int("k", 1, MAX_K), reader.get_string("metric", METRICS))
        sketch._load_base_fields(reader)
        sketch.given = sketch._load_given(reader)
        return sketch
