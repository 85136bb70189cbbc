"""The options that override what is detected in a text file."""

from dataclasses import dataclass
from typing import Annotated

from tamis.errors import InputError
from tamis.io.column_names import parse_names
from tamis.options import COLUMN_GROUP, READING_GROUP, ColumnNames, Option, create_names_option
from tamis.validation import check_choice, check_count

LINES = "lines"
"""The value of `sep` that reads each line as one cell."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The syntax of a delimited file. Each field that is None is detected."""

    sep: Annotated[
        str | None, Option("The character between cells, or 'lines' for plain text.", READING_GROUP)
    ] = None
    encoding: Annotated[
        str | None, Option("The text encoding, such as utf-8 or cp1252.", READING_GROUP)
    ] = None
    decimal: Annotated[
        str | None, Option("The decimal mark: a point or a comma.", READING_GROUP)
    ] = None
    header: Annotated[
        bool | None,
        Option(
            "Whether the first row names the columns.", READING_GROUP, negative_flag="--no-header"
        ),
    ] = None
    skip: Annotated[int | None, Option("The number of lines above the table.", READING_GROUP)] = (
        None
    )
    date_format: Annotated[
        str | None, Option("How dates are written, such as %d/%m/%Y.", READING_GROUP)
    ] = None

    drop: Annotated[
        ColumnNames,
        create_names_option(
            "Remove these columns on reading, so that they reach no state, report or output.",
            COLUMN_GROUP,
        ),
    ] = None
    query: Annotated[
        str | None, Option("The SQL query whose rows to read from a database file.", READING_GROUP)
    ] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "drop", parse_names(self.drop) or None)
        if self.sep in ("\\t", "tab"):
            object.__setattr__(self, "sep", "\t")
        sep = None if self.sep == LINES else self.sep
        if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
            raise InputError(
                f"sep must be one ASCII character, such as ';' or '\\t', or 'lines', not {sep!r}"
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"encoding must be one such as utf-8 or cp1252, not {self.encoding!r}"
            ) from None
        if self.decimal is not None:
            check_choice("decimal", self.decimal, [".", ","])
        if not isinstance(self.header, bool | None):
            raise InputError(f"header must be True or False, not {self.header!r}")
        if self.skip is not None:
            check_count("skip", self.skip, 0)
        if self.date_format is not None and "%" not in self.date_format:
            raise InputError(f"date_format must be one such as %d/%m/%Y, not {self.date_format!r}")
