"""Tests each group's estimate against those of the other groups, as a meta-analysis does.

The null model: an estimate is the common value, plus a random effect of its group, plus sampling
error of known variance. The variance of the effects is the estimator of Paule and Mandel (1982)
with a quantile for the mean, so that a quarter of the groups can be outliers.
"""

import math

import numpy as np

from tamis.anomaly.residuals import compute_normal_scores, convert_to_normal
from tamis.compute import Floats

_QUANTILE, _CHI_SQUARED_QUANTILE = 0.75, 1.323
_FREEDOM_PER_GROUP = 0.6  # The efficiency of that quantile as a scale, for normal data.
# However many groups there are, their effects and the errors of small ones are not quite normal.
_MAX_FREEDOM = 10


def score_estimates(estimates: Floats, variances: Floats) -> Floats:
    """Return -log10 of the two-sided probability of `estimates[group, test]`. NaN scores 0."""
    counts = np.count_nonzero(~np.isnan(estimates), axis=0).clip(1)
    ordered = np.sort(estimates, axis=0)
    tests = np.arange(estimates.shape[1])
    squares = (
        estimates - (ordered[(counts - 1) // 2, tests] + ordered[counts // 2, tests]) / 2
    ) ** 2
    ranks = (_QUANTILE * (counts - 1)).astype(np.intp)
    between = np.sort(squares / _CHI_SQUARED_QUANTILE - variances, axis=0)[ranks, tests].clip(0)
    totals = between + np.where(np.isnan(estimates), np.nan, variances)
    # The median's own variance is pi / 2 times that of a mean.
    totals += math.pi / 2 * np.sort(totals, axis=0)[counts // 2, tests] / counts
    ratios = np.divide(squares, totals, out=np.zeros_like(squares), where=totals > 0)
    deviates = convert_to_normal(ratios, np.minimum(_FREEDOM_PER_GROUP * counts, _MAX_FREEDOM))
    return compute_normal_scores(deviates) - math.log10(2)


def estimate_inflation(scores: Floats) -> float:
    """Return by how much the groups' best `scores[group, test]` exceed those of the null model.

    Where most groups have labels of their own, each label's test fails for few groups, but most
    groups fail one. Subtracting this leaves those that stand out even so (an empirical null).
    """
    observed = np.quantile(scores.max(axis=1), _QUANTILE, method="lower")
    return max(0.0, float(observed) - math.log10(scores.shape[1] / (1 - _QUANTILE)))
