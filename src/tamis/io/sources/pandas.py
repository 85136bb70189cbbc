"""pandas frames and series."""

from collections.abc import Iterator
from typing import Any

from tamis.io.raw_batch import RawBatch
from tamis.io.sources.memory import MemorySource, is_library_instance
from tamis.io.sources.python import read_columns


class PandasSource(MemorySource):
    """A DataFrame, Series or Index. An index level that is named or holds dates is a column."""

    @staticmethod
    def accepts(data: Any) -> bool:
        # Frames that imitate pandas, such as Modin's, have `iloc` too.
        return hasattr(type(data), "iloc") or is_library_instance(data, "pandas", "Index")

    def _read_data(self) -> Iterator[RawBatch]:
        frame = self._data.to_frame() if hasattr(type(self._data), "to_frame") else self._data
        index = frame.index
        levels = [(name, index.get_level_values(level)) for level, name in enumerate(index.names)]
        index_columns = [
            ("index" if name is None else name, values)
            for name, values in levels
            if (name is not None or values.inferred_type in ("datetime64", "period", "date"))
            and name not in frame.columns
        ]
        return read_columns([*index_columns, *frame.items()])
