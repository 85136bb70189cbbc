"""Parsing a chunk of delimited text in which every record is an ordinary row.

All functions are pure, and spend their time in code that releases the GIL.
"""

import codecs
from dataclasses import dataclass
from functools import reduce
from itertools import chain, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Ints
from tamis.io.buffers import get_string_bytes, to_string_array
from tamis.io.formats.dialect import Dialect
from tamis.io.formats.layout import Layout
from tamis.io.formats.quoting import find_record_ends
from tamis.io.formats.stray_quotes import find_suspect_records
from tamis.io.inference.conversion import ConversionPlan
from tamis.io.inference.literals import NULL_LITERALS, classify_cell
from tamis.io.raw_records import RawRecords, RecordFormat

PADDING = ' \t\ufeff"'
_WIDE_COLUMN_COUNT = 1000


@dataclass(frozen=True)
class ParsedChunk:
    """The rows of a chunk: typed by `plan`, or strings if that is None."""

    table: pa.Table
    records: RawRecords | None
    line_count: int
    plan: ConversionPlan | None = None


@dataclass(frozen=True)
class RegularParser:
    """Parses the chunks of one file with Arrow. Its methods return None for an irregular chunk."""

    dialect: Dialect
    layout: Layout

    @property
    def _format(self) -> RecordFormat:
        dialect = self.dialect
        return RecordFormat(dialect.sep, dialect.has_quotes, dialect.has_escapes, self.layout.width)

    def parse_strings(self, data: bytes) -> ParsedChunk | None:
        """Parse `data`, which is valid UTF-8 and consists of complete records."""
        if (columns := self._parse_string_columns(data)) is None:
            return None
        ends, line_count = find_record_ends(data, self.dialect)
        table = pa.Table.from_arrays(columns, self.layout.names)
        return ParsedChunk(table, self._index_records(data, ends, len(table)), line_count)

    def parse_values(self, data: bytes, plan: ConversionPlan) -> ParsedChunk | None:
        """Validate the lines in `data`, and parse them directly to the types of `plan`."""
        ends, line_count = find_record_ends(data, self.dialect)
        if not len(ends) or ends[-1] != len(data):
            return None
        if len(ends) < line_count and find_suspect_records(data, ends, self.dialect, self.layout):
            return None
        if self._can_parse_typed(plan):
            types = [pa.float64() if column.is_plain else pa.string() for column in plan.columns]
            columns = self._parse_columns(data, types, _select_null_literals(data, len(types)))
        else:
            columns = self._parse_string_columns(data)
        if columns is None:
            return None
        records = self._index_records(data, ends, len(columns[0]))
        if records is None or (table := plan.try_convert(columns)) is None:
            return None
        if _may_have_blank_row(table, records):
            return None
        return ParsedChunk(table, records, line_count, plan)

    def _can_parse_typed(self, plan: ConversionPlan) -> bool:
        """Return whether conversion alone detects a repeated header and surplus cells."""
        header = self.layout.header
        return self.layout.width == self.layout.column_count and (
            header is None
            or any(
                pa.types.is_floating(column.dtype) and classify_cell(name.strip(PADDING)) == "word"
                for name, column in zip(header, plan.columns, strict=True)
            )
        )

    def _parse_columns(
        self, data: bytes, types: list[pa.DataType], null_values: list[str]
    ) -> list[pa.Array] | None:
        if self.dialect.is_padded:
            return None
        try:
            table = self._format.parse_records(data, types, null_values)
        except pa.ArrowInvalid:
            return None
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _parse_string_columns(self, data: bytes) -> list[pa.Array] | None:
        if (columns := self._parse_columns(data, [], [""])) is None:
            return None
        columns, surplus = columns[: self.layout.column_count], columns[self.layout.column_count :]
        if any(column.null_count < len(column) for column in surplus):
            return None
        is_irregular = _has_row(columns, []) or _has_row(columns, self.layout.header or [])
        return None if is_irregular else columns

    def _index_records(self, data: bytes, ends: Ints, row_count: int) -> RawRecords | None:
        """View `data` as one record for each row. An empty line joins the record before it."""
        # Arrow drops a leading byte-order mark, and also honors escapes outside quotes.
        if not len(ends) or self.dialect.has_escapes or data.startswith(codecs.BOM_UTF8):
            return None
        starts = np.concatenate([[0], ends[:-1]])
        first_bytes = np.frombuffer(data, np.uint8)[starts]
        starts = starts[(first_bytes != ord("\n")) & (first_bytes != ord("\r"))]
        if len(starts) != row_count:  # A lone carriage return also ends a row.
            return None
        offsets = np.append(starts, len(data)).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        records = pa.Array.from_buffers(pa.binary(), row_count, buffers)
        return RawRecords(pa.Table.from_arrays([records], ["record"]), self._format)


def _select_null_literals(data: bytes, column_count: int) -> list[str]:
    """In a wide table, omit literals that cannot occur: Arrow builds a trie for each column."""
    if column_count < _WIDE_COLUMN_COUNT:
        return NULL_LITERALS
    return [text for text in NULL_LITERALS if all(byte in data for byte in text.encode())]


def _may_have_blank_row(typed: pa.Table, records: RawRecords) -> bool:
    """Return whether a row has neither a value nor a literal such as NA."""
    if not all(column.null_count for column in typed.columns):
        return False
    is_empty = reduce(pc.and_, (column.is_null() for column in typed.columns))
    has_literal = pc.match_substring_regex(records.table[0].filter(is_empty), "[A-Za-z?.-]")
    return not pc.all(has_literal, min_count=0).as_py()


def _has_row(columns: list[pa.Array], cells: list[str]) -> bool:
    """Return whether some row starts with `cells` and is blank after them."""
    prefix = (cells[0].strip(PADDING) if cells else " ").encode()
    if not columns[0].null_count and prefix not in get_string_bytes(columns[0]).to_pybytes():
        return False
    indices = None
    for column, cell in zip(columns, chain(cells, repeat("")), strict=False):
        trimmed = pc.utf8_trim(column if indices is None else column.take(indices), PADDING)
        expected = cell.strip(PADDING)
        is_match = pc.is_in(trimmed, to_string_array([expected, expected or None]))
        indices = pc.indices_nonzero(is_match) if indices is None else indices.filter(is_match)
        if not len(indices):
            return False
    return True
