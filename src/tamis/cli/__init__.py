"""The `tamis` command. Numeric libraries load only once a command runs, so help is instant."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from tamis.cli.interrupts import INTERRUPTED, run_interruptibly
from tamis.errors import InputError
from tamis.formatting import escape_unprintable
from tamis.io.file_errors import STDOUT_NAME, translate_write_errors

BAD_INPUT = 2
INTERNAL_ERROR = 70  # EX_SOFTWARE. Python's own status, 1, is that of --fail-on-drift.
PIPE_CLOSED = 141  # What a shell reports for SIGPIPE.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        from tamis.cli.app import run_app

        status = run_app(arguments)
        with translate_write_errors(STDOUT_NAME):
            sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    except SystemExit as stop:
        if not isinstance(stop.__context__, BrokenPipeError):  # Rich exits on a closed pipe.
            raise
        _discard_output()
        return PIPE_CLOSED
    except (InputError, OSError) as error:
        with suppress(OSError):  # Standard error can be on the same full disk.
            print(f"tamis: {escape_unprintable(str(error))}", file=sys.stderr)
        _discard_output()
        return BAD_INPUT
    return status


def run_process() -> None:
    """Run `main` as the whole of a process."""
    # Imports make many objects and little garbage: collecting would take a fifth of a short run.
    gc.set_threshold(50_000)
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # It was closed, as by >&-.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        status = run_interruptibly(main)
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = INTERNAL_ERROR
    gc.freeze()
    sys.exit(status)


def _discard_output() -> None:
    """Keep Python from trying a closed pipe or a full disk again as it exits."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
