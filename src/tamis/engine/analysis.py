"""What an executor needs from a command."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tamis.diagnostics import Diagnostic
from tamis.engine.scan import Scan
from tamis.engine.state import PipelineState
from tamis.errors import FileError
from tamis.io.output_file import OutputFile

Model = TypeVar("Model")
Output = TypeVar("Output")


@dataclass(frozen=True)
class RunContext:
    """What is known about a run apart from its rows.

    `has_source` is false if only a saved state is read. `is_persistent` is true if the state may
    hold rows of earlier runs, which a second pass cannot see. `is_rereadable` is true if a second
    pass sees all rows and needs no temporary file.
    """

    source_name: str
    has_source: bool
    is_persistent: bool
    is_rereadable: bool
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def get_aggregator(self, state: PipelineState, name: str) -> Any:
        """Return the aggregator of this name, which the state of another command lacks."""
        if name not in state.aggregators:
            raise FileError(
                self.source_name,
                f"a state of 'tamis {state.settings['command']}' holds no {name}; "
                "name the rows' source",
            )
        return state.aggregators[name]


class Analysis(ABC, Generic[Model, Output]):
    """The passes of one command. An executor calls these methods in the order given here."""

    def get_output_files(self) -> list[OutputFile]:
        """Return the files that the run writes, none of which may be an input."""
        return []

    @abstractmethod
    def create_state(self, context: RunContext) -> PipelineState:
        """Validate the configuration, and return the empty state of the first pass."""

    def get_required_settings(self, initial: PipelineState, context: RunContext) -> dict[str, Any]:
        """Return the settings that a saved state must have for this run to use it."""
        return initial.settings

    def needs_scan(self, context: RunContext) -> bool:
        """Return whether there will be a second pass, for which a pipe must be spooled."""
        return False

    @abstractmethod
    def fit_model(self, state: PipelineState, context: RunContext) -> Model:
        """Return what the finished first pass gives, such as centers or a scorer."""

    def plan_scan(self, model: Model) -> Scan:
        """Return the second pass. This is called only if `needs_scan`."""
        raise NotImplementedError

    @abstractmethod
    def build_result(self, model: Model, scanned: Any, context: RunContext) -> Output:
        """Return the result, given the second pass's aggregator or None. This does no I/O."""
