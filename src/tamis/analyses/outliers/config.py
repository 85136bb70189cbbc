"""The options of `outliers`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from tamis.analyses.config import BatchConfig, ColumnConfig, SourceConfig, TextConfig
from tamis.options import ColumnNames, FilePath, Option, create_names_option, create_path_option


@dataclass(frozen=True)
class OutlierConfig(ColumnConfig, TextConfig, BatchConfig, SourceConfig):
    """Find the outliers of a table, and say why they are odd, in bounded memory.

    Rows are outliers if they are far out, are wrong for their group, break a relation between
    columns, or hold a sentinel or a faulty label. Outliers of one kind are shown once, with their
    count.
    """

    top: Annotated[int, Option("How many to show.")] = 20
    _: KW_ONLY
    each: Annotated[bool, Option("List rows of one kind one by one.")] = False
    scores: Annotated[
        FilePath | None, create_path_option("Write every row, with its score, to this file.")
    ] = None
    group_by: Annotated[
        ColumnNames,
        create_names_option(
            "Compare whole groups of rows: those with one value, or one day, in this column."
        ),
    ] = None
    per: Annotated[
        str | None, Option("Compare each number with the rows that have its value in this column.")
    ] = None
    reference: Annotated[
        Any,
        Option(
            "Score against this source or state, and learn nothing from the rows.",
            cli_type=str | None,
        ),
    ] = None
    metric: Annotated[
        str, Option("The distance between embeddings.", cli_type=Literal["euclidean", "cosine"])
    ] = "euclidean"
    false_alarm_rate: Annotated[
        float | None,
        Option("The share of normal rows that may be called outliers. Default: one in the table."),
    ] = None
