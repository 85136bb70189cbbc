"""The state fields that all saved estimators share: parameters and input features."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from tamis.errors import InputError
from tamis.serialization import State, StateReader


def encode_parameter(name: str, value: Any) -> Any:
    """Return a constructor parameter as a state value."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # The sketch stores the seed that it drew from the generator.
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, Integral | Real | str):
        return value
    if hasattr(value, "to_state"):
        return value.to_state()
    raise InputError(
        f"a state file holds no code, so {name} cannot be a {type(value).__name__}; use pickle"
    )


def load_scalar_parameter(reader: StateReader, name: str) -> Any:
    """Return a parameter that is None, a Boolean, a number or a string."""
    if name == "random_state" and not reader.is_null(name):
        return reader.get_int(name, maximum=math.inf)
    return reader.get_value(name, int | float | str | None)


def encode_features(estimator: Any) -> State:
    """Return the number and the names of the input columns. Both are None before fitting."""
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "feature_count": getattr(estimator, "n_features_in_", None),
        "feature_names": None if names is None else [str(name) for name in names],
    }


def load_features(reader: StateReader, estimator: Any) -> None:
    """Set `n_features_in_` and `feature_names_in_` of a fitted estimator."""
    estimator.n_features_in_ = reader.get_int("feature_count", minimum=1)
    if not reader.is_null("feature_names"):
        names = reader.get_list("feature_names", str, estimator.n_features_in_)
        estimator.feature_names_in_ = np.array(names, object)
