"""An open file or pipe."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tamis.io.context import ReadContext
from tamis.io.formats.detection import read_stream
from tamis.io.options import ReadOptions
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.base import Source, locate_batches


class StreamSource(Source):
    """The rows of an object that has `read1` or `read`. It is read once and is left open."""

    is_rereadable = False

    def __init__(self, file: Any, options: ReadOptions | None = None, live: bool = False) -> None:
        name = getattr(file, "name", None)
        super().__init__(name if isinstance(name, str) else "the stream", options, live)
        self._file = file
        with suppress(AttributeError, OSError, ValueError):  # It has no descriptor, or is closed.
            self.descriptors = [file.fileno()]

    @staticmethod
    def accepts(data: Any) -> bool:
        """Return whether `data` is a readable file object, which pandas' chunk readers are not."""
        if type(data).__module__.startswith("pandas."):
            return False
        return hasattr(type(data), "read1") or callable(getattr(data, "read", None))

    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        return locate_batches(read_stream(self._file, context), context)
