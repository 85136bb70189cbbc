"""The `KMedian` estimator."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from tamis.centers import move_centers_in_pass
from tamis.clustering.algorithms import cluster_matrix, create_kmedian_sketch, load_kmedian_sketch
from tamis.clustering.kmedian import KMedianSketch
from tamis.clustering.result import Clusters
from tamis.clustering.space import as_distances
from tamis.compute import (
    METRICS,
    Floats,
    Ints,
    as_weights,
    compute_distances,
    find_nearest,
    sum_by_nearest,
)
from tamis.errors import InputError, warn_if_fewer
from tamis.estimators.base import SketchEstimator
from tamis.serialization import State, StateReader
from tamis.validation import check_choice, check_count


class KMedian(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, SketchEstimator):
    """Centers that minimize the mean distance to the nearest one, in one pass and bounded memory.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters. "auto" chooses up to 64 by the silhouette.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine", "precomputed"}, default="euclidean"
        The distance between rows. "sqeuclidean" gives k-means. "precomputed" needs `fit`.
    algorithm : {"coreset", "stream", "lsearch", "primal-dual"}, default="coreset"
        The last three are published algorithms, whose centers are always real rows.
    medoids : bool, default=False
        Whether the centers must be real rows.
    memory : int, optional
        The number of points on one level of "stream" and "lsearch".
    random_state : int, Generator or RandomState, optional
        The seed. The same rows and seed give the same result for any batching and thread count.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features) or None
        The centers, the largest cluster first. None for a precomputed matrix.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. Only `fit` sets it.
    weights_ : ndarray of shape (n_clusters_,)
        The weight of each cluster: exact after `fit`, estimated after `partial_fit`.
    cost_ : float
        The mean distance to the nearest center: exact after `fit`, estimated after `partial_fit`.
    n_clusters_ : int
        The number of clusters found.
    medoid_indices_ : ndarray of shape (n_clusters_,) or None
        The stream positions of the centers, if they are real rows.
    lower_bound_ : float or None
        From "primal-dual" on all rows: a lower bound on `cost_` for any real rows as centers.

    Examples
    --------
    >>> KMedian(2, random_state=0).fit([[0.0], [1.0], [2.0], [9.0]]).labels_.tolist()
    [0, 0, 0, 1]
    """

    state_type = "kmedian"

    def __init__(
        self,
        n_clusters: int | str = 8,
        metric: str = "euclidean",
        algorithm: str = "coreset",
        *,
        medoids: bool = False,
        memory: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.algorithm = algorithm
        self.medoids = medoids
        self.memory = memory
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. A further pass gives `labels_`, and exact `weights_` and `cost_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their square distance matrix if `metric` is "precomputed".
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights, by default all 1.

        Returns
        -------
        self : KMedian
        """
        with self._unchanged_on_error():
            X = self._check_rows(X, reset=True)
            weights = as_weights(sample_weight, len(X))
            if weights is not None and not weights.any():
                raise InputError("sample_weight is zero for every row; at least one must be above")
            if self._precomputed:
                settings = self._get_k(), self.algorithm, self.memory, self._get_seed()
                self._set_sketch(None)
                self._cache["result"] = self._warn_if_fewer(
                    cluster_matrix(as_distances(X), weights, *settings)
                )
            else:
                self._set_sketch(self._create_sketch().update(X, weights))
            self._label_rows(X, weights)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a further batch. A batch that is refused changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows of the batch.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights, by default all 1.

        Returns
        -------
        self : KMedian
        """
        self._update_sketch(X, restart=False, weights=sample_weight)
        return self

    def with_clusters(self, n_clusters: int) -> Self:
        """Return a fitted copy with another number of clusters, without a further pass.

        Parameters
        ----------
        n_clusters : int
            The number of clusters of the copy.

        Returns
        -------
        KMedian
        """
        self._check_streams()
        _ = self.n_samples_seen_
        clone = copy.copy(self)
        clone.n_clusters = check_count("n_clusters", n_clusters)
        clone._set_sketch(copy.deepcopy(self._sketch))
        return clone

    def predict(self, X: Any) -> Ints:
        """Return the nearest center of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their distances to the fitted rows if `metric` is "precomputed".

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        centers = self._result.centers
        if self._precomputed:
            return self.transform(X).argmin(axis=1)
        return find_nearest(self._check_rows(X, reset=False), centers, self.metric)[0]

    def transform(self, X: Any) -> Floats:
        """Return the distance from each row to each center.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their distances to the fitted rows if `metric` is "precomputed".

        Returns
        -------
        ndarray of shape (n_samples, n_clusters_)
        """
        found, X = self._result, self._check_rows(X, reset=False)
        if self._precomputed:
            return as_distances(X, self.n_features_in_)[:, found.typical]
        return compute_distances(found.centers, X, self.metric).T

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the summed distance to the nearest center, so that higher is better.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, or their distances to the fitted rows if `metric` is "precomputed".
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights, by default all 1.

        Returns
        -------
        float
        """
        centers, X = self._result.centers, self._check_rows(X, reset=False)
        weights = as_weights(sample_weight, len(X))
        if self._precomputed:
            return -float(
                (self.transform(X).min(axis=1) * (1 if weights is None else weights)).sum()
            )
        return -float(sum_by_nearest(X, centers, self.metric, weights)[1].sum())

    @property
    def cluster_centers_(self) -> Floats | None:
        """The centers; None for a precomputed matrix."""
        centers = self._result.centers
        return None if self._precomputed else centers

    @property
    def weights_(self) -> Floats:
        """The weight of the rows in each cluster."""
        return self._result.weights

    @property
    def cost_(self) -> float:
        """The mean distance to the nearest center. After `partial_fit` it is the sketch's."""
        return self._result.cost

    @property
    def n_clusters_(self) -> int:
        """How many clusters there are."""
        return len(self._result.weights)

    @property
    def medoid_indices_(self) -> Ints | None:
        """The positions of the centers, if they are real rows."""
        return self._result.medoids

    @property
    def lower_bound_(self) -> float | None:
        """From primal-dual on all rows: no real rows as centers have a lower `cost_`."""
        return self._result.lower_bound

    @property
    def labels_(self) -> Ints:
        """The cluster of each row given to `fit`."""
        if "labels" not in vars(self).get("_cache", ()):
            raise AttributeError("labels_ comes from fit; after partial_fit, use predict")
        return self._cache["labels"]

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._precomputed
        return tags

    def _get_k(self) -> int | None:
        if isinstance(self.n_clusters, str) and self.n_clusters == "auto":
            return None
        return check_count('n_clusters, unless "auto",', self.n_clusters)

    def _check_streams(self) -> None:
        if check_choice("metric", self.metric, [*METRICS, "precomputed"]) == "precomputed":
            raise InputError("a precomputed matrix is not a stream: give all of it to fit")

    def _create_sketch(self) -> Any:
        self._check_streams()
        settings = self.metric, self.algorithm, bool(self.medoids), self.memory
        return create_kmedian_sketch(self._get_k(), *settings, self._get_seed())

    def _load_sketch(self, reader: StateReader) -> Any:
        return load_kmedian_sketch(reader)

    @property
    def _has_sketch(self) -> bool:
        return not self._precomputed

    def _get_fit_state(self) -> State | None:
        if "labels" not in self._cache:
            return None
        return {"clusters": self._result.to_state(), "labels": self._cache["labels"]}

    def _load_fit_state(self, reader: StateReader) -> None:
        clusters, feature_count = (
            Clusters.from_state(reader.get_child("clusters")),
            self.n_features_in_,
        )
        if self._precomputed:
            row_count, is_consistent = feature_count, clusters.typical.max() < feature_count
        else:
            row_count, is_consistent = (
                self._sketch.n_rows,
                clusters.centers.shape[1] == feature_count,
            )
        reader.require(is_consistent, "clusters", f"does not match {feature_count} features")
        labels = reader.get_array("labels", "i", [row_count], 0, len(clusters.centers) - 1)
        self._cache.update(result=clusters, labels=labels)

    def _compute_result(self) -> Clusters:
        if not self._sketch.has_weight():
            raise self._create_not_ready_error()
        return self._warn_if_fewer(self._sketch.result(self._get_k()))

    def _warn_if_fewer(self, found: Clusters) -> Clusters:
        warn_if_fewer(len(found.weights), self._get_k() or 0)
        return found

    def _label_rows(self, X: Floats, weights: Floats | None) -> None:
        """Assign all rows, and replace the sketch's estimates by exact weights and cost."""
        found: Clusters = self._result
        if self._precomputed:
            centers, distances = found.centers, X[:, found.typical]
            labels, costs = distances.argmin(axis=1), distances.min(axis=1)
            costs = costs if weights is None else costs * weights
            cluster_weights = np.bincount(labels, weights, len(centers)).astype(float)
        else:
            labels = np.empty(len(X), np.int64)
            centers, cluster_weights, costs = self._assign_rows(X, weights, labels)
        cost = float(costs.sum() / cluster_weights.sum())
        found = replace(found, centers=centers, weights=cluster_weights, cost=cost)
        self._cache.update(result=found, labels=labels)

    def _assign_rows(
        self, X: Floats, weights: Floats | None, labels: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """Fill `labels`, and return the centers with their weights and terms of the total cost.

        Free centers that were fitted to a coreset first take one step on all rows.
        """
        found: Clusters = self._result
        if isinstance(self._sketch, KMedianSketch) and self._sketch.has_all_rows_for_large_k():
            labels[:] = -1
            labels[found.rows.positions] = found.labels
            missing = np.flatnonzero(labels < 0)
            labels[missing] = find_nearest(X[missing], found.centers, self.metric)[0]
            return found.centers, found.weights, found.cost * found.weights
        if not found.real and len(found.rows) < len(X) and "euclid" in self.metric:
            moved, cost = move_centers_in_pass(X, weights, found.centers, self.metric)
            cluster_weights, costs = sum_by_nearest(X, moved, self.metric, weights, labels)
            if cluster_weights.all() and costs.sum() <= cost * (1 + 1e-9):
                return moved, cluster_weights, costs
        return found.centers, *sum_by_nearest(X, found.centers, self.metric, weights, labels)
