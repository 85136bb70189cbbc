"""`tamis series`."""

from typing import Annotated

from cyclopts import Parameter

from tamis.analyses.series.config import SeriesConfig
from tamis.cli.options import OutputPath, Verbatim

_PlotPath = Annotated[
    str | None,
    Parameter(help="Draw the series, with the incidents shaded, in this .png, .svg or .pdf file."),
]


def run_series(
    config: SeriesConfig,
    *,
    plot: _PlotPath = None,
    output: OutputPath = None,
    verbatim: Verbatim = False,
) -> None:
    """Run `tamis series`."""
    from tamis.analyses.series.analysis import SeriesAnalysis
    from tamis.cli.console import create_message_console
    from tamis.cli.delivery import run_and_deliver
    from tamis.io.output_file import OutputFile
    from tamis.render.terminal import print_message

    file = None if plot is None else OutputFile(plot, (".png", ".svg", ".pdf"))
    result = run_and_deliver(SeriesAnalysis(config, verbatim), output, [file] if file else [])
    if file:
        from tamis.render.figures import render_figure

        with file.open_atomic() as stream:
            stream.write(render_figure(result.plot(), file.suffix[1:]))
        print_message(create_message_console(), f"Drew {file.name}.")
