"""Which columns of a table are a series' time, keys and values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.features.config import FeatureConfig
from tamis.features.roles import infer_roles
from tamis.features.series import names
from tamis.features.series.key_index import MAX_KEY_COUNT, KeyIndex
from tamis.features.series.key_inference import KeyInference
from tamis.features.series.names import matches_name
from tamis.features.series.times import (
    TIME_UNITS,
    TimeColumns,
    iterate_time_candidates,
    parse_time_option,
    read_times,
)
from tamis.features.statistics import TableStatistics
from tamis.formatting import format_list
from tamis.io.arrays import expand_arrays, is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.column_names import find_columns, parse_names
from tamis.io.values import get_quantities, is_number, is_quantity
from tamis.options import ColumnNames
from tamis.serialization import State, StateReader, create_state

__all__ = ["MAX_KEY_COUNT", "KeyIndex", "SeriesLayout", "infer_series_layout", "resembles_series"]

_MAX_UNREQUESTED_CHANNELS = 8


@dataclass(frozen=True)
class SeriesLayout:
    """How the rows of a table form one series, or one for each key.

    Attributes
    ----------
    time_columns : tuple of str
        None, one, or a date and a time of day.
    is_dated : bool
        Whether times are seconds since 1970.
    time_unit : str
        One of `TIME_UNITS`, which applies if the first time column holds numbers.
    provisional_keys : tuple of str
        The `key_columns` that had one value in the first rows, as in a table sorted by sensor.
    """

    time_columns: tuple[str, ...]
    key_columns: tuple[str, ...]
    channels: tuple[str, ...]
    is_dated: bool
    time_unit: str = "number"
    provisional_keys: tuple[str, ...] = ()

    def get_times(self, rows: pa.Table) -> Floats | None:
        """Return each row's time, NaN where it is missing, or None without a time column."""
        if not self.time_columns:
            return None
        return read_times(expand_arrays(rows), self.time_columns, self.time_unit)

    def get_values(self, rows: pa.Table) -> Floats:
        """Return a matrix of rows by channels, with NaN for missing and infinite values."""
        return np.ascontiguousarray(get_quantities(expand_arrays(rows), self.channels).T)

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "series_layout",
            1,
            time_columns=list(self.time_columns),
            key_columns=list(self.key_columns),
            channels=list(self.channels),
            is_dated=self.is_dated,
            time_unit=self.time_unit,
            provisional_keys=list(self.provisional_keys),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("series_layout")
        times, keys, channels, provisional = (
            tuple(reader.get_list(name, str))
            for name in ("time_columns", "key_columns", "channels", "provisional_keys")
        )
        is_dated = reader.get_bool("is_dated")
        reader.require(is_dated <= len(times) <= 2, "time_columns", "has the wrong length")
        reader.require(channels, "channels", "is empty")
        reader.require(set(provisional) <= set(keys), "provisional_keys", "is not in key_columns")
        unit = reader.get_string("time_unit", TIME_UNITS)
        return cls(times, keys, channels, is_dated, unit, provisional)


def resembles_series(schema: pa.Schema) -> bool:
    """Return whether a table has a timestamp and a few numbers."""
    types = [*filter(is_quantity, schema.types)]
    has_timestamp = any(map(pa.types.is_timestamp, types))
    has_number = any(map(is_number, types))
    return has_timestamp and has_number and len(types) <= _MAX_UNREQUESTED_CHANNELS + 1


def infer_series_layout(
    rows: pa.Table, time: str | None = None, columns: ColumnNames = None, per: ColumnNames = None
) -> SeriesLayout:
    """Return the layout that the options name, and otherwise the one that `rows` suggest.

    `per=""` makes the table one series. Raises `InputError` if no column can be a channel.
    """
    has_names, rows = not is_array_schema(rows.schema), expand_arrays(rows)
    channels = list(dict.fromkeys(find_columns(columns, rows.column_names, "column")))
    for name in channels:
        if not is_number(rows[name].type):
            raise InputError(f"column {name!r} does not hold numbers; name one that does")
    named_keys = _parse_per_option(rows, per, channels) if has_names or parse_names(per) else []
    excluded = {*channels, *(named_keys or ())}
    available = [n for n in rows.column_names if n not in excluded and not n.startswith("tamis_")]
    numeric = [name for name in available if is_number(rows[name].type)]
    if time is not None:
        candidates = [parse_time_option(rows, time)]
        if shared := set(candidates[0].columns) & set(named_keys or ()):
            raise InputError(f"column {shared.pop()!r} is named in both time and per")
    else:
        has_spare_number = has_names and len(numeric) + len(channels) > 1
        unkeyed = rows.drop_columns(named_keys or [])
        candidates = [*iterate_time_candidates(unkeyed, numeric * has_spare_number), TimeColumns()]
    for found in candidates:
        times = read_times(rows, found.columns, found.unit)
        keys, provisional = named_keys or [], []
        if named_keys is None:
            others = [name for name in available if name not in found.columns]
            inference = KeyInference(rows, times, others)
            keys, provisional = inference.find_keys(), inference.find_constant_labels()
        if keys or not found.needs_keys:
            break
    if not channels:
        numeric = [name for name in numeric if name not in found.columns]
        if set(numeric) <= {*keys, *provisional}:
            keys, provisional = (
                [n for n in each if n not in numeric] for each in (keys, provisional)
            )
        channels = [name for name in numeric if name not in (*keys, *provisional)]
        if not channels:
            raise InputError(
                f"no column of numbers to follow in time, among {format_list(rows.column_names)}"
            )
        if has_names:
            channels = _select_measurements(rows, channels, times if found.is_dated else None)
    keys = named_keys or [name for name in rows.column_names if name in (*keys, *provisional)]
    return SeriesLayout(
        found.columns, tuple(keys), tuple(channels), found.is_dated, found.unit, tuple(provisional)
    )


def _parse_per_option(rows: pa.Table, per: ColumnNames, channels: list[str]) -> list[str] | None:
    """Return the key columns that `per` names, or None if they are to be inferred."""
    if not (entries := parse_names(per)):
        return None
    keys = list(dict.fromkeys(find_columns([*filter(None, entries)], rows.column_names, "per")))
    for name in keys:
        if name in channels:
            raise InputError(f"column {name!r} is named in both column and per")
        if pa.types.is_nested(rows[name].type):
            raise InputError(f"per must name columns of text or numbers, and {name!r} is not one")
    return keys


def _select_measurements(rows: pa.Table, channels: list[str], dates: Floats | None) -> list[str]:
    """Return `channels` without identifiers, row numbers and restatements of the time."""
    statistics = TableStatistics(FeatureConfig(), 0, len(rows))
    statistics.update(RecordBatch.from_table(rows.select(channels)), np.arange(len(rows)))
    excluded = {name for name, role in infer_roles(statistics).items() if role == "identifier"}
    calendar_parts = [name for name in channels if matches_name(names.CALENDAR_PART, name)]
    for name in channels:
        is_calendar = name in calendar_parts and (dates is not None or len(calendar_parts) > 1)
        if is_calendar or matches_name(names.ROW_NUMBER, name):
            values = get_quantities(rows, [name])[0]
            is_index = is_calendar or np.mean(values[1:] < values[:-1]) < 0.05
            if is_index and not (values % 1 > 0).any():
                excluded.add(name)
        elif dates is not None and _restates_dates(rows, name, dates):
            excluded.add(name)
    return [name for name in channels if name not in excluded] or channels


def _restates_dates(rows: pa.Table, name: str, dates: Floats) -> bool:
    """Return whether a numeric column denotes times within a day of `dates`."""
    rows, dates = rows.select([name]).slice(0, 64), dates[:64]
    time = parse_time_option(rows, name)
    times = read_times(rows, time.columns, time.unit)
    if times is None or not time.is_dated:
        return False
    return bool(np.mean(np.abs(times - dates) <= 86_400) > 0.9)
