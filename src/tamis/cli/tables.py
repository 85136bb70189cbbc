"""The commands whose only output is a table of rows."""

from tamis.analyses.cluster.config import ClusterConfig
from tamis.analyses.outliers.config import OutlierConfig
from tamis.analyses.summarize.config import SummaryConfig
from tamis.cli.options import OutputPath, Verbatim


def run_summarize(
    config: SummaryConfig, *, output: OutputPath = None, verbatim: Verbatim = False
) -> None:
    """Run `tamis summarize`."""
    from tamis.analyses.summarize.analysis import SummaryAnalysis
    from tamis.cli.delivery import run_and_deliver

    run_and_deliver(SummaryAnalysis(config, verbatim), output)


def run_cluster(
    config: ClusterConfig, *, output: OutputPath = None, verbatim: Verbatim = False
) -> None:
    """Run `tamis cluster`."""
    from tamis.analyses.cluster.analysis import ClusterAnalysis
    from tamis.cli.delivery import run_and_deliver

    run_and_deliver(ClusterAnalysis(config, verbatim), output)


def run_outliers(
    config: OutlierConfig, *, output: OutputPath = None, verbatim: Verbatim = False
) -> None:
    """Run `tamis outliers`."""
    from tamis.analyses.outliers.analysis import OutlierAnalysis
    from tamis.cli.delivery import run_and_deliver

    run_and_deliver(OutlierAnalysis(config, verbatim), output)
