"""The incidents in a source that is a time series."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tamis.analyses.base import ConfiguredAnalysis
from tamis.analyses.function import create_function
from tamis.analyses.series.config import SeriesConfig
from tamis.analyses.series.ranking import RankedIncident, rank_gaps, rank_incidents
from tamis.analyses.series.result import SeriesResult, get_output_name
from tamis.analyses.series.rows import (
    RowFetcher,
    RowGetter,
    build_gap_rows,
    build_spans,
    get_recorded_rows,
    prepend_spans,
)
from tamis.analyses.series.scoring import KeySeries, gather_row_scores, score_recording
from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.series_recorder import Recording, SeriesRecorder
from tamis.engine.analysis import RunContext
from tamis.engine.scan import Scan
from tamis.engine.state import PipelineState
from tamis.errors import FileError, InputError, prefix_errors_with_source
from tamis.features.config import FeatureConfig, parse_names
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_string_array
from tamis.timeseries.steps import MIN_STEP_COUNT
from tamis.validation import check_count

_ORDERED_BY_TIME = DiagnosticType("series_columns", "Followed {channels:list} by {column}.")
_ORDERED_BY_ROW = DiagnosticType(
    "series_columns", "Followed {channels:list} in the order of the rows."
)
_KEYED = DiagnosticType("series_keys", "Scored each {column} against itself: {keys:list}.")
_TOO_FEW_VALUES = DiagnosticType("too_few_values", "Too few values in {channels:list}.")


class SeriesModel(NamedTuple):
    """The scored keys. Each row of `gap_rows` has the row indices on both sides of a gap."""

    state: PipelineState
    recording: Recording
    scored: list[KeySeries]
    row_scores: Floats
    incidents: list[RankedIncident]
    incident_count: int
    gap_rows: Ints
    gap_count: int
    diagnostics: list[Diagnostic]

    def get_incident_rows(self) -> Ints:
        """Return the row indices of each incident's start, end and peak."""
        return np.array([each.rows for each in self.incidents], np.int64).reshape(-1, 3)


class SeriesAnalysis(ConfiguredAnalysis[SeriesConfig, SeriesModel, SeriesResult]):
    """Records the times and values, scores them, and goes back for the rows to show or write."""

    command = "series"
    sink_option = "scores"
    optional_settings = ("time", "column", "per")

    def get_feature_config(self) -> FeatureConfig:
        return FeatureConfig()

    def create_state(self, context: RunContext) -> PipelineState:
        time, columns = self.config.time, parse_names(self.config.column)
        per = parse_names(self.config.per)
        check_count("top", self.config.top)
        if self.config.scores is not None and context.is_persistent:
            raise InputError("scores needs all rows of the series; leave the state out")
        return self.create_pipeline(
            {"time": time, "column": list(columns), "per": list(per) or None},
            {"series": SeriesRecorder(time, columns, is_optional=False, per=per)},
            has_statistics=False,
        )

    def needs_scan(self, context: RunContext) -> bool:
        return not context.is_persistent

    def fit_model(self, state: PipelineState, context: RunContext) -> SeriesModel:
        recording = context.get_aggregator(state, "series").finalize(state.features)
        if recording is None:
            raise FileError(context.source_name, "this state holds no series; name the source")
        diagnostics = _diagnose_columns(recording)
        with prefix_errors_with_source(context.source_name):
            scored = score_recording(recording, self.config.window, self.seed, diagnostics)
        return SeriesModel(
            state,
            recording,
            scored,
            gather_row_scores(scored, len(recording.values)),
            *rank_incidents(scored, self.config.top, recording.layout.is_dated),
            *rank_gaps(scored),
            diagnostics,
        )

    def plan_scan(self, model: SeriesModel) -> Scan:
        row_indices = np.r_[model.get_incident_rows().ravel(), model.gap_rows.ravel()]
        return Scan(RowFetcher(model.row_scores, row_indices), self.sink)

    def build_result(
        self, model: SeriesModel, scanned: RowFetcher | None, context: RunContext
    ) -> SeriesResult:
        recording, layout = model.recording, model.recording.layout
        get_rows = scanned.get_rows if scanned else partial(get_recorded_rows, recording)
        time = next(iter(layout.time_columns), None)
        return SeriesResult(
            _build_incident_rows(model, get_rows),
            context.source_name,
            model.state.n_rows,
            list(layout.channels),
            [*model.diagnostics, *context.diagnostics],
            study=model.state,
            scores=model.row_scores,
            layout=layout,
            key_index=recording.keys,
            key_series=model.scored,
            ranked_incidents=model.incidents,
            n_incidents=model.incident_count,
            gap_rows=build_gap_rows(recording, get_rows, model.gap_rows),
            n_gaps=model.gap_count,
            time=time,
            time_type=None if time is None else recording.schema.field(time).type,
        )


def _build_incident_rows(model: SeriesModel, get_rows: RowGetter) -> RecordBatch:
    layout, rows = model.recording.layout, model.get_incident_rows()
    incidents = [each.incident for each in model.incidents]
    scores = np.array([round(incident.score, 4) for incident in incidents])
    channels = [
        None if each.channel is None else layout.channels[each.channel] for each in incidents
    ]
    columns = {
        "score": scores,
        "channel": to_string_array(channels),
        "kind": to_string_array([incident.kind for incident in incidents]),
        "tamis_row": rows[:, 2],
        "tamis_score": scores,
        "tamis_reason": to_string_array([each.reason for each in model.incidents]),
    }
    columns = {get_output_name(name, layout): column for name, column in columns.items()}
    spans = build_spans(model.recording, get_rows, rows[:, :2])
    return prepend_spans(spans, get_rows(rows[:, 2]), columns)


def _diagnose_columns(recording: Recording) -> list[Diagnostic]:
    layout, keys = recording.layout, recording.keys
    channels, time = list(layout.channels), " and ".join(layout.time_columns)
    create = partial(_ORDERED_BY_TIME, column=time) if time else _ORDERED_BY_ROW
    diagnostics = [create(channels=channels)]
    if layout.key_columns:
        labels = [*map(keys.get_label, range(len(keys)))]
        diagnostics.append(
            _KEYED(column="/".join(layout.key_columns), count=len(keys), keys=labels)
        )
    counts = np.count_nonzero(~np.isnan(recording.values), axis=0)
    short = [name for name, count in zip(channels, counts, strict=True) if count < MIN_STEP_COUNT]
    return diagnostics + [_TOO_FEW_VALUES(channels=short)] * bool(short)


series = create_function(SeriesConfig, SeriesAnalysis, SeriesResult)
