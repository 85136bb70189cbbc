"""The options of `watch`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tamis.analyses.config import ColumnConfig, SourceConfig, StateConfig, TextConfig
from tamis.options import ColumnNames, Option, create_names_option


@dataclass(frozen=True)
class WatchConfig(ColumnConfig, TextConfig, StateConfig, SourceConfig):
    """Score rows as they arrive, and raise one alert for each incident.

    Sensors are scored against their own past, and unordered events row by row. The source may be
    a pipe, or a CSV or JSON Lines file that grows. Summarize and cluster can read the state
    meanwhile.
    """

    _: KW_ONLY
    per: Annotated[
        ColumnNames,
        create_names_option("The columns that name a row's sensor. Found unless given."),
    ] = None
    time: Annotated[str | None, Option("The column of times. Found unless given.")] = None
    resolved: Annotated[bool, Option("Also report the end of each incident.")] = False
    half_life: Annotated[
        int, Option("After this many rows, a row counts half as much towards what is normal.")
    ] = 100_000
    false_alarm_rate: Annotated[
        float, Option("The share of normal rows that may raise an alert.")
    ] = 1e-5
    follow: Annotated[
        bool,
        Option(
            "Wait for more at the end of a file, also when it is rotated.",
            negative_flag="--no-follow",
        ),
    ] = True


@dataclass(frozen=True)
class WatchFunctionConfig(WatchConfig):
    """Score rows as they arrive, and yield one alert for each incident.

    Sensors are scored against their own past, and unordered events row by row. The source may also
    be an iterator of records or of frames, which is read on the caller's thread. Closing the
    generator saves the state.
    """

    _: KW_ONLY
    follow: Annotated[
        bool, Option("Wait for more at the end of a file, also when it is rotated.")
    ] = False
