"""The null model of `tail.py`, fitted to a stream in a fixed number of bytes.

A tail holds the highest peaks of a statistic, one for each excursion, so that serial dependence
does not count as evidence. A peak that the fitted tail rules out is an outlier and is not stored,
so outliers do not set their own threshold. `scale` is the statistic's standard deviation.
"""

import math
from typing import Any

import numpy as np

from tamis.anomaly import tail_law
from tamis.compute.compiling import jit, jit_inline

PEAK_COUNT = 16  # On NAB, 24 gave fewer detections and more false alerts.
_MIN_SPACING_COUNT = 8  # Fewer spacings are completed by those of a normal tail.
# The mean spacing between the median and the tail is 0.75 of a normal statistic's scale. Sixteen
# peaks tell a light tail from a heavy one only roughly, so it is moved by a standard error either
# way as the whole sample shows: Geary's ratio is 0.80 if that is normal, and 0.73 for Student's t5.
_INNER_SPACINGS, _GEARY_RATIOS = (0.55, 0.95), (0.73, 0.78)
# The limit for outliers lies between these multiples of the highest peak. Below, a tail may still
# be growing. Above lie 1 in 500 of the records of Student's t with 3 degrees of freedom.
_OUTLIER_FACTORS = 2.0, 8.0
_OUTLIER_MEMORY_STEPS = 1024
_MAX_SCALE_FALL = 4.0  # If the scale falls by more than this factor, the peaks follow it.
_MAX_LIMIT = 1e38  # in float32

choose_power = jit_inline(tail_law.choose_power)
compute_decay = jit_inline(tail_law.compute_decay)
compute_distance = jit_inline(tail_law.compute_distance)
restore_ratio = jit_inline(tail_law.restore_ratio)
transform_ratio = jit_inline(tail_law.transform_ratio)

TAIL = np.dtype(
    [
        ("open_peak", "f4"),  # the maximum of the current excursion, or 0
        ("start", "f4"),  # every peak above it is in `peaks`
        ("threshold", "f4"),
        ("outlier_threshold", "f4"),
        ("max_scale", "f4"),
        ("power", "f4"),
        ("spacing_sum", "f4"),
        ("outlier_count", "f4"),
        ("peak_count", "i4"),
        ("peaks", "f4", (PEAK_COUNT,)),  # in descending order
    ]
)


@jit_inline
def update_tail(tail: Any, statistic: float, min_outlier: float) -> bool:
    """Follow an excursion until it falls to half its peak. Return whether to refit the tail."""
    if statistic > tail.open_peak:
        if statistic > tail.start:
            tail.open_peak = statistic
    elif tail.open_peak and statistic < 0.5 * tail.open_peak:
        return _close_excursion(tail, min_outlier)
    return False


@jit(_nrt=False)
def _close_excursion(tail: Any, min_outlier: float) -> bool:
    peak, tail.open_peak = tail.open_peak, 0
    if peak <= tail.start:
        return False
    low, high = _OUTLIER_FACTORS[0] * tail.peaks[0], _OUTLIER_FACTORS[1] * tail.peaks[0]
    limit = max(min(max(tail.outlier_threshold, low), high), min_outlier)
    if peak > limit and tail.peak_count >= PEAK_COUNT // 2:
        # Outliers that come to half as many as the peaks are a regular part of the stream.
        tail.outlier_count += 1
        if tail.outlier_count <= tail.peak_count / 2:
            return False
    index = tail.peak_count
    if index == PEAK_COUNT:
        index -= 1
        tail.start = min(peak, tail.peaks[index])
        if peak <= tail.start:
            return True
    else:
        tail.peak_count += 1
    while index and tail.peaks[index - 1] < peak:
        tail.peaks[index] = tail.peaks[index - 1]
        index -= 1
    tail.peaks[index] = peak
    return True


@jit(_nrt=False)
def age_tail(tail: Any, scale: float, step_count: float, should_halve: bool) -> None:
    """Let `step_count` steps pass. Halving keeps every second peak, as half the steps would."""
    tail.outlier_count *= math.exp(-step_count / _OUTLIER_MEMORY_STEPS)
    factor = min(1.0, _MAX_SCALE_FALL * scale / tail.max_scale) if tail.max_scale and scale else 1.0
    tail.max_scale, tail.start = max(factor * tail.max_scale, scale), factor * tail.start
    tail.peak_count //= 1 + should_halve
    for index in range(tail.peak_count):
        tail.peaks[index] = factor * tail.peaks[2 * index + 1 if should_halve else index]
    if should_halve and tail.peak_count < PEAK_COUNT // 4:  # The tail has become shorter.
        tail.start *= 0.5
    tail.start = max(tail.start, scale)
    while tail.peak_count and tail.peaks[tail.peak_count - 1] < tail.start:
        tail.peak_count -= 1


@jit(_nrt=False)
def fit_tail(tail: Any, scale: float, geary_ratio: float) -> None:
    """Estimate the power and the sum of the spacings. `tail.start` and `scale` must be positive.

    `geary_ratio` is the mean absolute deviation of the noise over its standard deviation.
    """
    count, excess_sum, spacing_sum = tail.peak_count, 0.0, 0.0
    for index in range(count):
        excess_sum += tail.peaks[index] - tail.start
    normality = (geary_ratio - _GEARY_RATIOS[0]) / (_GEARY_RATIOS[1] - _GEARY_RATIOS[0])
    low, high = _INNER_SPACINGS
    inner_spacing = scale * (low + (high - low) * min(max(normality, 0.0), 1.0))
    tail.power = choose_power(excess_sum / max(count, 1) / inner_spacing)
    for index in range(count):
        spacing_sum += _transform_statistic(tail, tail.peaks[index])
    normal_spacing = 1 / (1 + (tail.start / scale) ** 2)
    tail.spacing_sum = max(spacing_sum, count * normal_spacing)
    tail.spacing_sum += max(0, _MIN_SPACING_COUNT - count) * normal_spacing


@jit_inline
def _transform_statistic(tail: Any, statistic: float) -> float:
    return transform_ratio(np.float64(statistic) / tail.start, np.float64(tail.power))


@jit(_nrt=False)
def get_tail_limit(tail: Any, expected_count: float) -> float:
    """Return the value that `expected_count` peaks exceed, in as many steps as the tail covers."""
    decay = max(0.0, math.log10((tail.peak_count + 1) / expected_count)) if tail.peak_count else 0.0
    distance = compute_distance(decay, tail.spacing_sum, max(tail.peak_count, _MIN_SPACING_COUNT))
    return min(tail.start * restore_ratio(distance, tail.power), _MAX_LIMIT)


@jit(_nrt=False)
def get_record_limit(tail: Any, expected_count: float) -> float:
    """Like `get_tail_limit`, but extrapolate only from the highest peak.

    One peak is expected above that, whatever the distribution. The mean of the statistic is taken
    to be finite, so the mean spacing is at most 1.
    """
    if expected_count >= 1 or not tail.peak_count:
        return get_tail_limit(tail, expected_count)
    count = max(tail.peak_count, _MIN_SPACING_COUNT)
    distance = compute_distance(-math.log10(expected_count), min(tail.spacing_sum, count), count)
    distance += _transform_statistic(tail, tail.peaks[0])
    return min(tail.start * restore_ratio(distance, tail.power), _MAX_LIMIT)


@jit(_nrt=False)
def score_statistic(tail: Any, statistic: float, scale: float) -> float:
    """Return -log10 of the `expected_count` for which `get_tail_limit` gives `statistic`."""
    if not tail.spacing_sum:  # The statistic has always been 0: use Chebyshev's inequality.
        return 2 * math.log10(statistic / scale)
    distance = max(0.0, _transform_statistic(tail, statistic))
    decay = compute_decay(distance, tail.spacing_sum, max(tail.peak_count, _MIN_SPACING_COUNT))
    return decay - math.log10(tail.peak_count + 1)
