"""Messages and the progress bar, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

from tamis.compute.compiling import register_compile_callback
from tamis.engine.executor import ProgressCallback
from tamis.render.terminal import print_message

_PENDING_COMPILE_MESSAGE = ["First run: compiling the inner loops, once."]


def create_message_console() -> Console:
    """Return standard error. In a log, each message is one line without color."""
    is_terminal = sys.stderr.isatty()
    return Console(stderr=True, force_terminal=is_terminal, soft_wrap=not is_terminal)


def announce_compilation(console: Console) -> None:
    """Print a message if a loop has to be compiled: once, however many analyses a command runs."""

    def print_once() -> None:
        while _PENDING_COMPILE_MESSAGE:
            print_message(console, _PENDING_COMPILE_MESSAGE.pop(), "dim")

    register_compile_callback(print_once)


@contextmanager
def show_progress(console: Console) -> Iterator[ProgressCallback]:
    """Show a bar, on a terminal only, that disappears when the block ends."""
    bar = bars.Progress(
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[row_count]:,} rows"),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    task = bar.add_task("", total=None, row_count=0)

    def update_bar(row_count: int, share: float | None) -> None:
        # Short of the end, so that the clock runs on while the result is computed.
        total, completed = None if share is None else 1, min(share or 0, 0.99)
        bar.update(task, total=total, completed=completed, row_count=row_count)

    announce_compilation(console)
    with bar if console.is_interactive else nullcontext():
        yield update_bar
