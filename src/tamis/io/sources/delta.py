"""Delta tables, whose log determines which of the Parquet files hold the current rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from tamis.errors import InputError
from tamis.io.context import ReadContext
from tamis.io.extras import import_extra
from tamis.io.formats.arrow import flatten_structs
from tamis.io.formats.detection import read_file
from tamis.io.formats.splits import FileSplit
from tamis.io.raw_batch import RawBatch
from tamis.io.remote import is_url, translate_remote_errors
from tamis.io.sources.partitions import append_partition

_UNSUPPORTED_FEATURES = {"deletionVectors", "columnMapping"}


class DeltaSnapshot:
    """One `version` of the table at `path`, by default the latest.

    Attributes
    ----------
    files : list of FileSplit
        The data files, in the order in which they were written.
    stamp : tuple of int
        The version, and the creation time of the table.
    """

    def __init__(self, path: str, version: int | None = None) -> None:
        deltalake, self._path = import_extra("deltalake", "delta"), path
        with self._translate_errors():
            table = deltalake.DeltaTable(path, version)
            features, metadata = set(table.protocol().reader_features or ()), table.metadata()
            if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
                features.add("columnMapping")
            if unsupported := sorted(features & _UNSUPPORTED_FEATURES):
                raise InputError(
                    f"this Delta table uses {' and '.join(unsupported)}; export it as Parquet, "
                    "or pass DeltaTable(path).scan() in Python"
                )
            actions = pa.table(table.get_add_actions(flatten=True))
            self._schema = flatten_structs(
                pa.schema(table.schema().to_arrow()).empty_table()
            ).schema
        actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        # A shallow clone names its files by absolute URL.
        paths = [
            unquote(name if is_url(name) else f"{quote(path)}/{name}").removeprefix("file://")
            for name in actions["path"].to_pylist()
        ]
        self.files = [
            FileSplit(
                file_path,
                size_bytes=actions["size_bytes"][index].as_py(),
                partition=tuple(
                    (name, pa.concat_arrays(actions[f"partition.{name}"].slice(index, 1).chunks))
                    for name in metadata.partition_columns
                ),
            )
            for index, file_path in enumerate(paths)
        ]
        self.stamp: tuple[int, int] = table.version(), metadata.created_time or 0

    def read_files(self, selection: slice, context: ReadContext) -> Iterator[RawBatch]:
        """Yield the rows of a `selection` of `files`, with the table's schema."""
        for index, file in enumerate(files := self.files[selection]):
            for batch in read_file(file, context):
                cells = append_partition(batch, file.partition).cells
                columns = [
                    cells[field.name].cast(field.type)
                    if field.name in cells.column_names
                    else pa.nulls(len(cells), field.type)
                    for field in self._schema
                ]
                progress = (index + (batch.progress or 0)) / len(files)
                yield RawBatch(pa.Table.from_arrays(columns, self._schema.names), progress)

    def plan_splits(self, target_bytes: int) -> list[FileSplit]:
        """Return ranges of `files` of about `target_bytes` each."""
        splits, start, byte_count = [], 0, 0
        for stop, file in enumerate(self.files, 1):
            byte_count += file.size_bytes
            if byte_count >= target_bytes or stop == len(self.files):
                splits.append(FileSplit(self._path, start, stop, size_bytes=byte_count))
                start, byte_count = stop, 0
        return splits or [FileSplit(self._path)]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        if is_url(self._path):
            with translate_remote_errors(self._path):
                yield
            return
        exceptions: Any = import_extra("deltalake.exceptions", "delta")
        try:
            yield
        except exceptions.DeltaError as error:
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"cannot read this Delta table ({cause}); check its log") from None
