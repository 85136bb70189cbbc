"""The sketch contract: update, merge, and query without side effects.

A sketch sees its stream in blocks of one size and draws random numbers from its seed and the
stream position alone. So batching, threads, queries and restarts cannot alter a result.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from tamis.compute import Floats, Ints, serial_blas
from tamis.errors import InputError
from tamis.serialization import State, StateReader
from tamis.sketches.blocks import RowBuffer
from tamis.sketches.rows import Rows, read_matrix
from tamis.validation import check_count

#: The most values in one retained set of rows, unless k needs more: 64 MiB of float32.
MAX_RETAINED_VALUES = 1 << 24
#: The values in a block: 16 MiB of float32.
BLOCK_VALUES = 1 << 22
_MIN_ROW_LIMIT = 64  # Two SIMD tiles. In smaller blocks, the per-block overhead dominates.


class Sketch(ABC):
    """A bounded state that represents all the rows it has been given.

    Bounds count rows of `d * itemsize + 16` bytes, for `d` columns. The buffer holds fewer than
    `block_rows` of them: by default at most 2^24 values, or 64 rows if that is more.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = check_count("the seed", seed, minimum=0)
        self.n_columns = 0
        self.blocks = RowBuffer()
        self.max_row_count: int | None = None

    @abstractmethod
    def _absorb(self, block: Rows) -> None:
        """Absorb one block. Its arrays are borrowed: retain copies (`Rows.take` makes them)."""

    @abstractmethod
    def _merge(self, other: Self, offset: int) -> None:
        """Merge a settled copy of another sketch, adding `offset` to its positions."""

    @abstractmethod
    def _get_merge_settings(self) -> dict[str, Any]:
        """The parameters, by their public names, that must be equal for a merge."""

    def _flush(self) -> None:  # noqa: B027
        """Complete any work that `_absorb` deferred. It runs on the copy that `settled` returns."""

    def _get_retained_rows(self) -> list[Rows]:
        """Every set of real rows in the state; by default, the attributes that are `Rows`."""
        return [value for value in vars(self).values() if isinstance(value, Rows)]

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        """Give the kept rows new values. Sketches with state derived from values extend this."""
        for name, value in vars(self).items():
            if isinstance(value, Rows):
                setattr(self, name, value.recode(encode))

    @property
    def block_rows(self) -> int:
        """Rows in a block: 65,536, or fewer if they are wide."""
        return min(max(1024, min(1 << 16, BLOCK_VALUES // max(1, self.n_columns))), self.row_limit)

    @property
    def row_limit(self) -> int:
        """The cap on a block and on each retained sample, from the width and `limit_rows`."""
        limit = MAX_RETAINED_VALUES // max(1, self.n_columns)
        return max(_MIN_ROW_LIMIT, min(limit, self.max_row_count or limit))

    @property
    def pending_row_count(self) -> int:
        """The number of rows that are buffered and not yet absorbed."""
        return self.blocks.count

    def limit_rows(self, max_row_count: int) -> None:
        """Cap blocks and retained samples near `max_row_count`, from the next update on.

        The cap never rises, and the minimum sizes that k requires take precedence over it.
        """
        max_row_count = check_count("max_row_count", max_row_count)
        self.max_row_count = min(max_row_count, self.max_row_count or max_row_count)

    @property
    def n_rows(self) -> int:
        """How many rows the sketch has been given."""
        return self.blocks.start + self.blocks.count

    def reseed(self, seed: int) -> None:
        """Replace the seed of an empty sketch, and of the sketches inside it."""
        self.seed = seed
        for value in vars(self).values():
            if isinstance(value, Sketch):
                value.reseed(seed)

    def rng(self, *keys: int) -> np.random.Generator:
        """Random numbers that depend on the seed and on `keys` (such as a position) alone."""
        return np.random.default_rng([len(keys), *map(int, keys), self.seed])

    def update(self, X: Floats, weights: Floats | None = None) -> Self:
        """Add a batch of any size, which `as_rows` and `as_weights` have validated."""
        if self.n_rows and X.shape[1] != self.n_columns:
            raise InputError(f"got rows of {X.shape[1]} columns after rows of {self.n_columns}")
        self.n_columns = X.shape[1]
        block_rows = self.block_rows
        # Changing the BLAS thread limit costs more than buffering a small batch.
        with serial_blas() if self.blocks.count + len(X) >= block_rows else nullcontext():
            for block in self.blocks.push(X, weights, block_rows):
                self._absorb(block)
        return self

    def copy_flushed(self) -> Self:
        """A copy that has absorbed the unfinished block too. Results are read from it."""
        buffer = self.blocks
        clone = copy.deepcopy(self, {id(buffer): RowBuffer()})
        clone.blocks.start = buffer.start
        if buffer.count:
            with serial_blas():
                clone._absorb(buffer.get_pending_rows())
            clone.blocks.start = self.n_rows
        with serial_blas():
            clone._flush()
        return clone

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, as if they came later in the stream. `other` is unchanged."""
        self._check_mergeable(other)
        if other.n_rows:
            own, incoming = self.copy_flushed(), other.copy_flushed()
            own.n_columns = incoming.n_columns
            if incoming.max_row_count:
                own.limit_rows(incoming.max_row_count)
            own.blocks.start += incoming.n_rows
            own._merge(incoming, self.n_rows)
            vars(self).update(vars(own))
        return self

    def get_positions(self) -> Ints:
        """The stream positions of all rows still held, in order. A result names no others."""
        retained = [
            rows.positions for rows in (*self._get_retained_rows(), self.blocks.get_pending_rows())
        ]
        ordered = np.sort(np.concatenate(retained))  # np.unique is ten times as slow
        return ordered[np.diff(ordered, prepend=-1) > 0]

    def has_weight(self) -> bool:
        """Whether any row so far had a weight above zero."""
        return any(
            rows.weights.any()
            for rows in (*self._get_retained_rows(), self.blocks.get_pending_rows())
        )

    def recode(self, encode: Callable[[Ints], Floats]) -> None:
        """Replace the values of all rows still held by `encode(their positions)`."""
        if not self.n_rows:
            return
        self.n_columns = encode(self.get_positions()[:1]).shape[1]
        self._recode(encode)
        if self.blocks.count:  # The block size depends on the width, so buffer them again.
            buffer = self.blocks.get_pending_rows().recode(encode)
            self.blocks.count = 0
            self.update(buffer.values, buffer.weights.copy())

    def _get_base_fields(self) -> State:
        """Return the fields that the state of every sketch has."""
        return {
            "seed": self.seed,
            "column_count": self.n_columns,
            "max_row_count": self.max_row_count,
            "buffer": self.blocks.to_state(),
        }

    def _load_base_fields(self, reader: StateReader) -> None:
        """Restore what `_get_base_fields` returns. Call it before `_load_rows`."""
        self.seed = reader.get_int("seed", maximum=np.inf)
        self.blocks = RowBuffer.from_state(reader.get_child("buffer"))
        self.n_columns = reader.get_int("column_count", minimum=min(1, self.n_rows))
        has_width = not self.blocks.count or self.blocks.values.shape[1] == self.n_columns
        reader.require(has_width, "buffer", f"does not have {self.n_columns} columns")
        if not reader.is_null("max_row_count"):
            self.max_row_count = reader.get_int("max_row_count", minimum=1)

    def _load_rows(self, reader: StateReader, name: str) -> Rows:
        """Load a field of rows that this sketch has absorbed."""
        rows = Rows.from_state(reader.get_child(name))
        self._check_absorbed(reader, name, rows)
        return rows

    def _check_absorbed(self, reader: StateReader, name: str, rows: Rows) -> None:
        """Raise unless `rows` have this sketch's width and precede its pending rows."""
        has_width = not len(rows) or rows.values.shape[1] == self.n_columns
        reader.require(has_width, name, f"does not have {self.n_columns} columns")
        is_absorbed = (rows.positions < self.blocks.start).all()
        reader.require(is_absorbed, name, f"has a position beyond {self.blocks.start} rows")

    def _load_given(self, reader: StateReader) -> Floats | None:
        """Load the optional field `given`: rows that were chosen before the stream."""
        if reader.is_null("given"):
            return None
        given = read_matrix(reader, "given", self.n_columns if self.n_rows else None)
        reader.require(len(given), "given", "is empty")
        return given

    def _check_mergeable(self, other: Self) -> None:
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        own, incoming = self._get_merge_settings(), other._get_merge_settings()
        if self.n_rows and other.n_rows:
            own["number of columns"], incoming["number of columns"] = (
                self.n_columns,
                other.n_columns,
            )
        for name, value in own.items():
            if value != incoming[name]:
                raise InputError(
                    f"cannot merge sketches that differ in {name}: {value!r} and {incoming[name]!r}"
                )
