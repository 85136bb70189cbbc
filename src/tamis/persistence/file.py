"""Reads, writes and locks a state file: a checksum line, a JSON header line, and binary blocks."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from tamis.errors import FileError, InputError
from tamis.io.file_errors import retry_on_sharing_violation, translate_write_errors
from tamis.io.output_file import OutputFile
from tamis.io.permissions import find_read_restrictions
from tamis.persistence.codec import decode_state, encode_state
from tamis.persistence.migration import migrate_format_1
from tamis.serialization import State, StateReader

FORMAT_VERSION = 2
_MAGIC = b'{"tamis_state":'
_MAX_FIRST_LINE_BYTES = 200
_NOT_A_STATE = "this is not a Tamis state file; name another file"

T = TypeVar("T")


class StateFile(OutputFile):
    """A state file to write. It replaces only a state or an empty file."""

    _is_locked = False

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        if self.path.exists() and self.path.stat().st_size and not is_state_file(self.path):
            raise self.create_error(_NOT_A_STATE)

    @property
    def lock_path(self) -> Path:
        """The empty file that a process locks while it uses the state."""
        return self.path.with_name(f".{self.path.name}.lock")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the exclusive lock. The operating system releases it if the process dies."""
        from filelock import FileLock, Timeout

        with translate_write_errors(self.name):
            try:
                lock = FileLock(self.lock_path).acquire(timeout=0)
            except Timeout:
                problem = "another process is using this state; wait for it to end"
                raise self.create_error(problem) from None
        with lock:
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    def write(self, state: State) -> None:
        """Replace the file atomically. After an error, it keeps its previous content."""
        header, blocks = encode_state(state)
        parts = [json.dumps(header, separators=(",", ":")).encode(), b"\n", *blocks]
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        is_lock_held = self._is_locked
        lock = self.locked() if not is_lock_held and self.lock_path.exists() else nullcontext()
        with lock, self.open_atomic(reuse_temporary=self._is_locked) as stream:
            stream.writelines([_format_first_line(FORMAT_VERSION, digest.hexdigest()), *parts])


def is_state_file(path: Any) -> bool:
    """Return whether `path` names a regular file that starts with the state file's signature."""
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        return False
    try:
        with _open_for_reading(path) as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError as error:
        raise _create_read_error(path, error) from None


def read_state(path: str | os.PathLike[str]) -> StateReader:
    """Return a reader for the state tree in a file. Format 1 is migrated to the current tree."""
    version, body = _read_verified_body(path)
    try:
        header_end = body.index(b"\n")
        header, data = json.loads(body[:header_end]), memoryview(body)[header_end + 1 :]
        decode = migrate_format_1 if version == 1 else decode_state
        return StateReader(decode(header, data))
    except ImportError:  # The installation is at fault, not the file.
        raise
    except Exception as error:  # JSON, NumPy and Arrow each raise many exception types.
        raise _create_invalid_state_error(path, f"{error!r:.80}") from None


def load_state(path: str | os.PathLike[str], loader: Callable[[StateReader], T]) -> T:
    """Return `loader(read_state(path))`. An invalid field raises an error that names the file.

    An object that has `read_restrictions` gets those of the file, to apply when it is saved.
    """
    reader = read_state(path)
    try:
        loaded = loader(reader)
    except FileError:
        raise
    except InputError as error:
        problem = " ".join(str(error).split())
        raise FileError(path, f"this state is invalid: {problem}") from None
    except RecursionError:
        raise _create_invalid_state_error(path, "it is nested too deeply") from None
    if hasattr(loaded, "read_restrictions") and (restrictions := find_read_restrictions([path])):
        loaded.read_restrictions = restrictions
    return loaded


def _open_for_reading(path: str | os.PathLike[str]) -> BinaryIO:
    def open_file() -> BinaryIO:
        return open(path, "rb")

    return retry_on_sharing_violation(open_file) if os.access(path, os.R_OK) else open_file()


def _read_verified_body(path: str | os.PathLike[str]) -> tuple[int, bytes]:
    """Return the format version and all bytes after the first line, whose checksum they match."""
    try:
        with _open_for_reading(os.path.expanduser(path)) as file:
            first_line = file.readline(_MAX_FIRST_LINE_BYTES)
            if not first_line.startswith(_MAGIC):
                raise FileError(path, _NOT_A_STATE)
            digits = first_line[len(_MAGIC) :].partition(b",")[0].strip()
            version = int(digits) if digits.isdigit() else 0
            if version > FORMAT_VERSION:
                raise FileError(path, f"this state has the newer format {version}; upgrade Tamis")
            body = file.read()
    except OSError as error:
        raise _create_read_error(path, error) from None
    if not version or first_line != _format_first_line(version, hashlib.sha256(body).hexdigest()):
        raise FileError(
            path, "this state is damaged or cut short; restore a copy, or start a new one"
        )
    return version, body


def _format_first_line(version: int, checksum: str) -> bytes:
    return json.dumps({"tamis_state": version, "sha256": checksum}).encode() + b"\n"


def _create_read_error(path: str | os.PathLike[str], error: OSError) -> FileError:
    return FileError(path, f"cannot be read ({error.strerror}); check the path")


def _create_invalid_state_error(path: str | os.PathLike[str], cause: str) -> FileError:
    return FileError(path, f"Tamis did not write this state ({cause}); start a new one")
