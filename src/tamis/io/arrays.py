"""An array is read as one column of vectors, whose type marks it, and shown as many columns."""

import copyreg

import numpy as np
import pyarrow as pa

from tamis.io.buffers import to_arrow
from tamis.io.sparse import is_sparse_vector, to_csr_matrix
from tamis.io.values import get_quantities, is_number, is_vector

ARRAY_COLUMN = "vector"
ARRAY_ITEM = "tamis_array_item"

# PyArrow pickles this type without the name of its item field, which would remove the marker.
copyreg.pickle(pa.FixedSizeListType, lambda dtype: (pa.list_, (dtype.value_field, dtype.list_size)))


def create_array_table(values: pa.Array, width: int) -> pa.Table:
    """Return the table of the array whose rows are each `width` consecutive `values`."""
    dtype = pa.list_(pa.field(ARRAY_ITEM, values.type), width)
    return pa.table([pa.FixedSizeListArray.from_arrays(values, type=dtype)], [ARRAY_COLUMN])


def is_array_schema(schema: pa.Schema) -> bool:
    """Return whether `schema` is that of a dense array or a sparse matrix."""
    if len(schema) != 1:
        return False
    dtype = schema.field(0).type
    return is_sparse_vector(dtype) or (is_vector(dtype) and dtype.value_field.name == ARRAY_ITEM)


def expand_arrays(table: pa.Table) -> pa.Table:
    """Return an array as the columns `column_0`, `column_1`, ..., and any other table as it is."""
    if not is_array_schema(table.schema):
        return table
    vectors, row_count = table.column(0), len(table)
    if is_sparse_vector(vectors.type):
        matrix = to_csr_matrix(vectors)
        width, values = matrix.shape[1], to_arrow(matrix.toarray(order="F").T.ravel())
    else:
        width, vectors = vectors.type.list_size, vectors.combine_chunks()
        indices = np.arange(row_count * width).reshape(-1, width).T.ravel()
        values = vectors.values.slice(vectors.offset * width).take(to_arrow(indices))
    columns = [values.slice(index * row_count, row_count) for index in range(width)]
    return pa.Table.from_arrays(columns, names=[f"column_{index}" for index in range(width)])


def gather_columns(table: pa.Table) -> pa.Table:
    """Return the numeric columns of `table`, such as an earlier result, as an array."""
    names = [f.name for f in table.schema if is_number(f.type) and not f.name.startswith("tamis_")]
    if not names:
        return table
    return create_array_table(to_arrow(get_quantities(table, names).T.ravel()), len(names))
