"""The list of commands, and the parsing of their arguments."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from tamis.analyses.cluster.config import ClusterConfig
from tamis.analyses.compare.config import CompareConfig
from tamis.analyses.dedupe.config import DedupeConfig
from tamis.analyses.outliers.config import OutlierConfig
from tamis.analyses.report.config import ReportConfig
from tamis.analyses.series.config import SeriesConfig
from tamis.analyses.summarize.config import SummaryConfig
from tamis.analyses.watch.config import WatchConfig
from tamis.cli.compare import run_compare
from tamis.cli.dedupe import run_dedupe
from tamis.cli.demo import run_demo
from tamis.cli.merge import run_merge
from tamis.cli.options import create_command
from tamis.cli.report import run_report
from tamis.cli.series import run_series
from tamis.cli.tables import run_cluster, run_outliers, run_summarize
from tamis.cli.watch import run_watch
from tamis.errors import InputError

_COMMANDS: dict[str, Any] = {
    "summarize": create_command(SummaryConfig, run_summarize),
    "cluster": create_command(ClusterConfig, run_cluster),
    "outliers": create_command(OutlierConfig, run_outliers),
    "compare": create_command(CompareConfig, run_compare),
    "dedupe": create_command(DedupeConfig, run_dedupe),
    "series": create_command(SeriesConfig, run_series),
    "watch": create_command(WatchConfig, run_watch),
    "report": create_command(ReportConfig, run_report),
    "merge": run_merge,
    "demo": run_demo,
}

app = App(
    name="tamis",
    help="Find what stands for, groups, or is odd in a table too big to read.",
    version=lambda: import_module("importlib.metadata").version("tamis"),
    default_parameter=Parameter(negative=()),
)
for index, (name, function) in enumerate(_COMMANDS.items()):
    app.command(function, name=name, sort_key=index)


def run_app(arguments: Sequence[str] | None) -> int:
    """Parse the arguments, run the command that they name, and return its exit status."""
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        error.verbose = False
        usage = " ".join(["tamis", *(error.command_chain or ()), "--help"])
        raise InputError(f"{' '.join(str(error).split())} See '{usage}'.") from error
    return command(*bound.args, **bound.kwargs) or 0
