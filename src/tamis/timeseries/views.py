"""Residuals of one channel against simple predictions, at scales independent of its period.

A *view* is a non-negative statistic for each step: the root mean square of a residual over a few
steps. The predictions are a linear interpolation from the neighboring steps, the rolling median,
the seasonal median and the median of the whole series.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats
from tamis.timeseries.medians import (
    MAX_CYCLE_RADIUS,
    compute_quantile,
    compute_rolling_median,
    compute_seasonal_median,
)
from tamis.timeseries.steps import LINEAR_RANGE, compute_bin_means, compute_moving_average

#: Standard values up to this keep their size, so that a large spike stands out among small ones.
VIEW_LINEAR_RANGE = 64.0
_MEDIAN_RADIUS = 121
_END_RADIUS = 2  # In cycles.
_SAMPLE_SIZE = 4096  # Steps that a regression or a noise scale is estimated from.
_MAX_LAG, _STEPS_PER_LAG = 8, 32
_LEVEL_GROUP_COUNT, _MIN_GROUP_SIZE = 8, 64


class View(NamedTuple):
    """A statistic of `width` steps around each step, and the kind of incident it indicates."""

    kind: str
    values: Floats
    width: int
    weight: float


def create_view(kind: str, residuals: Floats, radius: int, weight: float) -> View:
    """Return the root mean square of `residuals` within `radius` of each step."""
    squares = np.square(residuals)
    if radius:  # The step itself counts twice, so that a spike scores highest at its own step.
        squares /= 2 * radius + 2
        squares += compute_moving_average(squares, radius) * np.float32(2 * radius + 1)
    return View(kind, np.sqrt(squares, out=squares), 2 * radius + 1, weight)


def iterate_views(x: Floats, period: int) -> Iterator[View]:
    """Yield the views of the standardized signal `x`. `period` is 0 if it has none.

    The radii and weights are rounded from a coordinate search on ten service metrics.
    """
    residuals = _compute_interpolation_residuals(np.clip(x, -LINEAR_RANGE, LINEAR_RANGE))
    yield create_view("spike", residuals, 1, 1.1)
    yield create_view("roughness", residuals, 4, 0.5)
    radius = min(_MEDIAN_RADIUS, len(x) // 4)
    residuals = _scale_by_level(x - compute_rolling_median(x, radius), x)
    yield create_view("spike", residuals, 0, 0.3)
    yield create_view("spike", residuals, 1, 0.7 if period else 1.0)
    if period:
        residuals = _compute_seasonal_residuals(x - _compute_trend(x, period), period)
        yield create_view("season", _scale_by_level(residuals, x), 4, 0.4)
        residuals -= compute_rolling_median(residuals, radius)
        yield create_view("season", _scale_by_level(residuals, x), 1, 0.8)
    yield create_view("level", x, 2, 0.4)


def get_sample(values: Floats) -> Floats:
    """Return evenly spaced rows of `values`, at a stride that shares no factor with a day."""
    stride = 1 + len(values) // (2 * _SAMPLE_SIZE)
    while np.gcd(stride, 210) > 1:
        stride += 1
    return values[::stride]


def _compute_seasonal_residuals(x: Floats, period: int) -> Floats:
    """Return `x` less its seasonal median, and less what a phase error of one step explains."""
    baseline = compute_seasonal_median(x, period)
    # A fractional period biases a one-sided window, so the ends use fewer cycles.
    span, size = MAX_CYCLE_RADIUS * period, (MAX_CYCLE_RADIUS - _END_RADIUS) * period
    baseline[:size] = compute_seasonal_median(x[:span], period, _END_RADIUS)[:size]
    baseline[-size:] = compute_seasonal_median(x[-span:], period, _END_RADIUS)[-size:]
    tolerance = np.abs(np.gradient(baseline))
    residuals = np.subtract(x, baseline, out=baseline)
    np.minimum(tolerance, compute_quantile(get_sample(tolerance), 0.9), out=tolerance)
    residuals -= np.clip(residuals, -tolerance, tolerance)
    return residuals


def _compute_trend(x: Floats, period: int) -> Floats:
    """Return the rolling median of the cycles' means, interpolated to each step."""
    means = compute_bin_means(x, period)
    levels = compute_rolling_median(means, min(MAX_CYCLE_RADIUS, len(means) // 2))
    slopes = np.gradient(levels) / np.float32(period)
    levels, slopes = (
        np.append(levels, levels[-1] + period * slopes[-1]),
        np.append(slopes, slopes[-1]),
    )
    offsets = np.arange(period, dtype=np.float32) - np.float32(period - 1) / 2
    return (levels[:, None] + slopes[:, None] * offsets).ravel()[: len(x)]


def _compute_interpolation_residuals(x: Floats) -> Floats:
    """Return the error of the least-squares prediction of each step from both sides.

    The adjacent steps are excluded, so that a spike of three steps does not predict itself.
    """
    lag = min(_MAX_LAG, 3 + len(x) // _STEPS_PER_LAG)
    windows = get_sample(np.lib.stride_tricks.sliding_window_view(x, 2 * lag + 1))
    predictors = (windows[:, lag + 2 :] + windows[:, lag - 2 :: -1]).astype(float)
    gram = predictors.T @ predictors + 1e-7 * len(windows) * np.eye(lag - 1)
    coefficients = np.linalg.solve(gram, predictors.T @ windows[:, lag])
    weights = np.concatenate([-coefficients[::-1], [0, 1, 0], -coefficients])
    residuals = np.convolve(x, weights.astype(x.dtype), "same")
    residuals[:lag] = residuals[-lag:] = 0
    return residuals


def _scale_by_level(residuals: Floats, x: Floats) -> Floats:
    """Return `residuals` relative to the noise at their predicted level, in the units of `x`."""
    sample = get_sample(residuals)
    group_count = min(_LEVEL_GROUP_COUNT, len(sample) // _MIN_GROUP_SIZE)
    if group_count < 4:
        return residuals
    levels, size = get_sample(x) - sample, len(sample) // group_count
    groups = np.argsort(levels, kind="stable")[: group_count * size].reshape(group_count, size)
    index = int(0.8 * size)
    scales = np.partition(np.abs(sample[groups]), index)[:, index]
    pooled = compute_quantile(np.abs(sample), 0.8) + 1e-3
    factors = 1.3 * pooled / (scales + 1e-3 + 0.3 * pooled)  # Shrunk toward the pooled scale.
    scaled = np.empty_like(residuals)
    for start in range(0, len(x), 1 << 16):  # `np.interp` allocates float64 arrays.
        part = slice(start, start + (1 << 16))
        predicted = x[part] - residuals[part]
        scaled[part] = residuals[part] * np.interp(predicted, levels[groups[:, size // 2]], factors)
    return scaled
