"""Dicts of columns, and lists of rows."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tamis.errors import InputError
from tamis.io.buffers import to_string_array
from tamis.io.formats.arrow import split_arrow_batches
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.memory import MemorySource

_FILE_SUFFIX = re.compile(r"\.[A-Za-z*]\w{0,7}$|[/*]$")
_PROBE_COUNT = 100


class PythonSource(MemorySource):
    """A mapping from names to columns, or a list of mappings from names to cells."""

    @staticmethod
    def accepts(data: Any) -> bool:
        is_sequence = isinstance(data, list | tuple) and len(data) > 0
        return isinstance(data[0] if is_sequence else data, Mapping)

    def _read_data(self) -> Iterator[RawBatch]:
        if isinstance(data := self._data, Mapping):
            return read_columns(data.items())
        names = dict.fromkeys(key for row in data for key in row)
        return read_columns((name, [row.get(name) for row in data]) for name in names)


def is_text_list(data: Any) -> bool:
    """Return whether `data` is a list of texts, and not of paths.

    Most of its first strings have several words and no file suffix, and none of those is a file.
    """
    if not isinstance(data, list | tuple):
        return False
    values = [value for value in data[:_PROBE_COUNT] if value is not None]
    if not all(isinstance(value, str) for value in values):
        return False
    phrases = [value for value in values if " " in value and not _FILE_SUFFIX.search(value)]
    return 2 * len(phrases) > len(values) and not any(map(os.path.exists, phrases))


def read_columns(columns: Iterable[tuple[Any, Any]]) -> Iterator[RawBatch]:
    """Yield the rows of `columns`, which are pairs of a name and array-like values."""
    named = [(str(name), convert_column(values)) for name, values in columns]
    if len({len(values) for _, values in named}) > 1:
        raise InputError("the columns differ in length; give each the same number of cells")
    table = pa.Table.from_arrays([values for _, values in named], [name for name, _ in named])
    return split_arrow_batches([table], len(table))


def convert_column(values: Any) -> pa.Array:
    """Return array-like `values` as an Arrow array, which holds strings if their types differ."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str) or not np.iterable(values):
        raise InputError(f"a column is the single value {values!r}; give a list for each")
    column: Any = values
    dtype_class = type(getattr(column, "dtype", None)).__name__
    if dtype_class == "PeriodDtype":
        column = column.array.to_timestamp()
    elif dtype_class == "SparseDtype":
        column = np.asarray(column)
    elif isinstance(column, np.ndarray) and column.ndim == 2:
        column = list(column)
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed types are inferred from their text.
        return to_string_array([None if value is None else str(value) for value in column])
