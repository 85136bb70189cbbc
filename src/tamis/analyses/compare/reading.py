"""The single pass over each source of a comparison."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from tamis.analyses.compare.config import CompareConfig
from tamis.analyses.statistics import StatisticsAnalysis
from tamis.engine.aggregators.base import Aggregator
from tamis.engine.analysis import RunContext
from tamis.engine.settings import Settings
from tamis.engine.state import NO_ROWS, PipelineState
from tamis.errors import InputError
from tamis.features.config import FeatureConfig
from tamis.features.drift import SAMPLE_ROWS
from tamis.features.statistics import TableStatistics
from tamis.io.inference.hints import TypeHints


class _UnencodedState(PipelineState):
    """A state that fits no encoder, so that one side may have only constant or empty columns."""

    def finish(self) -> None:
        if not self.row_count:
            raise InputError(NO_ROWS)
        self.shrink()


def create_statistics(seed: int) -> TableStatistics:
    """Return empty statistics of all columns. Columns are selected once both sides are known."""
    return TableStatistics(FeatureConfig(), seed, SAMPLE_ROWS)


def create_side_state(seed: int, aggregators: dict[str, Aggregator]) -> PipelineState:
    """Return an empty state, which collects statistics itself unless `aggregators` do."""
    settings: dict[str, Any] = {"command": "compare"}
    return _UnencodedState(settings, aggregators, create_statistics(seed), seed, not aggregators)


def get_settled_hints(reference: PipelineState) -> TypeHints | None:
    """Return the hints with which the current table is read, without the provisional types."""
    if (hints := reference.type_hints) is None:
        return None
    columns = [replace(c, dtype=pa.null()) if c.is_provisional else c for c in hints.columns]
    return replace(hints, columns=tuple(columns))


class ReferenceAnalysis(StatisticsAnalysis[CompareConfig]):
    """Reads the reference. A saved state is accepted whatever options it was made with."""

    command = "compare"

    def create_state(self, context: RunContext) -> PipelineState:
        return create_side_state(self.seed, {})

    def get_required_settings(self, initial: PipelineState, context: RunContext) -> Settings:
        return {}
