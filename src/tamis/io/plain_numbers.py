"""Finds the cells that are plain numbers, so that regular expressions need to test only the rest.

A plain number is an optional minus, then digits and periods. It does not begin with a zero and
another digit, and without a period it has at most 15 digits. An empty cell is plain.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.compute import as_readonly, jit
from tamis.io.buffers import get_string_bytes, to_float_array

INTEGER, DECIMAL, OTHER = range(3)
_MAX_INTEGER_DIGITS = 15
_MINUS, _PERIOD, _ZERO, _NINE = b"-.09"
_MIN_CELL_COUNT = 4096  # Fewer cells are matched in less time than loading the loop takes.


def classify_cells(texts: pa.Array) -> NDArray[np.uint8]:
    """Return `INTEGER`, `DECIMAL` or `OTHER` for each cell. `OTHER` may be a plain number too."""
    kinds = np.full(len(texts), OTHER, np.uint8)
    if len(texts) >= _MIN_CELL_COUNT:
        offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)
        data = np.frombuffer(get_string_bytes(texts), np.uint8)
        _fill_kinds(as_readonly(data), as_readonly(offsets), kinds)
        if texts.null_count:  # The bytes of a null are arbitrary.
            kinds[to_float_array(texts.is_null()) == 1] = INTEGER
    return kinds


@jit(_nrt=False)
def _fill_kinds(data: NDArray[Any], offsets: NDArray[Any], kinds: NDArray[Any]) -> None:
    for cell in range(len(kinds)):
        start, stop = offsets[cell] - offsets[0], offsets[cell + 1] - offsets[0]
        if start < stop:
            start += data[start] == _MINUS
        has_period = has_other = False
        for index in range(np.uintp(start), np.uintp(stop)):
            byte = data[index]
            has_period |= byte == _PERIOD
            has_other |= (byte != _PERIOD) & ((byte < _ZERO) | (byte > _NINE))
        if stop - start > 1:
            has_other |= (data[start] == _ZERO) & (data[start + 1] != _PERIOD)
        has_other |= (stop - start > _MAX_INTEGER_DIGITS) & (not has_period)
        kinds[cell] = OTHER if has_other else DECIMAL if has_period else INTEGER
