"""Detection of a second table below the first, which makes a file ambiguous."""

import re
from itertools import islice

from tamis.io.context import ReadContext
from tamis.io.formats.dialect import Dialect
from tamis.io.formats.layout import Layout, create_stacked_error, find_header_indices
from tamis.io.formats.quoting import find_record_ends
from tamis.io.formats.text import TextChunk
from tamis.io.inference.literals import classify_cell
from tamis.io.location import Location

_MAX_GAPS = 50  # In a chunk that has more, blank lines separate rows and not tables.
_WINDOW_BYTES = 1 << 14
_MAX_TITLE_ROWS = 3


def check_single_table(
    chunk: TextChunk, dialect: Dialect, layout: Layout, context: ReadContext
) -> None:
    """Raise if a blank line in `chunk` is followed by another header and its rows."""
    pattern = rb"\n(?:[%b \r]*\n)+" % re.escape(dialect.sep).encode()
    offsets = [gap.end() for gap in islice(re.finditer(pattern, chunk.data), _MAX_GAPS)]
    if not 0 < len(offsets) < _MAX_GAPS:
        return
    ends, _ = find_record_ends(chunk.data, dialect)
    for offset in offsets:
        text = chunk.data[offset : offset + _WINDOW_BYTES].decode(errors="replace")
        rows = islice(dialect.parse_rows(text, 0), _MAX_TITLE_ROWS + 3)
        wide_rows = [row for row in rows if sum(map(bool, row[1])) > 1]
        if (
            offset in ends
            and wide_rows[2:]
            and _starts_table(wide_rows[0][1], wide_rows[1][1], layout)
        ):
            number = chunk.first_line + chunk.data.count(b"\n", 0, offset) + wide_rows[0][0]
            raise create_stacked_error(Location(number=number, byte_offset=context.byte_offset))


def _starts_table(cells: list[str], next_cells: list[str], layout: Layout) -> bool:
    """Return whether `cells` are new names, above or below values that are not words."""
    names = [cell for cell in cells if cell.strip()]
    if len(set(names)) < len(names) or any(classify_cell(name) != "word" for name in names):
        return False
    if layout.header and find_header_indices(layout.header, cells):
        return False
    return any(
        name.strip()
        and (index in layout.column_classes or classify_cell(cell) in ("number", "date"))
        for index, (name, cell) in enumerate(zip(cells, next_cells, strict=False))
    )
