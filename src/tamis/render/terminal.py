"""A result as a table that fits a terminal. Columns are left out whole, never squeezed."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from io import StringIO

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tamis.formatting import abbreviate_names, escape_unprintable, format_count, format_list
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_string_array
from tamis.io.values import is_number
from tamis.render.cells import RESULT_COLUMNS, WRAPPED_COLUMNS, format_column, format_heading
from tamis.render.view import Displayable, TableView

_GAP = 2
_TEXT_WIDTH = 24  # Longer text is cut, unless there is spare width.
_REPR_ROWS = 30
_COLUMNS_WITH_NAMES = WRAPPED_COLUMNS | {"channel", "column"}


@dataclass
class _Column:
    name: str
    lines: list[str]  # The heading, then the cells.
    is_numeric: bool
    full_width: int
    width: int


def print_rows(result: Displayable, console: Console, max_rows: int | None = None) -> None:
    """Print each view's title, its first `max_rows` rows, and what did not fit."""
    shorten = _create_name_shortener(result)
    for view in result.get_views():
        _print_view(view, console, max_rows, shorten)


def _create_name_shortener(result: Displayable) -> Callable[[str], str]:
    names = [name for view in result.get_views() for name in view.batch.cells.column_names]
    return partial(_replace_names, abbreviate_names([*result.compared, *names]))


def _replace_names(abbreviations: dict[str, str], text: str) -> str:
    for name in sorted(filter(text.__contains__, abbreviations), key=len, reverse=True):
        text = text.replace(name, abbreviations[name])
    return text


def _print_view(
    view: TableView, console: Console, max_rows: int | None, shorten: Callable[[str], str]
) -> None:
    formatted = _format_columns(view.batch, max_rows, console.width, shorten)
    columns = _fit_columns(formatted, console.width)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for column in columns:
        table.add_column(
            Text(column.lines[0]),
            justify="right" if column.is_numeric else "left",
            style="cyan" if column.name in RESULT_COLUMNS else "",
            width=column.width,
            overflow="fold" if column.name in WRAPPED_COLUMNS else "ellipsis",
            no_wrap=column.name not in WRAPPED_COLUMNS,
        )
    for row in zip(*(column.lines[1:] for column in columns), strict=True):
        table.add_row(*map(Text, row))
    print_message(console, shorten(view.title), "bold")
    console.print()
    console.print(table)
    if (hidden_row_count := len(view.batch.cells) - table.row_count) > 0:
        print_message(console, f"and {format_count(hidden_row_count, 'more row')}")
    if hidden := view.batch.cells.column_names[len(columns) :]:
        print_message(
            console,
            f"No room for {format_count(len(hidden), 'column')}: {format_list(hidden, 24)}.",
            "dim",
        )
    console.print()


def print_notes(result: Displayable, console: Console) -> None:
    """Print how the source was treated, and what was found."""
    shorten = _create_name_shortener(result)
    for note in result.notes:
        print_message(console, shorten(note), "dim")
    for finding in result.format_findings():
        print_message(console, shorten(finding))


def print_alert(row: RecordBatch) -> None:
    """Print an alert's row index, first timestamp, incident id, score and reason on one line."""
    time_names = [field.name for field in row.typed.schema if pa.types.is_timestamp(field.type)]
    row_index, incident_id, event, score, reason = (
        row.typed[f"tamis_{name}"][0].as_py()
        for name in ("row", "incident", "event", "score", "reason")
    )
    reason = _replace_names(abbreviate_names(row.typed.column_names), reason)
    parts = [f"row {row_index:,}", *(str(row.cells[name][0]) for name in time_names[:1])]
    parts += [f"#{incident_id}", event if event == "resolved" else f"score {score:.1f}", reason]
    print_message(Console(soft_wrap=True), "  ".join(parts), "dim" * (event == "resolved"))


def print_message(console: Console, message: str, style: str = "") -> None:
    """Print text that may quote the user's data."""
    console.print(Text(escape_unprintable(message), style))


def format_plain_text(result: Displayable) -> str:
    """What the command would show, without colour."""
    text = StringIO()
    width = shutil.get_terminal_size((100, 24)).columns
    console = Console(file=text, width=width, color_system=None, force_jupyter=False)
    print_rows(result, console, _REPR_ROWS)
    print_notes(result, console)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _format_columns(
    batch: RecordBatch, max_rows: int | None, available_width: int, shorten: Callable[[str], str]
) -> Iterator[_Column]:
    cells, typed = batch.cells.slice(0, max_rows), batch.typed.slice(0, max_rows)
    for name, written, values in zip(cells.column_names, cells.columns, typed.columns, strict=True):
        if pa.types.is_string(values.type) and name in _COLUMNS_WITH_NAMES:
            texts = [shorten(text or "") for text in values.to_pylist()]
            written = values = pa.chunked_array([to_string_array(texts)])
        lines = [format_heading(shorten(name)), *format_column(name, written, values)]
        is_numeric = is_number(values.type)
        full_width = max(1, *map(cell_len, lines))
        is_temporal = pa.types.is_temporal(values.type)
        max_width = available_width // 2 if name in WRAPPED_COLUMNS else _TEXT_WIDTH
        width = full_width if is_temporal else min(full_width, max_width)
        yield _Column(name, lines, is_numeric, full_width, width)


def _fit_columns(columns: Iterator[_Column], width: int) -> list[_Column]:
    """The leading columns that fit, with any spare width given to those that were cut."""
    shown: list[_Column] = []
    available_width = width + _GAP
    for column in columns:
        if column.name in WRAPPED_COLUMNS:  # It takes more lines rather than being left out.
            column.width = min(column.width, max(available_width - _GAP, _TEXT_WIDTH))
        if shown and column.width + _GAP > available_width:
            break
        shown.append(column)
        available_width -= column.width + _GAP
    for column in sorted(shown, key=lambda column: column.full_width):
        extra = max(0, min(available_width, column.full_width - column.width))
        column.width += extra
        available_width -= extra
    return shown
