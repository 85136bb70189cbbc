"""Sparse vectors as an Arrow column: `list<struct<index, value>>`, with the width in a name."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import copy_to_floats, to_arrow, to_float_array

MAX_DENSE_WIDTH = 4096  # A sparse matrix up to this width is read as dense vectors.
_ITEM_PREFIX = "tamis_sparse_item_"
_ITEM_NAME = re.compile(_ITEM_PREFIX + "[1-9][0-9]{0,8}")
_ITEM_TYPES = {
    np.dtype(dtype): pa.struct([("index", pa.int32()), ("value", pa.from_numpy_dtype(dtype))])
    for dtype in (np.float32, np.float64)
}


def is_sparse_vector(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is the type of a sparse vector column."""
    return (
        isinstance(dtype, pa.ListType)
        and bool(_ITEM_NAME.fullmatch(dtype.value_field.name))
        and dtype.value_type in _ITEM_TYPES.values()
    )


def get_sparse_width(dtype: pa.DataType) -> int:
    """Return the dimension of the sparse vectors of `dtype`."""
    return int(dtype.value_field.name.removeprefix(_ITEM_PREFIX))


def from_csr_matrix(matrix: Any) -> pa.Array:
    """Copy a SciPy CSR matrix into a column, with sorted indices and no duplicate entries."""
    dtype = np.dtype(np.float32 if matrix.dtype == np.float32 else np.float64)
    matrix = matrix.astype(dtype, copy=True)
    matrix.sum_duplicates()
    children = [to_arrow(matrix.indices.astype(np.int32)), to_arrow(matrix.data)]
    items = pa.StructArray.from_arrays(children, fields=list(_ITEM_TYPES[dtype]))
    list_type = pa.list_(pa.field(f"{_ITEM_PREFIX}{matrix.shape[1]}", items.type))
    return pa.ListArray.from_arrays(to_arrow(matrix.indptr.astype(np.int32)), items, list_type)


def to_csr_matrix(column: pa.Array | pa.ChunkedArray) -> Any:
    """Copy a sparse vector column into a SciPy CSR array. A null row has no entries."""
    from scipy.sparse import csr_array

    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    indices, values = pc.list_flatten(column).flatten()
    data = np.empty(len(values), np.float32 if values.type == pa.float32() else np.float64)
    copy_to_floats(values, data)
    lengths = np.nan_to_num(to_float_array(pc.list_value_length(column)))
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    shape = len(column), get_sparse_width(column.type)
    return csr_array((data, to_float_array(indices).astype(np.int32), offsets), shape)


def is_valid_sparse_column(column: pa.ChunkedArray) -> bool:
    """Return whether all indices are within the width. SciPy does not check them."""
    indices = to_float_array(pc.list_flatten(column).flatten()[0])
    return bool(((indices >= 0) & (indices < get_sparse_width(column.type))).all())
