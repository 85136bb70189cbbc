"""The value that `to_state` returns, and the reader with which `from_state` validates it.

A state is a dict of scalars, lists, dicts with string keys, NumPy arrays and Arrow tables. Its
`type` and `version` entries name its schema. `persistence/` writes it to a file.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tamis.errors import InputError

State = dict[str, Any]
T = TypeVar("T")

MAX_COUNT = 1 << 62  # Sums of two counts still fit in an int64.
_DTYPES = {"f": (np.float32, np.float64), "i": (np.int64,), "b": (np.bool_,)}


class StateError(InputError):
    """A state that violates its schema. The message starts with the path of the field."""


def create_state(type_name: str, version: int, /, **fields: Any) -> State:
    """Return the state of one object, tagged with the name and version of its schema."""
    return {"type": type_name, "version": version, **fields}


class StateReader:
    """Typed access to the fields of a state. Each getter raises `StateError` for a bad value."""

    def __init__(self, state: Any, path: str = "state") -> None:
        if not isinstance(state, dict):
            raise StateError(f"{path} must be an object, not {type(state).__name__}")
        self._state, self.path = state, path

    def check_type(self, type_name: str, version: int = 1) -> int:
        """Check the schema name and return the stored version, which is at most `version`."""
        self.get_string("type", [type_name])
        stored_version = self.get_int("version", minimum=1)
        self.require(stored_version <= version, "version", "is too new; upgrade Tamis")
        return stored_version

    def select_type(self, classes: Mapping[str, T]) -> T:
        """Return the entry of `classes` that the `type` field names."""
        return classes[self.get_string("type", classes)]

    def require(self, condition: Any, name: str, problem: str) -> None:
        """Raise unless `condition` holds. `problem` completes a sentence about the field."""
        if not condition:
            raise StateError(f"{self.path}.{name} {problem}")

    def is_null(self, name: str) -> bool:
        """Return whether an optional field is None."""
        return self.get_value(name) is None

    def get_value(self, name: str, expected_type: Any = object) -> Any:
        """Return a field that is an instance of `expected_type`, such as an Arrow table."""
        self.require(name in self._state, name, "is missing")
        value = self._state[name]
        problem = f"has the wrong type {type(value).__name__}"
        self.require(isinstance(value, expected_type), name, problem)
        return value

    def get_bool(self, name: str) -> bool:
        """Return a Boolean field."""
        return self.get_value(name, bool)

    def get_int(self, name: str, minimum: float = 0, maximum: float = MAX_COUNT) -> int:
        """Return an integer in the closed range."""
        return self._get_number(name, int, minimum, maximum)

    def get_float(self, name: str, minimum: float = -math.inf, maximum: float = math.inf) -> float:
        """Return a number in the closed range. NaN is refused."""
        return float(self._get_number(name, int | float, minimum, maximum))

    def get_string(self, name: str, choices: Collection[str] | None = None) -> str:
        """Return a string, which must be one of `choices` if those are given."""
        value = self.get_value(name, str)
        is_allowed = choices is None or value in choices
        self.require(is_allowed, name, f"has the unknown value {value!r:.60}")
        return value

    def get_list(self, name: str, item_type: Any, length: int | None = None) -> list[Any]:
        """Return a list whose items are instances of `item_type`."""
        items = self.get_value(name, list)
        is_typed = all(isinstance(item, item_type) for item in items)
        self.require(is_typed, name, "has an item of the wrong type")
        self.require(length in (None, len(items)), name, f"has {len(items)} items, not {length}")
        return items

    def get_array(
        self,
        name: str,
        kind: str,
        shape: Sequence[int | None],
        minimum: float = -math.inf,
        maximum: float = math.inf,
        allow_infinite: bool = False,
        allow_nan: bool = False,
    ) -> NDArray[Any]:
        """Return an array of `kind` "f" (float32 or float64), "i" (int64) or "b" (bool).

        None in `shape` matches any length. All values lie in the closed range.
        """
        array = self.get_value(name, np.ndarray)
        self.require(array.dtype in _DTYPES[kind], name, f"has the wrong dtype {array.dtype}")
        has_shape = array.ndim == len(shape) and all(
            expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
        )
        self.require(has_shape, name, f"has shape {array.shape}, not {tuple(shape)}")
        self.require(allow_nan or not np.isnan(array).any(), name, "contains NaN")
        self.require(allow_infinite or not np.isinf(array).any(), name, "contains infinity")
        is_outside = ((array < minimum) | (array > maximum)).any()
        self.require(not is_outside, name, f"has a value outside [{minimum}, {maximum}]")
        return array

    def get_child(self, name: str) -> "StateReader":
        """Return a reader for a nested state."""
        return StateReader(self.get_value(name), f"{self.path}.{name}")

    def get_children(self, name: str) -> list["StateReader"]:
        """Return a reader for each item in a list of nested states."""
        items = enumerate(self.get_value(name, list))
        return [StateReader(item, f"{self.path}.{name}[{index}]") for index, item in items]

    def _get_number(self, name: str, number_type: Any, minimum: float, maximum: float) -> Any:
        value = self.get_value(name, number_type)
        is_valid = not isinstance(value, bool) and minimum <= value <= maximum
        self.require(is_valid, name, f"is {value!r:.40}, outside [{minimum}, {maximum}]")
        return value
