"""Typed columns as arrays, and their values as text again."""

import json
import math
from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.formatting import format_numbers
from tamis.io.buffers import copy_to_floats, to_arrow, to_float_array, to_string_array

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SECONDS_PER_DAY = 86_400
# A text column with at most this many labels becomes numbers or dates if later rows hold those.
MAX_PLACEHOLDER_LABELS = 12


def is_number(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is an integer, floating-point or decimal type."""
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def is_quantity(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a number or a timestamp."""
    return is_number(dtype) or pa.types.is_timestamp(dtype)


def is_label(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a string or a Boolean."""
    return pa.types.is_string(dtype) or pa.types.is_boolean(dtype)


def is_vector(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a fixed-size list of numbers."""
    return pa.types.is_fixed_size_list(dtype) and is_number(dtype.value_type)


def get_quantities(rows: pa.Table, names: Sequence[str]) -> NDArray[np.float64]:
    """Return one matrix row per name: timestamps as Unix seconds, NaN for non-finite values."""
    out = np.empty((len(names), len(rows)))
    for name, values in zip(names, out, strict=True):
        column = rows[name]
        if pa.types.is_timestamp(column.type):
            values[:] = (
                to_float_array(column.cast(pa.int64())) / _TICKS_PER_SECOND[column.type.unit]
            )
        elif is_number(column.type):
            copy_to_floats(column, values)
        else:
            values[:] = np.nan
    if (is_infinite := np.isinf(out)).any():
        out[is_infinite] = np.nan
    return out


def convert_to_seconds(durations: pa.Array) -> pa.Array:
    """Return Arrow `durations` as floating-point seconds."""
    ticks = durations.cast(pa.int64()).cast(pa.float64(), safe=False)
    return pc.divide(ticks, to_arrow(np.array([_TICKS_PER_SECOND[durations.type.unit]], float))[0])


def get_vectors(column: pa.ChunkedArray, width: int) -> NDArray[np.floating]:
    """Return a vector column as a matrix, with NaN for nulls."""
    if not is_vector(column.type) or column.type.list_size != width:
        return np.full((len(column), width), np.nan, np.float32)
    dtype = column.type.value_type
    out = np.empty((len(column), width), np.float32 if dtype == pa.float32() else np.float64)
    flat = [c.values.slice(c.offset * width, len(c) * width) for c in column.chunks]
    copy_to_floats(pa.chunked_array(flat, dtype), out.ravel())
    if column.null_count:
        out[to_float_array(column.is_null()) == 1] = np.nan
    return out


def format_quantities(is_moment: bool, *values: float) -> list[str]:
    """Format numbers or Unix seconds with enough precision to distinguish them."""
    if not is_moment or max(map(abs, values)) > 6e10:
        return format_numbers(*values)
    length = (
        10
        if max(values) - min(values) > 3 * _SECONDS_PER_DAY
        or not any(v % _SECONDS_PER_DAY for v in values)
        else 19
    )
    return [str(datetime(1970, 1, 1) + timedelta(seconds=v))[:length] for v in values]


def cast_to_text(column: pa.ChunkedArray) -> Any:
    """Cast any column to strings: nested values as JSON, binary values in base 64."""
    if pa.types.is_nested(column.type) or _is_binary(column.type):
        return to_string_array(
            [
                cell if isinstance(cell, str | None) else json.dumps(cell, ensure_ascii=False)
                for cell in to_json_values(column)
            ]
        )
    if isinstance(column.type, pa.BaseExtensionType):
        return to_string_array([None if cell is None else str(cell) for cell in column.to_pylist()])
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+(Z|[+-]\d+)?$", r"\1")
    return column.cast(pa.string())


def _is_binary(dtype: pa.DataType) -> bool:
    predicates = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary
    return any(predicate(dtype) for predicate in predicates)


def to_json_values(column: pa.ChunkedArray) -> list[Any]:
    """Return values that `json.dumps` accepts. NaN becomes None, and an infinity a string."""
    if pa.types.is_temporal(column.type):
        column = cast_to_text(column)
    return [_to_json_value(value) for value in column.to_pylist()]


def _to_json_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)
