"""Saving a pipeline state while it is updated."""

import copy
import time
from concurrent.futures import Future, ThreadPoolExecutor

from tamis.engine.state import PipelineState
from tamis.persistence import StateFile

# Checkpoints are this many seconds apart, plus so many times the duration of the last one. That
# keeps their cost under 5% of a core.
_MIN_INTERVAL_SECONDS, _BACKOFF_FACTOR = 1.0, 20


class CheckpointWriter:
    """Periodically writes a copy of `state` on another thread."""

    def __init__(self, file: StateFile, state: PipelineState) -> None:
        self._file, self._state, self._saved_row_count = file, state, state.n_rows
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None
        self._next_time = time.monotonic() + _MIN_INTERVAL_SECONDS

    def write_if_due(self) -> None:
        """Start a checkpoint if one is due. Raise the error of the last one, if it failed."""
        if self._pending and self._pending.done():
            self._pending.result()
            self._pending = None
        is_due = time.monotonic() > self._next_time and self._state.n_rows > self._saved_row_count
        if is_due and not self._pending:
            self._pending = self._thread.submit(self._write_copy, copy.deepcopy(self._state))
            self._saved_row_count = self._state.n_rows

    def close(self) -> None:
        """Wait for a checkpoint in progress."""
        self._thread.shutdown()

    def _write_copy(self, state: PipelineState) -> None:
        start = time.monotonic()
        self._file.write(state.to_state())
        duration = time.monotonic() - start
        self._next_time = start + _MIN_INTERVAL_SECONDS + _BACKOFF_FACTOR * duration
