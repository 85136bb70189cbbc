"""`tamis watch`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from tamis.analyses.watch.config import WatchConfig
from tamis.cli.interrupts import get_termination_signals
from tamis.cli.options import STDIN, resolve_source
from tamis.diagnostics import Diagnostic
from tamis.io.file_errors import STDOUT_NAME, translate_write_errors

_LogPath = Annotated[str | None, Parameter(alias="-o", help="Add the alerts to this .jsonl file.")]


def run_watch(config: WatchConfig, *, output: _LogPath = None) -> None:
    """Run `tamis watch`."""
    from tamis.analyses.watch.analysis import WatchAnalysis
    from tamis.cli.console import announce_compilation, create_message_console
    from tamis.io.output_file import OutputFile
    from tamis.io.sinks import JsonLinesWriter
    from tamis.render.terminal import print_alert, print_message

    if config.source is None:  # A state alone gives nothing to watch.
        config = replace(config, source=resolve_source([], None))
    analysis, messages = WatchAnalysis(config), create_message_console()
    log = None if output is None else OutputFile(output, [".jsonl"])
    analysis.add_output_files([log] if log else [], [STDIN])
    announce_compilation(messages)
    with _stop_on_signal() as stop, closing(analysis.stream(stop)) as events:
        for event in events:
            if isinstance(event, Diagnostic):
                print_message(messages, str(event))
                continue
            if log:
                with log.open_append() as stream:
                    JsonLinesWriter(stream).write(event)
            with translate_write_errors(STDOUT_NAME):
                if sys.stdout.isatty():
                    print_alert(event)
                elif not log:
                    JsonLinesWriter(sys.stdout.buffer).write(event)
                sys.stdout.flush()


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """Yield an event that SIGINT, SIGTERM and SIGHUP set, to end the watch between batches."""
    stop = threading.Event()
    signals = signal.SIGINT, *get_termination_signals()
    previous_handlers = [signal.signal(number, lambda *_: stop.set()) for number in signals]
    try:
        yield stop
    finally:
        for number, handler in zip(signals, previous_handlers, strict=True):
            signal.signal(number, handler)
