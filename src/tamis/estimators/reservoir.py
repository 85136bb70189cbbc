"""The `Reservoir` estimator."""

from typing import Any

from tamis import sketches
from tamis.estimators.base import SelectionMixin, SketchEstimator
from tamis.serialization import StateReader


class Reservoir(SelectionMixin, SketchEstimator):
    """A uniform random sample of a stream, without replacement.

    Parameters
    ----------
    k : int, default=20
        Sample size.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    rows_ : ndarray of shape (n_selected, n_features)
        The selected rows.
    indices_ : ndarray of shape (n_selected,)
        Their indices in the stream, from 0.
    n_samples_seen_ : int
        Number of rows given so far.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "reservoir"

    def __init__(self, k: int = 20, *, random_state: Any = None) -> None:
        self.k = k
        self.random_state = random_state

    def _create_sketch(self) -> sketches.Reservoir:
        return sketches.Reservoir(self.k, self._get_seed())

    def _load_sketch(self, reader: StateReader) -> sketches.Reservoir:
        return sketches.Reservoir.from_state(reader)
