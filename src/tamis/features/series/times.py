"""The time of a series: which columns may hold it, and their conversion to numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.features.series import names
from tamis.features.series.names import matches_name
from tamis.io.buffers import to_float_array
from tamis.io.column_names import find_columns
from tamis.io.inference.dates import DateStyle, parse_dates
from tamis.io.values import get_quantities, is_number, is_quantity

EPOCH_TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: How a number denotes a time: as itself, as a Unix time in some unit, or as a date's digits.
TIME_UNITS = ("number", *EPOCH_TICKS, "yyyymmdd")
_DAY = 86_400
# Unix seconds: 1980 to 2100 for a column named like a time, 2001 to 2039 for any other.
_NAMED_EPOCH_RANGE, _UNNAMED_EPOCH_RANGE = (3.15e8, 4.1e9), (1e9, 2.2e9)
# Rewrites '18.00.00', '18h00' and '6 p.m.' as the date parser takes a time of day.
_CLOCK_REWRITES = (
    (r"(?i)([ap])\.m\.?", r"\1m"),
    (r"^\s*(\d\d?)\.(\d\d)\.(\d\d)", r"\1:\2:\3"),
    (r"^\s*(\d\d?)h(\d\d)", r"\1:\2"),
    (r"(?i)^\s*(\d\d?) ?([ap]m)", r"\1:00 \2"),
    (r"^[^:]*$", "?"),  # ISO 8601 would take a label such as '07' for an hour.
    (r"^\s*(.*?)\s*$", r"1970-01-01 \1"),
)


class TimeColumns(NamedTuple):
    """No column, one, or a date and a time of day. `unit` applies if the first holds numbers.

    A time that `needs_keys` repeats so much that it is plausible only in long format.
    """

    columns: tuple[str, ...] = ()
    unit: str = "number"
    is_dated: bool = False
    needs_keys: bool = False


def read_times(rows: pa.Table, columns: tuple[str, ...], unit: str) -> Floats | None:
    """Return each row's time, NaN where it is missing, or None without `columns`."""
    if not columns:
        return None
    times = get_quantities(rows, columns[:1])[0]
    if unit != "number" and is_number(rows.schema.field(columns[0]).type):
        times = _convert_date_digits(times) if unit == "yyyymmdd" else times / EPOCH_TICKS[unit]
    return times + _read_time_of_day(rows, columns[1]) if len(columns) > 1 else times


def parse_time_option(rows: pa.Table, time: str) -> TimeColumns:
    """Return the columns that the option `time` names. A date gets its time of day, if any."""
    columns = find_columns(time, rows.column_names, "time")
    first, *others = sorted(columns, key=lambda name: is_time_of_day(rows, name))
    if not others and not is_quantity(rows[first].type) and is_time_of_day(rows, first):
        for candidate in iterate_time_candidates(rows, []):
            if candidate.columns[1:] == (first,):
                return candidate
    if is_quantity(rows[first].type):
        found = _describe_column(rows, first, is_named=True)
        if not others:
            return _add_time_of_day(rows, found)
        if len(others) == 1 and found.is_dated and is_time_of_day(rows, others[0]):
            return found._replace(columns=(first, others[0]))
    raise InputError(
        "time must be one column of dates or numbers, or a date and a time of day, "
        f"and {time!r} is not"
    )


def iterate_time_candidates(rows: pa.Table, numeric: list[str]) -> Iterator[TimeColumns]:
    """Yield the plausible times among the timestamps and `numeric`, the most plausible first."""
    dates = [field.name for field in rows.schema if pa.types.is_timestamp(field.type)]
    dated = [_add_time_of_day(rows, TimeColumns((name,), is_dated=True)) for name in dates]
    counts = {each: len(np.unique(_read_known_times(rows, each))) for each in dated}
    yield from sorted((each for each in dated if counts[each] > 1), key=lambda t: -counts[t])
    ranks = {
        name: (not matches_name(names.TIMESTAMP, name), not matches_name(names.TIME, name))
        for name in numeric
    }
    ordered = sorted(numeric, key=ranks.__getitem__)
    # One time for all rows precedes an unnamed number, which may be the id of the sensors.
    constant = [each._replace(needs_keys=True) for each in dated if counts[each] == 1]
    yield from filter(None, (_judge_number(rows, n) for n in ordered if not all(ranks[n])))
    yield from constant
    unnamed = filter(None, (_judge_number(rows, n) for n in ordered if all(ranks[n])))
    yield from sorted(unnamed, key=lambda each: not each.is_dated)


def is_time_of_day(rows: pa.Table, name: str) -> bool:
    """Return whether a column holds times of day: typed, as text, or as hours by its name."""
    dtype = rows.schema.field(name).type
    if is_quantity(dtype):
        if is_number(dtype) and not matches_name(names.HOUR, name):
            return False
        # A spreadsheet stores a time of day as a timestamp on its first day, before 1970.
        values = get_quantities(rows, [name])[0]
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        return bool(0 <= low <= high <= 24 if is_number(dtype) else 0 < high - low < _DAY > high)
    if not pa.types.is_string(dtype):
        return pa.types.is_time(dtype)
    sample = rows.select([name]).drop_null().slice(0, 200)
    return len(sample) > 0 and bool(np.mean(np.isnan(_read_time_of_day(sample, name))) < 0.1)


def _read_time_of_day(rows: pa.Table, name: str) -> Floats:
    """Return seconds since midnight, less the UTC offset if the text has one."""
    column = rows[name]
    if is_quantity(column.type):
        values = get_quantities(rows, [name])[0]
        return values * 3600 if is_number(column.type) else values % _DAY
    if pa.types.is_time(column.type):
        return to_float_array(column.cast(pa.time64("ns")).cast(pa.int64())) / 1e9
    distinct = column.cast(pa.string()).combine_chunks().dictionary_encode()
    texts = distinct.dictionary
    for pattern, replacement in _CLOCK_REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
    microseconds = parse_dates(texts, DateStyle()).cast(pa.int64())
    return to_float_array(microseconds.take(distinct.indices)) / 1e6


def _read_known_times(rows: pa.Table, time: TimeColumns) -> Floats:
    times = read_times(rows, time.columns, time.unit)
    assert times is not None
    return times[~np.isnan(times)]


def _add_time_of_day(rows: pa.Table, time: TimeColumns) -> TimeColumns:
    """Join a column of whole days with the first time of day, preferring any to plain hours."""
    # Local midnight has a UTC offset, so whole days are those that are 23 hours or more apart.
    if not time.is_dated or (np.diff(np.unique(_read_known_times(rows, time))) < 82_800).any():
        return time
    others = [name for name in rows.column_names if name not in time.columns]
    for name in sorted(others, key=lambda name: is_number(rows.schema.field(name).type)):
        if is_time_of_day(rows, name):
            days = _read_known_times(rows, time)
            # One row a day beside, say, a time of sunrise is a daily series.
            if 2 * len(np.unique(days)) <= len(days):
                return time._replace(columns=(*time.columns, name))
    return time


def _convert_date_digits(digits: Floats) -> Floats:
    """Return Unix seconds for numbers such as 20240301, and NaN for those that are no date."""
    is_valid = (digits >= 19_000_101) & (digits <= 21_001_231) & (digits % 1 == 0)
    number = np.where(is_valid, digits, 0).astype(np.int64)
    month, day = number // 100 % 100, number % 100
    months = ((number // 10_000 - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    is_valid &= (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(is_valid, days.astype(np.int64) * float(_DAY), np.nan)


def _describe_column(rows: pa.Table, name: str, is_named: bool) -> TimeColumns:
    """Return one column as a time, with the unit that the range of its values suggests."""
    if not is_number(rows[name].type):
        return TimeColumns((name,), is_dated=True)
    if len(values := _read_known_times(rows, TimeColumns((name,)))):
        low, high = np.quantile(values, [0.05, 0.95])
        minimum, maximum = _NAMED_EPOCH_RANGE if is_named else _UNNAMED_EPOCH_RANGE
        for unit, ticks in EPOCH_TICKS.items():
            if minimum * ticks <= low and high <= maximum * ticks:
                return TimeColumns((name,), unit, True)
        if is_named and not np.isnan(_convert_date_digits(values)).any():
            return TimeColumns((name,), "yyyymmdd", True)
    return TimeColumns((name,))


def _judge_number(rows: pa.Table, name: str) -> TimeColumns | None:
    """Return a numeric column as a time, if its name, range and order make it one."""
    is_timestamp = matches_name(names.TIMESTAMP, name)
    is_named = is_timestamp or matches_name(names.TIME, name)
    time = _add_time_of_day(rows, _describe_column(rows, name, is_named))
    if not len(values := _read_known_times(rows, time)):
        return None
    steps = np.diff(values)
    if not len(steps := steps[steps != 0]):
        return time._replace(needs_keys=True) if is_named or time.is_dated else None
    median = np.median(steps)
    is_even = np.mean(np.abs(steps - median) <= 0.01 * abs(median)) >= 0.8
    is_monotonic = np.mean(steps * median > 0) >= 0.95
    if time.is_dated:
        is_counter = matches_name(names.COUNTER, name)
        return time if is_named or ((is_even or is_monotonic) and not is_counter) else None
    if 4 * len(steps) < len(rows):
        return time._replace(needs_keys=True) if is_named and is_monotonic else None
    return time if is_timestamp or is_even or (is_monotonic and is_named) else None
