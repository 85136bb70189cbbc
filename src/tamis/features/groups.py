"""The mean, spread and label shares of each group of rows: their tests, and their reasons."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tamis.anomaly.component import DetectorInput
from tamis.anomaly.predictors import sort_codes
from tamis.anomaly.random_effects import estimate_inflation, score_estimates
from tamis.compute import Floats, Ints
from tamis.features.columns.base import DetectorLayout
from tamis.formatting import format_percent, truncate_text
from tamis.io.values import format_quantities

_MAX_COLUMN_LABELS, _MAX_LABEL_COUNT = 24, 256  # The most frequent labels have their share tested.
# A column is determined if it differs within groups this rarely, relative to between them.
_MAX_DISAGREEMENT = 0.05
_MIN_REPEAT_COUNT = 10  # Rows that repeat a group. With fewer, agreement can be chance.
_MIN_SPREAD_SIZE = 3
_NORMAL_KURTOSIS = 3
# Means, spreads and shares divide the false-alarm rate so, however many labels there are.
_KIND_WEIGHTS = np.array([0.6, 0.2, 0.2])


def find_determined_columns(matrix: Floats | Ints, groups: Ints) -> NDArray[np.bool_]:
    """Return whether each column has one value in each of the `groups`, apart from few rows."""
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    is_determined = np.zeros(matrix.shape[1], bool)
    if (repeat_count := len(groups) - len(first_rows)) < _MIN_REPEAT_COUNT:
        return is_determined
    partners, others = first_rows[groups], np.random.default_rng(0).permutation(len(groups))
    for index, column in enumerate(matrix.T):
        column = np.nan_to_num(column, nan=np.inf)
        within = np.count_nonzero(column != column[partners]) / repeat_count
        is_determined[index] = within < _MAX_DISAGREEMENT * np.mean(column != column[others])
    return is_determined


class GroupMoments(NamedTuple):
    """Statistics with a row for each group.

    Attributes
    ----------
    counts, means, squares : ndarray of shape (group_count, 2 * numeric_count)
        The values that are present, their mean, and their sum of squared deviations. The columns
        in the source's units come first, and then the same ones transformed.
    label_counts : ndarray of shape (group_count, 1 + label_count)
        All rows, and then those with each tested label.
    """

    counts: Floats
    means: Floats
    squares: Floats
    label_counts: Floats

    def merge_groups(self, groups: Ints, other: Self) -> None:
        """Add `other` to the rows `groups`, by the update of Chan, Golub and LeVeque (1979)."""
        counts, differences = self.counts[groups], other.means - self.means[groups]
        shares = other.counts / (counts + other.counts).clip(1)
        self.squares[groups] += other.squares + differences**2 * shares * counts
        self.means[groups] += differences * shares
        self.counts[groups] += other.counts
        self.label_counts[groups] += other.label_counts


class GroupTests:
    """Tests the columns of `sample` that its `groups` do not determine. It is immutable."""

    def __init__(self, sample: DetectorInput, groups: Ints, layout: DetectorLayout) -> None:
        self._columns = np.flatnonzero(~find_determined_columns(sample.values, groups))
        self._names = [layout.numeric_names[column] for column in self._columns.tolist()]
        self._is_date = [layout.is_date[column] for column in self._columns.tolist()]
        fitted = [_fit_transform(sample.values[:, column]) for column in self._columns]
        self._origins, self._units, self._kurtoses = np.reshape(fitted, (-1, 3)).T
        self._labels: list[tuple[int, int]] = []
        self._conditions = [f"{name} missing" for name in self._names]
        columns = np.flatnonzero(~find_determined_columns(sample.codes, groups)).tolist()
        max_count = min(_MAX_COLUMN_LABELS, max(1, _MAX_LABEL_COUNT // max(1, len(columns))))
        for column in columns:
            name, labels = layout.label_names[column], layout.labels[column]
            counts = np.bincount(sample.codes[:, column])[: len(labels) + 1]
            for code in np.argsort(-counts, kind="stable")[:max_count].tolist():
                if counts[code]:
                    text = f"={truncate_text(labels[code])}" if code < len(labels) else " missing"
                    self._labels.append((column, code))
                    self._conditions.append(name + text)

    def summarize_groups(self, rows: DetectorInput, groups: Ints) -> GroupMoments:
        """Return the moments of `groups`, which are numbered from 0 without gaps."""
        order, sizes = sort_codes(groups), np.bincount(groups)
        starts = np.cumsum(sizes) - sizes
        values = np.asarray(rows.values[order][:, self._columns], np.float64)
        values = np.hstack([values, np.arcsinh((values - self._origins) / self._units)])
        is_present = np.isfinite(values)
        counts = np.add.reduceat(is_present, starts, dtype=np.float64)
        means = np.add.reduceat(np.where(is_present, values, 0), starts) / counts.clip(1)
        deviations = np.where(is_present, values - means.repeat(sizes, axis=0), 0)
        label_counts = [sizes] + [
            np.bincount(groups[rows.codes[:, column] == code], minlength=len(sizes))
            for column, code in self._labels
        ]
        squares = np.add.reduceat(deviations**2, starts)
        return GroupMoments(counts, means, squares, np.array(label_counts, np.float64).T)

    def test_groups(self, moments: GroupMoments) -> tuple[Floats, list[str]]:
        """Return each group's score, which allows for the number of tests, and its reason."""
        width, sizes = len(self._names), moments.label_counts[:, :1]
        counts, means, squares = (field[:, width:] for field in moments[:3])
        freedoms = (counts - 1).clip(0)
        pooled = squares.sum(axis=0) / freedoms.sum(axis=0).clip(1)
        # The prior has as many rows as give one degree of freedom, so a constant group is finite.
        prior_count = (self._kurtoses - 1) / 2
        variances = (squares + prior_count * pooled) / (freedoms + prior_count)
        is_varying = (counts >= _MIN_SPREAD_SIZE) & (pooled > 0)
        matches = np.hstack([sizes - counts, moments.label_counts[:, 1:]])
        estimates = np.hstack(
            [
                np.where(counts > 0, means, np.nan),
                np.log(np.where(is_varying, variances, np.nan)),
                np.arcsin(np.sqrt(matches / sizes)),  # Its variance does not depend on the share.
            ]
        )
        errors = [
            np.maximum(variances, pooled) / counts.clip(1),
            (self._kurtoses - 1) / freedoms.clip(1),
            np.broadcast_to(0.25 / sizes, matches.shape),
        ]
        tests = np.flatnonzero(np.fmin.reduce(estimates) < np.fmax.reduce(estimates))
        if not len(tests):
            return np.zeros(len(sizes)), [""] * len(sizes)
        scores = score_estimates(estimates[:, tests], np.hstack(errors)[:, tests])
        label_start = 3 * width
        families = np.array([*range(-label_start, 0), *(column for column, _ in self._labels)])
        for column in np.unique(families[tests[tests >= label_start]]):
            is_member = families[tests] == column
            scores[:, is_member] -= estimate_inflation(scores[:, is_member])
        kinds = np.minimum(tests // width, 2) if width else np.full(len(tests), 2)
        weights = _KIND_WEIGHTS[kinds] / np.bincount(kinds)[kinds]
        scores += np.log10(weights / weights.sum())
        best = tests[np.where(np.isnan(estimates[:, tests]), -np.inf, scores).argmax(axis=1)]
        texts = self._describe_groups(moments, matches, best)
        return scores.max(axis=1), texts

    def _describe_groups(self, moments: GroupMoments, matches: Floats, tests: Ints) -> list[str]:
        """Give the figure of each group's test in the source's units, beside the other rows'."""
        width, sizes = len(self._names), moments.label_counts[:, :1]
        counts, means, squares = (field[:, :width] for field in moments[:3])
        freedoms = (counts - 1).clip(0)
        totals = np.hstack([counts * means, squares, matches])
        weights = np.hstack([counts, freedoms, np.broadcast_to(sizes, matches.shape)])
        cells = np.arange(len(tests)), tests
        with np.errstate(invalid="ignore"):
            own_figures = totals[cells] / weights[cells]
            other_figures = _sum_others(totals)[cells] / _sum_others(weights)[cells]
        texts = []
        for test, own, other in zip(
            tests, own_figures.tolist(), other_figures.tolist(), strict=True
        ):
            if math.isnan(own + other):
                texts.append("")
            elif test < width:
                figures = format_quantities(self._is_date[test], own, other)
                texts.append(f"{self._names[test]} averages {figures[0]} (others {figures[1]})")
            elif test >= 2 * width:
                shares = f"{format_percent(own)} of rows (others {format_percent(other)})"
                texts.append(f"{self._conditions[test - 2 * width]} in {shares}")
            elif other > 0:
                ratio = float(f"{math.sqrt(own / other):.2g}")
                texts.append(
                    f"{self._names[test - width]} varies {ratio:g} times as much as in others"
                )
            else:
                texts.append(f"{self._names[test - width]} varies, and is constant in others")
        return texts


def _fit_transform(values: Floats) -> tuple[float, float, float]:
    """Return `origin` and `unit` of `arcsinh((values - origin) / unit)`, and the kurtosis of that.

    It is the logarithm for a positive column that this makes less skewed. For any other column it
    is linear in the middle 90%. Either way a wild row counts for little, and a wrong unit for much.
    """
    ordered = np.sort(values[np.isfinite(values)].astype(np.float64))
    if not len(ordered) or ordered[0] == ordered[-1]:
        return float(ordered[:1].sum()), 1.0, _NORMAL_KURTOSIS
    least, low, median, high = np.quantile(ordered, [0.01, 0.05, 0.5, 0.95]).tolist()
    origin, unit = median, (high - low) / 2 or float(ordered[-1] - ordered[0])
    if least > 0 and low < high:
        logs = np.log([low, median, high])
        log_skewness = (logs[2] + logs[0] - 2 * logs[1]) / math.log1p((high - low) / low)
        if abs(log_skewness) < abs(high + low - 2 * median) / (high - low):
            origin, unit = 0.0, least / 100  # It stays logarithmic for a unit 100 times too large.
    unit = max(unit, 1e-100)
    transformed = np.arcsinh((ordered - origin) / unit)
    squares = (transformed - transformed.mean()) ** 2
    kurtosis = np.mean(squares**2) / max(np.mean(squares) ** 2, 1e-300)
    return origin, unit, max(_NORMAL_KURTOSIS, float(kurtosis))


def _sum_others(matrix: Floats) -> Floats:
    """Return, for each row, the sum of the other rows. A total minus the row would lose digits."""
    sums = np.zeros(matrix.shape)
    sums[1:] += np.cumsum(matrix[:-1], axis=0)
    sums[:-1] += np.cumsum(matrix[:0:-1], axis=0)[::-1]
    return sums
