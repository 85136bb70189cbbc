"""The default clustering as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from tamis.clustering.automatic import MAX_GROUP_COUNT, Groups, find_groups, parse_count_range
from tamis.compute import Ints
from tamis.estimators.base import SketchEstimator
from tamis.serialization import State, StateReader, create_state
from tamis.sketches.bounded_reservoir import BoundedReservoir

_SAMPLE_ROWS = 16_384  # As many as `tamis.cluster` samples.


class Clusterer(ClusterMixin, SketchEstimator):
    """Choose the number and the shape of clusters, from a stream in bounded memory.

    The columns should be on one scale, as `TableEncoder` gives them.

    Parameters
    ----------
    min_clusters : int, default=1
        Lowest number of clusters that may be chosen.
    max_clusters : int, default=256
        Highest number of clusters that may be chosen, from 2 to 256.
    random_state : int, Generator, RandomState or None, default=None
        Seed of the row sample. An int gives reproducible results.

    Attributes
    ----------
    n_clusters_ : int
        Number of clusters. They are numbered by descending size.
    is_clear_ : bool
        False if the data has no natural groups, so that the clusters are segments.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, after `fit`.
    n_samples_seen_ : int
        Number of rows given so far.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "clusterer"

    def __init__(
        self,
        min_clusters: int = 1,
        max_clusters: int = MAX_GROUP_COUNT,
        *,
        random_state: Any = None,
    ) -> None:
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of `X`, and label its rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.
        y : None
            Ignored. It exists for the scikit-learn API.

        Returns
        -------
        self : object
        """
        X = self._update_sketch(X, restart=True)
        self._cache["labels"] = self._result.assign(X)
        return self

    def predict(self, X: Any) -> Ints:
        """Return the cluster of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        groups: Groups = self._result
        return groups.assign(self._check_rows(X, reset=False))

    @property
    def labels_(self) -> Ints:
        """The cluster of each row that `fit` was given."""
        if (labels := self._get_fitted_attribute("_cache").get("labels")) is None:
            raise AttributeError("labels_ exists only after fit; call predict")
        return labels

    @property
    def n_clusters_(self) -> int:
        """The number of clusters."""
        return int(self._result.prototype_labels.max()) + 1

    @property
    def is_clear_(self) -> bool:
        """Whether the clusters are natural groups."""
        return self._result.is_clear

    def _create_sketch(self) -> BoundedReservoir:
        self._get_bounds()
        return BoundedReservoir(_SAMPLE_ROWS, self._get_seed())

    def _load_sketch(self, reader: StateReader) -> BoundedReservoir:
        return BoundedReservoir.from_state(reader)

    def _get_fit_state(self) -> State | None:
        labels = self._cache.get("labels")
        return None if labels is None else create_state("clusterer_fit", 1, labels=labels)

    def _load_fit_state(self, reader: StateReader) -> None:
        reader.check_type("clusterer_fit")
        shape = [self.n_samples_seen_]
        self._cache["labels"] = reader.get_array("labels", "i", shape, 0, MAX_GROUP_COUNT - 1)

    def _compute_result(self) -> Groups:
        X = np.asarray(self._sketch.result().values)
        return find_groups(X, self._sketch.seed, self._get_bounds()).sort_by_size(X)[0]

    def _get_bounds(self) -> tuple[int, int]:
        return parse_count_range((self.min_clusters, self.max_clusters), "the number of clusters")
