"""The outliers of a source."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tamis.analyses.base import ConfiguredAnalysis
from tamis.analyses.function import create_function
from tamis.analyses.outliers.config import OutlierConfig
from tamis.analyses.outliers.groups import GroupAggregator
from tamis.analyses.outliers.reference import Reference, read_reference
from tamis.analyses.outliers.result import OutlierResult
from tamis.analyses.outliers.rows import RowScorer, select_shown_rows
from tamis.analyses.result import get_common_fields
from tamis.anomaly.detector import SAMPLE_ROWS, compute_threshold
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.base import Aggregator
from tamis.engine.aggregators.outlier_candidates import OutlierCandidates, get_candidate_count
from tamis.engine.analysis import RunContext
from tamis.engine.scan import Scan
from tamis.engine.state import PipelineState
from tamis.errors import InputError, prefix_errors_with_source
from tamis.features.config import FeatureConfig, parse_names
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.features.retention import IndexedRows, TopKRows
from tamis.io.buffers import to_string_array
from tamis.io.output_rows import build_output_rows
from tamis.validation import check_choice, check_count

MAX_TOP = 1_000_000
_METRICS = "euclidean", "cosine"

_KINDS_COLLAPSED = DiagnosticType(
    "kinds_collapsed", "Odd rows of one kind are shown once, with their count; --each lists all."
)
_COUNTS_TRUNCATED = DiagnosticType(
    "counts_truncated", "Counts are among the {count:,} oddest rows."
)
_COUNT_ESTIMATED = DiagnosticType(
    "count_estimated",
    "The total, and the counts of sentinels, are from a sample of {count:,} rows.",
)
_GROUPS_WRITTEN = DiagnosticType("groups_written", "Wrote all groups to {path}.")


class OutlierModel(NamedTuple):
    """The aggregator of the second pass, and the `candidates` if the first has collected them."""

    state: PipelineState
    aggregator: RowScorer | GroupAggregator
    candidates: TopKRows | None = None


class OutlierAnalysis(ConfiguredAnalysis[OutlierConfig, OutlierModel, OutlierResult]):
    """Fits on one pass and scores in a second or, if there can be none, as the rows go by."""

    command = "outliers"
    sink_option = "scores"
    _reference: Reference | None = None

    def get_feature_config(self) -> FeatureConfig:
        keys = parse_names(self.config.group_by)
        return replace(super().get_feature_config(), keys=keys, exclude_dates=bool(keys))

    def create_state(self, context: RunContext) -> PipelineState:
        config = self.config
        compute_threshold(config.false_alarm_rate)
        top = check_count("top", config.top, maximum=MAX_TOP)
        check_choice("metric", config.metric, _METRICS)
        if self._has_groups and context.is_persistent:
            raise InputError("groups are compared within one source; leave the state out")
        if self._has_groups and config.per is not None:
            raise InputError("per scores rows, and group_by scores groups; give one of them")
        if config.reference is not None:
            if self._has_groups or context.is_persistent:
                raise InputError(
                    "a reference scores the rows of a source; leave out state and group_by"
                )
            self._reference = read_reference(config, self.get_output_files())
            counter = self.create_pipeline({}, {}, has_statistics=False)
            counter.type_hints = self._reference[0].type_hints
            return counter
        aggregators: dict[str, Aggregator] = {}
        if context.is_persistent or not self.needs_scan(context):
            aggregators["outliers"] = OutlierCandidates(top, self.seed, config.metric, config.per)
        # Defaults are stored as None, which is what a state without these settings has.
        settings = {"outlier_metric": None if config.metric == _METRICS[0] else config.metric}
        settings["outlier_per"] = config.per
        return self.create_pipeline(settings, aggregators, sample_capacity=SAMPLE_ROWS)

    def needs_scan(self, context: RunContext) -> bool:
        is_required = self.config.scores is not None or self.config.reference is not None
        return context.is_rereadable or is_required or self._has_groups

    def fit_model(self, state: PipelineState, context: RunContext) -> OutlierModel:
        if self._has_groups:
            return OutlierModel(state, GroupAggregator(state))
        config, fitted = self.config, self._reference[0] if self._reference else state
        statistics, candidates = fitted.features.statistics, None
        if context.is_persistent or not self.needs_scan(context):
            scorer, candidates = context.get_aggregator(state, "outliers").finalize(state.features)
        else:
            scorer = TableOutlierScorer(statistics, fitted.seed, config.metric, config.per)
        threshold = compute_threshold(config.false_alarm_rate, state.n_rows)
        capacity = get_candidate_count(statistics, config.top)
        row_scorer = RowScorer(scorer, threshold, capacity, config.top if config.each else 1)
        return OutlierModel(state, row_scorer, candidates)

    def plan_scan(self, model: OutlierModel) -> Scan:
        sink = None if self._has_groups else self.sink
        embedder = self._reference[0].embedder if self._reference else None
        return Scan(model.aggregator, sink, embedder=embedder)

    def build_result(self, model: OutlierModel, scanned: Any, context: RunContext) -> OutlierResult:
        if self._has_groups:
            return self._build_group_result(model.state, scanned, context)
        config, row_count = self.config, model.state.n_rows
        fitted, diagnostics = self._reference or (model.state, [])
        row_scorer = scanned if model.candidates is None else model.aggregator
        assert isinstance(row_scorer, RowScorer)
        threshold = row_scorer.threshold
        held = (row_scorer.candidates if model.candidates is None else model.candidates).get_rows()
        if model.candidates is not None:
            diagnostics += _count_from_first_pass(row_scorer, held, model.state)
        shown, counts = select_shown_rows(row_scorer, held, config.top, config.each, row_count)
        diagnostics += [_KINDS_COLLAPSED()] if counts.max() > 1 else []
        if len(held.keys) < row_count and held.keys.min() > threshold:
            diagnostics.append(_COUNTS_TRUNCATED(count=len(held.keys)))
        reasons = row_scorer.scorer.explain(shown.rows.typed, threshold)
        leading = {
            "tamis_row": shown.indices,
            "tamis_score": shown.keys,
            "tamis_odd": shown.keys > threshold,
            **({} if config.each else {"tamis_count": counts}),
            "tamis_reason": to_string_array([reason.text for reason in reasons]),
        }
        common = get_common_fields(fitted, context, diagnostics, scaled=False)
        common["n_rows"] = row_count
        return OutlierResult(
            build_output_rows(shown.rows, leading),
            **common,
            source_rows=shown.rows.typed,
            indices=shown.indices,
            scores=shown.keys,
            level=threshold,
            n_odd=row_scorer.outlier_count,
            unit="row",
            scored_count=row_count,
        )

    def run(self) -> OutlierResult:
        """Groups have no scores until the second pass has ended, so they are written after it."""
        result = super().run()
        if result.all_groups is not None and (sink := self.sink):
            with sink.open() as writer:
                writer.write(result.all_groups)
            result.diagnostics.extend([*writer.diagnostics, _GROUPS_WRITTEN(path=sink.name)])
        return result

    @property
    def _has_groups(self) -> bool:
        return bool(parse_names(self.config.group_by))

    def _build_group_result(
        self, state: PipelineState, aggregator: GroupAggregator, context: RunContext
    ) -> OutlierResult:
        with prefix_errors_with_source(context.source_name):
            groups, threshold = aggregator.rank_groups(self.config.false_alarm_rate)
        shown = groups.take(np.arange(len(groups.keys))[: self.config.top])
        return OutlierResult(
            shown.rows,
            **get_common_fields(state, context, []),
            indices=shown.indices,
            scores=shown.keys,
            level=threshold,
            n_odd=int(np.sum(groups.keys > threshold)),
            unit="group",
            scored_count=len(groups.keys),
            all_groups=groups.rows,
        )


def _count_from_first_pass(
    row_scorer: RowScorer, held: IndexedRows, state: PipelineState
) -> list[Diagnostic]:
    """Set the counts of `row_scorer` from the `held` candidates and, where needed, the sample."""
    scorer, threshold = row_scorer.scorer, row_scorer.threshold
    sample, tally = state.features.statistics.get_sample(), row_scorer.sentinels
    factor, scored = state.n_rows / len(sample.keys), scorer.evaluate(sample.rows.typed)
    tally.update(sample.rows, sample.indices, scored)
    tally.scale(factor)
    is_outlier = (held.keys > threshold) & ~scorer.has_sentinel(held.rows.typed)
    count = int(np.count_nonzero(is_outlier)) + tally.row_count
    if is_truncated := len(held.keys) < state.n_rows and held.keys.min() > threshold:
        count = max(count, round(factor * np.count_nonzero(scored.get_total_scores() > threshold)))
    row_scorer.outlier_count = count
    is_estimated = factor > 1 and (is_truncated or tally.row_count)
    return [_COUNT_ESTIMATED(count=len(sample.keys))] if is_estimated else []


outliers = create_function(OutlierConfig, OutlierAnalysis, OutlierResult)
