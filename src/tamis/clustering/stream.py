"""STREAM (Guha et al. 2003): k-median in one pass, by clustering medians of medians.

With memory for M points,

1. the randomized step turns every M / k rows into 2k weighted medians of level 1,
2. LSEARCH turns every M medians of a level into 2k of the next,
3. primal-dual turns all that are left into k.

The practical form takes M rows at a time, and uses LSEARCH for all three.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tamis.clustering.lsearch import lsearch
from tamis.clustering.primal_dual import MAX_POINTS, primal_dual
from tamis.clustering.result import Clusters
from tamis.clustering.sampling import find_sampled_medians
from tamis.clustering.space import Space
from tamis.compute import METRICS, Floats, Ints
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows, Sketch
from tamis.validation import check_count

MAX_K = 1000  # The default `memory`, 8 k^2 points, is then 8 million.


class Stream(Sketch):
    """Weighted medians on levels, whose number grows with the logarithm of the row count.

    Each level and the block retain under `memory * (d * itemsize + 16)` bytes for `d` columns.
    """

    def __init__(
        self,
        k: int,
        metric: str | Floats = "euclidean",
        memory: int | None = None,
        is_practical: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        self.k, self.metric = check_count("n_clusters", k, maximum=MAX_K), metric
        self.is_practical = is_practical
        default = 1 << 16 if is_practical else self.k * max(1024, 8 * self.k)
        min_memory = 4 * self.k if is_practical else max(4 * self.k, 2 * self.k**2 + self.k)
        self.memory = check_count("memory", default if memory is None else memory, min_memory)
        self.levels = [Rows.empty()]
        self.counts = [0]  # points that have reached each level

    @property
    def block_rows(self) -> int:
        return min(
            self.memory if self.is_practical else self.memory // self.k, self._level_capacity
        )

    @property
    def _level_capacity(self) -> int:
        """`memory`, unless `limit_rows` lowered it. A reduction to 2k medians needs 4k points."""
        return min(self.memory, max(self.max_row_count or self.memory, 4 * self.k))

    def result(self, k: int | None = None) -> Clusters:
        """`k` medians of all that is held."""
        k, rng = k or self.k, self.rng()
        space = retained = Space(Rows.join(*self.copy_flushed().levels).deduplicate(), self.metric)
        if not self.is_practical and len(retained) > MAX_POINTS:
            space = Space(
                retained.medians(lsearch(retained, min(2 * k, MAX_POINTS), rng)), self.metric
            )
        chosen = lsearch(space, k, rng) if self.is_practical else primal_dual(space, k, rng).indices
        return Clusters.among(retained, space.rows.take(chosen))

    def to_state(self) -> State:
        """Return the weighted points of each level."""
        return create_state(
            "stream_sketch",
            1,
            **self._get_base_fields(),
            k=self.k,
            metric=self.metric,
            memory=self.memory,
            is_practical=self.is_practical,
            levels=[rows.to_state() for rows in self.levels],
            level_counts=list(self.counts),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("stream_sketch")
        k, metric = reader.get_int("k", 1, MAX_K), reader.get_string("metric", METRICS)
        sketch = cls(k, metric, reader.get_int("memory"), reader.get_bool("is_practical"))
        sketch._load_base_fields(reader)
        sketch.levels = [Rows.from_state(level) for level in reader.get_children("levels")]
        reader.require(sketch.levels, "levels", "is empty")
        for rows in sketch.levels:
            sketch._check_absorbed(reader, "levels", rows)
            reader.require(rows.weights.all(), "levels", "has a weight of 0")
        sketch.counts = list(reader.get_list("level_counts", int, len(sketch.levels)))
        return sketch

    def _absorb(self, block: Rows) -> None:
        self._add(0, block.take(block.weights > 0), self.rng(block.positions[0]))

    def _merge(self, other: Self, offset: int) -> None:
        rng = self.rng(offset, other.n_rows)
        for level, rows in enumerate(other.levels):
            self._add(level, rows.shift_positions(offset), rng)

    def _add(self, level: int, rows: Rows, rng: np.random.Generator) -> None:
        if level == len(self.levels):
            self.levels.append(Rows.empty())
            self.counts.append(0)
        self.counts[level] += len(rows)
        self.levels[level] = rows = Rows.join(self.levels[level], rows)
        if len(rows) >= (self._level_capacity if level else self.block_rows):
            space, self.levels[level] = Space(rows.deduplicate(), self.metric), Rows.empty()
            if level or self.is_practical:
                chosen = lsearch(space, 2 * self.k, rng)
            else:
                chosen = find_sampled_medians(space, self.k, rng)
            self._add(level + 1, space.medians(chosen), rng)

    def _get_retained_rows(self) -> list[Rows]:
        return self.levels

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        self.levels = [rows.recode(encode) for rows in self.levels]

    def _get_merge_settings(self) -> dict[str, Any]:
        algorithm = "lsearch" if self.is_practical else "stream"
        settings = {"n_clusters": self.k, "metric": self.metric, "algorithm": algorithm}
        return {**settings, "memory": self.memory}
