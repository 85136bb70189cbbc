"""`tamis report`."""

from typing import Annotated

from cyclopts import Parameter

from tamis.analyses.report.config import ReportConfig

_PagePath = Annotated[str, Parameter(alias="-o", help="The page to write.")]


def run_report(config: ReportConfig, *, output: _PagePath = "report.html") -> None:
    """Run `tamis report`."""
    write_report(config, output)


def write_report(config: ReportConfig, path: str, title: str | None = None) -> None:
    """Run the analysis, write its page, and print the most serious findings."""
    from tamis.analyses.report.analysis import ReportAnalysis
    from tamis.analyses.report.result import PAGE_SUFFIXES, write_page
    from tamis.cli.console import create_message_console
    from tamis.cli.delivery import run_analysis
    from tamis.io.output_file import OutputFile
    from tamis.render.terminal import print_message

    file, console = OutputFile(path, PAGE_SUFFIXES), create_message_console()
    write_page(report := run_analysis(ReportAnalysis(config), [file]), file, title)
    for line in report.format_findings():
        print_message(console, line)
    print_message(console, f"Wrote {path}; open it in a browser.")
