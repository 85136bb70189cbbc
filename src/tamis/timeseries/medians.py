"""Robust baselines of a signal: its rolling median, and its median over neighboring cycles."""

from typing import Any

import numpy as np

from tamis.compute import Floats, jit, map_chunks

_CHUNK_STEPS = 1 << 14
MAX_CYCLE_RADIUS = 7  # With a daily period, the baseline spans two weeks.


def compute_quantile(values: Floats, share: float = 0.5) -> float:
    """Return the nearest order statistic. On short arrays it is 20 times as fast as NumPy's."""
    index = round(share * (len(values) - 1))
    return float(np.partition(values, index)[index])


def extend_ends(x: Floats, radius: int) -> Floats:
    """Return `x` with `radius` mirrored steps at each end, tilted to continue the trend there."""
    size, distances = max(1, min(radius, len(x) // 4)), np.arange(1, radius + 1, dtype=x.dtype)
    ends = []
    for part in x, x[::-1]:
        first, second, third = (compute_quantile(part[i * size :][:size]) for i in range(3))
        slope = sorted([second - first, third - second, 0])[1] / size  # Both changes must agree.
        ends.append(part[1 : radius + 1] - 2 * slope * distances)
    return np.concatenate([ends[0][::-1], x, ends[1]])


def compute_rolling_median(x: Floats, radius: int) -> Floats:
    """Return the median of the values within `radius` of each. `radius` is below `len(x)`."""
    extended, out = extend_ends(x, radius), np.empty_like(x)

    def process_chunk(part: slice) -> None:
        values = extended[part.start : part.stop + 2 * radius]
        _slide_median(values, np.sort(values[: 2 * radius + 1]), out[part])

    map_chunks(process_chunk, len(x), _CHUNK_STEPS)
    return out


def compute_seasonal_median(x: Floats, period: int, radius: int = MAX_CYCLE_RADIUS) -> Floats:
    """Return the median of the steps at the same phase within `radius` cycles.

    `x` has at least three cycles. The first and last cycles share the nearest complete window.
    """
    out = np.empty_like(x)
    width = min(2 * radius + 1, len(x) // period)
    _slide_phase_medians(x, period, np.empty(width, x.dtype), out)
    return out


@jit(_nrt=False)
def _replace_sorted(ordered: Floats, old: Any, new: Any) -> None:
    """Replace the value `old` with `new`, and keep `ordered` in ascending order."""
    index = 0
    for i in range(len(ordered)):  # Counting vectorizes, and is faster than bisection.
        index += ordered[i] < old
    while index + 1 < len(ordered) and ordered[np.uintp(index + 1)] < new:
        ordered[np.uintp(index)] = ordered[np.uintp(index + 1)]
        index += 1
    while index > 0 and ordered[np.uintp(index - 1)] > new:
        ordered[np.uintp(index)] = ordered[np.uintp(index - 1)]
        index -= 1
    ordered[index] = new


@jit(_nrt=False)
def _slide_median(values: Floats, ordered: Floats, out: Floats) -> None:
    """Write the median of each window of `values`. `ordered` is the first window, sorted."""
    for i in range(len(out)):
        if i:
            _replace_sorted(ordered, values[i - 1], values[i - 1 + len(ordered)])
        out[i] = ordered[len(ordered) // 2]


@jit(_nrt=False)
def _slide_phase_medians(x: Floats, period: int, ordered: Floats, out: Floats) -> None:
    """For each phase, write the median over a sliding window of `len(ordered)` cycles."""
    width, unset = len(ordered), np.float32(np.inf)
    for phase in range(period):
        for i in range(width):
            ordered[i] = unset
        for i in range(width):
            _replace_sorted(ordered, unset, x[phase + i * period])
        for step in range(phase, len(x), period):
            first = step - (width // 2 + 1) * period
            if first >= 0 and first + width * period < len(x):
                _replace_sorted(ordered, x[first], x[first + width * period])
            out[step] = (ordered[(width - 1) // 2] + ordered[width // 2]) / 2
