"""Files, databases and Delta tables that are named by paths, URLs, globs or directories."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from tamis.errors import FileError
from tamis.formatting import format_list
from tamis.io.context import ReadContext
from tamis.io.formats.detection import read_file
from tamis.io.formats.splits import FileSplit, is_database, plan_splits
from tamis.io.inference.inferrer import TypeInferrer
from tamis.io.options import ReadOptions
from tamis.io.paths import STDIN
from tamis.io.raw_batch import RawBatch
from tamis.io.remote import get_remote_stamp, is_url, redact_url
from tamis.io.sources.base import Source, locate_batches, translate_read_errors
from tamis.io.sources.databases import LOG_SUFFIXES, read_database
from tamis.io.sources.delta import DeltaSnapshot
from tamis.io.sources.expansion import PathExpander
from tamis.io.sources.partitions import append_partition
from tamis.validation import check_count

NOT_A_DATABASE = "query applies only to a local SQLite or DuckDB file; remove --query"


class FileSource(Source):
    """The concatenated rows of files. A path can be a named pipe, or "-" for standard input."""

    def __init__(
        self,
        patterns: Sequence[str | os.PathLike],
        options: ReadOptions | None = None,
        live: bool = False,
        exclude: Iterable[str | os.PathLike] = (),
    ) -> None:
        names = [os.fspath(pattern) for pattern in patterns]
        super().__init__(format_list(list(map(_format_path, names)), 2), options, live)
        files = PathExpander(self.options, exclude, self._report).expand(names)
        for file in files if self.options.query is not None else ():
            if not is_database(file.path):
                raise FileError(_format_path(file.path), NOT_A_DATABASE)
        self._splits = files
        self._local_paths = {file.path: _list_local_files(file) for file in files}
        self.paths = [path for paths in self._local_paths.values() for path in paths]
        self.descriptors = [0] if STDIN in self._local_paths else []
        self.is_rereadable = not any(map(_is_stream, files))
        self._has_many_files = len(files) > 1
        self._is_split = False

    @property
    def size_bytes(self) -> int:
        return sum(
            split.size_bytes or (os.path.getsize(split.path) if os.path.isfile(split.path) else 0)
            for split in self._splits
        )

    @property
    def identity(self) -> str:
        """The real path or the URL, without credentials, and a hash of the query."""
        path = self._splits[0].path
        identity = redact_url(path) if is_url(path) else os.path.realpath(path)
        if (query := self.options.query) is not None:
            identity += f"#{hashlib.sha256(query.encode()).hexdigest()[:16]}"
        return identity

    def get_stamp(self) -> tuple[int, int] | None:
        split = self._splits[0]
        with translate_read_errors(_format_path(split.path)):
            if split.delta_version is not None:
                return DeltaSnapshot(split.path, split.delta_version).stamp
            if is_url(split.path):
                return get_remote_stamp(split.path)
            statuses = [os.stat(split.path)]
            for suffix in LOG_SUFFIXES if is_database(split.path) else ():
                with suppress(FileNotFoundError):
                    if (status := os.stat(os.path.realpath(split.path) + suffix)).st_size:
                        statuses.append(status)
        return sum(s.st_size for s in statuses), max(s.st_mtime_ns for s in statuses)

    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        for index, split in enumerate(self._splits):
            name = _format_path(split.path)
            context.file_name, context.byte_offset = name if self._has_many_files else "", 0
            context.plan = None
            with translate_read_errors(name):
                for batch in locate_batches(_read_split(split, context), context, split.first_row):
                    progress = batch.progress and (index + batch.progress) / len(self._splits)
                    yield replace(append_partition(batch, split.partition), progress=progress)

    def split(self, target_bytes: int) -> list[Source]:
        """Cut large files and combine small ones. Only the first batch of the source is read."""
        check_count("target_bytes", target_bytes)
        self._check_splittable()
        groups: list[list[FileSplit]] = []
        capacity = -1
        for whole in self._splits:
            with translate_read_errors(_format_path(whole.path)):
                splits = [whole] if whole.is_partial else _plan_splits(whole, target_bytes)
            for split in splits:
                if split.start or split.size_bytes > capacity:
                    groups.append([])
                    capacity = target_bytes
                groups[-1].append(split)
                capacity -= split.size_bytes
        return self._create_sources(groups)

    def split_by_file(self) -> list[Source]:
        self._check_splittable()
        return self._create_sources([[split] for split in self._splits])

    def select_files(self, files: list[Source]) -> Source:
        identities = {file.identity for file in files}
        pairs = zip(self._splits, self.split_by_file(), strict=True)
        return self._create_sources([[s for s, file in pairs if file.identity in identities]])[0]

    def _create_sources(self, groups: list[list[FileSplit]]) -> list[Source]:
        inferrer = self._inferrer if self._is_split else self._infer_from_first_batch()
        sources: list[Source] = []
        for group in groups:
            sources.append(source := copy(self))
            source.name = format_list([_format_path(split.path) for split in group], 2)
            source.progress, source.diagnostics = None, []
            # A worker can have another working directory.
            source._splits = [
                replace(split, path=_get_absolute_path(split.path)) for split in group
            ]
            source._local_paths = {
                _get_absolute_path(split.path): self._local_paths[split.path] for split in group
            }
            source.paths = [path for paths in source._local_paths.values() for path in paths]
            source.is_versioned = group[0].delta_version is not None
            source._inferrer, source._is_split = inferrer, True
        return sources

    def _infer_from_first_batch(self) -> TypeInferrer:
        inferrer, context = TypeInferrer(), ReadContext(self.options, False, self._report)
        context.may_grow = True  # A writer may be in the middle of the last record.
        with closing(self._convert_batches(inferrer, context)) as batches:
            next(batches, None)
        return inferrer


def _read_split(split: FileSplit, context: ReadContext) -> Iterator[RawBatch]:
    if split.delta_version is not None:
        snapshot = DeltaSnapshot(split.path, split.delta_version)
        return snapshot.read_files(slice(split.start, split.stop), context)
    if is_database(split.path):
        return read_database(split.path, context.options.query)
    return read_file(split, context)


def _plan_splits(whole: FileSplit, target_bytes: int) -> list[FileSplit]:
    if whole.delta_version is None:
        splits = plan_splits(whole.path, target_bytes, whole.size_bytes)
    else:
        splits = DeltaSnapshot(whole.path, whole.delta_version).plan_splits(target_bytes)
    return [
        replace(s, partition=whole.partition, delta_version=whole.delta_version) for s in splits
    ]


def _list_local_files(file: FileSplit) -> list[Path]:
    if file.path == STDIN or is_url(file.path):
        return []
    if file.delta_version is None:
        return [Path(file.path)]
    files = DeltaSnapshot(file.path, file.delta_version).files
    return [path for each in files for path in _list_local_files(each)]


def _is_stream(file: FileSplit) -> bool:
    is_stored = file.delta_version is not None or is_url(file.path) or os.path.isfile(file.path)
    return file.path == STDIN or not is_stored


def _get_absolute_path(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def _format_path(path: str) -> str:
    return "standard input" if path == STDIN else redact_url(path)
