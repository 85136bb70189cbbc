"""Quotes that are literal characters, but that a parser would take to enclose several rows."""

import re
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Ints, jit
from tamis.io.formats.dialect import Dialect
from tamis.io.formats.layout import Layout, count_class_matches

_NEWLINE, _RETURN = b"\n\r"
_SAMPLE_LINES = 20
_MIN_CERTAIN_SEPARATORS = 4
_MIN_CERTAIN_MATCHES = 2


class RowEvidence(Enum):
    """How strongly the lines of one record resemble separate rows."""

    NONE = auto()
    WEAK = auto()
    STRONG = auto()


class SuspectRecord(NamedTuple):
    """A multi-line record whose lines resemble rows, with the offsets of its first and last."""

    offset: int
    last_offset: int
    evidence: RowEvidence


def find_suspect_records(
    data: bytes, ends: Ints, dialect: Dialect, layout: Layout
) -> list[SuspectRecord]:
    """Return the records, among those that end at `ends`, whose lines resemble rows."""
    counts = np.zeros(len(ends), np.int64)
    if layout.width > 1:
        text = np.frombuffer(data, np.uint8)
        _count_enclosed_separators(text, ends, ord(dialect.sep), layout.width - 1, counts)
    min_count = _MIN_CERTAIN_SEPARATORS if dialect.has_multiline_cells else 1
    suspects = []
    for index in np.flatnonzero(counts >= min_count):
        start = int(ends[index - 1]) if index else 0
        evidence = measure_row_evidence(data[start : ends[index]], dialect, layout)
        if evidence != RowEvidence.NONE:
            last_start = data.rindex(b"\n", start, ends[index] - 1) + 1
            suspects.append(SuspectRecord(start, last_start, evidence))
    return suspects


def measure_row_evidence(record: bytes, dialect: Dialect, layout: Layout) -> RowEvidence:
    """Compare the first lines of `record`, each parsed alone, with the rows of `layout`."""
    lines = record.split(b"\n", _SAMPLE_LINES)[:-1]
    texts = (escape_open_quote(line, dialect).decode(errors="replace") for line in lines)
    rows = [cells for text in texts for _, cells in dialect.parse_rows(text)]
    regular_rows = [cells for cells in rows[1:] if len(cells) == layout.width]
    if not regular_rows or len(rows[0]) != layout.width or len(regular_rows) < 0.9 * len(rows[1:]):
        return RowEvidence.NONE
    counts = [count_class_matches(cells, layout.column_classes) for cells in regular_rows]
    matches, mismatches = map(sum, zip(*counts, strict=True))
    if mismatches > matches:
        return RowEvidence.NONE
    separator_count = len(regular_rows) * (layout.width - 1)
    is_strong = matches >= _MIN_CERTAIN_MATCHES or separator_count >= _MIN_CERTAIN_SEPARATORS
    return RowEvidence.STRONG if is_strong else RowEvidence.WEAK


def escape_open_quotes(data: bytes, offsets: list[int], dialect: Dialect) -> bytes:
    """Apply `escape_open_quote` to the lines of `data` that start at the ascending `offsets`."""
    parts, end = [], 0
    for offset in offsets:
        parts.append(data[end:offset])
        end = data.index(b"\n", offset)
        parts.append(escape_open_quote(data[offset:end], dialect))
    return b"".join([*parts, data[end:]])


def escape_open_quote(line: bytes, dialect: Dialect) -> bytes:
    """Return `line` with its unclosed quotes turned into literal characters of their cells."""
    sep = re.escape(dialect.sep).encode()
    closed = rb'"(?:[^"]|"")*"(?= *(?:%b|\r|$))' % sep
    pattern = rb'(?<![^%b]) *(?:%b|("[^%b\r]*))' % (sep, closed, sep)

    def escape_cell(match: re.Match[bytes]) -> bytes:
        return b'"%b"' % match[1].replace(b'"', b'""') if match[1] else match[0]

    return re.sub(pattern, escape_cell, line)


@jit
def _count_enclosed_separators(
    text: NDArray[np.uint8], ends: Ints, separator: int, row_separator_count: int, counts: Ints
) -> None:
    """Count each record's separators after its first line, if most lines have those of a row."""
    start = 0
    for record in range(len(ends)):
        line_count = row_count = separator_count = length = 0
        for byte in text[start : ends[record]]:
            if byte == _NEWLINE:
                row_count += line_count > 0 and separator_count >= row_separator_count
                line_count += length > 0
                separator_count = length = 0
            else:
                separator_count += byte == separator
                length += byte != _RETURN
        if row_count >= 0.9 * (line_count - 1):
            counts[record] = row_count * row_separator_count
        start = ends[record]
