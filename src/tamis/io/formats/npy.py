"""NumPy arrays and .npy files. Each row is one vector."""

import math
import mmap
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.arrays import create_array_table
from tamis.io.buffers import to_arrow, to_string_array
from tamis.io.raw_batch import RawBatch

_TRUNCATED = "the array is cut short; copy or save it again"
_TRAILING_DATA = "more data follows the array; save one array in each file"


def read_array(array: np.ndarray) -> Iterator[RawBatch]:
    """Yield the rows of `array`."""
    step = get_array_batch_rows(array.shape, array.dtype)
    for start in range(0, len(array), step):
        yield create_array_batch(array[start : start + step], (start + step) / len(array))


def read_npy(stream: IO[bytes], path: str | None, rows: slice) -> Iterator[RawBatch]:
    """Yield the `rows` of the memory-mapped file at `path`, or all of `stream` if that is None."""
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, is_column_major, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError("the array holds pickled objects; save it as numbers, or as Parquet")
    step = get_array_batch_rows(shape, dtype)
    if path is not None:
        order = "F" if is_column_major else "C"
        yield from _read_mapped(path, stream.tell(), shape, dtype, order, rows)
        return
    if is_column_major:
        raise InputError("an array stored by column cannot be streamed; name the plain .npy file")
    for start in range(0, shape[0], step):
        row_count = min(step, shape[0] - start)
        size = row_count * math.prod(shape[1:]) * dtype.itemsize
        if len(data := stream.read(size)) < size:
            raise InputError(_TRUNCATED)
        values = np.frombuffer(data, dtype).reshape(row_count, *shape[1:])
        yield create_array_batch(values, (start + step) / shape[0])
    if stream.read(1):
        raise InputError(_TRAILING_DATA)


def get_array_batch_rows(shape: tuple, dtype: np.dtype) -> int:
    """Validate `shape` and `dtype`, and return the row count of a batch."""
    if dtype.kind not in "biuf" and not dtype.names:
        raise InputError(f"the array holds {dtype.name}, not real numbers; convert it to float")
    width, max_width = math.prod(shape[1:]), limits.MAX_VECTOR_WIDTH
    if not shape or not 0 < width <= max_width:
        raise InputError(
            f"the array has shape {shape}; give rows of 1 to {max_width:,} numbers each"
        )
    return limits.get_batch_row_count(width * dtype.itemsize)


def create_array_batch(rows: np.ndarray, progress: float) -> RawBatch:
    """Return `rows` as one vector column, or as one column for each field if it is structured."""
    if names := rows.dtype.names:
        return RawBatch(pa.table([_convert_field(rows[name]) for name in names], names), progress)
    values = _flatten_values(rows)
    return RawBatch(create_array_table(values, len(values) // len(rows)), progress)


def _read_mapped(
    path: str, offset: int, shape: tuple, dtype: np.dtype, order: Any, rows: slice
) -> Iterator[RawBatch]:
    with open(path, "rb") as file:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if len(pages) != (size := offset + math.prod(shape) * dtype.itemsize):
        raise InputError(_TRUNCATED if len(pages) < size else _TRAILING_DATA)
    for batch in read_array(np.ndarray(shape, dtype, pages, offset, order=order)[rows]):
        yield batch
        if hasattr(mmap, "MADV_DONTNEED"):  # Otherwise every page that was read stays resident.
            pages.madvise(mmap.MADV_DONTNEED)


def _flatten_values(rows: np.ndarray) -> pa.Array:
    if np.ma.isMaskedArray(rows):
        rows = np.ma.filled(rows.astype(np.float64), np.nan)
    dtype = rows.dtype.newbyteorder("=")
    if dtype.kind == "b":
        dtype = np.dtype(np.uint8)
    elif dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return to_arrow(np.ascontiguousarray(rows, dtype).ravel())


def _convert_field(field: np.ndarray) -> pa.Array:
    if field.dtype.kind in "US":
        return to_string_array(field.astype(str).tolist())
    if field.dtype.kind not in "iuf":
        return pa.array(field)
    values = _flatten_values(field)
    if field.ndim == 1:
        return values
    return pa.FixedSizeListArray.from_arrays(values, len(values) // len(field))
