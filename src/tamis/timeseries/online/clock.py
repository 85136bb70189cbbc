"""The interval between the rows of each key, and keys that have fallen silent.

Silence is measured by the times of the other keys' rows, so a replay gives the same result. The
stream's own clock does not advance through an outage of all keys.
"""

import math
from typing import Any

import numpy as np

from tamis.compute.compiling import jit_inline

_MIN_ROW_COUNT = 16
_MEMORY_STEPS = 256
_SILENT_INTERVALS = 5
# Poisson arrivals have a mean absolute deviation of 0.74 intervals, so this is e^-27 for them.
_SILENT_DEVIATIONS = 30
_SILENT_GAPS = 2  # times the longest gap that the key has come back from

KEY = np.dtype(
    [
        ("row_count", "f8"),
        ("time", "f8"),
        ("clock", "f8"),  # the stream's clock at the last row
        ("interval", "f8"),
        ("interval_deviation", "f8"),
        ("longest_gap", "f8"),
        ("silence_count", "f8"),
        ("silence_id", "i8"),  # the open incident, or 0
    ]
)


@jit_inline
def advance_key(key: Any, time: float, clock: float) -> tuple[float, float]:
    """Record a row. Return the number of usual intervals since the last, and the stream's clock."""
    gap, step_count = time - key.time, 1.0
    if key.row_count and gap > 0:
        if key.interval:
            step_count = gap / key.interval
            gap = min(gap, 2 * key.interval + 4 * key.interval_deviation)
        clock = max(clock, key.clock + gap)
        if key.silence_id:
            key.silence_count += 1
        if not key.silence_id or key.silence_count > 2:  # The third silence is a habit.
            key.longest_gap = max(key.longest_gap, min(time - key.time, clock - key.clock))
        rate = max(1 / key.row_count, 1 / _MEMORY_STEPS) if key.interval else 1.0
        key.interval += rate * (gap - key.interval)
        key.interval_deviation += rate * (abs(gap - key.interval) - key.interval_deviation)
    key.row_count, key.time, key.clock = key.row_count + 1, time, clock
    # Whole steps leave the increases of a counter as they are, whatever the jitter.
    whole_count = math.floor(step_count + 0.5)
    is_whole = abs(step_count - whole_count) < 0.1 * whole_count
    return (float(whole_count) if is_whole else step_count), clock


@jit_inline
def is_silent(key: Any, time: float, clock: float) -> bool:
    """Return whether the next row of `key` is overdue at `time`."""
    if key.row_count < _MIN_ROW_COUNT or not key.interval:
        return False
    timeout = _SILENT_INTERVALS * key.interval + _SILENT_DEVIATIONS * key.interval_deviation
    return min(time - key.time, clock - key.clock) > max(timeout, _SILENT_GAPS * key.longest_gap)
