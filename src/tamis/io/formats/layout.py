"""Detection of the header, and of the preamble and footer around a table."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import FOOTER_SKIPPED, INVALID_LINE, PREAMBLE_SKIPPED, UNITS_SKIPPED
from tamis.io.formats.dialect import Dialect, Row, get_modal_width
from tamis.io.inference.hints import TypeHints, get_match_key
from tamis.io.inference.literals import classify_cell
from tamis.io.location import Location
from tamis.io.values import is_number

_MAX_PREAMBLE_ROWS = 50
_MAX_FOOTER_LINES = 10
_MIN_TABLE_ROWS = 4
_TOTAL = re.compile(r"(?i)(grand )?(totals?|totale|totaal|sum|summe|gesamt):?")
_REMARK = re.compile(r"(?i)[#*©`]|\(?\d+ rows|(source|note|generated|exported|end of)s?\b")


@dataclass(frozen=True)
class Layout:
    """The header and the dimensions of a table."""

    header: list[str] | None
    width: int
    """The number of cells in a line."""
    column_count: int
    """`width` minus the empty cells that trailing separators produce."""
    first_line: int | None
    """The line number of the first data row, if one has been seen."""
    column_classes: dict[int, str] = field(default_factory=dict)
    """The class of each column that holds numbers or dates, by index."""

    @property
    def names(self) -> list[str]:
        """The header, or empty names if there is none."""
        return self.header or [""] * self.column_count


def detect_layout(rows: list[Row], context: ReadContext) -> Layout:
    """Return the layout of the table that starts with `rows`."""
    options, hints = context.options, context.type_hints
    if hints and context.is_live and _starts_with_fragment(rows, hints):
        context.count_line(INVALID_LINE, rows[0][0], problem="it is a fragment of a row")
        if not (rows := rows[1:]):
            return Layout(None, len(hints.columns), len(hints.columns), None)
    rows = _take_rows_before_change(rows, context.is_live)
    width = get_modal_width(rows)
    limits.check_column_count(width)
    regular_rows = [cells for _, cells in rows if len(cells) == width]
    column_classes = _classify_columns(
        regular_rows[len(regular_rows) // 2 :][-max(3, 2000 // width) :]
    )
    start_index, is_header = _find_first_row(
        rows if options.skip is None else rows[:1], column_classes, regular_rows[-1]
    )
    if hints and options.header is None:
        start_index, is_header = _apply_hints(rows, hints, start_index, is_header, context.is_live)
    if options.header is not None:
        is_header = options.header
        start_index = 0 if len(rows[0][1]) == width and all(rows[0][1][1:]) else start_index
    if _contains_table(rows[:start_index]) and not context.is_live:
        raise create_stacked_error(Location(number=rows[start_index][0]))
    for line, cells in rows[:start_index]:
        context.count_line(PREAMBLE_SKIPPED, line, " ".join(cells).strip())
    (line, header), body = rows[start_index], rows[start_index + is_header :]
    if not is_header:
        known_count = min(len(hints.columns), width) if hints else 0
        column_count = max(_get_filled_width(body, width), known_count)
        return Layout(None, width, column_count, line, column_classes)
    if body[1:] and _is_unit_row(body[0][1], column_classes):
        context.count_line(UNITS_SKIPPED, body[0][0], " ".join(body.pop(0)[1]).strip())
    if header[0].startswith("# ") or (header[0] == "#" and len(header) > width):
        header = [header[0][2:], *header[1:]][len(header) > width :]
    required_width = (
        _get_filled_width([row for row in body if len(row[1]) == width], width) if body else 0
    )
    if required_width == len(header) + 1 and _are_row_names([cells[0] for _, cells in body]):
        header = ["", *header]
    elif required_width > len(header):
        raise InputError(
            f"line {line:,} names {len(header):,} columns, but the rows have {required_width:,}; "
            "quote cells that hold the separator, or give --sep or --skip"
        )
    column_count = max(required_width, _get_filled_width([(line, header)], len(header)))
    header = (header + [""] * column_count)[:column_count]
    first_line = body[0][0] if body else None
    return Layout(header, max(width, column_count), column_count, first_line, column_classes)


def find_header_indices(header: list[str], cells: list[str]) -> list[int | None] | None:
    """Return the index in `cells` of each name of `header`, or None unless most are there."""
    lookup = {get_match_key(cell): index for index, cell in enumerate(cells) if cell.strip()}
    indices = [lookup.get(get_match_key(name)) for name in header]
    return indices if 2 * indices.count(None) < len(indices) > 1 else None


def create_stacked_error(location: Location) -> InputError:
    """Return the error for a second table whose header is at `location`."""
    return InputError(
        f"{location} starts a second table; save each table as its own file, "
        "or give --skip to read only the last one"
    )


def remove_footer(data: bytes, first_line: int, dialect: Dialect, context: ReadContext) -> bytes:
    """Return `data`, the last lines of a multi-column table, without totals and remarks."""
    lines = data.rsplit(b"\n", _MAX_FOOTER_LINES)
    first_line += data.count(b"\n") - len(lines) + 1
    tail = [next(dialect.parse_rows(line.decode()), (0, []))[1] for line in lines[1:]]
    filled = [[cell.strip() for cell in cells if cell.strip()] for cells in tail]
    blank_indices = [index for index, cells in enumerate(filled[:-1]) if not cells]
    end = len(lines)
    for index, cells in reversed(list(enumerate(filled))):
        if lines[index + 1].count(b'"') % 2:
            break
        if not cells:
            continue
        is_single_cell = len(cells) == 1 and tail[index][0].strip()
        is_separated = 0 < len(blank_indices) <= 2 and blank_indices[0] < index and " " in cells[0]
        is_remark = (
            is_single_cell
            and classify_cell(cells[0]) == "word"
            and (is_separated or _REMARK.match(cells[0]))
        )
        is_total = _TOTAL.fullmatch(cells[0]) and data.count(cells[0].encode()) == 1
        if not (is_remark or is_total):
            break
        context.count_line(FOOTER_SKIPPED, first_line + index + 1, cells[0])
        end = index + 1
    return data if end == len(lines) else b"\n".join([*lines[:end], b""])


def _take_rows_before_change(rows: list[Row], is_live: bool) -> list[Row]:
    """Return the rows under a first-row header, up to where the columns of a log change."""
    header = rows[0][1]
    count = next((i for i, (_, cells) in enumerate(rows) if len(cells) != len(header)), len(rows))
    if not 1 < count < len(rows) or len(header) < 2:
        return rows
    first_row, changed_row = rows[count - 1][1], rows[count][1]
    has_values = bool(_classify_columns([first_row]))
    is_widened = (
        is_live and len(changed_row) > len(header) and bool(_classify_columns([changed_row]))
    )
    is_log = (has_values and is_widened) or find_header_indices(header, changed_row)
    return rows[:count] if is_log and not _classify_columns([header]) else rows


def _contains_table(rows: list[Row]) -> bool:
    """Return whether several `rows` have the same three or more cells, unlike key-value lines."""
    widths = Counter(sum(map(bool, cells)) for _, cells in rows if not cells[0].startswith("#"))
    return any(width > 2 and count >= _MIN_TABLE_ROWS for width, count in widths.items())


def _has_known_names(cells: list[str], hints: TypeHints) -> bool:
    """Return whether at least half of `cells`, or of the names in `hints`, are in both."""
    match_count = len(hints.match_columns(cells))
    return match_count > 0 and 2 * match_count >= min(len(cells), len(hints.columns))


def _starts_with_fragment(rows: list[Row], hints: TypeHints) -> bool:
    """Return whether the first row is the end of a line that began in another file."""
    cells = rows[0][1]
    width = get_modal_width(rows[1:]) if rows[1:] else len(hints.columns)
    return len(cells) < min(width, len(hints.columns)) and not _has_known_names(cells, hints)


def _apply_hints(
    rows: list[Row], hints: TypeHints, index: int, is_header: bool, is_live: bool
) -> tuple[int, bool]:
    """Revise the result of `_find_first_row`, which has little evidence in a short file."""
    width = len(hints.columns)
    if is_header and _has_known_names(rows[index][1], hints):
        return index, True
    if _has_known_names(rows[0][1], hints) and len(rows[0][1]) >= get_modal_width(rows):
        return 0, True
    if not is_header or len(rows[index][1]) != width:
        return index, is_header
    column_classes = {
        position: "number" if is_number(column.dtype) else "date"
        for position, column in enumerate(hints.columns)
        if is_number(column.dtype) or pa.types.is_timestamp(column.dtype)
    }
    matches, mismatches = count_class_matches(rows[index][1], column_classes)
    # One word can be an invalid value. Outside a live source, unknown names are refused later.
    is_unnamed = hints.names[0] == "column_0"
    min_mismatches = 2 if is_live or is_unnamed else min(len(column_classes), 1)
    if mismatches >= min_mismatches and not matches:
        return index, True
    return next(i for i, (_, cells) in enumerate(rows) if len(cells) == width), False


def _classify_columns(rows: list[list[str]]) -> dict[int, str]:
    """Return the class of each column that holds numbers or dates, by index."""
    column_classes = {}
    for index, cells in enumerate(zip(*rows, strict=True)):
        counts = Counter(filter(None, map(classify_cell, cells)))
        cell_class = max(("number", "date"), key=lambda kind: counts[kind])
        if counts[cell_class] and counts[cell_class] >= counts["word"]:
            column_classes[index] = cell_class
    return column_classes


def count_class_matches(cells: list[str], column_classes: dict[int, str]) -> tuple[int, int]:
    """Count the cells that have their column's class, and those that have another."""
    matches = [
        cell_class == column_classes[i]
        for i in column_classes
        if i < len(cells) and (cell_class := classify_cell(cells[i]))
    ]
    return sum(matches), len(matches) - sum(matches)


def _find_first_row(
    rows: list[Row], column_classes: dict[int, str], sample: list[str]
) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that is a header."""
    rows = rows[:_MAX_PREAMBLE_ROWS]
    width = _get_filled_width([(0, sample)], len(sample))
    start = 0
    if column_classes and count_class_matches(rows[0][1], column_classes)[1] < len(column_classes):
        # Metadata such as "Rows,2" resembles data, but a blank line and a header follow it.
        for index, ((previous_line, _), (line, cells)) in enumerate(pairwise(rows[:10]), 1):
            if (
                line > previous_line + 1
                and count_class_matches(cells, column_classes)[1] == len(column_classes)
                and all(cells[:width])
            ):
                start = index
                break
    candidates: dict[int, tuple] = {}
    for index, (_, cells) in enumerate(rows[start:], start):
        matches, mismatches = count_class_matches(cells, column_classes)
        is_comment = cells[0].startswith("#")
        name_count = len({cell.strip() for cell in cells} - {""}) + (not cells[0].strip())
        if matches and not mismatches and not is_comment and 2 * len(cells) > width:
            if (
                candidates
                or 2 * matches >= len(column_classes)
                or len(cells) == len(sample) == name_count
            ):
                break
        elif 2 * name_count > width or (mismatches > 1 and not is_comment):
            is_separated = index + 1 < len(rows) and rows[index + 1][0] > rows[index][0] + 1
            is_within_width = not any(map(str.strip, cells[len(sample) :]))
            score = (
                mismatches > 0,
                is_within_width or is_comment,
                min(name_count, width),
                mismatches,
                not is_comment,
                not is_separated,
            )
            # In a table of only labels, the header is identified by its position.
            candidates[index] = (
                score if column_classes else (not is_comment, len(cells) >= width, is_within_width)
            )
    else:
        index = 0
    if candidates:
        return max(candidates, key=candidates.__getitem__), True
    cells = rows[index][1]
    return index, not count_class_matches(cells, column_classes)[0] or _is_numeric_header(
        cells, sample
    )


def _is_numeric_header(cells: list[str], sample: list[str]) -> bool:
    """Return whether numbers name the columns: years, or 0, 1, 2 as pandas writes them."""
    numbers = [cell for cell in cells if classify_cell(cell) == "number"]
    if len(numbers) < 2 or cells == sample:
        return False
    if numbers == list(map(str, range(len(numbers)))):
        return len(numbers) > 2 or "." in sample[-1]
    is_year = re.compile(r"(19|20)\d\d").fullmatch
    return (
        all(map(is_year, numbers)) and len(set(numbers)) == len(numbers) and not is_year(sample[-1])
    )


def _is_unit_row(cells: list[str], column_classes: dict[int, str]) -> bool:
    matches, mismatches = count_class_matches(cells, column_classes)
    only_above_values = not any(
        cell.strip() for j, cell in enumerate(cells) if j not in column_classes
    )
    return not matches and (
        mismatches > 1 or (only_above_values and len(column_classes) < len(cells))
    )


def _are_row_names(cells: list[str]) -> bool:
    """Return whether an unnamed first column holds the row names that R writes."""
    is_sequential = cells == list(map(str, range(1, len(cells) + 1)))
    return is_sequential or (
        len(set(cells)) == len(cells) and "number" not in map(classify_cell, cells)
    )


def _get_filled_width(rows: list[Row], width: int) -> int:
    """Return `width` minus the trailing columns that are empty in all `rows`."""
    while width > 1 and not any("".join(cells[width - 1 : width]).strip() for _, cells in rows):
        width -= 1
    return width
