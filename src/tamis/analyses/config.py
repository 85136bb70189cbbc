"""The options that analyses share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tamis.io.options import ReadOptions
from tamis.options import (
    COLUMN_GROUP,
    STATE_GROUP,
    ColumnNames,
    FilePath,
    Option,
    create_names_option,
    create_path_option,
)

ProgressOption = Annotated[
    Callable[[int, float | None], None] | None,
    Option("Called with the number of rows read, and their share or None.", is_python_only=True),
]


@dataclass(frozen=True)
class SourceConfig(ReadOptions):
    """The options of every analysis."""

    source: Annotated[
        Any,
        Option(
            "A path, a glob, a list of paths, an open file, a frame, an array or a saved state.",
            cli_description="Files, a glob, a directory, a saved state, or - for standard input.",
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class SeedConfig:
    """The seed."""

    random_state: Annotated[
        int, Option("The same rows and seed give the same result.", flag="--seed")
    ] = 0


@dataclass(frozen=True, kw_only=True)
class StateConfig(SeedConfig):
    """The seed, and the state file."""

    state: Annotated[
        FilePath | None,
        create_path_option(
            "Continue the state in this file, and save it there again. Alone, only read it.",
            STATE_GROUP,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ExecutorConfig:
    """Where the passes run, and what their progress is reported to."""

    client: Annotated[
        Any,
        Option(
            "A Dask client, or its scheduler's address. Its workers read the source.",
            STATE_GROUP,
            flag="--scheduler",
            cli_type=str | None,
            cli_description="Let the workers of the Dask scheduler at this address read the files.",
        ),
    ] = None
    progress: ProgressOption = None


@dataclass(frozen=True, kw_only=True)
class BatchConfig(ExecutorConfig, StateConfig):
    """The options of an analysis that runs to the end of its source."""


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    """Which columns are embedded, and by which model."""

    text: Annotated[
        ColumnNames,
        create_names_option(
            "Compare these columns by meaning, through an embedding model. Without it, free text "
            "is embedded only if there is nothing else to compare.",
            COLUMN_GROUP,
        ),
    ] = None
    model: Annotated[
        Any,
        Option(
            "The model that embeds text: the hub name or directory of a model2vec model, or any "
            "object with `encode`. The default is minishlab/potion-base-8M.",
            COLUMN_GROUP,
            cli_type=str | None,
            cli_description="The model2vec model that embeds text: a hub name or a directory. "
            "The default is minishlab/potion-base-8M.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ColumnConfig:
    """Which columns are compared, and how."""

    columns: Annotated[
        ColumnNames,
        create_names_option(
            "Compare only these columns, as in a,b,c. The others are carried through.", COLUMN_GROUP
        ),
    ] = None
    ignore: Annotated[
        ColumnNames,
        create_names_option("Carry these columns through without comparing them.", COLUMN_GROUP),
    ] = None
    scale: Annotated[
        str,
        Option(
            "auto gives standard scores that resist extreme values and heavy tails; standard, "
            "plain ones; none, the numbers as they are.",
            COLUMN_GROUP,
            cli_type=Literal["auto", "standard", "none"],
        ),
    ] = "auto"
