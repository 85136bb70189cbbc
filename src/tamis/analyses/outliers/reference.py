"""The statistics of a reference table or state, against which other rows are scored."""

from tamis.analyses.outliers.config import OutlierConfig
from tamis.analyses.statistics import StatisticsAnalysis
from tamis.anomaly.detector import SAMPLE_ROWS
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.state import PipelineState
from tamis.io.output_file import OutputFile

Reference = tuple[PipelineState, list[Diagnostic]]

_REFERENCE_READ = DiagnosticType(
    "reference_read", "Scored against {count:noun=row} of {name}; nothing was learned from these."
)


class _ReferenceAnalysis(StatisticsAnalysis[OutlierConfig]):
    command = "outliers"
    sample_capacity = SAMPLE_ROWS


def read_reference(config: OutlierConfig, outputs: list[OutputFile]) -> Reference:
    """Return the finished state of `config.reference`, which none of `outputs` may overwrite."""
    state, context = _ReferenceAnalysis(config).read_statistics(config.reference, outputs)
    read = _REFERENCE_READ(count=state.n_rows, name=context.source_name)
    return state, [*context.diagnostics, read]
