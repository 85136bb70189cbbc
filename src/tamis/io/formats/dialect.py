"""Detection of the separator and the quoting style.

The sniffers of DuckDB and of the csv module both mistake decimal commas for separators and fail on
a ragged row, so each separator is tried on the first lines and the most regular table is chosen.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from tamis.io import limits
from tamis.io.inference.literals import is_numeric_cell

ONE_COLUMN = "\x1f"
HEAD_ROWS = 200
# Group 1 is empty for a cell that opens a quote and does not close it before a delimiter.
_TAB_QUOTED_CELL = re.compile(r'(?<![^\t\n])"([^"]*(?:""[^"]*)*(?:"(?=[\t\r\n])|\Z))?')

Row = tuple[int, list[str]]
"""The number of a row's first line, and its cells."""


@dataclass(frozen=True)
class Dialect:
    """A separator and a quoting style."""

    sep: str
    has_quotes: bool = True
    has_escapes: bool = False
    is_padded: bool = False
    """Whether spaces come between a separator and a quote."""
    has_multiline_cells: bool = False
    """Whether quoted cells often span lines."""

    def parse_rows(self, text: str, first_line: int = 1) -> Iterator[Row]:
        """Yield the rows of `text` that are not blank."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        next_line = first_line

        def iterate_lines() -> Iterator[str]:
            nonlocal next_line
            for line in io.StringIO(text, newline=""):
                next_line += line.endswith("\n")
                yield line.strip() + "\n" if self.sep == " " else line

        reader = csv.reader(
            iterate_lines(),
            delimiter=self.sep,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            escapechar="\\" if self.has_escapes else None,
            skipinitialspace=self.is_padded or self.sep == " ",
        )
        for cells in reader:
            if any(map(str.strip, cells)):
                yield first_line, cells
            first_line = next_line


def detect_dialect(head: str, sep: str | None) -> Dialect:
    """Return the dialect of a file that starts with `head`."""
    dialect = _detect_quoting(head, sep or _detect_separator(head))
    if dialect.sep == "\t":  # Many programs write tabs and leave quotes as they are.
        quoted = _TAB_QUOTED_CELL.findall(head)
        return replace(dialect, has_quotes=all(quoted))
    return dialect


def get_modal_width(rows: list[Row]) -> int:
    """Return the most common cell count. A tie goes to the count that occurs last."""
    widths = [len(cells) for _, cells in reversed(rows) if not cells[0].startswith("#")]
    return Counter(widths or [len(rows[0][1])]).most_common(1)[0][0]


def _detect_quoting(head: str, sep: str) -> Dialect:
    escaped_sep = re.escape(sep)
    has_escapes = re.search(rf'\\"[^"{escaped_sep}\r\n]', head) and not re.search(
        r'\\""[^\r\n]', head
    )
    is_padded = re.search(rf'{escaped_sep} +"', head) and not re.search(rf'{escaped_sep}"', head)
    return Dialect(sep, has_escapes=bool(has_escapes), is_padded=bool(is_padded))


def _detect_separator(head: str) -> str:
    tables = {
        sep: list(islice(_detect_quoting(head, sep).parse_rows(head), HEAD_ROWS))
        for sep in "\t;|, "
        if sep in head
    }
    tables = {sep: rows for sep, rows in tables.items() if rows and get_modal_width(rows) > 1}
    space_separated = tables.pop(" ", None)
    name, *later_lines = head.strip().splitlines()[:HEAD_ROWS] or [""]
    if (
        later_lines
        and all(map(is_numeric_cell, filter(None, later_lines)))
        and not re.search(r"[, ]", name)
    ):
        return ONE_COLUMN  # Its commas and spaces are inside numbers.
    if tables:
        return max(tables, key=lambda sep: _score_regularity(tables[sep]))
    if space_separated and 2 * sum(map(is_numeric_cell, space_separated[-1][1])) >= len(
        space_separated[-1][1]
    ):
        return " "
    # A header with separators above rows that are mostly short is still a table.
    return next(
        (
            sep
            for sep in "\t;|,"
            if sum(sep in line for line in [name, *later_lines]) > 1 and sep in name
        ),
        ONE_COLUMN,
    )


def _score_regularity(rows: list[Row]) -> float:
    """Score equal row widths, and the absence of other separators in the cells and header."""
    width = get_modal_width(rows)
    regular_rows = [cells for _, cells in rows if len(cells) == width]
    header = next(
        (a for (_, a), (_, b) in pairwise(rows) if len(a) == len(b) == width), regular_rows[0]
    )
    is_header_clean = all(
        is_numeric_cell(cell) or not re.search(r"[\t;|,]", cell) for cell in header
    )
    cells = [cell for row in regular_rows[:20] for cell in row]
    clean_fraction = sum(not re.search(r'[\t;|"]', cell) for cell in cells) / len(cells)
    return len(regular_rows) / len(rows) + clean_fraction / 2 + is_header_clean / 2
