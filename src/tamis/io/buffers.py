"""Conversions to and from Arrow. PyArrow's own would import pandas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_arrow(values: NDArray) -> pa.Array:
    """View a flat array of numbers as an Arrow array."""
    if values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def to_nullable_array(values: NDArray) -> pa.Array:
    """Return floats with nulls for NaN, which every format writes as an empty cell."""
    validity = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_string_array(texts: Sequence[str | None]) -> pa.Array:
    """Return `texts` as an Arrow string array."""
    encoded = [(text or "").encode() for text in texts]
    validity = np.packbits(np.array([t is not None for t in texts], bool), bitorder="little")
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [pa.py_buffer(part) for part in (validity, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def get_string_bytes(texts: pa.Array) -> pa.Buffer:
    """Return the concatenated bytes of `texts`, without copying."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return pa.py_buffer(b"")
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return data.slice(ends[0], ends[-1] - ends[0])


def contains_any_byte(texts: pa.Array, candidates: bytes) -> bool:
    """Return whether any of the bytes `candidates` occurs. This is far faster than a regex."""
    data = get_string_bytes(texts).to_pybytes()
    return any(byte in data for byte in candidates)


def copy_to_floats(column: pa.ChunkedArray, out: NDArray) -> None:
    """Copy a column of numbers into `out`, with NaN for nulls."""
    start = 0
    dtype = pa.from_numpy_dtype(out.dtype)
    for chunk in (column if column.type == dtype else column.cast(dtype, safe=False)).chunks:
        if not len(chunk):
            continue
        part = out[start : start + len(chunk)]
        validity, data = chunk.buffers()
        part[:] = np.frombuffer(data, out.dtype, len(chunk), chunk.offset * out.itemsize)
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
            part[bits[chunk.offset : chunk.offset + len(chunk)] == 0] = np.nan
        start += len(chunk)


def to_float_array(column: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """Copy a numeric column to a new array, with NaN for nulls."""
    out = np.empty(len(column))
    copy_to_floats(pa.chunked_array([column]) if isinstance(column, pa.Array) else column, out)
    return out


def serialize_table(rows: pa.Table) -> pa.Buffer:
    """Return `rows` in Arrow's compressed stream format."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def deserialize_table(data: bytes) -> pa.Table:
    """Restore and validate the result of `serialize_table`."""
    rows = pa.ipc.open_stream(data).read_all()
    rows.validate(full=True)
    return rows
