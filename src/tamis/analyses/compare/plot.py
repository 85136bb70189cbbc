"""The changes of a comparison as Matplotlib figures."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch

from tamis.analyses.compare.profiles import ColumnProfile
from tamis.analyses.compare.sides import Side
from tamis.compute import Floats
from tamis.features.drift import Change
from tamis.formatting import escape_unprintable, format_plot_label
from tamis.io.values import cast_to_text, format_quantities
from tamis.render.distributions import MAX_BAR_COUNT, SAMPLE_COLORS, compute_bins
from tamis.render.figures import Figure

_MAX_PANEL_COUNT, _PANELS_PER_ROW = 9, 3
_MAX_MARKER_COUNT = 1500  # for each side; more would hide the other side's
_JITTER = 0.17  # Half the width of a side's strip of markers, where labels are 1 apart.


def draw_changes(changes: list[Change], sides: tuple[Side, Side], title: str) -> Figure:
    """Draw a panel for each of the leading `changes`."""
    changes = changes[:_MAX_PANEL_COUNT]
    column_count = min(_PANELS_PER_ROW, max(1, len(changes)))
    row_count = max(1, math.ceil(len(changes) / column_count))
    size = max(6, 3.6 * column_count), 0.9 + 2.4 * row_count
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(textwrap.fill(escape_unprintable(title), int(10 * size[0])), parse_math=False)
    for index, change in enumerate(changes):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(format_plot_label(", ".join(change.columns), 36), size=10, parse_math=False)
        if len(change.columns) > 1:
            _draw_scatter(axes, change.columns, sides)
        else:
            _draw_column(axes, ColumnProfile(change.columns[0], sides), change.reason)
    handles = [Patch(color=color) for color in SAMPLE_COLORS]
    names = [format_plot_label(side.name, 36) for side in sides]
    legend = figure.legend(handles, names, loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def draw_relation(columns: tuple[str, ...], sides: tuple[Side, Side]) -> Figure:
    """Draw the first of `columns` against the second, for both sides."""
    figure = Figure(figsize=(4.6, 3.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    _draw_scatter(axes, columns, sides)
    return figure


def _draw_column(axes: Axes, profile: ColumnProfile, reason: str) -> None:
    samples = [np.sort(values[np.isfinite(values)]) for values in profile.get_values()]
    if profile.is_quantity and (filled := [values for values in samples if len(values)]):
        bins = compute_bins(filled)
        edges = bins.edges if bins.edges[0] < bins.edges[-1] else np.add(bins.edges, [-0.5, 0.5])
        for values, color in zip(samples, SAMPLE_COLORS, strict=True):
            shares = bins.count_values(values)[1:-1] / max(1, len(values))
            axes.stairs(shares, edges, fill=True, color=color, alpha=0.6)
        axes.yaxis.set_major_formatter("{x:.0%}")
        if profile.is_date:
            axes.set_xticks(bins.ends, format_quantities(True, *bins.ends))
    elif profile.has_labels:
        counts, totals, labels = profile.compute_label_shares()
        labels = labels[:MAX_BAR_COUNT]
        for index, color in enumerate(SAMPLE_COLORS):
            widths = [counts[index].get(label, 0) / totals[index] for label in labels]
            axes.barh(np.arange(len(labels)) + 0.4 * index - 0.2, widths, 0.4, color=color)
        axes.set_yticks(range(len(labels)), [*map(format_plot_label, labels)], parse_math=False)
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.invert_yaxis()
    else:
        axes.text(0, 0.5, textwrap.fill(escape_unprintable(reason), 40), parse_math=False)
        axes.set_axis_off()


def _draw_scatter(axes: Axes, columns: tuple[str, ...], sides: tuple[Side, Side]) -> None:
    rng = np.random.default_rng(0)
    ys = _compute_coordinates(axes.yaxis, columns[0], sides, rng)
    xs = _compute_coordinates(axes.xaxis, columns[1], sides, rng)
    offsets = [rng.permutation(len(x))[:_MAX_MARKER_COUNT] for x in xs]
    x, y = (np.concatenate([each[i][offsets[i]] for i in range(2)]) for each in (xs, ys))
    colors = np.repeat(SAMPLE_COLORS, [*map(len, offsets)])
    order = rng.permutation(len(x))  # Neither side covers the other.
    axes.scatter(x[order], y[order], s=7, c=colors[order], alpha=0.55, linewidths=0)


def _compute_coordinates(
    axis: Axis, name: str, sides: tuple[Side, Side], rng: np.random.Generator
) -> list[Floats]:
    """Label `axis`, and return each sampled row's coordinate: NaN if it is not to be drawn."""
    profile = ColumnProfile(name, sides)
    axis.set_label_text(format_plot_label(name, 36), parse_math=False)
    if not profile.has_labels:
        samples = profile.get_values()
        finite = [np.sort(values[np.isfinite(values)]) for values in samples]
        if not (filled := [values for values in finite if len(values)]):
            return samples
        low, high = compute_bins(filled).ends
        if profile.is_date:
            axis.set_ticks([low, high], format_quantities(True, low, high))
        return [np.where((low <= values) & (values <= high), values, np.nan) for values in samples]
    counts, _, labels = profile.compute_label_shares()
    labels = sorted(labels, key=lambda label: -sum(each.get(label, 0) for each in counts))
    positions = {label: index for index, label in enumerate(sorted(labels[:MAX_BAR_COUNT]))}
    tick_labels = [format_plot_label(label, 10) for label in positions]
    axis.set_ticks(range(len(positions)), tick_labels, parse_math=False, size=8)
    coordinates = []
    for side, center in zip(sides, (-_JITTER, _JITTER), strict=True):
        texts = cast_to_text(side.statistics.get_sample().rows.typed[name]).to_pylist()
        codes = np.array([positions.get(text, np.nan) for text in texts])
        coordinates.append(codes + center + rng.uniform(-_JITTER, _JITTER, len(codes)))
    return coordinates
