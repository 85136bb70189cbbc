"""Workbooks. A sheet is converted to CSV, whose layout detection and inference apply to it."""

import csv
import io
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import IO, Any

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import SHEET_SELECTED
from tamis.io.formats.streams import Block


def convert_sheet_to_csv(file: IO[bytes], context: ReadContext) -> Iterator[Block]:
    """Yield the first visible sheet that holds a table, with one line for each row."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        load_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
        tables = (s for s in map(load_sheet, names) if s.height > 1 and s.width > 1)
        sheet = next(tables, None) or load_sheet(names[0])
    except (CalamineError, IndexError):
        raise InputError("the workbook is damaged or locked; save it again, or as CSV") from None
    if sheet.height * sheet.width > limits.MAX_SHEET_CELLS:
        raise InputError(f"the sheet has over {limits.MAX_SHEET_CELLS:,} cells; save it as CSV")
    if len(names) > 1:
        context.report(SHEET_SELECTED(name=sheet.name))
    rows = sheet.iter_rows() if sheet.height else iter(())
    while batch_rows := list(islice(rows, limits.get_batch_row_count(16 * sheet.width))):
        text = io.StringIO()
        csv.writer(text).writerows(map(_normalize_cell, row[-sheet.width :]) for row in batch_rows)
        yield text.getvalue().encode(), False


def _normalize_cell(cell: Any) -> Any:
    if isinstance(cell, timedelta) and not cell.days:  # Otherwise it reads as a time of day.
        return f"0 days, {cell}"
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell
