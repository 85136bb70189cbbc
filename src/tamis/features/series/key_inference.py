"""Which columns of a table in long format name its sensors, judged from its first rows."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints
from tamis.features.series import names
from tamis.features.series.key_index import combine_codes, encode_column
from tamis.features.series.names import matches_name
from tamis.features.series.times import is_time_of_day
from tamis.io.buffers import to_arrow
from tamis.io.values import get_quantities, is_number

_MAX_CANDIDATES, _MAX_KEY_COLUMNS = 8, 3  # At most 92 combinations are tried.
_STATE_VALUE = re.compile(
    r"(?i)ok|good|normal|healthy|none|on|off|up|down|true|false|yes|no|info|low|high|idle|running"
    r"|active|mon|tue|wed|thu|fri|sat|sun|[a-z]{3,6}day|jan|january|am|pm|day|night"
)


class KeyInference:
    """Tests the `available` columns of `rows` as keys. `times` is None without a time column."""

    def __init__(self, rows: pa.Table, times: Floats | None, available: list[str]) -> None:
        if times is not None:
            rows, times = rows.filter(to_arrow(~np.isnan(times))), times[~np.isnan(times)]
        self._rows, self._times = rows, times
        self._numeric = [name for name in available if is_number(rows[name].type)]
        candidates = sorted(filter(self._is_candidate, available), key=self._rank_column)
        self._codes = {
            name: encode_column(rows[name]) for name in candidates[: 4 * _MAX_CANDIDATES]
        }
        self._varying = [name for name, codes in self._codes.items() if codes.any()]

    def find_keys(self) -> list[str]:
        """Return the columns that distinguish several sensors in these rows."""
        keys = self._find_synchronized_keys() or self._find_unsynchronized_keys()
        if self._times is None and not keys:
            return []
        for name in self._varying:
            if name not in keys and self._names_sensor(name) and not self._determines(keys, name):
                keys.append(name)
        return keys

    def find_constant_labels(self) -> list[str]:
        """Return the columns with one value so far, which rows sorted by sensor would change."""
        return [
            name
            for name in self._codes
            if name not in self._varying
            and not self._describes_state(name)
            and self._rank_column(name) <= (0 if self._times is None else 2)
        ]

    def _is_candidate(self, name: str) -> bool:
        column = self._rows[name]
        is_excluded = any(
            matches_name(pattern, name)
            for pattern in (names.CALENDAR_PART, names.EVENT, names.ROW_NUMBER)
        )
        if is_excluded or column.null_count == len(column):
            return False
        if name in self._numeric:
            return not (get_quantities(self._rows, [name]) % 1 > 0).any()
        return pa.types.is_string(column.type) and not is_time_of_day(self._rows, name)

    def _rank_column(self, name: str) -> int:
        """Return 0 for a sensor's name, 1 for text, 2 for an id, 3 for a state, 4 for a number."""
        if matches_name(names.SENSOR, name):
            return 0
        if name in self._numeric:
            return 2 if matches_name(names.IDENTIFIER, name) else 4
        return 3 if self._describes_state(name) else 1

    def _describes_state(self, name: str) -> bool:
        if matches_name(names.SENSOR, name):
            return False
        first_value = self._rows[name].drop_null()[0].as_py()
        return matches_name(names.STATE, name) or bool(_STATE_VALUE.fullmatch(str(first_value)))

    def _names_sensor(self, name: str) -> bool:
        """Return whether the name is evidence enough. Integers called 'sensor' may be readings."""
        is_label = name not in self._numeric or matches_name(names.IDENTIFIER, name)
        return is_label and matches_name(names.SENSOR, name)

    def _may_be_id(self, name: str) -> bool:
        """Return False for plain integers that are unevenly spaced, as readings at one time are."""
        if self._rank_column(name) < 4:
            return True
        return len(np.unique(np.diff(np.unique(get_quantities(self._rows, [name]))))) == 1

    def _combine(self, keys: list[str]) -> Ints:
        return combine_codes([self._codes[name] for name in keys])

    def _determines(self, keys: list[str], name: str) -> bool:
        """Return whether `keys` recur, always with the same value of the column `name`."""
        if not keys:
            return False
        key_count = self._combine(keys).max() + 1
        is_recurring = 2 * key_count <= len(self._rows)
        return bool(is_recurring and self._combine([*keys, name]).max() + 1 == key_count)

    def _iterate_combinations(self) -> Iterator[list[str]]:
        """Yield sets of columns that leave a channel: those without plain numbers first."""
        columns = self._varying[:_MAX_CANDIDATES]
        sizes = range(1, _MAX_KEY_COLUMNS + 1)
        subsets = [list(keys) for size in sizes for keys in combinations(columns, size)]
        for keys in sorted(subsets, key=lambda keys: max(2, *map(self._rank_column, keys))):
            if not self._numeric or not set(self._numeric) <= set(keys):
                yield keys

    def _find_synchronized_keys(self) -> list[str]:
        """Return the fewest columns under which repeated times form a grid of times by keys."""
        if self._times is None or not len(self._times):
            return []
        time_codes = encode_column(to_arrow(self._times))
        row_count, time_count = len(time_codes), int(time_codes.max()) + 1
        if (repeat_count := row_count - time_count) < 0.1 * row_count:
            return []
        fallback: list[str] = []
        for keys in self._iterate_combinations():
            codes = self._combine(keys)
            if time_count == 1 and not self._may_be_id(keys[-1]):
                continue
            cell_count = int(combine_codes([time_codes, codes]).max()) + 1
            # Ids of events fill at most half of the grid, as they do not recur.
            if 2 * cell_count > time_count * (int(codes.max()) + 1):
                if fallback and self._rank_column(keys[-1]) > 2:
                    break
                if cell_count == row_count:
                    return keys
                if row_count - cell_count <= 0.1 * repeat_count:  # Some rows were sent twice.
                    fallback = fallback or keys
        return fallback

    def _find_unsynchronized_keys(self) -> list[str]:
        """Return the fewest columns under which each key's rows are more of a series than all."""
        times = np.arange(len(self._rows), dtype=float) if self._times is None else self._times
        steps = np.diff(times)
        is_even = _is_regular(steps, np.zeros(len(steps), np.int64))
        for keys in self._iterate_combinations():
            codes = self._combine(keys)
            order = np.argsort(codes, kind="stable")
            is_same_key = np.diff(codes[order]) == 0
            previous, current = order[:-1][is_same_key], order[1:][is_same_key]
            if 2 * len(current) < len(codes):
                continue
            own_steps = times[current] - times[previous]
            is_switch = np.diff(codes) != 0
            if np.mean(is_switch) < 0.3:  # Sorted by key: the time starts again with each one.
                direction = np.sign(np.median(own_steps))
                is_ordered = np.mean(own_steps * direction > 0) > 0.95
                is_key = is_ordered and np.mean(steps[is_switch] * direction < 0) > 0.5
            elif self._rank_column(keys[-1]) > 2:
                is_key = False
            elif is_even and np.median(np.abs(steps)) >= 86_400:
                is_key = False  # A label that cycles from day to day is part of the calendar.
            else:
                is_named = all(self._rank_column(name) == 0 for name in keys)
                is_cyclic = _is_regular(own_steps, codes[current])
                is_plausible = is_named or is_cyclic or not is_even
                is_key = (is_cyclic and (is_named or self._times is not None)) or (
                    is_plausible and self._separates_values(keys, previous, current)
                )
            if is_key:
                return keys
        return []

    def _separates_values(self, keys: list[str], previous: Ints, current: Ints) -> bool:
        """Return whether values change far less from `previous` to `current` than row by row."""
        channels = [name for name in self._numeric if name not in keys]
        values = get_quantities(self._rows, channels[:_MAX_CANDIDATES])
        with np.errstate(over="ignore", invalid="ignore"):
            own = np.nansum(np.abs(values[:, current] - values[:, previous]), axis=1) / len(current)
            overall = np.nansum(np.abs(np.diff(values)), axis=1) / values.shape[1]
        # A label made by cutting normal noise at its median gives 0.58, and at its terciles 0.41.
        return bool(((own > 0) & (own < 0.25 * overall)).sum() > 0.5 * np.count_nonzero(own))


def _is_regular(steps: Floats, codes: Ints) -> bool:
    """Return whether successive `steps` of one key mostly agree to within a quarter.

    Poisson arrivals do so in 14% of pairs, and a fair binary label on even rows in 34%.
    """
    is_pair = codes[1:] == codes[:-1]
    first, second = np.abs(steps[:-1][is_pair]), np.abs(steps[1:][is_pair])
    is_close = np.abs(first - second) < 0.25 * np.maximum(first, second)
    return len(is_close) >= 16 and bool(np.mean(is_close) > 0.85)
