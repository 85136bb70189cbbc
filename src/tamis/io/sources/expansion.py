"""Expansion of paths, URLs, globs and directories to files and Delta tables, each listed once."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.formatting import get_natural_sort_key
from tamis.io.formats.detection import probe_batches, read_file
from tamis.io.formats.parquet import read_column_names
from tamis.io.formats.splits import PARQUET_MAGIC, FileSplit, is_database
from tamis.io.options import ReadOptions
from tamis.io.paths import STDIN, is_ancillary, list_directory, match_glob, select_table_files
from tamis.io.raw_batch import RawBatch
from tamis.io.remote import is_url, list_remote_files, redact_url
from tamis.io.sources.base import translate_read_errors
from tamis.io.sources.delta import DeltaSnapshot
from tamis.io.sources.partitions import parse_partitions

_DUPLICATES_SKIPPED = DiagnosticType(
    "duplicates_skipped", "Skipped {names:list}: the same data is read under another name."
)
_OUTPUTS_SKIPPED = DiagnosticType(
    "outputs_skipped", "Skipped {names:list}, which Tamis wrote; name such a file to read it."
)
_TABLE_LOG_IGNORED = DiagnosticType(
    "table_log_ignored", "Read files of the {kind} table {root} directly, with any deleted rows."
)
# The path of a metadata file, relative to the directory of its table. Delta takes precedence.
_TABLE_MARKERS = {
    "Delta": re.compile(r"(?:^|(?<=[/\\]))_delta_log[/\\]"),
    "Iceberg": re.compile(r"(?:^|(?<=[/\\]))metadata[/\\][^/\\]*\.metadata\.json(\.gz)?$"),
    "Hudi": re.compile(r"(?:^|(?<=[/\\]))\.hoodie[/\\]"),
}
_TABLE_GLOBS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}
_OUTPUT_START = re.compile(rb'(\xef\xbb\xbf)?\{?"?tamis_(row|cluster|state)\b')
_HEAD_BYTES = 32


class PathExpander:
    """Lists what the arguments of one source name. Expansion leaves out the files in `exclude`."""

    def __init__(
        self,
        options: ReadOptions,
        exclude: Iterable[str | os.PathLike],
        report: Callable[[Diagnostic], None],
    ) -> None:
        self._options, self._report = options, report
        self._excluded = {_get_file_key(os.fspath(path)) for path in exclude}
        self._enclosing_tables: dict[str, tuple[str, Path] | None] = {}

    def expand(self, patterns: Iterable[str]) -> list[FileSplit]:
        """Return the whole files of `patterns` in order, with their partition values."""
        roots, files, duplicates = [], dict[object, FileSplit](), []
        for pattern in patterns:
            with translate_read_errors(redact_url(pattern)):
                root, matches = self._expand_pattern(_resolve_local_path(pattern))
            roots.append(_split_path(root))
            for file in matches:
                if files.setdefault(_get_file_key(file.path), file) is not file:
                    duplicates.append(redact_url(file.path))
        if duplicates:
            self._report(_DUPLICATES_SKIPPED(count=len(duplicates), names=duplicates))
        depth = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*roots, strict=False))))
        partitions = parse_partitions(
            ["/".join(_split_path(file.path)[depth:]) for file in files.values()]
        )
        return [replace(f, partition=p) for f, p in zip(files.values(), partitions, strict=True)]

    def _expand_pattern(self, path: str) -> tuple[str, list[FileSplit]]:
        """Return the directory below which partitions are parsed, and the files."""
        if is_url(path):
            root, sizes = list_remote_files(path)
            if "" in sizes:
                return os.path.dirname(redact_url(path)), [FileSplit(path, size_bytes=sizes[""])]
            is_selective = root.rstrip("/") != path.rstrip("/") and not path.endswith("*")
            files = self._select_files(root, sizes, is_selective)
        elif os.path.isdir(path):
            root, files = path, self._remove_outputs(self._expand_directory(path))
        elif path == STDIN or os.path.exists(path):
            if table := self._find_enclosing_table(os.path.dirname(path)):
                self._report(_TABLE_LOG_IGNORED(kind=table[0], root=str(table[1])))
            return os.path.dirname(path), [FileSplit(path)]
        elif matches := match_glob(path):
            root = os.path.dirname(re.split(r"[*?[]", path)[0])
            files = self._remove_outputs(list(self._expand_matches(matches, root, path[-1] == "*")))
        else:
            problem = "no file matches" if re.search(r"[*?]", path) else "no such file"
            raise InputError(f"{problem}; check the path")
        if not files:
            raise InputError("no table in this directory; name the files to read")
        return root, files

    def _expand_matches(
        self, matches: list[str], root: str, is_unselective: bool
    ) -> Iterator[FileSplit]:
        expanded = set[Path]()
        for match in matches:
            is_skipped = is_unselective and is_ancillary(os.path.relpath(match, root or os.curdir))
            if (
                is_skipped
                or not os.path.exists(match)
                or expanded.intersection(Path(match).parents)
            ):
                continue
            if os.path.isdir(match):
                expanded.add(Path(match))
                yield from self._expand_directory(match)
            elif _get_file_key(match) not in self._excluded:
                self._refuse_table_part(os.path.dirname(match))
                yield FileSplit(match)

    def _expand_directory(self, root: str) -> list[FileSplit]:
        names = list_directory(root)
        if self._excluded:
            names = [n for n in names if _get_file_key(os.path.join(root, n)) not in self._excluded]
        files = self._select_files(root, dict.fromkeys(names, 0))
        if not any(file.delta_version is not None for file in files):
            self._refuse_table_part(root)
        return files

    def _select_files(
        self, root: str, sizes: dict[str, int], is_selective: bool = False
    ) -> list[FileSplit]:
        """Return the tables among the keys of `sizes`, which are paths relative to `root`."""
        locate = root.__add__ if is_url(root) else partial(os.path.join, root)
        files: dict[str, FileSplit] = {}
        names = list(sizes)
        for kind, marker in _TABLE_MARKERS.items():
            prefixes = {name[: found.start()] for name in names if (found := marker.search(name))}
            for prefix in (prefix for prefix in prefixes if not is_ancillary(prefix)):
                if kind != "Delta":
                    raise _create_table_error(kind, redact_url(locate(prefix)))
                snapshot = DeltaSnapshot(path := locate(prefix).rstrip("/\\"))
                size = sum(file.size_bytes for file in snapshot.files)
                files[prefix] = FileSplit(path, size_bytes=size, delta_version=snapshot.stamp[0])
            names = [name for name in names if not name.startswith(tuple(prefixes))]
        if not is_selective:
            names = select_table_files(names, lambda n: self._probe_file(locate(n)), self._report)
        files |= {name: FileSplit(locate(name), size_bytes=sizes[name]) for name in names}
        return [files[name] for name in sorted(files, key=get_natural_sort_key)]

    def _probe_file(self, path: str) -> RawBatch | None:
        if not is_url(path) and (is_database(path) or _is_output(path)):
            return None
        return probe_batches(partial(read_file, FileSplit(path)), self._options)

    def _remove_outputs(self, files: list[FileSplit]) -> list[FileSplit]:
        """Remove the outputs and states of earlier runs, unless there is nothing else."""
        outputs = {file.path for file in files if len(files) > 1 and _is_output(file.path)}
        if not (tables := [file for file in files if file.path not in outputs]):
            return files
        if outputs:
            self._report(_OUTPUTS_SKIPPED(count=len(outputs), names=sorted(outputs)))
        return tables

    def _refuse_table_part(self, directory: str) -> None:
        if table := self._find_enclosing_table(directory):
            raise _create_table_error(table[0], str(table[1]))

    def _find_enclosing_table(self, directory: str) -> tuple[str, Path] | None:
        """Return the format and the root of the table whose data files are in `directory`."""
        if directory not in self._enclosing_tables:
            roots = [Path(directory).absolute()]
            while "=" in roots[-1].name or roots[-1].name == "data":
                roots.append(roots[-1].parent)
            tables = (
                (kind, root)
                for root in roots
                for kind, pattern in _TABLE_GLOBS.items()
                if any(root.glob(pattern))
            )
            self._enclosing_tables[directory] = next(tables, None)
        return self._enclosing_tables[directory]


def _create_table_error(kind: str, root: str) -> InputError:
    if kind == "Delta":
        return InputError(f"these files belong to the Delta table {root}; name that directory")
    return InputError(
        f"{root} is an Apache {kind} table, whose files can hold deleted rows; "
        "export it as Parquet, or pass an Arrow stream of it in Python"
    )


def _resolve_local_path(pattern: str) -> str:
    if pattern.startswith("file://"):
        from urllib.request import url2pathname

        return url2pathname(urlsplit(pattern).path)
    if pattern == "/dev/stdin" and Path(pattern).is_socket():  # A socket cannot be opened by path.
        return STDIN
    return pattern if os.path.exists(pattern) else os.path.expanduser(pattern)


def _split_path(path: str) -> list[str]:
    return (
        redact_url(path).rstrip("/").split("/")
        if is_url(path)
        else [*Path(os.path.abspath(path)).parts]
    )


def _get_file_key(path: str) -> object:
    """Return a value that is equal for all names of one file, including symlinks and hard links."""
    if path == STDIN or is_url(path):
        return path
    with suppress(OSError):
        if (status := os.stat(path)).st_ino:  # Some network file systems report 0.
            return status.st_dev, status.st_ino
    return os.path.realpath(path)


def _is_output(path: str) -> bool:
    """Return whether `path` is a state, or a table whose first column Tamis added."""
    with suppress(OSError, ValueError):  # Reading the file reports the error.
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(_HEAD_BYTES)
            if head.startswith(PARQUET_MAGIC):
                head = " ".join(read_column_names(path)[:1]).encode()
            return bool(_OUTPUT_START.match(head))
    return False
