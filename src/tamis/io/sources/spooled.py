"""Reading a source more than once, even a pipe."""

import pickle
import tempfile
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from typing import IO

from tamis.io.batch import RecordBatch
from tamis.io.context import ReadContext
from tamis.io.file_errors import translate_write_errors
from tamis.io.inference.hints import TypeHints
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.base import Source


class SpooledSource(Source):
    """A rereadable `source`. The batches of a stream are spooled to an unnamed temporary file."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.name, source.options, source.is_live)
        self.paths, self.diagnostics = source.paths, source.diagnostics
        self._source = source
        self._spool: IO[bytes] | None = None
        self._unspooled: Iterator[RecordBatch] = iter(())
        self._offsets = [0]

    @property
    def size_bytes(self) -> int:
        return self._source.size_bytes

    @property
    def type_hints(self) -> TypeHints | None:
        return self._source.type_hints

    @type_hints.setter
    def type_hints(self, hints: TypeHints | None) -> None:
        self._source.type_hints = hints

    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        return self._source.read_raw_batches(context)

    def split(self, target_bytes: int) -> list[Source]:
        return self._source.split(target_bytes)

    def split_by_file(self) -> list[Source]:
        return self._source.split_by_file()

    def _read_all_batches(self, keep_footer: bool) -> Generator[RecordBatch, None, None]:
        if self._source.is_rereadable:
            batches = self._source.read_batches(keep_footer=keep_footer)
        else:
            batches = self._read_through_spool(keep_footer)
        for batch in batches:
            self.progress = self._source.progress
            yield batch
        self.progress = 1.0

    def _read_through_spool(self, keep_footer: bool) -> Iterator[RecordBatch]:
        """Yield the spooled batches, and then spool and yield those that the stream still has."""
        if self._spool is None:
            with _translate_spool_errors():
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
            self._unspooled = self._source.read_batches(keep_footer=keep_footer)
        for offset in self._offsets[:-1]:
            self._spool.seek(offset)
            yield pickle.load(self._spool)  # Only this object can have written the file.
        for batch in self._unspooled:
            with _translate_spool_errors():
                self._spool.seek(self._offsets[-1])
                pickle.dump(batch, self._spool, pickle.HIGHEST_PROTOCOL)
                self._spool.flush()
            self._offsets.append(self._spool.tell())
            yield batch


def _translate_spool_errors() -> AbstractContextManager[None]:
    return translate_write_errors(f"the spool file in {tempfile.gettempdir()} (TMPDIR)")
