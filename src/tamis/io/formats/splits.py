"""Planning the splits of a file from its size, its first bytes and its metadata."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tamis.io.remote import RemoteFile, is_url

NPY_MAGIC, PARQUET_MAGIC = b"\x93NUMPY", b"PAR1\x15"
SQLITE_MAGIC = b"SQLite format 3\0"
DATABASE_MAGIC = re.compile(SQLITE_MAGIC + rb"|.{8}DUCK..\0\0", re.DOTALL)
_MIN_TEXT_BYTES = 1 << 16  # Keeps a footer in one split.
_COMMENT_LINE = re.compile(rb"\s*(?:#|//|```)[^\n]*")
_BINARY = re.compile(rb"[\0-\x08]")  # Also matches compressed data and UTF-16.
_MULTILINE_JSON = re.compile(rb"\[|\{[^\n]*(?<![}\r])\r?\n")

Partition = tuple[tuple[str, pa.Array], ...]
"""The name of each partition column, and an array of its one value."""


@dataclass(frozen=True)
class FileSplit:
    """A range of the row groups of a Parquet file, the rows of a .npy file or the bytes of text.

    A byte range is nominal: its reader moves both ends forward to record boundaries. In a Delta
    table, the range is one of data files.
    """

    path: str
    start: int = 0
    stop: int | None = None
    first_row: int = 0
    """The number of earlier rows, for a format that has no lines."""
    size_bytes: int = 0
    partition: Partition = ()
    delta_version: int | None = None
    """The version that every pass reads, if `path` is a Delta table."""

    @property
    def is_partial(self) -> bool:
        """Whether the split is less than the whole file."""
        return bool(self.start) or self.stop is not None


def plan_splits(path: str, target_bytes: int, remote_size: int = 0) -> list[FileSplit]:
    """Return splits of about `target_bytes`, or one for a format that cannot be split."""
    size = remote_size if is_url(path) else os.path.getsize(path)
    find_starts = _find_remote_starts if is_url(path) else _find_split_starts
    starts = find_starts(path, size, target_bytes) if size > target_bytes else []
    bounds = [(0, 0, 0), *starts, (None, 0, size)]
    return [
        FileSplit(path, start or 0, stop, first_row, end_offset - offset)
        for (start, first_row, offset), (stop, _, end_offset) in pairwise(bounds)
    ]


def is_database(path: str) -> bool:
    """Return whether `path` is a local SQLite or DuckDB file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:  # Reading the file reports the error.
            return bool(DATABASE_MAGIC.match(file.read(len(SQLITE_MAGIC))))
    return False


def skip_comments(data: bytes) -> int:
    """Return the offset of the first byte that is neither white space nor in a comment line."""
    offset = 0
    while comment := _COMMENT_LINE.match(data, offset):
        offset = comment.end()
    return len(data) - len(data[offset:].lstrip())


def _find_split_starts(path: str, size: int, target_bytes: int) -> list[tuple[int, int, int]]:
    """Return `start`, `first_row` and the approximate byte offset of each split but the first."""
    with open(path, "rb") as file:
        head = file.read(_MIN_TEXT_BYTES).removeprefix(b"\xef\xbb\xbf")
    if head.startswith(PARQUET_MAGIC):
        return _find_row_group_starts(path, size, target_bytes)
    if head.startswith(NPY_MAGIC):
        row_count = len(np.load(path, mmap_mode="r"))
        step = max(row_count * target_bytes // size, 1)
        return [(row, row, size * row // row_count) for row in range(step, row_count, step)]
    has_return_endings = head.count(b"\r") > 3 * head.count(b"\n")
    is_document = bool(_MULTILINE_JSON.match(head, skip_comments(head)))
    # A JSON object whose first line is longer than the head may be the only one.
    is_document = is_document or (head.lstrip().startswith(b"{") and b"\n" not in head.lstrip())
    if has_return_endings or is_document or _BINARY.search(head):
        return []
    step = max(target_bytes, _MIN_TEXT_BYTES)
    return [(offset, 0, offset) for offset in range(step, size - _MIN_TEXT_BYTES + 1, step)]


def _find_remote_starts(url: str, size: int, target_bytes: int) -> list[tuple[int, int, int]]:
    with RemoteFile(url, random_access=True) as file:
        is_parquet = file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC
        return _find_row_group_starts(file, size, target_bytes) if is_parquet else []


def _find_row_group_starts(file: Any, size: int, target_bytes: int) -> list[tuple[int, int, int]]:
    from pyarrow import parquet

    metadata = parquet.read_metadata(file)
    starts, byte_count, row_count = [], 0, 0
    for index in range(metadata.num_row_groups):
        if byte_count >= target_bytes:
            starts.append((index, row_count, size * row_count // max(metadata.num_rows, 1)))
            byte_count = 0
        byte_count += metadata.row_group(index).total_byte_size
        row_count += metadata.row_group(index).num_rows
    return starts
