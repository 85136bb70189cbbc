"""The few rows that stand for a source."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tamis.analyses.base import ConfiguredAnalysis, get_read_options
from tamis.analyses.function import create_function
from tamis.analyses.result import (
    NO_USABLE_ROWS,
    Result,
    diagnose_excluded_rows,
    diagnose_shortfall,
    get_common_fields,
)
from tamis.analyses.summarize.config import SummaryConfig
from tamis.compute import Floats, Ints
from tamis.diagnostics import DiagnosticType
from tamis.engine.aggregators.per_class import PerClassSketches
from tamis.engine.aggregators.sketch import RowRetainingSketch
from tamis.engine.analysis import RunContext
from tamis.engine.checksums import update_checksums
from tamis.engine.state import PipelineState
from tamis.errors import FileError, InputError
from tamis.features.config import FeatureConfig, parse_names
from tamis.features.retention import IndexedRows
from tamis.formatting import format_count
from tamis.io.batch import RecordBatch
from tamis.io.blocks import get_row_width
from tamis.io.inference.dropping import drop_present_columns
from tamis.io.output_rows import build_output_rows
from tamis.io.sources import open_source
from tamis.kernels import as_kernel
from tamis.selection.default import create_summary_sketch
from tamis.selection.representative import Representative
from tamis.selection.result import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_K = 20
MAX_GIVEN_VALUES = 1 << 27

_PER_CLASS = DiagnosticType("summarized_per_class", "Summarised each of {count:,} classes apart.")
_GIVEN_SHARE = DiagnosticType("given_rows_share", "The given rows stand for {share:z.1%}.")


@dataclass(frozen=True, repr=False, eq=False)
class SummaryResult(Result):
    """The picked rows, those that stand for most rows first; with `per`, class by class.

    Attributes
    ----------
    goal : str
        "representative" or "diverse".
    indices : ndarray of int
        The picks' positions in the source.
    weights : ndarray of float
        The number of rows that each pick stands for.
    score, random_score : float
        The measure of the picks, and of as many random rows: the mean distance to the nearest
        pick for the goal "representative", the log-determinant for "diverse".
    """

    goal: str
    indices: Ints
    weights: Floats
    score: float
    random_score: float

    def format_headline(self) -> str:
        picks = format_count(len(self.indices), f"{self.goal} row")
        return f"{picks} of {self.n_rows:,} in {self.source}"

    def format_findings(self) -> list[str]:
        measure, direction = {
            "representative": ("Mean distance to the nearest pick", "lower"),
            "diverse": ("Diversity (log-determinant)", "higher"),
        }[self.goal]
        return [
            f"{measure}: {self.score:.4g}; random rows: {self.random_score:.4g} "
            f"({direction} is better)."
        ]

    def plot(self) -> "Figure":
        """Draw a two-dimensional map of a sample of the source, with the picks marked."""
        from tamis.render.map import create_ring_layer, draw_marked_map

        features, title = self.study.features, self.format_headline()
        return draw_marked_map(features, self.get_encodable_rows(), create_ring_layer, title)


class SummaryModel(NamedTuple):
    """The non-empty sketches of a state, each with its summary."""

    state: PipelineState
    sketches: list[RowRetainingSketch]
    summaries: list[Summary]


class SummaryAnalysis(ConfiguredAnalysis[SummaryConfig, SummaryModel, SummaryResult]):
    """One pass into a summary sketch, or into one for each class."""

    command = "summarize"
    optional_settings = query_settings = ("k",)

    def get_feature_config(self) -> FeatureConfig:
        return replace(super().get_feature_config(), keys=parse_names(self.config.per))

    def create_state(self, context: RunContext) -> PipelineState:
        config, given = self.config, self._read_given_rows()
        class_columns = parse_names(config.per)
        options: dict[str, Any] = {
            "k": DEFAULT_K if config.k is None else config.k,
            "goal": config.goal,
            "metric": config.metric,
            "kernel": None if config.kernel is None else as_kernel(config.kernel),
            "skip_junk": bool(config.skip_junk),
        }
        sketch = create_summary_sketch(**options, seed=self.seed, with_given=given is not None)
        aggregator = RowRetainingSketch("summary", sketch, None if given is None else given.typed)
        settings = options | {"k": sketch.k, "per": list(class_columns), "given rows": None}
        if given is not None:
            checksums = update_checksums((), given)[: given.typed.num_columns]
            settings["given rows"] = [len(given), *checksums]
        return self.create_pipeline(
            settings,
            {
                "summary": PerClassSketches(aggregator, class_columns)
                if class_columns
                else aggregator
            },
        )

    def fit_model(self, state: PipelineState, context: RunContext) -> SummaryModel:
        finalized = context.get_aggregator(state, "summary").finalize(state.features)
        sketches = finalized if isinstance(finalized, list) else [finalized]
        sketches = [each for each in sketches if each.sketch.n_rows]
        if not sketches:
            raise FileError(context.source_name, NO_USABLE_ROWS)
        return SummaryModel(
            state, sketches, [self._compute_result(each.sketch) for each in sketches]
        )

    def build_result(self, model: SummaryModel, scanned: Any, context: RunContext) -> SummaryResult:
        state, sketches, summaries = model
        pairs = zip(sketches, summaries, strict=True)
        picks = IndexedRows.concat([each.get_rows(summary.positions) for each, summary in pairs])
        row_counts = [each.sketch.n_rows for each in sketches]
        weights = np.concatenate([summary.weights for summary in summaries])
        shares = weights / sum(row_counts)
        scores = [(summary.score, summary.random_score) for summary in summaries]
        score, random_score = np.average(scores, 0, row_counts).tolist()

        first = sketches[0]
        diagnostics = diagnose_excluded_rows(state.n_rows - sum(row_counts))
        if isinstance(state.aggregators["summary"], PerClassSketches):
            diagnostics.append(_PER_CLASS(count=len(sketches)))
        elif first.given is None:
            diagnostics += diagnose_shortfall(len(weights), self.config.k or first.sketch.k, "row")
        if first.given is not None:
            diagnostics.append(_GIVEN_SHARE(share=1 - shares.sum()))
        return SummaryResult(
            build_output_rows(picks.rows, {"tamis_row": picks.indices, "tamis_share": shares}),
            **get_common_fields(state, context, diagnostics),
            goal="representative" if isinstance(first.sketch, Representative) else "diverse",
            source_rows=picks.rows.typed,
            indices=picks.indices,
            weights=weights,
            score=score,
            random_score=random_score,
        )

    def _compute_result(self, sketch: Any) -> Summary:
        if self.config.k in (None, sketch.k):
            return sketch.result()
        if not isinstance(sketch, Representative):
            raise InputError(f"this state holds {sketch.k} diverse rows; leave k out")
        return sketch.result(self.config.k)

    def _read_given_rows(self) -> RecordBatch | None:
        if self.config.given is None:
            return None
        options = replace(get_read_options(self.config), query=None, drop=None)
        source = open_source(self.config.given, options)
        for output in filter(None, [*self.get_output_files(), self.state_file]):
            output.refuse_inputs([*source.paths, *source.descriptors])
        batches, value_count = [], 0
        for rows in source.read_batches():
            batches.append(drop_present_columns(rows, self.config.drop or ()))
            value_count += len(rows) * get_row_width(rows.typed.schema)
            if value_count > MAX_GIVEN_VALUES:
                raise FileError(source.name, f"the limit on given values is {MAX_GIVEN_VALUES:,}")
        return RecordBatch.concat(batches) if batches else None


summarize = create_function(SummaryConfig, SummaryAnalysis, SummaryResult)
