"""Record boundaries in delimited text, whose quoted cells can contain line terminators."""

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Ints, jit
from tamis.io.formats.dialect import Dialect

_NEWLINE, _RETURN, _QUOTE, _SPACE, _BACKSLASH = b'\n\r" \\'


def find_record_ends(data: bytes, dialect: Dialect, start: int = 0) -> tuple[Ints, int]:
    """Return the end offset of each record from `start`, and the line count from `start`.

    The offsets stop before the first record that has an unclosed quote. The GIL is released.
    """
    text = np.frombuffer(data, np.uint8)[start:]
    ends = np.flatnonzero(text == _NEWLINE) + 1
    line_count = len(ends)
    if dialect.has_quotes and data.find(b'"', start) >= 0:
        syntax = ord(dialect.sep), dialect.has_escapes, dialect.is_padded
        ends = ends[: _scan_records(text, *syntax, ends)]
    return ends + start, line_count


def guess_open_record_start(data: bytes) -> int:
    """Return the start of the last line that has an odd number of quotes from there on, or 0.

    If `data` ends inside a quoted cell, this is probably where its record starts.
    """
    end, quote_count = len(data), 0
    while quote_count % 2 == 0 and (quote := data.rfind(b'"', 0, end)) >= 0:
        start = data.rfind(b"\n", 0, quote) + 1
        end, quote_count = start, quote_count + data.count(b'"', start, end)
    return end if quote_count % 2 else 0


@jit
def _scan_records(
    text: NDArray[np.uint8], separator: int, has_escapes: bool, is_padded: bool, ends: Ints
) -> int:
    """Write the record ends to `ends`, which has an entry for each newline. Return their count.

    A quote at the start of a cell opens it. A cell that spans lines must close before a delimiter;
    one that closes on its first line may be followed by anything. All other quotes are literal.
    """
    index = record_count = 0
    while index < len(text):
        byte = text[index]
        index += 1
        if byte == _NEWLINE:
            ends[record_count] = index
            record_count += 1
        elif byte == _QUOTE:
            previous = text[index - 2] if index > 1 else _NEWLINE
            if not (
                previous in (separator, _NEWLINE, _RETURN) or (is_padded and previous == _SPACE)
            ):
                continue
            following = stop = _find_cell_end(text, index, has_escapes, True)
            while following < len(text) and text[following] == _SPACE != separator:
                following += 1
            if following >= len(text) or text[following] not in (separator, _NEWLINE, _RETURN):
                stop = _find_cell_end(text, index, False, False)
            index = stop
    return record_count


@jit
def _find_cell_end(text: NDArray[np.uint8], index: int, has_escapes: bool, can_span: bool) -> int:
    """Return the offset after the closing quote, or the length of `text` if there is none."""
    while index < len(text):
        byte = text[index]
        index += 1
        if byte == _QUOTE:
            if index == len(text) or text[index] != _QUOTE:
                return index
            index += 1
        elif byte == _BACKSLASH and has_escapes:
            index += 1
        elif byte == _NEWLINE and not can_span:
            break
    return len(text)
