"""The decisions of type inference, in a form that a later source can start from."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from tamis.io.inference.column_types import NOTATIONS
from tamis.io.inference.dates import DATE_ORDERS, DateStyle
from tamis.serialization import State, StateReader, create_state


@dataclass(frozen=True)
class ColumnHint:
    """One column. `dtype` is null, and a locale field None, until cells have shown it."""

    name: str
    dtype: pa.DataType
    decimal_mark: str | None = None
    date_style: DateStyle | None = None
    notation: str | None = None
    is_provisional: bool = False
    """Whether the column is text only because of a few words."""


@dataclass(frozen=True)
class TypeHints:
    """The `columns` in file order, and the `separator` under which their decimal marks apply.

    A dropped column keeps its name and index, so that a file without a header can be matched.
    """

    columns: tuple[ColumnHint, ...]
    separator: str = ","

    @property
    def names(self) -> list[str]:
        """The column names in file order."""
        return [column.name for column in self.columns]

    def match_columns(self, names: list[str]) -> dict[str, ColumnHint]:
        """Return the hint for each of `names` that has one. An exact match has precedence."""
        by_key = {get_match_key(column.name): column for column in self.columns}
        by_name = {column.name: column for column in self.columns}
        matches = {name: by_name.get(name) or by_key.get(get_match_key(name)) for name in names}
        return {name: hint for name, hint in matches.items() if hint}

    def to_state(self) -> State:
        """Return the state. The names and types are the schema of an empty table."""
        styles = [column.date_style for column in self.columns]
        schema = pa.schema([(column.name, column.dtype) for column in self.columns])
        return create_state(
            "type_hints",
            1,
            schema=pa.Table.from_batches([], schema),
            separator=self.separator,
            decimal_marks=[column.decimal_mark for column in self.columns],
            date_orders=[style and style.order for style in styles],
            notations=[column.notation for column in self.columns],
            is_provisional=[column.is_provisional for column in self.columns],
            first_years=[style.first_year if style else 0 for style in styles],
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("type_hints")
        schema = reader.get_value("schema", pa.Table).schema
        marks = reader.get_list("decimal_marks", str | None, len(schema))
        orders = reader.get_list("date_orders", str | None, len(schema))
        years = reader.get_list("first_years", int, len(schema))
        notations = reader.get_list("notations", str | None, len(schema))
        flags = reader.get_list("is_provisional", bool, len(schema))
        reader.require(set(notations) <= {None, *NOTATIONS}, "notations", "has an unknown value")
        reader.require(len(set(schema.names)) == len(schema), "schema", "has duplicate names")
        reader.require(set(marks) <= {None, ".", ","}, "decimal_marks", "has an unknown mark")
        reader.require(set(orders) <= {None, *DATE_ORDERS}, "date_orders", "has an unknown order")
        is_in_range = all(0 <= year <= 9900 for year in years)
        reader.require(is_in_range, "first_years", "has a value outside [0, 9900]")
        styles = [
            order and DateStyle(order, year) for order, year in zip(orders, years, strict=True)
        ]
        columns = map(ColumnHint, schema.names, schema.types, marks, styles, notations, flags)
        return cls(tuple(columns), reader.get_string("separator"))


def get_match_key(name: str) -> str:
    """Return `name` without the differences that matching ignores: case, spacing, underscores."""
    return " ".join(name.replace("_", " ").casefold().split())
