"""The statistics that describe one step of a sensor, at the scales of 1, 3 and 27 steps.

Levels and scales are exponentially weighted means of clipped values. They pause during a run of
outlying steps, so that a fault does not become normal, and restart if the run is a lasting change.
"""

import math
from typing import Any

import numpy as np

from tamis.compute import Floats
from tamis.compute.compiling import jit, jit_inline

# The signed views: the error of a first-order autoregressive forecast; the deviation from the
# seasonal level, as it is and averaged at two scales; and the recent size of the forecast errors.
INNOVATION, VALUE, SHORT_MEAN, LONG_MEAN, ROUGHNESS = range(5)
SIGNED_VIEW_COUNT = 5
#: The rows of a step's output. The center is the value that would give the statistic 0.
STATISTIC, CENTER, SCALE = range(3)
_RATES = 1.0, 1.0, 1 / 3, 1 / 27, 1 / 27
_LOCAL_RATE = 1 / 9
_MEMORY_STEPS = 8192
SETTLING_STEPS = 32  # After a start or a restart, the scales are too uncertain for this long.
LASTING_STEPS = 200
OUTLYING_LIMIT = 5.0  # standard deviations; a normal step is beyond it once in 2 million
LEARNED_RUN_STEPS = 3  # Lone outlying steps are part of a heavy tail, and are learned.
_INPUT_LIMIT = 5.0  # Means clip their input here. On NAB, 3.5 and 8 both found fewer incidents.
_MIN_NOISE_FACTOR = 0.2
_MIN_ROUGHNESS_SHARE = 0.05

VIEWS = np.dtype(
    [
        ("age", "f8"),  # learned steps since the last restart
        ("run", "f8"),  # consecutive outlying steps
        ("level", "f8"),
        ("local_level", "f8"),
        ("lag", "f8"),  # of the previous value from the local level
        ("lag_product", "f8"),
        ("lag_square", "f8"),
        ("season_mean", "f8"),
        ("season_variance", "f8"),
        ("season_product", "f8"),  # covariance of the seasonal offset and the absolute error
        ("noise_factor", "f8"),  # by which this step's noise exceeds the mean noise
        ("absolute_error", "f8"),
        ("means", "f8", (SIGNED_VIEW_COUNT,)),  # of clipped values
        ("variances", "f8", (SIGNED_VIEW_COUNT,)),
    ]
)


@jit_inline
def clip_value(value: float, limit: float) -> float:
    """Return `value` limited to plus or minus `limit`."""
    return min(max(value, -limit), limit)


@jit(_nrt=False)
def update_views(views: Any, value: float, season: float, resolution: float, out: Floats) -> None:
    """Learn one step with the seasonal offset `season`, and write each view's column of `out`."""
    if not views.age:
        views.level, views.local_level, views.lag = value - season, value, 0.0
        views.means[:] = 0.0
    views.noise_factor = 1.0
    if views.season_variance and views.absolute_error:  # Noise is linear in the seasonal level.
        offset = season - views.season_mean
        # The ridge keeps the slope small for a season that is weak, or has only just got weight.
        ridge = views.variances[VALUE] + offset * offset * SETTLING_STEPS / (1 + views.age)
        slope = views.season_product / (views.season_variance + ridge) / views.absolute_error
        views.noise_factor = max(1 + slope * offset, _MIN_NOISE_FACTOR)
    persistence = clip_value(views.lag_product / views.lag_square, 1.0) if views.lag_square else 0.0
    forecast = views.local_level + persistence * views.lag
    for view in range(ROUGHNESS):
        out[CENTER, view] = season + views.level if view else forecast
        out[SCALE, view] = max(math.sqrt(views.variances[view]), resolution * _RATES[view])
    min_scale = out[SCALE, INNOVATION] * math.sqrt(_RATES[ROUGHNESS] / 4)  # that of normal noise
    out[SCALE, ROUGHNESS] = max(math.sqrt(views.variances[ROUGHNESS]), min_scale)

    # Limits are wider while the scales rest on few steps.
    limit = _INPUT_LIMIT * (1 + (8 / views.age) ** 2) if views.age > 2 else np.inf
    for view in range(SHORT_MEAN):
        out[STATISTIC, view] = (value - out[CENTER, view]) / views.noise_factor
        scale = out[SCALE, view]
        views.means[view] = clip_value(out[STATISTIC, view], limit * scale if scale else np.inf)
    excess = abs(views.means[INNOVATION]) - views.absolute_error
    for view in range(SHORT_MEAN, SIGNED_VIEW_COUNT):
        target = excess if view == ROUGHNESS else views.means[VALUE]
        views.means[view] += _RATES[view] * (target - views.means[view])
        out[STATISTIC, view] = views.means[view]

    # Noise that has all but ended is a lasting change too, as after a glitch in the first steps.
    is_outlying = views.means[ROUGHNESS] < (_MIN_ROUGHNESS_SHARE - 1) * views.absolute_error
    is_outlying &= abs(views.means[INNOVATION]) >= resolution
    for view in range(SIGNED_VIEW_COUNT):
        is_outlying |= abs(out[STATISTIC, view]) > OUTLYING_LIMIT * out[SCALE, view]
    if views.age < SETTLING_STEPS:
        out[STATISTIC, :], is_outlying = 0.0, False
    views.run = views.run + 1 if is_outlying else 0.0
    lead = persistence * views.lag + views.means[INNOVATION] * views.noise_factor
    if views.run <= LEARNED_RUN_STEPS:
        _learn_step(views, season, lead)
    views.local_level += _LOCAL_RATE * lead
    views.lag = (1 - _LOCAL_RATE) * lead
    if views.run >= LASTING_STEPS:
        views.age = views.run = 0.0


@jit_inline
def _learn_step(views: Any, season: float, lead: float) -> None:
    views.age += 1
    rate = max(2 / (views.age + 1), 1 / _MEMORY_STEPS)  # At first, weights rise linearly with time.
    absolute_error, offset = abs(views.means[INNOVATION]), season - views.season_mean
    views.level += rate * views.means[VALUE] * views.noise_factor
    views.lag_product += rate * (views.lag * lead - views.lag_product)
    views.lag_square += rate * (views.lag * views.lag - views.lag_square)
    views.absolute_error += rate * (absolute_error - views.absolute_error)
    views.season_mean += rate * offset
    views.season_variance += rate * (offset * offset - views.season_variance)
    product = offset * (absolute_error * views.noise_factor - views.absolute_error)
    views.season_product += rate * (product - views.season_product)
    for view in range(SIGNED_VIEW_COUNT):
        views.variances[view] += rate * (views.means[view] ** 2 - views.variances[view])
