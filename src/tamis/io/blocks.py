"""Blocks: runs of rows whose boundaries depend neither on the batching nor on the format."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_float_array
from tamis.io.schema import get_vector_width
from tamis.serialization import State, StateReader, create_state

MAX_BLOCK_BYTES = 32 << 20  # A block ends with the row that reaches this size.
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 256, 1 << 15
_BLOCK_VALUE_COUNT = 1 << 21
_VALUE_BYTES = 8  # Counted for every value, so that its storage type does not move a boundary.
_MAX_PENDING_BATCHES = 64
_BYTE_STRING_IDS = {t.id for t in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())}


class BlockBuffer:
    """The rows of a block that is not yet full."""

    def __init__(self) -> None:
        self.batches: list[RecordBatch] = []
        self.row_count = 0
        self._byte_count = 0

    def push(self, batch: RecordBatch) -> Iterator[RecordBatch]:
        """Add rows, and yield each block that they complete."""
        max_row_count = get_block_row_count(batch.typed.schema)
        offsets = np.concatenate([[0], np.cumsum(compute_row_bytes(batch.typed))])
        start = 0
        while start < len(batch):
            byte_limit = offsets[start] + MAX_BLOCK_BYTES - self._byte_count
            row_limit = start + max_row_count - self.row_count
            stop = max(start, min(row_limit, int(np.searchsorted(offsets, byte_limit))))
            is_full, stop = stop <= len(batch), min(stop, len(batch))
            if stop > start:
                self._append(batch.slice(start, stop - start), offsets[stop] - offsets[start])
            start = stop
            if is_full:
                yield self.pop()

    def add(self, batch: RecordBatch) -> None:
        """Add rows without ending a block."""
        self._append(batch, compute_row_bytes(batch.typed).sum())

    def pop(self) -> RecordBatch:
        """Remove and return all rows. The buffer must not be empty."""
        block = RecordBatch.concat(self.batches)
        self.batches, self.row_count, self._byte_count = [], 0, 0
        return block

    def to_state(self) -> State:
        """Return the state."""
        rows = RecordBatch.concat(self.batches).to_state() if self.batches else None
        return create_state("block_buffer", 1, rows=rows)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("block_buffer")
        buffer = cls()
        if not reader.is_null("rows"):
            buffer.add(RecordBatch.from_state(reader.get_child("rows")))
        return buffer

    def _append(self, batch: RecordBatch, byte_count: int) -> None:
        self.batches.append(batch)
        self.row_count += len(batch)
        self._byte_count += int(byte_count)
        if len(self.batches) > _MAX_PENDING_BATCHES:
            self.batches = [RecordBatch.concat(self.batches).combine_chunks()]


def iterate_blocks(batches: Iterable[RecordBatch]) -> Iterator[RecordBatch]:
    """Yield the same rows in blocks. Only the last may be incomplete."""
    buffer = BlockBuffer()
    for batch in batches:
        yield from buffer.push(batch)
    if buffer.row_count:
        yield buffer.pop()


def get_row_width(schema: pa.Schema) -> int:
    """Return the number of values in a row. A dense or sparse vector counts as its dimension."""
    return sum(get_vector_width(dtype) or 1 for dtype in schema.types)


def get_block_row_count(schema: pa.Schema) -> int:
    """Return the row count at which a block ends, unless it reaches `MAX_BLOCK_BYTES` first."""
    row_count = _BLOCK_VALUE_COUNT // max(get_row_width(schema), 1)
    return max(_MIN_BLOCK_ROWS, min(_MAX_BLOCK_ROWS, row_count))


def estimate_row_bytes(typed: pa.Table) -> float:
    """Return the mean size of a row, which is the same for every format and batching."""
    return float(compute_row_bytes(typed).sum() / max(len(typed), 1))


def compute_row_bytes(typed: pa.Table) -> NDArray[np.int64]:
    sizes, value_count = np.zeros(len(typed)), 0
    for index, dtype in enumerate(typed.schema.types):
        value_count += dtype.list_size if isinstance(dtype, pa.FixedSizeListType) else 1
        # fmax turns the NaN of a null into 0.
        if dtype.id in _BYTE_STRING_IDS:
            sizes += np.fmax(to_float_array(pc.binary_length(typed.column(index))), 0)
        elif isinstance(dtype, pa.ListType | pa.LargeListType):
            lengths = np.fmax(to_float_array(pc.list_value_length(typed.column(index))), 0)
            sizes += lengths * _VALUE_BYTES * max(dtype.value_type.num_fields, 1)
    return sizes.astype(np.int64) + value_count * _VALUE_BYTES
