"""Checksums of rows as they were written, which depend neither on batching nor on compression."""

import zlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.batch import RecordBatch
from tamis.io.buffers import get_string_bytes, to_float_array
from tamis.io.inference.column_types import is_number_list
from tamis.io.values import cast_to_text, get_quantities, get_vectors, is_quantity, is_vector


def update_checksums(checksums: Sequence[int], rows: RecordBatch) -> tuple[int, ...]:
    """Return two CRC-32s for each column, continued from `checksums` over `rows`.

    The first half covers text, numbers and vectors. The second covers the lengths of texts, and
    all other types. A state of format 1 holds the first half alone.
    """
    cells = rows.cells
    updated = list(checksums or [0] * (2 * cells.num_columns))
    column_count = len(updated) // 2
    for index, name in enumerate(cells.column_names[:column_count]):
        for half, buffers in enumerate(_get_column_buffers(cells, name)):
            for data in buffers:
                position = half * column_count + index
                updated[position] = zlib.crc32(data, updated[position])
    return tuple(updated)


def compute_fingerprint(rows: RecordBatch) -> int:
    """Return a checksum of the first row, by which a renamed file is looked up."""
    return zlib.crc32(repr(update_checksums((), rows.slice(0, 1))).encode())


def is_truncation_of(row: RecordBatch, complete_rows: RecordBatch) -> bool:
    """Return whether `row` could be the first of `complete_rows`, cut short."""
    truncated, complete = (
        "".join(cast_to_text(column[:1])[0].as_py() or "" for column in rows.cells.columns)
        for rows in (row, complete_rows)
    )
    return complete.startswith(truncated)


def _get_column_buffers(cells: pa.Table, name: str) -> tuple[list[Any], list[Any]]:
    column = cells[name]
    if pa.types.is_string(column.type):
        return _get_text_buffers(column), [to_float_array(pc.binary_length(column))]
    if is_vector(column.type):
        return [get_vectors(column, column.type.list_size)], []
    if is_quantity(column.type):
        return [get_quantities(cells, [name])], []
    if is_number_list(column.type):
        return [], [to_float_array(pc.list_flatten(column))]
    return [], _get_text_buffers(cast_to_text(column))


def _get_text_buffers(texts: Any) -> list[Any]:
    return [*map(get_string_bytes, getattr(texts, "chunks", [texts]))]
