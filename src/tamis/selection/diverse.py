"""The diverse summary: the k real rows S that maximize 1/2 log det(I + K_S).

Greedy makes a first summary. After that, every row is priced as a replacement for each pick. The
most promising join a pool of a few times k rows, from which exchanges improve the summary. Beside
that run the few sieves that could still beat twice the summary's value, which keeps Sieve
Streaming's 1/2 - epsilon guarantee for as long as the kernel stays the same.

Once few rows of a block would improve the summary, the block is only priced, on the pool. Exchanges
and the check of the bandwidth then wait until the pool is full or the stream has doubled.

A uniform sample says how many rows each pick stands for, and sets an automatic bandwidth.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from tamis.compute import METRICS, Floats, Ints, serial_blas, sum_by_nearest
from tamis.compute.threads import run_in_background
from tamis.kernels import Gaussian, Kernel, Laplace, as_kernel, load_kernel
from tamis.kernels.angular import Angular
from tamis.kernels.isolation import Cells, UnfittedIsolationKernel
from tamis.selection.exchange import MIN_EXCHANGE_FACTOR, compute_exchange_factors, exchange
from tamis.selection.greedy import extend, get_tie_threshold, greedy
from tamis.selection.logdet import LogDet
from tamis.selection.result import RANDOM_DRAWS, Summary
from tamis.selection.sieve import Sieve, Sieves, load_sieves
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Reservoir, Rows, Sketch
from tamis.sketches.reservoir import load_sample, merge_samples
from tamis.sketches.rows import find_first_copies
from tamis.validation import check_choice, check_count

#: The largest k: the summary's kernel matrix has k^2 entries, and a row costs as many steps.
MAX_K = 2_000
_SAMPLE_ROWS = 8192  # gives a share to about half a percentage point
#: To set a bandwidth, and to see whether it still suits.
_BANDWIDTH_ROWS, _DRIFT_CHECK_ROWS = 512, 128
#: A new bandwidth is adopted once it changes the value of sampled rows by this share.
_MAX_DRIFT = 0.05
_RESCREEN_GAIN = 0.02  # a block that raises the value by this share is screened again
_MAX_SCREENINGS = 4
#: No row should be this many times as far from the picks as two of them are apart.
_MAX_COVERAGE_RATIO = 2
_MAX_NARROWINGS = 24  # Steps of 0.8 then reduce the bandwidth about 200-fold.
_PROBE_STRIDE = 64  # Pricing every 64th row to detect drift adds 1.6% to a block's work.
_MAX_POOL_GROWTH = 3  # Exchanges run once the pool exceeds this multiple of its capacity.
_KERNELS = {"manhattan": Laplace(), "cosine": Angular()}


class Diverse(Sketch):
    """A one-pass sketch of the rows that are least like each other.

    It retains one block, a sample of `max(min(8192, row_limit), 16 * k)` rows, `k` rows per sieve,
    and at most `7 * k + 768` picks and candidates. A row takes `d * itemsize + 24` bytes for `d`
    columns, and a sieve adds `8 * k * (k + d)` bytes.
    """

    #: The last value computed, after its kernel and picks. It takes O(k^3) steps.
    _cached_value: tuple[Kernel | None, Rows | None, float] = None, None, 0.0

    def __init__(
        self, k: int, metric: str = "euclidean", kernel: Any = None, seed: int = 0
    ) -> None:
        super().__init__(seed)
        self.k = check_count("k", k, maximum=MAX_K)
        self.metric = check_choice("metric", metric, METRICS)
        self.sample = Reservoir(max(_SAMPLE_ROWS, 16 * self.k), seed)
        self.kernel = select_kernel(metric, kernel)
        self.resolved = self.kernel  # with the bandwidth in use
        self.widest = self.kernel  # with the bandwidth that the data's spread suggests
        self.may_narrow = kernel is None
        self.pool = Rows.empty()
        self.picks = Rows.empty()
        self.sieves: Sieves | None = None

    def update(self, X: Floats, weights: Floats | None = None) -> Self:
        LogDet(self.kernel).check(X)
        return super().update(X, weights)

    def result(self) -> Summary:
        """Up to `k` rows; fewer only if the stream has fewer that differ."""
        sketch = self.copy_flushed()
        sample = sketch.sample.rows
        with serial_blas():
            if len(sample) < self.n_rows:  # the bandwidth may have changed since these rows came
                sketch._update_summary(sample)
            return build_diverse_summary(sketch.picks, sketch.sample, self.metric, sketch.resolved)

    def to_state(self) -> State:
        """Return the retained rows and the bandwidths. `kernel` is None for the default one."""
        return create_state(
            "diverse_sketch",
            1,
            **self._get_base_fields(),
            k=self.k,
            metric=self.metric,
            kernel=None if self.may_narrow else self.kernel.to_state(),
            resolved_kernel=self.resolved.to_state(),
            widest_kernel=self.widest.to_state(),
            sample=self.sample.to_state(),
            pool=self.pool.to_state(),
            picks=self.picks.to_state(),
            sieves=None if self.sieves is None else self.sieves.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("diverse_sketch")
        k, metric = reader.get_int("k", 1, MAX_K), reader.get_string("metric", METRICS)
        kernel = None if reader.is_null("kernel") else load_kernel(reader.get_child("kernel"))
        sketch = cls(k, metric, kernel)
        sketch._load_base_fields(reader)
        sketch.sample = load_sample(reader, sketch, k)
        sketch.resolved = sketch._load_resolved_kernel(reader, "resolved_kernel")
        sketch.widest = sketch._load_resolved_kernel(reader, "widest_kernel")
        sketch.pool, sketch.picks = (sketch._load_rows(reader, name) for name in ("pool", "picks"))
        has_picks = (
            min(1, sketch.blocks.start) <= len(sketch.picks.deduplicate()) == len(sketch.picks) <= k
        )
        reader.require(has_picks, "picks", f"does not have between 1 and k={k} distinct rows")
        sketch.sieves = load_sieves(reader, sketch, k)
        return sketch

    def _load_resolved_kernel(self, reader: StateReader, name: str) -> Kernel:
        kernel = load_kernel(reader.get_child(name))
        # An Isolation Kernel changes its type when it draws its cells.
        is_drawn = isinstance(self.kernel, UnfittedIsolationKernel) and isinstance(kernel, Cells)
        is_same_type = type(kernel) is type(self.kernel)
        reader.require(is_drawn or is_same_type, name, "differs in type from kernel")
        reader.require(not (self.blocks.start and kernel.needs_data), name, "is not resolved")
        return kernel

    @property
    def _value(self) -> float:
        kernel, picks, value = self._cached_value
        if kernel is not self.resolved or picks is not self.picks:
            value = compute_diversity(self.resolved, self.picks.values)
            self._cached_value = self.resolved, self.picks, value
        return value

    @property
    def _pool_capacity(self) -> int:
        return 2 * self.k + 256

    def _absorb(self, block: Rows) -> None:
        self.sample.shrink(max(self.row_limit, 16 * self.k))
        if not self._may_defer(block):
            self.sample.absorb_block(block.values)
            self._update_summary(block)
            return
        with run_in_background(partial(self.sample.absorb_block, block.values)):
            factors = compute_exchange_factors(self.resolved, self.picks.values, block.values)
        if np.count_nonzero(factors > MIN_EXCHANGE_FACTOR) > self._pool_capacity:
            self._update_summary(block)
            return
        self.pool = Rows.join(
            self.pool, _select_candidates(block, factors, self._pool_capacity // 4)
        )
        if len(self.pool) > _MAX_POOL_GROWTH * self._pool_capacity:
            self._improve_picks(Rows.empty())
        self._offer_to_sieves(block)

    def _may_defer(self, block: Rows) -> bool:
        """Return whether `block` may be priced against the current picks and bandwidth."""
        start = self.blocks.start
        has_doubled = (start + len(block)).bit_length() > start.bit_length()
        if has_doubled or start <= self.sample.k or self.sieves is None or len(self.picks) < self.k:
            return False
        if len(self.pool) > self._pool_capacity:  # The previous block was deferred.
            return True
        factors = compute_exchange_factors(
            self.resolved, self.picks.values, block.values[::_PROBE_STRIDE]
        )
        return bool(
            np.count_nonzero(factors > MIN_EXCHANGE_FACTOR) * _PROBE_STRIDE <= self._pool_capacity
        )

    def _merge(self, other: Self, offset: int) -> None:
        merge_samples(self.sample, other.sample)
        self._update_summary(Rows.join(other.picks, other.pool).shift_positions(offset))
        self._adopt_if_better(other.picks.shift_positions(offset))

    def _update_summary(self, rows: Rows) -> None:
        """Bring the bandwidth, the summary and the sieves up to date with further rows."""
        if self.sieves is None or (
            self.kernel.needs_data and self._has_bandwidth_drifted(_DRIFT_CHECK_ROWS)
        ):
            self._resolve_kernel()
        self._screen_rows(rows)
        if self.may_narrow and self._narrow_bandwidth():
            self._screen_rows(rows)
        self._offer_to_sieves(rows)

    def _offer_to_sieves(self, rows: Rows) -> None:
        if self.sieves is None:
            self.sieves = Sieves(LogDet(self.resolved), self.k, self.sample.rows.values[:1])
        self.sieves.offer(rows, floor=self._value)
        if self.sieves.sieves:
            self._adopt_if_better(self.sieves.best().rows)

    def _resolve_kernel(self) -> None:
        if self.sieves is None or self._has_bandwidth_drifted(_BANDWIDTH_ROWS):
            self.resolved = self.widest = self.kernel.resolved(
                self._get_sample_values(_BANDWIDTH_ROWS)
            )
            self.sieves = None

    def _has_bandwidth_drifted(self, size: int) -> bool:
        sample = self._get_sample_values(size)
        new, old = (
            compute_diversity(k, sample[:64]) for k in (self.kernel.resolved(sample), self.widest)
        )
        return not math.isclose(new, old, rel_tol=_MAX_DRIFT)

    def _narrow_bandwidth(self) -> bool:
        """Reduce the bandwidth while two picks are close and rows lie far from all picks.

        A wide kernel prefers a second pick at the data's boundary to a first one in its interior.
        """
        sample, before = self.sample.rows.take(slice(self._pool_capacity)), self.resolved
        for _ in range(_MAX_NARROWINGS if len(self.picks) > 1 else 0):
            kernel: Any = self.resolved
            picks, power = self.picks.values, 1 if self.metric == "manhattan" else 2
            pair_distances = kernel.distances(picks, picks, np.float64, 1.0)
            closest = pair_distances[~np.eye(len(picks), dtype=bool)].min()
            farthest = kernel.distances(picks, sample.values, np.float64, 1.0).min(axis=0).max()
            if farthest <= closest * _MAX_COVERAGE_RATIO**power or farthest > 16 * kernel.h**2:
                break
            self.resolved, self.sieves = replace(kernel, h=kernel.h * 0.8), None
            self._improve_picks(sample)
        return self.resolved is not before

    def _get_sample_values(self, size: int) -> Floats:
        """Random rows. If those are all one row, the pool shows what the others are like."""
        sample = self.sample.rows.take(slice(size))
        if (sample.values == sample.values[0]).all():
            return Rows.join(self.picks, self.pool, self.sample.rows).deduplicate().values
        return sample.values

    def _screen_rows(self, rows: Rows) -> None:
        """Let the most promising of `rows` into the pool, and improve the summary from there."""
        if len(rows) <= self._pool_capacity:
            self._improve_picks(rows)
            return
        self._improve_picks(
            _select_evenly_spaced(rows, self._pool_capacity)
        )  # new regions get a pick, to be improved below
        for _ in range(_MAX_SCREENINGS):
            before = self._value
            factors = compute_exchange_factors(self.resolved, self.picks.values, rows.values)
            self._improve_picks(_select_top_distinct(rows, factors, self._pool_capacity))
            if self._value < before * (1 + _RESCREEN_GAIN):
                break
            rows = _select_top_distinct(rows, factors, max(len(rows) // 8, 4 * self._pool_capacity))

    def _improve_picks(self, candidates: Rows) -> None:
        """Improve the summary from the pool and the candidates, and trim the pool."""
        pool = Rows.join(self.picks, self.pool, candidates).deduplicate()
        chosen: Ints = np.arange(len(self.picks))
        if len(chosen) < self.k:
            chosen = greedy(LogDet(self.resolved), pool.values, self.k).indices
        chosen, factors = exchange(self.resolved, pool.values, chosen)
        self.picks = pool.take(chosen)
        self.pool = pool.take(np.sort(np.argsort(-factors, kind="stable")[: self._pool_capacity]))

    def _adopt_if_better(self, challenger: Rows) -> None:
        """Make `challenger` the summary if it is the better one. Unused slots are refilled."""
        if get_tie_threshold(compute_diversity(self.resolved, challenger.values)) > self._value:
            pool = Rows.join(challenger, self.picks).deduplicate()
            start = Sieve.of(LogDet(self.resolved).start(pool.values), challenger).selection
            self.picks = Rows.join(
                challenger, pool.take(extend(start, pool.values, self.k).indices)
            )

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        super()._recode(encode)
        self.picks, self.sieves = self.picks.deduplicate(), None
        self.sample.recode(encode)
        if self.sample.n_rows:
            self._resolve_kernel()

    def _get_retained_rows(self) -> list[Rows]:
        return [
            *super()._get_retained_rows(),
            self.sample.rows,
            *([self.sieves.kept()] if self.sieves else []),
        ]

    def _get_merge_settings(self) -> dict[str, Any]:
        return {"k": self.k, "metric": self.metric, "kernel": self.kernel}


def select_kernel(metric: str, kernel: Any) -> Kernel:
    """The user's kernel, or one that suits the metric."""
    return _KERNELS.get(metric, Gaussian()) if kernel is None else as_kernel(kernel)


def build_diverse_summary(
    picks: Rows, sample: Reservoir, metric: str, kernel: Kernel, given: Floats | None = None
) -> Summary:
    """Weigh `picks` by the sampled rows nearest to them, and score them against random ones."""
    rows, rng = sample.rows.values, sample.rng()
    centers = picks.values if given is None else np.vstack([given, picks.values])
    weights: Floats = sum_by_nearest(rows, centers, metric)[0] * sample.n_rows / len(rows)
    weights = _fill_zero_weights(weights)[len(centers) - len(picks) :]
    draws = [rng.choice(len(rows), len(picks), replace=False) for _ in range(RANDOM_DRAWS)]
    random_value = float(np.mean([compute_diversity(kernel, rows[item]) for item in draws]))
    return Summary.of(
        picks.with_weights(weights), compute_diversity(kernel, picks.values), random_value, kernel
    )


def compute_diversity(kernel: Kernel, rows: Floats) -> float:
    """1/2 log det(I + K) of `rows`."""
    if not len(rows):
        return 0.0
    return float(np.linalg.slogdet(np.eye(len(rows)) + kernel.gram(rows, rows))[1] / 2)


def _select_top_distinct(rows: Rows, gains: Floats, count: int) -> Rows:
    """The `count` different rows of highest gain, or all there are."""
    size, top = count, np.empty(0, np.intp)
    while len(top) <= count // 2 and size < 8 * max(
        count, len(rows)
    ):  # the top rows may be duplicates
        cut = max(0, len(rows) - size)
        top = np.sort(np.argpartition(gains, cut)[cut:])
        top, size = top[find_first_copies(rows.values[top]) == np.arange(len(top))], 8 * size
    return rows.take(np.sort(top[np.argsort(gains[top], kind="stable")[-count:]]))


def _select_candidates(rows: Rows, factors: Floats, count: int) -> Rows:
    """Return about `count` rows of the highest factors, and all that are worth an exchange.

    The threshold is a quantile of every 16th factor, which avoids partitioning all of them.
    """
    strided = factors[::16]
    rank = max(0, len(strided) - 1 - count // 16)
    threshold = min(float(np.partition(strided, rank)[rank]), MIN_EXCHANGE_FACTOR)
    indices = np.flatnonzero(factors > threshold)
    return rows.take(indices[np.argsort(-factors[indices], kind="stable")[: 4 * count]])


def _select_evenly_spaced(rows: Rows, count: int) -> Rows:
    """Up to `count` different rows from all over `rows`."""
    selected = rows.take(np.linspace(0, len(rows) - 1, count).astype(int)).deduplicate()
    return (
        selected
        if 2 * len(selected) > count
        else Rows.join(selected, rows).deduplicate().take(slice(count))
    )


def _fill_zero_weights(weights: Floats) -> Floats:
    """The same total, with 1 for each pick that no sampled row is near: it stands for itself."""
    empty = weights == 0
    return np.where(empty, 1.0, weights * (1 - empty.sum() / weights.sum()))
