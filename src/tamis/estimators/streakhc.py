"""StreaKHC as a scikit-learn clusterer."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from tamis.clustering import streakhc
from tamis.compute import Floats, Ints
from tamis.errors import warn_if_fewer
from tamis.estimators.base import SketchEstimator
from tamis.serialization import State, StateReader
from tamis.validation import check_count


class StreaKHC(ClusterMixin, SketchEstimator):
    """Hierarchical clustering of a stream under the Isolation Kernel.

    Parameters
    ----------
    psi : int, default=15
        Number of cells in each partitioning.
    max_leaves : int, default=5000
        Capacity of the tree. It holds the latest rows of a stream, or a uniform sample of a longer
        table given to `fit`.
    n_clusters : int, default=2
        Number of flat clusters for `labels_`, `cut` and `predict`.
    t : int, default=300
        Number of partitionings.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    linkage_ : ndarray of shape (n_leaves - 1, 4)
        The tree, for `scipy.cluster.hierarchy`.
    leaves_ : ndarray of shape (n_leaves, n_features)
        The row in each leaf.
    leaf_indices_ : ndarray of shape (n_leaves,)
        Stream index of each leaf, in increasing order.
    labels_ : ndarray of shape (n_samples,)
        Cluster of each row given to `fit`. It is absent after `partial_fit`.
    n_samples_seen_ : int
        Number of rows given so far.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "streakhc"

    def __init__(
        self,
        psi: int = 15,
        max_leaves: int = 5000,
        n_clusters: int = 2,
        t: int = 300,
        random_state: Any = None,
    ) -> None:
        self.psi = psi
        self.max_leaves = max_leaves
        self.n_clusters = n_clusters
        self.t = t
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Discard the current tree, learn from `X`, and label all its rows.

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
        sketch = self._create_sketch()
        with self._unchanged_on_error():
            X = self._check_rows(X, reset=True)
            is_within_capacity = len(X) <= sketch.max_leaves
            self._set_sketch(
                sketch.update(X) if is_within_capacity else sketch.start_from_sample(X)
            )
            labels = self.cut()
            self._cache["labels"] = (
                labels if is_within_capacity else self._result.assign(X, self.n_clusters)
            )
        return self

    def cut(self, n_clusters: int | None = None) -> Ints:
        """Cut the tree into flat clusters.

        Parameters
        ----------
        n_clusters : int or None, default=None
            Number of clusters. None uses the constructor's `n_clusters`.

        Returns
        -------
        ndarray of shape (n_leaves,)
            Cluster of each leaf. Cluster 0 is the largest.
        """
        k = self.n_clusters if n_clusters is None else n_clusters
        labels = self._result.cut(k)
        warn_if_fewer(labels.max() + 1, k)
        return labels

    def predict(self, X: Any) -> Ints:
        """Return the cluster of each row's nearest leaf.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._result.assign(self._check_rows(X, reset=False), self.n_clusters)

    @property
    def linkage_(self) -> Floats:
        """The tree, for `scipy.cluster.hierarchy`. Leaf i is the row at `leaf_indices_[i]`."""
        return self._result.linkage

    @property
    def leaf_indices_(self) -> Ints:
        """The stream position of each leaf, in rising order."""
        return self._result.leaves.positions.copy()

    @property
    def leaves_(self) -> Floats:
        """The row in each leaf."""
        return self._result.leaves.values.copy()

    @property
    def labels_(self) -> Ints:
        """The cluster of each row given to `fit`."""
        if "labels" not in vars(self).get("_cache", ()):
            raise AttributeError("labels_ comes from fit; after partial_fit, use cut or predict")
        return self._cache["labels"]

    def _create_sketch(self) -> streakhc.StreaKHC:
        check_count("n_clusters", self.n_clusters)
        return streakhc.StreaKHC(self.psi, self.t, self.max_leaves, self._get_seed())

    def _load_sketch(self, reader: StateReader) -> streakhc.StreaKHC:
        return streakhc.StreaKHC.from_state(reader)

    def _get_fit_state(self) -> State | None:
        return {"labels": self.labels_.astype(np.int64)} if "labels" in self._cache else None

    def _load_fit_state(self, reader: StateReader) -> None:
        max_label = self._sketch.max_leaves - 1
        self._cache["labels"] = reader.get_array(
            "labels", "i", [self.n_samples_seen_], 0, max_label
        )
