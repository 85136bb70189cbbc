"""Finding the records of a byte range of a text file without scanning the text before it.

A line starts either outside or inside a quoted cell. The text after it is scanned under both
hypotheses. A record end on which they agree is certain. If they never agree, the hypothesis that
parses further is chosen. Adjacent splits compute the same boundary, and each scans exactly from its
own start, so a wrong choice ends the earlier split inside a quoted cell, which is an error.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.formats.dialect import Dialect
from tamis.io.formats.quoting import find_record_ends
from tamis.io.formats.splits import FileSplit
from tamis.io.formats.streams import read_range_blocks
from tamis.io.formats.text import TextChunk, count_byte, split_at_lines, transcode_blocks

# A split that starts later than this numbers its lines from its own start.
MAX_COUNTED_BYTES = 32 << 20
_OPEN_CELL = b'"\n'


def open_text_split(
    split: FileSplit, context: ReadContext, dialect: Dialect | None = None, body_line: int = 1
) -> tuple[Iterator[TextChunk], int, bool]:
    """Return the chunks of `split`, its first line number, and whether it ends the file.

    Lines before `body_line` belong to no split. Without a `dialect`, each line is a record.
    """
    with open(split.path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        for _ in range(body_line - 1):
            file.readline(limits.MAX_LINE_BYTES)
        body_offset = file.tell()
        start, stop = (
            _find_record_start(file, offset, dialect) if offset > body_offset else body_offset
            for offset in (split.start, size if split.stop is None else split.stop)
        )
    if start > stop:
        raise InputError(
            f"the quotes after byte {split.start:,} are ambiguous; do not split this file"
        )
    first_line = 1
    if start <= MAX_COUNTED_BYTES:
        first_line += sum(
            count_byte(data, b"\n") for data, _ in read_range_blocks(split.path, 0, start)
        )
    else:
        context.byte_offset = start
    blocks = transcode_blocks(read_range_blocks(split.path, start, stop), context)
    return split_at_lines(blocks), first_line, stop >= size


def _find_record_start(file: BinaryIO, offset: int, dialect: Dialect | None) -> int:
    """Return the offset of a record that starts at or after `offset`, or the file size."""
    file.seek(offset - 1)
    if len(file.readline(limits.MAX_LINE_BYTES + 2)) > limits.MAX_LINE_BYTES + 1:
        limit = limits.MAX_LINE_BYTES >> 20
        raise InputError(
            f"the line at byte {offset:,} is longer than {limit} MB; give one row to a line"
        )
    line_start = file.tell()
    if dialect is None or not dialect.has_quotes:
        return line_start
    # No valid record is longer than the window, so a cell that is open here closes within it.
    window = file.read(limits.MAX_LINE_BYTES)
    if b'"' not in window:
        return line_start
    size = len(window)
    if size < limits.MAX_LINE_BYTES and not window.endswith(b"\n"):
        window += b"\n"
    outside = np.append(0, find_record_ends(window, dialect)[0])
    inside = find_record_ends(_OPEN_CELL + window, dialect)[0] - len(_OPEN_CELL)
    if len(common := np.intersect1d(outside, inside, assume_unique=True)):
        return line_start + min(int(common[0]), size)
    is_inside = len(inside) and inside[-1] > outside[-1]
    return line_start + (min(int(inside[0]), size) if is_inside else 0)
