"""The options of `report`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tamis.analyses.config import BatchConfig, ColumnConfig, SourceConfig, TextConfig
from tamis.options import ColumnNames, FilePath, Option, create_names_option


@dataclass(frozen=True)
class ReportConfig(ColumnConfig, TextConfig, BatchConfig, SourceConfig):
    """Write one offline page that explains a table: problems, columns, groups, outliers."""

    _: KW_ONLY
    k: Annotated[int, Option("How many representative rows to show.", flag="-k")] = 12
    clusters: Annotated[
        int | None, Option("How many clusters. Without it, the number is chosen from the data.")
    ] = None
    top: Annotated[int, Option("How many outliers to show.")] = 12
    image: Annotated[
        str | None, Option("Show rows as pictures of this width and height, as in 8x8.")
    ] = None
    time: Annotated[
        str | None,
        Option(
            "Show the table as a series along this column. One with a date and a few numbers is "
            "anyway."
        ),
    ] = None
    column: Annotated[ColumnNames, create_names_option("The series' values.")] = None


@dataclass(frozen=True)
class ReportFunctionConfig(ReportConfig):
    """Find what is wrong with a table, and explain it on one page that a notebook displays."""

    output: Annotated[FilePath | None, Option("An HTML file to write the page to.")] = None
