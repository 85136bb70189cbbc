"""Dense ids for the keys of a table in long format."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Ints
from tamis.errors import InputError
from tamis.features.keys import GroupKey
from tamis.formatting import format_list
from tamis.io.arrays import expand_arrays
from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.serialization import State, StateReader, create_state

MAX_KEY_COUNT = 100_000
_MIN_DEDUPLICATED_ROWS = 64  # Fewer rows are looked up faster one by one.


class KeyIndex:
    """Numbers the distinct values of `key_columns` from 0, in order of first appearance.

    A key is a tuple of texts, with None for a missing cell, so 7, 7.0 and "7" are one key.
    Without `key_columns`, every row has the id 0.
    """

    def __init__(self, key_columns: Sequence[str]) -> None:
        self.key_columns = tuple(key_columns)
        self._keys: list[GroupKey] = []
        self._ids: dict[tuple[Any, ...], int] = {}  # By key, and by the typed values seen for it.

    def __len__(self) -> int:
        return len(self._keys)

    def encode(self, rows: pa.Table) -> Ints:
        """Return the id of each row. Raises `InputError` beyond `MAX_KEY_COUNT` keys."""
        if not self.key_columns:
            return self.encode_keys([()])[:1].repeat(len(rows))
        rows = expand_arrays(rows)
        columns = [rows[name] for name in self.key_columns]
        if len(rows) < _MIN_DEDUPLICATED_ROWS:
            return self.encode_keys(list(zip(*(c.to_pylist() for c in columns), strict=True)))
        codes = combine_codes([encode_column(column) for column in columns])
        first_rows = to_arrow(np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)))
        values = (column.take(first_rows).to_pylist() for column in columns)
        return self.encode_keys(list(zip(*values, strict=True)))[codes]

    def encode_keys(self, keys: Sequence[tuple[Any, ...]]) -> Ints:
        """Return the id of each tuple of values, which has one for each key column."""
        ids = list(map(self._ids.get, keys))
        if None in ids:
            ids = list(map(self._add_key, keys))
        return np.array(ids, np.int64)

    def get_key(self, key_id: int) -> GroupKey:
        """Return the text of each key column."""
        return self._keys[key_id]

    def get_label(self, key_id: int) -> str:
        """Return the key as one text, such as 'web1/cpu'."""
        return "/".join("(missing)" if part is None else part for part in self._keys[key_id])

    def to_state(self) -> State:
        """Return the state, with the keys as a table of texts."""
        columns = {
            name: to_string_array([key[index] for key in self._keys])
            for index, name in enumerate(self.key_columns)
        }
        return create_state("key_index", 1, keys=pa.table(columns), key_count=len(self))

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("key_index")
        table = reader.get_value("keys", pa.Table)
        key_count = reader.get_int("key_count", maximum=MAX_KEY_COUNT)
        is_valid = all(map(pa.types.is_string, table.schema.types)) and len(table) <= key_count
        reader.require(is_valid, "keys", "is not a table of key_count texts")
        restored = cls(table.column_names)
        keys = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        restored.encode_keys(keys if table.num_columns else [()] * key_count)
        reader.require(len(restored) == key_count, "keys", "does not have key_count distinct rows")
        return restored

    def _add_key(self, values: tuple[Any, ...]) -> int:
        if (key_id := self._ids.get(values)) is not None:
            return key_id
        key = tuple(map(_format_value, values))
        if (key_id := self._ids.get(key)) is None:
            if len(self) == MAX_KEY_COUNT:
                raise InputError(
                    f"more than {MAX_KEY_COUNT:,} keys in {format_list(self.key_columns)}; "
                    "name columns with fewer values in per, or pass per='' for one series"
                )
            key_id = self._ids[key] = len(self)
            self._keys.append(key)
        if all(value == value for value in values):  # A NaN would add an entry on every call.
            self._ids[values] = key_id
        return key_id


def encode_column(column: pa.Array | pa.ChunkedArray) -> Ints:
    """Return dense codes in order of first appearance. Null has a code too."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return to_float_array(array.dictionary_encode("encode").indices).astype(np.int64)


def combine_codes(columns: Sequence[Ints]) -> Ints:
    """Return dense codes, in order of first appearance, for the tuples of such codes."""
    codes = columns[0]
    for other in columns[1:]:
        codes = encode_column(to_arrow(codes * (int(other.max(initial=0)) + 1) + other))
    return codes


def _format_value(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
