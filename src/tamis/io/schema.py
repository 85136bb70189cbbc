"""Conforming rows to the schema of earlier rows."""

from collections.abc import Callable

import pyarrow as pa

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.formatting import format_list
from tamis.io.batch import RecordBatch
from tamis.io.sparse import get_sparse_width, is_sparse_vector
from tamis.io.values import is_vector

COLUMNS_REMOVED = DiagnosticType("columns_removed", "These columns are missing now: {names:list}.")
COLUMNS_ADDED = DiagnosticType(
    "columns_added", "These columns are new, and not compared: {names:list}."
)


def get_vector_width(dtype: pa.DataType) -> int | None:
    """Return the dimension of a dense or sparse vector type, and None for any other type."""
    if is_vector(dtype):
        return dtype.list_size
    return get_sparse_width(dtype) if is_sparse_vector(dtype) else None


def conform_batch(
    batch: RecordBatch, schema: pa.Schema, report: Callable[[Diagnostic], None] | None = None
) -> RecordBatch:
    """Return `batch` with the columns of `schema`, in its order and spelling.

    Columns that only one side has are passed to `report`, or refused if that is None.
    """
    # Arrow's equality ignores the field name that holds the width of a sparse vector.
    if len(schema) > 1 and batch.typed.schema == schema:
        return batch
    names = schema.names
    if batch.typed.column_names != names:
        indices = _match_columns(batch.typed.column_names, names, report)
        nulls = pa.nulls(len(batch))
        batch = batch.map_tables(
            lambda table: pa.table([nulls if i is None else table[i] for i in indices], names)
        )
    for name, expected_type, dtype in zip(
        names, schema.types, batch.typed.schema.types, strict=True
    ):
        expected_width, width = get_vector_width(expected_type), get_vector_width(dtype)
        if expected_width and width and expected_width != width:
            widths = f"{width} numbers here, and {expected_width} earlier"
            raise InputError(f"column {name!r} has vectors of {widths}")
    return batch


def _match_columns(
    names: list[str], expected_names: list[str], report: Callable[[Diagnostic], None] | None
) -> list[int | None]:
    """Return the index in `names` of each expected name, or None."""
    if names == [f"column_{index}" for index in range(len(expected_names))]:  # No header.
        return list(range(len(names)))
    lookup = {name.lower(): index for index, name in enumerate(names)}
    lookup |= {name: index for index, name in enumerate(names)}
    indices = [lookup.get(name, lookup.get(name.lower())) for name in expected_names]
    removed = [name for name, index in zip(expected_names, indices, strict=True) if index is None]
    added = [names[index] for index in sorted(set(range(len(names))) - set(indices))]
    for columns, diagnostic_type in (removed, COLUMNS_REMOVED), (added, COLUMNS_ADDED):
        if not columns:
            continue
        if report is None:
            raise InputError(f"the earlier rows differ in these columns: {format_list(columns)}")
        report(diagnostic_type(count=len(columns), names=columns))
    return indices
