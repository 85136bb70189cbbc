"""A series and its score over time, with the incidents shaded."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from tamis.compute import Floats, Ints
from tamis.formatting import format_plot_label
from tamis.render.figures import Figure
from tamis.timeseries.timeline import Timeline

_MAX_NUMBERED = 9
_ENVELOPE_POINTS = 2_000  # of the envelope: more than the figure has pixels
_SIGNAL_COLOR, _INCIDENT_COLOR, _GAP_COLOR, _SCORE_COLOR = (
    "#1f4e79",
    "#d1495b",
    "#e3e3e3",
    "#555555",
)
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class SeriesPanel(NamedTuple):
    """The `values` of one key's channel, and that key's `scores`, at the steps of `timeline`."""

    label_lines: list[str]
    key_id: int
    channel: int
    timeline: Timeline
    values: Floats
    scores: Floats


class IncidentMark(NamedTuple):
    """An incident's times. A `channel` of None is every channel of the key."""

    key_id: int
    channel: int | None
    start: float
    end: float
    peak: float
    score: float


class TimeAxis(NamedTuple):
    """The name of the time, whether it is seconds since 1970, and its time `zone`, if any."""

    name: str
    is_dated: bool
    zone: str | None

    def convert_times(self, times: Any) -> Floats:
        """Return `times` as coordinates of the axis."""
        times = np.asarray(times, float)
        return dates.date2num(np.datetime64(0, "s")) + times / 86_400 if self.is_dated else times


def draw_series(
    series: list[SeriesPanel], marks: list[IncidentMark], axis: TimeAxis, title: str, suffix: str
) -> Figure:
    """Draw a panel for each of `series`, and one for the score. `marks` are in order of rank."""
    heights = [max(1.3, 3 / len(series))] * len(series) + [1.1]
    figure = Figure(figsize=(12, sum(heights) + 0.9), dpi=120, layout="constrained")
    *panels, score_panel = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    ends = [each.timeline.get_times(np.array([0, len(each.values) - 1])) for each in series]
    times = axis.convert_times(np.r_[np.ravel(ends), [each.end for each in marks]])
    first, last = times.min(), times.max()
    pixel = (last - first) / 1_200
    drawn_keys, has_gaps = set[int](), False
    for panel, each in zip(panels, series, strict=True):
        gaps = each.timeline.find_gaps()
        spans = axis.convert_times(each.timeline.get_times(gaps))
        is_visible = np.diff(spans)[:, 0] > 2 * pixel
        has_gaps |= bool(is_visible.any())
        edges = np.linspace(0, len(each.values), _ENVELOPE_POINTS, endpoint=False).astype(int)
        edges = np.union1d(edges, np.add(gaps[is_visible], [1, 0]))
        x = axis.convert_times(each.timeline.get_times(edges))
        _draw_envelope(panel, x, each.values, edges, _SIGNAL_COLOR)
        _shade_spans(panel, spans[is_visible], _GAP_COLOR, 1)
        if each.key_id not in drawn_keys:
            drawn_keys.add(each.key_id)
            scores = np.where(each.timeline.is_empty, np.nan, each.scores)
            _draw_envelope(score_panel, x, scores, edges, _SCORE_COLOR)
        label = "\n".join(format_plot_label(line, 18) for line in each.label_lines)
        panel.set_ylabel(label, fontsize=9, **_PLAIN_TEXT)
        own = {
            rank: mark
            for rank, mark in enumerate(marks, 1)
            if mark.key_id == each.key_id and mark.channel in (None, each.channel)
        }
        _shade_incidents(panel, list(own.values()), axis, pixel)
        if len(series) > 1:
            _number_incidents(panel, own, axis, pixel, is_at_score=False)
    shown = {rank: mark for rank, mark in enumerate(marks, 1) if mark.key_id in drawn_keys}
    _shade_incidents(score_panel, list(shown.values()), axis, pixel)
    _number_incidents(score_panel, shown, axis, pixel, is_at_score=True)
    highest = max(1, *(float(each.scores.max()) for each in series), *(m.score for m in marks))
    score_panel.axhline(1, color=_INCIDENT_COLOR, linewidth=0.8, linestyle="--")
    score_panel.set(xlim=(first - 6 * pixel, last + 6 * pixel), ylim=(0, 1.3 * highest))
    score_panel.set_ylabel("score", fontsize=9)
    figure.align_ylabels()
    _format_time_axis(score_panel, axis)
    panels[0].set_title(
        format_plot_label(title, 100 - len(suffix)) + suffix, loc="left", **_PLAIN_TEXT
    )
    handles = [Patch(color=_INCIDENT_COLOR, alpha=0.25, label="incident")] * bool(marks)
    if handles := handles + [Patch(color=_GAP_COLOR, label="gap")] * has_gaps:
        position: dict[str, Any] = {
            "loc": "lower right",
            "bbox_to_anchor": (1, 1),
            "borderaxespad": 0,
        }
        panels[0].legend(handles=handles, ncols=2, frameon=False, **position)
    return figure


def _draw_envelope(panel: Axes, x: Floats, values: Floats, edges: Ints, color: str) -> None:
    """Draw the minimum and maximum of `values` from each of `edges`, at `x`, to the next."""
    envelope = np.column_stack([pick.reduceat(values, edges) for pick in (np.fmin, np.fmax)])
    panel.plot(x.repeat(2), envelope.ravel(), color=color, linewidth=0.7)
    panel.spines[["top", "right"]].set_visible(False)


def _shade_spans(panel: Axes, spans: Floats, color: str, alpha: float) -> None:
    bars = [(start, end - start) for start, end in spans]
    transform = panel.get_xaxis_transform()
    panel.broken_barh(bars, (0, 1), transform=transform, facecolor=color, alpha=alpha, zorder=0)


def _shade_incidents(panel: Axes, marks: list[IncidentMark], axis: TimeAxis, pixel: float) -> None:
    spans = axis.convert_times([(each.start, each.end) for each in marks]).reshape(-1, 2)
    _shade_spans(panel, spans + np.array([-2, 2]) * pixel, _INCIDENT_COLOR, 0.25)


def _number_incidents(
    panel: Axes, marks: dict[int, IncidentMark], axis: TimeAxis, pixel: float, is_at_score: bool
) -> None:
    """Write the ranks of the highest `marks` where they do not overlap."""
    positions: list[float] = []
    for rank, mark in list(marks.items())[:_MAX_NUMBERED]:
        x = float(axis.convert_times(mark.peak))
        if all(abs(x - other) > 16 * pixel for other in positions):
            positions.append(x)
            if is_at_score:
                panel.text(x, mark.score, str(rank), ha="center", va="bottom", fontsize=9)
            else:
                style: dict[str, Any] = {"color": _INCIDENT_COLOR, "fontsize": 9, "va": "top"}
                transform = panel.get_xaxis_transform()
                panel.text(x - 4 * pixel, 1, str(rank), ha="right", transform=transform, **style)


def _format_time_axis(panel: Axes, axis: TimeAxis) -> None:
    panel.set_xlabel(format_plot_label(axis.name, 60) + " (UTC)" * bool(axis.zone), **_PLAIN_TEXT)
    if axis.is_dated:
        panel.xaxis.set_major_locator(locator := dates.AutoDateLocator(tz="UTC"))
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
    else:
        panel.ticklabel_format(axis="x", style="plain", useOffset=False)
