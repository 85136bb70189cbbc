"""The default detector: the scores of all channels, and the incidents that they form."""

from typing import Any

import numpy as np

from tamis.compute import Floats, Ints
from tamis.timeseries.channel import ChannelSettings, score_channel
from tamis.timeseries.findings import (
    INCIDENT_KINDS,
    Incident,
    SeriesScores,
    find_anomalous_intervals,
)
from tamis.timeseries.joint import JointScorer
from tamis.timeseries.medians import compute_quantile
from tamis.timeseries.period import choose_window
from tamis.timeseries.steps import as_channels, dilate, iterate_channels
from tamis.timeseries.views import VIEW_LINEAR_RANGE

_LOWER_THRESHOLD = 0.7
_MAX_GAP_STEPS = 32
_MIN_STEPS_PER_RADIUS = 128
_MAX_SPIKE_STEPS = 12  # A spike of 4 steps, as the widest residual view spreads it.
#: Whether each kind's score arises at the step itself, and not in a window around it.
_IS_POINTWISE = np.array([kind not in ("shape", "level", "roughness") for kind in INCIDENT_KINDS])


def find_incidents(
    values: Any, window: int | str = "auto", seed: int = 0, seasons: tuple[int, ...] = ()
) -> SeriesScores:
    """Score each step of a 1-D or time-by-channel array. Missing steps score 0.

    `seasons` are candidates for the period, in steps, such as the lengths of a day and a week.
    """
    X = as_channels(values)
    scorer, windows = JointScorer(*X.shape), []
    for channel, x, missing in iterate_channels(X, VIEW_LINEAR_RANGE):
        windows.append(choose_window(x, window, seasons))
        settings = ChannelSettings(windows[-1], window != "auto", seasons, seed, X.shape[1])
        scorer.add_channel(channel, x, missing, score_channel(x, missing, settings))
    scores = scorer.compute_scores()
    steps, clarity = max(windows, key=lambda each: each.clarity)
    max_gap = min(max(2, steps // 8), _MAX_GAP_STEPS)
    incidents = [
        _create_incident(X, scores, scorer.causes, interval, peak, steps)
        for interval, peak in find_anomalous_intervals(scores, 1, _LOWER_THRESHOLD, max_gap)
    ]
    _fill_dips(scores, X)
    return SeriesScores(scores, 1.0, incidents, steps, clarity > 0)


def _fill_dips(scores: Floats, X: Floats) -> None:
    """Raise the steps between nearby peaks to the lower peak, but not above the threshold.

    This morphological closing ranks the quiet steps of an intermittent fault with it. On ten
    service metrics, it raises average precision from 0.65 to 0.67.
    """
    radius = min(_MAX_GAP_STEPS // 2, len(scores) // _MIN_STEPS_PER_RADIUS)
    negated = dilate(-dilate(np.minimum(scores, 1), radius), radius)
    np.maximum(scores, -negated, out=scores, where=np.isfinite(X).any(axis=1))


def _create_incident(
    X: Floats, scores: Floats, causes: Ints, interval: slice, peak: int, window: int
) -> Incident:
    """Trim the flanks of an interval, and attribute its core to a channel and a kind."""
    interval_scores, interval_causes = scores[interval], causes[interval]
    kinds = interval_causes % len(INCIDENT_KINDS)
    is_core = interval_scores >= max(_LOWER_THRESHOLD * scores[peak], min(0.9 * scores[peak], 1))
    is_short = np.count_nonzero(is_core) <= _MAX_SPIKE_STEPS
    if (is_shift := kinds == INCIDENT_KINDS.index("shift")).any():  # It outlasts any overshoot.
        index = int(is_shift.argmax())
        channel, start = int(interval_causes[index]) // len(INCIDENT_KINDS), interval.start + index
        first, last = (interval.start + np.flatnonzero(is_core | is_shift)[[0, -1]]).tolist()
        return Incident(first, last, float(scores[peak]), channel, start, "shift")
    cause = causes[peak] if is_short else np.bincount(interval_causes[is_core]).argmax()
    channel, kind_index = divmod(int(cause), len(INCIDENT_KINDS))
    kind = INCIDENT_KINDS[kind_index]
    if kind == "spike" and np.count_nonzero(kinds[is_core] == kind_index) > _MAX_SPIKE_STEPS:
        kind = "level"
    is_high = interval_scores > 1
    is_included = is_core | (is_high & _IS_POINTWISE[kinds])
    is_included[2 * window : -2 * window] |= is_high[2 * window : -2 * window]  # Beyond any flank.
    is_included[0] |= interval.start == 0 and is_high[0]  # Still anomalous where the series ends.
    is_included[-1] |= interval.stop == len(scores) and is_high[-1]
    start, end = (interval.start + np.flatnonzero(is_included)[[0, -1]]).tolist()
    score = float(scores[peak])
    if kind in ("spike", "season", "stuck") and end - start < 2 * _MAX_SPIKE_STEPS:
        start, end = _trim_spike(X[:, channel], start, end, peak)
        others = np.r_[X[max(0, start - window) : start, channel], X[end + 1 :, channel][:window]]
        is_usual = (others >= X[peak, channel]).any() and (others <= X[peak, channel]).any()
        kind = "spike" if kind == "season" and not is_usual else kind  # Unusual at any phase.
    return Incident(start, end, score, channel, peak, kind)


def _trim_spike(x: Floats, start: int, end: int, peak: int) -> tuple[int, int]:
    """Return `start` and `end` without the steps that only averaging over a spike raised."""
    margin = _MAX_SPIKE_STEPS
    values = x[max(0, start - margin) : end + 1 + margin] / 4  # Differences must not overflow.
    if start < margin or end + margin >= len(x) or not np.isfinite(values).all():
        return start, end
    inside = values[margin - 3 : 3 - margin]  # One step on each side may join the spike.
    deviations = np.abs(inside - np.linspace(inside[0], inside[-1], len(inside)))[2:-2]
    noise = compute_quantile(np.abs(np.diff(values)))
    # Beside a large spike, deviations within the signal's own range may be its curvature.
    curvature = min(deviations.max() / 10, np.ptp(np.quantile(values, [0.1, 0.9])))
    min_deviation = np.clip(4 * noise or np.inf, curvature, deviations.max() / 3)
    indices = start - 1 + np.flatnonzero(deviations >= min_deviation)
    return min(int(indices[0]), peak), max(int(indices[-1]), peak)
