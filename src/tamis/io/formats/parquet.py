"""Parquet files. Subsets of the columns are decoded on the pool, a bounded batch at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from tamis.compute import get_thread_count, map_chunks
from tamis.errors import InputError
from tamis.io import limits
from tamis.io.formats.arrow import PROBE_ROWS, append_range_index, split_arrow_batches
from tamis.io.raw_batch import RawBatch

ENCRYPTED = "the Parquet file is encrypted; decrypt it first"
_BUFFER_BYTES = 1 << 16


def read_parquet(source: str | pa.Buffer | pa.NativeFile, row_groups: slice) -> Iterator[RawBatch]:
    """Yield the rows of `row_groups` of the file at a path, in a buffer, or remote and open."""
    from pyarrow import parquet

    is_remote = isinstance(source, pa.NativeFile)
    with _translate_parquet_errors(), ExitStack() as stack:

        def open_file(metadata: Any = None) -> Any:
            file = parquet.ParquetFile(
                pa.BufferReader(source) if isinstance(source, pa.Buffer) else source,
                metadata=metadata,
                pre_buffer=is_remote,
                buffer_size=0 if is_remote else _BUFFER_BYTES,
                coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after the year 2262.
                page_checksum_verification=True,
            )
            return file if is_remote else stack.enter_context(file)

        def read_groups(groups: list[int], names: list[str] | None) -> Iterator[pa.RecordBatch]:
            # Prebuffering coalesces range requests, and holds all row groups of one call.
            for part in [[index] for index in groups] if is_remote else [groups]:
                yield from open_file(metadata).iter_batches(batch_rows, part, names, use_threads)

        # Each subset of columns would need its own requests, so Arrow's threads decode instead.
        use_threads = is_remote and get_thread_count() > 1
        file = open_file()
        metadata, schema = file.metadata, file.schema_arrow
        limits.check_column_count(len(schema))
        row_counts = [metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        indices = [index for index in range(len(row_counts))[row_groups] if row_counts[index]]
        if not (row_count := sum(row_counts[row_groups])):
            return
        batch_rows = limits.get_batch_row_count(
            _estimate_row_bytes(file, indices, row_count), len(schema)
        )
        subsets = [None] if is_remote else _partition_columns(schema.names)
        tables = _join_columns([read_groups(indices, names) for names in subsets])
        first_row = sum(row_counts[: indices[0]])
        tables = append_range_index(tables, schema, lambda: metadata.num_rows, first_row)
        yield from split_arrow_batches(tables, row_count)


def read_column_names(path: str) -> list[str]:
    """Return the column names of the Parquet file at `path`."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        return file.schema.names


def read_dataset(dataset: Any) -> Iterator[RawBatch]:
    """Yield the rows of a `pyarrow.dataset.Dataset`, in the order of its fragments."""
    from pyarrow.dataset import ParquetFileFormat, ParquetFragmentScanOptions

    options: dict[str, Any] = {"batch_readahead": 1, "fragment_readahead": 1}
    if isinstance(getattr(dataset, "format", None), ParquetFileFormat):
        defaults = dataset.format.default_fragment_scan_options
        options["fragment_scan_options"] = ParquetFragmentScanOptions(
            use_buffered_stream=True,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            decryption_config=defaults.parquet_decryption_config,
        )
    with _translate_parquet_errors():
        yield from split_arrow_batches(dataset.to_batches(batch_size=limits.BATCH_ROWS, **options))


@contextmanager
def _translate_parquet_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if "CRC checksum verification failed" in str(error):
            message = "a Parquet page fails its checksum, so the file is corrupt; copy it again"
            raise InputError(message) from None
        if "decrypt" in str(error).lower() and not isinstance(error, FileNotFoundError):
            raise InputError(ENCRYPTED) from None
        raise


def _estimate_row_bytes(file: Any, indices: list[int], row_count: int) -> float:
    """Return the decoded size of a row, which the metadata understates for dictionary pages."""
    stored_bytes = sum(file.metadata.row_group(index).total_byte_size for index in indices)
    row_bytes = max(stored_bytes / row_count, 8 * len(file.schema))
    if all(map(pa.types.is_primitive, file.schema_arrow.types)):
        return row_bytes
    probe = next(file.iter_batches(PROBE_ROWS, indices[:1], use_threads=False), None)
    return max(row_bytes, probe.nbytes / len(probe)) if probe else row_bytes


def _partition_columns(names: list[str]) -> list[list[str] | None]:
    """Return one subset for each thread, or None for all columns if a name is ambiguous."""
    if len(set(names)) < len(names) or any("." in name for name in names):
        return [None]
    size = max(-(-len(names) // get_thread_count()), 1)
    return [names[start : start + size] for start in range(0, len(names), size)] or [None]


def _join_columns(readers: list[Iterator[pa.RecordBatch]]) -> Iterator[pa.Table]:
    """Yield the columns of all `readers` side by side. Their batch lengths can differ."""
    pending: list[Any] = [None] * len(readers)

    def refill(chunk: slice) -> None:
        if not pending[index := chunk.start]:
            pending[index] = next(filter(len, readers[index]), None)

    while True:
        map_chunks(refill, len(readers), 1)
        if not any(pending):
            return
        if not all(pending):
            raise pa.ArrowInvalid("the columns differ in length")
        length = min(map(len, pending))
        columns = [column for batch in pending for column in batch.slice(0, length).columns]
        yield pa.table(columns, [name for batch in pending for name in batch.schema.names])
        pending[:] = [batch.slice(length) for batch in pending]
