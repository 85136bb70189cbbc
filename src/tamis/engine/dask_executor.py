"""The two passes on Dask: each task handles one split, and the results merge in a tree.

Tasks leave their arguments unchanged, so one that runs again after a worker has died gives the
same result.
"""

import copy
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from tamis.diagnostics import Diagnostic, deduplicate_diagnostics
from tamis.engine.executor import Executor, ProgressCallback
from tamis.engine.matching import match_file
from tamis.engine.offsets import OffsetStore
from tamis.engine.reading import has_files
from tamis.engine.scan import Scan, ScanAggregator, scan_lossy_columns, scan_source
from tamis.engine.state import PipelineState
from tamis.errors import FileError, InputError
from tamis.io.blocks import iterate_blocks
from tamis.io.file_errors import translate_write_errors
from tamis.io.inference.hints import TypeHints
from tamis.io.options import ReadOptions
from tamis.io.sinks import FileSink
from tamis.io.sources import Source, open_source
from tamis.persistence import StateFile

try:
    import dask
    import distributed
except ImportError:
    raise InputError("this needs Dask; run: pip install 'tamis[dask]'") from None

# A split gives a state of 5 to 20 MB, so smaller splits would mostly add traffic. Splits grow once
# there are 1,024, which keeps several hundred workers busy, up to a size that is quick to redo.
_MIN_SPLIT_BYTES, _MAX_SPLIT_BYTES, _TARGET_SPLIT_COUNT = 64 << 20, 1 << 30, 1024
_MERGE_FAN_IN = 8
_MAX_DIAGNOSTICS = 20
_CONNECT_TIMEOUT_SECONDS = 10


class _PartialResult(NamedTuple):
    """The state or scan aggregator of consecutive splits, with the row count of each."""

    aggregate: Any
    row_counts: list[int]
    diagnostics: list[Diagnostic]


class DaskExecutor(Executor):
    """Runs over files or a Dask collection. Without a `client`, Dask's default scheduler is used.

    Split boundaries depend on the source alone, so the result does not depend on the workers.
    """

    def __init__(
        self,
        source: Any,
        options: ReadOptions,
        client: Any,
        state_file: StateFile | None = None,
        progress: ProgressCallback | None = None,
        exclude: Iterable[Path] = (),
    ) -> None:
        is_collection = dask.is_dask_collection(source)
        opened = open_source([] if is_collection else source, options, exclude=exclude)
        super().__init__(opened, state_file, progress)
        if not self._source.is_rereadable:
            raise FileError(
                self._source.name, "workers cannot read a pipe; name files that they can open"
            )
        self._client, self._options = client, options
        self._splits = self._split_collection(source) if is_collection else _split(self._source)
        self._row_counts: list[int] = []
        self._diagnostics += self._source.diagnostics

    def _aggregate(self, state: PipelineState, initial: PipelineState) -> None:
        """Files are counted whole, and the state is saved only at the end."""
        if state.type_hints and has_files(self._source):  # The source now has those hints.
            self._splits = _split(self._source)
        splits, new_offsets = self._splits, []
        if self._state_file and has_files(self._source):
            files = self._source.split_by_file()
            new_files = [file for file in files if not _is_counted(state.offsets, file)]
            new_offsets = [(file.identity, file.get_stamp()) for file in new_files]
            if len(new_files) < len(files):
                self._identities = dict.fromkeys(file.identity for file in files)
                splits = _split(self._source.select_files(new_files)) if new_files else []
        if splits:
            if state.embedder and state.embedder.columns:
                initial.set_embedder(state.embedder)
            template = _create_task(_inspect_split, splits[0], initial)
            tasks = [
                _create_task(_aggregate_split, split, template, index)
                for index, split in enumerate(splits)
            ]
            merged = self._merge_tasks(tasks)
            self._row_counts = merged.row_counts if splits is self._splits else []
            state.merge(merged.aggregate)
            self._report_progress(state.n_rows, 1)
        for identity, stamp in new_offsets:
            offset = state.offsets.create_offset(identity)
            state.offsets.record(replace(offset, stamp=stamp, is_resumable=False))

    def _scan(self, scan: Scan, schema: pa.Schema) -> ScanAggregator[Any]:
        sink, lossy_columns = scan.sink, set[Any]()
        if sink and sink.is_typed:
            lossy_columns = lossy_columns.union(*self._map_splits(scan_lossy_columns))
        starts = accumulate(self._row_counts or self._map_splits(_count_rows), initial=0)
        shared = _wrap_literal((scan, schema, lossy_columns))
        with _create_part_paths(sink, len(self._splits)) as part_paths:
            tasks = [
                _create_task(_scan_split, split, shared, part_path, start)
                for split, part_path, start in zip(self._splits, part_paths, starts, strict=False)
            ]
            merged = self._merge_tasks(tasks)
            if sink:
                sink.concatenate(part_paths)
        return merged.aggregate

    def _split_collection(self, collection: Any) -> list[Any]:
        if hasattr(collection, "rechunk"):  # Each block of an array must hold whole rows.
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        delayed = collection.to_delayed()
        partitions = delayed.ravel() if hasattr(delayed, "ravel") else delayed
        hints = _create_task(_infer_type_hints, partitions[0], self._options)
        return [_create_task(_open_partition, each, self._options, hints) for each in partitions]

    def _map_splits(self, function: Callable[[Source], Any]) -> list[Any]:
        tasks = [_create_task(function, split) for split in self._splits]
        return list(dask.compute(*tasks, scheduler=self._client))

    def _merge_tasks(self, tasks: list[Any]) -> _PartialResult:
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGE_FAN_IN)
            tasks = [_create_task(_merge_results, *tasks[i : i + _MERGE_FAN_IN]) for i in starts]
        (merged,) = dask.compute(tasks[0], scheduler=self._client)
        self._diagnostics += merged.diagnostics
        return merged


@contextmanager
def connect_client(client: Any) -> Iterator[Any]:
    """Yield `client` or, if it is an address, a client of the scheduler there."""
    if not isinstance(client, str):
        yield client
        return
    try:
        connection = distributed.Client(
            client, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {client}; check the address") from error
    with connection:
        yield connection


def _is_counted(offsets: OffsetStore, file: Source) -> bool:
    offset = match_file(offsets, file)
    if offset.stamp is None and (offset.row_count or offset.unterminated_row is not None):
        raise FileError(file.name, "part of it is counted; add the rest without Dask")
    if offset.stamp is not None:
        offsets.record(offset)  # It may have been renamed.
    return offset.stamp is not None


def _split(source: Source) -> list[Any]:
    split_bytes = (source.size_bytes or 0) // _TARGET_SPLIT_COUNT
    return source.split(min(_MAX_SPLIT_BYTES, max(_MIN_SPLIT_BYTES, split_bytes)))


def _create_task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function)(
        *(value if dask.is_dask_collection(value) else _wrap_literal(value) for value in arguments)
    )


def _wrap_literal(value: Any) -> Any:
    """Keep Dask from searching `value` for tasks, which would take dataclasses apart."""
    return dask.delayed(value, name=f"tamis-{secrets.token_hex(8)}", traverse=False)


def _infer_type_hints(partition: Any, options: ReadOptions) -> TypeHints | None:
    source = open_source(partition, options)
    next(source.read_batches(), None)
    return source.type_hints


def _open_partition(partition: Any, options: ReadOptions, hints: TypeHints | None) -> Source:
    source = open_source(partition, options)
    source.type_hints = hints
    return source


def _inspect_split(split: Source, initial: PipelineState) -> PipelineState:
    template = copy.deepcopy(initial)
    if (first_block := next(iterate_blocks(split.read_batches()), None)) is not None:
        template.inspect(first_block)
    return template


def _aggregate_split(split: Source, template: PipelineState, index: int) -> _PartialResult:
    state = copy.deepcopy(template)
    state.reseed(index)
    for rows in split.read_batches():
        state.update(rows)
    state.type_hints = split.type_hints
    state.shrink()
    return _PartialResult(state, [state.n_rows], list(split.diagnostics))


def _scan_split(
    split: Source, shared: tuple[Scan, pa.Schema, set[Any]], part_path: Path | None, start: int
) -> _PartialResult:
    scan, schema, lossy_columns = shared
    scan = replace(scan, aggregator=copy.deepcopy(scan.aggregator))
    # Each attempt has its own file, because a worker that is presumed dead may still be writing.
    temporary_path = part_path and part_path.with_suffix(f".{secrets.token_hex(4)}")
    with temporary_path.open("xb") if temporary_path else nullcontext() as stream:
        writer = scan.sink.create_writer(stream) if scan.sink and stream else None
        for _ in scan_source(split, scan, schema, writer, lossy_columns, start):
            pass
        if writer:
            writer.close()
    if temporary_path and part_path:
        os.replace(temporary_path, part_path)
    return _PartialResult(scan.aggregator, [], writer.diagnostics if writer else [])


def _merge_results(*results: _PartialResult) -> _PartialResult:
    aggregate = copy.deepcopy(results[0].aggregate)
    for result in results[1:]:
        aggregate.merge(result.aggregate)
    diagnostics = deduplicate_diagnostics(each for r in results for each in r.diagnostics)
    row_counts = [count for result in results for count in result.row_counts]
    return _PartialResult(aggregate, row_counts, diagnostics[:_MAX_DIAGNOSTICS])


def _count_rows(split: Source) -> int:
    return sum(map(len, split.read_batches()))


@contextmanager
def _create_part_paths(sink: FileSink | None, count: int) -> Iterator[list[Any]]:
    """Yield a path for each split in a temporary directory beside `sink`; without one, None."""
    if sink is None:
        yield [None] * count
        return
    with sink.create_temporary_directory() as directory, translate_write_errors(sink.name):
        yield [directory / str(index) for index in range(count)]
