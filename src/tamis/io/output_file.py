"""A file to write: checked before the work starts, replaced atomically, and kept private."""

import os
import secrets
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from tamis.errors import FileError, InputError
from tamis.io.file_errors import retry_on_sharing_violation, translate_write_errors
from tamis.io.permissions import (
    FileReference,
    ReadRestrictions,
    compute_mode_mask,
    find_read_restrictions,
    predict_group_id,
)


class OutputFile:
    """The path of a file to write. If `suffixes` are given, it must have one of them.

    From its creation on, the file has no permissions beyond what `read_restrictions` allow.
    """

    def __init__(self, path: str | os.PathLike[str], suffixes: Collection[str] = ()) -> None:
        self.name = os.fspath(path)
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self.suffix = Path(path).suffix.lower()
        self.read_restrictions: ReadRestrictions = frozenset()
        directory = self.path.parent
        if suffixes and self.suffix not in suffixes:
            raise self.create_error(f"no format has this suffix; use one of {', '.join(suffixes)}")
        if not directory.is_dir():
            raise self.create_error(f"there is no directory {directory}; create it first")
        if self.path.exists() and not self.path.is_file():
            raise self.create_error("this is not a regular file; choose another name")
        if not all(os.access(p, os.W_OK) for p in (directory, self.path) if p.exists()):
            raise self.create_error("no permission to write here; choose another directory")

    def refuse_inputs(self, inputs: Iterable[FileReference]) -> None:
        """Raise if this file is one of `inputs`, by any name, and add their read restrictions."""
        inputs = list(inputs)
        self.read_restrictions |= find_read_restrictions(inputs)
        for source in inputs:
            is_same = not isinstance(source, int) and Path(os.path.realpath(source)) == self.path
            with suppress(OSError):
                is_same = is_same or os.path.samestat(os.stat(source), self.path.stat())
            if is_same:
                raise self.create_error("this is also an input or output; choose another name")

    @contextmanager
    def open_atomic(self, reuse_temporary: bool = False) -> Iterator[BinaryIO]:
        """Yield a stream. The file is created or replaced only if the block completes.

        With `reuse_temporary`, which requires a single writer, the temporary file has a fixed name,
        so that killed runs leave at most one behind.
        """
        temporary_path = self.path.with_name(
            f".{self.path.name if reuse_temporary else secrets.token_hex(8)}.tmp"
        )
        with translate_write_errors(self.name):
            try:
                temporary_path.unlink(missing_ok=True)
                with self._create_replacement(temporary_path) as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                retry_on_sharing_violation(lambda: temporary_path.replace(self.path))
            finally:
                temporary_path.unlink(missing_ok=True)

    @contextmanager
    def open_append(self) -> Iterator[BinaryIO]:
        """Yield a stream at the end of the file, whose permissions are narrowed if necessary."""
        with (
            translate_write_errors(self.name),
            _open_with_mode(self.path, "ab", 0o666 & self._compute_mode_mask()) as stream,
        ):
            try:
                self._restrict_mode(stream.fileno())
            except PermissionError as error:
                problem = "this file is more readable than the source; choose another name"
                raise self.create_error(problem) from error
            yield stream

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        """Yield a directory beside the file, with the same restrictions, and then remove it."""
        directory = self.path.with_name(f".tamis-{secrets.token_hex(8)}")
        try:
            with translate_write_errors(self.name):
                directory.mkdir(self._compute_mode_mask())
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def create_error(self, problem: str) -> InputError:
        """Return an error that names the file."""
        return FileError(self.name, problem)

    @contextmanager
    def _create_replacement(self, path: Path) -> Iterator[BinaryIO]:
        """Create `path` with the group and the mode of the existing file, as far as allowed."""
        previous = self.path.stat() if self.path.exists() else None
        creation_mode = 0o600 if previous else 0o666 & self._compute_mode_mask()
        with _open_with_mode(path, "xb", creation_mode) as stream:
            mode = None
            if previous and os.name == "posix":
                mode = stat.S_IMODE(previous.st_mode)
                try:
                    os.fchown(stream.fileno(), -1, previous.st_gid)
                except OSError:  # Another group gets no more than other users had.
                    mode &= 0o707 | (mode & 0o007) << 3
            with suppress(OSError):  # A file system such as FAT has no modes.
                self._restrict_mode(stream.fileno(), mode)
            yield stream

    def _restrict_mode(self, descriptor: int, mode: int | None = None) -> None:
        """Give an open file `mode`, by default its current one, without the disallowed bits."""
        status = os.fstat(descriptor)
        current_mode = status.st_mode & 0o777
        mode = (current_mode if mode is None else mode) & self._compute_mode_mask(status.st_gid)
        if mode != current_mode:
            os.fchmod(descriptor, mode)

    def _compute_mode_mask(self, group_id: int | None = None) -> int:
        group_id = predict_group_id(self.path.parent) if group_id is None else group_id
        return compute_mode_mask(self.read_restrictions, self.path, group_id)


def _open_with_mode(path: Path, open_mode: Literal["xb", "ab"], creation_mode: int) -> BinaryIO:
    return open(path, open_mode, opener=lambda name, flags: os.open(name, flags, creation_mode))
