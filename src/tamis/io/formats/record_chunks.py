"""From chunks of complete lines to chunks of complete records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import QUOTE_TAKEN_LITERALLY, ROWS_IN_QUOTED_CELL
from tamis.io.formats.dialect import Dialect
from tamis.io.formats.layout import Layout
from tamis.io.formats.quoting import find_record_ends, guess_open_record_start
from tamis.io.formats.stray_quotes import (
    RowEvidence,
    escape_open_quotes,
    find_suspect_records,
    measure_row_evidence,
)
from tamis.io.formats.text import TextChunk, count_byte


def align_by_quote_parity(chunks: Iterator[TextChunk], is_quote_open: bool) -> Iterator[TextChunk]:
    """Move each chunk's end to a probable record end, in a file that has multi-line cells.

    Only speed depends on the guess: a chunk that does not hold whole records is parsed in order.
    """
    remainder = b""
    for chunk in chunks:
        if chunk.is_overlong:
            yield from (TextChunk(remainder), chunk)
            remainder = b""
            continue
        data, remainder = remainder + chunk.data, b""
        is_quote_open ^= count_byte(data, b'"') % 2 == 1
        can_cut = is_quote_open and not (chunk.is_paused or chunk.is_last)
        if can_cut and (end := guess_open_record_start(data)):
            data, remainder, is_quote_open = data[:end], data[end:], False
        yield replace(chunk, data=data)


def split_at_records(
    chunks: Iterable[TextChunk],
    dialect: Dialect,
    layout: Layout,
    context: ReadContext,
    ends_file: bool,
) -> Iterator[TextChunk]:
    """Move the chunk boundaries so that none is inside a quoted cell."""
    remainder = None
    for chunk in chunks:
        chunk, remainder = remainder.append(chunk) if remainder else chunk, None
        if chunk.parsed or not dialect.has_quotes or b'"' not in chunk.data:
            yield chunk
            continue
        data, end = _resolve_quotes(chunk, dialect, layout, context, ends_file)
        line_count = chunk.line_count - (remaining_count := data.count(b"\n", end))
        if remaining_count and chunk.is_last:
            chunk = replace(chunk, withheld=chunk.withheld and data[end:] + chunk.withheld)
        elif remaining_count:
            first_line = chunk.first_line + line_count
            remainder = TextChunk(data[end:], first_line=first_line, line_count=remaining_count)
        yield replace(chunk, data=data[:end], line_count=line_count)


def _resolve_quotes(
    chunk: TextChunk, dialect: Dialect, layout: Layout, context: ReadContext, ends_file: bool
) -> tuple[bytes, int]:
    """Return the text with its stray quotes escaped, and the end of its last complete record."""
    data = chunk.data

    def get_line_number(offset: int) -> int:
        return chunk.first_line + data.count(b"\n", 0, offset)

    while True:
        ends, line_count = find_record_ends(data, dialect)
        end = int(ends.max(initial=0))
        suspects = (
            find_suspect_records(data, ends, dialect, layout) if len(ends) < line_count else []
        )
        strays = [record for record in suspects if record.evidence == RowEvidence.STRONG]
        offsets = [offset for record in strays for offset in (record.offset, record.last_offset)]
        if not offsets and end < len(data):
            evidence = measure_row_evidence(data[end:], dialect, layout)
            # Text that can continue cannot wait for a closing quote while complete rows follow.
            is_unclosed = (
                (chunk.is_last and not (context.may_grow and ends_file))
                or len(data) - end > limits.MAX_LINE_BYTES
                or (context.is_live and evidence != RowEvidence.NONE)
                or (chunk.is_last and evidence == RowEvidence.STRONG)
            )
            is_last_line = line_count == len(ends) + 1 and ends_file
            if (
                is_unclosed
                and dialect.sep == "\t"
                and (is_last_line or evidence != RowEvidence.NONE)
            ):
                offsets = [end]  # Many programs write tabs and leave quotes as they are.
            elif is_unclosed:
                _reject_open_quote(get_line_number(end), context, chunk.is_last and not ends_file)
                data = data[:end] + data[data.index(b"\n", end) :]
                continue
        if not offsets:
            if suspects:
                number = get_line_number(suspects[0].offset)
                context.count_line(ROWS_IN_QUOTED_CELL, number, count=len(suspects))
            return data, end
        number = get_line_number(offsets[0])
        if (escaped := escape_open_quotes(data, offsets, dialect)) == data:
            _reject_open_quote(number, context, False)
            escaped = data[: offsets[0]] + data[data.index(b"\n", offsets[0]) :]
        else:
            context.count_line(QUOTE_TAKEN_LITERALLY, number, count=len(strays) or 1)
        data = escaped


def _reject_open_quote(line_number: int, context: ReadContext, ends_split: bool) -> None:
    remedy = "close or remove it"
    if ends_split:
        remedy += ", or read the file without splitting it if the cell continues"
    context.reject_line(line_number, "a quote is opened and not closed", remedy)
