"""The distribution of one column as a small inline SVG, for one sample or for two.

Heights and lengths are shares of each sample's values, so samples of any sizes are comparable.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from tamis.compute import Floats
from tamis.formatting import escape_unprintable, format_count, format_percent, truncate_text
from tamis.io.values import cast_to_text, format_quantities, get_quantities, is_quantity

SAMPLE_COLORS = "#4477aa", "#ee8833"
MAX_BAR_COUNT = 6
_MAX_BIN_COUNT = 32  # Each is then at least 6 pixels wide.
_WIDTH, _PLOT_HEIGHT, _LINE_HEIGHT = 260, 72, 16
_OVERFLOW_WIDTH, _OVERFLOW_GAP = 8, 8
_LABEL_WIDTH, _LABEL_LENGTH, _BAR_WIDTH = 122, 17, 92
_FENCE_FACTOR = 3  # Tukey's factor for values that are "far out".
_TAIL_SHARE = 0.02  # At most this share of a sample lies beyond each end of the axis.


class Bins(NamedTuple):
    """Bin `edges`, and the axis `ends`, which are the outermost values within the edges."""

    edges: Floats
    ends: tuple[float, float]

    def count_values(self, values: Floats) -> Floats:
        """Return the count below the edges, the count of each bin, and the count above."""
        below, above = np.sum(values < self.edges[0]), np.sum(values > self.edges[-1])
        return np.concatenate([[below], np.histogram(values, self.edges)[0], [above]])


def draw_distribution(
    columns: Sequence[pa.Array | pa.ChunkedArray], names: Sequence[str] = ()
) -> Markup:
    """Draw one or two Arrow `columns`: a histogram of numbers or dates, or else a bar chart.

    `names` gives the legend. Missing values are left out. Without any value, the result is empty.
    """
    tables = [pa.table({"values": column}) for column in columns]
    types = [column.type for column in columns if column.null_count < len(column)]
    are_dates = {pa.types.is_timestamp(dtype) for dtype in types}
    if all(map(is_quantity, types)) and len(are_dates) == 1:
        samples = [get_quantities(table, ["values"])[0] for table in tables]
        return draw_histogram(samples, names, is_date=are_dates.pop())
    return draw_bar_chart([count_labels(table["values"]) for table in tables], names)


def count_labels(column: pa.ChunkedArray) -> dict[str, int]:
    """Return the count of each non-null value of `column`, by its text."""
    labels, counts = pc.value_counts(cast_to_text(column).drop_null()).flatten()
    return dict(zip(labels.to_pylist(), counts.to_pylist(), strict=True))


def compute_bins(samples: Sequence[Floats]) -> Bins:
    """Return bins for sorted, finite, non-empty `samples`, without their far outliers.

    Integers get bins of one integer width, so that no bin holds more integers than another.
    """
    lows, highs = [], []
    for values in samples:
        quantiles = [_TAIL_SHARE, 0.25, 0.75, 1 - _TAIL_SHARE]
        low, first, third, high = np.quantile(values, quantiles, method="nearest").tolist()
        margin = _FENCE_FACTOR * ((third - first) or (high - low) or math.inf)
        lows.append(values[np.searchsorted(values, min(low, first - margin))])
        highs.append(values[np.searchsorted(values, max(high, third + margin), "right") - 1])
    low, high = float(min(lows)), float(max(highs))
    rice_count = math.ceil(2 * min(map(len, samples)) ** (1 / 3))  # The Rice rule.
    bin_count = min(_MAX_BIN_COUNT, max(8, rice_count))
    if max(-low, high) < 2**51 and all(np.all(values == np.rint(values)) for values in samples):
        span = high - low + 1
        width = 1 if span <= _MAX_BIN_COUNT else math.ceil(span / bin_count)
        return Bins(low - 0.5 + width * np.arange(math.ceil(span / width) + 1), (low, high))
    shares = np.linspace(0, 1, 2 if low == high else bin_count + 1)
    edges = np.clip(low * (1 - shares) + high * shares, low, high)  # `high - low` can overflow.
    return Bins(np.maximum.accumulate(edges), (low, high))


def draw_histogram(
    samples: Sequence[ArrayLike], names: Sequence[str] = (), is_date: bool = False
) -> Markup:
    """Draw one or two `samples` of numbers, or of Unix seconds if `is_date`.

    Far outliers are counted in a detached bar at either end. Non-finite values are left out.
    """
    arrays = [np.asarray(sample, np.float64) for sample in samples]
    arrays = [np.sort(values[np.isfinite(values)]) for values in arrays]
    if not (filled := [values for values in arrays if len(values)]):
        return Markup()
    bins = compute_bins(filled)
    shares = np.array([bins.count_values(values) / max(1, len(values)) for values in arrays])
    heights = np.ceil(shares / shares.max() * _PLOT_HEIGHT).astype(int)
    margin, bin_count = _OVERFLOW_WIDTH + _OVERFLOW_GAP, len(bins.edges) - 1
    left, right = margin * bool(shares[:, 0].any()), _WIDTH - margin * bool(shares[:, -1].any())
    if bin_count == 1:
        left, right = _WIDTH // 2 - margin, _WIDTH // 2 + margin
    xs = np.rint(np.linspace(left, right + 1, bin_count + 1)).astype(int).tolist()
    spans = [(0, _OVERFLOW_WIDTH), *zip(xs, np.diff(xs) - 1, strict=False)]
    spans.append((_WIDTH - _OVERFLOW_WIDTH, _OVERFLOW_WIDTH))
    parts = []
    for color, sample_heights in zip(SAMPLE_COLORS, heights.tolist(), strict=False):
        path = "".join(
            f"M{x} {_PLOT_HEIGHT}v-{height}h{width}v{height}z"
            for (x, width), height in zip(spans, sample_heights, strict=True)
            if height
        )
        opacity = 1 if len(arrays) == 1 else 0.6
        parts.append(f'<path d="{path}" fill="{color}" fill-opacity="{opacity}"/>')
    parts.append(f'<path d="M{left} {_PLOT_HEIGHT}.5H{right}" stroke="#9aa3ad"/>')
    extremes = min(values[0] for values in filled), max(values[-1] for values in filled)
    low, high = format_quantities(is_date, *bins.ends)
    baseline = _PLOT_HEIGHT + _LINE_HEIGHT - 3
    if low == high:
        parts.append(_draw_text(low, _WIDTH // 2, baseline, "middle"))
    else:
        parts += [_draw_text(low, left, baseline), _draw_text(high, right, baseline, "end")]
    height = _PLOT_HEIGHT + _LINE_HEIGHT
    for side, word, x, anchor in (0, "down", 0, "start"), (-1, "up", _WIDTH, "end"):
        if shares[:, side].any():
            extreme = format_quantities(is_date, extremes[side], bins.ends[side])[0]
            parts.append(_draw_text(f"{word} to {extreme}", x, baseline + _LINE_HEIGHT, anchor))
            height = _PLOT_HEIGHT + 2 * _LINE_HEIGHT
    return _wrap_svg(parts, height, names, f"Histogram from {low} to {high}")


def draw_bar_chart(
    counts: Sequence[Mapping[str, float]],
    names: Sequence[str] = (),
    totals: Sequence[float] | None = None,
    first_labels: Sequence[str] = (),
) -> Markup:
    """Draw the most frequent labels of one or two mappings of label `counts`.

    `totals` are the samples' counts of values, if `counts` omit some. `first_labels` are shown
    before the others, however rare they are.
    """
    totals = [max(1, total) for total in totals or [sum(each.values()) for each in counts]]
    largest_shares: dict[str, float] = {}
    for sample, total in zip(counts, totals, strict=True):
        for label, count in sample.items():
            largest_shares[label] = max(count / total, largest_shares.get(label, 0))
    if not any(largest_shares.values()):
        return Markup()
    ordered = sorted(largest_shares, key=lambda label: (-largest_shares[label], label))
    labels = list(dict.fromkeys([*first_labels, *ordered[:MAX_BAR_COUNT]]))[:MAX_BAR_COUNT]
    scale = _BAR_WIDTH / largest_shares[ordered[0]]
    bar_height = 12 if len(counts) == 1 else 10
    parts, y = [], 0
    for label in labels:
        text = truncate_text(escape_unprintable(label[:_WIDTH]), _LABEL_LENGTH)
        title = escape(escape_unprintable(truncate_text(label, 120)))
        parts.append(f"<g><title>{title}</title>")
        text = text if label == label.strip() and label else f'"{text}"'
        parts.append(_draw_text(text, _LABEL_WIDTH - 5, y + 5 + 5 * len(counts), "end"))
        for color, sample, total in zip(SAMPLE_COLORS, counts, totals, strict=False):
            share = sample.get(label, 0) / total
            width = math.ceil(share * scale)
            path = f"M{_LABEL_WIDTH} {y}h{width}v{bar_height}h-{width}z"
            parts.append(f'<path d="{path}" fill="{color}"/>')
            parts.append(_draw_text(format_percent(share), _LABEL_WIDTH + width + 4, y + 10))
            y += bar_height + 1
        parts.append("</g>")
        y += 3
    other_shares = [
        max(0, 1 - sum(sample.get(label, 0) for label in labels) / total) if sample else 0
        for sample, total in zip(counts, totals, strict=True)
    ]
    if max(other_shares) > 1e-12:
        text = f"other labels: {' and '.join(map(format_percent, other_shares))}"
        parts.append(_draw_text(text, _WIDTH // 2, y + 11, "middle"))
        y += _LINE_HEIGHT
    return _wrap_svg(parts, y, names, f"Bar chart of {format_count(len(labels), 'label')}")


def _draw_text(text: str, x: int, y: int, anchor: str = "start") -> str:
    attribute = "" if anchor == "start" else f' text-anchor="{anchor}"'
    return f'<text x="{x}" y="{y}"{attribute}>{escape(text)}</text>'


def _wrap_svg(parts: list[str], height: int, names: Sequence[str], description: str) -> Markup:
    """Return the SVG element of `parts`, with a legend of `names` below them."""
    for index, (color, name) in enumerate(zip(SAMPLE_COLORS, names, strict=False)):
        x, text = index * _WIDTH // 2, truncate_text(escape_unprintable(name), _LABEL_LENGTH)
        parts.append(f'<path d="M{x} {height + 4}h9v9h-9z" fill="{color}"/>')
        parts.append(_draw_text(text, x + 13, height + 12))
    height += _LINE_HEIGHT * bool(names)
    return Markup(
        f'<svg class="distribution" viewBox="0 0 {_WIDTH} {height}" font-size="11" fill="#39434f" '
        f'role="img" aria-label="{escape(description)}">{"".join(parts)}</svg>'
    )
