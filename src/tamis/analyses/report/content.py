"""All that a report shows."""

from dataclasses import dataclass

from tamis.analyses.cluster.result import ClusterResult
from tamis.analyses.outliers.result import OutlierResult
from tamis.analyses.report.findings import Finding
from tamis.analyses.series.result import SeriesResult
from tamis.analyses.summarize.analysis import SummaryResult
from tamis.compute import Floats
from tamis.diagnostics import Diagnostic
from tamis.engine.state import PipelineState
from tamis.features.retention import IndexedRows


@dataclass(frozen=True, repr=False, eq=False)
class ReportContent:
    """The results behind the page.

    `coverage` has a row for each of some k: k, the picks' mean distance, and random rows'.
    `preview` has the first and last rows of the table or, without a second pass, of its sample.
    """

    state: PipelineState
    findings: list[Finding]
    preview: IndexedRows
    summary: SummaryResult
    clusters: ClusterResult
    outliers: OutlierResult
    series: SeriesResult | None
    coverage: Floats
    image_size: tuple[int, int] | None
    diagnostics: list[Diagnostic]
