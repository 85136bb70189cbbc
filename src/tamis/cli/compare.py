"""`tamis compare`."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from tamis.analyses.compare.config import CompareConfig
from tamis.cli.options import OUTPUT_OPTIONS, Verbatim
from tamis.errors import InputError

DRIFT_FOUND = 1
_PAGE_SUFFIXES = ".html", ".htm"

_OutputPath = Annotated[
    str | None,
    Parameter(
        alias="-o",
        group=OUTPUT_OPTIONS,
        help="Write a page to an .html file, or the rows to a .csv, .tsv, .parquet or .jsonl file.",
    ),
]
_FailOnDrift = Annotated[
    bool,
    Parameter(
        group=OUTPUT_OPTIONS,
        show_default=False,
        help="Exit with status 1 if the tables differ. Bad input gives status 2.",
    ),
]


def run_compare(
    config: CompareConfig,
    *,
    output: _OutputPath = None,
    fail_on_drift: _FailOnDrift = False,
    verbatim: Verbatim = False,
) -> int:
    """Run `tamis compare`, and return the exit status."""
    from tamis.analyses.compare.analysis import CompareAnalysis
    from tamis.cli.console import create_message_console
    from tamis.cli.delivery import run_and_deliver
    from tamis.io.output_file import OutputFile
    from tamis.io.sinks.writers import WRITERS
    from tamis.render.terminal import print_message

    analysis = CompareAnalysis(_assign_sources(config), verbatim)
    file = None if output is None else OutputFile(output, [*_PAGE_SUFFIXES, *WRITERS])
    if file and file.suffix in _PAGE_SUFFIXES:
        result = run_and_deliver(analysis, None, [file], should_pipe_rows=False)
        with file.open_atomic() as stream:
            stream.write(result.to_html().encode())
        print_message(create_message_console(), f"Wrote {file.name}; open it in a browser.")
    else:
        result = run_and_deliver(analysis, output)
    return DRIFT_FOUND if fail_on_drift and result.has_drift else 0


def _assign_sources(config: CompareConfig) -> CompareConfig:
    """Distribute the positional arguments, which are all in `reference`, over both sides."""
    sources = config.reference
    if config.split is not None or not isinstance(sources, list):
        return config
    if len(sources) > 2:
        raise InputError(
            f"compare takes two sources, not {len(sources)}; put quotes around a glob, "
            "or give --split to compare periods of one table"
        )
    return replace(config, reference=sources[0], current=sources[1])
