"""How much of a discrete variable the other variables explain, from contingency tables.

Each pair gets Pearson's chi-square test, with a Bonferroni correction. The effect size is the
squared canonical correlation of correspondence analysis, less the share of the statistic that is
expected under independence, as in Bergsma's correction of Cramér's V.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints
from tamis.features.redundancy import MIN_EXPECTED_COUNT

MIN_EXPLAINED_SHARE = 0.3**2  # Cohen's medium effect.
_SIGNIFICANCE_LEVEL = 0.01
_MIN_DETERMINED_SHARE = 0.9  # As for collinear columns: a variance inflation factor of 10.
_MAX_LEVEL_COUNT = 32  # Bounds the size of a contingency table.
# Two rare levels that coincide have a canonical correlation of 1, however few rows they have.
_MIN_LEVEL_SHARE = 0.01
# A bin that straddles two groups lowers the explained share: for three, by 12% with 8 bins.
_MAX_BIN_COUNT = 16


class Association(NamedTuple):
    """The relation of one variable to the predictors, which the indices refer to.

    Attributes
    ----------
    explained_share : float
        The largest share of the variance of `level_scores` that one predictor explains.
    level_scores : ndarray
        The score of each level on the first axis of correspondence analysis.
    strongest : int or None
        The predictor with the largest significant association.
    equivalents : list of int
        The predictors that have the same levels under other names.
    """

    explained_share: float
    level_scores: Floats
    strongest: int | None
    equivalents: list[int]


def pool_levels(codes: Ints, code_count: int) -> Ints:
    """Return the level of each code. Rare codes share one, which is -1 if it is still rare."""
    counts = np.bincount(codes, minlength=code_count)
    min_count = max(MIN_EXPECTED_COUNT, _MIN_LEVEL_SHARE * len(codes))
    frequent = np.argsort(-counts, kind="stable")[:_MAX_LEVEL_COUNT]
    frequent = np.sort(frequent[counts[frequent] >= min_count])
    has_pool = len(codes) - counts[frequent].sum() >= min_count
    levels = np.full(code_count, len(frequent) if has_pool else -1)
    levels[frequent] = np.arange(len(frequent))
    return levels


def compute_quantile_bins(values: Floats) -> Ints:
    """Return the bin of each value, or -1 for NaN. There are few enough for Cochran's rule."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return np.full(len(values), -1)
    count = int(np.clip(round((len(ordered) / MIN_EXPECTED_COUNT) ** 0.5), 2, _MAX_BIN_COUNT))
    edges = np.unique(ordered[np.arange(1, count) * len(ordered) // count])
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values))


class AssociationTest:
    """Tests variables against `predictors`, each of which has a level per row, or -1 if missing."""

    def __init__(self, predictors: list[Ints], is_discrete: list[bool]) -> None:
        self._is_discrete = np.array(is_discrete)
        self._sizes = np.array([max(1, levels.max() + 1) for levels in predictors])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._indicators = np.vstack([_create_indicators(levels) for levels in predictors])
        self._critical_score = -NormalDist().inv_cdf(_SIGNIFICANCE_LEVEL / len(predictors))

    def measure_association(self, levels: Ints, excluded: list[int]) -> Association:
        """Return the association of `levels` with the predictors that are not `excluded`.

        A predictor in which the variable is nested, or the reverse, is a definition (city and
        country) and no evidence of groups. It does not count toward `explained_share`.
        """
        counts = (_create_indicators(levels) @ self._indicators.T).astype(np.float64)
        row_totals, column_totals = self._sum_by_predictor(counts), counts.sum(axis=0)
        totals = np.maximum(row_totals.sum(axis=0), 1)
        expected = np.repeat(row_totals / totals, self._sizes, axis=1) * column_totals
        variances = expected * np.repeat(totals, self._sizes)
        residuals = (counts - expected) / np.sqrt(np.where(variances > 0, variances, 1))
        inertias = self._sum_by_predictor(np.square(residuals).sum(axis=0))
        row_ranks = np.count_nonzero(row_totals, axis=0) - 1
        column_ranks = self._sum_by_predictor(np.sign(column_totals)) - 1
        freedom = np.maximum(row_ranks * column_ranks, 1)
        ratios = totals * inertias / freedom
        # The Wilson-Hilferty transform of chi-square is a standard normal variable.
        scores = (np.cbrt(ratios) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))
        is_related = scores > self._critical_score
        is_related[excluded] = False
        strongest = int(np.argmax(inertias * is_related)) if is_related.any() else None
        determined_ranks = inertias / _MIN_DETERMINED_SHARE
        is_equivalent = is_related & (determined_ranks >= np.maximum(row_ranks, column_ranks))
        is_equivalent &= totals >= _MIN_DETERMINED_SHARE * np.count_nonzero(levels >= 0)
        is_nested = determined_ranks >= np.minimum(row_ranks, column_ranks)
        related = residuals * np.repeat(is_related, self._sizes)
        axis = np.linalg.eigh(related @ related.T)[1][:, -1]
        shares = self._sum_by_predictor(np.square(axis @ related)) * (1 - 1 / np.maximum(ratios, 1))
        level_counts = np.bincount(levels[levels >= 0], minlength=len(axis))
        level_scores = axis / np.sqrt(np.maximum(level_counts, 1))
        level_scores *= np.sign(level_scores[np.abs(level_scores).argmax()])
        shares[is_nested & self._is_discrete] = 0
        equivalents = np.flatnonzero(is_equivalent & self._is_discrete).tolist()
        return Association(float(shares.max()), level_scores, strongest, equivalents)

    def _sum_by_predictor(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts, axis=-1)


def _create_indicators(levels: Ints) -> Floats:
    return np.equal.outer(np.arange(max(1, levels.max() + 1)), levels).astype(np.float32)
