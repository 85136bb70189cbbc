"""Groups of rows that share the values of some columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Ints
from tamis.features.config import find_columns
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_float_array
from tamis.io.values import cast_to_text
from tamis.options import ColumnNames

GroupKey = tuple[str | None, ...]

_UTC_OFFSET_PATTERN = (
    r"(?i)(?:\d:\d\d|\dt\d\d)[\d:.,]* ?(?:[ap]m)? ?(?:z|utc|gmt)?"
    r"(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?"
)


def compute_group_keys(
    rows: RecordBatch, columns: ColumnNames, parameter: str
) -> tuple[list[GroupKey], Ints]:
    """Return the distinct keys, and each row's index into them. Timestamps give their local day."""
    keys: list[GroupKey] = [()]
    key_indices = np.zeros(len(rows), np.intp)
    for name in find_columns(columns, rows.typed.column_names, parameter):
        column = rows.typed[name]
        if pa.types.is_timestamp(column.type):
            column = _to_local_times(column, rows.cells[name]).cast(pa.date32(), safe=False)
        encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
        values = cast_to_text(pa.chunked_array([encoded.dictionary])).to_pylist()
        pairs = key_indices * len(values) + to_float_array(encoded.indices).astype(np.intp)
        pairs, key_indices = np.unique(pairs, return_inverse=True)
        keys = [(*keys[pair // len(values)], values[pair % len(values)]) for pair in pairs.tolist()]
    return keys, key_indices


def _to_local_times(timestamps: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the times as written. Only `cells` keep the UTC offset of each timestamp in text."""
    if pa.types.is_timestamp(cells.type):
        return pc.local_timestamp(cells)
    parts = pc.extract_regex(cast_to_text(cells), _UTC_OFFSET_PATTERN).combine_chunks()
    if parts.null_count == len(parts):
        return pc.local_timestamp(timestamps)
    sign, hours, minutes = parts.flatten()
    hours, minutes = (
        to_float_array(pc.utf8_lpad(digits, 2, "0").cast(pa.float64()))
        for digits in (hours, minutes)
    )
    is_negative = to_float_array(pc.starts_with(sign, "-")) == 1
    seconds = np.nan_to_num(np.where(is_negative, -60, 60) * (60 * hours + minutes))
    offsets = to_arrow(seconds.astype(np.int64)).cast(pa.duration("s"))
    return pc.add(timestamps.cast(pa.timestamp(timestamps.type.unit)), offsets)
