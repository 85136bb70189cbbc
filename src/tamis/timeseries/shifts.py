"""Lasting level shifts, which are scored at the change and then subtracted from the signal."""

from typing import NamedTuple

import numpy as np

from tamis.compute import Floats
from tamis.timeseries.medians import compute_quantile, compute_rolling_median
from tamis.timeseries.steps import find_runs
from tamis.timeseries.views import get_sample

_RADIUS = 13  # Medians of 27 steps put a shift of 3 sigma at 9 of their own standard errors.
_MIN_JUMP_RATIO = 3.5  # To the 90% quantile of the jumps. That is 5.8 sigma if they are normal.
_BLOCK_COUNT = 4
_MAX_CANDIDATE_COUNT = 64


class Shift(NamedTuple):
    """A change of level by `size` from step `start` on. Its `score` is above 1."""

    start: int
    size: float
    score: float


def find_shifts(x: Floats, period: int) -> list[Shift]:
    """Return the abrupt changes of level in `x` that last for a fifth of it, or until its end.

    Candidates are outliers among the differences between the medians of adjacent windows.
    """
    radius = min(_RADIUS, len(x) // 16)
    width, levels = 2 * radius + 1, x
    if period > width:  # The change from the previous cycle also steps at a shift.
        levels = np.zeros_like(x)
        np.subtract(x[period:], x[:-period], out=levels[period:])
    medians = compute_rolling_median(levels, radius)
    jumps = np.zeros_like(x)
    jumps[radius + 1 : -radius] = medians[width:] - medians[:-width]
    sizes = np.abs(jumps, out=medians)
    noise = compute_quantile(np.abs(get_sample(np.diff(levels))), 0.9) / width**0.5
    limit = _MIN_JUMP_RATIO * max(compute_quantile(get_sample(sizes), 0.9), noise, 1e-4)
    if sizes.max() <= limit:
        return []
    starts, stops = find_runs(sizes > limit)
    shifts: list[Shift] = []
    for i in np.argsort(-np.maximum.reduceat(sizes, starts), kind="stable")[:_MAX_CANDIDATE_COUNT]:
        peak = int(starts[i] + sizes[starts[i] : stops[i]].argmax())
        start = _locate_change(levels, peak, width, float(jumps[peak]))
        is_new = all(abs(start - each.start) > width for each in shifts)
        if is_new and (size := _measure_lasting_change(x, start, period, float(jumps[peak]))):
            shifts.append(Shift(start, size, float(sizes[peak]) / limit))
    return shifts


def _locate_change(x: Floats, peak: int, width: int, jump: float) -> int:
    """Return the step within `width` of `peak` where the cumulative sum of signs turns."""
    first = max(0, peak - width)
    part = x[first : peak + width]
    middle = compute_quantile(x[first:peak]) + jump / 2
    return first + 1 + int(np.cumsum(np.clip((part - middle) / jump, -0.5, 0.5))[:-1].argmin())


def _measure_lasting_change(x: Floats, start: int, period: int, jump: float) -> float:
    """Return the change at `start`, or 0 unless all blocks after it differ from all before it."""
    min_span = min(len(x) // 8, max(512, _BLOCK_COUNT * period))
    levels = []
    for side in x[:start][::-1], x[start:]:
        size = min(len(side), len(x) // 5) // _BLOCK_COUNT
        if len(side) < max(min_span, 2 * _BLOCK_COUNT):
            return 0.0
        size -= size % period if 0 < period <= size else 0
        blocks = side[: size * _BLOCK_COUNT].reshape(_BLOCK_COUNT, size)
        levels.append(np.partition(blocks, size // 2)[:, size // 2] / jump)
    before, after = levels
    if after.min() - before.max() < 0.5:
        return 0.0
    change = float(after[0] - before[0])  # More exact than `jump`, unless the signal drifts.
    return jump * (change if abs(change - 1) < 1 / _MIN_JUMP_RATIO else 1)
