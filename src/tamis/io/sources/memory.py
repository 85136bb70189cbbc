"""The base class of the sources that wrap a Python object."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from tamis.io.context import ReadContext
from tamis.io.options import ReadOptions
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.base import Source, locate_batches


class MemorySource(Source):
    """A frame, an array or a collection of rows."""

    def __init__(self, data: Any, options: ReadOptions | None = None, live: bool = False) -> None:
        super().__init__("the data", options, live)
        self.is_rereadable = not isinstance(data, Iterator)
        self._data = data

    @staticmethod
    @abstractmethod
    def accepts(data: Any) -> bool:
        """Return whether this class reads `data`, without importing its library."""

    @abstractmethod
    def _read_data(self) -> Iterator[RawBatch]:
        """Yield the rows of the wrapped object."""

    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        return locate_batches(self._read_data(), context)


def is_library_instance(data: Any, library: str, *class_names: str) -> bool:
    """Return whether `data` is an instance of one of the named classes of the package `library`."""
    return any(
        cls.__name__ in class_names and cls.__module__.partition(".")[0] == library
        for cls in type(data).__mro__
    )
