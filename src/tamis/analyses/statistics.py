"""The statistics of a source or a saved state that another source is compared with."""

import os
from dataclasses import replace
from typing import Any, ClassVar

from tamis.analyses.base import Config, ConfiguredAnalysis, get_read_options
from tamis.engine.analysis import RunContext
from tamis.engine.state import PipelineState
from tamis.errors import FileError
from tamis.io.formats.splits import is_database
from tamis.io.options import ReadOptions
from tamis.io.output_file import OutputFile

ReadState = tuple[PipelineState, RunContext]


class StatisticsAnalysis(ConfiguredAnalysis[Config, PipelineState, ReadState]):
    """Makes one pass over a source, or reads the state of any command that has statistics."""

    sample_capacity: ClassVar[int]

    def read_statistics(self, source: Any, outputs: list[OutputFile]) -> ReadState:
        """Return the finished state of `source`, which none of `outputs` may overwrite."""
        config: Any = self.config
        self.add_output_files(outputs, [])
        return self.run_source(source, select_read_options(config, source))

    def create_state(self, context: RunContext) -> PipelineState:
        return self.create_pipeline({}, {}, sample_capacity=self.sample_capacity)

    def fit_model(self, state: PipelineState, context: RunContext) -> PipelineState:
        check_has_statistics(state, context, "a reference")
        return state

    def build_result(self, model: PipelineState, scanned: Any, context: RunContext) -> ReadState:
        return model, context


def check_has_statistics(state: PipelineState, context: RunContext, purpose: str) -> None:
    """Raise `FileError` if `state` holds no column statistics, which `purpose` requires."""
    if not state.features.statistics.row_count:
        raise FileError(
            context.source_name,
            f"a state of 'tamis {state.settings['command']}' cannot be {purpose}, as it holds "
            "no column statistics; name the rows' source",
        )


def is_database_path(source: Any) -> bool:
    """Return whether `source` is the path of a database file."""
    return isinstance(source, str | os.PathLike) and is_database(os.fspath(source))


def select_read_options(config: ReadOptions, source: Any) -> ReadOptions:
    """Return the read options for one of two sources. `query` applies only to a database."""
    options = get_read_options(config)
    return options if is_database_path(source) else replace(options, query=None)
