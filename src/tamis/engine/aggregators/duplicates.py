"""The count of rows that repeat an earlier row, as a whole and apart from identifiers."""

import copy
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.features.config import FeatureConfig
from tamis.features.roles import infer_roles
from tamis.features.row_hashing import Hashes, hash_rows
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch
from tamis.io.embedding_columns import drop_embeddings
from tamis.serialization import State, StateReader, create_state

#: Counts are exact up to this many distinct rows, whose hashes take 8 MB.
MAX_EXACT_ROWS = 1_000_000
_MAX_REPEATED_HASHES = 4096  # Enough for a sample of one row in a thousand to hold some.
_MAX_LEVEL = 63


class RepeatCounter:
    """Counts the hashes that equal an earlier one.

    Repeats within one update are all counted. Between updates, only hashes with `level` leading
    zero bits are compared, and each repeat counts 2**level: the Horvitz-Thompson estimator on
    Gibbons's distinct sample (2001). `level` rises while more than `capacity` hashes are held.
    """

    def __init__(self, capacity: int = MAX_EXACT_ROWS) -> None:
        self.capacity, self.level, self.count = capacity, 0, 0
        self.is_exact = True
        #: The lowest of the hashes that were seen to repeat.
        self.repeated: Hashes = np.empty(0, np.uint64)
        self._distinct: Hashes = np.empty(0, np.uint64)
        self._pending: list[Hashes] = []

    def update(self, hashes: Hashes) -> None:
        """Add the hashes of one block."""
        self._pending.append(self._select_sampled(self._remove_repeats(np.sort(hashes), 1)))
        if 2 * sum(map(len, self._pending)) > self.capacity:
            self.compact()

    def merge(self, other: "RepeatCounter") -> None:
        """Add the hashes of `other`, which is not changed."""
        self.compact()
        (other := copy.copy(other)).compact()
        self.level, self.count = max(self.level, other.level), self.count + other.count
        self.is_exact &= other.is_exact
        self._record_repeated(other.repeated)
        self._pending = [other._distinct]
        self.compact()

    def compact(self) -> None:
        """Compare the pending hashes, after which `count` is complete."""
        if not self._pending:
            return
        hashes = self._select_sampled(np.sort(np.concatenate([self._distinct, *self._pending])))
        self.is_exact &= self.level == 0
        self._distinct, self._pending = self._remove_repeats(hashes, 1 << self.level), []
        while len(self._distinct) > self.capacity and self.level < _MAX_LEVEL:
            self.level += 1
            self._distinct = self._select_sampled(self._distinct)

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "repeat_counter",
            1,
            capacity=self.capacity,
            level=self.level,
            count=self.count,
            is_exact=self.is_exact,
            repeated=self.repeated.view(np.int64),
            distinct=self._distinct.view(np.int64),
            pending=np.concatenate([self._distinct[:0], *self._pending]).view(np.int64),
            has_pending=bool(self._pending),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("repeat_counter")

        def read_hashes(name: str) -> Hashes:
            values = reader.get_value(name, np.ndarray)
            reader.require(values.dtype == np.int64 and values.ndim == 1, name, "are not hashes")
            return values.view(np.uint64)

        counter = cls(reader.get_int("capacity", 1))
        counter.level, counter.count = (
            reader.get_int("level", 0, _MAX_LEVEL),
            reader.get_int("count"),
        )
        counter.is_exact = reader.get_bool("is_exact")
        counter.repeated, counter._distinct = read_hashes("repeated"), read_hashes("distinct")
        counter._pending = [read_hashes("pending")][: reader.get_bool("has_pending")]
        return counter

    def _select_sampled(self, ordered: Hashes) -> Hashes:
        limit = np.uint64((2**64 - 1) >> self.level)
        return ordered[: np.searchsorted(ordered, limit, "right")].copy()

    def _remove_repeats(self, ordered: Hashes, weight: int) -> Hashes:
        repeats = np.flatnonzero(ordered[1:] == ordered[:-1])
        if not len(repeats):
            return ordered
        self.count += weight * len(repeats)
        self._record_repeated(ordered[repeats[np.diff(repeats, prepend=-2) > 1]])
        return np.delete(ordered, repeats)

    def _record_repeated(self, ordered: Hashes) -> None:
        lowest = ordered[:_MAX_REPEATED_HASHES]
        self.repeated = np.union1d(self.repeated, lowest)[:_MAX_REPEATED_HASHES]


class Duplicates(NamedTuple):
    """The repeats among whole `rows`, and among their `contents` without the `identifiers`."""

    rows: RepeatCounter
    contents: RepeatCounter
    identifiers: list[str]


def find_row_identifiers(rows: RecordBatch) -> list[str]:
    """Return the columns whose role is identifier and that differ in all distinct `rows`.

    A foreign key repeats, and so is content. If every column qualifies, none is returned.
    """
    rows = RecordBatch.from_table(drop_embeddings(rows.typed))
    statistics = TableStatistics(FeatureConfig(), seed=0)
    statistics.update(rows, np.arange(len(rows)))
    distinct_count = len(np.unique(hash_rows(rows.typed)))
    names = [
        name
        for name, role in infer_roles(statistics).items()
        if role == "identifier" and pc.count_distinct(rows.typed[name]).as_py() == distinct_count
    ]
    return names if len(names) < rows.typed.num_columns else []


class DuplicateCounter(Aggregator):
    """Counts duplicate rows. The identifiers are chosen on the first block."""

    type_name = "duplicate_counter"
    is_optional = True

    def __init__(self) -> None:
        self._rows, self._contents = RepeatCounter(), RepeatCounter()
        self._identifiers: list[str] | None = None

    def inspect(self, rows: RecordBatch) -> None:
        if self._identifiers is None and len(rows):
            self._identifiers = find_row_identifiers(rows)

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        self.inspect(block.rows)
        typed, identifiers = drop_embeddings(block.rows.typed), self._identifiers or []
        hashes = hash_rows(typed, (name for name in typed.column_names if name not in identifiers))
        if identifiers:
            self._contents.update(hashes)
        self._rows.update(hashes + hash_rows(typed, identifiers))

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        if self._identifiers is None:
            self._identifiers = other._identifiers
        self._rows.merge(other._rows)
        if other._identifiers is None or sorted(other._identifiers) == sorted(
            self._identifiers or []
        ):
            self._contents.merge(other._contents)
        else:  # Hashes over different columns are not comparable.
            self._identifiers, self._contents = [], RepeatCounter()

    def compact(self) -> None:
        self._rows.compact()
        self._contents.compact()

    def finalize(self, features: AdaptiveEncoder) -> Duplicates:
        rows, contents = copy.copy(self._rows), copy.copy(self._contents)
        rows.compact()
        contents.compact()
        return Duplicates(rows, contents, self._identifiers or [])

    def to_state(self) -> State:
        return create_state(
            self.type_name,
            1,
            identifiers=self._identifiers,
            rows=self._rows.to_state(),
            contents=self._contents.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        reader.check_type(cls.type_name)
        counter = cls()
        counter._rows = RepeatCounter.from_state(reader.get_child("rows"))
        counter._contents = RepeatCounter.from_state(reader.get_child("contents"))
        if not reader.is_null("identifiers"):
            counter._identifiers = names = reader.get_list("identifiers", str)
            is_known = {*names} <= features.statistics.columns.keys()
            reader.require(is_known, "identifiers", "are not columns")
        return counter
