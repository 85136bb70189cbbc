"""The score of each step of one channel, from all of its views."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints
from tamis.timeseries.calibration import (
    compute_block_maxima,
    compute_typical_peak,
    discount_recurring_peaks,
    estimate_limit,
    estimate_resolution,
    get_normal_limit,
)
from tamis.timeseries.findings import INCIDENT_KINDS
from tamis.timeseries.medians import compute_quantile
from tamis.timeseries.period import SHORT_SERIES_STEPS, Window
from tamis.timeseries.shapes import score_shapes
from tamis.timeseries.shifts import find_shifts
from tamis.timeseries.steps import (
    LINEAR_RANGE,
    Mask,
    compute_bin_means,
    compute_moving_average,
    dilate,
    standardize,
)
from tamis.timeseries.stuck import find_stuck_runs
from tamis.timeseries.views import VIEW_LINEAR_RANGE, View, iterate_views

_MIN_CYCLE_COUNT = 4
_BASELINE = 0.7  # The share of its typical peak up to which a view scores 0.
_VIEW_WEIGHT = 0.7  # Beside the matching. From 0.6 to 1, precision on service metrics is the same.
_APERIODIC_THRESHOLD = 1.2  # The matching score of a random walk seldom exceeds this.
_MIN_UNEXPLAINED_SHARE = (
    0.7  # On NAB, lower values cost AUC; on service metrics, 1 costs precision.
)
_EXACT_CLARITY = 0.9  # Of a period whose cycles nearly coincide.
_CONTEXT_RADIUS = 12  # In bins.
_MIN_CONTEXT_STEPS = 121  # On each side. With this context, the AUC on NAB rises from 0.80 to 0.82.


class ChannelSettings(NamedTuple):
    """What the scores of a channel depend on, besides its values."""

    window: Window
    is_window_given: bool
    seasons: tuple[int, ...]
    seed: int
    channel_count: int

    def get_periods(self, step_count: int) -> list[int]:
        """Return the period, if there is one, and the seasons that recur often enough."""
        periods = [self.window.steps] if self.window.clarity or self.is_window_given else []
        seasons = (each for each in self.seasons if 2 <= each <= step_count // _MIN_CYCLE_COUNT)
        return list(dict.fromkeys([*periods, *sorted(seasons)]))


class ChannelScores(NamedTuple):
    """For each step: a score that is anomalous above 1, the same before the channel's tail raised
    its threshold, and the index in `INCIDENT_KINDS` of its main cause.
    """

    scores: Floats
    evidence: Floats
    kinds: Ints


def score_channel(x: Floats, missing: Mask, settings: ChannelSettings) -> ChannelScores:
    """Score the standardized channel `x`. Missing steps score 0."""
    window, periods = settings.window, settings.get_periods(len(x))
    period = periods[0] if window.clarity or settings.is_window_given else 0
    stuck_runs = find_stuck_runs(x, missing, max(periods, default=0))
    if shifts := find_shifts(x, period):
        x = x.copy()
        for shift in shifts:
            x[shift.start :] -= shift.size
        x = standardize(x, missing, VIEW_LINEAR_RANGE)
    resolution, channel_count = estimate_resolution(x), settings.channel_count
    evidence, kinds, threshold = score_views(
        iterate_views(x, period), missing, periods, channel_count, resolution
    )
    if window.clarity > _EXACT_CLARITY:  # An edge whose phase drifts escapes the discount by phase.
        evidence /= max(1, 2 * compute_quantile(compute_block_maxima(evidence, period), 0.5))
    if len(x) > SHORT_SERIES_STEPS or (period and period not in settings.seasons):
        shape_scores, shape_kinds = score_shapes(
            x, missing, window, settings.seed, channel_count, resolution
        )
        shape_scores /= 1 if period else _APERIODIC_THRESHOLD
        scores = _compute_unexplained_share(evidence, window.steps)
        scores *= shape_scores
        evidence *= _VIEW_WEIGHT
        threshold = max(1, _VIEW_WEIGHT * threshold)
        np.copyto(kinds, shape_kinds, where=scores > evidence)
        # Sharp edges in every cycle raise the threshold, and must not hide an anomalous shape.
        is_edged = window.clarity > _EXACT_CLARITY and evidence.max() < threshold
        np.hypot(evidence, scores * threshold if is_edged else scores, out=scores)
        np.hypot(evidence, shape_scores, out=evidence)
    else:
        scores = evidence.copy()
    scores /= threshold
    if len(x) > SHORT_SERIES_STEPS:
        _add_context(scores, x, window.steps, threshold)
    events = [(steps, ratio, "stuck") for steps, ratio in stuck_runs]
    for shift in shifts:  # A shift within a gap shows at the next value.
        start = shift.start + int(missing[shift.start :].argmin())
        events.append((slice(start, start + 1), shift.score, "shift"))
    for steps, ratio, kind in events:
        np.maximum(scores[steps], 1 + np.log(ratio) / 4, out=scores[steps])
        kinds[steps] = INCIDENT_KINDS.index(kind)
    scores[missing] = evidence[missing] = 0
    return ChannelScores(scores, evidence, kinds)


def _add_context(scores: Floats, x: Floats, window: int, threshold: float) -> None:
    """Raise `scores` toward 1 where `x` is far from its median over two windows.

    This ranks the steps below the threshold. It makes none anomalous, since a drift does the same.
    """
    size = max(1, min(max(window, _MIN_CONTEXT_STEPS), len(x) // 16) // _CONTEXT_RADIUS)
    squares = compute_bin_means(np.square(np.minimum(np.abs(x), 2 * LINEAR_RANGE)), size)
    distances = np.sqrt(compute_moving_average(squares, _CONTEXT_RADIUS))
    distances /= compute_quantile(distances, 0.9) + 0.1 * distances.mean() + 1e-3
    excess = np.log1p(distances) ** 2
    excess = np.maximum(excess - compute_quantile(excess), 0) / threshold**2
    shares = np.repeat(excess / (1 + excess), size)
    part = scores[: len(shares)]
    shares *= np.maximum(1 - np.square(part), 0)
    np.hypot(part, np.sqrt(shares, out=shares), out=part)


def _compute_unexplained_share(evidence: Floats, window: int) -> Floats:
    """Return the share of each step's matching score that a higher peak nearby does not explain.

    A short fault raises the matching score of every window that holds it.
    """
    size = max(4, window // 8)
    peaks = dilate(np.maximum.reduceat(evidence, np.arange(0, len(evidence), size)), 4)
    shares = evidence + 1
    shares /= np.repeat(np.maximum(peaks, 1), size)[: len(evidence)]
    return np.clip(shares, _MIN_UNEXPLAINED_SHARE, 1, out=shares)


def score_views(
    views: Iterable[View], missing: Mask, periods: list[int], channel_count: int, resolution: float
) -> tuple[Floats, Ints, float]:
    """Return each step's evidence, the kind of its highest view, and the threshold.

    Each view is measured in its own typical peaks. The evidence is their weighted 4-norm, which is
    between their mean and their maximum. The threshold is 1 for normal noise, and higher for a
    heavier tail. A limit from each view's own tail would penalize the views that see the anomalies:
    on service metrics it lowers average precision from 0.65 to 0.55.
    """
    total, highest = np.zeros((2, len(missing)), np.float32)
    kinds, weight_sum = np.zeros(len(missing), np.uint8), 0.0
    known = ~missing if missing.any() else slice(None)
    for kind, values, width, weight in views:
        values /= compute_typical_peak(values[known]) + resolution / width**0.5
        for period in periods:
            discount_recurring_peaks(values, period)
        np.square(np.square(values, out=values), out=values)
        values *= weight**2
        weight_sum += weight**2
        total += values
        kinds[values > highest] = INCIDENT_KINDS.index(kind)
        np.maximum(highest, values, out=highest)
    total = np.sqrt(np.sqrt(total / weight_sum))
    normal_limit = get_normal_limit(len(total), channel_count)
    limit = estimate_limit(total[known], normal_limit, channel_count)
    total -= _BASELINE
    np.maximum(total, 0, out=total)
    total /= normal_limit - _BASELINE
    return total, kinds, (limit - _BASELINE) / (normal_limit - _BASELINE)
