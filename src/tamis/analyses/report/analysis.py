"""All that the report shows, from at most two passes."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tamis.analyses.base import ConfiguredAnalysis
from tamis.analyses.cluster.analysis import ClusterAnalysis
from tamis.analyses.cluster.config import ClusterConfig
from tamis.analyses.function import create_function
from tamis.analyses.outliers.analysis import OutlierAnalysis, OutlierModel
from tamis.analyses.outliers.config import OutlierConfig
from tamis.analyses.outliers.rows import RowScorer
from tamis.analyses.report.column_rules import create_column_rules
from tamis.analyses.report.config import ReportConfig, ReportFunctionConfig
from tamis.analyses.report.result import PAGE_SUFFIXES, Report, write_page
from tamis.analyses.report.row_rules import create_duplicate_rules, create_malformed_rules
from tamis.analyses.report.scan import ReportScan, RuleCounter
from tamis.analyses.series.analysis import SeriesAnalysis
from tamis.analyses.series.config import SeriesConfig
from tamis.analyses.series.result import SeriesResult
from tamis.analyses.summarize.analysis import SummaryAnalysis
from tamis.analyses.summarize.config import SummaryConfig
from tamis.anomaly.detector import SAMPLE_ROWS
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.base import Aggregator
from tamis.engine.aggregators.duplicates import DuplicateCounter
from tamis.engine.aggregators.series_recorder import SeriesRecorder
from tamis.engine.analysis import RunContext
from tamis.engine.scan import Scan
from tamis.engine.state import PipelineState
from tamis.errors import InputError
from tamis.features.config import FeatureConfig, parse_names
from tamis.features.series.key_groups import count_unordered_rows
from tamis.io.output_file import OutputFile
from tamis.render.images import parse_image_size

_COVERAGE_SIZES = (1, 2, 3, 5, 8, 12, 20, 32, 50)
_MIN_MONOTONIC_SHARE = 0.8  # of the rows, for a table to be shown as a series unasked

_NOT_A_SERIES = DiagnosticType("series_skipped", "Not shown as a series: {cause}.")


class _ReportModel(NamedTuple):
    state: PipelineState
    outliers: OutlierModel
    counter: RuleCounter


class ReportAnalysis(ConfiguredAnalysis[ReportConfig, _ReportModel, Report]):
    """Feeds the aggregators of the other analyses together. The second pass scores and counts."""

    command = "report"

    def __init__(self, config: ReportConfig, verbatim: bool = False) -> None:
        super().__init__(config, verbatim)
        self._image_size = None if config.image is None else parse_image_size(config.image)
        self._summary = SummaryAnalysis(self.derive_config(SummaryConfig, k=config.k))
        self._clusters = ClusterAnalysis(self.derive_config(ClusterConfig, k=config.clusters))
        self._outliers = OutlierAnalysis(self.derive_config(OutlierConfig, top=config.top))
        self._series = SeriesAnalysis(self.derive_config(SeriesConfig, top=config.top))
        self._is_series_requested = config.time is not None or bool(parse_names(config.column))

    def get_feature_config(self) -> FeatureConfig:
        features = super().get_feature_config()
        has_pixels = self._image_size is not None and features.scale == "auto"
        return replace(features, scale="none") if has_pixels else features  # They share a scale.

    def create_state(self, context: RunContext) -> PipelineState:
        time, columns = self.config.time, parse_names(self.config.column)
        aggregators: dict[str, Aggregator] = {}
        for analysis in self._outliers, self._summary, self._clusters:
            aggregators |= analysis.create_state(context).aggregators
        aggregators["series"] = SeriesRecorder(time, columns, not self._is_series_requested)
        aggregators["duplicates"] = DuplicateCounter()
        settings = {"time": time, "column": list(columns)}
        return self.create_pipeline(settings, aggregators, sample_capacity=SAMPLE_ROWS)

    def needs_scan(self, context: RunContext) -> bool:
        return self._outliers.needs_scan(context)

    def fit_model(self, state: PipelineState, context: RunContext) -> _ReportModel:
        outliers = self._outliers.fit_model(state, context)
        assert isinstance(outliers.aggregator, RowScorer)
        rules = [
            *create_malformed_rules(context.diagnostics),
            *create_duplicate_rules(state),
            *create_column_rules(state.features.statistics, outliers.aggregator, context),
        ]
        return _ReportModel(state, outliers, RuleCounter(rules))

    def plan_scan(self, model: _ReportModel) -> Scan:
        return Scan(ReportScan(model.outliers.aggregator, model.counter))

    def build_result(self, model: _ReportModel, scanned: Any, context: RunContext) -> Report:
        state, diagnostics = model.state, list(context.diagnostics)
        context = replace(context, diagnostics=[])
        summary_model = self._summary.fit_model(state, context)
        sketch = summary_model.sketches[0].sketch
        curve = (sketch.result(k) for k in _COVERAGE_SIZES if k < max(2, len(sketch.rows)))
        counter = scanned.counter if scanned else model.counter
        if not scanned:
            rows, indices, _ = state.features.statistics.get_sample()
            counter.update(rows, indices, counter.evaluate(rows, indices))
        return Report(
            state,
            counter.build_findings(state.n_rows),
            counter.get_preview(),
            self._summary.build_result(summary_model, None, context),
            self._clusters.build_result(self._clusters.fit_model(state, context), None, context),
            self._outliers.build_result(model.outliers, scanned and scanned.outliers, context),
            self._build_series(state, context, diagnostics),
            np.array([(len(each.positions), each.score, each.random_score) for each in curve]),
            self._image_size,
            diagnostics,
        )

    def _build_series(
        self, state: PipelineState, context: RunContext, diagnostics: list[Diagnostic]
    ) -> SeriesResult | None:
        """Return the series if it was requested, or if the table's times mostly run one way."""
        recording = context.get_aggregator(state, "series").finalize(state.features)
        if recording is None:
            return None
        if not self._is_series_requested:
            if recording.times is None:
                return None
            first_count = max(1, len(recording.keys))
            unordered_count = first_count + count_unordered_rows(recording.times, recording.key_ids)
            if state.n_rows - unordered_count <= _MIN_MONOTONIC_SHARE * state.n_rows:
                return None
        context = replace(context, source_name=os.path.basename(context.source_name))
        try:
            return self._series.build_result(self._series.fit_model(state, context), None, context)
        except InputError as error:
            if self._is_series_requested:
                raise
            diagnostics.append(_NOT_A_SERIES(cause=error.args[-1]))
            return None


class _ReportFunctionAnalysis(ReportAnalysis):
    """Also writes the page, if the configuration names an output."""

    config: ReportFunctionConfig

    def run(self) -> Report:
        if self.config.output is None:
            return super().run()
        file = OutputFile(self.config.output, PAGE_SUFFIXES)
        self.add_output_files([file], [])
        write_page(result := super().run(), file)
        return result


report = create_function(ReportFunctionConfig, _ReportFunctionAnalysis, Report)
