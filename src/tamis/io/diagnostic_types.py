"""What reading can skip or guess."""

from tamis.diagnostics import DiagnosticType


def _define_counted(code: str, summary: str) -> DiagnosticType:
    """Define an event for `ReadContext.count_event`, which supplies `example` and `others`."""
    return DiagnosticType(code, summary + ": {example}{others}.")


ENCODING_GUESSED = DiagnosticType(
    "encoding_guessed", "Read as Windows-1252; give --encoding if letters look wrong."
)
SHEET_SELECTED = DiagnosticType("sheet_selected", "Read only the sheet {name!r}.")
JSON_COMMENTS_SKIPPED = DiagnosticType(
    "json_comments_skipped", "Skipped the comments above the JSON."
)
JSON_SINGLE_ROW = DiagnosticType(
    "json_single_row", "Read as one row: this JSON holds no list of records and no columns."
)
JSON_TABLE_SELECTED = DiagnosticType("json_table_selected", "Read the rows under {path!r}.")
UNKNOWN_COLUMNS = DiagnosticType(
    "unknown_columns", "Left out {names:list}{origin}: the first rows have no such column."
)
DECIMAL_MARK_GUESSED = DiagnosticType(
    "decimal_mark_guessed",
    "Took the point for the decimal mark in {column!r}; else give --decimal ,",
)
DATE_ORDER_GUESSED = DiagnosticType(
    "date_order_guessed",
    "Took the {first} to come first in {column!r}, as in {cell}; "
    "give --date-format if it does not.",
)
DATE_ORDER_CHANGED = DiagnosticType(
    "date_order_changed", "From {location} on, dates are read anew: {problem}."
)
TYPE_REVISED = DiagnosticType(
    "type_revised",
    "From {location} on, {column!r} holds {kind}; its earlier text counts as missing.",
)

PREAMBLE_SKIPPED = _define_counted("preamble_skipped", "Skipped above the table")
UNITS_SKIPPED = _define_counted("units_skipped", "Skipped as units")
FOOTER_SKIPPED = _define_counted("footer_skipped", "Skipped below the table")
COMMENT_SKIPPED = _define_counted("comment_skipped", "Skipped as a comment")
HEADER_REPEATED = _define_counted("header_repeated", "Skipped as a repeat of the header")
HEADER_CHANGED = _define_counted(
    "header_changed", "Matched later rows to a new header by name, without its new columns"
)
CELLS_ADDED = _define_counted(
    "cells_added", "Later rows have more cells; left out the surplus, from cell {position}"
)
QUOTE_TAKEN_LITERALLY = _define_counted(
    "quote_taken_literally", "Read an opening quote as a literal character, since rows follow it"
)
ROWS_IN_QUOTED_CELL = _define_counted(
    "rows_in_quoted_cell", "Read as one row, though a quoted cell spans lines that resemble rows"
)
INVALID_LINE = _define_counted("invalid_line", "Passed over, as {problem}")
TOO_FEW_CELLS = _define_counted("too_few_cells", "Too few cells, the rest taken as missing")
TOO_MANY_CELLS = _define_counted(
    "too_many_cells", "More cells than there are columns, so not compared"
)
ABSENT_COLUMNS = _define_counted("absent_columns", "No {names:list}, so taken as missing")
INVALID_VALUE = _define_counted(
    "invalid_value", "In {column!r}, counted as missing for not being {expected}"
)
