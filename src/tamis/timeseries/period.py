"""The period of a signal, from the dips in its variogram.

v(lag) is the mean squared difference between values that far apart. It dips at a period, and slow
drift hardly touches it at shorter lags. Sharp beats at a varying rate never line up, so they are
also looked for in the signal's activity, blurred in step with the lag.
"""

from typing import NamedTuple

import numpy as np

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.timeseries.steps import compute_quantiles
from tamis.validation import check_count

_MIN_CYCLE_COUNT, _MIN_PERIOD = 4, 4
_SPAN = 1 << 16  # steps looked at in one go
_MIN_DEPTH, _CLEAR_DEPTH = 0.15, 0.4  # depths of a dip
_IMPROVEMENT_RATIO = 0.7  # a longer cycle, such as a week of days, leaves at most this share of v
_BLUR = 5
#: Up to this length, a series skips the searches whose fixed cost would dominate its time.
SHORT_SERIES_STEPS = 512
_DEFAULT_WINDOW_COUNT, _MAX_DEFAULT_WINDOW = 16, 256  # where there is no period


class Window(NamedTuple):
    """A length in steps, and how clear a period it is, up to 1; 0 if none was found or sought."""

    steps: int
    clarity: float


class _Dip(NamedTuple):
    lag: int
    depth: float  # below the mean of v over half a period on each side, as a fraction of it
    v: float


def choose_window(x: Floats, window: int | str, seasons: tuple[int, ...] = ()) -> Window:
    """`window` as checked or, for "auto", the period of `x`, or a length that suits its size.

    A period within 2% of one of `seasons` is taken to be that season.
    """
    if isinstance(window, str) and window != "auto":
        raise InputError(f"window must be 'auto' or a number of steps, not {window!r}")
    if window != "auto":
        steps = check_count("window", window, minimum=_MIN_PERIOD)
        if steps > (max_steps := len(x) // _MIN_CYCLE_COUNT):
            raise InputError(
                f"the series is too short for a window of {steps:,}; use {max_steps:,} or less"
            )
        return Window(steps, 0.0)
    period, clarity = find_period(x)
    period = next(
        (
            each
            for each in seasons
            if abs(each - period) <= 0.02 * each and each <= len(x) // _MIN_CYCLE_COUNT
        ),
        period,
    )
    return Window(period or get_default_window(len(x)), clarity)


def get_default_window(n: int) -> int:
    """A window for `n` steps that have no period."""
    return int(np.clip(n // _DEFAULT_WINDOW_COUNT, 2 * _MIN_PERIOD, _MAX_DEFAULT_WINDOW))


def find_period(x: Floats) -> tuple[int, float]:
    """The length of the cycles in `x` and their clarity from 0 to 1, or zeros if it has none."""
    best_candidate, step = (0, 0.0), 1
    while len(x) >= 8 * _MIN_PERIOD:
        part = x[max(0, len(x) - _SPAN) // 2 :][:_SPAN].astype(float)
        if step.bit_length() % 8 == 1 and (step == 1 or len(x) * step > _SPAN):
            lag, depth = _find_fundamental(_find_dips(part, _MIN_PERIOD, _SPAN))
            if depth >= _CLEAR_DEPTH:
                return lag * step, depth
            best_candidate = max(best_candidate, (lag * step, depth), key=lambda each: each[1])
        if step == 1 and len(x) <= SHORT_SERIES_STEPS:  # Too few beats for a varying rate.
            break
        activity = np.convolve(np.abs(np.diff(part[: _SPAN // 8])), np.hanning(_BLUR + 2), "valid")
        activity = np.minimum(activity, np.quantile(activity, 0.9))  # two jumps are no rhythm
        for lag, depth, _ in _find_dips(activity, 2 * _BLUR, 5 * _BLUR)[:1]:
            if _IMPROVEMENT_RATIO * depth > best_candidate[1]:
                best_candidate = lag * step, depth
        x, step = (x[:-1:2] + x[1::2]) / 2, 2 * step
    return best_candidate


def _find_fundamental(dips: list[_Dip]) -> tuple[int, float]:
    """The shortest lag at which the signal repeats about as well as at any."""
    if not dips:
        return 0, 0.0
    deepest = max(dip.depth for dip in dips)
    best = next(dip for dip in dips if dip.depth >= _IMPROVEMENT_RATIO * deepest)
    for dip in dips:
        if (
            dip.lag <= 32 * best.lag
            and dip.v < _IMPROVEMENT_RATIO * best.v
            and dip.depth > best.depth + 0.04
        ):
            best = dip
    period = float(best.lag)
    for dip in dips:  # its multiples, where they are as clear, tell its length more exactly
        cycles = round(dip.lag / period)
        if cycles and abs(dip.lag / period - cycles) < 0.1 and dip.depth > 0.95 * best.depth:
            period = dip.lag / cycles
    return round(period), best.depth


def _find_dips(x: Floats, min_lag: int, max_lag: int) -> list[_Dip]:
    """The lags where v is lowest within a quarter on each side, and lower than chance explains."""
    lags = np.arange(min_lag, min(max_lag, len(x) // _MIN_CYCLE_COUNT) + 1)
    if not len(lags):
        return []
    low, high = compute_quantiles(x.copy(), (0.005, 0.995))
    v = _compute_variogram(np.clip(x, low, high), 3 * lags[-1] // 2 + 2)
    sums, half = np.cumsum(v), lags // 2
    neighborhood_mean = (
        np.minimum(sums[lags] - sums[lags - half], sums[lags + half] - sums[lags]) / half
    )
    depths = 1 - (v[lags] + 1e-9) / (neighborhood_mean + 1e-9)
    is_deep = depths > _MIN_DEPTH + 0.6 * np.sqrt(lags / len(x)) + 2 / np.sqrt(len(x))
    is_deep &= (v[lags] <= v[lags - 1]) & (v[lags] <= v[lags + 1])
    dips: list[_Dip] = []
    for lag, depth in zip(lags[is_deep].tolist(), depths[is_deep].tolist(), strict=True):
        if v[lag] <= v[lag - lag // 4 : lag + lag // 4 + 1].min() + 1e-9:
            dips.append(_Dip(lag, depth, v[lag]))
    return dips


def _compute_variogram(x: Floats, count: int) -> Floats:
    """v at the first `count` lags, in units of the variance."""
    x, n, lags = (x - x.mean()) / (x.std() or 1), len(x), np.arange(count)
    size = 1 << int(n + count).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(x, size)) ** 2)[:count]
    squares = np.concatenate([[0], np.cumsum(x * x)])
    return (squares[n - lags] + squares[n] - squares[lags] - 2 * products) / (n - lags)
