"""Cuts a stream into blocks of one size, however it arrives in batches."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from tamis.compute import Floats, map_chunks
from tamis.serialization import State, StateReader, create_state
from tamis.sketches.rows import Rows, read_matrix, read_weights

_COPY_CHUNK_VALUES = 1 << 18  # 1 MiB of float32: about as long to copy as a thread takes to wake.


class RowBuffer:
    """Holds the rows of a block that is not yet full.

    A block's arrays are borrowed: they are the caller's batch or this buffer, and both get
    overwritten. A consumer that retains rows must copy them.
    """

    def __init__(self) -> None:
        self.start = 0  # position of the first pending row
        self.count = 0  # pending rows
        self.values: Floats = np.empty((0, 0), np.float32)
        self.weights: Floats = np.empty(0)

    def __getstate__(self) -> dict[str, Any]:
        get_pending_rows = slice(self.count)
        return {
            **vars(self),
            "values": self.values[get_pending_rows],
            "weights": self.weights[get_pending_rows],
        }

    def to_state(self) -> State:
        """Return a copy of the pending rows, and the position of the first."""
        values, weights = self.values[: self.count].copy(), self.weights[: self.count].copy()
        return create_state("row_buffer", 1, start=self.start, values=values, weights=weights)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load a buffer that owns its arrays."""
        reader.check_type("row_buffer")
        buffer = cls()
        buffer.start, buffer.values = reader.get_int("start"), read_matrix(reader, "values").copy()
        buffer.count = len(buffer.values)
        buffer.weights = read_weights(reader, "weights", buffer.count).copy()
        return buffer

    def push(self, X: Floats, weights: Floats | None, size: int) -> Iterator[Rows]:
        """Add rows, and yield each block of `size` rows that they complete."""
        if self.count >= size:  # The block size has decreased since these rows were buffered.
            pending, self.count = Rows.join(self.get_pending_rows()), 0
            yield from self.push(pending.values, pending.weights, size)
        processed_count = 0
        while processed_count < len(X):
            part = slice(processed_count, min(len(X), processed_count + size - self.count))
            values, part_weights = X[part], None if weights is None else weights[part]
            processed_count = part.stop
            if len(values) == size:
                yield Rows.of(np.ascontiguousarray(values), self.start, part_weights)
                self.start += size
            else:
                self._append(values, part_weights, size)
                if self.count == size:
                    yield self.get_pending_rows()
                    self.start, self.count = self.start + size, 0

    def get_pending_rows(self) -> Rows:
        """The rows of the unfinished block."""
        return Rows.of(self.values[: self.count], self.start, self.weights[: self.count])

    def _append(self, values: Floats, weights: Floats | None, size: int) -> None:
        stop = self.count + len(values)
        dtype = np.result_type(self.values, values) if self.count else values.dtype
        fits = stop <= len(self.values) and self.values.shape[1:] == values.shape[1:]
        if not (fits and dtype == self.values.dtype and self.values.flags.writeable):
            pending, capacity = self.get_pending_rows(), min(size, 8 * stop)
            self.values, self.weights = (
                np.empty((capacity, values.shape[1]), dtype),
                np.empty(capacity),
            )
            if self.count:
                self.values[: self.count], self.weights[: self.count] = (
                    pending.values,
                    pending.weights,
                )
        target = self.values[self.count : stop]

        def copy_chunk(rows: slice) -> None:
            target[rows] = values[rows]

        map_chunks(copy_chunk, len(values), max(1, _COPY_CHUNK_VALUES // values.shape[1]))
        self.weights[self.count : stop] = 1.0 if weights is None else weights
        self.count = stop
