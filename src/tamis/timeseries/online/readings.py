"""What the raw readings of a sensor show: counting, repetition, absence and resolution."""

from typing import Any

import numpy as np

from tamis.compute.compiling import jit_inline

_MIN_RISE_COUNT = 8
_RISES_PER_FALL = 16  # A counter may be reset this often.
_MIN_CHANGE_COUNT, _MIN_READING_COUNT = 8, 32  # before a sensor can be stuck, or empty
_MAX_DECIMALS = 6
# Runs of equal or missing values have an exponential tail, so their unit is this many mean runs.
# Five units, the least that raises an alert, then have a probability of about e^-20.
_RUN_UNIT = 4.0

READINGS = np.dtype(
    [
        ("count", "f8"),
        ("previous_reading", "f8"),
        ("rise_count", "f8"),
        ("fall_count", "f8"),
        ("is_counter", "?"),
        ("previous_value", "f8"),
        ("resolution", "f8"),  # the smallest change so far
        ("value_count", "f8"),
        ("change_count", "f8"),
        ("equal_run", "f8"),
        ("empty_run", "f8"),
        ("empty_count", "f8"),  # in runs that have ended
    ],
    align=True,
)


@jit_inline
def convert_reading(readings: Any, reading: float, step_count: float) -> tuple[float, bool]:
    """Return the value to score, NaN at a counter's reset, and whether its meaning has changed.

    The value of a counter is its increase for each of the `step_count` steps since the last row.
    """
    increase = reading - readings.previous_reading if readings.count else 0.0
    step_count += readings.empty_run
    readings.empty_count += readings.empty_run
    readings.count, readings.previous_reading, readings.empty_run = readings.count + 1, reading, 0.0
    readings.rise_count += increase > 0
    readings.fall_count += increase < 0 or reading < 0
    is_counter = readings.rise_count >= _MIN_RISE_COUNT + _RISES_PER_FALL * readings.fall_count
    has_changed, readings.is_counter = is_counter != readings.is_counter, is_counter
    if has_changed:
        readings.resolution = readings.value_count = readings.change_count = 0.0
    if not is_counter:
        return reading, has_changed
    return (increase / step_count if increase >= 0 else np.nan), has_changed


@jit_inline
def get_resolution(readings: Any, value: float) -> float:
    """Return the smallest change so far or, if `value` is the first, its last decimal place."""
    if readings.resolution or not readings.value_count or value == readings.previous_value:
        return readings.resolution
    change = abs(value - readings.previous_value)
    for decimals in range(_MAX_DECIMALS + 1):
        unit_count = change * 10.0**decimals
        if abs(unit_count - np.rint(unit_count)) < 1e-6 * unit_count:
            return 10.0**-decimals
    return 0.0


@jit_inline
def measure_empty_run(readings: Any) -> float:
    """Return the statistic of the current run of missing values."""
    if readings.count < _MIN_READING_COUNT:
        return 0.0
    return readings.empty_run / (1 + _RUN_UNIT * readings.empty_count / readings.count)


@jit_inline
def update_equal_run(readings: Any, value: float) -> float:
    """Record `value`, and return the statistic of the run of equal values that it ends."""
    change = abs(value - readings.previous_value) if readings.value_count else 0.0
    readings.previous_value, readings.value_count = value, readings.value_count + 1
    if change:
        readings.resolution = min(readings.resolution, change) if readings.resolution else change
        readings.change_count, readings.equal_run = readings.change_count + 1, 0.0
        return 0.0
    readings.equal_run += 1
    if readings.change_count < _MIN_CHANGE_COUNT:
        return 0.0
    mean_run = (readings.value_count - readings.equal_run) / readings.change_count
    return readings.equal_run / (_RUN_UNIT * mean_run)
