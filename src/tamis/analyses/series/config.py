"""The options of `series`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tamis.analyses.config import BatchConfig, SourceConfig
from tamis.options import ColumnNames, FilePath, Option, create_names_option, create_path_option


@dataclass(frozen=True)
class SeriesConfig(BatchConfig, SourceConfig):
    """Find the incidents in a time series: odd shapes, odd levels and spikes.

    Rows are put in order of time, and gaps are reported apart. A score above 1 is odd.
    """

    column: Annotated[
        ColumnNames,
        create_names_option(
            "The columns of values, as in a,b,c. All that hold numbers, unless given."
        ),
    ] = None
    _: KW_ONLY
    time: Annotated[
        str | None,
        Option(
            "The column of times, or a date and a time of day, as in Date,Time. Found unless "
            "given; if there is none, the rows' order counts."
        ),
    ] = None
    per: Annotated[
        ColumnNames,
        create_names_option(
            "The columns that name the sensor, as in host,metric. Each sensor is scored against "
            "itself. Found unless given; '' makes the table one series."
        ),
    ] = None
    window: Annotated[
        int | str,
        Option(
            "The length of a cycle, in steps.",
            cli_type=str,
            parse=lambda text: int(text) if text.isdecimal() else text,
        ),
    ] = "auto"
    top: Annotated[int, Option("How many incidents to show.")] = 20
    scores: Annotated[
        FilePath | None, create_path_option("Write every row, with its score, to this file.")
    ] = None
