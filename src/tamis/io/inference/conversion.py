"""Pure conversions of text columns to known types, which can run on the thread pool."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import contains_any_byte, to_arrow, to_float_array
from tamis.io.inference import literals
from tamis.io.inference.dates import DateStyle, parse_dates, parse_formatted_dates, parse_iso_dates
from tamis.io.options import ReadOptions


@dataclass(frozen=True)
class ColumnConversion:
    """A column's type and locale. A locale field is None until the cells have shown it."""

    dtype: pa.DataType
    decimal_mark: str | None = None
    date_style: DateStyle | None = None
    notation: str | None = None
    """One of `column_types.NOTATIONS`."""
    is_plain: bool = field(default=False, compare=False)
    """Whether the CSV parser's own float conversion is expected to succeed."""

    def try_convert(self, cells: pa.Array, options: ReadOptions) -> pa.Array | None:
        """Return the values, or None if a cell is invalid or is new evidence for inference."""
        dtype = self.dtype
        if pa.types.is_floating(cells.type):
            return None if pc.is_nan(cells).true_count else cells
        if pa.types.is_integer(cells.type):
            return cells if cells.type == dtype else None
        if pa.types.is_string(dtype):
            return literals.normalize_labels(cells, self.notation == "code")
        values: pa.Array | None
        if pa.types.is_floating(dtype) and self.notation != "duration":
            if self.decimal_mark is None and contains_any_byte(cells, b".,"):
                return None
            cells, values = parse_number_column(cells, self.decimal_mark or ".", options)
        else:
            cells = literals.normalize_values(cells)
            values = self._parse_values(cells, options)
        if values is None or values.null_count > cells.null_count:
            return None
        return values if values.type == dtype else values.cast(dtype, safe=False)

    def _parse_values(self, cells: pa.Array, options: ReadOptions) -> pa.Array | None:
        if pa.types.is_null(self.dtype):
            return pa.nulls(len(cells))
        if self.notation == "duration":
            return literals.parse_durations(cells)
        if pa.types.is_boolean(self.dtype):
            return literals.parse_booleans(cells)
        if not pa.types.is_timestamp(self.dtype):
            return convert_to_vectors(literals.parse_number_lists(cells), self.dtype)
        if options.date_format:
            return parse_formatted_dates(cells, options.date_format)
        if self.date_style is None:
            return parse_iso_dates(cells)
        return parse_dates(cells, self.date_style)


@dataclass(frozen=True)
class ConversionPlan:
    """The conversions of all columns of a delimited file, as inference currently has them.

    `appended` has those of the partition columns, which follow the file's own.
    """

    names: list[str]
    columns: list[ColumnConversion]
    options: ReadOptions
    appended: dict[str, ColumnConversion]

    def try_convert(self, columns: list[pa.Array]) -> pa.Table | None:
        """Return the typed table, or None if a column needs the type inferrer."""
        converted = []
        for conversion, cells in zip(self.columns, columns, strict=True):
            if (values := conversion.try_convert(cells, self.options)) is None:
                return None
            converted.append(values)
        return pa.Table.from_arrays(converted, self.names)


def parse_number_column(
    cells: pa.Array, mark: str, options: ReadOptions
) -> tuple[pa.Array, pa.Array]:
    """Return `cells` with nulls for missing values, and the numbers under decimal `mark`.

    Unless `options.decimal` is set, a cell that is a number only under the other mark counts too.
    """
    if mark == "." and (values := literals.parse_plain_numbers(cells)) is not None:
        return values, values
    cells = literals.normalize_values(cells)
    values = literals.parse_numbers(cells, mark)
    if values.null_count > cells.null_count and not options.decimal:
        unparsed = literals.mask_values(cells, values.is_null())
        values = pc.coalesce(values, literals.parse_numbers(unparsed, "," if mark == "." else "."))
    return cells, values


def convert_to_vectors(lists: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Return `lists` as vectors of `dtype`, with null for each list of another length."""
    length = to_arrow(np.array([dtype.list_size]))[0]
    lists = literals.mask_values(lists, pc.equal(pc.list_value_length(lists), length))
    items = lists.flatten().cast(dtype.value_type, safe=False)
    vectors = pa.FixedSizeListArray.from_arrays(items, type=dtype)
    if not lists.null_count:
        return vectors
    indices = to_arrow(np.cumsum(to_float_array(lists.is_valid()), dtype=np.int64) - 1)
    return vectors.take(literals.mask_values(indices, lists.is_valid()))
