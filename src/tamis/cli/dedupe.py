"""`tamis dedupe`."""

import sys
from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from tamis.analyses.dedupe.config import DedupeConfig
from tamis.cli.options import OUTPUT_OPTIONS, Verbatim

_OutputPath = Annotated[
    str | None,
    Parameter(
        alias="-o",
        group=OUTPUT_OPTIONS,
        help="Write the kept rows, unchanged, to a .csv, .tsv, .parquet, .jsonl or .txt file.",
    ),
]


def run_dedupe(
    config: DedupeConfig, *, output: _OutputPath = None, verbatim: Verbatim = False
) -> None:
    """Run `tamis dedupe`. Without `output`, a pipe receives the kept rows."""
    from rich.console import Console

    from tamis.analyses.dedupe.analysis import DedupeAnalysis
    from tamis.analyses.dedupe.output import write_kept_rows
    from tamis.cli.console import create_message_console, show_progress
    from tamis.io.file_errors import STDOUT_NAME, translate_write_errors
    from tamis.io.sinks.writers import DelimitedWriter, LineWriter
    from tamis.render.terminal import print_message, print_notes, print_rows

    messages = create_message_console()
    with show_progress(messages) as progress:
        analysis = DedupeAnalysis(replace(config, output=output, progress=progress), verbatim)
        result = analysis.run_sources(config.source, config.reference)
    if sys.stdout.isatty() and len(result.indices):
        console = Console()
        print_rows(result.wrap_examples(console.width), console)
    else:
        if output is None and not sys.stdout.isatty():
            reader = analysis.get_source_reader()
            writer_class = LineWriter if reader.is_plain_text else DelimitedWriter
            writer = writer_class(sys.stdout.buffer, verbatim=True)
            with translate_write_errors(STDOUT_NAME):
                write_kept_rows(reader, result.indices, writer, is_typed=False)
                writer.close()
        print_message(messages, f"{result.format_headline()}.")
    print_notes(result, messages)
