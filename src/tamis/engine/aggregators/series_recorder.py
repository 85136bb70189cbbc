"""The times, keys and values of a table that is a time series."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.errors import InputError
from tamis.features.series.key_groups import project_keys, settle_provisional_keys
from tamis.features.series_columns import (
    KeyIndex,
    SeriesLayout,
    infer_series_layout,
    resembles_series,
)
from tamis.formatting import format_list
from tamis.io.arrays import expand_arrays
from tamis.io.batch import RecordBatch
from tamis.io.values import is_quantity
from tamis.serialization import State, StateReader, create_state

_MAX_OPTIONAL_VALUES = 1 << 25
_MAX_OPTIONAL_KEYS = 1_000  # Scoring takes some milliseconds for each.


class Recording(NamedTuple):
    """Each row's `values` and time, NaN where missing, and its id in `keys` if there are keys.

    `schema` has the source's type of each column of `layout`.
    """

    layout: SeriesLayout
    schema: pa.Schema
    times: Floats | None
    values: Floats
    keys: KeyIndex
    key_ids: Ints | None


class SeriesRecorder(Aggregator):
    """Holds 8 bytes for each time and value and 4 for a key, so unlike other aggregators it grows.

    `time`, `columns` and `per` are inferred unless given. A recorder that `is_optional` gives up on
    a table that does not resemble a series, or that has over 33 million values or 1,000 keys.
    """

    type_name = "series_recorder"

    def __init__(
        self,
        time: str | None,
        columns: tuple[str, ...],
        is_optional: bool,
        per: tuple[str, ...] = (),
    ) -> None:
        self._time, self._columns, self._per, self._is_optional = time, columns, per, is_optional
        self._is_active = True
        self._layout: SeriesLayout | None = None
        self._schema, self._keys = pa.schema([]), KeyIndex(())
        # These grow in place.
        self._times, self._values, self._key_ids = bytearray(), bytearray(), bytearray()

    def inspect(self, rows: RecordBatch) -> None:
        if self._layout is not None or not self._is_active:
            return
        if self._is_optional and not resembles_series(rows.typed.schema):
            self._is_active = False
            return
        layout = infer_series_layout(rows.typed, self._time, self._columns, self._per)
        self._adopt_layout(layout, expand_arrays(rows.typed.slice(0, 1)).schema)

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        self.inspect(block.rows)
        if self._is_active and (layout := self._layout):
            rows = expand_arrays(block.rows.typed)
            if layout.key_columns:
                self._key_ids += self._keys.encode(rows).astype(np.int32).tobytes()
            if (times := layout.get_times(rows)) is not None:
                self._times += times.tobytes()
            self._values += layout.get_values(rows).tobytes()
            self._enforce_limit()

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        self._is_active &= other._is_active
        if self._is_active and other._layout is not None:
            if self._layout is None:
                self._adopt_layout(other._layout, other._schema)
            assert self._layout is not None
            self._layout = _merge_layouts(self._layout, other._layout)
            columns = self._layout.key_columns
            keys, own_ids = project_keys(self._keys, columns)
            theirs, their_ids = project_keys(other._keys, columns)
            their_ids = keys.encode_keys([*map(theirs.get_key, range(len(theirs)))])[their_ids]
            parts = own_ids[self._get_key_ids()], their_ids[other._get_key_ids()]
            self._key_ids = bytearray(
                np.concatenate(parts, dtype=np.int32).data if columns else b""
            )
            self._keys = keys
            self._times, self._values = self._times + other._times, self._values + other._values
        self._enforce_limit()

    def finalize(self, features: AdaptiveEncoder) -> Recording | None:
        """Return views of the recorded rows, or None if the recorder gave up."""
        if not self._is_active or (layout := self._layout) is None:
            return None
        values = np.frombuffer(self._values).reshape(-1, len(layout.channels))
        times = np.frombuffer(self._times) if layout.time_columns else None
        keys, key_ids = settle_provisional_keys(
            self._keys, self._get_key_ids(), times, layout.provisional_keys
        )
        layout = replace(layout, key_columns=keys.key_columns, provisional_keys=())
        return Recording(
            layout, self._schema, times, values, keys, key_ids if layout.key_columns else None
        )

    def to_state(self) -> State:
        return create_state(
            self.type_name,
            2,
            time=self._time,
            columns=list(self._columns),
            per=list(self._per),
            is_optional=self._is_optional,
            is_active=self._is_active,
            layout=self._layout and self._layout.to_state(),
            schema=self._layout and pa.Table.from_batches([], self._schema),
            keys=self._keys.to_state(),
            key_ids=self._get_key_ids().astype(np.int64),
            times=np.frombuffer(self._times),
            values=np.frombuffer(self._values),
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        version = reader.check_type(cls.type_name, 2)
        time, columns = reader.get_value("time", str | None), reader.get_list("columns", str)
        per = reader.get_list("per", str) if version > 1 else []
        restored = cls(time, tuple(columns), reader.get_bool("is_optional"), tuple(per))
        restored._is_active = reader.get_bool("is_active")
        if not restored._is_active or reader.is_null("schema"):
            reader.require(not (restored._is_active and row_count), "schema", "is missing")
            return restored
        schema = reader.get_value("schema", pa.Table).schema
        layout = _read_layout(reader, version, schema, time)
        restored._adopt_layout(layout, schema)
        time_count, value_count = (
            row_count * bool(layout.time_columns),
            row_count * len(layout.channels),
        )
        restored._times, restored._values = (
            bytearray(reader.get_array(name, "f", [length], allow_nan=True).astype(float).data)
            for name, length in [("times", time_count), ("values", value_count)]
        )
        if layout.key_columns:
            keys = restored._keys = KeyIndex.from_state(reader.get_child("keys"))
            reader.require(keys.key_columns == layout.key_columns, "keys", "has other columns")
            key_ids = reader.get_array("key_ids", "i", [row_count], 0, len(keys) - 1)
            restored._key_ids = bytearray(key_ids.astype(np.int32).data)
        return restored

    def _adopt_layout(self, layout: SeriesLayout, schema: pa.Schema) -> None:
        self._layout, self._keys = layout, KeyIndex(layout.key_columns)
        self._schema = pa.schema(map(schema.field, dict.fromkeys(_list_columns(layout))))

    def _get_key_ids(self) -> Ints:
        return np.frombuffer(self._key_ids, np.int32)

    def _enforce_limit(self) -> None:
        value_count = (len(self._times) + len(self._values)) // 8
        is_large = value_count > _MAX_OPTIONAL_VALUES or len(self._keys) > _MAX_OPTIONAL_KEYS
        self._is_active &= not (self._is_optional and is_large)
        if not self._is_active:
            self._times, self._values, self._key_ids = bytearray(), bytearray(), bytearray()
            self._keys = KeyIndex(())


def _list_columns(layout: SeriesLayout) -> list[str]:
    return [*layout.time_columns, *layout.key_columns, *layout.channels]


def _merge_layouts(ours: SeriesLayout, theirs: SeriesLayout) -> SeriesLayout:
    """Return the common layout. A provisional key that only one of them has is dropped."""
    keys = tuple(name for name in ours.key_columns if name in theirs.key_columns)
    provisional = tuple(name for name in ours.provisional_keys if name in theirs.provisional_keys)
    first, second = (
        replace(each, key_columns=keys, provisional_keys=provisional) for each in (ours, theirs)
    )
    has_all_keys = all(
        set(each.key_columns) <= {*keys, *each.provisional_keys} for each in (ours, theirs)
    )
    if first != second or not has_all_keys:
        raise InputError(
            f"cannot merge series of other columns ({format_list(_list_columns(ours))}; "
            f"{format_list(_list_columns(theirs))}); name them with time, per and column"
        )
    return first


def _read_layout(
    reader: StateReader, version: int, schema: pa.Schema, time: str | None
) -> SeriesLayout:
    """Return the stored layout. In version 1, `schema` is the time, if any, and the channels."""
    if version > 1:
        layout = SeriesLayout.from_state(reader.get_child("layout"))
    else:
        is_dated = time is not None and any(map(pa.types.is_timestamp, schema.types[:1]))
        times = () if time is None else (time,)
        layout = SeriesLayout(times, (), tuple(schema.names[len(times) :]), is_dated)
    types = dict(zip(schema.names, schema.types, strict=True))
    is_valid = (
        layout.channels
        and set(_list_columns(layout)) <= set(types)
        and all(is_quantity(types[name]) for name in (*layout.time_columns[:1], *layout.channels))
    )
    reader.require(is_valid, "schema", "does not list a time and numeric channels")
    if len(types) < len(schema):  # Version 1 repeated a time that was also named as a channel.
        reader.require(version == 1, "schema", "has duplicate column names")
    return layout
