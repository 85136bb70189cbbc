"""What `series` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from tamis.analyses.result import Result
from tamis.analyses.series.ranking import RankedIncident
from tamis.analyses.series.reasons import format_duration
from tamis.analyses.series.rows import to_timestamps
from tamis.analyses.series.scoring import KeySeries
from tamis.compute import Floats
from tamis.features.series.times import EPOCH_TICKS, read_times
from tamis.features.series_columns import KeyIndex, SeriesLayout
from tamis.formatting import format_count
from tamis.io.batch import RecordBatch
from tamis.io.values import cast_to_text
from tamis.render.view import TableView
from tamis.timeseries import Incident
from tamis.timeseries.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_SHOWN_GAPS = 3
_MAX_PANELS = 6


def get_output_name(name: str, layout: SeriesLayout) -> str:
    """Return the name of an added column. A key column, such as `channel`, keeps its own."""
    return f"tamis_{name}" if name in layout.key_columns and name != "score" else name


@dataclass(frozen=True, repr=False, eq=False)
class SeriesResult(Result):
    """The incidents, the highest score first, each with the source's row at its peak.

    Attributes
    ----------
    scores : ndarray of float
        One for each row of the source, in its order. Above 1 is odd.
    incidents : list of Incident
        Those shown. They count in the steps of `timeline`, as do `window` and `step_scores`.
        With keys, an incident counts in its own key's steps, and those three attributes are of the
        key with the highest incident.
    keys : list of str
        The sensors of a table in long format, in order of first appearance.
    n_incidents : int
        How many were found.
    gaps : pyarrow.Table
        The longest gaps: the times of the last value before each and the first after.
    window : int
        The length of a cycle.
    """

    scores: Floats
    layout: SeriesLayout
    key_index: KeyIndex
    key_series: list[KeySeries]
    ranked_incidents: list[RankedIncident]
    n_incidents: int
    gap_rows: RecordBatch
    n_gaps: int
    time: str | None
    time_type: pa.DataType | None

    @property
    def gaps(self) -> pa.Table:
        """The longest gaps: the times of the last value before each and the first after."""
        return self.gap_rows.typed

    @property
    def incidents(self) -> list[Incident]:
        """The incidents that are shown."""
        return [each.incident for each in self.ranked_incidents]

    @property
    def keys(self) -> list[str]:
        """The label of each key. It is empty for a table without keys."""
        key_count = len(self.key_index) if self.layout.key_columns else 0
        return [*map(self.key_index.get_label, range(key_count))]

    @property
    def timeline(self) -> Timeline:
        """The times and values of the steps."""
        return self._get_leading_series().timeline

    @property
    def step_scores(self) -> Floats:
        """The score of each step of `timeline`."""
        return self._get_leading_series().findings.scores

    @property
    def window(self) -> int:
        """The length of a cycle, in steps."""
        return self._get_leading_series().findings.window

    @property
    def periodic(self) -> bool:
        """Whether `window` is a period that was found."""
        return self._get_leading_series().findings.periodic

    @property
    def is_dated(self) -> bool:
        """Whether times are timestamps, and not plain numbers."""
        return self.layout.is_dated

    def format_headline(self) -> str:
        found = format_count(self.n_incidents, "incident") if self.n_incidents else "No incidents"
        shown = f"; the oddest {len(self.batch):,}" if len(self.batch) < self.n_incidents else ""
        return f"{found} in {format_count(self.n_rows, 'row')} of {self.source}{shown}"

    def format_findings(self) -> list[str]:
        length = format_count(self.window, "step")
        if self.is_dated:
            length += f" ({format_duration(self.window * self.timeline.interval)})"
        lead = "It repeats about every" if self.periodic else "Judged with a window of"
        if len(self.key_series) > 1:
            label = self.key_index.get_label(self._get_leading_series().key_id)
            verb = "repeats about every" if self.periodic else "is judged with a window of"
            lead = f"Of {len(self.key_series):,} series, {label} {verb}"
        gaps = f"Found {format_count(self.n_gaps, 'gap')} without values; gaps are not incidents."
        return [f"{lead} {length}. A score above 1 is odd.", *[gaps] * bool(self.n_gaps)]

    def get_views(self) -> list[TableView]:
        keys, channel = self.layout.key_columns, get_output_name("channel", self.layout)
        shown = ["start", "end", "tamis_score", channel, "tamis_reason", "tamis_row"]
        if keys:  # A narrow terminal omits the last columns, and the reason must not be one.
            names = ["tamis_score", *keys, *[channel] * (len(self.compared) > 1), "tamis_reason"]
            shown = [*dict.fromkeys([*names, "start", "end", "tamis_row"])]
        incidents = self._show_dates(self.batch).map_tables(lambda table: table.select(shown))
        title = "The longest gaps" if self.n_gaps > _MAX_SHOWN_GAPS else "Gaps"
        gaps = TableView(title, self._show_dates(self.gap_rows.slice(0, _MAX_SHOWN_GAPS)))
        return [TableView(self.format_headline(), incidents), *[gaps] * bool(self.n_gaps)]

    def plot(self) -> "Figure":
        """Draw the signal and its score over time, with the incidents shaded."""
        from tamis.render.series_plot import IncidentMark, SeriesPanel, TimeAxis, draw_series

        panels = []
        for series, channel in self._choose_panels():
            is_keyed, name = bool(self.layout.key_columns), self.compared[channel]
            parts = [self.key_index.get_label(series.key_id)] if is_keyed else []
            parts += [name] * (not is_keyed or len(self.compared) > 1)
            parts += ["(counter's rate)"] * (channel in series.signal.counters)
            values = series.signal.values[:, channel]
            panels.append(
                SeriesPanel(
                    parts, series.key_id, channel, series.timeline, values, series.findings.scores
                )
            )
        marks = [
            IncidentMark(
                each.series.key_id, each.incident.channel, *each.times, each.incident.score
            )
            for each in self.ranked_incidents
        ]
        name = " and ".join(self.layout.time_columns) or "row"
        is_epoch = self.layout.time_unit in EPOCH_TICKS
        axis = TimeAxis(
            name, self.is_dated, "UTC" if is_epoch else getattr(self.time_type, "tz", None)
        )
        total = len(self.key_series) * len(self.compared)
        noun = "series" if self.layout.key_columns else "channels"
        suffix = f" ({len(panels)} of {total:,} {noun} shown)" * (len(panels) < total)
        return draw_series(panels, marks, axis, self.format_headline(), suffix)

    def _show_dates(self, spans: RecordBatch) -> RecordBatch:
        """Replace Unix times in the first two columns, `start` and `end`, by timestamps."""
        if self.layout.time_unit not in EPOCH_TICKS:
            return spans
        cells, typed = spans.cells, spans.typed
        for index, name in enumerate(["start", "end"]):
            if (seconds := read_times(typed, (name,), self.layout.time_unit)) is not None:
                dates = to_timestamps(
                    seconds // 1 if self.timeline.interval >= 1 else seconds, "UTC"
                )
                cells = cells.set_column(index, name, cast_to_text(dates))
                typed = typed.set_column(index, name, dates)
        return RecordBatch(cells, typed)

    def _get_leading_series(self) -> KeySeries:
        return self.ranked_incidents[0].series if self.ranked_incidents else self.key_series[0]

    def _choose_panels(self) -> list[tuple[KeySeries, int]]:
        """Return the series and channels with the highest incidents, and others of few keys."""
        pairs = [(each.series, each.incident.channel or 0) for each in self.ranked_incidents]
        channels = range(len(self.compared))
        if not pairs or len(self.key_series) <= _MAX_PANELS:
            pairs += [(s, each) for s in self.key_series[:_MAX_PANELS] for each in channels]
        by_id = {(series.key_id, channel): (series, channel) for series, channel in pairs}
        return [by_id[each] for each in sorted(list(by_id)[:_MAX_PANELS])]
