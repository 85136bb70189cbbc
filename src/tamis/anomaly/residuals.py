"""The residual of a value within its group, on a scale that all groups share.

A group has a median, and a scale for each side from the ends of its usual range. The scales are
shrunk towards their common value by empirical Bayes, which makes a residual a moderated t statistic
(Smyth 2004). Wallace's approximation (1959) converts that to a normal deviate, so that small groups
count for less. Zero is not tested: it often stands for "none", apart from the other values (a
hurdle model).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tamis.anomaly.predictors import MIN_GROUP_SIZE, compute_uniform_sequence
from tamis.compute import Floats, Ints

#: The share of a group's values on each side of its usual range. As many may be errors.
USUAL_TAIL_SHARE = 0.05
# For n normal values, the log of the distance from the median to the 95% quantile has the variance
# 1.78 / n. That of a standard deviation with f degrees of freedom is 1 / (2 f).
_ROWS_PER_FREEDOM = 3.56
# The common scale counts for as much as a group of 7 to 356 rows.
_MIN_PRIOR_FREEDOM, _MAX_PRIOR_FREEDOM = 2, 100
_MAD_TO_DEVIATION = 1.4826
_MAX_NEGATIVE_SHARE = 0.01  # Fewer negative values can be errors in a positive column.
_MAX_SCALE = 1e150  # Its square is finite.


@dataclass(frozen=True, eq=False)
class GroupResiduals:
    """The distribution of one column in each group.

    Attributes
    ----------
    usual_ranges : ndarray of shape (2, group_count)
        The 5% and 95% quantiles, rounded inwards to values of the sample. They are NaN for a group
        that is too small to test. The last group is empty, and stands for all further ones.
    medians, freedoms : ndarray of shape (group_count,)
    scales : ndarray of shape (2, group_count)
        Below and above the median. Both are those of logarithms if `is_logarithmic`.
    resolution : float
        The step of the values.
    """

    usual_ranges: Floats
    medians: Floats
    scales: Floats
    freedoms: Floats
    is_logarithmic: bool
    resolution: float

    @classmethod
    def fit(
        cls, values: Floats, sizes: Ints, resolution: float, is_ordinal: bool
    ) -> tuple[Self, Floats] | None:
        """Return the model and the sample's residuals, or None if no group is large enough.

        `values` are in the order of their groups, which have `sizes`. If `is_ordinal`, the groups
        are adjacent bins. A bin's scales then cover its neighbors' ranges too, because its rows can
        come from either side of a step.
        """
        ordered: Floats = np.array(values, np.float64)
        sizes = np.append(sizes, 0)
        stops = np.cumsum(sizes)[sizes > 0].tolist()
        for start, stop in zip([0, *stops], stops, strict=False):
            ordered[start:stop].sort()
        ordered, sizes = _filter_values(ordered, sizes, np.isfinite(ordered))
        if sizes.max() < MIN_GROUP_SIZE:
            return None
        usual_ranges = _get_quantiles(ordered, sizes)[::2]
        ordered, sizes = _filter_values(ordered, sizes, ordered != 0)
        if is_logarithmic := _prefers_logarithms(ordered, sizes):
            ordered, sizes = _filter_values(ordered, sizes, ordered > 0)
        if not (is_tested := sizes >= MIN_GROUP_SIZE).any():
            return None
        ordered, sizes = _filter_values(ordered, sizes, is_tested.repeat(sizes))
        usual_ranges[:, ~is_tested] = np.nan

        quantiles = _get_quantiles(ordered, sizes)[:, is_tested]
        ends = _transform(quantiles[::2], np.array([[-0.5], [0.5]]) * resolution, is_logarithmic)
        medians, freedoms = np.ones((2, len(sizes)))
        scales = np.ones((2, len(sizes)))
        medians[is_tested] = _transform(quantiles[1], 0, is_logarithmic)
        widths = np.abs((_widen_ranges(ends) if is_ordinal else ends) - medians[is_tested])
        is_tied = quantiles[::2] == quantiles[1]
        scales[:, is_tested], freedoms[is_tested] = _fit_scales(widths, sizes[is_tested], is_tied)
        model = cls(usual_ranges, medians, scales, freedoms, is_logarithmic, resolution)
        # Rounding is undone by jitter, as in randomized quantile residuals (Dunn and Smyth 1996).
        offsets = (compute_uniform_sequence(len(ordered)) - 0.5) * resolution
        return model, model._standardize(ordered, offsets, np.arange(len(sizes)).repeat(sizes))

    def find_unusual(self, values: Floats, groups: Ints) -> tuple[Ints, Floats]:
        """Return the indices of the tested values outside their usual range, and their residuals.

        A rounded value is taken at the end of its interval that is nearer to the range.
        """
        lows, highs = self.usual_ranges
        is_low = values < lows.take(groups, mode="clip")
        rows = np.flatnonzero(is_low | (values > highs.take(groups, mode="clip")))
        rows = rows[self.is_tested(values[rows], groups[rows])]
        offsets = np.where(is_low[rows], 0.5, -0.5) * self.resolution
        return rows, self._standardize(values[rows].astype(np.float64), offsets, groups[rows])

    def is_tested(self, values: Floats, groups: Ints) -> NDArray[np.bool_]:
        """Return whether the model describes each value in its group."""
        has_model = ~np.isnan(self.usual_ranges[0].take(groups, mode="clip"))
        return np.asarray(has_model & ((values if self.is_logarithmic else np.abs(values)) > 0))

    def _standardize(self, values: Floats, offsets: Floats, groups: Ints) -> Floats:
        differences = _transform(values, offsets, self.is_logarithmic) - self.medians[groups]
        scales = self.scales.ravel()[groups + (differences > 0) * len(self.medians)]
        with np.errstate(over="ignore"):
            squares = np.minimum((differences / scales) ** 2, _MAX_SCALE**2)
        return np.copysign(convert_to_normal(squares, self.freedoms[groups]), differences)


def convert_to_normal(squares: Floats, freedoms: Floats) -> Floats:
    """Return the magnitudes of the normal deviates that are as rare as squared t statistics."""
    return np.asarray(np.sqrt(freedoms * np.log1p(squares / freedoms)))


def compute_normal_scores(residuals: Floats) -> Floats:
    """Return -log10 of a bound on the standard normal tail: Chernoff's, or else Mills' ratio."""
    magnitudes = np.abs(residuals)
    factors = np.maximum(2, magnitudes * math.sqrt(2 * math.pi))
    return magnitudes**2 / (2 * math.log(10)) + np.log10(factors)


def _transform(values: Floats, offsets: Floats | float, is_logarithmic: bool) -> Floats:
    """Return `values + offsets`, or its logarithm, for which at most half a value is subtracted."""
    shifted = values + offsets
    return np.asarray(np.log(np.maximum(shifted, values / 2)) if is_logarithmic else shifted)


def _filter_values(ordered: Floats, sizes: Ints, is_kept: NDArray[np.bool_]) -> tuple[Floats, Ints]:
    """Return the values that are kept, and how many each group has of them."""
    if is_kept.all():
        return ordered, sizes
    dropped_counts = np.searchsorted(np.flatnonzero(~is_kept), np.cumsum(sizes))
    return ordered[is_kept], sizes - np.diff(dropped_counts, prepend=0)


def _get_end_ranks(sizes: Ints) -> Ints:
    """Return how many values of each group lie beyond either end of its usual range."""
    return -((1 - sizes) // round(1 / USUAL_TAIL_SHARE))


def _get_quantiles(ordered: Floats, sizes: Ints) -> Floats:
    """Return each group's lower end, median and upper end. Those of an empty one are arbitrary."""
    starts, ranks = np.cumsum(sizes) - sizes, _get_end_ranks(sizes)
    indices = starts + np.array([ranks, (sizes - 1) // 2, sizes // 2, sizes - 1 - ranks])
    low, below, above, high = ordered.take(indices, mode="clip")
    return np.array([low, below / 2 + above / 2, high])


def _prefers_logarithms(ordered: Floats, sizes: Ints) -> bool:
    """Return whether the values are positive, and their logarithms have less quantile skewness."""
    if np.count_nonzero(ordered < 0) >= _MAX_NEGATIVE_SHARE * len(ordered):
        return False
    quantiles = _get_quantiles(ordered, sizes)
    is_used = (sizes >= MIN_GROUP_SIZE) & (quantiles[0] > 0)
    linear, logarithmic = (
        abs(np.sum(sizes[is_used] * (high + low - 2 * median) / (high - low).clip(1 / _MAX_SCALE)))
        for low, median, high in (quantiles[:, is_used], np.log(quantiles[:, is_used]))
    )
    return bool(logarithmic < linear)


def _widen_ranges(ends: Floats) -> Floats:
    """Return each range joined with its neighbors. The trend continues beyond the outer ones."""
    if ends.shape[1] < 2:
        return ends
    before, after = 2 * ends[:, :1] - ends[:, 1:2], 2 * ends[:, -1:] - ends[:, -2:-1]
    windows = np.array([np.hstack([before, ends[:, :-1]]), ends, np.hstack([ends[:, 1:], after])])
    return np.array([windows[:, 0].min(axis=0), windows[:, 1].max(axis=0)])


def _fit_scales(widths: Floats, sizes: Ints, is_tied: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the scales and degrees of freedom of groups whose ranges have these half `widths`."""
    # The expected normal order statistic: Blom's position, and the quantile of Joiner and
    # Rosenblatt (1971).
    shares = (_get_end_ranks(sizes) + 0.625) / (sizes + 0.25)
    scales = widths / (4.91 * ((1 - shares) ** 0.14 - shares**0.14))
    scales, freedoms = scales.clip(1 / _MAX_SCALE, _MAX_SCALE), sizes / _ROWS_PER_FREEDOM
    # The prior's degrees of freedom explain the variance of the log scales that sampling does not.
    is_used = ~is_tied.all(axis=0) | is_tied.all()
    logs = np.log(scales[:, is_used])
    common = _compute_medians(logs)[:, None]
    variance = (_MAD_TO_DEVIATION * _compute_medians(np.abs(logs - common).ravel())) ** 2
    variance -= _compute_medians(0.5 / freedoms[is_used])
    prior = max(_MIN_PRIOR_FREEDOM, 0.5 / max(float(variance), 0.5 / _MAX_PRIOR_FREEDOM))
    # An end that equals the median shows only that other values are rare, and not how far they lie.
    scales = np.where(is_tied, np.maximum(scales, np.exp(common)), scales)
    variances = (prior * np.exp(2 * common) + freedoms * scales**2) / (prior + freedoms)
    # A median of n normal values has the variance pi / (2 n).
    return np.sqrt(variances * (1 + math.pi / 2 / sizes)), prior + freedoms


def _compute_medians(values: Floats) -> Floats:
    """Return the medians along the last axis, without the overhead of `np.median`."""
    ordered, count = np.sort(values), values.shape[-1]
    return np.asarray((ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2)
