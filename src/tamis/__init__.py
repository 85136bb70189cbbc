"""Representative rows, groups and outliers of tables and streams, in bounded memory.

Public names load on first use, so that importing Tamis costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tamis import kernels as kernels
    from tamis.analyses.cluster.analysis import cluster as cluster
    from tamis.analyses.compare.analysis import compare as compare
    from tamis.analyses.dedupe.analysis import dedupe as dedupe
    from tamis.analyses.outliers.analysis import outliers as outliers
    from tamis.analyses.report.analysis import report as report
    from tamis.analyses.series.analysis import series as series
    from tamis.analyses.summarize.analysis import summarize as summarize
    from tamis.analyses.watch.function import watch as watch
    from tamis.clustering.algorithms import facility_location as facility_location
    from tamis.clustering.purity import dendrogram_purity as dendrogram_purity
    from tamis.errors import InputError as InputError
    from tamis.errors import TamisWarning as TamisWarning
    from tamis.estimators.clusterer import Clusterer as Clusterer
    from tamis.estimators.encoder import TableEncoder as TableEncoder
    from tamis.estimators.isolation import IsolationKernel as IsolationKernel
    from tamis.estimators.kmedian import KMedian as KMedian
    from tamis.estimators.outliers import IDK as IDK
    from tamis.estimators.outliers import GroupDetector as GroupDetector
    from tamis.estimators.outliers import OutlierDetector as OutlierDetector
    from tamis.estimators.pskc import PSKC as PSKC
    from tamis.estimators.reservoir import Reservoir as Reservoir
    from tamis.estimators.series import SeriesDetector as SeriesDetector
    from tamis.estimators.streakhc import StreaKHC as StreaKHC
    from tamis.estimators.submodular import Greedy as Greedy
    from tamis.estimators.submodular import SieveStreaming as SieveStreaming
    from tamis.estimators.summarizer import Summarizer as Summarizer
    from tamis.loading import load as load
    from tamis.selection.exemplar import Exemplar as Exemplar
    from tamis.selection.logdet import LogDet as LogDet

_MODULES = {
    "InputError": "errors",
    "TamisWarning": "errors",
    "kernels": "kernels",
    "Exemplar": "selection.exemplar",
    "LogDet": "selection.logdet",
    "Greedy": "estimators.submodular",
    "SieveStreaming": "estimators.submodular",
    "Reservoir": "estimators.reservoir",
    "Summarizer": "estimators.summarizer",
    "summarize": "analyses.summarize.analysis",
    "cluster": "analyses.cluster.analysis",
    "outliers": "analyses.outliers.analysis",
    "compare": "analyses.compare.analysis",
    "dedupe": "analyses.dedupe.analysis",
    "report": "analyses.report.analysis",
    "load": "loading",
    "KMedian": "estimators.kmedian",
    "PSKC": "estimators.pskc",
    "StreaKHC": "estimators.streakhc",
    "IsolationKernel": "estimators.isolation",
    "Clusterer": "estimators.clusterer",
    "OutlierDetector": "estimators.outliers",
    "TableEncoder": "estimators.encoder",
    "IDK": "estimators.outliers",
    "GroupDetector": "estimators.outliers",
    "SeriesDetector": "estimators.series",
    "series": "analyses.series.analysis",
    "watch": "analyses.watch.function",
    "dendrogram_purity": "clustering.purity",
    "facility_location": "clustering.algorithms",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tamis' has no attribute {name!r}")
    module = import_module(f"tamis.{_MODULES[name]}")
    return module if _MODULES[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
