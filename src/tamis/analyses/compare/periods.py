"""The two sides of a source that is split at a time."""

import math

from tamis.analyses.compare.sides import Side
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.time_split import TimeSplit
from tamis.engine.analysis import RunContext
from tamis.errors import FileError
from tamis.features.series.names import CALENDAR_PART, matches_name
from tamis.io.values import format_quantities

_SPLIT_ON = DiagnosticType("split_on", "Split on {names:list} at {time}.")
_ROWS_WITHOUT_TIME = DiagnosticType("rows_without_time", "Left out {count:noun=row} with no time.")


def format_boundary(split: TimeSplit) -> str:
    """Return the date, in UTC, or the number at which the rows are split."""
    assert split.boundary is not None
    time, value = split.boundary
    return format_quantities(True, value)[0] if time.is_dated else f"{value:.15g}"


def get_periods(
    split: TimeSplit, row_count: int, context: RunContext
) -> tuple[Side, Side, list[Diagnostic]]:
    """Return the periods before and from the boundary. Raise `FileError` if one has no rows."""
    assert split.boundary is not None
    time, text, (before, after) = split.boundary.time, format_boundary(split), split.sides
    column = time.columns[0]
    if math.isinf(split.min_time):
        raise FileError(context.source_name, f"column {column!r} has no time to split at")
    if not (before.row_count and after.row_count):
        first, last = format_quantities(time.is_dated, split.min_time, split.max_time)
        raise FileError(
            context.source_name,
            f"no row is {'at or after' if before.row_count else 'before'} split {text}; "
            f"column {column!r} runs from {first} to {last}",
        )
    diagnostics = [_SPLIT_ON(column=column, names=time.columns, time=text)]
    if untimed_count := row_count - before.row_count - after.row_count:
        diagnostics.append(_ROWS_WITHOUT_TIME(column=column, count=untimed_count))
    return Side(f"before {text}", before), Side(f"from {text}", after), diagnostics


def find_time_columns(split: TimeSplit) -> list[str]:
    """Return the columns that differ by construction: the time, and parts of it such as a month."""
    assert split.boundary is not None
    before, after = (side.columns for side in split.sides)
    restated = [
        name
        for name, column in before.items()
        if column.kind == after[name].kind == "number"
        and matches_name(CALENDAR_PART, name)
        and column.maximum <= after[name].minimum
    ]
    return list(dict.fromkeys([*split.boundary.time.columns, *restated]))
