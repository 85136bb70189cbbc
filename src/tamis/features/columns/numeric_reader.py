"""Copies numeric and timestamp columns out of Arrow buffers, in one loop without the GIL.

The loop follows the `ArrowArray` structs of the Arrow C data interface, so that no Python code runs
for each column and chunk: https://arrow.apache.org/docs/format/CDataInterface.html
"""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from tamis.compute import Ints, jit
from tamis.compute.compiling import jit_inline
from tamis.io.buffers import to_arrow
from tamis.io.values import get_quantities

Doubles = NDArray[np.float64]

CHUNK_VALUE_COUNT = 1 << 16  # 512 kB of float64, which fits the L2 cache.
_MIN_CHUNK_ROWS = 64  # Amortizes the setup of each column in a wide table.
_FLOAT64, _FLOAT32, _INT64, _TIMESTAMP = range(4)
_STORAGE_BY_TYPE_ID = {
    pa.float64().id: _FLOAT64,
    pa.float32().id: _FLOAT32,
    pa.int64().id: _INT64,
    pa.timestamp("s").id: _TIMESTAMP,
}
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Indices of the 8-byte fields of `struct ArrowArray`.
_NULL_COUNT, _OFFSET, _BUFFERS, _CHILDREN = 1, 2, 5, 6

_get_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class NumericReader:
    """Reads rectangles of the named columns, with the values that `get_quantities` gives."""

    def __init__(self, typed: pa.Table, names: list[str]) -> None:
        table = typed if typed.column_names == names else typed.select(names)
        dtypes = table.schema.types
        storage = [_STORAGE_BY_TYPE_ID.get(dtype.id) for dtype in dtypes]
        if None in storage:
            columns = [
                to_arrow(get_quantities(table, [name])[0]) if code is None else column
                for name, column, code in zip(names, table.columns, storage, strict=True)
            ]
            table = pa.Table.from_arrays(columns, names)
        self.row_count, self.column_count = len(typed), len(names)
        self._storage = np.array([_FLOAT64 if code is None else code for code in storage], np.int64)
        self.is_timestamp = self._storage == _TIMESTAMP
        self._divisors = np.ones(len(names))
        for column in np.flatnonzero(self.is_timestamp).tolist():
            self._divisors[column] = _TICKS_PER_SECOND[dtypes[column].unit]
        batches = [batch for batch in table.to_batches() if len(batch)]
        # The capsules keep the structs and their buffers alive for as long as this reader lives.
        self._capsules = [batch.__arrow_c_array__()[1] for batch in batches]
        addresses = [_get_capsule_address(capsule, b"arrow_array") for capsule in self._capsules]
        self._addresses = np.array(addresses, np.int64)
        self._batch_starts = np.cumsum([0, *map(len, batches)], dtype=np.int64)

    @property
    def chunk_row_count(self) -> int:
        """The number of rows to read at a time when all columns are read."""
        return max(_MIN_CHUNK_ROWS, CHUNK_VALUE_COUNT // self.column_count)

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> Doubles:
        """Return a matrix of columns by rows, with NaN for nulls and infinities."""
        row_range, column_range = range(self.row_count)[rows], range(self.column_count)[columns]
        out = np.empty((len(column_range), len(row_range)))
        layout = self._addresses, self._batch_starts, self._storage, self._divisors
        _copy_rectangle(*layout, row_range.start, column_range.start, out)
        return out


@intrinsic
def _to_pointer(_: Any, address: Any, dtype: Any) -> Any:
    """Cast an integer `address` to a pointer to values of `dtype`."""
    pointer_type = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(types.int64, dtype), emit


@jit_inline
def _copy_finite(source: Any, target: Doubles) -> None:
    for i in range(len(target)):
        value = np.float64(source[i])
        target[i] = value if abs(value) < np.inf else np.nan


@jit_inline
def _copy_column(array: Any, storage: int, divisor: float, start: int, target: Doubles) -> None:
    """Fill `target` from the `ArrowArray` struct `array`, beginning at its element `start`."""
    buffers, count = _to_pointer(array[_BUFFERS], np.int64), len(target)
    start += array[_OFFSET]
    if storage == _FLOAT64:
        _copy_finite(_to_pointer(buffers[1] + 8 * start, np.float64), target)
    elif storage == _FLOAT32:
        _copy_finite(_to_pointer(buffers[1] + 4 * start, np.float32), target)
    else:
        _copy_finite(_to_pointer(buffers[1] + 8 * start, np.int64), target)
    if divisor != 1:
        for i in range(count):
            target[i] /= divisor
    if array[_NULL_COUNT] and buffers[0]:
        validity = _to_pointer(buffers[0], np.uint8)
        for i in range(count):
            if not (validity[(start + i) >> 3] >> ((start + i) & 7)) & 1:
                target[i] = np.nan


@jit(_nrt=False)
def _copy_rectangle(
    addresses: Ints,
    batch_starts: Ints,
    storage: Ints,
    divisors: Doubles,
    first_row: int,
    first_column: int,
    out: Doubles,
) -> None:
    for batch in range(len(addresses)):
        start = max(first_row, batch_starts[batch])
        stop = min(first_row + out.shape[1], batch_starts[batch + 1])
        if start >= stop:
            continue
        parent = _to_pointer(addresses[batch], np.int64)
        children = _to_pointer(parent[_CHILDREN], np.int64)
        element = parent[_OFFSET] + start - batch_starts[batch]
        for j in range(len(out)):
            column, target = first_column + j, out[j][start - first_row : stop - first_row]
            array = _to_pointer(children[column], np.int64)
            _copy_column(array, storage[column], divisors[column], element, target)
