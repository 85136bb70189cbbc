"""Sieve Streaming as a sketch: the sieves, and a reservoir sample beside them.

The sample tops up unfilled sieves, is the ground of the one-pass exemplar objective, and tells when
an automatic bandwidth no longer suits the stream.
"""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.selection.greedy import extend
from tamis.selection.loading import load_objective
from tamis.selection.objective import Objective
from tamis.selection.sieve import (
    INTERVALS,
    Sieve,
    Sieves,
    check_settings,
    join_in_stream_order,
    load_sieves,
    select_best_sieve,
)
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Reservoir, Rows, Sketch
from tamis.sketches.reservoir import load_sample, merge_samples

GROUND_ROWS = 2048  # A mean over them has a standard error of 2.2% of the standard deviation.
TOP_UP_ROWS = 512
PROBE_ROWS = 32
#: A new bandwidth is adopted once it changes the value of sampled rows by this share.
MAX_DRIFT = 0.1


class SelectionResult(NamedTuple):
    """A summary, its value under `objective`, and what it cost."""

    values: Floats
    positions: Ints
    value: float
    objective: Objective
    n_queries: int
    n_sieves: int = 0


class SieveSketch(Sketch):
    """Runs at most `1 + log(2 * k) / log(1 + epsilon)` sieves of `k` rows, beside a sample.

    A row takes `d * itemsize + 24` bytes for `d` columns. The sample has `max(ground, 512, k)`
    rows. Each sieve adds `8 * k * d` bytes, plus `8 * k * k` for `LogDet` or `8 * ground` for
    `Exemplar`. The ground itself takes `ground * d * (itemsize + 8)` bytes, and one block is
    buffered.
    """

    def __init__(
        self,
        objective: Objective,
        k: int,
        epsilon: float = 0.1,
        interval: str = "auto",
        top_up: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        check_settings(objective, k, epsilon, interval)
        self.objective, self.k, self.epsilon, self.interval = objective, k, epsilon, interval
        self.top_up = top_up
        self.ground_size = objective.ground_size(GROUND_ROWS)
        ground_count = 0 if self.ground_size == math.inf else int(self.ground_size)
        self.sample = Reservoir(max(ground_count, TOP_UP_ROWS, k), seed)
        self.first_rows = (
            Rows.empty()
        )  # the first k distinct rows, which a sample of copies may miss
        self.previous_best = Rows.empty()  # the best summary from before a merge or a new bandwidth
        self.sieves: Sieves | None = None
        self.previewed_count = 0

    def preview(self, X: Floats) -> Self:
        """A first pass over the rows to come. Ground and bandwidth then stay fixed for them."""
        self.objective.check(X)
        ground = X
        if 0 < self.ground_size < len(X):
            ground = self._ground(Reservoir(self.sample.k, self.seed).update(X).copy_flushed())
        self.sieves = self._new_sieves(self.objective.resolved(X), ground)
        self.previewed_count = len(X)
        return self

    def update(self, X: Floats, weights: Floats | None = None) -> Self:
        if self.n_rows + len(X) > self.previewed_count:
            self._check_streams()
        self.objective.check(X)
        return super().update(X, weights)

    def result(self) -> SelectionResult:
        """The best sieve, after any top-up."""
        state = self.copy_flushed()
        sieves = state._require_sieves()
        finalists = [*sieves.sieves.values(), Sieve.of(sieves.empty, state.previous_best)]
        if self.top_up:
            sampled = state.sample.rows.take(slice(max(TOP_UP_ROWS, self.k)))
            pool = join_in_stream_order(
                sampled, state.first_rows, state.previous_best, sieves.kept()
            )
            distinct = {sieve.rows.positions.tobytes(): sieve for sieve in finalists}
            finalists = [_top_up_sieve(sieve, pool, self.k) for sieve in distinct.values()]
        best = select_best_sieve(finalists)
        values = best.rows.values.reshape(-1, self.n_columns).copy()
        counts = sieves.n_queries, len(sieves.sieves)
        return SelectionResult(
            values, best.rows.positions.copy(), best.value, sieves.objective, *counts
        )

    def to_state(self) -> State:
        """Return the parameters, the sample and the sieves."""
        return create_state(
            "sieve_sketch",
            1,
            **self._get_base_fields(),
            objective=self.objective.to_state(),
            k=int(self.k),
            epsilon=float(self.epsilon),
            interval=self.interval,
            top_up=bool(self.top_up),
            sample=self.sample.to_state(),
            first_rows=self.first_rows.to_state(),
            previous_best=self.previous_best.to_state(),
            sieves=None if self.sieves is None else self.sieves.to_state(),
            previewed_count=self.previewed_count,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("sieve_sketch")
        objective, k = load_objective(reader.get_child("objective")), reader.get_int("k", minimum=1)
        epsilon, interval = (
            reader.get_float("epsilon", 0, 1),
            reader.get_string("interval", INTERVALS),
        )
        sketch = cls(objective, k, epsilon, interval, reader.get_bool("top_up"))
        sketch._load_base_fields(reader)
        sketch.sample = load_sample(reader, sketch, k)
        sketch.first_rows = sketch._load_rows(reader, "first_rows")
        sketch.previous_best = sketch._load_rows(reader, "previous_best")
        reader.require(len(sketch.previous_best) <= k, "previous_best", f"has more than k={k} rows")
        sketch.sieves = load_sieves(reader, sketch, k)
        reader.require(sketch.sieves or not sketch.blocks.start, "sieves", "is missing")
        sketch.previewed_count = reader.get_int("previewed_count")
        return sketch

    def _absorb(self, block: Rows) -> None:
        self.sample.shrink(max(self.max_row_count or self.sample.k, self.k))
        self.sample.absorb_block(block.values)
        self._record_first_rows(block)
        if self.sieves is None:
            resolved = self.objective.resolved(block.values)
            self.sieves = self._new_sieves(resolved, self._ground(self.sample))
        elif self.sample.n_rows > self.previewed_count:
            self._refit_to_sample()
        self.sieves.offer(block)

    def _merge(self, other: Self, offset: int) -> None:
        """Offer the other's rows to our sieves, and keep its best summary as a candidate."""
        self._check_streams()
        other_sieves = other._require_sieves()
        merge_samples(self.sample, other.sample)
        self._record_first_rows(other.first_rows.shift_positions(offset))
        if self.sieves is None:
            self.sieves, self.previous_best = other_sieves, other.previous_best
            return
        self._refit_to_sample()
        self._update_previous_best(
            other_sieves.best().rows.shift_positions(offset),
            other.previous_best.shift_positions(offset),
        )
        self.sieves.offer(
            join_in_stream_order(other_sieves.kept(), other.previous_best).shift_positions(offset)
        )
        self.sieves.n_queries += other_sieves.n_queries

    def _refit_to_sample(self) -> None:
        """Bring the bandwidth and the ground up to date with the stream."""
        sieves = self._require_sieves()
        if self.objective.needs_data:
            resolved = self.objective.resolved(self.sample.rows.values)
            probe = self.sample.rows.values[:PROBE_ROWS]
            old, new = sieves.objective(probe, probe), resolved(probe, probe)
            if not math.isclose(old, new, rel_tol=MAX_DRIFT):
                self._restart(resolved, sieves.kept(), sieves.best().rows)
                return
        if self.ground_size:
            sieves.rebase(self._ground(self.sample))

    def _restart(self, objective: Objective, kept: Rows, best: Rows) -> None:
        """Start new sieves, and offer them the rows of the old."""
        n_queries = self._require_sieves().n_queries
        self.sieves = self._new_sieves(objective, self._ground(self.sample))
        self.sieves.n_queries = n_queries
        self.sieves.offer(join_in_stream_order(kept, self.previous_best))
        self._update_previous_best(best)

    def _update_previous_best(self, *summaries: Rows) -> None:
        empty = self._require_sieves().empty
        self.previous_best = select_best_sieve(
            [Sieve.of(empty, rows) for rows in (self.previous_best, *summaries)]
        ).rows

    def _record_first_rows(self, rows: Rows) -> None:
        for part in (slice(2 * self.k), slice(2 * self.k, None)):
            if len(self.first_rows) < self.k:
                self.first_rows = (
                    Rows.join(self.first_rows, rows.take(part)).deduplicate().take(slice(self.k))
                )

    def _ground(self, sample: Reservoir) -> Floats:
        size = int(min(self.ground_size, sample.k))
        return join_in_stream_order(sample.rows.take(slice(max(size, 1)))).values

    def _new_sieves(self, objective: Objective, ground: Floats) -> Sieves:
        return Sieves(objective, self.k, ground, self.epsilon, self.interval)

    def _require_sieves(self) -> Sieves:
        if self.sieves is None:
            raise InputError("the sieves are not ready: give them rows first")
        return self.sieves

    def _check_streams(self) -> None:
        if self.ground_size == math.inf:
            raise InputError(
                'reservoir="all" needs all rows at once: use fit, or give reservoir a number'
            )

    def _get_retained_rows(self) -> list[Rows]:
        in_sieves = [] if self.sieves is None else [self.sieves.kept()]
        return [*super()._get_retained_rows(), self.sample.rows, *in_sieves]

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        self._check_streams()
        super()._recode(encode)
        self.sample.recode(encode)
        self.previewed_count = 0
        if self.sieves is None or not self.sample.n_rows:
            self.sieves = None
            return
        kept, best = self.sieves.kept().recode(encode), self.sieves.best().rows.recode(encode)
        self._restart(self.objective.resolved(self.sample.rows.values), kept, best)

    def _get_merge_settings(self) -> dict[str, Any]:
        names = ("k", "objective", "epsilon", "interval", "top_up")
        return {name: getattr(self, name) for name in names}


def _top_up_sieve(sieve: Sieve, pool: Rows, k: int) -> Sieve:
    """A copy of the sieve, its unused slots filled greedily from the pool."""
    if len(sieve.rows) == k:
        return sieve
    picks = extend(copy.deepcopy(sieve.selection), pool.values, k)
    return Sieve(picks.selection, Rows.join(sieve.rows, pool.take(picks.indices)))
