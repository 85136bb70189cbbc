"""128-bit fingerprints of rows, which are equal for equal values in any format."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.features.row_hashing import Hashes, hash_rows
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_string_array
from tamis.io.sparse import from_csr_matrix, is_sparse_vector, to_csr_matrix
from tamis.io.values import cast_to_text, get_vectors, is_number, is_vector

# A leading zero or plus, a unit or a currency.
_ANNOTATED_NUMBER = r"^\s*(?:-?0\d|\+\d+\s*$)|[^\d\s.,'eE+\-\x{a0}\x{202f}]"
_FLOAT_DIGITS = 15  # Numbers with no more digits than this differ as floats too.
_LONG_NUMBER = rf"^[^\deE]*(?:\d[^\deE]*){{{_FLOAT_DIGITS + 1},}}$"
_NANOSECONDS = r":\d\d[.,]\d{6}0*[1-9]"  # Parsed timestamps have microseconds.
_MISSING_CELLS = to_string_array(["", "NA", "NaN", "nan"])
_NULL, _EMPTY = to_string_array([None, ""])


def compute_fingerprints(rows: RecordBatch, names: Iterable[str]) -> Hashes:
    """Return two 64-bit hashes of each row over the columns `names`, with shape (rows, 2).

    The fingerprints over disjoint sets of columns add up to that over their union.
    """
    fingerprints = np.zeros((len(rows), 2), np.uint64)
    for name in names:
        for part, column in _get_value_parts(rows, name):
            fingerprints[:, 0] += hash_rows(pa.table([column], [f"{part}0{name}"]))
            fingerprints[:, 1] += hash_rows(pa.table([_mirror_column(column)], [f"{part}1{name}"]))
    return fingerprints


def get_texts(rows: RecordBatch, name: str) -> pa.ChunkedArray:
    """Return the cells of a column as they were written, with null for empty ones."""
    texts = cast_to_text(rows.cells[name])
    texts = texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])
    return pc.if_else(pc.equal(texts, _EMPTY), _NULL, texts)


def _get_value_parts(rows: RecordBatch, name: str) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Yield the values of a column, and the cells whose content those values do not preserve."""
    typed, cells = rows.typed[name], rows.cells[name]
    residual = pa.chunked_array([pa.nulls(len(typed))])
    if pa.types.is_string(typed.type):
        typed = get_texts(rows, name)
    elif pa.types.is_string(cells.type):
        residual = pc.if_else(_find_lossy_cells(cells, typed), cells, _NULL)
    elif pa.types.is_integer(cells.type):  # A float would round it.
        typed = cells
    elif pa.types.is_decimal(cells.type):
        texts = pc.replace_substring_regex(cast_to_text(cells), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        residual = pc.if_else(_find_lossy_cells(texts, typed), texts, _NULL)
    yield "value", typed
    yield "residual", residual


def _find_lossy_cells(cells: pa.ChunkedArray, typed: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return whether each cell was not parsed, or says more than the number it was parsed to."""
    is_unparsed = pc.and_not(typed.is_null(), pc.is_in(cells, _MISSING_CELLS))
    if pa.types.is_timestamp(typed.type):
        return pc.or_(is_unparsed, pc.match_substring_regex(cells, _NANOSECONDS))
    if not is_number(typed.type):
        return is_unparsed
    is_lossy = pc.match_substring_regex(cells, _ANNOTATED_NUMBER)
    if (pc.max(pc.binary_length(cells)).as_py() or 0) > _FLOAT_DIGITS:
        is_long = pc.match_substring_regex(cells, _LONG_NUMBER)
        is_lossy = pc.or_(is_lossy, pc.and_(is_long, pc.not_equal(cells, cast_to_text(typed))))
    return pc.if_else(typed.is_null(), is_unparsed, is_lossy)


def _mirror_column(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return an invertible transform of `column` whose hash collides independently of its own.

    A scalar has at most 64 bits, so that another salt is enough.
    """
    dtype = column.type
    if is_sparse_vector(dtype):
        return from_csr_matrix(-to_csr_matrix(column))
    if is_vector(dtype):
        negated = to_arrow(-get_vectors(column, dtype.list_size).ravel())
        return pa.FixedSizeListArray.from_arrays(negated, dtype.list_size)
    if pa.types.is_primitive(dtype) or pa.types.is_null(dtype):
        return column
    return pc.utf8_reverse(cast_to_text(column))
