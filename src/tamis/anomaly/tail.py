"""Tail probabilities of a statistic, estimated so that its outliers cannot move them.

The null model: beyond a high quantile, a Box-Cox transform of the excess over the median is
exponential. The power 0 gives a Pareto tail, and the power 1 an exponential one. The spacings of
the order statistics, each times its rank, are then independent exponentials (Renyi 1953). With k of
them that sum to S, a new value passes theirs by t with probability (1 + t / S)^-k, exactly and
whatever the scale. For the power 0 that is Hill's estimator (1975), with its uncertainty included.
The power rises from 0 only as far as the spacings show a lighter tail, so errors are conservative.

Outliers are removed first, by testing outwards. The model is fitted to a band of ranks, and the
values above the band are counted against its prediction. Those that are ten times too many are
dropped, which is the procedure of Benjamini and Hochberg (1995) at a false discovery rate of 0.1.
They are kept if they continue the other values as a Pareto tail, which a light body can hide.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from tamis.anomaly.tail_bands import MIN_BAND_SIZE, NullTail, count_outliers, fit_band, get_band_end
from tamis.anomaly.tail_table import MAX_EXCESS, TailTable
from tamis.compute import Floats, Ints

#: Values beyond a gap are a group of their own, and not outliers, if they exceed this share.
MAX_OUTLIER_SHARE = 0.025
_MAX_FEW_OUTLIERS = 5  # In a short sample, this many are allowed if they are an eighth at most.
_MIN_DISTINCT_ABOVE_MASS = 10  # With as many values above a point mass, they form the tail alone.
_MIN_PARETO_SIZE = 12  # With fewer spacings, Kolmogorov's test cannot reject a gap.
_MAX_HILL_ESTIMATE = 0.5  # That of the heaviest tail with a finite variance.
_KOLMOGOROV_LIMIT = 1.63  # The critical value at 1%.
_KNOT_COUNT = 24
_RELATIVE_PRECISION = 1e-6  # The scale of a statistic that is constant.


@dataclass(frozen=True, eq=False)
class TailModel:
    """The upper tail of a statistic. A *score* is -log10 of the probability of reaching a value.

    Scores are interpolated up to the last of `knots`, and beyond it follow `tail`, which describes
    the excess over `origin`.
    """

    knots: Floats
    knot_scores: Floats
    origin: float
    resolution: float
    tail: NullTail
    score_offset: float

    @classmethod
    def fit(cls, values: Floats, resolution: float = 0.0) -> Self:
        """Fit to the finite `values` of a sample. Discrete ones differ by `resolution` or more."""
        values = np.asarray(values, np.float64)
        return cls.fit_sorted(np.sort(values[np.isfinite(values)]), resolution)

    @classmethod
    def fit_sorted(cls, ordered: Floats, resolution: float = 0.0) -> Self:
        """Fit to finite float64 values in ascending order."""
        ordered = ordered if len(ordered) else np.zeros(1)
        count, origin = len(ordered), float(ordered[(len(ordered) - 1) // 2])
        excesses, resolution = _compute_excesses(ordered, origin, resolution)
        max_outlier_count = max(int(MAX_OUTLIER_SHARE * count), min(_MAX_FEW_OUTLIERS, count // 8))
        logs = np.log(excesses)
        outlier_count = count_outliers(excesses, logs, count, max_outlier_count, resolution)
        pareto = _fit_outer_pareto(excesses, outlier_count)
        if not pareto:
            excesses, logs = excesses[outlier_count:], logs[outlier_count:]
        # The usual choice for Hill's estimator, which balances its bias and its variance.
        size = min(len(excesses) - 1, max(MIN_BAND_SIZE, int(2 * math.sqrt(count))))
        tail = fit_band(excesses, logs, 0, size, count, resolution)._replace(spacing_count=size)
        if (depth := min(max_outlier_count, len(excesses) // 3)) and not tail.power:
            # A small group that was too near to be removed must not lengthen the tail beyond it.
            stop = get_band_end(excesses, depth)
            inner = fit_band(excesses, logs, depth, stop, count, resolution, 0)
            bound = inner.spacing_sum / inner.spacing_count * (1 + 3 / inner.spacing_count**0.5)
            tail = tail._replace(spacing_sum=min(tail.spacing_sum, size * bound))
        tail = pareto or tail._replace(threshold=float(excesses[size]))
        size = tail.spacing_count

        # Within the sample, a value is never taken as rarer than the others above it show.
        ranks, body_indices = _get_knot_ranks(size, count)
        decays = tail.compute_decay(excesses[ranks - 1])
        tail_counts = np.maximum((size + 1) * 10.0**-decays, ranks - 1).clip(1e-300)
        tail_knots = origin + excesses[ranks - 1]
        body = np.unique(ordered[body_indices]) - resolution / 2
        body = body[body < tail_knots[0]]
        body_counts = count - np.searchsorted(ordered, body)
        knots, first = np.unique(np.concatenate([body, tail_knots]), return_index=True)
        scores = np.log10((count + 1) / np.concatenate([body_counts, tail_counts])[first]).clip(0)
        scores = np.maximum.accumulate(scores)
        return cls(knots, scores, origin, resolution, tail, float(scores[-1] - decays[-1]))

    def score(self, values: Floats) -> Floats:
        """Return the score of each value, which keeps growing with it. NaN scores 0."""
        return self.table.score(values)

    @cached_property
    def table(self) -> TailTable:
        """This tail alone, in the form that is scored."""
        parameters = np.array([[self.origin, self.resolution, self.score_offset, *self.tail]])
        return TailTable(self.knots, self.knot_scores, np.array([0, len(self.knots)]), parameters)

    def get_limit(self, score: float) -> float:
        """Return the value that has this `score`."""
        if score <= self.knot_scores[-1]:
            return float(np.interp(score, self.knot_scores, self.knots)) + self.resolution / 2
        return self.origin + self.tail.invert_decay(score - self.score_offset) + self.resolution / 2


def estimate_resolution(ordered: Floats) -> float:
    """Return the step of a discrete sample in ascending order: the least between repeated values.

    If fewer than two values repeat, it is 1 for integers and otherwise 0.
    """
    gaps = np.diff(ordered[1:][ordered[1:] == ordered[:-1]])
    if len(gaps := gaps[gaps > 0]):
        return float(gaps.min())
    return float(np.array_equal(ordered, np.round(ordered)))


@lru_cache(64)
def _get_knot_ranks(size: int, count: int) -> tuple[Ints, Ints]:
    """Return the ranks of the knots in a tail of `size`, and their indices in `count` values."""
    ranks = np.unique(np.geomspace(1, size + 1, _KNOT_COUNT).round().astype(int))[::-1]
    shares = np.r_[np.linspace(1, 0.5, 8), np.geomspace(0.5, 0.5 / count, 2 * _KNOT_COUNT)]
    return ranks, (count * (1 - shares)).astype(int)


def _compute_excesses(ordered: Floats, origin: float, resolution: float) -> tuple[Floats, float]:
    """Return at least two excesses over `origin` in descending order, and the resolution in use.

    Equal values are spread evenly over their interval, which undoes their rounding.
    """
    start, stop = np.searchsorted(ordered, origin), np.searchsorted(ordered, origin, "right")
    excesses = np.minimum(ordered[stop:] / 2 - origin / 2, MAX_EXCESS / 2) * 2
    is_few = np.count_nonzero(np.diff(excesses)) + 1 < _MIN_DISTINCT_ABOVE_MASS
    if len(excesses) < 2 or (is_few and stop - start > 1):
        resolution = resolution or max(_RELATIVE_PRECISION * abs(origin), 1e-9)
        excesses = np.r_[np.zeros(max(4, int(stop - start))), excesses]
    if resolution := min(resolution, MAX_EXCESS):
        starts = np.flatnonzero(np.diff(excesses, prepend=-1))
        lengths = np.diff(starts, append=len(excesses))
        shares = (np.arange(len(excesses)) - starts.repeat(lengths) + 0.5) / lengths.repeat(lengths)
        spread = np.sort(excesses + (shares - 0.5) * resolution)
        excesses = spread[spread > 0] if np.count_nonzero(spread > 0) > 1 else excesses
    return np.maximum(excesses[::-1], 1 / MAX_EXCESS), resolution


def _fit_outer_pareto(excesses: Floats, size: int) -> NullTail | None:
    """Return the tail of the `size` largest `excesses`, if they continue the rest as a Pareto tail.

    Under that model, the partial sums of the spacings are uniform order statistics.
    """
    if size < _MIN_PARETO_SIZE:
        return None
    logs = np.log(excesses[: size + 1])
    sums = np.cumsum(-np.diff(logs) * np.arange(1, size + 1))
    if not 0 < sums[-1] <= size * _MAX_HILL_ESTIMATE:
        return None
    deviation = np.abs(sums / sums[-1] - np.arange(1, size + 1) / size).max()
    if deviation * math.sqrt(size) > _KOLMOGOROV_LIMIT:
        return None
    return NullTail(float(excesses[size]), 0.0, float(sums[-1]), size)
