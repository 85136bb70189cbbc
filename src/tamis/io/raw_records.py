"""Records of delimited text that are parsed into cells only on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import csv

from tamis.io.buffers import get_string_bytes


@dataclass(frozen=True)
class RecordFormat:
    """The syntax of records that have `field_count` fields each."""

    separator: str
    has_quotes: bool
    has_escapes: bool
    field_count: int

    def parse_records(
        self, data: Any, types: Sequence[pa.DataType] = (), null_values: Sequence[str] = ("",)
    ) -> pa.Table:
        """Parse UTF-8 `data` on the calling thread, into columns of one chunk each.

        Fields beyond `types` are strings. Raises `pa.ArrowInvalid` for a record that has another
        field count, and for a field that is not of its type or is not valid UTF-8.
        """
        names = list(map(str, range(self.field_count)))
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.has_quotes and '"',
                escape_char=self.has_escapes and "\\",
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string())
                | dict(zip(names, types, strict=False)),
                null_values=null_values,
                strings_can_be_null=True,
            ),
        )


@dataclass(frozen=True)
class RawRecords:
    """A `table` whose first column has one record in each row, with its line terminator.

    Any further columns hold cells that are not in the text, such as partition values.
    """

    table: pa.Table
    record_format: RecordFormat

    @property
    def appended_count(self) -> int:
        """The number of columns that are not in the text."""
        return self.table.num_columns - 1

    def parse_cells(self, names: list[str]) -> pa.Table:
        """Return the leading fields as strings, and then the appended columns, called `names`."""
        field_count, appended = len(names) - self.appended_count, self.table.columns[1:]
        if not len(self.table):
            return pa.table([pa.nulls(0, pa.string())] * field_count + appended, names)
        # The newline keeps the parser from removing a byte-order mark from the first cell.
        data = b"".join([b"\n", *map(get_string_bytes, self.table.column(0).chunks)])
        cells = self.record_format.parse_records(data)
        return pa.table(cells.columns[:field_count] + appended, names)
