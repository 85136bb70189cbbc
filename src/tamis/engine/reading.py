"""Reading the rows of a source that a state has not counted, once or as they arrive."""

import copy
import os
import queue
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.checksums import compute_fingerprint
from tamis.engine.matching import match_file
from tamis.engine.offsets import FileOffset
from tamis.engine.rotation import find_rotated_files
from tamis.engine.state import PipelineState
from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.inference.hints import TypeHints
from tamis.io.sources import FollowedSource, Source, can_follow, open_source

_IDLE_SECONDS = 0.1
_MAX_UNTERMINATED_ROWS = 1000  # Each is stored as a table. Further ones are counted as they are.
_ROTATED = DiagnosticType("file_rotated", "{path} was rotated; following the new file.")
_CAUGHT_UP = DiagnosticType("rotated_rows_read", "Read {count:noun=new row} of {path}.")


class ReadEvent(NamedTuple):
    """Rows and new diagnostics, either of which may be absent.

    `offset` says how far a file is counted once the rows are, and `progress` how much of the
    source has been read.
    """

    rows: RecordBatch | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    offset: FileOffset | None = None
    progress: float | None = None
    type_hints: TypeHints | None = None


def read_all_rows(source: Source) -> Generator[ReadEvent, None, None]:
    """Yield every row, without offsets."""
    for rows in source.read_batches():
        yield ReadEvent(rows, _take_diagnostics(source), None, source.progress, source.type_hints)
    yield ReadEvent(diagnostics=_take_diagnostics(source))


def has_files(source: Source) -> bool:
    """Return whether a state can recognize the source's rows, unlike a pipe's or a frame's."""
    return source.is_rereadable and bool(source.identity)


class IncrementalReader:
    """Yields the rows of files that `state` has not counted.

    It works on its own copy of the offsets, so it can run ahead of the state on another thread.
    Unless the state `is_persistent`, a last line without a line end is a row like any other.
    Once `cancelled` is set, a followed file ends at its current size.
    """

    def __init__(
        self, state: PipelineState, is_persistent: bool, cancelled: threading.Event | None = None
    ) -> None:
        self._cancelled = cancelled or threading.Event()
        self._offsets, self._next_index = copy.deepcopy(state.offsets), state.row_count
        self._type_hints = state.type_hints
        self._max_unterminated = _MAX_UNTERMINATED_ROWS if is_persistent else 0

    def read_files(
        self, source: Source, should_follow: bool = False
    ) -> Generator[ReadEvent, None, None]:
        """Read each file. The last one of a live source is caught up with after rotations."""
        files = source.split_by_file()
        yield ReadEvent(diagnostics=() if source.is_live else _take_diagnostics(source))
        for index, file in enumerate(files):
            if source.is_live and file is files[-1] and can_follow(file):
                yield from self._read_log(file, should_follow)
                continue
            for event in self._read_file(file):
                yield event._replace(progress=(index + (event.progress or 0)) / len(files))

    def _read_file(self, file: Source, offset: FileOffset | None = None) -> Iterator[ReadEvent]:
        stamp = file.get_stamp()
        offset = offset or match_file(self._offsets, file)
        if offset.stamp is None:
            offset = yield from self._read_from_offset(file, offset, self._max_unterminated)
            offset = replace(offset, stamp=stamp)
        yield self._record(offset)

    def _read_log(self, file: Source, should_follow: bool) -> Iterator[ReadEvent]:
        """Read a file and its rotated predecessors. A rotation in between starts that again."""
        path = file.paths[0]
        while not self._cancelled.is_set():
            rotated = find_rotated_files(path)
            try:
                yield from self._read_rotated_files(file, rotated)
                offset = match_file(self._offsets, file)
                if not offset.row_count and find_rotated_files(path) != rotated:
                    continue
                if not should_follow:
                    yield from self._read_file(file, offset)
                    return
                followed = FollowedSource(path, file.options, self._cancelled)
                offset = yield from self._read_from_offset(followed, offset, _MAX_UNTERMINATED_ROWS)
            except (InputError, FileNotFoundError):
                is_awaited = should_follow and not path.exists()
                if find_rotated_files(path) == rotated and not is_awaited:
                    raise
                time.sleep(_IDLE_SECONDS)
                continue
            yield self._record(replace(offset, stamp=followed.get_stamp()))
            yield ReadEvent(diagnostics=(_ROTATED(path=file.name),))

    def _read_rotated_files(self, file: Source, rotated: dict[Path, int]) -> Iterator[ReadEvent]:
        start_time = self._offsets.rotation_start_times[os.path.realpath(file.paths[0])]
        paths = [path for path, modified in rotated.items() if modified >= start_time]
        if not paths or match_file(self._offsets, file).row_count:  # It has not been rotated.
            return
        for path in paths:
            first_index = self._next_index
            (rotated_file,) = open_source(path, file.options, live=True).split_by_file()
            yield from self._read_file(rotated_file)
            if count := self._next_index - first_index:
                yield ReadEvent(diagnostics=(_CAUGHT_UP(count=count, path=path.name),))

    def _read_from_offset(
        self, file: Source, offset: FileOffset, max_unterminated: int
    ) -> Generator[ReadEvent, None, FileOffset]:
        file.type_hints = self._type_hints or file.type_hints
        file.diagnostics.clear()
        seen_count = 0
        for rows in file.read_batches(may_grow=True):
            if not seen_count and offset.fingerprint not in (None, compute_fingerprint(rows)):
                offset = self._offsets.create_offset(offset.identity)  # It was just replaced.
            new_rows = rows.slice(max(0, offset.row_count - seen_count))
            seen_count += len(rows)
            if len(new_rows):
                offset = offset.advance(new_rows, self._next_index)
                yield self._record(offset, new_rows, file)
        if (row := file.unterminated_row) is not None and seen_count == offset.row_count:
            if len(self._offsets.get_unterminated()) < max_unterminated:
                offset = replace(offset, unterminated_row=row)
            else:
                offset = offset.advance(row, self._next_index)
                yield self._record(offset, row, file)
        yield ReadEvent(diagnostics=_take_diagnostics(file))
        return offset

    def _record(
        self, offset: FileOffset, rows: RecordBatch | None = None, file: Source | None = None
    ) -> ReadEvent:
        self._offsets.record(offset)
        if rows is None or file is None:
            return ReadEvent(offset=offset)
        self._next_index, self._type_hints = self._next_index + len(rows), file.type_hints
        return ReadEvent(rows, _take_diagnostics(file), offset, file.progress, file.type_hints)


def mark_rotation_start(state: PipelineState, source: Source) -> None:
    """At the first watch of a file, exclude the files that were rotated before."""
    if has_files(source) and source.paths:
        path = source.paths[-1].absolute()
        start_time = max(find_rotated_files(path).values(), default=0) + 1
        state.offsets.rotation_start_times.setdefault(os.path.realpath(path), start_time)


def prefetch_events(
    events: Iterator[ReadEvent], cancelled: threading.Event
) -> Generator[ReadEvent, None, None]:
    """Read on another thread, and yield an empty event while nothing arrives.

    Closing the generator sets `cancelled`, which ends that thread once its current read returns.
    """
    received: queue.Queue[ReadEvent | BaseException | None] = queue.Queue(2)

    def read_events() -> None:
        try:
            for event in events:
                received.put(event)
                if cancelled.is_set():
                    break
            if isinstance(events, Generator):
                events.close()
            received.put(None)
        except BaseException as error:
            received.put(error)

    threading.Thread(target=read_events, daemon=True).start()
    try:
        while True:
            try:
                item = received.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                item = ReadEvent()
            if isinstance(item, BaseException):
                raise item
            if item is None:
                return
            yield item
    finally:
        cancelled.set()
        with suppress(queue.Empty):  # The reader puts at most two more items, which then fit.
            for _ in range(received.qsize()):
                received.get_nowait()


def _take_diagnostics(source: Source) -> tuple[Diagnostic, ...]:
    diagnostics, source.diagnostics[:] = tuple(source.diagnostics), []
    return diagnostics
