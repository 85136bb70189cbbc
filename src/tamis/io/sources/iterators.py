"""Iterators and lists of frames, tables or arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tamis.errors import InputError
from tamis.io.context import ReadContext
from tamis.io.options import ReadOptions
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.base import Source, locate_batches


class IteratorSource(Source):
    """The concatenated rows of `items`, each of which is read by the source from `open_item`."""

    def __init__(
        self,
        items: Any,
        open_item: Callable[[Any], Source],
        options: ReadOptions | None,
        live: bool,
    ) -> None:
        super().__init__("the data", options, live)
        self.is_rereadable = not isinstance(items, Iterator)
        self._items, self._open_item = items, open_item

    @staticmethod
    def accepts(data: Any) -> bool:
        """Return whether `data` is an iterator, or a list that starts with a frame."""
        if isinstance(data, list | tuple):
            return len(data) > 0 and _is_frame(data[0])
        return isinstance(data, Iterator)

    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        for index, item in enumerate(self._items):
            # A one-dimensional item could be either a row or a column.
            if not (_is_frame(item) or isinstance(item, Mapping) or getattr(item, "ndim", 0) > 1):
                raise InputError(
                    f"item {index:,} is a {type(item).__name__}; give frames, Arrow tables, "
                    "dicts of columns or arrays of two dimensions"
                )
            context.file_name = f"item {index:,}"
            batches = self._open_item(item).read_raw_batches(context)
            for batch in locate_batches(batches, context):
                # The producer may overwrite its buffers once the next item is requested.
                columns = [pa.concat_arrays(column.chunks) for column in batch.cells.columns]
                cells = pa.Table.from_arrays(columns, batch.cells.column_names)
                yield replace(batch, cells=cells, progress=None)


def _is_frame(item: Any) -> bool:
    return hasattr(type(item), "columns")
