"""Counters: channels that only rise, but for resets, and are scored by their rate."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats

# With fewer rises, or rarer ones, a channel is a step function.
_MIN_RISE_COUNT, _MAX_STEPS_PER_RISE = 16, 50
# A glitch is a fall that is no reset. Noise on a trend gives more, and a short cycle more resets.
_RISES_PER_RESET, _RISES_PER_GLITCH = 8, 500
_MAX_LAG_RATIO = 8
_MIN_OSCILLATIONS = 8  # More sign changes than one stall and one burst give.
_MIN_SAWTOOTH_RESETS = 3  # With fewer, a constant rate is a counter too, such as an uptime.
_PREFIX_STEPS = 4_096  # Most channels fall so often in these that the rest need not be read.


class RateSeries(NamedTuple):
    """`values`, time by channel, in which the channels `counters` are increases per step."""

    values: NDArray[Any]
    counters: tuple[int, ...]


def convert_counters(values: NDArray[Any], positions: Floats | None = None) -> RateSeries:
    """Replace each counter by its rate. `positions` are the steps' times, in usual intervals."""
    rates = {
        channel: rate
        for channel, column in enumerate(values.T)
        if (rate := _compute_rate(column, positions)) is not None
    }
    if rates:
        values = values.astype(float)
        for channel, rate in rates.items():
            values[:, channel] = rate
    return RateSeries(values, tuple(rates))


def _compute_rate(column: NDArray[Any], positions: Floats | None) -> Floats | None:
    """Return the increase per step, NaN in gaps, or None if `column` is no counter."""
    prefix = column[:_PREFIX_STEPS]
    if _RISES_PER_RESET * np.count_nonzero(prefix[1:] < prefix[:-1]) > len(prefix):
        return None
    known = np.flatnonzero(np.isfinite(column))
    readings = column[known].astype(float)
    if len(known) <= _MIN_RISE_COUNT or readings.min() < 0:
        return None
    increases = np.diff(readings)
    rise_count = int(np.count_nonzero(increases > 0))
    if rise_count < max(_MIN_RISE_COUNT, len(increases) / _MAX_STEPS_PER_RISE):
        return None
    is_reset = _find_resets(readings, increases)
    reset_count = np.count_nonzero(is_reset)
    glitch_count = np.count_nonzero(increases < 0) - reset_count
    if _RISES_PER_RESET * reset_count + _RISES_PER_GLITCH * glitch_count > rise_count:
        return None
    # Timestamps may have jitter that the readings lack, so the better fit tells the true spacing.
    increases = increases[~is_reset]
    spacings = [np.diff(known)] + ([] if positions is None else [np.diff(positions[known])])
    spacing = min((each[~is_reset] for each in spacings), key=partial(_measure_bends, increases))
    rates, lag = increases / spacing, -(-len(increases) // rise_count)
    has_rare_resets = 0 < reset_count < _MIN_SAWTOOTH_RESETS
    if not (has_rare_resets or _accumulates_noise(increases, spacing, lag)):
        return None
    result = np.full(len(column), np.nan)
    # The first reading and a reset have no increase of their own, and take their neighbors'.
    result[known] = np.interp(known, known[1:][~is_reset], rates)
    return result


def _find_resets(readings: Floats, increases: Floats) -> NDArray[np.bool_]:
    """Return which `increases` are falls to about zero that the next reading does not undo."""
    before, after = readings[:-1], readings[1:]
    large_increase = np.quantile(increases[increases > 0], 0.99, method="lower")
    is_reset = (increases < 0) & (after <= np.maximum(0.1 * before, 2 * large_increase))
    is_reset[:-1] &= (after[1:] < before[:-1]) | (before[:-1] <= 2 * large_increase)
    return is_reset


def _measure_bends(increases: Floats, spacing: NDArray[Any]) -> float:
    """Return the summed distance of each reading from the line between its neighbors."""
    shares = spacing[:-1] / (spacing[:-1] + spacing[1:])
    return float(np.abs(increases[:-1] - shares * (increases[:-1] + increases[1:])).sum())


def _accumulates_noise(increases: Floats, spacing: NDArray[Any], lag: int) -> bool:
    """Return whether the sum of `increases` wanders, by a variance ratio (Lo and MacKinlay, 1988).

    If the `lag` grows m times, third differences stay as they are for noise or rounding around a
    trend, grow by m^0.5 for a counter, by m^1.5 where it stalls, and by m^3 for a smooth curve.
    """
    m = min(_MAX_LAG_RATIO, max(3, len(increases) // (24 * lag)))  # A long lag needs many steps.
    if len(increases) < 6 * m * lag:
        return False
    is_integral, increases = not (increases % 1).any(), increases / np.abs(increases).max()
    positions = np.cumsum(spacing)
    even_positions = np.linspace(positions[0], positions[-1], len(positions))
    total = np.interp(even_positions, positions, np.cumsum(increases))
    short, long = (
        total[3 * k :] - 3 * total[2 * k : -k] + 3 * total[k : -2 * k] - total[: -3 * k]
        for k in (lag, m * lag)
    )
    differences = np.diff(np.unique(np.r_[0, increases]))
    resolution = differences[differences > 1e-6].min(initial=1)
    if not is_integral:  # Rounded times and averaged rows blur the grid of fractional values.
        resolution = max(resolution, 0.01 * np.quantile(increases, 0.9))
    # Rounding moves a third difference by at most four times the resolution.
    if not len(bends := long[np.abs(long) > 4.01 * resolution]):
        return False
    ratio = np.sqrt(np.sum(long**2) / np.sum(short**2))
    if np.count_nonzero(np.diff(bends > 0)) >= _MIN_OSCILLATIONS:  # The rate has noise or a season.
        return bool(ratio > m**0.25)
    # A few bends in a fractional value that never stalls are those of a piecewise linear trend.
    is_noisy = np.median(np.abs(short)) > 2.5 * resolution  # Rounding a line gives 2.
    return bool((is_integral or is_noisy or not np.diff(total).all()) and m**0.25 < ratio < m**2.25)
