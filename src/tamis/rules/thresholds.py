"""The number or date with the fewest digits in an interval, and its text."""

import math

import numpy as np

_DATE_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")
_MAX_DIGITS = 17  # Identifies any float64.


def find_round_number(low: float, high: float, dtype: type = float) -> float:
    """Return the number in (`low`, `high`] that is a multiple of the largest 10**e or 5 * 10**e.

    Ties go to the multiple nearest to the midpoint. The number is compared as a `dtype`.
    """
    midpoint = low / 2 + high / 2
    largest = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for exponent in range(min(largest, 307), max(largest - _MAX_DIGITS, -307), -1):
        for factor in (10, 5):
            nearest = round(midpoint / (factor * 10.0 ** (exponent - 1)))
            for multiple in (nearest, nearest + 1):  # The interval is open below.
                number = float(f"{multiple * factor}e{exponent - 1}")
                if low < float(dtype(number)) <= high:
                    return number
    return high


def find_round_date(low: float, high: float) -> float:
    """Return the start of the longest calendar unit in (`low`, `high`], in Unix microseconds."""
    midpoint = np.datetime64(int(low / 2 + high / 2), "us")
    for unit in _DATE_UNITS:
        start = midpoint.astype(f"M8[{unit}]")
        for candidate in (start, start + 1):
            if low < (date := float(candidate.astype("M8[us]").astype(np.int64))) <= high:
                return date
    return high


def format_number(number: float) -> str:
    """Return the shortest text that parses to `number`."""
    return repr(float(number) + 0.0).removesuffix(".0")


def format_date(microseconds: float, is_utc: bool) -> str:
    """Return a Unix time in ISO 8601, without trailing zero fields."""
    date = np.datetime64(int(microseconds), "us")
    text = str(np.datetime_as_string(date, unit="auto"))
    return text + ("" if "T" in text else "T00:00") + "Z" if is_utc else text
