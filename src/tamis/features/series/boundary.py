"""A time as a user types it, resolved against the time column of a table."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from tamis.errors import InputError
from tamis.features.series.times import (
    TimeColumns,
    iterate_time_candidates,
    parse_time_option,
    read_times,
)
from tamis.formatting import format_list
from tamis.io.buffers import to_arrow, to_string_array
from tamis.io.inference.dates import DateStyle, parse_dates, parse_formatted_dates
from tamis.io.values import format_quantities, get_quantities, is_number

_YEAR = re.compile(r"[12]\d{3}")
_ZONE_NAME = re.compile(r"(.*\d.*) ([A-Za-z]+(?:/[\w+-]+)+|[A-Z]{3})")


class TimeBoundary(NamedTuple):
    """A `value` on the scale that `read_times` gives for `time`."""

    time: TimeColumns
    value: float


def parse_boundary(text: str, date_format: str | None = None) -> tuple[float, bool]:
    """Return a number and False, or Unix seconds and True. A date without a time zone is in UTC."""
    text = " ".join(text.split())
    if date_format and not math.isnan(seconds := _parse_date(text, date_format)):
        return seconds, True
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number, False
    text, zone = _split_zone_name(text)
    readings = {_parse_date(text, DateStyle(order)) for order in ("dmy", "mdy")}
    values = sorted(value for value in readings if not math.isnan(value))
    if not values:
        raise InputError(
            "split must be a number or a time, such as 2024-03-01 or '2024-03-01 14:30+01:00', "
            f"not {text!r}"
        )
    if len(values) > 1:
        first, second = format_quantities(True, *values)
        raise InputError(f"split {text!r} can be {first} or {second}; write one of those")
    local_time = datetime(1970, 1, 1, tzinfo=zone or UTC) + timedelta(seconds=values[0])
    return local_time.timestamp(), True


def resolve_boundary(
    rows: pa.Table, value: float, is_date: bool, time_option: str | None
) -> TimeBoundary:
    """Return the time that `time_option` names or `rows` suggest, with a parsed boundary on it."""
    if time_option is not None:
        candidates = [parse_time_option(rows, time_option)]
    else:
        numeric = [field.name for field in rows.schema if is_number(field.type)]
        candidates = [*iterate_time_candidates(rows, numeric)]
    if not candidates:
        raise InputError(
            f"no time column to split at among {format_list(rows.column_names)}; "
            "name one with --time"
        )
    time = next((each for each in candidates if each.is_dated), candidates[0])
    if is_date and not time.is_dated:
        raise InputError(
            f"split is a date, but column {time.columns[0]!r} holds plain numbers; "
            "give a number, or name a column of dates with --time"
        )
    if time.is_dated and not is_date:
        value = _convert_number_to_seconds(value, time.columns[0])
    return TimeBoundary(time, value)


def _convert_number_to_seconds(number: float, column: str) -> float:
    """Return Unix seconds for a year, a date's digits, or a Unix time in any unit."""
    if _YEAR.fullmatch(text := f"{number:.15g}"):
        return datetime(int(text), 1, 1, tzinfo=UTC).timestamp()
    table = pa.table([to_arrow(np.array([number]))], ["time"])
    time = parse_time_option(table, "time")
    times = read_times(table, time.columns, time.unit)
    if times is None or not time.is_dated:
        raise InputError(
            f"split is the number {text}, but column {column!r} holds dates; "
            "give a date, or name a column of numbers with --time"
        )
    return float(times[0])


def _split_zone_name(text: str) -> tuple[str, ZoneInfo | None]:
    """Remove a trailing IANA time zone, such as Europe/Paris, and return it."""
    if match := _ZONE_NAME.fullmatch(text):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return match[1], ZoneInfo(match[2])
    return text, None


def _parse_date(text: str, style: DateStyle | str) -> float:
    """Return Unix seconds, or NaN. `style` may be a `strptime` format."""
    cells = to_string_array([text])
    if isinstance(style, str):
        dates = parse_formatted_dates(cells, style)
    else:
        dates = parse_dates(cells, style)
    return float(get_quantities(pa.table([dates], ["time"]), ["time"])[0, 0])
