"""The second pass, which evaluates every row and may write it out with what was found."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa

from tamis.compute import Ints, map_ordered
from tamis.engine.numbering import RowNumbering
from tamis.features.text.embedder import TextEmbedder
from tamis.io.batch import RecordBatch
from tamis.io.blocks import iterate_blocks
from tamis.io.output_rows import build_output_rows, find_lossy_columns
from tamis.io.schema import conform_batch
from tamis.io.sinks import DelimitedWriter, FileSink, Writer
from tamis.io.sources import Source

Evaluation = TypeVar("Evaluation")


class ScanAggregator(ABC, Generic[Evaluation]):
    """An aggregator of the second pass. It is never stored.

    `evaluate` and `annotate` run on the pool and change nothing. `update` runs in source order.
    """

    @abstractmethod
    def evaluate(self, rows: RecordBatch, indices: Ints) -> Evaluation:
        """Return what the fitted model says about a block, such as each row's score."""

    @abstractmethod
    def update(self, rows: RecordBatch, indices: Ints, evaluation: Evaluation) -> None:
        """Add an evaluated block."""

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Add the aggregate of later rows."""

    def annotate(self, rows: RecordBatch, evaluation: Evaluation) -> dict[str, Any]:
        """Return the columns to write before the rows' own."""
        return {}


@dataclass(frozen=True)
class Scan:
    """A second pass. With a `sink`, every row is written there with its annotations.

    The executor sets `numbering`, which gives the `tamis_row` that is written, and
    `embedder` unless the analysis has.
    """

    aggregator: ScanAggregator[Any]
    sink: FileSink | None = None
    numbering: RowNumbering = field(default_factory=RowNumbering)
    embedder: TextEmbedder | None = None


def scan_source(
    source: Source,
    scan: Scan,
    schema: pa.Schema,
    writer: Writer | None = None,
    lossy_columns: Collection[Any] = (),
    start_index: int = 0,
) -> Iterator[int]:
    """Feed the rows of `source` to the aggregator and `writer`, yielding the count so far."""
    aggregator = scan.aggregator

    def index_blocks(start: int) -> Iterator[tuple[RecordBatch, Ints]]:
        for rows in iterate_blocks(source.read_batches()):
            yield rows, start + np.arange(len(rows))
            start += len(rows)

    def evaluate_block(block: tuple[RecordBatch, Ints]) -> tuple[Any, ...]:
        original, indices = block
        rows, write_rows = conform_batch(original, schema), None
        rows = scan.embedder.embed_rows(rows) if scan.embedder else rows
        evaluation = aggregator.evaluate(rows, indices)
        if writer is not None:
            if isinstance(writer, DelimitedWriter):  # It takes the cells as they were written.
                original = RecordBatch.from_table(original.cells)
            leading = {"tamis_row": scan.numbering.get_indices(indices)}
            leading |= aggregator.annotate(rows, evaluation)
            write_rows = writer.prepare_write(build_output_rows(original, leading, lossy_columns))
        return rows, indices, evaluation, write_rows

    blocks = map_ordered(evaluate_block, index_blocks(start_index))
    for rows, indices, evaluation, write_rows in blocks:
        aggregator.update(rows, indices, evaluation)
        if write_rows is not None:
            write_rows()
        yield int(indices[-1]) + 1


def scan_lossy_columns(source: Source) -> set[Any]:
    """Return what is lossy in any row, because a typed file has one type for all its rows."""
    losses: set[Any] = set()
    for found in map_ordered(find_lossy_columns, source.read_batches()):
        losses |= found
    return losses
