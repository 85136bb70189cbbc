"""Parsing of dates and times."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.io.inference.literals import mask_values, parse_numbers

TIMESTAMP = pa.timestamp("us")
DATE_ORDERS = ("dmy", "mdy", "ymd")
DEFAULT_FIRST_YEAR = 1950
TIME_ZONE_PATTERN = r"(?i)\d:\d\d.*(Z|UTC|GMT|[-+]\d\d:?(\d\d)?)$"
SERIAL_DATE_PATTERN = r"^[2-6]\d{4}([.,]\d+)?$"  # The days of a spreadsheet, from 1954 to 2091.
_UNIX_EPOCH_SERIAL = 25_569

_MONTHS = to_string_array(
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH_NAME = (
    "(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:t|,? +| at )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_FIELDS = {"d": r"(?P<day>\d\d?)", "m": r"(?P<month>\d\d?)", "y": _YEAR}
_UNAMBIGUOUS_PATTERNS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_DAY}[-/. ]*{_MONTH_NAME}[-/, ]*{_YEAR}",
    rf"{_MONTH_NAME}[- ]{_DAY}[-, ]+{_YEAR}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
]


@dataclass(frozen=True)
class DateStyle:
    """One of `DATE_ORDERS`, and the first of the 100 years that two-digit years denote."""

    order: str = "dmy"
    first_year: int = DEFAULT_FIRST_YEAR


def parse_iso_dates(cells: pa.Array) -> pa.Array | None:
    """Return the timestamps in UTC, or None unless every cell is in ISO 8601."""
    for dtype in (TIMESTAMP, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            cells[:16].cast(dtype)  # Fail early: a cast visits every cell.
            return cells.cast(dtype).cast(TIMESTAMP)
    return None


def parse_dates(cells: pa.Array, style: DateStyle) -> pa.Array:
    """Return the timestamps, with null for each cell that is not a date."""
    if (values := parse_iso_dates(cells)) is not None:
        return values
    distinct = pc.dictionary_encode(cells)
    unparsed = pc.ascii_lower(distinct.dictionary)
    values = pa.nulls(len(unparsed), TIMESTAMP)
    ambiguous_pattern = r"(?:[-/]|\. ?)".join(_FIELDS[field] for field in style.order)
    for pattern in [ambiguous_pattern, *_UNAMBIGUOUS_PATTERNS]:
        parts = pc.extract_regex(unparsed, f"^{_WEEKDAY}{pattern}{_TIME}$")
        if parts.null_count < len(parts):
            values = pc.coalesce(values, _assemble_timestamps(parts, style.first_year))
            unparsed = mask_values(unparsed, values.is_null())
        if not values.null_count:
            break
    else:
        values = pc.coalesce(values, _parse_serial_dates(unparsed))
    return values.take(distinct.indices)


def parse_formatted_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """Return the timestamps that `strptime` parses with `date_format`, and null elsewhere."""
    distinct = pc.dictionary_encode(cells)
    micros = np.zeros(len(distinct.dictionary), np.int64)
    is_parsed = np.zeros(len(micros), np.int8)
    epoch, microsecond = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
    for index, cell in enumerate(distinct.dictionary.to_pylist()):
        with suppress(ValueError):
            timestamp = datetime.strptime(cell, date_format)
            micros[index] = (
                timestamp.replace(tzinfo=timestamp.tzinfo or UTC) - epoch
            ) // microsecond
            is_parsed[index] = 1
    values = mask_values(to_arrow(micros).cast(TIMESTAMP), to_arrow(is_parsed).cast(pa.bool_()))
    return values.take(distinct.indices)


def _parse_serial_dates(cells: pa.Array) -> pa.Array:
    cells = mask_values(cells, pc.match_substring_regex(cells, SERIAL_DATE_PATTERN))
    days = np.nan_to_num(to_float_array(parse_numbers(pc.replace_substring(cells, ",", "."), ".")))
    millis = np.rint((days - _UNIX_EPOCH_SERIAL) * 86_400_000).astype(np.int64)
    return mask_values(to_arrow(1000 * millis).cast(TIMESTAMP), cells.is_valid())


def _assemble_timestamps(parts: pa.StructArray, first_year: int) -> pa.Array:
    texts = dict(zip((field.name for field in parts.type), parts.flatten(), strict=True))

    def get_part(name: str, default: float = 0) -> np.ndarray:
        if name not in texts:
            return np.full(len(parts), default)
        present = mask_values(texts[name], pc.utf8_length(texts[name]).cast(pa.bool_()))
        values = pc.replace_substring(present, ",", ".").cast(pa.float64())
        return np.nan_to_num(to_float_array(values), nan=default)

    def has_prefix(name: str, prefix: str) -> np.ndarray:
        return to_float_array(pc.starts_with(texts[name], prefix)) == 1

    year, day, hour = get_part("year"), get_part("day", 1), get_part("hour")
    year = np.where(year < 100, first_year + (year - first_year) % 100, year)
    month = get_part("month")
    if "name" in texts:
        month = np.nan_to_num(to_float_array(pc.index_in(texts["name"], _MONTHS))) + 1
    hour = np.where(
        has_prefix("half", "a"), hour % 12, np.where(has_prefix("half", "p"), hour % 12 + 12, hour)
    )
    offset = get_part("zone") * 60 + np.where(has_prefix("zone", "-"), -1, 1) * get_part(
        "zone_minute"
    )
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype(np.int64)
    is_valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months) & (hour <= 24)
    seconds = (hour * 60 + get_part("minute") - offset) * 60 + get_part("second")
    micros = days.astype("M8[us]").astype(np.int64) + np.rint(seconds * 1e6).astype(np.int64)
    mask = pc.and_(to_arrow(is_valid.view(np.int8)).cast(pa.bool_()), parts.is_valid())
    return mask_values(to_arrow(micros).cast(TIMESTAMP), mask)
