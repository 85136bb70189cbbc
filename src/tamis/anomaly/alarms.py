"""Scores on one scale, and the score that inliers pass at a given rate."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats
from tamis.validation import check_positive

_MIN_TAIL_ROW_COUNT = 16  # a quantile with fewer rows above it is too unsure to use
_TRUSTED_HALVINGS = 4
_GAP = 4
_MIN_STEP = 0.25  # about what normal scores rise by, far out, as their tail halves
_GROUP_SHARE = 0.02


def check_rate(rate: float) -> float:
    """Return a false-alarm rate, if it is one."""
    return check_positive("false_alarm_rate", rate, below=0.5)


class RobustScale(NamedTuple):
    """The upper half of `(value - median) / unit` is about standard normal for inliers."""

    median: float
    unit: float

    @classmethod
    def fit(cls, values: Floats, min_unit: float) -> "RobustScale":
        """Fit a scale of at least `min_unit`."""
        median, high = np.quantile(values, [0.5, 0.9]).tolist()
        return cls(median, max((high - median) / NormalDist().inv_cdf(0.9), min_unit))


def compute_alarm_threshold(scores: Floats, rate: float) -> float:
    """Return the score that a fraction `rate` of inliers exceed. `scores` may include outliers.

    The tail is followed through the quantiles at which it halves. A step of more than twice the
    previous ones is discounted, and one of four times is a gap: rows beyond it are of another
    distribution and, if few, are excluded. From there, or where the rows end, the tail is
    extrapolated as an exponential one.
    """
    halving_count, ordered = -math.log2(rate), np.sort(scores)
    # Several sets of quantiles, or much would hang on whether one falls just inside a gap.
    threshold = np.mean(
        [_extrapolate_tail(ordered, first, halving_count) for first in (0.25, 0.5, 0.75, 1)]
    )
    # Never lower than for normal scores, so that a small group is safe; unless alarms are wanted.
    return max(float(threshold), -NormalDist().inv_cdf(rate) - max(0, math.log10(rate / 1e-3)))


def _extrapolate_tail(ordered: Floats, first: float, halving_count: float) -> float:
    """The score that is left after `halving_count` halvings, stepping from `first` on."""
    observed_count = max(
        _TRUSTED_HALVINGS, int(math.log2(len(ordered) / _MIN_TAIL_ROW_COUNT) + 1 - first)
    )
    indices = (1 - 0.5 ** (first + np.arange(observed_count))) * (len(ordered) - 1)
    observed = ordered[indices.round().astype(int)].tolist()
    thresholds = observed[:_TRUSTED_HALVINGS]
    while first + len(thresholds) - 1 < halving_count:
        recent = thresholds[-4:]
        step = max(_MIN_STEP, (recent[-1] - recent[0]) / (len(recent) - 1))
        step_ratio = (
            (observed[len(thresholds)] - thresholds[-1]) / step
            if len(thresholds) < observed_count
            else 1
        )
        inlier_count = int(np.searchsorted(ordered, thresholds[-1] + step * _GAP))
        if step_ratio > _GAP and inlier_count >= (1 - _GROUP_SHARE) * len(ordered):
            return _extrapolate_tail(ordered[:inlier_count], first, halving_count)
        thresholds.append(thresholds[-1] + step * min(step_ratio, max(1, 3 - step_ratio / 2)))
    return float(np.interp(halving_count, first + np.arange(len(thresholds)), thresholds))
