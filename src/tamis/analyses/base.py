"""An analysis that is defined by a configuration, and the choice of its executor."""

import os
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from tamis.analyses.config import BatchConfig, SeedConfig, SourceConfig, TextConfig
from tamis.engine.aggregators.base import Aggregator
from tamis.engine.analysis import Analysis, Model, Output, RunContext
from tamis.engine.executor import Executor, load_pipeline_state, query_state
from tamis.engine.settings import Settings
from tamis.engine.state import PipelineState
from tamis.errors import InputError
from tamis.features.config import FeatureConfig
from tamis.features.statistics import TableStatistics
from tamis.features.text.embedder import TextEmbedder
from tamis.io.options import ReadOptions
from tamis.io.output_file import OutputFile
from tamis.io.sinks import FileSink
from tamis.io.sources import open_source
from tamis.options import FilePath
from tamis.persistence import StateFile, is_state_file
from tamis.validation import check_count

Config = TypeVar("Config", bound=SeedConfig)


class ConfiguredAnalysis(Analysis[Model, Output], Generic[Config, Model, Output]):
    """An analysis with a frozen `config`. With `verbatim`, its sinks do not escape formulas."""

    command: ClassVar[str]
    #: Settings that a saved state supplies if the configuration leaves them out.
    optional_settings: ClassVar[tuple[str, ...]] = ()
    #: Settings that may differ when a state is only read, as any state can answer them.
    query_settings: ClassVar[tuple[str, ...]] = ()
    #: The field that names the file to which the second pass writes every row.
    sink_option: ClassVar[str | None] = None

    def __init__(self, config: Config, verbatim: bool = False) -> None:
        self.config, self.verbatim = config, verbatim
        self.seed = check_count("the seed", config.random_state, 0)
        self.sink = self.create_sink(self.sink_option and getattr(config, self.sink_option))
        self.state_file: StateFile | None = None  # The one that `run` writes.
        self._output_files: list[OutputFile] = [self.sink] if self.sink else []

    def get_output_files(self) -> list[OutputFile]:
        return self._output_files

    def get_output_paths(self) -> list[Path]:
        """Return the paths that this run writes, which a directory of inputs does not expand to."""
        return [file.path for file in filter(None, [*self._output_files, self.state_file])]

    def add_output_files(self, files: Iterable[OutputFile], other_inputs: list[Any]) -> None:
        """Declare files that the caller writes. No output may be another, or in `other_inputs`."""
        self._output_files += files
        for index, file in enumerate(self._output_files):
            file.refuse_inputs([*other_inputs, *(each.path for each in self._output_files[:index])])

    def run(self) -> Output:
        """Run on the configured source, with the executor that suits it."""
        config: Any = self.config
        assert isinstance(config, BatchConfig)
        assert isinstance(config, SourceConfig)
        return self.run_source(config.source, get_read_options(config), config.state)

    def run_source(
        self, source: Any, options: ReadOptions, state_path: FilePath | None = None
    ) -> Output:
        """Run on `source`, which may be a state, with the executor that suits it."""
        config: Any = self.config
        if source is None and state_path is not None:
            return query_state(self, load_pipeline_state(state_path), os.fspath(state_path))
        if isinstance(source, PipelineState) or is_state_file(source):
            if state_path is not None:
                raise InputError("the source is a state already; join states with 'tamis merge'")
            if isinstance(source, PipelineState):
                return query_state(self, source, "the state")
            return query_state(self, load_pipeline_state(source), os.fspath(source))
        self.state_file = file = create_state_file(state_path)
        exclude = self.get_output_paths()
        if config.client is None and not type(source).__module__.startswith("dask"):
            opened = open_source(source, options, exclude=exclude)
            return Executor(opened, file, config.progress).run(self)
        from tamis.engine.dask_executor import DaskExecutor, connect_client

        with connect_client(config.client) as client:
            return DaskExecutor(source, options, client, file, config.progress, exclude).run(self)

    def get_required_settings(self, initial: PipelineState, context: RunContext) -> Settings:
        """Continuing needs the same settings. Reading needs those that were given."""
        config: Any = self.config
        if context.has_source:
            omitted = [name for name in self.optional_settings if getattr(config, name) is None]
        else:
            defaults = type(self)(type(config)(None)).create_state(context).settings
            omitted = [name for name in defaults if initial.settings[name] == defaults[name]]
            omitted += self.query_settings
        return {name: value for name, value in initial.settings.items() if name not in omitted}

    def get_feature_config(self) -> FeatureConfig:
        """Return the configured choice of columns."""
        config: Any = self.config
        return FeatureConfig.parse(config.columns, config.ignore, config.scale)

    def create_pipeline(
        self,
        settings: Settings,
        aggregators: dict[str, Aggregator],
        has_statistics: bool = True,
        **statistics_options: Any,
    ) -> PipelineState:
        """Return an empty state whose settings also hold the command and the column options."""
        features = self.get_feature_config()
        settings = {"command": self.command, **settings, "columns": list(features.columns)}
        settings |= {"ignore": list(features.ignore), "scale": features.scale}
        statistics = TableStatistics(features, self.seed, **statistics_options)
        embedder = self.create_embedder() if has_statistics or aggregators else None
        return PipelineState(settings, aggregators, statistics, self.seed, has_statistics, embedder)

    def create_embedder(self) -> TextEmbedder | None:
        """Return what embeds the configured text columns, if the analysis takes any."""
        config = self.config
        return TextEmbedder(config.text, config.model) if isinstance(config, TextConfig) else None

    def create_sink(self, path: FilePath | None) -> FileSink | None:
        """Return the sink for an optional output path, which is checked now."""
        return None if path is None else FileSink(path, self.verbatim)

    def derive_config(self, config_class: Any, **values: Any) -> Any:
        """Return another analysis's configuration, with this one's seed and `values`."""
        return replace(config_class(None, random_state=self.seed), **values)


def get_read_options(config: ReadOptions) -> ReadOptions:
    """Return the fields of an analysis's configuration that the reader takes."""
    return ReadOptions(**{field.name: getattr(config, field.name) for field in fields(ReadOptions)})


def create_state_file(path: FilePath | None) -> StateFile | None:
    """Return the state file at an optional path."""
    return None if path is None else StateFile(path)
