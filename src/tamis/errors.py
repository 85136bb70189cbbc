"""What Tamis raises and warns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Data or a setting that Tamis cannot use. The message is one line and names the fix."""


class FileError(InputError):
    """An `InputError` whose message starts with the name of a file."""

    def __str__(self) -> str:
        return ": ".join(map(str, self.args))


class TamisWarning(UserWarning):
    """The result is sound, but not quite what was asked for."""


def warn_if_fewer(found: int, k: int) -> None:
    """Warn that the data had too few distinct rows to give `k`."""
    if found < k:
        message = f"asked for {k:,}, but the number of distinct rows is only {found:,}"
        warnings.warn(message, TamisWarning, stacklevel=3)


@contextmanager
def prefix_errors_with_source(name: str) -> Iterator[None]:
    """Put the source's name before a message that has none yet."""
    try:
        yield
    except InputError as error:
        if error.__cause__ is not None or isinstance(error, FileError):
            raise
        raise FileError(name, str(error)) from error
