"""Consecutive rows, both as they were written and as typed values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from tamis.io.raw_records import RawRecords
from tamis.io.sparse import is_sparse_vector, is_valid_sparse_column
from tamis.io.tables import cast_all_to_first_type, cast_all_to_text, concat_tables, take_rows
from tamis.serialization import State, StateReader, create_state

TableFunction = Callable[[pa.Table], pa.Table]


class RecordBatch:
    """Immutable rows.

    Parameters
    ----------
    cells : pyarrow.Table or RawRecords
        The cells as the source has them. Raw records are parsed on the first access to `cells`.
    typed : pyarrow.Table
        The values of the same rows.
    """

    def __init__(self, cells: pa.Table | RawRecords, typed: pa.Table) -> None:
        self._original: Any = cells
        self.typed = typed

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Return a batch whose cells are its typed values."""
        return cls(table, table)

    @cached_property
    def cells(self) -> pa.Table:
        """The cells as written. This may parse text, so use it only for kept or written rows."""
        if isinstance(self._original, RawRecords):
            return self._original.parse_cells(self.typed.column_names)
        return self._original

    @property
    def nbytes(self) -> int:
        """The size of the buffers that the batch retains, apart from the cache behind `cells`."""
        original = self._original
        table = original.table if isinstance(original, RawRecords) else original
        size = self.typed.get_total_buffer_size()
        return size if table is self.typed else size + table.get_total_buffer_size()

    def __len__(self) -> int:
        return len(self.typed)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._original, self.typed)

    def take(self, indices: ArrayLike) -> "RecordBatch":
        """Return a copy of the rows at `indices`, which retains no buffer of this batch."""
        index_array = np.asarray(indices, np.int64)
        return self._map_rows(lambda table: take_rows(table, index_array))

    def slice(self, start: int, length: int | None = None) -> "RecordBatch":
        """Return consecutive rows without copying."""
        if start == 0 and (length is None or length >= len(self)):
            return self
        return self._map_rows(lambda table: table.slice(min(start, len(self)), length))

    def combine_chunks(self) -> "RecordBatch":
        """Return the same rows with contiguous columns."""
        return self._map_rows(pa.Table.combine_chunks)

    def append_derived_column(self, name: str, values: pa.Array) -> "RecordBatch":
        """Return the rows with one more typed column. Cells that are held apart get nulls."""
        typed, original = self.typed.append_column(name, values), self._original
        if original is self.typed:
            return RecordBatch.from_table(typed)
        nulls = pa.nulls(len(self))
        if isinstance(original, RawRecords):
            table = original.table.append_column(name, nulls)
            return RecordBatch(RawRecords(table, original.record_format), typed)
        return RecordBatch(original.append_column(name, nulls), typed)

    def map_tables(self, function: TableFunction) -> "RecordBatch":
        """Apply `function` to `cells` and to `typed`, or once if they are the same table."""
        cells = function(self.cells)
        return RecordBatch(cells, cells if self.typed is self.cells else function(self.typed))

    @classmethod
    def concat(cls, batches: Sequence["RecordBatch"]) -> "RecordBatch":
        """Concatenate without copying. Column types are promoted where they differ."""
        if len(batches) == 1:
            return batches[0]
        originals = [batch._original for batch in batches]
        if all(batch._original is batch.typed for batch in batches):
            return cls.from_table(concat_tables(originals, cast_all_to_text))
        typed = concat_tables([batch.typed for batch in batches], cast_all_to_first_type)
        formats = {
            original.record_format if isinstance(original, RawRecords) else None
            for original, batch in zip(originals, batches, strict=True)
            if len(batch)
        }
        if len(formats) == 1 and (record_format := formats.pop()):
            names = typed.column_names
            records = [batch._original.table for batch in batches if len(batch)]
            has_one_schema = all(table.schema == records[0].schema for table in records)
            if has_one_schema and all(batch.typed.column_names == names for batch in batches):
                return cls(RawRecords(pa.concat_tables(records), record_format), typed)
        return cls(concat_tables([batch.cells for batch in batches], cast_all_to_text), typed)

    def to_state(self) -> State:
        """Return the state, which holds the cells parsed."""
        return create_state("record_batch", 1, cells=self.cells, typed=self.typed)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("record_batch")
        cells, typed = reader.get_value("cells", pa.Table), reader.get_value("typed", pa.Table)
        names = typed.column_names
        reader.require(len(set(names)) == len(names), "typed", "has duplicate column names")
        reader.require(len(cells) == len(typed), "cells", "has another row count than typed")
        reader.require(cells.column_names == names, "cells", "has other columns than typed")
        for name, table in ("cells", cells), ("typed", typed):
            columns = (column for column in table.columns if is_sparse_vector(column.type))
            is_valid = all(map(is_valid_sparse_column, columns))
            reader.require(is_valid, name, "has a sparse index outside the vector")
        return cls(cells, typed)

    def _map_rows(self, function: TableFunction) -> "RecordBatch":
        """Apply a `function` that keeps the columns, so that raw records stay unparsed."""
        if isinstance(records := self._original, RawRecords):
            mapped = RawRecords(function(records.table), records.record_format)
            return RecordBatch(mapped, function(self.typed))
        return self.map_tables(function)
