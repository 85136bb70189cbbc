"""The matching view: residuals against the best matches at several window sizes, on one scale.

Each `WindowSpec` compares shape, level or roughness over a fraction of the window. Its residual is
measured against the maximum in a typical cycle, so that sharp beats and noise that every cycle has
do not count. The excesses are summed as squares, and divided by a threshold that normal cycles do
not reach.
"""

import numpy as np

from tamis.compute import Floats, Ints
from tamis.timeseries.calibration import compute_block_maxima
from tamis.timeseries.matching import KINDS, WindowSpec, compute_residuals
from tamis.timeseries.medians import compute_quantile, compute_rolling_median
from tamis.timeseries.period import Window, get_default_window
from tamis.timeseries.steps import (
    LINEAR_RANGE,
    Mask,
    compress_tails,
    compute_bin_means,
    compute_moving_average,
    create_run_mask,
    find_runs,
)

#: What each window spec compares, in how many bins, over what share of the window.
_WINDOW_SPECS = (
    *(("shape", 24, fraction) for fraction in (2, 1, 0.5, 0.2, 0.05)),
    ("level", 8, 0.5),
    ("roughness", 4, 2),
    ("roughness", 4, 0.2),
)
_SPIKES = WindowSpec("spike", 8, 1)
_MIN_CYCLE_STEPS = 20  # shorter cycles are taken several at a time
# What clean noise seldom reaches, and its rise as the cycles double. It is not read from the tail
# of the signal's own scores, which an anomaly in one cycle out of ten would inflate.
_THRESHOLD, _THRESHOLD_STEP = 6.6, 0.3
_RESOLUTION_SHARE = 0.1
_MIN_RESIDUALS = {"level": 0.1, "roughness": 0.03}


def score_shapes(
    x: Floats, missing: Mask, window: Window, seed: int, channel_count: int, resolution: float
) -> tuple[Floats, Ints]:
    """Return each step's score, and the index in `KINDS` of what contributes most to it.

    The threshold 1 allows for `channel_count` channels. Changes of `resolution` are noise.
    """
    window = _widen_window(window, len(x))
    x = _clip_spikes(x, window.steps)
    scores, kinds = _sum_excesses(x, missing, window, seed, resolution)
    scores /= _THRESHOLD + _THRESHOLD_STEP * np.log2(len(x) * channel_count / window.steps)
    return scores, kinds


def _clip_spikes(x: Floats, cycle: int) -> Floats:
    """Limit spikes of up to two steps, which other views score, to those of a typical cycle."""
    baseline = compute_rolling_median(x, 2)
    residuals = x - baseline
    limit = compute_quantile(compute_block_maxima(np.abs(residuals), cycle), 0.75)
    baseline += np.clip(residuals, -limit, limit, out=residuals)
    return compress_tails(baseline, LINEAR_RANGE)


def _widen_window(window: Window, n: int) -> Window:
    """Brief cycles are taken several at a time."""
    if not window.clarity or window.steps >= _MIN_CYCLE_STEPS:
        return window
    return Window(window.steps * max(1, get_default_window(n) // window.steps), 0.0)


def _create_window_specs(window: int, n: int) -> list[WindowSpec]:
    specs = [_SPIKES]
    for kind, bins, fraction in _WINDOW_SPECS:
        width = min(fraction * window, n // 4)
        size = max(4 if kind == "roughness" else 1, round(width / bins))
        if kind != "shape" or width >= 1.5 * _SPIKES.width:
            specs.append(WindowSpec(kind, max(4, round(width / size)), size))
    return [spec for spec in dict.fromkeys(specs) if spec.width <= n / 3]


def _sum_excesses(
    x: Floats, missing: Mask, window: Window, seed: int, resolution: float
) -> tuple[Floats, Ints]:
    """Each step's summed excess, and the kind of window spec that finds it most anomalous."""
    n, (starts, stops) = len(x), find_runs(missing)
    increments = np.abs(np.diff(x, prepend=x[0]))
    increments[0] = increments[window.steps]
    increments += 0.1 * float(increments.mean(dtype=float)) + 1e-6
    total, max_excess, kinds = (
        np.zeros(n, np.float32),
        np.zeros(n, np.float32),
        np.zeros(n, np.uint8),
    )
    for spec in _create_window_specs(window.steps, n):
        long = stops - starts > max(2, spec.width // 8)
        gap_mask = create_run_mask(starts[long], stops[long], n) if long.any() else None
        residuals = compute_residuals(
            increments if spec.kind == "roughness" else x, gap_mask, spec, window, seed
        )
        if len(starts):
            residuals *= (1 - compute_bin_means(missing, spec.size)) ** 2
        min_residual = max(
            _get_min_residual(x, spec), _RESOLUTION_SHARE * resolution / spec.size**0.5
        )
        excess = _compute_excess(residuals, spec, window.steps, min_residual)
        excess = np.pad(np.repeat(excess, spec.size), (0, n % spec.size), "edge")
        total += excess
        kinds[excess > max_excess] = KINDS.index(spec.kind)
        np.maximum(max_excess, excess, out=max_excess)
    np.sqrt(total, out=total)
    total[missing] = 0
    return total, kinds


def _get_min_residual(x: Floats, spec: WindowSpec) -> float:
    """The smallest residual that can matter. No match of shape is exact to within a bin."""
    if spec.kind in _MIN_RESIDUALS:
        return _MIN_RESIDUALS[spec.kind]
    return 0.02 * float(np.abs(np.diff(compute_bin_means(x, spec.size))).mean(dtype=float)) + 1e-5


def _compute_excess(
    residuals: Floats, spec: WindowSpec, window: int, min_residual: float
) -> Floats:
    """Return each bin's squared excess over a typical cycle's maximum, softly clipped at 0."""
    is_scored = ~np.isnan(residuals)
    if not is_scored.any():
        return np.zeros_like(residuals)
    residuals[~is_scored] = 0
    if spec.kind != "spike":  # gather evidence from nearby bins, but lend none to those that fit
        np.minimum(
            compute_moving_average(residuals, round(spec.bins / 6)), 3 * residuals, out=residuals
        )
    np.sqrt(residuals, out=residuals)
    median, high = np.quantile(
        compute_block_maxima(residuals[is_scored], window // spec.size), [0.5, 0.75]
    ).tolist()
    residuals -= median
    residuals /= 3 * np.linalg.norm([high - median, 0.1 * median, min_residual])
    z = 3 * np.arcsinh(residuals, out=residuals) + 1
    z += np.sqrt(z * z + 0.25)
    return np.square(z / 2, out=z)
