"""Evidence for the field order and the century of numeric dates, such as 01/02/03."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import to_float_array
from tamis.io.inference.dates import DATE_ORDERS, DEFAULT_FIRST_YEAR, DateStyle, parse_dates

_MAX_REGULAR_STEP_RATIO = 5  # Business days have steps of one to four days.
_MAX_YEARS_AHEAD = 12


def parse_in_best_orders(cells: pa.Array) -> dict[str, pa.Array]:
    """Return the timestamps under each order that parses the most `cells`."""
    readings = {order: parse_dates(cells, DateStyle(order)) for order in DATE_ORDERS}
    invalid_counts = {order: values.null_count for order, values in readings.items()}
    fewest = min(invalid_counts["dmy"], invalid_counts["mdy"])
    # A mistyped day is a valid year, so "ymd" must parse clearly more cells to exclude the others.
    if invalid_counts["ymd"] < fewest - max(1, 0.02 * len(cells)):
        return {"ymd": readings["ymd"]}
    return {order: values for order, values in readings.items() if values.null_count <= fewest}


def find_regular_order(readings: dict[str, pa.Array]) -> str | None:
    """Return the order under which consecutive dates have regular steps, if only one does."""
    ratios = {order: _compute_step_ratio(values) for order, values in readings.items()}
    best, *others = sorted(ratios, key=ratios.__getitem__)
    is_unique = all(ratios[other] > 3 * ratios[best] for other in others)
    return best if is_unique and ratios[best] <= _MAX_REGULAR_STEP_RATIO else None


def infer_date_style(cells: pa.Array, order: str) -> DateStyle:
    """Return the style whose century keeps the two-digit years of `cells` in one range."""
    # Only two-digit years depend on `first_year`.
    years, shifted = (
        to_float_array(pc.year(parse_dates(cells, DateStyle(order, first_year))))
        for first_year in (1900, 2000)
    )
    years = np.unique(years[years < shifted])
    if not len(years):
        return DateStyle(order)
    current_year = date.today().year
    years = np.sort(current_year - (current_year - years) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    # The range starts after the largest gap, unless the years cover the whole century.
    index = int(gaps.argmax()) if gaps.max() > max(2 * gaps[0], 10) else 0
    first, last = years[index], years[index] + 100 - gaps[index]
    middle, latest_middle = (first + last) / 2, current_year + _MAX_YEARS_AHEAD
    shift = (latest_middle - middle) // 100 * 100
    return DateStyle(order, int(np.clip(DEFAULT_FIRST_YEAR, last + shift - 99, first + shift)))


def _compute_step_ratio(values: pa.Array) -> float:
    """Return the largest step between distinct days, in row order, over the median step."""
    days = pc.unique(values.drop_null().cast(pa.date32())).cast(pa.int32())
    steps = np.abs(np.diff(to_float_array(days)))
    return steps.max() / np.median(steps) if len(steps) > 3 else np.inf
