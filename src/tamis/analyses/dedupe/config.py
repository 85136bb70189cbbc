"""The options of `dedupe`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from tamis.analyses.config import ProgressOption, SeedConfig, TextConfig
from tamis.io.options import ReadOptions
from tamis.options import (
    COLUMN_GROUP,
    OUTPUT_GROUP,
    ColumnNames,
    FilePath,
    Option,
    create_names_option,
    create_path_option,
)

DEFAULT_THRESHOLD = 0.9


@dataclass(frozen=True)
class DedupeConfig(TextConfig, SeedConfig, ReadOptions):
    """Remove duplicate rows: near duplicates of text and vectors, exact ones of other tables.

    In source order, a row is removed if its cosine similarity with a kept row is at least the
    threshold. With a reference, the rows that match one of its rows are removed instead.
    """

    source: Annotated[
        Any,
        Option(
            "A path, a glob, a list of paths, an open file, a frame, an array or a list of texts.",
            cli_description="Files, a glob, a directory, or - for standard input.",
        ),
    ]
    _: KW_ONLY
    threshold: Annotated[
        float | None,
        Option(
            "The lowest cosine similarity of a duplicate. Default: 0.9 for text and vectors, and "
            "exact duplicates for other tables."
        ),
    ] = None
    exact: Annotated[bool, Option("Remove only equal rows, even of text and vectors.")] = False
    reference: Annotated[
        Any,
        Option(
            "Remove the rows that match a row of this source, such as the training set.",
            cli_type=str | None,
        ),
    ] = None
    columns: Annotated[
        ColumnNames,
        create_names_option(
            "Compare only these columns, as in a,b,c. Beside text or vectors, they must be equal.",
            COLUMN_GROUP,
        ),
    ] = None
    ignore: Annotated[
        ColumnNames, create_names_option("Do not compare these columns.", COLUMN_GROUP)
    ] = None
    output: Annotated[
        FilePath | None, Option("Write the kept rows to this file.", is_python_only=True)
    ] = None
    pairs: Annotated[
        FilePath | None,
        create_path_option("Write each removed row beside its match to this file.", OUTPUT_GROUP),
    ] = None
    progress: ProgressOption = None
