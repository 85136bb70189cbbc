"""Fits the null model of `tail.py` to bands of ranks, and counts the outliers above them."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from tamis.anomaly import tail_law
from tamis.anomaly.streaming_tail import choose_power, compute_decay, transform_ratio
from tamis.anomaly.tail_table import MAX_EXCESS
from tamis.compute import Floats, jit
from tamis.compute.compiling import REORDER, jit_inline

_FALSE_DISCOVERY_RATE = 0.1
_BAND_FACTOR = 4  # A band runs from a rank to this multiple of it.
MIN_BAND_SIZE = 12
# A power that is estimated within the sample is partly the body's: Pareto and Student's t samples
# show about this much, where their limit is 0. It is subtracted.
_BODY_POWER = 0.6
# A Poisson count of mean 0.05, the sparsest that is tested, falls by this factor from 0 to 1.
_MAX_DECAY_PER_UNIT = 20


class NullTail(NamedTuple):
    """The null model above `threshold`, from `spacing_count` spacings that sum to `spacing_sum`."""

    threshold: float
    power: float
    spacing_sum: float
    spacing_count: int

    def compute_decay(self, excesses: Floats) -> Floats:
        """Return -log10 of the share of values above `threshold` that reach `excesses`."""
        distances = tail_law.transform_ratio(
            np.minimum(excesses, MAX_EXCESS) / self.threshold, self.power
        )
        return tail_law.compute_decay(distances, self.spacing_sum, self.spacing_count)

    def invert_decay(self, decay: float) -> float:
        """Return the excess that has this `decay`."""
        distance = tail_law.compute_distance(decay, self.spacing_sum, self.spacing_count)
        return self.threshold * tail_law.restore_ratio(distance, self.power)


def get_band_end(excesses: Floats, start: int) -> int:
    return min(len(excesses) - 1, max(_BAND_FACTOR * start, start + MIN_BAND_SIZE))


@jit(_nrt=False, fastmath=REORDER)
def _sum_spacings(descending: Floats, start: int, stop: int) -> float:
    """Return the sum of the spacings between two ranks, each times its rank."""
    total, base = 0.0, descending[stop]
    for index in range(np.uintp(start), np.uintp(stop)):
        total += descending[index] - base
    return float(total + start * (descending[start] - base))


def fit_band(
    excesses: Floats,
    logs: Floats,
    start: int,
    stop: int,
    count: int,
    resolution: float,
    power: float | None = None,
) -> NullTail:
    """Fit the values between two ranks. Those above count as censored, so their size is ignored.

    The scale is at least that of a normal tail at this depth, and what the resolution allows.
    `logs` are the logarithms of `excesses`.
    """
    normal_scale = NormalDist().inv_cdf(min(0.25, stop / math.e / count)) ** -2
    settings = normal_scale, float(resolution), math.nan if power is None else float(power)
    power, spacing_sum = _measure_band(excesses, logs, start, stop, *settings)
    return NullTail(float(excesses[stop]), power, spacing_sum, stop - start)


@jit
def _measure_band(
    excesses: Floats,
    logs: Floats,
    start: int,
    stop: int,
    normal_scale: float,
    resolution: float,
    power: float,
) -> tuple[float, float]:
    """Return the power, which is estimated if it is NaN, and the spacing sum of a band."""
    size, last, threshold = stop - start, len(excesses) - 1, excesses[stop]
    if math.isnan(power):
        inner_mean = _sum_spacings(excesses, stop, last) / max(1, last - stop)
        ratio = _sum_spacings(excesses, start, stop) / size / inner_mean if inner_mean else math.inf
        power = max(choose_power(ratio), _estimate_power(logs, start, stop))
    top = _transform_excess(excesses[start], threshold, power)
    observed = start * top
    for index in range(start, stop):
        observed += _transform_excess(excesses[index], threshold, power)
    next_value = _transform_excess(excesses[start] + resolution, threshold, power)
    discrete_scale = (next_value - top) / math.log(_MAX_DECAY_PER_UNIT)
    return power, max(observed, size * max(normal_scale, discrete_scale))


@jit_inline
def _transform_excess(excess: float, threshold: float, power: float) -> Any:
    return transform_ratio(min(excess, MAX_EXCESS) / threshold, power)


@jit
def _count_rejected(
    excesses: Floats, depth: int, threshold: float, power: float, spacing_sum: float, size: int
) -> int:
    """Return how many of the first `depth` excesses Benjamini and Hochberg's procedure rejects."""
    base = 0.0
    for index in range(depth, -1, -1):
        distance = _transform_excess(excesses[index], threshold, power)
        decay = compute_decay(distance, spacing_sum, size)
        if index == depth:
            base = decay
        elif (depth + 1) * 10.0 ** (base - decay) <= _FALSE_DISCOVERY_RATE * (index + 1):
            return index + 1
    return 0


@jit(fastmath=REORDER)
def _estimate_power(logs: Floats, start: int, stop: int) -> float:
    """Return a cautious power from how Hill's estimate falls between a band and the one inside it.

    With the power p, that estimate is proportional to the excess to the power -p.
    """
    end = min(_BAND_FACTOR * stop, len(logs) * 2 // 3)
    if end < 2 * stop or stop <= start:
        return 0.0
    outer = _sum_spacings(logs, start, stop) / (stop - start)
    inner = _sum_spacings(logs, stop, end) / (end - stop)
    distance = float(logs[start:stop].sum() / (stop - start) - logs[stop:end].sum() / (end - stop))
    if min(outer, inner, distance) <= 0:
        return 0.0
    error = math.sqrt(1 / (stop - start) + 1 / (end - stop))
    power = (math.log(inner / outer) - error) / distance - _BODY_POWER
    return min(max(0.0, power), 1 - _BODY_POWER)


def count_outliers(
    excesses: Floats, logs: Floats, count: int, max_count: int, resolution: float
) -> int:
    """Return how many of the descending `excesses` are outliers, at most `max_count`."""
    outlier_count, depth = 0, max_count
    while depth := min(depth, max_count - outlier_count, (len(excesses) - outlier_count) // 3):
        rest = excesses[outlier_count:]
        stop = get_band_end(rest, depth)
        tail = fit_band(rest, logs[outlier_count:], depth, stop, count, resolution)
        if rejected_count := _count_rejected(rest, depth, *tail):
            outlier_count, depth = outlier_count + rejected_count, max_count
        else:
            depth //= 2
    return outlier_count
