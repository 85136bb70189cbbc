"""Daily, weekly and yearly profiles of one sensor: additive Holt-Winters smoothing over bins.

A season learns once for each bin that it passes. Its profile has weight only while it predicts
better than its rival: the daily profile for the weekly one, and otherwise no season. The yearly
profile learns what those two leave.
"""

import math
from typing import Any

import numpy as np

from tamis.compute.compiling import jit_inline

DAY_SECONDS = 86_400.0
PERIODS = DAY_SECONDS, 7 * DAY_SECONDS, 365.2425 * DAY_SECONDS
DAY, WEEK, YEAR = range(3)
_BIN_COUNTS = 48, 168, 52
_FIRST_BINS = 0, 48, 216
_MEMORY_CYCLES = 6
_HUBER_LIMIT = 3.0
# The share of the deviation that a profile leaves. Chance reaches 0.85 on a random walk and NAB.
_USEFUL_SHARE, _USELESS_SHARE = 0.5, 0.7
_PRIOR_ERROR_COUNT = 4  # so that the first few bins prove nothing

SEASON = np.dtype(
    [
        ("bin_number", "f8"),  # of the open bin, counted from 1970
        ("bin_sum", "f8"),
        ("rival_sum", "f8"),
        ("bin_count", "f8"),
        ("offset_sum", "f8"),
        ("offset", "f8"),  # the mean position of the steps within their bins, from 0 to 1
        ("closed_count", "f8"),
        ("forecast_count", "f8"),
        ("elapsed_bins", "f8"),
        ("base", "f8"),
        ("error", "f8"),  # the mean absolute error of a bin's forecast
        ("error_sum", "f8"),
        ("deviation_sum", "f8"),
        ("weight", "f8"),
        ("is_learned", "?"),  # whether the scales have restarted for it
    ],
    align=True,
)
PROFILE = np.dtype([("means", "f4", (sum(_BIN_COUNTS),)), ("visits", "u1", (sum(_BIN_COUNTS),))])


@jit_inline
def predict_season(season: Any, profile: Any, index: int, time: float) -> float:
    """Return the offset of season `index` at `time`, interpolated between bins."""
    if not season.weight:
        return 0.0
    position = time * (_BIN_COUNTS[index] / PERIODS[index]) - season.offset
    number = math.floor(position)
    left = _get_bin(index, number)
    right = left + 1 if left + 1 < _FIRST_BINS[index] + _BIN_COUNTS[index] else _FIRST_BINS[index]
    low = profile.means[left] if profile.visits[left] else profile.means[right]
    high = profile.means[right] if profile.visits[right] else low
    return season.weight * (low + (position - number) * (high - low))


@jit_inline
def advance_season(season: Any, profile: Any, index: int, time: float) -> None:
    """Close the open bin if `time` lies in another."""
    number = math.floor(time * _BIN_COUNTS[index] / PERIODS[index])
    if number != season.bin_number:
        if season.bin_count:
            _close_bin(season, profile, index, min(abs(number - season.bin_number), 4.0))
        season.bin_number = number


@jit_inline
def update_season(season: Any, index: int, time: float, value: float, rival: float) -> None:
    """Add `value`, and the offset that the `rival` predicts for it, to the open bin."""
    season.rival_sum += rival
    season.bin_sum += value
    season.offset_sum += time * _BIN_COUNTS[index] / PERIODS[index] - season.bin_number
    season.bin_count += 1


@jit_inline
def _get_bin(index: int, number: float) -> int:
    return _FIRST_BINS[index] + int(number) % _BIN_COUNTS[index]


@jit_inline
def _close_bin(season: Any, profile: Any, index: int, elapsed_bins: float) -> None:
    mean, bin_count = season.bin_sum / season.bin_count, _BIN_COUNTS[index]
    slot, first = _get_bin(index, season.bin_number), _FIRST_BINS[index]
    rival, season.rival_sum = season.rival_sum / season.bin_count, 0.0
    season.closed_count += 1
    rate = max(1 / season.closed_count, elapsed_bins / bin_count)
    season.offset += rate * (season.offset_sum / season.bin_count - season.offset)
    season.bin_sum = season.offset_sum = season.bin_count = 0.0
    if season.elapsed_bins < bin_count:  # In the first cycle, the base is the mean of all bins.
        change = (mean - season.base) / season.closed_count
        for other in range(first, first + bin_count):
            profile.means[other] -= change if profile.visits[other] else 0.0
        season.base += change
    season.elapsed_bins += elapsed_bins
    forecast, deviation, visits = profile.means[slot], mean - season.base, profile.visits[slot]
    error = deviation - forecast
    if visits:
        limit = _HUBER_LIMIT * season.error if visits > 1 else np.inf
        season.forecast_count += 1
        error_rate = max(rate, 1 / season.forecast_count)
        season.error += error_rate * (min(abs(error), 2 * limit + 1e-3 * abs(error)) - season.error)
        season.base += rate * error
        error = min(max(error, -limit), limit)
        season.error_sum += abs(error) - rate / 2 * season.error_sum
        season.deviation_sum += abs(forecast + error - rival) - rate / 2 * season.deviation_sum
        is_proven = season.deviation_sum > 0 and season.forecast_count > 2 * _PRIOR_ERROR_COUNT
        error_sum = season.error_sum + _PRIOR_ERROR_COUNT * season.error
        share = error_sum / season.deviation_sum if is_proven else 1.0
        weight = (_USELESS_SHARE - share) / (_USELESS_SHARE - _USEFUL_SHARE)
        season.weight += 0.25 * (min(max(weight, 0.0), 1.0) - season.weight)  # without a jump
        season.weight = season.weight if season.weight > 0.01 else 0.0
    profile.visits[slot] = min(visits + 1, _MEMORY_CYCLES)
    profile.means[slot] += error / profile.visits[slot]
