"""Parsing a chunk of delimited text that has ragged rows, comments or further headers."""

from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa

from tamis.io import diagnostic_types
from tamis.io.buffers import to_string_array
from tamis.io.context import ReadContext
from tamis.io.formats.dialect import Dialect
from tamis.io.formats.layout import Layout, count_class_matches, find_header_indices
from tamis.io.formats.regular import PADDING
from tamis.io.formats.text import TextChunk


@dataclass
class IrregularParser:
    """Parses the chunks of one file in order, with the csv module."""

    dialect: Dialect
    layout: Layout
    _indices_by_width: dict[int, list[int | None]] = field(default_factory=dict)
    """For rows of a changed width, the index of the cell that belongs to each column."""
    _previous_row: tuple[int, int] = (0, 0)
    """The line number and the cell count of the last row."""

    def parse_rows(
        self, chunk: TextChunk, context: ReadContext
    ) -> tuple[pa.Table, list[int], dict[int, int]]:
        """Return the cells, the line number of each row, and `RawBatch.surplus_cell_counts`."""
        rows: list[list[str]] = []
        line_numbers, surplus_counts, width = [], {}, self.layout.column_count
        parsed = [*self.dialect.parse_rows(chunk.data.decode(), chunk.first_line), (0, [])]
        for (line, cells), (_, next_cells) in pairwise(parsed):
            if self._consume_header(line, cells, context):
                continue
            if len(cells) < width and cells[0].startswith("#"):
                context.count_line(diagnostic_types.COMMENT_SKIPPED, line)
                continue
            has_surplus = any(map(str.strip, cells[width:]))
            is_repeated = len(cells) == len(next_cells) or self._previous_row == (
                line - 1,
                len(cells),
            )
            self._previous_row = line, len(cells)
            if has_surplus and is_repeated and context.is_live:
                self._infer_added_columns(line, cells, context)
            if indices := self._indices_by_width.get(len(cells)):
                cells = ["" if index is None else cells[index] for index in indices]
            elif len(cells) < width:
                context.count_line(diagnostic_types.TOO_FEW_CELLS, line)
                surplus_counts[len(rows)] = len(cells) - width
                cells += [""] * (width - len(cells))
            elif has_surplus:
                context.count_line(diagnostic_types.TOO_MANY_CELLS, line)
                surplus_counts[len(rows)] = len(cells) - width
                cells[width - 1] = self.dialect.sep.join(cells[width - 1 :])
            rows.append(cells)
            line_numbers.append(line)
        columns = [to_string_array([row[index] or None for row in rows]) for index in range(width)]
        return pa.Table.from_arrays(columns, self.layout.names), line_numbers, surplus_counts

    def _consume_header(self, line: int, cells: list[str], context: ReadContext) -> bool:
        """Return whether `cells` is a header. One of another width applies to later rows."""
        if not (header := self.layout.header):
            return False
        if header[0].strip(PADDING) in cells[0] and _strip_cells(header) == _strip_cells(
            cells if any(cells[len(header) :]) else cells[: len(header)]
        ):
            if not context.is_live:
                context.count_line(diagnostic_types.HEADER_REPEATED, line)
            return True
        if len(cells) == self.layout.width or not (indices := find_header_indices(header, cells)):
            return False
        self._indices_by_width[len(cells)] = indices
        context.count_line(diagnostic_types.HEADER_CHANGED, line)
        return True

    def _infer_added_columns(self, line: int, cells: list[str], context: ReadContext) -> None:
        """Find the last index at which removing the surplus cells best fits the column classes."""
        if len(cells) in self._indices_by_width or context.options.drop:
            return  # A wrong guess would move the cells of a dropped column into another.
        width = self.layout.column_count
        count = len(cells) - width

        def score_index(start: int) -> tuple[int, int]:
            kept = cells[:start] + cells[start + count :]
            return count_class_matches(kept, self.layout.column_classes)[0], start

        start = max(range(width + 1), key=score_index)
        self._indices_by_width[len(cells)] = [*range(start), *range(start + count, len(cells))]
        context.count_line(diagnostic_types.CELLS_ADDED, line, position=start + 1)


def _strip_cells(cells: list[str]) -> list[str]:
    return [cell.strip(PADDING) for cell in cells]
