"""Arrow objects, and objects that export a stream of Arrow record batches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from tamis.io.formats.arrow import append_range_index, split_arrow_batches
from tamis.io.formats.parquet import read_dataset
from tamis.io.options import ReadOptions
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.memory import MemorySource, is_library_instance


class ArrowSource(MemorySource):
    """A table, a record batch or an array."""

    @staticmethod
    def accepts(data: Any) -> bool:
        return isinstance(data, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table)

    def _read_data(self) -> Iterator[RawBatch]:
        data = self._data
        if isinstance(data, pa.Array | pa.ChunkedArray):
            data = pa.table([data], [""])
        return split_arrow_batches(append_range_index([data], data.schema, data.__len__), len(data))


class ArrowDatasetSource(MemorySource):
    """A `pyarrow.dataset.Dataset`, which each pass scans again."""

    def __init__(self, data: Any, options: ReadOptions | None = None, live: bool = False) -> None:
        super().__init__(data, options, live)
        if is_library_instance(getattr(data, "filesystem", None), "pyarrow", "LocalFileSystem"):
            self.paths = list(map(Path, data.files))

    @staticmethod
    def accepts(data: Any) -> bool:
        return is_library_instance(data, "pyarrow", "Dataset")

    def _read_data(self) -> Iterator[RawBatch]:
        return read_dataset(self._data)


class ArrowStreamSource(MemorySource):
    """An exporter of `__arrow_c_stream__`, a dataset scanner or an ADBC cursor.

    It is read once: a second export can be empty, or have the rows in another order.
    """

    def __init__(self, data: Any, options: ReadOptions | None = None, live: bool = False) -> None:
        super().__init__(data, options, live)
        self.is_rereadable = False

    @staticmethod
    def accepts(data: Any) -> bool:
        is_scanner = is_library_instance(data, "pyarrow", "Scanner")
        return (
            is_scanner or hasattr(data, "__arrow_c_stream__") or hasattr(data, "fetch_record_batch")
        )

    def _read_data(self) -> Iterator[RawBatch]:
        if hasattr(data := self._data, "__arrow_c_stream__"):
            return split_arrow_batches(pa.RecordBatchReader.from_stream(data))
        is_cursor = hasattr(data, "fetch_record_batch")
        return split_arrow_batches(data.fetch_record_batch() if is_cursor else data.to_reader())
