"""Containers that retain a bounded subset of a source's rows."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.blocks import MAX_BLOCK_BYTES, compute_row_bytes
from tamis.serialization import MAX_COUNT, State, StateReader, create_state

#: The byte budget of `TopKRows`: the detector's minimum of 2,048 rows, at 4,096 values of 8 bytes.
TOP_K_BYTES = 64 << 20
#: A larger capacity gets this many bytes (64 values) per row, so that a large `top` is honored.
TOP_K_BYTES_PER_ROW = 512
#: The byte budget never evicts the best rows up to this count, which a median still needs.
MIN_TOP_K_ROWS = 32
_PRUNE_SLACK_BYTES = 16 << 20  # One block of 2**21 values. Pruning more often frees too little.
_MAX_PROPORTIONAL_SLACK_BYTES = 64 << 20  # Two full blocks.
_MAX_PART_COUNT = 64  # Bounds the overhead of many small batches.


class IndexedRows(NamedTuple):
    """Rows, their `indices` in the source, and one sort key for each."""

    rows: RecordBatch
    indices: Ints
    keys: NDArray[Any]

    def take(self, offsets: Ints) -> "IndexedRows":
        """Return a copy of the rows at `offsets`."""
        return IndexedRows(self.rows.take(offsets), self.indices[offsets], self.keys[offsets])

    def shift(self, offset: int) -> "IndexedRows":
        """Return the same rows with `offset` added to their indices."""
        return self._replace(indices=self.indices + offset)

    @staticmethod
    def concat(parts: Sequence["IndexedRows"]) -> "IndexedRows":
        """Concatenate one or more `parts`."""
        if len(parts) == 1:
            return parts[0]
        rows, indices, keys = zip(*parts, strict=True)
        return IndexedRows(RecordBatch.concat(rows), np.concatenate(indices), np.concatenate(keys))

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "indexed_rows",
            1,
            rows=self.rows.to_state(),
            indices=self.indices.astype(np.int64),
            keys=self.keys.astype(np.float64 if self.keys.dtype.kind == "f" else np.int64),
        )

    @classmethod
    def from_state(cls, reader: StateReader, key_kind: str | None = None) -> Self:
        """Restore and validate the result of `to_state`. `key_kind` requires "f" or "i" keys."""
        reader.check_type("indexed_rows")
        rows = RecordBatch.from_state(reader.get_child("rows"))
        key_kind = key_kind or (
            "f" if reader.get_value("keys", np.ndarray).dtype.kind == "f" else "i"
        )
        return cls(
            rows,
            reader.get_array("indices", "i", [len(rows)], 0, MAX_COUNT),
            reader.get_array("keys", key_kind, [len(rows)], allow_infinite=True),
        )


class RetainedRows:
    """The source rows behind a sketch. A row's key is its position in the sketch's stream.

    After an absorbed block, it exceeds its size at the last pruning by at most 16 MiB plus the
    smaller of that size and 64 MiB.
    """

    def __init__(self) -> None:
        self._parts: list[IndexedRows] = []
        self._byte_count = self._pruned_byte_count = self._pruned_part_count = 0

    def __len__(self) -> int:
        return sum(len(part.keys) for part in self._parts)

    def add(
        self, rows: IndexedRows, get_positions: Callable[[], Ints], absorbed: bool = True
    ) -> None:
        """Append `rows`. `get_positions` returns the sorted positions that the sketch still holds.

        `absorbed` says that the sketch has just absorbed a block. Pruning then copies fewest rows.
        """
        self._append(rows)
        slack = min(self._pruned_byte_count, _MAX_PROPORTIONAL_SLACK_BYTES) + _PRUNE_SLACK_BYTES
        is_due = absorbed and self._byte_count > self._pruned_byte_count + slack
        if is_due or len(self._parts) > self._pruned_part_count + _MAX_PART_COUNT:
            self.prune(get_positions())

    def extend(self, other: "RetainedRows", index_offset: int, key_offset: int) -> None:
        """Append the rows of `other`, with the offsets added to their indices and positions."""
        for part in list(other._parts):
            self._append(
                IndexedRows(part.rows, part.indices + index_offset, part.keys + key_offset)
            )

    def prune(self, positions: Ints) -> None:
        """Release all rows but those at the sorted `positions`."""
        if not self._parts:
            return
        is_selected, part_bytes = self._create_mask(positions), [p.rows.nbytes for p in self._parts]
        self._parts = list(_filter_parts(self._parts, part_bytes, is_selected))
        self._byte_count = self._pruned_byte_count = sum(part.rows.nbytes for part in self._parts)
        self._pruned_part_count = len(self._parts)

    def has_positions(self, positions: Ints) -> bool:
        """Return whether a row is retained for each of `positions`."""
        return bool(np.isin(positions, self._get_positions()).all())

    def get_rows(self, positions: Ints) -> IndexedRows:
        """Return the rows at `positions`, in that order."""
        is_selected, part_bytes = self._create_mask(positions), [p.rows.nbytes for p in self._parts]
        rows = IndexedRows.concat(list(_filter_parts(self._parts.copy(), part_bytes, is_selected)))
        is_sorted = np.array_equal(rows.keys, positions)
        return rows if is_sorted else rows.take(np.searchsorted(rows.keys, positions))

    def to_state(self) -> State:
        """Return the state. Call `prune` first to omit the rows that are no longer needed."""
        rows = IndexedRows.concat(self._parts).to_state() if self._parts else None
        return create_state("retained_rows", 1, rows=rows)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("retained_rows")
        retained = cls()
        if not reader.is_null("rows"):
            rows = IndexedRows.from_state(reader.get_child("rows"), "i")
            is_valid = (rows.keys >= 0).all() and (np.diff(rows.keys) > 0).all()
            reader.require(is_valid, "rows", "has positions that are negative or do not increase")
            retained._append(rows)
        return retained

    def _get_positions(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *(part.keys for part in self._parts)])

    def _create_mask(self, positions: Ints) -> NDArray[np.bool_]:
        """Return which of the retained rows are at `positions`."""
        keys = self._get_positions()
        offsets = np.searchsorted(keys, positions)
        if not self._parts or (offsets == len(keys)).any() or (keys[offsets] != positions).any():
            raise InputError("the state lacks a source row that its sketch refers to")
        mask = np.zeros(len(keys), bool)
        mask[offsets] = True
        return mask

    def _append(self, rows: IndexedRows) -> None:
        self._parts.append(rows)
        self._byte_count += rows.rows.nbytes


class TopKRows:
    """The rows with the highest keys. Among equal keys, the earlier row ranks higher.

    The result is the longest prefix of the ranking that has at most `capacity` rows and at most
    `max_bytes` bytes by `estimate_row_bytes`. It does not depend on how the rows were batched.
    Between prunings it holds up to twice `capacity` rows, and `max_bytes` plus 16 MiB.

    Attributes
    ----------
    capacity : int
        The maximum row count. It may be lowered at any time.
    threshold : float
        A key must exceed this value to be admitted.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.threshold = -np.inf
        self._byte_cutoff = -np.inf  # The highest key that the byte budget has evicted.
        self._parts: list[IndexedRows] = []
        self._row_bytes: list[Ints] = []  # The size of each row of each part.
        self._held_row_count = self._held_byte_count = 0
        self._selection: IndexedRows | None = None  # All parts, if none was added since pruning.

    def __len__(self) -> int:
        return len(self.get_rows().keys) if self._parts else 0

    @property
    def max_bytes(self) -> int:
        """The byte budget."""
        return max(TOP_K_BYTES, TOP_K_BYTES_PER_ROW * self.capacity)

    @property
    def is_full(self) -> bool:
        """Whether the row count or the byte budget has been reached."""
        return len(self) == self.capacity or self._byte_cutoff > -np.inf

    def offer(self, rows: RecordBatch, indices: Ints, keys: Floats) -> None:
        """Consider rows that follow all earlier ones in the source."""
        self.offer_subset(rows, indices, np.arange(len(keys)), keys)

    def offer_subset(self, rows: RecordBatch, indices: Ints, offsets: Ints, keys: Floats) -> None:
        """Consider only the rows at the sorted `offsets`, which have one of `keys` each."""
        is_admitted = keys > self.threshold
        if np.count_nonzero(is_admitted) > self.capacity:
            is_admitted = _select_highest(np.where(is_admitted, keys, -np.inf), self.capacity)
        if not len(offsets := offsets[is_admitted]):
            return
        self._append(IndexedRows(rows.take(offsets), indices[offsets], keys[is_admitted]))
        if (
            self._held_row_count > 2 * self.capacity
            or self._held_byte_count > self.max_bytes + _PRUNE_SLACK_BYTES
            or len(self._parts) > _MAX_PART_COUNT + self.max_bytes // _PRUNE_SLACK_BYTES
        ):
            self._prune()

    def merge(self, other: "TopKRows", offset: int) -> None:
        """Consider the rows of `other`, with `offset` added to their indices."""
        for part in list(other._parts):
            self.offer(*part.shift(offset))
        if self._parts and other._byte_cutoff > self._byte_cutoff:
            self._byte_cutoff = other._byte_cutoff
            self._prune()

    def get_rows(self) -> IndexedRows:
        """Return the selected rows in source order. At least one row must have been admitted."""
        if self._selection is None or self._held_row_count > self.capacity:
            self._prune()
            self._selection = IndexedRows.concat(self._parts)
        return self._selection

    def create_snapshot(self) -> "TopKRows":
        """Return an independent copy that holds the typed values only."""
        if not self._parts:
            return TopKRows(self.capacity)
        rows, snapshot = self.get_rows(), copy.copy(self)
        snapshot._selection = rows._replace(rows=RecordBatch.from_table(rows.rows.typed))
        snapshot._parts = [snapshot._selection]
        snapshot._row_bytes = [np.concatenate(self._row_bytes)]
        return snapshot

    def to_state(self) -> State:
        """Return the state."""
        rows = self.get_rows().to_state() if self._parts else None
        return create_state(
            "top_k_rows", 1, capacity=self.capacity, rows=rows, byte_cutoff=float(self._byte_cutoff)
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("top_k_rows")
        top = cls(reader.get_int("capacity", minimum=1))
        byte_cutoff = reader.get_float("byte_cutoff")
        if reader.is_null("rows"):
            reader.require(byte_cutoff == -np.inf, "byte_cutoff", "is set, but there are no rows")
            return top
        rows = IndexedRows.from_state(reader.get_child("rows"), "f")
        reader.require(len(rows.keys), "rows", "is empty")
        reader.require(rows.keys.min() >= byte_cutoff, "byte_cutoff", "exceeds a retained key")
        top.threshold = top._byte_cutoff = byte_cutoff
        top._append(rows)
        return top

    def _append(self, part: IndexedRows, row_bytes: Ints | None = None) -> None:
        row_bytes = compute_row_bytes(part.rows.typed) if row_bytes is None else row_bytes
        self._parts.append(part)
        self._row_bytes.append(row_bytes)
        self._held_row_count += len(row_bytes)
        self._held_byte_count += int(row_bytes.sum())
        self._selection = None

    def _prune(self) -> None:
        keys = np.concatenate([part.keys for part in self._parts])
        row_bytes = np.concatenate(self._row_bytes)
        is_selected = _select_highest(keys, self._count_selected_rows(keys, row_bytes))
        is_at_capacity = np.count_nonzero(is_selected) == self.capacity
        self.threshold = float(keys[is_selected].min()) if is_at_capacity else self._byte_cutoff
        parts, part_bytes = self._parts, [int(sizes.sum()) for sizes in self._row_bytes]
        self._parts, self._row_bytes, self._selection = [], [], None
        self._held_row_count = self._held_byte_count = 0
        row_bytes = row_bytes[is_selected]
        for part in _filter_parts(parts, part_bytes, is_selected):
            self._append(part, row_bytes[self._held_row_count :][: len(part.keys)])

    def _count_selected_rows(self, keys: Floats, row_bytes: Ints) -> int:
        """Return how many of the highest `keys` fit, and record one that the bytes exclude."""
        row_count = min(self.capacity, max(1, int(np.count_nonzero(keys >= self._byte_cutoff))))
        if self._held_byte_count <= self.max_bytes:
            return row_count
        ranking = np.argsort(-keys, kind="stable")
        fitting_count = int(np.searchsorted(row_bytes[ranking].cumsum(), self.max_bytes, "right"))
        if (fitting_count := max(fitting_count, MIN_TOP_K_ROWS)) < row_count:
            self._byte_cutoff = float(keys[ranking[fitting_count]])
        return min(fitting_count, row_count)


def _filter_parts(
    parts: list[IndexedRows], part_bytes: list[int], is_selected: NDArray[np.bool_]
) -> Iterator[IndexedRows]:
    """Remove all `parts` from their list, and yield their selected rows.

    Consecutive parts are combined up to the size of a block, which bounds the memory for copying.
    An empty result is yielded too, so that column types are promoted alike whenever pruning occurs.
    """
    while parts:
        count = max(1, int(np.searchsorted(np.cumsum(part_bytes), MAX_BLOCK_BYTES, "right")))
        group = IndexedRows.concat(parts[:count])
        del parts[:count], part_bytes[:count]
        mask, is_selected = is_selected[: len(group.keys)], is_selected[len(group.keys) :]
        yield group if count == 1 and mask.all() else group.take(np.flatnonzero(mask))


def _select_highest(keys: Floats, count: int) -> NDArray[np.bool_]:
    """Return a mask of the `count` highest keys. Ties go to the lowest offsets."""
    lowest = np.partition(keys, len(keys) - count)[len(keys) - count]
    is_selected = keys > lowest
    is_selected[np.flatnonzero(keys == lowest)[: count - np.count_nonzero(is_selected)]] = True
    return is_selected
