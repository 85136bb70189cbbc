"""The source and the reference as blocks that can be read several times."""

import os
import re
from collections.abc import Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from tamis.diagnostics import Diagnostic
from tamis.engine.executor import ProgressCallback
from tamis.engine.state import NO_ROWS, PipelineState
from tamis.errors import FileError, InputError, prefix_errors_with_source
from tamis.io.arrays import expand_arrays, gather_columns, is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.blocks import iterate_blocks
from tamis.io.formats.lines import LINE_COLUMN, LINE_SEPARATOR
from tamis.io.options import ReadOptions
from tamis.io.schema import conform_batch, get_vector_width
from tamis.io.sources import SpooledSource, open_source
from tamis.persistence import is_state_file

_TEXT_BATCH_ROWS = 8192
_DATA_PATH = re.compile(
    r"(?i)\S*\.(csv|tsv|txt|log|jsonl?|ndjson|parquet|arrow|feather|npy|xlsx)(\.\w{2,4})?"
)


class BlockReader:
    """Reads `data` in blocks, any number of times. `sample` is the first block."""

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        exclude: list[Path],
        progress: ProgressCallback | None = None,
    ) -> None:
        if isinstance(data, PipelineState) or is_state_file(data):
            raise InputError("dedupe needs every row, and a state holds few; name the rows' source")
        if type(data).__module__.startswith("dask"):
            data = _compute_partitions(data)
        source = open_source(data, options, exclude=exclude)
        self.files: list[Any] = [*source.paths, *source.descriptors]
        self.source = source if source.is_rereadable else SpooledSource(source)
        self.name, self._progress = source.name, progress
        #: The index of each block's first row, and then the row count. A whole pass sets it.
        self.boundaries: list[int] = []
        self._target: pa.Schema | None = None
        blocks = iterate_blocks(self.source.read_batches())
        if (sample := next(blocks, None)) is None:
            raise FileError(self.name, NO_ROWS)
        self.sample, self._schema = sample, sample.typed.schema
        self._first_pass: Iterator[RecordBatch] | None = chain([sample], blocks)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What the reader skipped or guessed."""
        return self.source.diagnostics

    @property
    def is_plain_text(self) -> bool:
        """Whether each line of the source is one row with one cell."""
        hints = self.source.type_hints
        return hints is not None and hints.separator == LINE_SEPARATOR

    def align_columns(self, schema: pa.Schema) -> None:
        """Give the columns the spelling and the layout that they have in `schema`."""
        self._target = schema
        self.sample = self._convert_rows(self.sample)
        for field in self.sample.typed.schema:
            expected = field.name in schema.names and get_vector_width(
                schema.field(field.name).type
            )
            if expected and (width := get_vector_width(field.type)) != expected:
                problem = (
                    f"column {field.name!r} has vectors of {width or 1} numbers, not {expected}"
                )
                raise FileError(self.name, problem)

    def read_blocks(self) -> Generator[tuple[int, RecordBatch], None, None]:
        """Yield each block with the index of its first row."""
        blocks = self._first_pass or iterate_blocks(self.source.read_batches())
        if len(self.boundaries) == 2:  # The source has one block.
            yield 0, self.sample
            return
        self._first_pass, boundaries = None, [0]
        for rows in blocks:
            with prefix_errors_with_source(self.name):
                rows = self._convert_rows(conform_batch(rows, self._schema))
            yield boundaries[-1], rows
            boundaries.append(boundaries[-1] + len(rows))
            if self._progress:
                self._progress(boundaries[-1], self.source.progress)
        if self.boundaries and self.boundaries != boundaries:
            raise FileError(self.name, "it changed while it was read; run on a copy")
        self.boundaries = boundaries

    def _convert_rows(self, rows: RecordBatch) -> RecordBatch:
        if (target := self._target) is None:
            return rows
        if is_array_schema(target) and not any(map(get_vector_width, rows.typed.schema.types)):
            rows = RecordBatch.from_table(gather_columns(rows.typed))
        elif not any(map(get_vector_width, target.types)):
            rows = rows.map_tables(expand_arrays)
        own_names = rows.typed.column_names
        spellings = {name.lower(): name for name in target.names if name not in own_names}
        names = [n if n in target.names else spellings.pop(n.lower(), n) for n in own_names]
        names = target.names if len(names) == len(target) == 1 else names
        return rows if names == own_names else rows.map_tables(lambda t: t.rename_columns(names))


def wrap_texts(data: Any) -> Any:
    """Return a list or iterator of texts as a table with the column `text`, or else `data`.

    A list of strings names files if each exists, or has no spaces and a data file's suffix.
    """
    if isinstance(data, Iterator) and not (hasattr(data, "read") or hasattr(data, "schema")):
        items = chain(head := list(islice(data, 1)), data)
        if not (head and isinstance(head[0], str)):
            return items
        batches = iter(lambda: list(islice(items, _TEXT_BATCH_ROWS)), [])
        return ({LINE_COLUMN: batch} for batch in batches)
    if not isinstance(data, list | tuple) or not any(isinstance(item, str) for item in data):
        return data
    if not all(isinstance(item, str) or item is None or item != item for item in data):
        return data
    if all(isinstance(s, str) and (_DATA_PATH.fullmatch(s) or os.path.exists(s)) for s in data):
        return data
    return {LINE_COLUMN: data}


def _compute_partitions(collection: Any) -> Iterator[Any]:
    """Yield the partitions of a Dask collection, one at a time."""
    if hasattr(collection, "rechunk"):  # Each block of an array must hold whole rows.
        collection = collection.reshape(-1, 1) if collection.ndim == 1 else collection
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    elif hasattr(collection, "to_frame"):
        collection = collection.to_frame()
    delayed = collection.to_delayed()
    for partition in delayed.ravel() if hasattr(delayed, "ravel") else delayed:
        yield partition.compute()
