"""What all estimators share: checking input, feeding a sketch, and reading its result lazily."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from tamis.compute import Floats, Ints, as_rows, as_weights
from tamis.errors import InputError
from tamis.estimators.state import (
    encode_features,
    encode_parameter,
    load_features,
    load_scalar_parameter,
)
from tamis.io.permissions import ReadRestrictions
from tamis.kernels.base import get_state_type
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_count

_QUOTED_ARRAY = re.compile(r"\n(array=)?\[.*\]\.?\n", re.DOTALL)  # in scikit-learn's messages


class NotReadyError(NotFittedError):
    """A result was requested from an estimator that has seen no rows."""


class Estimator(BaseEstimator):
    """A scikit-learn estimator with Tamis's checks of input."""

    n_features_in_: int

    def _check_rows(self, X: Any, reset: bool) -> Floats:
        """`X` as finite floats. With `reset`, its columns become the ones to expect."""
        is_plain_array = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
        if is_plain_array and not reset and self._expects_unnamed_columns(X.shape[1]):
            return as_rows(X)  # scikit-learn's checks cost more than a small batch does
        with self._unchanged_on_error():
            try:
                floats = [np.float64, np.float32]
                X = validate_data(self, X, reset=reset, dtype=floats, ensure_all_finite=False)
            except ValueError as error:
                raise InputError(" ".join(_QUOTED_ARRAY.sub(" ", str(error)).split())) from None
            return as_rows(X)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """Restore the attributes if the block raises."""
        attributes = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = attributes
            raise

    def _expects_unnamed_columns(self, columns: int) -> bool:
        state = vars(self)
        return state.get("n_features_in_") == columns and "feature_names_in_" not in state

    def _get_seed(self) -> int:
        """Return `random_state` as an integer seed."""
        state = getattr(self, "random_state", 0)
        if isinstance(state, np.random.Generator):
            return int(state.integers(2**32))
        if state is None or isinstance(state, np.random.RandomState):
            return int(check_random_state(state).randint(2**32, dtype=np.int64))
        return check_count("random_state", state, minimum=0)

    def _get_fitted_attribute(self, name: str) -> Any:
        """An attribute that `fit` sets."""
        if name not in vars(self):
            raise self._create_not_ready_error()
        return vars(self)[name]

    def _create_not_ready_error(self) -> NotReadyError:
        verbs = "fit or partial_fit" if hasattr(self, "partial_fit") else "fit"
        return NotReadyError(f"this {type(self).__name__} is not ready: call {verbs} first")


class SketchEstimator(Estimator, ABC):
    """An estimator that streams. Its result is computed when first read after an update.

    To be saved, a subclass sets `state_type` to its key in `estimators/loading.py` and implements
    `_load_sketch`. Scalar parameters need no code; `_load_parameter` handles the others.

    If `fit` computes results that the sketch cannot give, the subclass also overrides
    `_get_fit_state` and `_load_fit_state`. `KMedian` returns
    `{"clusters": Clusters.to_state(), "labels": int64 array}` there, and overrides `_has_sketch`,
    because a precomputed matrix leaves it with those results alone.
    """

    state_type: ClassVar[str]
    #: Those of the state files that were loaded or merged. They apply to the file of `save`.
    read_restrictions: ReadRestrictions = frozenset()
    _sketch: Any

    @abstractmethod
    def _create_sketch(self) -> Any:
        """An empty sketch for the present parameters, which it checks."""

    def _compute_result(self) -> Any:
        """The result that the fitted attributes read."""
        return self._sketch.result()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Discard the current sketch, and learn from `X`.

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
        self._update_sketch(X, restart=True)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a further batch. A batch that is refused changes nothing.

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
        self._update_sketch(X, restart=False)
        return self

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has seen, as if they came later in the stream.

        Parameters
        ----------
        other : estimator
            An estimator of the same class, parameters and columns. It is not modified.

        Returns
        -------
        self : object
        """
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        if not other.__sklearn_is_fitted__():
            return self
        names = [getattr(each, "feature_names_in_", None) for each in (self, other)]
        if names[0] is not None and names[1] is not None and list(names[0]) != list(names[1]):
            raise InputError(f"cannot merge different columns: {names[0]} and {names[1]}")
        with self._unchanged_on_error():
            self.n_features_in_ = other.n_features_in_
            if names[1] is not None:
                self.feature_names_in_ = names[1]
            sketch = self._sketch if self.__sklearn_is_fitted__() else self._create_sketch()
            self._set_sketch(sketch.merge(other._sketch))
        if other.read_restrictions:
            self.read_restrictions |= other.read_restrictions
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimator to a state file, which `tamis.load` reads.

        Parameters
        ----------
        path : str or path-like
            The file. An existing state is replaced atomically; other data is refused.
        """
        from tamis.persistence import StateFile

        file = StateFile(path)
        file.read_restrictions |= self.read_restrictions
        file.write(self.to_state())

    def to_state(self) -> State:
        """Return the parameters, the input features, the sketch and the results of `fit`.

        Returns
        -------
        dict
            A tree of plain values and arrays, which `from_state` reads.
        """
        state_type, is_fitted = get_state_type(self), self.__sklearn_is_fitted__()
        parameters = self.get_params(deep=False).items()
        return create_state(
            state_type,
            1,
            parameters={name: self._encode_parameter(name, value) for name, value in parameters},
            **encode_features(self),
            sketch=self._sketch.to_state() if is_fitted and self._has_sketch else None,
            fit_result=self._get_fit_state() if is_fitted else None,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Create an estimator from its state, and validate that state.

        Parameters
        ----------
        reader : StateReader
            The tree that `to_state` returned.

        Returns
        -------
        self : object
        """
        reader.check_type(cls.state_type)
        parameters = reader.get_child("parameters")
        model = cls(
            **{name: cls._load_parameter(parameters, name) for name in cls._get_param_names()}
        )
        if reader.is_null("feature_count"):
            reader.require(reader.is_null("sketch"), "feature_count", "is missing")
            return model
        load_features(reader, model)
        model._set_sketch(model._load_checked_sketch(reader) if model._has_sketch else None)
        if not (reader.is_null("fit_result") and model._has_sketch):
            model._load_fit_state(reader.get_child("fit_result"))
        return model

    def _load_checked_sketch(self, reader: StateReader) -> Any:
        try:
            self._create_sketch()
        except InputError as error:
            reader.require(False, "parameters", f"has an invalid value: {error}")
        sketch = self._load_sketch(reader.get_child("sketch"))
        reader.require(sketch.n_rows, "sketch", "has no rows")
        has_width = sketch.n_columns == self.n_features_in_
        reader.require(has_width, "sketch", f"does not have {self.n_features_in_} columns")
        return sketch

    def _load_sketch(self, reader: StateReader) -> Any:
        """Return the sketch that `reader` describes."""
        raise NotImplementedError

    def _encode_parameter(self, name: str, value: Any) -> Any:
        return encode_parameter(name, value)

    @classmethod
    def _load_parameter(cls, reader: StateReader, name: str) -> Any:
        return load_scalar_parameter(reader, name)

    @property
    def _has_sketch(self) -> bool:
        """Whether fitting with the current parameters creates a sketch."""
        return True

    def _get_fit_state(self) -> State | None:
        """Return the results in `_cache` that only `fit` can compute, if there are any."""
        return None

    def _load_fit_state(self, reader: StateReader) -> None:
        """Validate what `_get_fit_state` returned, and put it back into `_cache`."""

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows given so far."""
        return self._get_fitted_attribute("_sketch").n_rows

    def __sklearn_is_fitted__(self) -> bool:
        return "_sketch" in vars(self)

    def _update_sketch(self, X: Any, restart: bool, weights: Any = None) -> Floats:
        """Check `X`, give it to the sketch, and return it as checked."""
        restart = restart or not self.__sklearn_is_fitted__()
        with self._unchanged_on_error():
            X = self._check_rows(X, reset=restart)
            sketch = self._create_sketch() if restart else self._sketch
            self._set_sketch(sketch.update(X, as_weights(weights, len(X))))
        return X

    def _set_sketch(self, sketch: Any) -> None:
        self._sketch = sketch
        self._cache: dict[str, Any] = {}

    @property
    def _result(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise self._create_not_ready_error()
        if "result" not in self._cache:
            self._cache["result"] = self._compute_result()
        return self._cache["result"]


class SelectionMixin:
    """For estimators whose `_result` has the `values` and `positions` of chosen rows."""

    _result: Any

    @property
    def rows_(self) -> Floats:
        """The chosen rows."""
        return self._result.values

    @property
    def indices_(self) -> Ints:
        """Their positions in the stream, from 0."""
        return self._result.positions
