"""Listing local directories and globs, and selecting the tables among the files."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.formatting import get_natural_sort_key
from tamis.io.raw_batch import RawBatch

STDIN = "-"

_OTHER_FILES_SKIPPED = DiagnosticType(
    "other_files_skipped", "Skipped {names:list}: the columns are not those of {reference}."
)
# From the names that certainly denote a table to those that least often do.
_NAME_RANKS = [
    re.compile(pattern + r"(\.(gz|zst|bz2|xz))?$", re.IGNORECASE)
    for pattern in (
        r"\.(csv|tsv|tab|parquet|pq|arrows?|feather|jsonl|ndjson|xlsx|xls|ods|npy|zip)",
        r"\.(txt|dat|data|json|gz|zst|bz2|xz)",
        r"(\.(log|psv|db|sqlite3?|duckdb|\d+)|\.(csv|tsv|log|jsonl?)-[-\d]+|(^|[/\\])[^./\\]*\d)",
    )
]
_DOCUMENT_NAME = re.compile(
    r"(read_?me|notes?|licen[cs]e|copying|changelog|changes|authors)(\.(txt|md|rst))?|.*\.(md|rst)",
    re.IGNORECASE,
)


def list_directory(root: str) -> list[str]:
    """Return the relative paths of the files below `root`."""
    return [
        os.path.normpath(os.path.join(relative, name))
        for directory, names in _walk_directories(root)
        for relative in [os.path.relpath(directory, root)]
        for name in names
        if os.path.isfile(os.path.join(directory, name))
    ]


def match_glob(pattern: str) -> list[str]:
    """Return the paths that match, in natural order. `**` enters each directory once."""
    if not (recursion := re.search(r"(?<![^/\\])\*\*(?:[/\\]|$)", pattern)):
        return sorted(glob.glob(pattern), key=get_natural_sort_key)
    head, tail = pattern[: recursion.start()], pattern[recursion.end() :] or "*"
    matches = [
        os.path.normpath(match)
        for root in glob.glob(head or os.curdir)
        for directory, _ in _walk_directories(root)
        if not any(part.startswith(".") for part in Path(directory).relative_to(root).parts)
        for match in match_glob(os.path.join(glob.escape(directory), tail))
    ]
    return sorted(matches, key=get_natural_sort_key)


def is_ancillary(name: str) -> bool:
    """Return whether the relative path `name` is hidden, a marker such as _SUCCESS, or a README."""
    parts = Path(name).parts
    is_hidden = any(p.startswith((".", "~$")) or (p[0] == "_" and "=" not in p) for p in parts)
    return is_hidden or bool(parts and _DOCUMENT_NAME.fullmatch(parts[-1]))


def select_table_files(
    names: Iterable[str],
    read_first_batch: Callable[[str], RawBatch | None],
    report: Callable[[Diagnostic], None],
) -> list[str]:
    """Return the tables among the files of a directory or archive, in natural order.

    Files whose names most clearly denote tables are all selected. Another file is selected if it
    has the columns of the first of them.
    """
    ranks = {name: _get_name_rank(name) for name in names if not is_ancillary(name)}
    ordered = sorted(
        (name for name, rank in ranks.items() if rank < len(_NAME_RANKS)),
        key=lambda name: (ranks[name], get_natural_sort_key(name)),
    )
    selected = next((list(group) for _, group in groupby(ordered, ranks.get)), [])
    if others := ordered[len(selected) :]:
        reference = next(filter(None, map(read_first_batch, selected)), None)
        skipped = {name for name in others if not _share_columns(read_first_batch(name), reference)}
        if skipped:
            report(_OTHER_FILES_SKIPPED(names=sorted(skipped), reference=selected[0]))
        selected += [name for name in others if name not in skipped]
    return sorted(selected, key=get_natural_sort_key)


def _get_name_rank(name: str) -> int:
    ranks = (rank for rank, pattern in enumerate(_NAME_RANKS) if pattern.search(name))
    return next(ranks, len(_NAME_RANKS))


def _share_columns(batch: RawBatch | None, reference: RawBatch | None) -> bool:
    if batch is None or reference is None:
        return batch is not None
    names, reference_names = (
        {name.casefold() for name in each.cells.column_names} for each in (batch, reference)
    )
    if not (batch.has_header and reference.has_header):
        return batch.cells.num_columns == reference.cells.num_columns
    return 2 * len(names & reference_names) > len(names)


def _walk_directories(root: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each directory once with its file names, preferring its own path to a symlink."""
    visited, roots = set(), [root]
    for top in roots:
        for directory, children, names in os.walk(top, onerror=_raise_unless_hidden):
            if (real_path := os.path.realpath(directory)) in visited:
                children.clear()
                continue
            visited.add(real_path)
            children[:] = sorted(c for c in children if not c.startswith(".") or c == ".hoodie")
            paths = [os.path.join(directory, child) for child in children]
            # A symlink to an ancestor would add everything beside `root`.
            roots += [
                path
                for path in filter(os.path.islink, paths)
                if not Path(root).resolve().is_relative_to(Path(path).resolve())
            ]
            yield directory, names


def _raise_unless_hidden(error: OSError) -> None:
    name = os.path.basename(error.filename)
    if isinstance(error, PermissionError) and not is_ancillary(name) and name != "lost+found":
        raise error
