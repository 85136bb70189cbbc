"""Arrow data: IPC files and streams, and the batches of every source that has its own types."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.buffers import to_arrow
from tamis.io.raw_batch import RawBatch

ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"
PROBE_ROWS = 64
"""The number of rows that are read to measure their size."""

_PLAIN_TYPES = {
    pa.large_string().id: pa.string(),
    pa.string_view().id: pa.string(),
    pa.binary_view().id: pa.binary(),
}


def read_arrow_file(file: Any) -> Iterator[RawBatch]:
    """Yield the rows of an Arrow or Feather file."""
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    indices = range(reader.num_record_batches)

    def count_rows() -> int:
        return sum(len(reader.get_batch(index)) for index in indices)

    batches = map(reader.get_batch, indices)
    return split_arrow_batches(append_range_index(batches, reader.schema, count_rows))


def read_arrow_stream(stream: io.BufferedReader) -> Iterator[RawBatch]:
    """Yield the rows of one or more concatenated streams in Arrow's streaming format."""
    while following := stream.peek(1):
        if not ARROW_STREAM_MAGIC.startswith(following[: len(ARROW_STREAM_MAGIC)]):
            raise InputError("other data follows the Arrow stream; read it separately")
        reader = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
        yield from split_arrow_batches(reader, is_paused=True)


def append_range_index(
    batches: Iterable[Any], schema: pa.Schema, count_rows: Callable[[], int], first_row: int = 0
) -> Iterator[Any]:
    """Add a named pandas RangeIndex, which is stored only in the metadata of `schema`.

    As in pandas, it is ignored unless its length is the result of `count_rows`.
    """
    metadata = json.loads((schema.metadata or {}).get(b"pandas", b"{}"))
    index = next((i for i in metadata.get("index_columns", ()) if isinstance(i, dict)), {})
    name = index.get("name")
    values = range(index.get("start", 0), index.get("stop", 0), index.get("step", 1))
    is_valid = name is not None and str(name) not in schema.names and len(values) == count_rows()
    for batch in batches:
        if is_valid:
            part = values[first_row : (first_row := first_row + len(batch))]
            column = to_arrow(np.arange(part.start, part.stop, part.step))
            batch = batch.append_column(str(name), column)
        yield batch


def split_arrow_batches(
    batches: Iterable[pa.Table | pa.RecordBatch],
    row_count: int | None = None,
    is_paused: bool = False,
) -> Iterator[RawBatch]:
    """Yield `batches`, which have `row_count` rows in total, in slices of bounded size."""
    completed_count = 0
    for batch in batches:
        table = _remove_row_numbers(
            batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch])
        )
        table = flatten_structs(table)
        names, types = table.column_names, table.schema.types
        encoded = [index for index, dtype in enumerate(types) if _get_plain_type(dtype) != dtype]
        byte_count = table.get_total_buffer_size()
        if byte_count > 2 * limits.get_batch_bytes(len(names)) and not encoded:
            byte_count = table.nbytes  # Slower, but a slice does not count its whole buffers.
        row_bytes = byte_count / max(len(table), 1)
        row_bytes += sum(_estimate_dictionary_value_bytes(table[index]) for index in encoded)
        step = limits.get_batch_row_count(row_bytes, len(names))
        step = step if 2 * len(table) > 3 * step else max(len(table), 1)  # No tiny remainder.
        for start in range(0, len(table), step):
            cells = table.slice(start, step)
            if encoded:
                cells = pa.Table.from_arrays(list(map(_decode_column, cells.columns)), names)
            completed_count += len(cells)
            progress = completed_count / row_count if row_count else None
            yield RawBatch(cells, progress, is_paused=is_paused)


def flatten_structs(table: pa.Table) -> pa.Table:
    """Replace each struct column by its fields, named as in `user.age`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _remove_row_numbers(table: pa.Table) -> pa.Table:
    """Remove the unnamed integer index that pandas saves with a filtered frame."""
    index = table.schema.get_field_index("__index_level_0__")
    is_row_number = index >= 0 and pa.types.is_integer(table.field(index).type)
    return table.remove_column(index) if is_row_number else table


def _get_plain_type(dtype: pa.DataType) -> pa.DataType:
    """Return `dtype` without dictionaries, views and large strings, at any depth."""
    if pa.types.is_dictionary(dtype):
        return _get_plain_type(dtype.value_type)
    fields = [dtype.field(index) for index in range(dtype.num_fields)]
    fields = [field.with_type(_get_plain_type(field.type)) for field in fields]
    if pa.types.is_struct(dtype):
        return pa.struct(fields)
    if pa.types.is_map(dtype):
        return pa.map_(*fields[0].type, keys_sorted=dtype.keys_sorted)
    if pa.types.is_large_list(dtype):
        return pa.large_list(fields[0])
    if pa.types.is_list(dtype) or pa.types.is_fixed_size_list(dtype):
        return pa.list_(fields[0], getattr(dtype, "list_size", -1))
    return _PLAIN_TYPES.get(dtype.id, dtype)


def _estimate_dictionary_value_bytes(column: pa.ChunkedArray) -> float:
    if not pa.types.is_dictionary(column.type) or not column.num_chunks:
        return 0
    dictionary = column.chunk(0).dictionary
    return dictionary.get_total_buffer_size() / max(len(dictionary), 1)


def _decode_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` with its plain type."""
    if (dtype := _get_plain_type(column.type)) == column.type:
        return column
    return pa.chunked_array(list(map(_decode_array, column.chunks)), dtype)


def _decode_array(array: pa.Array) -> pa.Array:
    if (dtype := _get_plain_type(array.type)) == array.type:
        return array
    if pa.types.is_dictionary(array.type):
        return _decode_array(array.dictionary).take(array.indices)
    # Copying a slice makes its offsets start at 0, so that they fit 32 bits.
    array = pa.concat_arrays([array])
    is_list = pa.types.is_list(dtype) or pa.types.is_large_list(dtype)
    if is_list and not pa.types.is_map(dtype):  # Arrow cannot cast a dictionary of views.
        values, mask = _decode_array(array.values), array.is_null()
        return type(array).from_arrays(array.offsets, values, dtype, mask=mask)
    return array.cast(dtype)
