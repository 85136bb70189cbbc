"""The options of `summarize`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from tamis.analyses.config import BatchConfig, ColumnConfig, SourceConfig, TextConfig
from tamis.options import ColumnNames, Option, create_names_option


@dataclass(frozen=True)
class SummaryConfig(ColumnConfig, TextConfig, BatchConfig, SourceConfig):
    """Pick the few real rows that stand for a table, in one pass and bounded memory.

    Each row comes with its position in the source, from 0, and the share of all rows that it
    stands for. A table's columns are brought to one scale; an array is used as it is.
    """

    k: Annotated[
        int | None,
        Option("How many rows to pick: 20, or as many as the state was made for.", flag="-k"),
    ] = None
    _: KW_ONLY
    goal: Annotated[
        str,
        Option(
            '"representative" rows lie near all others; "diverse" ones are least alike.',
            flag="--diverse",
            cli_type=bool,
            cli_description="Pick rows that differ most from each other, rare ones included, not "
            "typical ones.",
            parse=lambda is_diverse: "diverse" if is_diverse else "representative",
        ),
    ] = "representative"
    skip_junk: Annotated[
        bool, Option("In a diverse summary, pass over rows that are like no other.")
    ] = False
    given: Annotated[
        Any,
        Option(
            "A source of rows already chosen. The picks cover what these do not.",
            cli_type=str | None,
        ),
    ] = None
    per: Annotated[
        ColumnNames, create_names_option("Pick k rows for each value of these columns.")
    ] = None
    metric: Annotated[
        str,
        Option("The distance between rows.", cli_type=Literal["euclidean", "manhattan", "cosine"]),
    ] = "euclidean"
    kernel: Annotated[
        Any,
        Option(
            "The kernel of a diverse summary; by default one that suits the metric.",
            is_python_only=True,
        ),
    ] = None
