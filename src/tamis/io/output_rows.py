"""Source rows as they are returned to the user, with the columns that an analysis adds."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.arrays import expand_arrays, is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.io.embedding_columns import drop_embeddings
from tamis.io.plain_numbers import DECIMAL, OTHER, classify_cells
from tamis.io.tables import promote_types
from tamis.io.values import cast_to_text

# Digits that a number does not preserve: a leading zero or plus, more than a float holds, a clock.
_IDENTIFIER = r"^\s*(?:-?0\d|\+\d+\s*$|-?\d{16,}\s*$)|\d:\d"
_NOT_INTEGER = r"(?i)[.,%]|\de|inf|(?:\d\D*){16}"
_LOSSLESS_NULLS = to_string_array([None, "", "NA"])

Loss = tuple[str, str] | tuple[str, str, pa.DataType]
"""A column name, and the conversion that would lose information: "values" or "integers".

With "cells" or "typed" and a type, it is any conversion of that table to a narrower type.
"""


def build_output_rows(
    rows: RecordBatch,
    leading: Mapping[str, Any],
    lossy: Collection[Loss] | None = None,
    trailing: Mapping[str, Any] | None = None,
) -> RecordBatch:
    """Return `rows` between the `leading` and `trailing` columns, with an array expanded.

    Each column gets the simplest type that is not in `lossy`, which defaults to that of `rows`.
    """
    rows = rows.map_tables(drop_embeddings)
    if is_array_schema(rows.typed.schema):
        rows = RecordBatch.from_table(expand_arrays(rows.cells))
    source_names, cells = rows.typed.column_names, rows.cells.columns
    first, last = _to_columns(leading), _to_columns(trailing or {})
    renamed = _rename_collisions(source_names, {*leading, *(trailing or ())})
    names = [*leading, *renamed, *(trailing or ())]
    cell_table = pa.Table.from_arrays([*first, *cells, *last], names=names)
    if rows.typed is rows.cells and not lossy:
        return RecordBatch.from_table(cell_table)
    losses = find_lossy_columns(rows) if lossy is None else set(lossy)
    types = defaultdict[tuple[str, str], list[pa.DataType]](list)
    for loss in losses:
        types[loss[:2]] += loss[2:]
    values = []
    for name, column, typed in zip(source_names, cells, rows.typed.columns, strict=True):
        if (name, "values") in losses or rows.typed is rows.cells:
            values.append(_widen_column(column, types[name, "cells"]))
            continue
        typed = _widen_column(typed, types[name, "typed"])
        is_integer = pa.types.is_floating(typed.type) and (name, "integers") not in losses
        values.append(typed.cast(pa.int64()) if is_integer else typed)
    return RecordBatch(cell_table, pa.Table.from_arrays([*first, *values, *last], names=names))


def find_lossy_columns(rows: RecordBatch) -> set[Loss]:
    """Return the conversions that would lose information that the cells hold."""
    losses, parsed = set[Loss](), []
    for name, cells, typed in zip(
        rows.typed.column_names, rows.cells.columns, rows.typed.columns, strict=True
    ):
        losses |= {(name, "cells", cells.type), (name, "typed", typed.type)}
        if pa.types.is_string(cells.type) and not pa.types.is_string(typed.type):
            parsed.append((name, cells, typed))
        else:
            losses.add((name, "values"))
    matches = _match_patterns([cells for _, cells, _ in parsed])
    for (name, cells, typed), (has_identifier, has_fraction) in zip(parsed, matches, strict=True):
        if has_identifier:
            loses_values = pa.types.is_integer(typed.type) or pa.types.is_floating(typed.type)
        else:
            loses_values = _has_unparsed_cells(cells, typed)
        if loses_values or has_fraction:
            losses.add((name, "values" if loses_values else "integers"))
    return losses


def _match_patterns(columns: list[pa.ChunkedArray]) -> list[list[bool]]:
    """Return whether each column matches `_IDENTIFIER`, and whether it matches `_NOT_INTEGER`."""
    matches, chunks, owners = np.zeros((len(columns), 2), bool), [], []
    for index, column in enumerate(columns):
        for chunk in column.chunks:
            kinds = classify_cells(chunk)
            matches[index, 1] |= (kinds == DECIMAL).any()
            if (is_other := kinds == OTHER).any():
                chunks.append(chunk if is_other.all() else chunk.filter(to_arrow(is_other)))
                owners.append(index)
    if chunks:  # One call compiles a pattern once for all columns.
        texts = pa.chunked_array(chunks, pa.string()).cast(pa.large_string()).combine_chunks()
        indices = np.repeat(owners, [len(chunk) for chunk in chunks])
        for position, pattern in enumerate((_IDENTIFIER, _NOT_INTEGER)):
            is_match = to_float_array(pc.match_substring_regex(texts, pattern)) == 1
            matches[indices[is_match], position] = True
    return list(matches.tolist())


def _has_unparsed_cells(cells: pa.ChunkedArray, typed: pa.ChunkedArray) -> bool:
    if not typed.null_count:
        return False
    return not pc.all(pc.is_in(cells.filter(typed.is_null()), _LOSSLESS_NULLS)).as_py()


def _widen_column(column: pa.ChunkedArray, types: list[pa.DataType]) -> pa.ChunkedArray:
    """Cast `column` to a type that holds all `types`, which is text if no other does."""
    if len(types) < 2:
        return column
    dtype = promote_types(sorted(types, key=str))
    return cast_to_text(column) if dtype is None else column.cast(dtype, safe=False)


def _to_columns(columns: Mapping[str, Any]) -> list[Any]:
    return [to_arrow(c) if isinstance(c, np.ndarray) else c for c in columns.values()]


def _rename_collisions(names: list[str], added_names: set[str]) -> list[str]:
    """Append a number to each of `names`, such as an earlier run's, that is in `added_names`."""
    used_names = set(names)
    return [
        next(f"{name}_{number}" for number in count(1) if f"{name}_{number}" not in used_names)
        if name in added_names
        else name
        for name in names
    ]
