"""What the page says about each column, and the strongest associations between columns."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from tamis.compute import Floats, Ints
from tamis.features.association import MIN_EXPLAINED_SHARE, compute_quantile_bins, pool_levels
from tamis.features.outliers.cells import LabelCounts, read_indices, read_labels
from tamis.features.statistics import TableStatistics, summarize_block
from tamis.formatting import format_numbers, format_percent
from tamis.io.arrays import expand_arrays, is_array_schema
from tamis.io.buffers import to_arrow
from tamis.io.values import format_quantities, get_quantities, get_vectors, is_vector
from tamis.render.distributions import MAX_BAR_COUNT, draw_bar_chart, draw_histogram

_ASSOCIATION_ROWS = 4000  # The standard error of a correlation is then at most 0.016.
_MAX_ASSOCIATION_COLUMNS = 80  # Their 3,160 pairs take a fraction of a second.
_MAX_ASSOCIATION_COUNT = 12
_KIND_NAMES = {"label": "text", "sparse": "sparse vector"}


class ColumnProfile(NamedTuple):
    """A column's type, its `chart`, and `statistics` as pairs of a name and a text."""

    name: str
    kind: str
    chart: Markup
    statistics: list[tuple[str, str]]


class ColumnPair(NamedTuple):
    """Two columns, their Cramér's V and, for numbers and dates, Pearson's correlation."""

    first: str
    second: str
    strength: float
    correlation: float | None

    @property
    def rank_key(self) -> float:
        """The larger of both measures. Binning makes V understate a linear relation."""
        return max(self.strength, abs(self.correlation or 0))


def build_profiles(statistics: TableStatistics, names: list[str]) -> list[ColumnProfile]:
    """Return the profiles of `names`, which for an array are those of its expanded columns."""
    sample, columns = statistics.get_sample().rows.typed, statistics.columns
    row_count, mark = statistics.row_count, "≈ " * (len(sample) < statistics.row_count)
    exact_mark = ""
    if is_array_schema(sample.schema) and names and names[0] not in columns:
        sample = expand_arrays(sample).select(names)
        row_count, _, columns = summarize_block(sample)
        exact_mark = mark
    profiles = []
    for name in names:
        column, chart = columns[name], Markup()
        missing_count = row_count - column.value_count
        missing = format_percent(missing_count / row_count)
        missing = f"{missing_count:,} ({missing})" if missing_count and not exact_mark else missing
        rows = [("missing", exact_mark + missing)]
        if column.kind in ("number", "date"):
            values, is_date = get_quantities(sample, [name])[0], column.kind == "date"
            order = _describe_order(values := values[~np.isnan(values)])
            values = np.sort(values)
            extremes = [column.minimum, column.maximum] if mark else []  # The sample may lack them.
            chart = draw_histogram([np.append(values, extremes)], is_date=is_date)
            distinct_count = np.count_nonzero(values[1:] != values[:-1]) + 1
            is_lower_bound = bool(mark) and column.minimum < column.maximum
            rows.append(("distinct", f"{'≥ ' * is_lower_bound}{distinct_count:,}"))
            rows += [(key, mark + text) for key, text in _describe_values(values, is_date)]
            ends = format_quantities(is_date, column.minimum, column.maximum)
            rows.append(("range", exact_mark + " to ".join(dict.fromkeys(ends))))
            rows += [("sorted", mark + order)] if order else []
        elif column.kind == "label":
            labels = LabelCounts.create(name, statistics, sample)
            top = np.argsort(-labels.counts, kind="stable")[:MAX_BAR_COUNT]
            texts = labels.labels.take(to_arrow(top)).to_pylist()
            counts = dict(zip(texts, labels.counts[top].tolist(), strict=True))
            chart = draw_bar_chart([counts], totals=[int(labels.counts.sum())])
            rows.append(("distinct", f"{'≥ ' * labels.is_sampled}{len(labels.counts):,}"))
        elif column.kind == "vector" and is_vector(sample[name].type):
            with np.errstate(over="ignore"):
                norms = np.linalg.norm(get_vectors(sample[name], column.width), axis=1)
            chart = draw_histogram([norms])
            rows += [("dimension", f"{column.width:,}"), ("chart", "Euclidean norms")]
        profiles.append(ColumnProfile(name, _KIND_NAMES.get(column.kind, column.kind), chart, rows))
    return profiles


def _describe_order(values: Floats) -> str:
    has_rise, has_fall = (values[1:] > values[:-1]).any(), (values[1:] < values[:-1]).any()
    return "" if has_rise == has_fall else "ascending" if has_rise else "descending"


def _describe_values(values: Floats, is_date: bool) -> list[tuple[str, str]]:
    if not len(values) or values[0] == values[-1]:
        return []
    scale = max(-values[0], values[-1])  # Squares and differences of huge values would overflow.
    quartiles = 2 * np.quantile(values / 2, [0.25, 0.5, 0.75])
    if is_date:
        return [("median", format_quantities(True, quartiles[1], values[0], values[-1])[0])]
    scaled = values / scale
    mean, *texts = format_numbers(scale * scaled.mean(), *quartiles)
    deviation = format_numbers(float(scale) * float(scaled.std(ddof=1)))[0]
    return [("mean", mean), ("deviation", deviation), ("quartiles", ", ".join(texts))]


def find_associations(statistics: TableStatistics, names: list[str]) -> list[ColumnPair]:
    """Return the pairs among the first of `names` whose V or correlation is highest, from 0.3."""
    sample = statistics.get_sample(_ASSOCIATION_ROWS).rows.typed
    names = [name for name in names if statistics.columns[name].kind in ("number", "date", "label")]
    levels, quantities = {}, {}
    for name in names[:_MAX_ASSOCIATION_COLUMNS]:
        if statistics.columns[name].kind == "label":
            levels[name] = _compute_label_levels(sample, name)
        else:
            quantities[name] = get_quantities(sample, [name])[0]
            levels[name] = compute_quantile_bins(quantities[name])
    pairs = []
    for first, second in combinations(levels, 2):
        strength, correlation = compute_cramers_v(levels[first], levels[second]), None
        if strength and first in quantities and second in quantities:
            correlation = _compute_correlation(quantities[first], quantities[second])
        pairs.append(ColumnPair(first, second, strength, correlation))
    pairs = [pair for pair in pairs if pair.rank_key**2 >= MIN_EXPLAINED_SHARE]
    return sorted(pairs, key=lambda pair: -pair.rank_key)[:_MAX_ASSOCIATION_COUNT]


def _compute_correlation(first: Floats, second: Floats) -> float:
    """Return Pearson's correlation over the complete pairs, in which both must vary."""
    is_complete = ~(np.isnan(first) | np.isnan(second))
    values = np.array([first[is_complete], second[is_complete]])
    return float(np.corrcoef(values / np.abs(values).max(axis=1, keepdims=True))[0, 1])


def _compute_label_levels(sample: pa.Table, name: str) -> Ints:
    encoded = read_labels(sample, name).dictionary_encode()
    codes = read_indices(encoded.indices, -1)
    return np.append(pool_levels(codes[codes >= 0], len(encoded.dictionary)), -1)[codes]


def compute_cramers_v(first: Ints, second: Ints) -> float:
    """Return Cramér's V with Bergsma's (2013) bias correction. A level of -1 is missing."""
    height, width = first.max() + 2, second.max() + 2
    counts = np.bincount((first + 1) * width + second + 1, minlength=height * width)
    counts = counts.reshape(height, width)[1:, 1:]
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    total, ranks = counts.sum(), np.array(counts.shape) - 1
    if ranks.min() < 1 or total - 1 <= ranks.max():
        return 0.0
    inertia = np.sum(counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))) - 1
    corrected = max(0, inertia - ranks.prod() / (total - 1))
    return min(1.0, float(np.sqrt(corrected / np.min(ranks - ranks**2 / (total - 1)))))
