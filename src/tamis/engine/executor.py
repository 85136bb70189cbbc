"""Runs an analysis: its passes, the state file, checkpoints and progress."""

import copy
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tamis.compute import serial_blas
from tamis.diagnostics import Diagnostic, DiagnosticType, deduplicate_diagnostics
from tamis.engine.analysis import Analysis, Model, Output, RunContext
from tamis.engine.checkpoints import CheckpointWriter
from tamis.engine.numbering import RowNumbering
from tamis.engine.offsets import IndexRange
from tamis.engine.reading import (
    IncrementalReader,
    ReadEvent,
    has_files,
    mark_rotation_start,
    prefetch_events,
    read_all_rows,
)
from tamis.engine.scan import Scan, ScanAggregator, scan_lossy_columns, scan_source
from tamis.engine.settings import check_settings
from tamis.engine.state import PipelineState
from tamis.errors import FileError, InputError, prefix_errors_with_source
from tamis.io.schema import conform_batch
from tamis.io.sources import Source, SpooledSource
from tamis.io.sources.iterators import IteratorSource
from tamis.io.sources.memory import MemorySource
from tamis.persistence import StateFile, load_state
from tamis.serialization import StateReader

ProgressCallback = Callable[[int, float | None], None]
"""Called with the number of rows read and, where it is known, their share of the source."""

_SETTINGS_DIFFER = "the state and this run differ in"
_ROWS_ADDED = DiagnosticType(
    "state_updated", "Added {count:noun=new row} to {path}, which now stands for {total:,}."
)
_ROWS_WRITTEN = DiagnosticType("rows_written", "Wrote all rows to {path}.")
_NUMBERED_BY_SOURCE = DiagnosticType(
    "numbered_by_source",
    "The state does not record where it has these rows, so tamis_row in {path} counts from 0.",
)


class Executor:
    """Runs one analysis over `source` on local threads. `DaskExecutor` replaces the two passes.

    With a `state_file`, the run continues the state in it and saves it there again.
    """

    def __init__(
        self,
        source: Source,
        state_file: StateFile | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self._source, self._state_file, self._progress = source, state_file, progress
        self._diagnostics: list[Diagnostic] = []
        self._identities: dict[str, None] = {}  # of the source's files, in order
        if state_file:
            state_file.refuse_inputs([*source.paths, *source.descriptors])

    def run(self, analysis: Analysis[Model, Output]) -> Output:
        """Run the passes of `analysis` and return its result."""
        context = self.create_context(analysis)
        initial, needs_scan = analysis.create_state(context), analysis.needs_scan(context)
        if needs_scan and not self._source.is_rereadable:
            self._source = SpooledSource(self._source)
        with prefix_errors_with_source(self._source.name):
            with self._open_state(analysis, initial, context) as state:
                initial_row_count, start_index = state.n_rows, state.row_count
                self._aggregate(state, initial)
                state.select_text_columns(is_complete=True)
                finished = copy.deepcopy(state) if self._state_file else state
                finished.finish()  # This comes first: a state without a result is not saved.
                self._save_state(state)
            del state, initial
            if file := self._state_file:
                total = finished.n_rows
                self._diagnostics.append(
                    _ROWS_ADDED(count=total - initial_row_count, path=file.name, total=total)
                )
                context = replace(context, source_name=file.name) if initial_row_count else context
        context = replace(context, diagnostics=deduplicate_diagnostics(self._diagnostics))
        model, scanned = analysis.fit_model(finished, context), None
        if needs_scan:
            scan = analysis.plan_scan(model)
            scan = replace(scan, embedder=scan.embedder or finished.embedder)
            if self._state_file and scan.sink:
                ranges = self._get_index_ranges(finished, start_index, scan.sink.name)
                scan = replace(scan, numbering=RowNumbering(ranges))
            with prefix_errors_with_source(self._source.name):
                scanned = self._scan(scan, finished.schema)
            self._diagnostics += [_ROWS_WRITTEN(path=scan.sink.name)] if scan.sink else []
        diagnostics = deduplicate_diagnostics(self._diagnostics)
        return analysis.build_result(model, scanned, replace(context, diagnostics=diagnostics))

    def stream(
        self,
        analysis: Analysis[Any, Any],
        stop: threading.Event,
        should_follow: bool,
    ) -> Generator[tuple[PipelineState, list[Diagnostic]], None, None]:
        """Run the first pass over a live source until it ends or `stop` is set.

        The state is yielded at the start and after each batch, and is checkpointed only once the
        consumer has handled that. Columns that come and go are reported, not refused.
        """
        context = self.create_context(analysis)
        with self._open_state(analysis, analysis.create_state(context), context) as state:
            yield state, []
            mark_rotation_start(state, self._source)
            cancelled = threading.Event()
            received = self._read_events(state, has_files(self._source), should_follow, cancelled)
            # A Python object may be bound to the caller's thread, as a `sqlite3` cursor is.
            if not isinstance(self._source, IteratorSource | MemorySource):
                received = prefetch_events(received, cancelled)
            events = _conform_events(received, state)
            is_consistent = True

            def track_events() -> Iterator[ReadEvent]:
                nonlocal is_consistent
                while not stop.is_set() and (event := next(events, None)) is not None:
                    is_consistent = False
                    yield event
                    is_consistent = True

            try:
                with (
                    prefix_errors_with_source(self._source.name),
                    closing(received),
                    closing(self._apply_events(state, track_events())) as applied,
                ):
                    for event in applied:
                        yield state, list(event.diagnostics)
            finally:
                if is_consistent:  # After a read error too, but not after a partial update.
                    self._save_state(state)

    def _aggregate(self, state: PipelineState, initial: PipelineState) -> None:
        """Run the first pass into `state`, which may be the empty `initial` or a resumed one."""
        # The rows of a pipe count only once it has ended, because it cannot be resumed.
        is_resumable = self._state_file is not None and has_files(self._source)
        events = self._read_events(state, is_resumable)
        with serial_blas(), closing(self._apply_events(state, events, is_resumable)) as applied:
            for event in applied:
                self._diagnostics += event.diagnostics

    def _scan(self, scan: Scan, schema: pa.Schema) -> ScanAggregator[Any]:
        """Run the second pass, and return its aggregator."""
        sink = scan.sink
        lossy_columns = scan_lossy_columns(self._source) if sink and sink.is_typed else set()
        with sink.open() if sink else nullcontext() as writer:
            for count in scan_source(self._source, scan, schema, writer, lossy_columns):
                self._report_progress(count, self._source.progress)
        self._diagnostics += writer.diagnostics if writer else []
        return scan.aggregator

    def _read_events(
        self,
        state: PipelineState,
        has_offsets: bool,
        should_follow: bool = False,
        cancelled: threading.Event | None = None,
    ) -> Generator[ReadEvent, None, None]:
        if not has_offsets:
            return read_all_rows(self._source)
        reader = IncrementalReader(state, self._state_file is not None, cancelled)
        return reader.read_files(self._source, should_follow)

    def _get_index_ranges(
        self, state: PipelineState, start_index: int, sink_name: str
    ) -> list[IndexRange]:
        """Return where `state` has the source's rows. Without offsets, they are all new."""
        offsets = [*filter(None, map(state.offsets.get_offset, self._identities))]
        ranges = [ends for offset in offsets for ends in offset.index_ranges]
        known_count = sum(stop - start for start, stop in ranges)
        if all(o.is_resumable for o in offsets) and known_count == sum(
            o.row_count for o in offsets
        ):
            return ranges or [(start_index, start_index)]
        self._diagnostics.append(_NUMBERED_BY_SOURCE(path=sink_name))
        return []

    def _apply_events(
        self, state: PipelineState, events: Iterable[ReadEvent], should_checkpoint: bool = True
    ) -> Generator[ReadEvent, None, None]:
        file = self._state_file if should_checkpoint else None
        with closing(CheckpointWriter(file, state)) if file else nullcontext() as checkpoints:
            for event in events:
                if event.rows is not None:
                    state.update(event.rows)
                    self._report_progress(state.n_rows, event.progress)
                if event.offset is not None:
                    state.offsets.record(event.offset)
                    self._identities[event.offset.identity] = None
                state.type_hints = event.type_hints or state.type_hints
                yield event
                if checkpoints:
                    checkpoints.write_if_due()

    def create_context(self, analysis: Analysis[Any, Any]) -> RunContext:
        """Check that no output of `analysis` is an input, and describe the run."""
        file = self._state_file
        inputs: list[Any] = [*self._source.paths, *self._source.descriptors]
        for output in analysis.get_output_files():
            output.refuse_inputs([*inputs, *([file.path] if file else [])])
        is_rereadable = self._source.is_rereadable and file is None
        return RunContext(self._source.name, True, file is not None, is_rereadable)

    @contextmanager
    def _open_state(
        self, analysis: Analysis[Any, Any], initial: PipelineState, context: RunContext
    ) -> Iterator[PipelineState]:
        """Lock the state file and yield its state, or `initial` if there is none yet."""
        file = self._state_file
        with file.locked() if file else nullcontext():
            if file is None or not file.path.exists():
                if initial.type_hints:
                    self._source.type_hints = initial.type_hints
                yield initial
                return
            state = load_pipeline_state(file.name)
            with prefix_errors_with_source(file.name):
                required = analysis.get_required_settings(initial, context)
                check_settings(state.settings, required, _SETTINGS_DIFFER)
                state.adopt_text_options(initial)
            self._source.type_hints = state.type_hints
            yield state

    def _save_state(self, state: PipelineState) -> None:
        if self._state_file and (state.n_rows or state.offsets.rotation_start_times):
            self._state_file.write(state.to_state())

    def _report_progress(self, row_count: int, share: float | None) -> None:
        if self._progress is not None:
            self._progress(row_count, share)


def query_state(analysis: Analysis[Model, Output], state: PipelineState, name: str) -> Output:
    """Return the result of `analysis` for a saved state alone, which is not changed."""
    context = RunContext(name, has_source=False, is_persistent=True, is_rereadable=False)
    for output in analysis.get_output_files():
        output.refuse_inputs([name])
    initial = analysis.create_state(context)
    required = analysis.get_required_settings(initial, context)
    with prefix_errors_with_source(name):
        check_settings(state.settings, required, _SETTINGS_DIFFER)
        if analysis.needs_scan(context):
            raise InputError("a state holds few of its rows; name their source")
        state = copy.deepcopy(state)
        if state.embedder or (initial.embedder and initial.embedder.requested):
            state.adopt_text_options(initial)  # Reading a state infers no text columns.
        state.finish()
    return analysis.build_result(analysis.fit_model(state, context), None, context)


def load_pipeline_state(path: str | os.PathLike[str]) -> PipelineState:
    """Return the state of a command from a file."""

    def load_pipeline(reader: StateReader) -> PipelineState:
        if reader.get_string("type") != "pipeline":
            raise FileError(path, "this is the state of an estimator; open it with tamis.load")
        return PipelineState.from_state(reader)

    return load_state(path, load_pipeline)


def _conform_events(events: Iterable[ReadEvent], state: PipelineState) -> Iterator[ReadEvent]:
    """Give all rows the state's columns, and report each difference once."""
    reported: set[str] = set()
    for event in events:
        if event.rows is not None and state.schema is not None:
            found: list[Diagnostic] = []
            rows = conform_batch(event.rows, state.schema, found.append)
            unreported = [diagnostic for diagnostic in found if str(diagnostic) not in reported]
            reported.update(map(str, unreported))
            event = event._replace(rows=rows, diagnostics=(*event.diagnostics, *unreported))
        yield event
