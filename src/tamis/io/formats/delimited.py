"""CSV, TSV and similar formats.

Once the types are known, pool tasks parse each chunk directly to typed columns. A chunk that they
reject is parsed in order: as strings by Arrow or, if it has irregular rows, by the csv module.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice

from tamis.compute import get_thread_count, map_ordered
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.formats.dialect import HEAD_ROWS, ONE_COLUMN, Dialect, detect_dialect
from tamis.io.formats.irregular import IrregularParser
from tamis.io.formats.layout import detect_layout, remove_footer
from tamis.io.formats.line_detection import is_plain_text
from tamis.io.formats.lines import read_lines
from tamis.io.formats.quoting import find_record_ends
from tamis.io.formats.record_chunks import align_by_quote_parity, split_at_records
from tamis.io.formats.regular import RegularParser
from tamis.io.formats.splits import FileSplit
from tamis.io.formats.stacked import check_single_table
from tamis.io.formats.text import TextChunk, validate_chunks
from tamis.io.formats.text_splits import open_text_split
from tamis.io.inference.conversion import ConversionPlan
from tamis.io.options import LINES
from tamis.io.raw_batch import RawBatch

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_MAX_STRAY_RECORDS = 5  # More multi-line records in the head are taken to be intended.
_PARSER_COLUMN_BYTES = 5000  # What Arrow's parser allocates for each column, as measured.


def read_delimited(
    chunks: Iterator[TextChunk], context: ReadContext, split: FileSplit | None = None
) -> Iterator[RawBatch]:
    """Yield the rows of the file whose text is `chunks`, or only those of a partial `split`."""
    start, sep = _read_start(validate_chunks(chunks, context), context)
    head = _decode_head(start.data)
    dialect = detect_dialect(head, ONE_COLUMN if sep == LINES else sep)
    if not head.strip() and sep != LINES:
        return
    is_declared = sep not in (None, LINES)
    context.is_plain_text = not is_declared and is_plain_text(head, dialect, context)
    if context.is_plain_text:
        yield from read_lines(_select_line_chunks(start, chunks, context, split))
        return
    if context.may_grow and start.is_last:  # The text can end inside a quoted cell.
        head = _decode_head(start.data[: find_record_ends(start.data, dialect)[0].max(initial=0)])
        dialect = detect_dialect(head, sep)
    if not (rows := list(islice(dialect.parse_rows(head, start.first_line), HEAD_ROWS))):
        return
    layout = detect_layout(rows, context)
    has_multiline_cells = sum("\n" in "".join(cells) for _, cells in rows) > _MAX_STRAY_RECORDS
    del rows  # In a wide table they are large, and this generator is long-lived.
    ends, line_count = find_record_ends(start.data, dialect)
    dialect = replace(dialect, has_multiline_cells=has_multiline_cells)
    parser, irregular_parser = RegularParser(dialect, layout), IrregularParser(dialect, layout)
    body_line = layout.first_line or start.first_line + head.count("\n")
    if split is None:
        first_chunks, next_line, ends_file = [start], start.first_line + start.line_count, True
    else:
        chunks, next_line, ends_file = open_text_split(split, context, dialect, body_line)
        first_chunks, body_line = [], 0
    chunks = _coalesce_chunks(chunks, layout.width)
    if len(ends) < line_count:
        is_quote_open = split is None and ends.max(initial=0) < len(start.data)
        chunks = align_by_quote_parity(chunks, is_quote_open)
    chunks = _parse_ahead(chunks, parser, context)
    chunks = chain(first_chunks, validate_chunks(chunks, context, next_line))
    chunks = (chunk.skip_to_line(body_line) for chunk in chunks)
    has_footer = ends_file and layout.column_count > 1 and not context.keep_footer
    for chunk in split_at_records(chunks, dialect, layout, context, ends_file):
        if chunk.is_last and has_footer:
            chunk = _remove_footer(chunk, dialect, context)
        if not (chunk.parsed or context.is_live):
            check_single_table(chunk, dialect, layout, context)
        yield _create_batch(chunk, parser, irregular_parser, context)
        if chunk.withheld:
            yield from _parse_withheld(
                chunk, parser, irregular_parser, context.copy_silenced(), has_footer
            )


def _select_line_chunks(
    start: TextChunk, chunks: Iterator[TextChunk], context: ReadContext, split: FileSplit | None
) -> Iterator[TextChunk]:
    """Return the validated chunks of `split`, or else `start` and the `chunks` after it."""
    if split is None:
        return chain([start], validate_chunks(chunks, context, start.first_line + start.line_count))
    body_line = (context.options.skip or 0) + 1
    chunks, first_line, _ = open_text_split(split, context, body_line=body_line)
    return validate_chunks(chunks, context, first_line)


def _remove_footer(chunk: TextChunk, dialect: Dialect, context: ReadContext) -> TextChunk:
    data = remove_footer(b"\n" + chunk.data, chunk.first_line - 1, dialect, context)[1:]
    if len(data) == len(chunk.data):
        return chunk
    return replace(chunk, data=data, line_count=data.count(b"\n"), parsed=None)


def _parse_withheld(
    chunk: TextChunk,
    parser: RegularParser,
    irregular_parser: IrregularParser,
    context: ReadContext,
    has_footer: bool,
) -> Iterator[RawBatch]:
    """Yield the unterminated record after `chunk`, unless it ends inside a quoted cell."""
    ends, line_count = find_record_ends(chunk.withheld, parser.dialect)
    if ends.max(initial=0) == len(chunk.withheld):
        first_line = chunk.first_line + chunk.line_count
        record = TextChunk(chunk.withheld, first_line=first_line, line_count=line_count)
        record = _remove_footer(record, parser.dialect, context) if has_footer else record
        batch = _create_batch(record, parser, irregular_parser, context)
        yield replace(batch, is_unterminated=True)


def _read_start(chunks: Iterator[TextChunk], context: ReadContext) -> tuple[TextChunk, str | None]:
    """Return enough lines to detect the layout, and the separator if it is declared."""
    start, sep, skip = next(chunks), context.options.sep, context.options.skip or 0
    if declared := re.match(rb'"?sep=([ -~\t])"?\r?\n', start.data):
        sep, skip = sep or declared[1].decode(), skip or 1
    while not (start := start.skip_to_line(skip + 1)).is_last:
        if not start.data.strip():
            start = next(chunks)
        elif start.line_count < _HEAD_LINES and not start.is_paused:
            start = start.append(next(chunks))
        else:
            break
    return start, sep


def _decode_head(data: bytes) -> str:
    end = 0
    for _ in range(_HEAD_LINES):
        end = data.find(b"\n", end) + 1 or end
    return data[: max(end, data.rfind(b"\n", 0, _HEAD_BYTES) + 1)].decode()


def _coalesce_chunks(chunks: Iterator[TextChunk], column_count: int) -> Iterator[TextChunk]:
    """Join the chunks of a wide table, since each chunk has a fixed cost for each column."""
    min_bytes = limits.get_batch_bytes(column_count) - limits.BATCH_BYTES
    parts: list[bytes] = []
    for chunk in chunks:
        if chunk.is_overlong and parts:
            yield TextChunk(b"".join(parts))
            parts = []
        parts.append(chunk.data)
        if chunk.is_paused or chunk.is_last or sum(map(len, parts)) >= min_bytes:
            data, parts = b"".join(parts), []
            yield replace(chunk, data=data)


def _parse_ahead(
    chunks: Iterator[TextChunk], parser: RegularParser, context: ReadContext
) -> Iterator[TextChunk]:
    """Yield `chunks`, with `parsed` set on those that the current plan converts."""

    def parse_chunk(task: tuple[TextChunk, ConversionPlan | None]) -> TextChunk:
        chunk, plan = task
        return replace(chunk, parsed=parser.parse_values(chunk.data, plan)) if plan else chunk

    def take_available(first: TextChunk) -> Iterator[tuple[TextChunk, ConversionPlan | None]]:
        """Stop at a pause, so that finished chunks never wait for more input."""
        for chunk in chain([first], chunks):
            yield chunk, context.plan
            if chunk.is_paused:
                return

    width = parser.layout.width
    task_bytes = 2 * limits.get_batch_bytes(width) + _PARSER_COLUMN_BYTES * width
    max_pending = min(get_thread_count() + 1, limits.MAX_PENDING_BYTES // task_bytes)
    for chunk in chunks:
        if context.plan is None or chunk.is_paused or max_pending < 2:
            yield parse_chunk((chunk, context.plan))
        else:
            yield from map_ordered(parse_chunk, take_available(chunk), max_pending)


def _create_batch(
    chunk: TextChunk, parser: RegularParser, irregular_parser: IrregularParser, context: ReadContext
) -> RawBatch:
    dialect, layout = parser.dialect, parser.layout
    create = partial(
        RawBatch,
        is_text=True,
        sep=dialect.sep,
        is_paused=chunk.is_paused,
        has_header=layout.header is not None,
    )
    if (parsed := chunk.parsed or parser.parse_strings(chunk.data)) is None:
        cells, line_numbers, surplus_counts = irregular_parser.parse_rows(chunk, context)
        return create(cells, get_line_numbers=line_numbers.copy, surplus_cell_counts=surplus_counts)
    row_count = len(parsed.table)

    @cache
    def get_line_numbers() -> Sequence[int]:
        if row_count == chunk.line_count:
            return range(chunk.first_line, chunk.first_line + row_count)
        return [line for line, _ in dialect.parse_rows(chunk.data.decode(), chunk.first_line)]

    return create(
        parsed.table, get_line_numbers=get_line_numbers, records=parsed.records, plan=parsed.plan
    )
