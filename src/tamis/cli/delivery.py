"""What every command does around its analysis: guard the outputs, and deliver the result."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from rich.console import Console

from tamis.analyses.base import ConfiguredAnalysis
from tamis.analyses.result import Result
from tamis.cli.console import create_message_console, show_progress
from tamis.cli.options import STDIN
from tamis.io.file_errors import STDOUT_NAME, translate_write_errors
from tamis.io.output_file import OutputFile
from tamis.io.sinks import DelimitedWriter
from tamis.render.terminal import print_message, print_notes, print_rows

Output = TypeVar("Output")
R = TypeVar("R", bound=Result)


def run_analysis(
    analysis: ConfiguredAnalysis[Any, Any, Output], outputs: Sequence[OutputFile]
) -> Output:
    """Run with a progress bar. `outputs` are the files that the command writes afterwards."""
    analysis.add_output_files(outputs, [STDIN])
    with show_progress(create_message_console()) as progress:
        analysis.config = replace(analysis.config, progress=progress)
        return analysis.run()


def run_and_deliver(
    analysis: ConfiguredAnalysis[Any, Any, R],
    output_path: str | None,
    other_outputs: Sequence[OutputFile] = (),
    should_pipe_rows: bool = True,
) -> R:
    """Run, and send the rows to a file, the terminal or a pipe, and the rest to standard error."""
    sink, messages = analysis.create_sink(output_path), create_message_console()
    result = run_analysis(analysis, [*filter(None, [sink]), *other_outputs])
    closing_messages = []
    if sink:
        with sink.open() as writer:
            writer.write(result.batch)
        closing_messages = [*map(str, writer.diagnostics), f"Wrote {sink.name}."]
    if sys.stdout.isatty():
        print_rows(result, Console())
    else:
        if should_pipe_rows and not sink:
            writer = DelimitedWriter(sys.stdout.buffer, analysis.verbatim)
            with translate_write_errors(STDOUT_NAME):
                writer.write(result.batch)
                writer.close()
            closing_messages = [*map(str, writer.diagnostics)]
        print_message(messages, f"{result.format_headline()}.")
    print_notes(result, messages)
    for message in closing_messages:
        print_message(messages, message)
    return result
