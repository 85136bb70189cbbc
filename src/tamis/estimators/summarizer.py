"""The `Summarizer` estimator."""

from collections import Counter
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, as_rows, sum_by_nearest
from tamis.errors import InputError, warn_if_fewer
from tamis.estimators.base import SelectionMixin, SketchEstimator
from tamis.estimators.isolation import IsolationKernel
from tamis.kernels import Kernel, load_kernel
from tamis.selection.default import create_summary_sketch, load_summary_sketch
from tamis.selection.result import Summary
from tamis.serialization import State, StateReader
from tamis.sketches import Rows
from tamis.sketches.coreset import Coreset
from tamis.sketches.rows import read_matrix


class Summarizer(SelectionMixin, SketchEstimator):
    """Select `k` real rows that summarize a stream, in one pass and bounded memory.

    `rows_`, `indices_` and `weights_` are in order of decreasing weight.

    Parameters
    ----------
    k : int, default=20
        Number of rows to select.
    goal : {"representative", "diverse"}, default="representative"
        Minimize the mean distance to the nearest selected row under `metric`, or maximize 1/2 log
        det(I + K) under `kernel`.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
        Distance between rows.
    kernel : Kernel, IsolationKernel, callable or None, default=None
        Kernel of a diverse summary. None selects one that suits `metric`.
    given : array-like of shape (n_given, n_features) or None, default=None
        Rows that are already selected. The new rows cover what these do not. If `given` and `X`
        both have column names, the columns are matched by name, and extra ones are ignored.
    skip_junk : bool, default=False
        Whether a diverse summary skips rows that are far from all others.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    rows_ : ndarray of shape (n_selected, n_features)
        The selected rows.
    indices_ : ndarray of shape (n_selected,)
        Their indices in the stream, from 0.
    weights_ : ndarray of shape (n_selected,)
        Number of rows nearest to each selected row: exact after `fit`, else an estimate.
    score_ : float
        Mean distance to the nearest selected row, or the log-determinant if diverse.
    random_score_ : float
        The same score for as many random rows.
    kernel_ : Kernel or None
        Kernel of a diverse summary, with the bandwidth that it used.
    n_samples_seen_ : int
        Number of rows given so far.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "summarizer"

    def __init__(
        self,
        k: int = 20,
        goal: str = "representative",
        *,
        metric: str = "euclidean",
        kernel: Any = None,
        given: Any = None,
        skip_junk: bool = False,
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.goal = goal
        self.metric = metric
        self.kernel = kernel
        self.given = given
        self.skip_junk = skip_junk
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Summarize `X`. A second pass makes `weights_` exact counts.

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
        summary: Summary = self._result
        if isinstance(self._sketch, Coreset) and self._sketch.has_all_rows_for_large_k():
            self._cache.update(is_exact=True)
            return self
        given = getattr(self._sketch, "given", None)
        centers = summary.values if given is None else np.vstack([given, summary.values])
        counts, costs = sum_by_nearest(X, centers, self.metric)
        if self.goal == "representative":
            summary = replace(summary, score=float(costs.sum() / len(X)))
        picks = Rows(
            summary.values, summary.positions, counts[len(centers) - len(summary.values) :]
        )
        exact_summary = Summary.of(picks, summary.score, summary.random_score, summary.kernel)
        self._cache.update(result=exact_summary, is_exact=True)
        return self

    @property
    def weights_(self) -> Floats:
        """How many rows each pick stands for: those to which it is the nearest."""
        return self._result.weights

    @property
    def score_(self) -> float:
        """The mean distance to the nearest pick, or for `goal="diverse"` the log-determinant."""
        return self._result.score

    @property
    def random_score_(self) -> float:
        """What as many random rows score."""
        return self._result.random_score

    @property
    def kernel_(self) -> Kernel | None:
        """The kernel of a diverse summary, with the bandwidth that it used."""
        return self._result.kernel

    def _create_sketch(self) -> Any:
        given = self._get_given_rows().copy() if self._has_given else None
        settings = self.k, self.goal, self.metric, self.kernel, self._get_seed()
        sketch: Any = create_summary_sketch(*settings, given is not None, bool(self.skip_junk))
        if given is not None:
            sketch.given = given
        return sketch

    def _load_sketch(self, reader: StateReader) -> Any:
        return load_summary_sketch(reader)

    def _encode_parameter(self, name: str, value: Any) -> Any:
        if name == "given":
            return self._encode_given() if self._has_given else None
        return super()._encode_parameter(name, value)

    def _encode_given(self) -> Floats | pa.Table:
        rows, names = self._get_given_rows(), self._get_given_names()
        return rows if names is None else pa.table(list(rows.T), names)

    @classmethod
    def _load_parameter(cls, reader: StateReader, name: str) -> Any:
        if name not in ("given", "kernel") or reader.is_null(name):
            return super()._load_parameter(reader, name)
        if name == "given":
            if not isinstance(table := reader.get_value(name), pa.Table):
                return read_matrix(reader, name)
            is_numeric = all(map(pa.types.is_floating, table.schema.types))
            is_unique = len(set(table.column_names)) == table.num_columns
            reader.require(is_numeric and is_unique, name, "must have distinct float columns")
            return table
        kernel = reader.get_child(name)
        is_estimator = kernel.get_string("type") == IsolationKernel.state_type
        return IsolationKernel.from_state(kernel) if is_estimator else load_kernel(kernel)

    def _get_fit_state(self) -> State | None:
        return {"summary": self._result.to_state()} if "is_exact" in self._cache else None

    def _load_fit_state(self, reader: StateReader) -> None:
        summary = Summary.from_state(reader.get_child("summary"))
        has_width = not len(summary.values) or summary.values.shape[1] == self.n_features_in_
        reader.require(has_width, "summary", f"does not have {self.n_features_in_} columns")
        is_seen = (summary.positions < self.n_samples_seen_).all()
        reader.require(is_seen, "summary", f"has a position beyond {self.n_samples_seen_} rows")
        self._cache.update(result=summary, is_exact=True)

    def _check_rows(self, X: Any, reset: bool) -> Floats:
        X = super()._check_rows(X, reset)
        if reset and self._has_given and (width := self._get_given_rows().shape[1]) != X.shape[1]:
            raise InputError(f"given has {width} columns, and X has {X.shape[1]}")
        return X

    @property
    def _has_given(self) -> bool:
        return self.given is not None and 0 not in np.shape(self.given)

    def _get_given_names(self) -> list[str] | None:
        """Return the columns of `given` to use, in the order of `X`. None if it has no names."""
        is_table = isinstance(self.given, pa.Table)
        names = list(getattr(self.given, "column_names" if is_table else "columns", ()))
        if not names or not all(isinstance(name, str) for name in names):
            return None
        selected = list(getattr(self, "feature_names_in_", names))
        counts = Counter(names)
        if unmatched := [name for name in selected if counts[name] != 1]:
            name = unmatched[0]
            raise InputError(f"given must have one column named {name!r}, not {counts[name]}")
        return selected

    def _get_given_rows(self) -> Floats:
        if (names := self._get_given_names()) is None:
            return as_rows(self.given, "given")
        return as_rows(np.column_stack([np.asarray(self.given[name]) for name in names]), "given")

    def _compute_result(self) -> Summary:
        summary = self._sketch.result()
        warn_if_fewer(len(summary.positions), self._sketch.k)
        return summary
