"""Tail probabilities of two-sample statistics when the side of each row is assigned at random."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tamis.compute import Floats, jit

Mask = NDArray[np.bool_]

SIGNIFICANCE_LEVEL = 0.05
#: Half of the smallest shift that must be reported, which is 0.1 standard deviations.
MIN_EFFECT_SIZE = 0.05
_MAX_NORMAL_SCORE = 2.0  # Up to this z-score no test is significant, so that precision is moot.
_MIN_EXPECTED_COUNT = 5  # Cochran's rule for the chi-squared approximation.
_MAX_NEWTON_STEPS = 40


class Evidence(NamedTuple):
    """The outcome of one test. `effect_size` is in standard deviations of a normal shift."""

    p_value: float = 1.0
    effect_size: float = 0.0

    def adjust(self, weight: float) -> "Evidence":
        """Apply Bonferroni's correction for a test that has `weight` of the significance level."""
        return Evidence(min(1.0, self.p_value / weight), self.effect_size)

    @property
    def is_significant(self) -> bool:
        """Whether `p_value` is at most `SIGNIFICANCE_LEVEL`."""
        return bool(self.p_value <= SIGNIFICANCE_LEVEL)

    @property
    def has_drift(self) -> bool:
        """Whether the difference is significant and not negligible."""
        return self.is_significant and bool(self.effect_size >= MIN_EFFECT_SIZE)


def compute_normal_tail(score: float) -> float:
    """Return the probability that a standard normal variable exceeds `score`."""
    return math.erfc(score / math.sqrt(2)) / 2


def compute_share_effects(first_shares: ArrayLike, second_shares: ArrayLike) -> Floats:
    """Return Cohen's h, which is near the normal shift of the same Hellinger distance."""
    return 2 * np.abs(np.arcsin(np.sqrt(first_shares)) - np.arcsin(np.sqrt(second_shares)))


def compute_fisher_p_values(counts: ArrayLike, sizes: tuple[int, int]) -> Floats:
    """Return the two-sided mid-p value of Fisher's exact test for each column of `counts`.

    `counts[side, cell]` of the `sizes[side]` rows lie in a cell.
    """
    first, second = np.ascontiguousarray(counts, np.float64)
    return _sum_hypergeometric_tails(first, second, float(sizes[0]), float(sizes[1]))


def scan_cells(counts: NDArray, sizes: tuple[int, int]) -> tuple[Evidence, int]:
    """Return the evidence, adjusted for the number of cells, and the index of the strongest cell.

    Cells with too few rows to be significant are not counted (Tarone's correction).
    """
    if not counts.shape[1]:
        return Evidence(), 0
    p_values, totals = compute_fisher_p_values(counts, sizes), counts.sum(axis=0)
    lower_bounds = np.sort((min(sizes) / sum(sizes)) ** totals.astype(float))
    ranks = np.arange(1, len(totals) + 1)
    cell_count = max(1, int((lower_bounds * ranks <= SIGNIFICANCE_LEVEL).sum()))
    effects = compute_share_effects(counts[0] / sizes[0], counts[1] / sizes[1])
    index = int(np.lexsort((-effects, p_values))[0])
    return Evidence(float(p_values[index]), float(effects[index])).adjust(1 / cell_count), index


def compare_histograms(counts: NDArray, sizes: tuple[int, int]) -> Evidence:
    """Apply Pearson's test to disjoint cells. Small cells and uncounted rows form one more cell."""
    size, total_size = np.array(sizes, float), float(sum(sizes))
    counts = counts[:, counts.sum(axis=0) * size.min() / total_size >= _MIN_EXPECTED_COUNT]
    if (remainder := size - counts.sum(axis=1)).sum() * size.min() / total_size >= 1:
        counts = np.column_stack([counts, remainder])
    if (degrees := counts.shape[1] - 1) < 1:
        return Evidence()
    expected = np.outer(size / total_size, counts.sum(axis=0))
    # The Cressie-Read statistic of power 2/3 follows the chi-squared law best at small counts.
    statistic = max(0.0, 1.8 * float((counts * ((counts / expected) ** (2 / 3) - 1)).sum()))
    variance = 2 / (9 * degrees)  # Of the Wilson-Hilferty cube root.
    score = ((statistic / degrees) ** (1 / 3) - 1 + variance) / math.sqrt(variance)
    effect = math.sqrt(max(0.0, statistic - degrees) * (1 / size).sum())
    return Evidence(compute_normal_tail(score), effect)


def compute_mean_p_value(scores: Floats, split: int) -> float:
    """Return the two-sided permutation p-value for the mean of `scores[:split]` against the rest.

    A saddlepoint approximation keeps the far tail right for skewed scores and unequal sides.
    """
    count = len(scores)
    centered = scores - scores.mean(dtype=float)
    if not 0 < split < count or not (norm := math.sqrt(np.square(centered).sum())):
        return 1.0
    centered = centered.astype(float) * (math.sqrt(1 - 1 / count) / norm)
    share, total = split / count, float(centered[:split].sum())
    score = abs(total) / math.sqrt(share * (1 - share))
    if score > _MAX_NORMAL_SCORE:
        score = _compute_saddlepoint_score(centered * np.sign(total), share, abs(total))
    log_splits = math.lgamma(count + 1) - math.lgamma(split + 1) - math.lgamma(count - split + 1)
    return min(1.0, 2 * max(compute_normal_tail(score), math.exp(-log_splits)))


@jit
def _compute_saddlepoint_score(scores: Floats, share: float, total: float) -> float:
    """Return Barndorff-Nielsen's r* for the sum of `scores`, each included with chance `share`."""
    tilt, low, high = total / (share * (1 - share)), 0.0, np.inf
    root, variance = 0.0, 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        cumulant, mean, variance = 0.0, 0.0, 1e-300
        for score in scores:
            exponent = tilt * score
            decay = math.exp(-abs(exponent))
            included = share if exponent > 0 else share * decay
            normalizer = included + (1 - share) * (decay if exponent > 0 else 1.0)
            chance = included / normalizer
            cumulant += max(exponent, 0.0) + math.log(normalizer)
            mean += score * chance
            variance += score * score * chance * (1 - chance)
        root = math.sqrt(max(2 * (tilt * total - cumulant), 1e-12))
        if abs(total - mean) <= 1e-3 * math.sqrt(variance) or root > 40:  # The tail underflows.
            break
        low, high = (tilt, high) if mean < total else (low, tilt)
        step = min(tilt + (total - mean) / variance, 2 * tilt)
        tilt = step if low < step < high else (low + high) / 2
    # The correction diverges at the end of the support, where the variance vanishes.
    return root + math.log(max(tilt * math.sqrt(variance) / root, 0.1)) / root


@jit
def _compute_log_binomial(count: float, chosen: float) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


@jit
def _sum_hypergeometric_tails(
    first: Floats, second: Floats, first_size: float, second_size: float
) -> Floats:
    p_values = np.empty(len(first))
    for i in range(len(first)):
        low, high, low_size, high_size = first[i], second[i], first_size, second_size
        if low * high_size > high * low_size:
            low, high, low_size, high_size = high, low, high_size, low_size
        term = math.exp(
            _compute_log_binomial(low_size, low)
            + _compute_log_binomial(high_size, high)
            - _compute_log_binomial(low_size + high_size, low + high)
        )
        tail = term / 2
        while term > 1e-10 * tail:
            term *= low * (high_size - high) / ((low_size - low + 1) * (high + 1))
            tail, low, high = tail + term, low - 1, high + 1
        p_values[i] = min(1.0, 2 * tail)
    return p_values
