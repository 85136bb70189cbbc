"""Creates any saved estimator from its state."""

from tamis.estimators.base import SketchEstimator
from tamis.estimators.clusterer import Clusterer
from tamis.estimators.kmedian import KMedian
from tamis.estimators.outliers import OutlierDetector
from tamis.estimators.reservoir import Reservoir
from tamis.estimators.streakhc import StreaKHC
from tamis.estimators.submodular import SieveStreaming
from tamis.estimators.summarizer import Summarizer
from tamis.serialization import StateReader

_ESTIMATOR_CLASSES: dict[str, type[SketchEstimator]] = {
    "kmedian": KMedian,
    "clusterer": Clusterer,
    "outlier_detector": OutlierDetector,
    "reservoir": Reservoir,
    "sieve_streaming": SieveStreaming,
    "streakhc": StreaKHC,
    "summarizer": Summarizer,
}


def load_estimator(reader: StateReader) -> SketchEstimator:
    """Create the estimator that `SketchEstimator.to_state` described."""
    return reader.select_type(_ESTIMATOR_CLASSES).from_state(reader)
