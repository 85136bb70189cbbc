"""The outlier detectors: our default, and IDK for rows and for groups."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from tamis.anomaly import idk
from tamis.anomaly.alarms import check_rate
from tamis.anomaly.component import DetectorInput
from tamis.anomaly.detector import SAMPLE_ROWS, Detector, compute_threshold
from tamis.compute import Floats, Ints, as_rows
from tamis.errors import InputError
from tamis.estimators.base import Estimator, SketchEstimator
from tamis.kernels.isolation import draw_cells
from tamis.serialization import StateReader
from tamis.sketches.bounded_reservoir import BoundedReservoir
from tamis.validation import check_count


class _ThresholdMixin(OutlierMixin, ABC):
    """Converts scores to decisions by scikit-learn's convention."""

    offset_: Any

    @abstractmethod
    def score_samples(self, X: Any) -> Floats: ...

    def decision_function(self, X: Any) -> Floats:
        """Return the scores minus `offset_`, so that outliers are negative.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Return -1 for each outlier and 1 for each inlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)


class OutlierDetector(_ThresholdMixin, SketchEstimator):
    """Find rows that are extreme, lie between clusters, or break a relation between columns.

    It scales the columns itself, and learns from a stream in bounded memory.

    Parameters
    ----------
    false_alarm_rate : float or None, default=None
        Fraction of inliers that `predict` may flag, in (0, 0.5). None is one in `n_samples_seen_`,
        and at most 0.001.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    offset_ : float
        Score below which `predict` returns -1.
    n_samples_seen_ : int
        Number of rows given so far.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "outlier_detector"

    def __init__(self, false_alarm_rate: float | None = None, *, random_state: Any = None) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    def score_samples(self, X: Any) -> Floats:
        """Score each row. Lower is more anomalous.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
            The base-10 logarithm of the probability that an inlier is as extreme.
        """
        detector: Detector = self._result
        X = self._check_rows(X, reset=False)
        return -detector.evaluate(DetectorInput.create(len(X), X)).get_total_scores()

    @property
    def offset_(self) -> float:
        """The score below which a row is anomalous."""
        return -compute_threshold(self.false_alarm_rate, self.n_samples_seen_)

    def _create_sketch(self) -> BoundedReservoir:
        compute_threshold(self.false_alarm_rate)
        return BoundedReservoir(SAMPLE_ROWS, self._get_seed())

    def _load_sketch(self, reader: StateReader) -> BoundedReservoir:
        return BoundedReservoir.from_state(reader)

    def _compute_result(self) -> Detector:
        if not self._sketch.n_rows:
            raise InputError("there are no rows to learn from")
        values, rng = self._sketch.result().values, np.random.default_rng(self._sketch.seed)
        return Detector(DetectorInput.create(len(values), values), rng)


class IDK(_ThresholdMixin, Estimator):
    """Score a row by its Isolation Kernel similarity to all the data, as published.

    Scale the columns to [0, 1] first. `predict` also flags every row that lies in no cell.

    Parameters
    ----------
    psi : int, default=8
        Number of spheres in each partitioning.
    t : int, default=100
        Number of partitionings.
    false_alarm_rate : float, default=0.001
        Fraction of inliers that `predict` may flag, in (0, 0.5).
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    mean_map_ : MeanMap
        Mean map of the training rows.
    offset_ : float
        Score below which `predict` returns -1.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    def __init__(
        self, psi: int = 8, t: int = 100, false_alarm_rate: float = 0.001, random_state: Any = None
    ) -> None:
        self.psi = psi
        self.t = t
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw `t` samples of `psi` spheres from `X`, and count its rows in each.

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
        with self._unchanged_on_error():
            X, rng = self._check_rows(X, reset=True), np.random.default_rng(self._get_seed())
            self.mean_map_ = idk.fit_idk(X, self.psi, self.t, rng)
            sample = X[:: 1 + len(X) // 65_536]
            self.offset_ = _compute_offset(
                idk.compute_similarities(self.mean_map_, sample), self.false_alarm_rate
            )
        return self

    def score_samples(self, X: Any) -> Floats:
        """Return K(x, data) for each row. Lower is more anomalous.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
            Similarities from 0 to 1.
        """
        return idk.compute_similarities(
            self._get_fitted_attribute("mean_map_"), self._check_rows(X, reset=False)
        )


class GroupDetector(OutlierMixin, Estimator):
    """Find groups of rows whose distribution is anomalous (IDK²), as published.

    Results have one entry for each group, in the sorted order of the labels.

    Parameters
    ----------
    psi : int, default=8
        Number of spheres in each partitioning of the rows.
    group_psi : int, default=2
        Number of spheres in each partitioning of the groups.
    t : int, default=100
        Number of partitionings.
    false_alarm_rate : float, default=0.001
        Fraction of normal groups that `predict` may flag, in (0, 0.5).
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    groups_ : ndarray of shape (n_groups,)
        Sorted labels of the training groups.
    scores_ : ndarray of shape (n_groups,)
        Their scores.
    cells_ : Kernel
        Partitionings of the rows.
    mean_map_ : MeanMap
        Mean map of the groups' mean maps.
    offset_ : float
        Score below which `predict` returns -1.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    def __init__(
        self,
        psi: int = 8,
        group_psi: int = 2,
        t: int = 100,
        false_alarm_rate: float = 0.001,
        random_state: Any = None,
    ) -> None:
        self.psi = psi
        self.group_psi = group_psi
        self.t = t
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the distribution of the groups, and score them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or list of such arrays
            Rows, or one array for each group.
        y : None
            Ignored. It exists for the scikit-learn API.
        groups : array-like of shape (n_samples,) or None, default=None
            Group label of each row. Without labels or a list, each row is its own group.

        Returns
        -------
        self : object
        """
        with self._unchanged_on_error():
            X, self.groups_, group_indices = self._check_groups(X, groups, reset=True)
            rng = np.random.default_rng(self._get_seed())
            self.cells_ = draw_cells(X, "sphere", self.psi, self.t, rng)
            maps = idk.compute_group_maps(self.cells_, X, group_indices)
            psi = check_count("group_psi", self.group_psi, minimum=2)
            self.mean_map_ = idk.fit_second_level(maps, psi, self.t, rng)
            self.scores_ = idk.compute_similarities(self.mean_map_, maps)
            # Groups are few, so an anomalous one is sometimes a center and never scores 0.
            quantile_offset = _compute_offset(self.scores_, self.false_alarm_rate)
            self.offset_ = max(quantile_offset, 0.1 * float(np.median(self.scores_)))
        return self

    def score_samples(self, X: Any, groups: Any = None) -> Floats:
        """Return each group's similarity to the training groups. Lower is more anomalous.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or list of such arrays
            Rows, or one array for each group.
        groups : array-like of shape (n_samples,) or None, default=None
            Group label of each row. Without labels or a list, each row is its own group.

        Returns
        -------
        ndarray of shape (n_groups,)
            Similarities from 0 to 1.
        """
        cells = self._get_fitted_attribute("cells_")
        X, _, group_indices = self._check_groups(X, groups, reset=False)
        return idk.compute_similarities(
            self.mean_map_, idk.compute_group_maps(cells, X, group_indices)
        )

    def decision_function(self, X: Any, groups: Any = None) -> Floats:
        """Return the scores minus `offset_`, so that anomalous groups are negative.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or list of such arrays
            Rows, or one array for each group.
        groups : array-like of shape (n_samples,) or None, default=None
            Group label of each row. Without labels or a list, each row is its own group.

        Returns
        -------
        ndarray of shape (n_groups,)
        """
        return self.score_samples(X, groups) - self.offset_

    def predict(self, X: Any, groups: Any = None) -> Ints:
        """Return -1 for each anomalous group and 1 for each normal one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or list of such arrays
            Rows, or one array for each group.
        groups : array-like of shape (n_samples,) or None, default=None
            Group label of each row. Without labels or a list, each row is its own group.

        Returns
        -------
        ndarray of shape (n_groups,)
        """
        return np.where(self.decision_function(X, groups) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> Ints:
        """Call `fit`, and then `predict` on the same groups.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or list of such arrays
            Rows, or one array for each group.
        y : None
            Ignored. It exists for the scikit-learn API.
        groups : array-like of shape (n_samples,) or None, default=None
            Group label of each row. Without labels or a list, each row is its own group.

        Returns
        -------
        ndarray of shape (n_groups,)
        """
        return np.where(self.fit(X, groups=groups).scores_ < self.offset_, -1, 1)

    def _check_groups(self, X: Any, groups: Any, reset: bool) -> tuple[Floats, Any, Ints]:
        """Return all rows, the sorted labels, and each row's index among the labels."""
        is_group_list = isinstance(X, list | tuple | np.ndarray) and len(X) and np.ndim(X[0]) == 2
        if groups is None and is_group_list:
            parts = [as_rows(part, f"group {i}") for i, part in enumerate(X)]
            if not all(len(part) and part.shape[1] == parts[0].shape[1] for part in parts):
                raise InputError("every group needs at least one row, and the same columns")
            X, groups = np.vstack(parts), np.repeat(np.arange(len(parts)), [*map(len, parts)])
        X = self._check_rows(X, reset)
        groups = np.arange(len(X)) if groups is None else np.asarray(groups)
        if groups.shape != (len(X),):
            raise InputError(f"groups must have shape ({len(X)},), not {groups.shape}")
        return X, *np.unique(groups, return_inverse=True)


def _compute_offset(scores: Floats, rate: float) -> float:
    return max(float(np.quantile(scores, check_rate(rate), method="lower")), np.finfo(float).tiny)
