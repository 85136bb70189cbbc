"""One sensor, which is a channel of a key: its views, each calibrated by its own tail."""

import math
from typing import Any, NamedTuple

import numpy as np

from tamis.anomaly.streaming_tail import (
    age_tail,
    fit_tail,
    get_record_limit,
    get_tail_limit,
    score_statistic,
    update_tail,
)
from tamis.compute import Floats
from tamis.compute.compiling import jit_inline
from tamis.timeseries.online.incidents import INCIDENT
from tamis.timeseries.online.readings import (
    READINGS,
    convert_reading,
    get_resolution,
    update_equal_run,
)
from tamis.timeseries.online.seasons import (
    DAY,
    PERIODS,
    PROFILE,
    WEEK,
    YEAR,
    advance_season,
    predict_season,
    update_season,
)
from tamis.timeseries.online.views import (
    CENTER,
    INNOVATION,
    SCALE,
    SETTLING_STEPS,
    SIGNED_VIEW_COUNT,
    STATISTIC,
    VALUE,
    VIEWS,
    clip_value,
    update_views,
)

# A signed view has an upper and a lower tail, at twice its index and the next. These have one.
STUCK_TAIL, EMPTY_TAIL, RELATION_TAIL = range(2 * SIGNED_VIEW_COUNT, 2 * SIGNED_VIEW_COUNT + 3)
TAIL_COUNT = RELATION_TAIL + 1
SEASON_COUNT = len(PERIODS)
WARM_UP_STEPS = 200
# A tail cannot be extrapolated to the stated rate from a few hundred steps and still find anything.
# So a young stream spends a bounded number of further alerts (Lan and DeMets 1983), at a rate that
# falls as 1 / rows between `_SPENDING_SPAN`. For each signed tail, that is as many as the
# stated rate gives in `_SPENDING_ROWS` rows, for each factor e. The values were chosen on NAB.
_SPENDING_ROWS, _SPENDING_SPAN = 90_000, (1500, 30_000)
_STEADY_SHARE = 0.5  # of the stated rate, which leaves room for those alerts
# The fewest and the most steps in a season. A longer one is slow enough for the level to follow.
_SEASON_STEPS = 4, 200_000
_SEASON_INPUT_LIMIT = 16.0  # standard deviations, so that a glitch cannot spoil a profile
_DOMINANT_SHARE = 0.25  # of the deviation, that a season leaves
MAX_SCORE = 99.0

SENSOR = np.dtype(
    [
        ("step_count", "f8"),
        ("tail_steps", "f8"),  # the steps that the tails stand for
        ("last_refresh", "f8"),
        ("min_threshold", "f8"),  # in standard deviations
        ("readings", READINGS),
        ("views", VIEWS),
        ("incident", INCIDENT),
        ("profile", PROFILE),
    ],
    align=True,
)


class Calibration(NamedTuple):
    """What thresholds depend on. `row_count` counts the rows of all keys."""

    false_alarm_rate: float
    channel_count: int
    half_life: float
    row_count: float


@jit_inline
def update_sensor(
    sensor: Any,
    seasons: Any,
    reading: float,
    time: float,
    key_steps: float,
    interval: float,
    out: Floats,
) -> tuple[float, float]:
    """Learn a reading. Return its value and its stuck statistic; `out` gets the signed views."""
    readings, views = sensor.readings, sensor.views
    value, has_changed = convert_reading(readings, reading, key_steps)
    if has_changed:
        _reset_levels(sensor, seasons)
    if math.isnan(value):
        out[:] = 0.0
        return value, 0.0
    daily = _predict_offset(sensor, seasons, DAY, time, interval)
    weekly = _predict_offset(sensor, seasons, WEEK, time, interval)
    weekly += (1 - seasons[WEEK].weight) * daily
    yearly = _predict_offset(sensor, seasons, YEAR, time, interval)
    update_views(views, value, weekly + yearly, get_resolution(readings, value), out)
    clipped = value
    if out[STATISTIC, VALUE] and out[SCALE, VALUE]:
        center, limit = out[CENTER, VALUE], _SEASON_INPUT_LIMIT * out[SCALE, VALUE]
        clipped = center + clip_value(value - center, limit)
    for index in range(SEASON_COUNT):
        if _has_season(index, time, interval):
            target, rival = clipped - weekly * (index == YEAR), daily * (index == WEEK)
            update_season(seasons[index], index, time, target, rival)
    return value, update_equal_run(readings, value)


@jit_inline
def _has_season(index: int, time: float, interval: float) -> bool:
    is_resolved = _SEASON_STEPS[0] * interval <= PERIODS[index] <= _SEASON_STEPS[1] * interval
    return is_resolved and not math.isnan(time)


@jit_inline
def _predict_offset(sensor: Any, seasons: Any, index: int, time: float, interval: float) -> float:
    if not _has_season(index, time, interval):
        return 0.0
    season = seasons[index]
    advance_season(season, sensor.profile, index, time)
    is_dominant = season.error_sum < _DOMINANT_SHARE * season.deviation_sum and season.weight > 0.9
    if is_dominant and not season.is_learned:  # Forget the deviations that the season explains.
        season.is_learned, sensor.views.age = True, min(sensor.views.age, 2 * SETTLING_STEPS)
    return predict_season(season, sensor.profile, index, time)


@jit_inline
def _reset_levels(sensor: Any, seasons: Any) -> None:
    sensor.views.age = sensor.views.run = 0.0
    sensor.profile.means[:] = 0.0
    sensor.profile.visits[:] = 0
    for season in seasons:
        season.bin_sum = season.bin_count = season.offset_sum = season.closed_count = 0.0
        season.rival_sum = season.elapsed_bins = 0.0
        season.error = season.error_sum = season.deviation_sum = 0.0
        season.weight, season.forecast_count, season.is_learned = 0.0, 0.0, False


@jit_inline
def get_threshold(sensor: Any, tail: Any, scale: float) -> float:
    """Return the value above which a statistic with this `tail` and `scale` is anomalous."""
    return max(tail.threshold, sensor.min_threshold * scale)


@jit_inline
def check_statistics(
    sensor: Any, tails: Any, statistics: Floats, scales: Floats, calibration: Calibration
) -> tuple[int, float]:
    """Learn a step's `statistics`. Return the tail that is most exceeded, and by what factor."""
    sensor.step_count += 1
    sensor.tail_steps += 1
    if sensor.step_count - sensor.last_refresh > max(SETTLING_STEPS, sensor.tail_steps / 8):
        _refresh_tails(sensor, tails, scales, calibration)
    best_index, best_ratio = 0, 0.0
    for index in range(TAIL_COUNT):
        tail, statistic, scale = tails[index], statistics[index], scales[index]
        threshold = get_threshold(sensor, tail, scale)
        if statistic > best_ratio * threshold:
            best_index, best_ratio = index, statistic / threshold
        if update_tail(tail, statistic, sensor.min_threshold * scale):
            _set_thresholds(sensor, tail, index, scale, calibration)
    return best_index, best_ratio if sensor.step_count > WARM_UP_STEPS else 0.0


@jit_inline
def _refresh_tails(sensor: Any, tails: Any, scales: Floats, calibration: Calibration) -> None:
    should_halve = sensor.tail_steps >= 2 * calibration.half_life
    sensor.tail_steps /= 1 + should_halve
    # No threshold is lower than that of a normal statistic, whose tail exp(-z^2 / 2) bounds.
    rate = calibration.false_alarm_rate / (calibration.channel_count * TAIL_COUNT)
    sensor.min_threshold = math.sqrt(-2 * math.log(rate)) * (1 + SETTLING_STEPS / sensor.tail_steps)
    for index in range(TAIL_COUNT):
        age_tail(tails[index], scales[index], sensor.step_count - sensor.last_refresh, should_halve)
        _set_thresholds(sensor, tails[index], index, scales[index], calibration)
    sensor.last_refresh = sensor.step_count


@jit_inline
def _set_thresholds(
    sensor: Any, tail: Any, index: int, scale: float, calibration: Calibration
) -> None:
    if not tail.start or not scale:
        return
    deviation = math.sqrt(sensor.views.variances[INNOVATION])
    fit_tail(tail, scale, sensor.views.absolute_error / deviation if deviation else 0.0)
    expected_count = calibration.false_alarm_rate * sensor.tail_steps / calibration.channel_count
    share = _STEADY_SHARE / TAIL_COUNT
    tail.threshold = tail.outlier_threshold = get_tail_limit(tail, share * expected_count)
    if index < STUCK_TAIL:
        first, last = _SPENDING_SPAN
        spending = _SPENDING_ROWS / (first + calibration.row_count)
        share += spending / (1 + calibration.row_count / last)
        tail.threshold = min(tail.threshold, get_record_limit(tail, share * expected_count))


@jit_inline
def compute_score(
    sensor: Any, tail: Any, statistic: float, scale: float, channel_count: int
) -> float:
    """Return -log10 of the probability that some statistic of a normal row is as extreme."""
    test_count = channel_count * TAIL_COUNT
    score = score_statistic(tail, statistic, scale) + math.log10(sensor.tail_steps / test_count)
    return min(max(score, 0.0), MAX_SCORE)
