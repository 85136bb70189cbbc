"""The comparison of two sources, or of two periods of one."""

from typing import Any

import numpy as np
import pyarrow as pa

from tamis.analyses.base import ConfiguredAnalysis, get_read_options
from tamis.analyses.compare.config import CompareConfig
from tamis.analyses.compare.periods import find_time_columns, format_boundary, get_periods
from tamis.analyses.compare.reading import (
    ReferenceAnalysis,
    create_side_state,
    create_statistics,
    get_settled_hints,
)
from tamis.analyses.compare.result import CompareResult
from tamis.analyses.compare.sides import Side, align_sides
from tamis.analyses.compare.text import choose_embedder, embed_sides
from tamis.analyses.function import create_function
from tamis.analyses.statistics import (
    ReadState,
    check_has_statistics,
    is_database_path,
    select_read_options,
)
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.time_split import TimeSplit
from tamis.engine.analysis import RunContext
from tamis.engine.settings import Settings
from tamis.engine.state import PipelineState
from tamis.errors import FileError, InputError
from tamis.features.config import FeatureConfig
from tamis.features.drift import Change, ExampleRow, compare_tables
from tamis.features.series.boundary import parse_boundary
from tamis.features.statistics import TableStatistics
from tamis.features.text.embedder import TextEmbedder
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_string_array
from tamis.io.output_rows import build_output_rows

_TIME_EXCLUDED = DiagnosticType("time_excluded", "Not compared, as the time: {names:list}.")


class CompareAnalysis(ConfiguredAnalysis[CompareConfig, PipelineState, CompareResult]):
    """Reads the reference, if there are two sources. Its own pass is over the other source."""

    command = "compare"
    _reference: ReadState | None = None

    def run(self) -> CompareResult:
        config = self.config
        _check_sources(config)
        if config.split is not None:
            return self.run_source(config.reference, get_read_options(config))
        reader = ReferenceAnalysis(config)
        self._reference = reader.read_statistics(config.reference, self.get_output_files())
        return self.run_source(config.current, select_read_options(config, config.current))

    def create_state(self, context: RunContext) -> PipelineState:
        config = self.config
        if self._reference:
            state = create_side_state(self.seed, {})
            state.type_hints = get_settled_hints(self._reference[0])
            return state
        if not context.has_source:
            raise FileError(context.source_name, "a state cannot be split; name the rows' source")
        value, is_date = parse_boundary(str(config.split), config.date_format)
        split = TimeSplit(create_statistics(self.seed), value, is_date, config.time)
        return create_side_state(self.seed, {"split": split})

    def get_required_settings(self, initial: PipelineState, context: RunContext) -> Settings:
        return {}

    def fit_model(self, state: PipelineState, context: RunContext) -> PipelineState:
        if self._reference:
            check_has_statistics(state, context, "compared")
        return state

    def build_result(
        self, model: PipelineState, scanned: Any, context: RunContext
    ) -> CompareResult:
        features = FeatureConfig.parse(self.config.columns, self.config.ignore)
        time_columns: list[str] = []
        if self._reference:
            reference, current, diagnostics = _get_sides(self._reference, (model, context))
        else:
            split = context.get_aggregator(model, "split")
            reference, current, diagnostics = get_periods(split, model.n_rows, context)
            diagnostics, time_columns = context.diagnostics + diagnostics, find_time_columns(split)
        first, second = align_sides(
            reference.statistics, current.statistics, features, time_columns, self.config.text
        )
        if not features.columns and len(time_columns) > 1:
            diagnostics.append(_TIME_EXCLUDED(names=time_columns))
        _check_shared_columns(Side(reference.name, first), Side(current.name, second))
        states = [model, self._reference[0]] if self._reference else []
        embedder = choose_embedder(TextEmbedder(self.config.text, self.config.model), states)
        embedded = embed_sides(
            [first, second], [reference.statistics, current.statistics], embedder
        )
        diagnostics += embedder.get_diagnostics()
        comparison = compare_tables(embedded[0], embedded[1], self.seed)
        row_counts = reference.statistics.row_count, current.statistics.row_count
        changes = comparison.changes
        return CompareResult(
            _build_change_rows(changes),
            context.source_name,
            sum(row_counts),
            list(dict.fromkeys(name for change in changes for name in change.columns)),
            [*diagnostics, *comparison.diagnostics],
            study=model,
            comparison=comparison,
            sides=(Side(reference.name, first), Side(current.name, second)),
            row_counts=row_counts,
            split_time=None if self._reference else format_boundary(split),
            new_batch=_build_example_rows(comparison.new_rows, current.statistics),
            vanished_batch=_build_example_rows(comparison.vanished_rows, reference.statistics),
        )


def _check_sources(config: CompareConfig) -> None:
    sources = config.reference, config.current
    if config.reference is None or (config.current is None) == (config.split is None):
        raise InputError(
            "give two sources, reference and current, or one source and a time with --split"
        )
    if config.split is not None:
        return
    if config.time is not None:
        raise InputError("time names the column to split on; give --split too, or leave it out")
    if all(isinstance(source, str) and source == "-" for source in sources):
        raise InputError("standard input can be only one of the two sources")
    if config.query is not None and not any(map(is_database_path, sources)):
        raise InputError("query needs a database file as one of the two sources")


def _check_shared_columns(reference: Side, current: Side) -> None:
    if not (reference.statistics.columns or current.statistics.columns):
        raise InputError("no column is left to compare; check --columns and --ignore")
    for side in reference, current:
        if not side.statistics.columns:
            raise FileError(side.name, "it has none of the columns to compare")


def _get_sides(reference: ReadState, current: ReadState) -> tuple[Side, Side, list[Diagnostic]]:
    """Return both sides, and the diagnostics of reading them, each with the name of its side."""
    names = reference[1].source_name, current[1].source_name
    if names[0] == names[1]:
        names = "the reference", "the current table"
    sides, diagnostics = [], []
    for name, (state, context) in zip(names, (reference, current), strict=True):
        sides.append(Side(name, state.features.statistics))
        for each in context.diagnostics:
            prefixed = DiagnosticType(each.code, f"{{side}}: {each.type.template}")
            details = {**each.details, "side": name}
            diagnostics.append(Diagnostic(prefixed, each.column, each.line, each.count, details))
    return sides[0], sides[1], diagnostics


def _build_change_rows(changes: list[Change]) -> RecordBatch:
    columns = {
        "column": to_string_array([", ".join(change.columns) for change in changes]),
        "kind": to_string_array([change.kind for change in changes]),
        "effect_size": to_arrow(np.array([change.effect_size for change in changes], float)),
        "p_value": to_arrow(np.array([change.p_value for change in changes], float)),
        "has_drift": to_arrow(np.array([change.has_drift for change in changes], bool)),
        "tamis_reason": to_string_array([change.reason for change in changes]),
    }
    return RecordBatch.from_table(pa.Table.from_arrays([*columns.values()], list(columns)))


def _build_example_rows(examples: list[ExampleRow], statistics: TableStatistics) -> RecordBatch:
    """Return the sampled rows that `examples` refer to, with all their columns as written."""
    rows = statistics.get_sample().take(np.array([each.position for each in examples], np.int64))
    leading = {
        "tamis_row": rows.indices,
        "tamis_share": np.array([each.share for each in examples], float),
        "tamis_reason": to_string_array([each.reason for each in examples]),
    }
    return build_output_rows(rows.rows, leading)


compare = create_function(CompareConfig, CompareAnalysis, CompareResult)
