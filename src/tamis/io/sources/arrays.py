"""Dense arrays and sparse matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.arrays import ARRAY_COLUMN
from tamis.io.formats.npy import create_array_batch, get_array_batch_rows, read_array
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.memory import MemorySource
from tamis.io.sources.python import read_columns
from tamis.io.sparse import MAX_DENSE_WIDTH, from_csr_matrix

_SPARSE_ENTRY_BYTES = 16  # An index, a value, and at most one row offset.


class ArraySource(MemorySource):
    """Anything that NumPy converts to an array. An array of objects or strings is a table."""

    @staticmethod
    def accepts(data: Any) -> bool:
        return hasattr(data, "__array__") or isinstance(data, list | tuple | range)

    def _read_data(self) -> Iterator[RawBatch]:
        try:
            array = np.asanyarray(self._data)
        except ValueError:
            message = "the rows differ in length; give each the same number of cells"
            raise InputError(message) from None
        if array.dtype.kind in "OUSM" and array.ndim in (1, 2) and len(array):
            columns = (np.array(self._data, object) if array.dtype.kind == "U" else array).T
            return read_columns(("", column) for column in np.atleast_2d(columns))
        return read_array(array)


class SparseSource(MemorySource):
    """A SciPy sparse matrix. One wider than `MAX_DENSE_WIDTH` is never densified."""

    @staticmethod
    def accepts(data: Any) -> bool:
        return hasattr(type(data), "tocsr")

    def _read_data(self) -> Iterator[RawBatch]:
        matrix = self._data if self._data.ndim == 2 else self._data.reshape(-1, 1)
        dense_step = get_array_batch_rows(matrix.shape, matrix.dtype)
        matrix, (row_count, width), start = matrix.tocsr(), matrix.shape, 0
        while start < row_count:
            if width <= MAX_DENSE_WIDTH:
                stop = min(start + dense_step, row_count)
                yield create_array_batch(matrix[start:stop].toarray(), stop / row_count)
            else:
                entry_limit = int(matrix.indptr[start]) + limits.BATCH_BYTES // _SPARSE_ENTRY_BYTES
                stop = int(np.searchsorted(matrix.indptr, entry_limit, "right")) - 1
                stop = min(max(stop, start + 1), start + limits.BATCH_ROWS)
                column = from_csr_matrix(matrix[start:stop])
                yield RawBatch(pa.table([column], [ARRAY_COLUMN]), stop / row_count)
            start = stop
