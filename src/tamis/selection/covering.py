"""The diverse summary for curating data: conditioned on given rows, and skipping junk.

The sketch keeps a pool of mutually distant rows, each with the distance to its nearest neighbor so
far. A row without a close neighbor is *junk*, or the first of a rare group: it stays unconfirmed
until a later row is close to it, or newer ones evict it. The picks are taken from the confirmed
rows, farthest first (Gonzalez 1985).
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tamis.compute import METRICS, Floats, Ints, compute_distances, find_nearest, serial_blas
from tamis.kernels import load_kernel
from tamis.selection.diverse import build_diverse_summary, select_kernel
from tamis.selection.greedy import extend
from tamis.selection.logdet import LogDet
from tamis.selection.result import Summary
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Reservoir, Rows, Sketch
from tamis.sketches.reservoir import load_sample, merge_samples
from tamis.sketches.rows import find_first_copies
from tamis.validation import check_choice, check_count

MAX_K = 5_000  # The pool's distance matrix is quadratic in k.
#: The sample gives a share to about half a percentage point. The junk threshold is estimated from
#: 256 rows, which gives each quartile to 3 percentage points.
_SAMPLE_ROWS, _PROBE_ROWS, _MAX_UNCONFIRMED_ROWS = 8192, 256, 768
_MAX_ROUNDS = 4
_MAX_CONDITIONING_ROWS = 1000  # Their Cholesky factor takes 8 MB.


class Covering(Sketch):
    """A one-pass sketch of rows that are far from each other and from `given`.

    It retains one block, `given`, a sample of `max(min(8192, row_limit), 2 * k)` rows and a pool of
    at most `1.5 * k + 1024` rows. A row takes `d * itemsize + 24` bytes for `d` columns.
    """

    def __init__(
        self, k: int, metric: str, kernel: Any = None, skip_junk: bool = False, seed: int = 0
    ) -> None:
        super().__init__(seed)
        self.k = check_count("k", k, maximum=MAX_K)
        self.metric = check_choice("metric", metric, METRICS)
        self.kernel, self.has_custom_kernel = select_kernel(metric, kernel), kernel is not None
        self.skip_junk = skip_junk
        self.given: Floats | None = None
        self.sample = Reservoir(max(_SAMPLE_ROWS, 2 * self.k), seed)
        self.pool = Rows.empty()
        self.neighbor_distances: Floats = np.empty(
            0
        )  # for each row of the pool, its nearest neighbor's distance
        self.radius = 0.0  # a row this close to the pool has nothing to add

    def result(self) -> Summary:
        """Up to `k` rows; fewer only if the stream has fewer that differ, and are not given."""
        sketch = self.copy_flushed()
        pool, sample = sketch.pool, sketch.sample
        kernel = self.kernel.resolved(sample.rows.values)
        limit = sketch._compute_junk_threshold()
        confirmed = pool.take(sketch.neighbor_distances <= limit)
        with serial_blas():
            if not len(pool):
                picks = sample.rows.take([])
            elif len(confirmed) <= self.k:
                picks = pool.take(np.argsort(sketch.neighbor_distances, kind="stable")[: self.k])
            elif self.has_custom_kernel:
                picks = confirmed.take(self._select_by_kernel(LogDet(kernel), confirmed.values))
            else:
                picks = confirmed.take(
                    self._select_farthest_first(
                        confirmed, self._compute_pair_distances(confirmed), self.k
                    )[0]
                )
            return build_diverse_summary(picks, sample, self.metric, kernel, self.given)

    def to_state(self) -> State:
        """Return the pool and the sample. The kernel is None unless the caller chose it."""
        return create_state(
            "covering_sketch",
            1,
            **self._get_base_fields(),
            k=self.k,
            metric=self.metric,
            kernel=self.kernel.to_state() if self.has_custom_kernel else None,
            skip_junk=bool(self.skip_junk),
            given=self.given,
            sample=self.sample.to_state(),
            pool=self.pool.to_state(),
            neighbor_distances=self.neighbor_distances.copy(),
            radius=self.radius,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("covering_sketch")
        k, metric = reader.get_int("k", 1, MAX_K), reader.get_string("metric", METRICS)
        kernel = None if reader.is_null("kernel") else load_kernel(reader.get_child("kernel"))
        sketch = cls(k, metric, kernel, reader.get_bool("skip_junk"))
        sketch._load_base_fields(reader)
        sketch.given, sketch.sample = sketch._load_given(reader), load_sample(reader, sketch, k)
        sketch.pool, sketch.radius = (
            sketch._load_rows(reader, "pool"),
            reader.get_float("radius", 0),
        )
        sketch.neighbor_distances = reader.get_array(
            "neighbor_distances", "f", [len(sketch.pool)], 0, allow_infinite=True
        ).copy()
        return sketch

    def _absorb(self, block: Rows) -> None:
        self.sample.shrink(max(self.row_limit, 2 * self.k))
        self.sample.absorb_block(block.values)
        rng, cover_distances = (
            self.rng(block.positions[0]),
            self._compute_given_distances(block.values),
        )
        neighbor_distances, uncovered = cover_distances.copy(), np.arange(len(block))
        if len(self.pool):
            labels, distances = find_nearest(block.values, self.pool.values, self.metric)
            np.minimum.at(self.neighbor_distances, labels, distances)
            cover_distances = neighbor_distances = np.minimum(cover_distances, distances)
        cover_distances, new = cover_distances.copy(), [uncovered[:0]]
        for _ in range(
            _MAX_ROUNDS
        ):  # half for being farthest; half at random, as those may be junk
            uncovered = rng.permutation(uncovered[cover_distances[uncovered] > self.radius])
            half, ranked = 64 + self.k // 4, np.argsort(-cover_distances[uncovered], kind="stable")
            incoming = np.unique(uncovered[np.r_[ranked[:half], : min(half, len(ranked))]])
            if not len(incoming):
                break
            incoming = incoming[
                find_first_copies(block.values[incoming]) == np.arange(len(incoming))
            ]
            uncovered = np.setdiff1d(uncovered, incoming)
            labels, distances = find_nearest(
                block.values[uncovered], block.values[incoming], self.metric
            )
            np.minimum.at(neighbor_distances, incoming[labels], distances)
            cover_distances[uncovered] = np.minimum(cover_distances[uncovered], distances)
            new.append(incoming)
        self._thin(block.take(chosen := np.concatenate(new)), neighbor_distances[chosen])

    def _merge(self, other: Self, offset: int) -> None:
        merge_samples(self.sample, other.sample)
        self._thin(other.pool.shift_positions(offset), other.neighbor_distances)

    def _thin(self, new: Rows, neighbor_distances: Floats) -> None:
        """Add `new` rows. Keep the most distant confirmed rows, and the latest unconfirmed."""
        if not len(new):
            return
        pool = Rows.join(self.pool, new)
        pair_distances = self._compute_pair_distances(pool)
        neighbor_distances = np.minimum(
            np.concatenate([self.neighbor_distances, neighbor_distances]),
            pair_distances.min(axis=1),
        )
        is_confirmed = neighbor_distances <= self._compute_junk_threshold()
        kept, self.radius = self._select_farthest_first(
            pool, pair_distances, 3 * self.k // 2 + 256, is_confirmed
        )
        kept = np.sort(
            np.concatenate(
                [kept, np.flatnonzero(~is_confirmed)[-min(_MAX_UNCONFIRMED_ROWS, self.row_limit) :]]
            )
        )
        self.pool, self.neighbor_distances = pool.take(kept), neighbor_distances[kept]

    def _compute_pair_distances(self, rows: Rows) -> Floats:
        """Distances within `rows`, and infinity from each to itself."""
        scale = float(np.abs(rows.values - rows.values[0]).max()) or 1.0
        dtype = np.float32 if 1e-15 < scale < 1e15 and rows.values.dtype == np.float32 else float
        pair_distances = compute_distances(rows.values, rows.values, self.metric, dtype)
        np.fill_diagonal(pair_distances, np.inf)
        return pair_distances

    def _select_farthest_first(
        self, rows: Rows, pair_distances: Floats, count: int, allowed: Any = True
    ) -> tuple[Ints, float]:
        """Up to `count` rows, and the distance within which they and the given cover the rest."""
        cover_distances = np.where(allowed, self._compute_given_distances(rows.values), 0).astype(
            pair_distances.dtype
        )
        chosen: list[int] = []
        while len(chosen) < count and cover_distances[best := int(cover_distances.argmax())] > 0:
            chosen.append(best)
            np.minimum(cover_distances, pair_distances[best], out=cover_distances)
            cover_distances[best] = 0
        return np.array(chosen, np.intp), float(cover_distances.max())

    def _select_by_kernel(self, objective: LogDet, X: Floats) -> Ints:
        """Greedy on the log-determinant, after the given rows that are nearest to `X`."""
        selection = objective.start(X)
        if self.given is not None:
            near = np.unique(find_nearest(X, self.given, self.metric)[0])
            for row in self.given[near[:: 1 + len(near) // _MAX_CONDITIONING_ROWS]].astype(float):
                selection.add(row)
        return extend(selection, X, len(selection.rows) + self.k).indices

    def _compute_given_distances(self, X: Floats) -> Floats:
        if self.given is None:
            return np.full(len(X), np.inf)
        return find_nearest(X, self.given, self.metric)[1]

    def _compute_junk_threshold(self) -> float:
        """Tukey's far fence over the distances from sampled rows to their nearest other one.

        In many dimensions that can pass the distance between unrelated rows, so it is held below.
        """
        if not self.skip_junk:
            return np.inf
        rows = self.sample.rows.values
        pair_distances = compute_distances(rows[:_PROBE_ROWS], rows, self.metric, rows.dtype)
        nearest_distances = np.where(pair_distances > 0, pair_distances, np.inf).min(axis=1)
        if not np.isfinite(nearest_distances).all():
            return np.inf
        low, high, tail = np.quantile(nearest_distances, [0.25, 0.75, 0.95])
        unrelated = max(tail, np.quantile(pair_distances[:, :_PROBE_ROWS], 0.75))
        return float(min(high + 3 * (high - low), tail + (unrelated - tail) / 3))

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        was_confirmed = (
            self.neighbor_distances <= self._compute_junk_threshold()
            if len(self.pool)
            else np.empty(0, bool)
        )
        super()._recode(encode)
        self.sample.recode(encode)
        pool, self.pool, self.neighbor_distances = self.pool, Rows.empty(), np.empty(0)
        self._thin(pool, np.where(was_confirmed, 0, np.inf))

    def _get_retained_rows(self) -> list[Rows]:
        return [self.pool, self.sample.rows]

    def _get_merge_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("k", "metric", "kernel", "skip_junk")}
