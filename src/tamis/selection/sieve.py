"""Sieve Streaming (Badanidiyuru, Mirzasoleiman, Karbasi and Krause 2014).

One sieve is kept for each guess v = (1 + epsilon)^i of the best value, between m and 2 k m, where m
is the largest value of a single row so far. A sieve S with fewer than k rows takes a row whose gain
is at least

    (v / 2 - f(S)) / (k - |S|).

The best sieve reaches 1/2 - epsilon of the best value. Gains only shrink, so those at the start of
a run of rows bound all later ones, and only rows whose bound passes are looked at one by one. The
picks are those of the row-by-row algorithm. A copy of a row that a sieve holds is skipped.
"""

import copy
import math
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from tamis.compute import map_chunks
from tamis.compute.arrays import MAX_MAGNITUDE
from tamis.errors import InputError
from tamis.selection.greedy import get_tie_threshold
from tamis.selection.loading import load_objective
from tamis.selection.logdet import MAX_SCREENED_PICKS, RadialCholesky
from tamis.selection.objective import Objective, Selection
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows, Sketch
from tamis.sketches.rows import read_matrix
from tamis.validation import check_choice, check_count, check_positive

INTERVALS = ("auto", "original", "tight")
MAX_SIEVES = 10_000
MIN_RUN_ROWS, MAX_RUN_ROWS = 256, 1 << 15
BOUND_ENTRIES = 1 << 21  # 16 MiB of float64 bounds for a run.
_MAX_VALUE = (
    MAX_MAGNITUDE**2.5
)  # Above any squared distance, and small enough that 2 k m is finite.


@dataclass
class Sieve:
    """A selection, and its rows as they came in the stream."""

    selection: Selection
    rows: Rows

    @property
    def value(self) -> float:
        """The objective's value."""
        return self.selection.value

    @classmethod
    def of(cls, empty: Selection, rows: Rows) -> "Sieve":
        """A copy of the selection `empty` that has taken `rows`."""
        selection = copy.deepcopy(empty)
        for row in rows.values:
            selection.add(row)
        return cls(selection, rows)

    def add_passing_rows(
        self, rows: Rows, bounds: np.ndarray, start: int, stop: int, v: float, k: int
    ) -> int:
        """Take what passes of `rows[start:stop]`, tightening `bounds`. Returns the query count."""
        cursor, size = start, 4
        while len(self.rows) < k:
            threshold = (v / 2 - self.value) / (k - len(self.rows))
            candidates = cursor + np.flatnonzero(bounds[cursor:stop] >= threshold)[:size]
            if not len(candidates):
                return stop - start
            X = rows.values[candidates]
            gains = np.where(self.selection.contains_rows(X), -np.inf, self.selection.gains(X))
            bounds[candidates] = gains * (1 + 1e-9)
            passing = candidates[gains >= threshold]
            if len(passing):
                self.selection.add(rows.values[passing[0]])
                self.rows = Rows.join(self.rows, rows.take(passing[:1]))
                cursor, size = int(passing[0]) + 1, max(4, size // 4)
            else:
                cursor, size = int(candidates[-1]) + 1, min(4 * size, 4096)
        return cursor - start

    def add_passing_rows_compiled(self, rows: Rows, v: float, k: int) -> int:
        """`add_passing_rows` for all of `rows`, if the selection is a `RadialCholesky`."""
        indices = cast(RadialCholesky, self.selection).run_sieve(rows.values, v / 2, k)
        if len(indices):
            self.rows = Rows.join(self.rows, rows.take(indices))
        return int(indices[-1]) + 1 if len(self.rows) == k else len(rows)


class Sieves:
    """The sieves of one stream. `objective` must be resolved, and `ground` is what it summarizes.

    Where the objective ignores the ground, any rows of the right width will do.
    """

    def __init__(
        self,
        objective: Objective,
        k: int,
        ground: np.ndarray,
        epsilon: float = 0.1,
        interval: str = "auto",
    ) -> None:
        check_settings(objective, k, epsilon, interval)
        self.objective, self.k, self.epsilon, self.interval = objective, k, epsilon, interval
        self._set_ground(ground)
        self.sieves: dict[int, Sieve] = {}  # by the exponent i
        self.largest = 0.0  # m
        self.floor: float | None = None
        self.offered_count = 0
        self.n_queries = 0  # gains that the row-by-row algorithm queries from unfilled sieves

    def offer(self, rows: Rows, floor: float | None = None) -> None:
        """Run the next rows of the stream through the sieves.

        `floor` is a value reached by other means. Sieves that the guarantee for the better of it
        and `best()` does not need are dropped permanently.
        """
        if floor is not None:
            self.floor = max(floor, self.floor or 0.0)
        value_range = self.objective.value_range(self.k)
        if value_range and not self._get_exponents(
            value_range[1]
        ):  # The floor has ruled out every sieve.
            self.sieves, self.largest = {}, max(self.largest, value_range[1])
            self.offered_count += len(rows)
            return
        if value_range and isinstance(self.empty, RadialCholesky) and self.k <= MAX_SCREENED_PICKS:
            self._run_compiled(rows, value_range[1])
            return
        processed_count = 0
        while processed_count < len(rows):
            max_run_rows = min(MAX_RUN_ROWS, BOUND_ENTRIES // max(1, len(self.sieves)))
            run = slice(
                processed_count,
                processed_count + max(MIN_RUN_ROWS, min(2 * self.offered_count, max_run_rows)),
            )
            part = Rows(rows.values[run], rows.positions[run], rows.weights[run])
            self._run(part)
            processed_count += len(part)
            self.offered_count += len(part)

    def best(self) -> Sieve:
        """The sieve of the highest value; of equal ones, that with the lowest guess."""
        return select_best_sieve([*self.sieves.values(), Sieve.of(self.empty, Rows.empty())])

    def kept(self) -> Rows:
        """Every row that a sieve holds, once, in stream order."""
        return join_in_stream_order(*(sieve.rows for sieve in self.sieves.values()))

    def rebase(self, ground: np.ndarray) -> None:
        """Value the sieves' rows, and m, against another ground."""
        self._set_ground(ground)
        self.sieves = {i: Sieve.of(self.empty, sieve.rows) for i, sieve in self.sieves.items()}
        if len(kept := self.kept()):
            self.largest = float(self.empty.gains(kept.values).max())

    def to_state(self) -> State:
        """Return the ground and each sieve's rows. Selections are rebuilt from them on load."""
        return create_state(
            "sieves",
            1,
            objective=self.objective.to_state(),
            k=int(self.k),
            epsilon=float(self.epsilon),
            interval=self.interval,
            ground=self.ground,
            exponents=list(self.sieves),
            rows=[sieve.rows.to_state() for sieve in self.sieves.values()],
            max_single_value=self.largest,
            floor=self.floor,
            offered_count=self.offered_count,
            query_count=int(self.n_queries),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate sieves, adding each one's rows in their original order."""
        reader.check_type("sieves")
        objective, ground = (
            load_objective(reader.get_child("objective")),
            read_matrix(reader, "ground"),
        )
        reader.require(not objective.needs_data, "objective", "is not resolved")
        reader.require(len(ground), "ground", "is empty")
        k, epsilon = reader.get_int("k", minimum=1), reader.get_float("epsilon", 0, 1)
        sieves = cls(objective, k, ground, epsilon, reader.get_string("interval", INTERVALS))
        parts = [Rows.from_state(child) for child in reader.get_children("rows")]
        exponents = reader.get_list("exponents", int, len(parts))
        for exponent, rows in zip(exponents, parts, strict=True):
            has_width = not len(rows) or rows.values.shape[1] == ground.shape[1]
            reader.require(has_width, "rows", "differs in width from ground")
            reader.require(len(rows) <= k, "rows", f"has a sieve with more than k={k} rows")
            sieves.sieves[exponent] = Sieve.of(sieves.empty, rows)
        sieves.largest = reader.get_float("max_single_value", 0, _MAX_VALUE)
        sieves.floor = None if reader.is_null("floor") else reader.get_float("floor", 0, _MAX_VALUE)
        sieves.offered_count = reader.get_int("offered_count")
        sieves.n_queries = reader.get_int("query_count")
        return sieves

    def _set_ground(self, ground: np.ndarray) -> None:
        self.empty = self.objective.start(ground)
        self.ground = np.array(ground if self.objective.ground_size(1) else ground[:1], order="C")

    def _run(self, rows: Rows) -> None:
        value_range = self.objective.value_range(self.k)
        singles = np.full(1, value_range[1]) if value_range else self.empty.gains(rows.values)
        spans = self._compute_spans(
            np.maximum.accumulate(np.maximum(singles, self.largest)), len(rows)
        )
        self.largest = max(self.largest, float(singles.max()))
        sieves = {i: self.sieves.get(i) or Sieve.of(self.empty, Rows.empty()) for i in spans}
        unfilled = [i for i, sieve in sieves.items() if len(sieve.rows) < self.k]
        nonempty = [i for i in unfilled if len(sieves[i].rows)]
        bounds = {}
        if nonempty:
            screened = self.objective.bounds([sieves[i].selection for i in nonempty], rows.values)
            bounds = dict(zip(nonempty, screened, strict=True))
        unit = self.objective.unit(self.empty)
        for i in unfilled:
            limits = bounds[i] if i in bounds else np.full(len(rows), singles * (1 + 1e-9))
            guess = unit * (1 + self.epsilon) ** i
            self.n_queries += sieves[i].add_passing_rows(rows, limits, *spans[i], guess, self.k)
        self.sieves = {i: sieve for i, sieve in sieves.items() if spans[i][1] == len(rows)}

    def _run_compiled(self, rows: Rows, single_value: float) -> None:
        """All single rows have one value, so the same sieves run throughout, each on a thread."""
        if not len(rows):
            return
        self.largest = max(self.largest, single_value)
        self.sieves = {
            i: self.sieves.get(i) or Sieve.of(self.empty, Rows.empty())
            for i in self._get_exponents(self.largest)
        }
        unfilled = [(i, sieve) for i, sieve in self.sieves.items() if len(sieve.rows) < self.k]

        def run_chunk(chunk: slice) -> int:
            return sum(
                sieve.add_passing_rows_compiled(rows, (1 + self.epsilon) ** i, self.k)
                for i, sieve in unfilled[chunk]
            )

        chunk_size = max(1, MAX_RUN_ROWS // len(rows))
        self.n_queries += sum(map_chunks(run_chunk, len(unfilled), chunk_size))
        self.offered_count += len(rows)

    def _compute_spans(self, largest: np.ndarray, n: int) -> dict[int, tuple[int, int]]:
        """For each sieve alive during these n rows, its first row and the row that ends it."""
        starts = np.flatnonzero(np.diff(largest, prepend=0.0) > 0).tolist()
        spans: dict[int, tuple[int, int]] = {}
        for start, stop in zip(starts, [*starts[1:], n], strict=False):
            for i in self._get_exponents(float(largest[start])):
                spans[i] = (spans[i][0] if i in spans else start, stop)
        return dict(sorted(spans.items()))

    def _get_exponents(self, m: float) -> range:
        """The i of the sieves to keep while the largest single value is m."""
        unit, step = self.objective.unit(self.empty), math.log1p(self.epsilon)

        def get_exponent(value: float) -> float:
            return round(math.log(value / unit) / step, 9)

        value_range = self.objective.value_range(self.k)
        low, high = math.ceil(get_exponent(m)), math.floor(get_exponent(2 * self.k * m))
        if value_range and self.interval == "tight":
            high = math.floor(get_exponent(self.k * m))
            low = min(high, math.ceil(get_exponent(2 * value_range[0])))
        elif value_range and self.interval == "auto":
            low = max(
                low, math.floor(get_exponent(2 * value_range[0]))
            )  # the last sieve to take every row
        if self.floor is not None and value_range:
            high = min(high, math.floor(get_exponent(self.k * m)))
        if self.floor:
            low = max(low, math.floor(get_exponent(2 * self.floor)) + 1)
        return range(low, high + 1)


def load_sieves(reader: StateReader, owner: Sketch, k: int) -> Sieves | None:
    """Load the optional field `sieves`, and check it against the sketch that owns it."""
    if reader.is_null("sieves"):
        return None
    sieves = Sieves.from_state(reader.get_child("sieves"))
    reader.require(sieves.k == k, "sieves", f"has k={sieves.k}, not {k}")
    has_width = sieves.ground.shape[1] == owner.n_columns
    reader.require(has_width, "sieves", f"does not have {owner.n_columns} columns")
    owner._check_absorbed(reader, "sieves", sieves.kept())
    return sieves


def select_best_sieve(sieves: list[Sieve]) -> Sieve:
    """The first sieve whose value is the highest, up to rounding."""
    threshold = get_tie_threshold(max(sieve.value for sieve in sieves))
    return next(sieve for sieve in sieves if sieve.value >= threshold)


def join_in_stream_order(*parts: Rows) -> Rows:
    """The rows of all parts, each position once."""
    rows = Rows.join(Rows.empty(), *parts)
    return rows.take(np.unique(rows.positions, return_index=True)[1])


def check_settings(objective: Objective, k: int, epsilon: float, interval: str) -> None:
    """Refuse settings that Sieve Streaming cannot run with."""
    check_count("k", k)
    check_choice("interval", interval, INTERVALS)
    if math.log(2 * k) / math.log1p(check_positive("epsilon", epsilon, below=1)) > MAX_SIEVES:
        raise InputError(f"epsilon={epsilon:g} needs more than {MAX_SIEVES:,} sieves: raise it")
    if interval == "tight" and objective.value_range(k) is None:
        raise InputError(
            'interval="tight" needs LogDet with a kernel whose K(x, x) is constant: '
            'use interval="auto", or kernel.normalized()'
        )
