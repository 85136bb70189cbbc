"""Plain text and logs: one row to a line, in one column."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import to_arrow
from tamis.io.formats.text import TextChunk
from tamis.io.raw_batch import RawBatch

LINE_COLUMN = "text"
LINE_SEPARATOR = "\n"
"""The `sep` of a batch of lines, by which type hints identify the format."""
PLAIN_TEXT_SUFFIXES = (".txt", ".log")
_ROTATION = r"([.-][-\d]+)?(\.(gz|zst|bz2|xz))?$"
LOG_NAME = re.compile(r"\.log" + _ROTATION, re.IGNORECASE)
PLAIN_TEXT_NAME = re.compile(r"\.(txt|log)" + _ROTATION, re.IGNORECASE)
TABLE_NAME = re.compile(r"\.(csv|tsv|tab|psv)" + _ROTATION, re.IGNORECASE)


def read_lines(chunks: Iterable[TextChunk]) -> Iterator[RawBatch]:
    """Yield a row for each line of the validated `chunks` that is not blank."""
    for chunk in chunks:
        yield _create_batch(chunk.data, chunk.first_line, chunk.is_paused)
        if chunk.withheld:
            batch = _create_batch(chunk.withheld, chunk.first_line + chunk.line_count, False)
            yield replace(batch, is_unterminated=True)


def _create_batch(data: bytes, first_line: int, is_paused: bool) -> RawBatch:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    offsets = np.append(0, ends).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    lines = pc.utf8_rtrim(pa.Array.from_buffers(pa.string(), len(ends), buffers), "\r\n")
    lengths = pc.binary_length(pc.utf8_trim_whitespace(lines))
    indices = np.flatnonzero(np.frombuffer(lengths.buffers()[1] or b"", np.int32, len(lengths)))
    return RawBatch(
        pa.Table.from_arrays([lines.take(to_arrow(indices))], [LINE_COLUMN]),
        sep=LINE_SEPARATOR,
        get_line_numbers=lambda: (indices + first_line).tolist(),
        is_paused=is_paused,
    )
