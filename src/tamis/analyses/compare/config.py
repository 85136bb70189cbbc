"""The options of `compare`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from tamis.analyses.config import ExecutorConfig, SeedConfig, TextConfig
from tamis.io.options import ReadOptions
from tamis.options import COLUMN_GROUP, ColumnNames, Option, create_names_option


@dataclass(frozen=True)
class CompareConfig(TextConfig, ExecutorConfig, SeedConfig, ReadOptions):
    """Say what changed between two tables: columns, relations, and new and vanished rows.

    Each table is read once, in bounded memory. With a time to split at, one table is compared
    before and after that time.
    """

    reference: Annotated[
        Any,
        Option(
            "The earlier table: a path, a glob, a list of paths, an open file, a frame, an array "
            "or a saved state.",
            cli_description="REFERENCE, then CURRENT: each a file, a quoted glob, a directory, a "
            "saved state, or - for standard input. With --split, the files of one table.",
        ),
    ]
    current: Annotated[
        Any, Option("The later table, or None if `split` is given.", is_python_only=True)
    ] = None
    _: KW_ONLY
    split: Annotated[
        Any,
        Option(
            "Compare the rows before this time with those from it on, as in 2024-03-01.",
            cli_type=str | None,
        ),
    ] = None
    time: Annotated[
        str | None, Option("The column to split on. Without it, the time column is detected.")
    ] = None
    columns: Annotated[
        ColumnNames, create_names_option("Compare only these columns, as in a,b,c.", COLUMN_GROUP)
    ] = None
    ignore: Annotated[
        ColumnNames, create_names_option("Do not compare these columns.", COLUMN_GROUP)
    ] = None
