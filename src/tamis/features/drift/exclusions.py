"""The columns whose values are not compared, since they differ by construction or by request."""

import copy
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.config import FeatureConfig
from tamis.features.roles import infer_roles
from tamis.features.statistics import TableStatistics
from tamis.io.column_names import find_columns
from tamis.io.embedding_columns import find_text_columns
from tamis.io.values import get_quantities

_TIME_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:year|quarter|month|week|day|date|period|timestamp|ts|epoch|yyyymm)$|_at$)"
    r"|[a-z](?:Year|Month|Week|Date|Timestamp|At)$|(?i:^time$)"
)
_CALENDAR_NAME = re.compile(r"(?i)year|quarter|month|week|(week)?day|day[ _]?of[ _]?\w+")
_MIN_ENCODED_DATE = 19_000_101  # As YYYYMMDD. Unix times are larger.
_MIN_ORDERED_ROWS = 10  # Fewer values are often in order by chance.
_MIN_LATER_ROWS = (
    5  # So many of the latest rows lie on a given one of two equal sides 1 time in 32.
)


def find_exclusions(
    sides: Sequence[TableStatistics], samples: Sequence[pa.Table]
) -> dict[str, str]:
    """Map columns to "ignored", "identifier", "free text", "time" or "other"."""
    names = [*(sides[0].columns | sides[1].columns)]
    requested = {
        name for side in sides for name in find_columns(side.config.columns, names, "columns")
    }
    ignored = {name for side in sides for name in find_columns(side.config.ignore, names, "ignore")}
    roles = []
    for side in sorted(sides, key=lambda side: -side.row_count):
        side = copy.copy(side)
        columns = tuple(name for name in side.columns if name in requested)
        side.config = FeatureConfig(columns)
        roles.append(infer_roles(side))
    exclusions = {}
    text_columns = find_text_columns(samples[0].column_names)
    for name in (name for name in names if name not in text_columns):
        role, *other_roles = [each[name] for each in roles if name in each]
        if role == "empty" and other_roles:
            role = other_roles[0]
        if name in ignored or (requested and name not in requested) or role == "ignored":
            exclusions[name] = "ignored"
        elif role in ("identifier", "free text", "other"):
            if "category" not in other_roles:
                exclusions[name] = role
        elif (
            name not in requested
            and other_roles
            and _is_time_axis(name, [side.columns[name] for side in sides], samples)
        ):
            exclusions[name] = "time"
    if "time" in exclusions.values():  # Two periods cover different parts of the calendar.
        for name in filter(_CALENDAR_NAME.fullmatch, names):
            if name not in requested:
                exclusions.setdefault(name, "time")
    return exclusions


def _is_time_axis(name: str, columns: list[ColumnStatistics], samples: Sequence[pa.Table]) -> bool:
    """Return whether the column tells when a row was recorded, so that one side is the later."""
    first, second = columns
    if first.kind != second.kind:
        return False
    has_time_name = bool(_TIME_NAME.search(name))
    if first.kind == "label":
        return has_time_name and first.label_counts.keys().isdisjoint(second.label_counts)
    if first.kind not in ("number", "date"):
        return False
    is_disjoint = first.maximum <= second.minimum or second.maximum <= first.minimum
    is_date = first.kind == "date" or (has_time_name and first.minimum >= _MIN_ENCODED_DATE)
    if not (is_disjoint or is_date):
        return False
    values = [get_quantities(sample, [name])[0] for sample in samples]
    if is_date:
        later_count = (values[1] > first.maximum).sum() + (values[0] > second.maximum).sum()
        return is_disjoint or later_count >= _MIN_LATER_ROWS
    # A clock or a counter rises through the first side, and goes on rising through the second.
    steps = np.diff(np.concatenate(values))
    is_rising = not (steps < 0).any() and (steps > 0).sum() >= _MIN_ORDERED_ROWS
    return (has_time_name and first.minimum != second.maximum) or bool(is_rising)
