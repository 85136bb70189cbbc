"""Simple charts, and figures as bytes."""

import warnings
from io import BytesIO

import numpy as np
import pyarrow as pa
from matplotlib import figure as figures
from matplotlib import rc_context

from tamis.compute import Floats
from tamis.formatting import escape_unprintable, truncate_text

COLORS = ("#4477aa", "#ee8833", "#228877", "#aa3377", "#66bbdd", "#999933", "#8866cc", "#885533")
FOREGROUND_COLOR, OUTLIER_COLOR, NEUTRAL_COLOR = "#1c2530", "#d1242f", "#9aa3ad"
_MAX_BARS = 40
_VOLATILE_METADATA = {
    "png": ["Software"],
    "pdf": ["CreationDate"],
    "svg": ["Creator", "Date", "Format", "Type"],
}


class Figure(figures.Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return render_figure(self, "png")


def draw_score_bars(groups: pa.Table, scores: Floats, threshold: float) -> Figure:
    """Draw a bar for each of the leading groups, named by their key columns."""
    scores, groups = scores[:_MAX_BARS], groups[:_MAX_BARS]
    figure = Figure(figsize=(6, 1.2 + 0.25 * len(scores)), layout="constrained")
    keys = groups.select([name for name in groups.column_names if not name.startswith("tamis_")])
    names = [" ".join(map(str, row.values())) for row in keys.to_pylist()]
    labels = [truncate_text(escape_unprintable(name)) for name in names]
    axes, colors = figure.subplots(), np.where(scores > threshold, OUTLIER_COLOR, NEUTRAL_COLOR)
    axes.barh(range(len(scores)), scores, color=colors)
    axes.set_yticks(range(len(scores)), labels, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel("score")
    return figure


def draw_coverage(coverage: Floats) -> Figure:
    """Draw the mean distance to the nearest of k picks, and of k random rows."""
    figure = Figure(figsize=(4.6, 3), layout="constrained")
    axes, (k, picked, random) = figure.subplots(), coverage.T
    axes.plot(k, random, "o--", color=NEUTRAL_COLOR, ms=3, label="random rows")
    axes.plot(k, picked, "o-", color=COLORS[0], ms=4, label="representative rows")
    axes.set(xscale="log", xlabel="number of rows", ylabel="mean distance to the nearest")
    axes.set_xticks(k, [f"{count:.0f}" for count in k])
    axes.set_ylim(bottom=0)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")
    return figure


def render_figure(figure: figures.Figure, file_format: str) -> bytes:
    """Return the figure as PNG, PDF or inline SVG. One figure always gives the same bytes."""
    stream, metadata = BytesIO(), dict.fromkeys(_VOLATILE_METADATA[file_format])
    with rc_context({"svg.hashsalt": "tamis"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.* does not support")
        figure.savefig(stream, format=file_format, metadata=metadata)
    data = stream.getvalue()
    return data[data.index(b"<svg") :] if file_format == "svg" else data
