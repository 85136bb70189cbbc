"""Deciding whether text is a delimited table, or sentences or log messages on separate lines.

Separators prove little, since prose has commas and logs have a fixed layout. Text is a table if it
has a header, quoted cells or a column of numbers, or if none of its cells is free text.
"""

import re
from itertools import islice
from statistics import median_high

from tamis.io.context import ReadContext
from tamis.io.formats.dialect import HEAD_ROWS, ONE_COLUMN, Dialect, get_modal_width
from tamis.io.formats.lines import (
    LINE_COLUMN,
    LINE_SEPARATOR,
    LOG_NAME,
    PLAIN_TEXT_NAME,
    TABLE_NAME,
)
from tamis.io.inference.literals import classify_cell
from tamis.io.options import LINES

_MIN_FREE_TEXT_WORDS = 3  # Labels such as "New York" and "Ann Lee" have up to two.
_MAX_NAME_WORDS = 4
_MAX_COLUMNS = 100  # Bounds the time that a wide table takes.
_MIN_REGULAR_FRACTION = 0.8  # Allows for a preamble, a footer and some ragged rows.
_WORD = re.compile(r"[^\W\d_]{2,}")
# Scripts without spaces have about two characters in a word.
_TOKEN = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{2,3}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
_CLOCK = re.compile(r"\d:\d\d:\d")
_SENTENCE_END = re.compile(r"\w{4}[.!:]$|[\u3002\uff01]$")
_IDENTIFIER = re.compile(r"[^\W\d]\w*")


def is_plain_text(head: str, dialect: Dialect, context: ReadContext) -> bool:
    """Return whether the text that starts with `head` has one row to a line."""
    options, hints = context.options, context.type_hints
    if options.sep is not None:
        return options.sep == LINES
    has_table_option = options.header is not None or options.decimal or options.date_format
    if has_table_option or TABLE_NAME.search(context.path):
        return False
    if context.is_plain_text is not None:
        return context.is_plain_text
    if hints and hints.separator == LINE_SEPARATOR:
        return True
    if not (rows := list(islice(dialect.parse_rows(head), HEAD_ROWS))):
        return False
    width = get_modal_width(rows)
    if hints and hints.names != [LINE_COLUMN] and (context.is_live or len(hints.columns) == width):
        return False
    table = [cells for _, cells in rows if not cells[0].startswith("#")] or [rows[0][1]]
    if dialect.sep == ONE_COLUMN:
        return not _is_single_column([cells[0].strip() for cells in table], context.path)
    if dialect.sep == " ":
        return not _is_space_separated(table[len(table) // 2 :], width)
    return not _is_delimited(head, table, dialect.sep, width, context.path)


def _is_single_column(cells: list[str], path: str) -> bool:
    """Return whether `cells` are values, or labels or texts under a header."""
    name, body = cells[0], cells[1:]
    if name == LINE_COLUMN or _is_value_column(body or cells):
        return True
    if not PLAIN_TEXT_NAME.search(path):
        return bool(_IDENTIFIER.fullmatch(name)) or not _is_free_text(body or cells)
    has_labels = 2 * len(set(body)) <= len(body) and not _is_free_text(body or cells)
    return has_labels and _is_name(name) and name not in body


def _is_space_separated(rows: list[list[str]], width: int) -> bool:
    """Return whether `rows` have enough values, which must be nearly all if they are ragged."""
    classes = [classify_cell(cell) for cells in rows for cell in cells[:_MAX_COLUMNS]]
    value_fraction = 1 - classes.count("word") / len(classes)
    is_regular = sum(len(cells) == width for cells in rows) >= _MIN_REGULAR_FRACTION * len(rows)
    return value_fraction >= (0.5 if is_regular else _MIN_REGULAR_FRACTION)


def _is_delimited(head: str, rows: list[list[str]], sep: str, width: int, path: str) -> bool:
    first = next((cells for cells in rows if len(cells) >= max(width, 2)), rows[0])
    body = rows[rows.index(first) + 1 :] or [first]
    regular_rows = [cells for cells in body if len(cells) == width] or [first]
    is_regular = len(regular_rows) >= _MIN_REGULAR_FRACTION * len(body)
    columns = list(zip(*regular_rows[-50:], strict=True))[: min(len(first), _MAX_COLUMNS)]
    escaped = re.escape(sep)
    quoted_count = len(re.findall(rf'(?m)^.*(?:{escaped}"[^"]*"\r?$|"{escaped}\S)', head[:4096]))
    if 2 * quoted_count > head[:4096].count("\n"):
        return True
    is_punctuation = sep in ",;" and 2 * head.count(sep + " ") > head.count(sep)
    has_names = (
        all(map(_is_name, first))
        and body != [first]
        and not any(name and name in cells for name, cells in zip(first, columns, strict=False))
    )
    if has_names and (not is_punctuation or all(_IDENTIFIER.fullmatch(c.strip()) for c in first)):
        return True
    value_indices = [index for index, cells in enumerate(columns) if _is_value_column(cells)]
    if is_regular and value_indices and not any(_is_value(first[i]) for i in value_indices):
        return True  # A header of any wording.
    is_log = bool(LOG_NAME.search(path))
    if not any(_is_free_text(cells, _MIN_FREE_TEXT_WORDS - is_log) for cells in columns):
        return is_regular or not is_punctuation
    has_numbers = any(classify_cell(columns[index][-1]) != "date" for index in value_indices)
    has_dates = bool(value_indices) and not _CLOCK.search(first[0])
    return is_regular and (has_numbers or has_dates) and not is_log


def _is_value(cell: str) -> bool:
    """Return whether `cell` is a number or a date, and not a message that starts with a date."""
    cell_class = classify_cell(cell)
    if cell_class == "date":  # A weekday, a month and a time zone are words too.
        words = _WORD.findall(cell)
        return all(len(word) <= 3 or word.istitle() or word == "days" for word in words) and (
            len(words) <= 3
        )
    return cell_class == "number" or bool(re.fullmatch(r"\s*\[[-+\d\s.,e]*\]\s*", cell))


def _is_value_column(cells: list[str] | tuple[str, ...]) -> bool:
    present = [cell for cell in cells if classify_cell(cell)]
    return 2 * sum(map(_is_value, present)) > len(present)


def _is_free_text(
    cells: list[str] | tuple[str, ...], min_words: int = _MIN_FREE_TEXT_WORDS
) -> bool:
    counts = [0 if _is_value(cell) else len(_TOKEN.findall(cell)) for cell in cells]
    return median_high(counts) >= min_words


def _is_name(cell: str) -> bool:
    """Return whether `cell` can name a column."""
    cell = cell.strip()
    is_short = len(_TOKEN.findall(cell)) <= _MAX_NAME_WORDS
    return is_short and not (_is_value(cell) or _CLOCK.search(cell) or _SENTENCE_END.search(cell))
