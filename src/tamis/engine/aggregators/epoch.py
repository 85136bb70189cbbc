"""The rows of a stream that were scored, but are not learned yet."""

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Ints
from tamis.engine.aggregators.row_incidents import LASTING_ROWS
from tamis.io.batch import RecordBatch
from tamis.io.blocks import BlockBuffer, compute_row_bytes


class Epoch:
    """`rows`, whether to learn each, and the `tail`: the last `LASTING_ROWS` rows before them."""

    def __init__(self) -> None:
        self.rows = BlockBuffer()
        self.should_learn: NDArray[np.bool_] = np.empty(0, bool)
        self.tail: RecordBatch | None = None

    @property
    def row_count(self) -> int:
        """The number of `rows`."""
        return self.rows.row_count

    def add_rows(self, rows: RecordBatch, should_learn: NDArray[np.bool_]) -> None:
        """Append `rows`."""
        self.rows.add(rows)
        self.should_learn = np.concatenate([self.should_learn, should_learn])

    def count_bytes(self) -> int:
        """Return the size of the typed values, which does not depend on their batches."""
        return int(sum(compute_row_bytes(rows.typed).sum() for rows in self.rows.batches))

    def get_learned_rows(self, count: int, next_index: int) -> tuple[RecordBatch, Ints]:
        """Return the rows to learn among the first `count`, and their indices in the stream.

        `next_index` is the index of the row after the epoch's last.
        """
        offsets = np.flatnonzero(self.should_learn[:count])
        rows = RecordBatch.concat(self.rows.batches)
        return rows.take(offsets), next_index - len(rows) + offsets

    def discard_rows(self, count: int) -> None:
        """Remove the first `count` rows, and keep the last of those as the `tail`."""
        rows = self.rows.pop()
        if count < len(rows):
            self.rows.add(rows.take(np.arange(count, len(rows))))
        rows = rows.slice(0, count)
        rows = RecordBatch.concat([self.tail, rows]) if self.tail else rows
        self.tail = rows.take(np.arange(max(0, len(rows) - LASTING_ROWS), len(rows)))
        self.should_learn = self.should_learn[count:]
