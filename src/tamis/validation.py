"""Checks of parameter values that all layers share."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from tamis.errors import InputError


def check_count(name: str, value: Any, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int, if it is a whole number in the given range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if maximum is not None and int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {int(value):,}")
    return int(value)


def check_positive(name: str, value: Any, below: float = math.inf) -> float:
    """Return `value` as a float, if it lies strictly between 0 and `below`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise InputError(f"{name} must be a number above 0{limit}, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
