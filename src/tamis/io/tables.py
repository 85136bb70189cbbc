"""Concatenation of Arrow tables, and selection of their rows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.io.buffers import to_arrow
from tamis.io.values import MAX_PLACEHOLDER_LABELS, cast_to_text, is_quantity

_SMALL_TABLE_ROWS = 1000

TypeUnifier = Callable[[list[Any]], list[Any]]


def concat_tables(tables: list[pa.Table], unify_types: TypeUnifier) -> pa.Table:
    """Concatenate without copying. `unify_types` casts a column whose types cannot be promoted."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        if len(names := tables[0].column_names) == 1:
            columns = unify_types([table.column(0) for table in tables])
            return pa.concat_tables([pa.table([column], names) for column in columns])
        columns = [
            concat_tables([pa.table([table[name]], [name]) for table in tables], unify_types)[0]
            for name in names
        ]
        return pa.table(columns, names)


def promote_types(types: Iterable[pa.DataType]) -> pa.DataType | None:
    """Return the narrowest type that holds the values of all `types`, if there is one."""
    schemas = [pa.schema([("", dtype)]) for dtype in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return None


def cast_all_to_text(columns: list[Any]) -> list[Any]:
    """Unify `columns` as strings."""
    return [cast_to_text(column) for column in columns]


def cast_all_to_first_type(columns: list[Any]) -> list[Any]:
    """Unify `columns` as the type of the first that has values. A failed cast gives nulls.

    Text that has only a few distinct values yields to numbers and dates.
    """
    filled = [column for column in columns if column.null_count < len(column)] or columns
    dtype = filled[0].type
    if pa.types.is_string(dtype) and len(filled[0].drop_null().unique()) <= MAX_PLACEHOLDER_LABELS:
        dtype = next((column.type for column in filled if is_quantity(column.type)), dtype)
    unified = []
    for column in columns:
        try:
            unified.append(column.cast(dtype, safe=False))
        except pa.ArrowException:
            unified.append(pa.nulls(len(column), dtype))
    return unified


def take_rows(table: pa.Table, indices: NDArray) -> pa.Table:
    """Copy the rows at `indices`. A small sorted selection does not first combine the chunks."""
    is_selective = 0 < 2 * len(indices) < len(table) > _SMALL_TABLE_ROWS
    if not is_selective or (indices[1:] < indices[:-1]).any():
        return table.take(to_arrow(indices))
    chunks = table.to_batches()
    starts = np.cumsum([0, *map(len, chunks)])
    groups = np.split(indices, np.searchsorted(indices, starts[1:-1]))
    parts = [
        chunk.take(to_arrow(group - start))
        for chunk, start, group in zip(chunks, starts, groups, strict=False)
        if len(group)
    ]
    return pa.Table.from_batches(parts).combine_chunks()
