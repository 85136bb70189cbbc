"""The options of `cluster`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from tamis.analyses.config import BatchConfig, ColumnConfig, SourceConfig, TextConfig
from tamis.options import (
    COLUMN_GROUP,
    ColumnNames,
    FilePath,
    Option,
    create_names_option,
    create_path_option,
)


@dataclass(frozen=True)
class ClusterConfig(ColumnConfig, TextConfig, BatchConfig, SourceConfig):
    """Find the groups in a table, in one pass and bounded memory.

    Each cluster comes with its share of the rows, the columns that set it apart, its centre, and a
    real row that is typical of it.
    """

    k: Annotated[
        int | tuple[int, int] | str | None,
        Option(
            "How many clusters, or a range such as 3..8. By default it is chosen from the data.",
            flag="-k",
            cli_type=str | None,
        ),
    ] = None
    _: KW_ONLY
    labels: Annotated[
        FilePath | None,
        create_path_option("Write every row, with its cluster, to this file in a second pass."),
    ] = None
    describe: Annotated[
        ColumnNames,
        create_names_option(
            "Summarize these columns for each cluster without comparing them.", COLUMN_GROUP
        ),
    ] = None
    metric: Annotated[
        str,
        Option(
            "The distance between rows; sqeuclidean gives k-means.",
            cli_type=Literal["euclidean", "sqeuclidean", "manhattan", "cosine"],
        ),
    ] = "euclidean"
    medoids: Annotated[bool, Option("Take real rows as the centres.")] = False
    method: Annotated[
        str,
        Option(
            "auto chooses the number and the shape, and is kmedian if given a number, a metric or "
            "medoids. kmedian finds round clusters; pskc, dense ones and noise; streakhc cuts "
            "a tree.",
            cli_type=Literal["auto", "kmedian", "pskc", "streakhc"],
        ),
    ] = "auto"
    psi: Annotated[
        int | None,
        Option("For pskc and streakhc: the cells in a partitioning. More resolve finer detail."),
    ] = None
    tau: Annotated[
        float | None, Option("For pskc: the similarity down to which a cluster grows.")
    ] = None
