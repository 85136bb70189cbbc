"""A population of many separate groups, in which a row is measured against its own group.

Rows of one group are not independent draws from a column's tail: a small group at the end of a
column is one draw. Nor does the spread between groups show how heavy the tail within them is. The
null model here is a location-scale mixture whose groups share the distribution of their residuals.

The groups are density peaks (Rodriguez and Laio 2014) of the distinct rows, so equal rows are no
group. A group under `MAX_OUTLIER_SHARE` is *regular* if its center and spread are within the
fences of the population. The others are dropped, so that their rows are far from every group.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from tamis.anomaly.columns import get_sorted_quantiles
from tamis.anomaly.neighbors import compute_neighbor_distances, find_least_quadratic
from tamis.anomaly.tail import MAX_OUTLIER_SHARE, TailModel
from tamis.anomaly.tail_table import TailTable
from tamis.compute import Floats, Ints, as_readonly, compute_distances, find_nearest, jit
from tamis.compute.compiling import REORDER

_SEARCH_ROWS = 2048  # The distances between this many take 16 MiB.
# After all rows, these shares of them that fit worst are searched, for ever smaller groups.
_SEARCH_SHARES = 1 / 4, 1 / 16, 1 / 64
# The rows of a peak in the first search, which must find none by chance, and in the later ones.
_FIRST_PEAK_ROWS, _MIN_GROUP_ROWS = 6, 4
_MIN_PEAK_RATIO = 1.5  # A peak's distance to any denser row, over that to its own neighbors.
_MIN_GROUP_COUNT = 8  # With fewer, the groups say little about which of them is regular.
# The median margin is 0.5 in tight groups. In cells of a uniform line it is 0.25, and less in more
# dimensions.
_MIN_MARGIN = 0.35
# The fences are one range of these quantiles beyond them. For normal data they are Tukey's outer
# fences, but quartiles can be close together by chance if a few groups hold most rows.
_FENCE_SHARES = 0.05, 0.95
_MIN_SPREAD_FACTOR = 10.0  # A spread is irregular only if it is of another order of magnitude.
_MOMENT_ROWS = 256  # They give a group's spread to 7%.
_PRIOR_ROWS = 16  # The quartiles of this many rows give a spread to 30%.
_QUARTILES = np.array([0.25, 0.5, 0.75])
_NORMAL_RANGE = 1.349  # The interquartile range of a normal distribution, in deviations.
_TAIL_ROWS = 16_384


class GroupScales(NamedTuple):
    """The median and the interquartile range of each column in each group."""

    centers: Floats
    spreads: Floats

    @classmethod
    def fit(cls, rows: Floats, labels: Ints, group_count: int) -> Self:
        """Fit to rows in random order. Small groups borrow the proportions of the other groups."""
        order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels, minlength=group_count)
        quartiles = np.full((group_count, rows.shape[1], 3), np.nan)
        for group, members in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
            if len(members):
                ordered = np.sort(np.ascontiguousarray(rows[members[:_MOMENT_ROWS]].T))
                quartiles[group] = get_sorted_quantiles(ordered, _QUARTILES)
        ranges = np.nan_to_num(quartiles[..., 2] / 2 - quartiles[..., 0] / 2)
        pooled = (sizes / sizes.sum()) @ ranges
        pooled[pooled == 0] = 1
        ratios, counts = ranges / pooled, sizes[:, None]
        # The rounded quartiles of few rows understate their range, so a ratio also tends to 1.
        priors = (counts * ratios.mean(axis=1, keepdims=True) + _MIN_GROUP_ROWS) / (
            counts + _MIN_GROUP_ROWS
        )
        counts = counts.clip(max=_MOMENT_ROWS)
        ratios = (counts * ratios + _PRIOR_ROWS * priors) / (counts + _PRIOR_ROWS)
        return cls(quartiles[..., 1], 2 * pooled * ratios)


class Mixture:
    """The regular groups of complete float32 rows.

    `unseen_share` estimates the share of normal rows in groups that are too small to be found.
    """

    def __init__(self, scales: GroupScales, unseen_share: float) -> None:
        self.centers = scales.centers.astype(np.float32)
        self._factors = (1 / scales.spreads).astype(np.float32)
        self.unseen_share = unseen_share
        # Twice a group's negative Gaussian log-likelihood is linear in a row and its squares.
        precisions = (_NORMAL_RANGE / scales.spreads) ** 2
        constants = (precisions * scales.centers**2 - np.log(precisions)).sum(axis=1)
        self._axes = np.hstack([precisions, -2 * precisions * scales.centers]).astype(np.float32)
        self._constants = constants.astype(np.float32)

    def assign_groups(self, rows: Floats) -> Ints:
        """Return the likeliest group of each row."""
        return find_least_quadratic(rows, self._axes, self._constants)

    def compute_distances(self, rows: Floats, labels: Ints) -> Floats:
        """Return each row's distance to the center of its group, in that group's spreads."""
        distances = np.empty(len(rows))
        centers, factors = as_readonly(self.centers), as_readonly(self._factors)
        _fill_group_distances(as_readonly(rows), as_readonly(labels), centers, factors, distances)
        return distances

    def compute_median_ratios(self, values: Floats, labels: Ints) -> Floats:
        """Return the median of `values` in each group over that in all rows, and at least 1."""
        medians = GroupScales.fit(values[:, None], labels, len(self.centers)).centers[:, 0]
        return np.asarray(np.fmax(1, medians / (np.median(values) or math.inf)))

    def fit_tail(self, distances: Floats, step: float) -> "MixtureTail":
        """Fit to the results of `compute_distances`. Discrete columns differ by `step`."""
        resolution = step * float(np.median(self._factors))
        return MixtureTail(TailModel.fit(distances, resolution), self.unseen_share)


@jit(_nrt=False, fastmath=REORDER)
def _fill_group_distances(
    rows: Floats, labels: Ints, centers: Floats, factors: Floats, distances: Floats
) -> None:
    for row in range(len(rows)):
        total, label = np.float32(0), labels[row]
        for column in range(rows.shape[1]):
            residual = (rows[row, column] - centers[label, column]) * factors[label, column]
            total += residual * residual
        distances[row] = np.sqrt(np.float64(total))


class MixtureTail(NamedTuple):
    """The tail of distances within groups. A row far from all groups may be of an unseen one."""

    tail: TailModel
    unseen_share: float

    def score(self, distances: Floats) -> Floats:
        """Return the score of each distance. Those that `unseen_share` limits keep their order."""
        scores = self.tail.score(distances)
        limit = -math.log10(self.unseen_share) if self.unseen_share else math.inf
        return np.minimum(scores, limit + np.log10(np.maximum(1, scores / limit)))


class GroupTails:
    """The tail of each column's absolute residuals within groups, in the column's own units.

    With `is_pooled`, the columns share the tail of each row's largest residual.
    """

    def __init__(self, sample: Floats, labels: Ints, group_count: int, is_pooled: bool) -> None:
        self._scales = GroupScales.fit(sample, labels, group_count)
        rows, columns = slice(_TAIL_ROWS), np.arange(sample.shape[1])
        residuals = self._compute_residuals(sample[rows], labels[rows, None], columns)
        if is_pooled:
            residuals = np.fmax.reduce(residuals, axis=1, keepdims=True)
        self._tails = TailTable.concatenate([TailModel.fit(each).table for each in residuals.T])

    def score(self, values: Floats, labels: Ints, columns: Ints) -> Floats:
        """Return the score of each cell, allowing for the number of columns."""
        residuals = self._compute_residuals(values, labels, columns)
        tail_count = len(self._tails.parameters)
        scores = self._tails.score(residuals, columns % tail_count)
        return np.where(np.isnan(residuals), np.inf, scores - math.log10(tail_count))

    def _compute_residuals(self, values: Floats, labels: Ints, columns: Ints) -> Floats:
        centers, spreads = (each[labels, columns] for each in self._scales)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.abs(values - centers) / spreads)


def find_peaks(rows: Floats) -> Floats | None:
    """Return the centers of the groups in the first of `rows`, or None unless many are separate."""
    # Peaks adapt to chance gaps, so the margins are those of other rows.
    rows, held_out = np.array_split(_select_distinct(rows[: 2 * _SEARCH_ROWS]), 2)
    peaks = _select_peaks(rows, rows[:0], _FIRST_PEAK_ROWS)
    if len(peaks) < _MIN_GROUP_COUNT:
        return None
    centers = _fit_groups(rows, peaks)[0].centers.astype(np.float32)
    if len(centers) < _MIN_GROUP_COUNT:
        return None
    return centers if np.median(_compute_margins(held_out, centers)) >= _MIN_MARGIN else None


def fit_mixture(sample: Floats, centers: Floats) -> Mixture | None:
    """Add the smaller groups of `sample` to `centers`. Return None unless many are regular."""
    distinct = _select_distinct(sample)
    distances = find_nearest(distinct, centers)[1]
    for share in _SEARCH_SHARES:
        count = max(_MIN_GROUP_ROWS, int(share * len(distinct)))
        worst = np.flatnonzero(distances >= np.partition(distances, -count)[-count])
        if len(peaks := _select_peaks(distinct[worst[:_SEARCH_ROWS]], centers, _MIN_GROUP_ROWS)):
            centers = np.vstack([centers, peaks])
            distances = np.minimum(distances, find_nearest(distinct, peaks)[1])
    scales, sizes = _fit_groups(distinct, centers)
    is_regular = _is_regular(scales, sizes, distinct[:_SEARCH_ROWS])
    # A group with half of the rows is the core of the data, and the others are judged against it.
    if np.count_nonzero(is_regular) < _MIN_GROUP_COUNT or 2 * sizes.max() > len(distinct):
        return None
    # As in Good-Turing estimation, the smallest groups that were found stand for the unseen ones.
    unseen_share = sizes[is_regular & (sizes < 2 * _MIN_GROUP_ROWS)].sum() / len(distinct)
    return Mixture(GroupScales(*(each[is_regular] for each in scales)), float(unseen_share))


def _compute_margins(rows: Floats, centers: Floats) -> Floats:
    """Return each row's distance to the border of its two nearest centers, over their distance."""
    squares = compute_distances(centers, rows, "sqeuclidean")
    (own, own_squares), indices = (squares.argmin(axis=0), squares.min(axis=0)), range(len(rows))
    squares[own, indices] = np.inf
    gaps = np.square(centers[own] - centers[squares.argmin(axis=0)]).sum(axis=1)
    return np.asarray((squares.min(axis=0) - own_squares) / (2 * gaps).clip(1e-30))


def _select_distinct(rows: Floats) -> Floats:
    """Return the first copy of each row, in order."""
    weights = np.random.default_rng(0).integers(1 << 63, size=rows.shape[1], dtype=np.uint64)
    hashes = np.einsum("ij,j->i", rows.view(np.uint32), 2 * weights + 1)
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return rows
    return rows[np.sort(np.unique(hashes, return_index=True)[1])]


def _select_peaks(rows: Floats, centers: Floats, min_size: int) -> Floats:
    """Return the rows whose neighbors are much nearer than any denser row and all `centers`."""
    if len(rows) < min_size:
        return rows[:0]
    radii = compute_neighbor_distances(rows, rows, min_size - 1)[-1]
    order = np.argsort(radii, kind="stable")
    rows, limits = rows[order], _MIN_PEAK_RATIO * radii[order]
    candidates = np.arange(len(rows))
    if len(centers):
        candidates = candidates[find_nearest(rows, centers)[1] > limits]
    is_peak = np.zeros(len(rows), bool)
    for start in range(0, len(candidates), 256):
        indices = candidates[start : start + 256]
        stop = indices[-1] + 1
        is_near = compute_distances(rows[indices], rows[:stop]) <= limits[indices, None]
        is_peak[indices] = is_near.argmax(axis=1) == indices
    return rows[is_peak]


def _fit_groups(rows: Floats, centers: Floats) -> tuple[GroupScales, Ints]:
    """Return the scales and sizes of those groups around `centers` that have enough rows."""
    labels = find_nearest(rows, centers)[0]
    sizes = np.bincount(labels, minlength=len(centers))
    scales, is_kept = GroupScales.fit(rows, labels, len(centers)), sizes >= _MIN_GROUP_ROWS
    return GroupScales(*(each[is_kept] for each in scales)), sizes[is_kept]


def _is_regular(scales: GroupScales, sizes: Ints, rows: Floats) -> np.ndarray:
    """Compare each center with `rows`, and its norm and spread with those of the rows' groups."""
    middle = np.median(rows, axis=0)
    norms = [np.linalg.norm(each - middle, axis=1) for each in (scales.centers, rows)]
    log_spreads = np.log(scales.spreads).mean(axis=1)
    is_regular = _is_within_fences(scales.centers, rows).all(axis=1)
    is_regular &= _is_within_fences(*norms)
    min_margin = math.log(_MIN_SPREAD_FACTOR)
    is_regular &= _is_within_fences(log_spreads, log_spreads.repeat(sizes), min_margin)
    return np.asarray(is_regular | (sizes > MAX_OUTLIER_SHARE * sizes.sum()))


def _is_within_fences(values: Floats, sample: Floats, min_margin: float = 0.0) -> np.ndarray:
    low, high = np.quantile(sample, _FENCE_SHARES, axis=0)
    margin = np.maximum(high - low, min_margin)
    return np.asarray((low - margin <= values) & (values <= high + margin))
