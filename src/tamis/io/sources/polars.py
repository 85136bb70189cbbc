"""Polars frames and series."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tamis.errors import InputError
from tamis.formatting import get_natural_sort_key
from tamis.io import limits
from tamis.io.formats.arrow import split_arrow_batches
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.memory import MemorySource, is_library_instance

_MIN_STREAMING_VERSION = "1.37"  # Before it, `collect_batches` ends silently if the query fails.


class PolarsSource(MemorySource):
    """A DataFrame or Series."""

    @staticmethod
    def accepts(data: Any) -> bool:
        return is_library_instance(data, "polars", "DataFrame", "Series")

    def _read_data(self) -> Iterator[RawBatch]:
        is_series = is_library_instance(self._data, "polars", "Series")
        frame = self._data.to_frame() if is_series else self._data
        return split_arrow_batches(pa.RecordBatchReader.from_stream(frame), len(frame))


class LazyPolarsSource(MemorySource):
    """A LazyFrame. Each pass runs its query on the streaming engine."""

    @staticmethod
    def accepts(data: Any) -> bool:
        return is_library_instance(data, "polars", "LazyFrame")

    def _read_data(self) -> Iterator[RawBatch]:
        version = sys.modules["polars"].__version__
        if get_natural_sort_key(version) < get_natural_sort_key(_MIN_STREAMING_VERSION):
            raise InputError(
                f"streaming a LazyFrame needs Polars {_MIN_STREAMING_VERSION}, not {version}; "
                "upgrade it, or call collect()"
            )
        column_count = len(self._data.collect_schema())
        chunk_size = limits.get_batch_row_count(8 * column_count, column_count)
        frames = self._data.collect_batches(chunk_size=chunk_size)
        return split_arrow_batches(
            batch for frame in frames for batch in pa.RecordBatchReader.from_stream(frame)
        )
