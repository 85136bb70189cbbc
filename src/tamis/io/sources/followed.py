"""A file that is read as it grows."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tamis.io.context import ReadContext
from tamis.io.formats.detection import read_stream
from tamis.io.formats.splits import is_database
from tamis.io.options import ReadOptions
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.base import Source, locate_batches

_POLL_SECONDS = 0.005
_TAIL_BYTES = 64
_STATIC_SUFFIXES = (".gz", ".zst", ".bz2", ".xz", ".zip", ".parquet", ".npy", ".xlsx", ".feather")


class FollowedSource(Source):
    """A live source over a growing file. Its batches end when the file is rotated or truncated.

    Each call of `read_batches` opens the file that is then at `path`. Once `cancelled` is
    set, the batches also end at the end of the file.
    """

    is_rereadable = False

    def __init__(
        self,
        path: str | os.PathLike,
        options: ReadOptions | None = None,
        cancelled: threading.Event | None = None,
    ) -> None:
        super().__init__(os.fspath(path), options, live=True)
        self.paths = [Path(path)]
        self._cancelled = cancelled or threading.Event()
        self._final_stamp: tuple[int, int] | None = None

    def get_stamp(self) -> tuple[int, int] | None:
        """Return the size and modification time of a file that was renamed and read to its end."""
        return self._final_stamp

    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        context.path = self.name
        with closing(_GrowingFile(self.paths[0], self._cancelled)) as file:
            yield from locate_batches(read_stream(file, context), context)
            self._final_stamp = file.final_stamp


def can_follow(file: Source) -> bool:
    """Return whether `file` is a local file of a format to which rows can be appended."""
    if len(file.paths) != 1 or is_database(os.fspath(file.paths[0])):
        return False
    return file.paths[0].suffix.lower() not in _STATIC_SUFFIXES


class _GrowingFile:
    """Polls a file at its end until it is rotated or truncated. A renamed file is drained first."""

    def __init__(self, path: Path, cancelled: threading.Event) -> None:
        self._path, self._cancelled = path, cancelled
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115 (see close)
        self._tail = b""
        self.final_stamp: tuple[int, int] | None = None

    def read1(self, size: int) -> bytes:
        """Return up to `size` bytes, and none only at the end."""
        while not self._was_emptied():
            is_replaced = self._was_replaced()
            if data := self._file.read(size):
                self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                return data
            if is_replaced:
                self.final_stamp = self._file.tell(), os.fstat(self._file.fileno()).st_mtime_ns
                break
            if self._cancelled.wait(_POLL_SECONDS):
                break
        return b""

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _was_emptied(self) -> bool:
        """Return whether the last bytes read are gone, even if the file has grown again."""
        self._file.seek(-len(self._tail), os.SEEK_CUR)
        return self._file.read(len(self._tail)) != self._tail

    def _was_replaced(self) -> bool:
        """Return whether a nonempty new file has the path. Until then, the old one can grow."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, os.fstat(self._file.fileno()))
