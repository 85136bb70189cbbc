"""Failures of the file system: which are retried, and how they are reported."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tamis.errors import FileError

T = TypeVar("T")

STDOUT_NAME = "standard output"
_RETRY_DELAYS_SECONDS = [0.005 * 1.5**attempt for attempt in range(16)]  # 6.6 s in total.
_NO_SPACE_CAUSES = {errno.ENOSPC: "the disk is full", errno.EDQUOT: "the disk quota is exceeded"}


def retry_on_sharing_violation(operation: Callable[[], T]) -> T:
    """Return `operation()`, retrying with backoff while it raises `PermissionError`.

    Windows raises that on replacing a file that is open, and on opening one that is being replaced.
    """
    for delay in _RETRY_DELAYS_SECONDS:
        try:
            return operation()
        except PermissionError:
            time.sleep(delay)
    return operation()


@contextmanager
def translate_write_errors(name: str) -> Iterator[None]:
    """Turn an `OSError` other than a closed pipe into a one-line error that starts with `name`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        problem = f"could not write: {error.strerror or error}"
        if cause := _NO_SPACE_CAUSES.get(error.errno or 0):
            problem += f"; {cause}, so free some space or write elsewhere"
        raise FileError(name, problem) from error
