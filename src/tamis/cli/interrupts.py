"""Signals that end the command: each raises `KeyboardInterrupt`, so that cleanup code runs."""

import _thread
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_SIGNAL_STATUS_BASE = 128  # A shell reports this plus the number of the signal.
INTERRUPTED = _SIGNAL_STATUS_BASE + signal.SIGINT
_DUPLICATE_INTERVAL_SECONDS = 2.0


def get_termination_signals() -> list[int]:
    """Return SIGTERM and SIGHUP, except one that the platform lacks or `nohup` ignores."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


class _TerminationHandler:
    """Raises `KeyboardInterrupt`, and records the signal's `number`."""

    def __init__(self) -> None:
        self.number: int | None = None
        self._last_time = -math.inf

    def __call__(self, number: int, _: object) -> None:
        # A signal to both the process and its group arrives twice, and would abort the cleanup.
        if time.monotonic() - self._last_time > _DUPLICATE_INTERVAL_SECONDS:
            self.number, self._last_time = number, time.monotonic()
            raise KeyboardInterrupt

    def repeat_signal(self) -> None:
        """Deliver the last signal, or else SIGINT, to the main thread again."""
        time.sleep(0.02)  # The callback that swallowed it has then returned.
        self._last_time = -math.inf
        _thread.interrupt_main(signal.Signals(self.number or signal.SIGINT))


def run_interruptibly(run: Callable[[], int]) -> int:
    """Return the exit status of `run`, the last thing that a process does.

    A signal is repeated if Python swallows its exception, as in the callbacks of Numba's compiler.
    """
    swallowed, original_hook = threading.Event(), sys.unraisablehook
    handler, termination_signals = _TerminationHandler(), get_termination_signals()

    def repeat_interrupt(unraisable: Any) -> None:
        if unraisable.exc_type is not KeyboardInterrupt:
            original_hook(unraisable)
            return
        swallowed.set()
        # `Thread.start` would wait for the thread, and the signal could then arrive in this hook.
        _thread.start_new_thread(handler.repeat_signal, ())

    sys.unraisablehook = repeat_interrupt
    try:
        for number in termination_signals:
            signal.signal(number, handler)
        status = run()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception:
        if not (swallowed.is_set() or handler.number):
            raise
        status = INTERRUPTED  # The compiler missed what its callback should have done.
    finally:
        for number in signal.SIGINT, *termination_signals:
            signal.signal(number, signal.SIG_DFL)
    return _SIGNAL_STATUS_BASE + handler.number if status and handler.number else status
