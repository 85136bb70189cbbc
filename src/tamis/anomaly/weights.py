"""Weighted Bonferroni, with weights that depend on the false-alarm rate.

Up to a rate of 0.003, above any default, each test has its fixed share of the rate. At higher
rates the share of each secondary test shrinks by the factor `sqrt(0.003 / rate)`, and the primary
test takes what they leave. Ordinary rows are thus ranked by one statistic, not by the noisy maximum
of several, and the shares sum to at most 1 at every rate.
"""

import math

import numpy as np

from tamis.compute import Floats

_FIXED_SHARE_SCORE = 2.5
#: A secondary score of this much plus its penalty is weighted to -0.1. That is below any weighted
#: primary score that is not negative itself, which is at least -0.025.
NEGLIGIBLE_SECONDARY_SCORE = 1.2


def weight_primary_scores(scores: Floats, penalty: float) -> Floats:
    """Return the scores of the primary test, whose fixed share is `10**-penalty`."""
    # Solve p = rate - (1 - share) * sqrt(fixed_rate * rate), a quadratic in sqrt(rate).
    half_slope = (1 - 10**-penalty) * 10 ** (-_FIXED_SHARE_SCORE / 2) / 2
    roots = half_slope + np.sqrt(half_slope**2 + np.exp(scores.clip(-300, 300) * -math.log(10)))
    is_fixed = scores - penalty >= _FIXED_SHARE_SCORE
    return np.where(is_fixed, scores - penalty, np.log(roots) * (-2 / math.log(10)))


def weight_secondary_scores(scores: Floats, penalty: float) -> Floats:
    """Return the scores of a secondary test, whose fixed share is `10**-penalty`."""
    scores = scores - penalty
    return np.asarray(scores + np.minimum(scores - _FIXED_SHARE_SCORE, 0))
