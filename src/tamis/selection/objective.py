"""What Greedy and Sieve Streaming maximize: a monotone submodular function f of a set of rows.

f of the empty set is 0, and the gain f(S + x) - f(S) is never negative and never grows as S does.
Non-negative sums of such functions, and truncations min(f, cap), are of the same kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tamis.compute import as_rows
from tamis.errors import InputError
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_positive


class Selection(ABC):
    """A growing set of rows, with its value and the caches that make the next gain cheap.

    Parameters
    ----------
    n_columns : int
        The number of columns of a row.

    Attributes
    ----------
    rows : ndarray of shape (size, n_columns)
        The rows added so far.
    value : float
        The objective's value for `rows`.
    """

    def __init__(self, n_columns: int) -> None:
        self.rows = np.empty((0, n_columns))
        self.value = 0.0

    @abstractmethod
    def gains(self, X: np.ndarray) -> np.ndarray:
        """f(S + x) - f(S) for each row x."""

    @abstractmethod
    def grow(self, row: np.ndarray) -> float:
        """Bring caches up to date for one more row, not yet in `rows`, and return its gain."""

    def add(self, row: np.ndarray) -> None:
        """Take a row."""
        self.record(row, self.grow(row))

    def record(self, row: np.ndarray, gain: float) -> None:
        """Note a row that the caches already know."""
        self.rows = np.concatenate([self.rows, row[None]])
        self.value += float(gain)

    def contains_rows(self, X: np.ndarray) -> np.ndarray:
        """Which rows of X are copies of a chosen row."""
        found = np.zeros(len(X), bool)
        may_match = (X[:, :1] == self.rows[:, 0]) & (X[:, -1:] == self.rows[:, -1])
        for j in np.flatnonzero(may_match.any(axis=0)):
            found |= (self.rows[j] == X).all(axis=1)
        return found

    def scan(self, X: np.ndarray, steps: int) -> "Scan | None":
        """A faster way than `gains`, if any, to follow all rows of X while `steps` are taken."""
        return None


class Scan:
    """The gains of a fixed set of candidates against a growing selection."""

    def __init__(self, selection: Selection, X: np.ndarray) -> None:
        self.selection, self.X = selection, X

    def gains(self) -> np.ndarray:
        """The gain of every candidate."""
        return self.selection.gains(self.X)

    def take(self, index: int) -> None:
        """Add a candidate to the selection."""
        self.selection.add(self.X[index])


class Objective(ABC):
    """A monotone submodular function of a set of rows. A subclass needs only `start`.

    `start(ground)` returns an empty `Selection`, which implements `gains(X)` and `grow(row)`.
    Objectives combine as `a + b`, `0.5 * a` and `a.truncated(cap)`.

    See Also
    --------
    tamis.LogDet, tamis.Exemplar : The built-in objectives.

    Notes
    -----
    An objective must not change after construction. A user-defined one can be pickled, but not
    saved to a state file.
    """

    def __call__(self, rows: ArrayLike, data: ArrayLike | None = None) -> float:
        """Return f(rows), as a summary of `data`.

        Parameters
        ----------
        rows : array-like of shape (k, n_features)
            The chosen rows.
        data : array-like of shape (n_samples, n_features), optional
            Required if the objective depends on the data, as `Exemplar` and an automatic bandwidth
            do.

        Returns
        -------
        float
        """
        chosen = as_rows(rows)
        if data is None and (self.needs_data or self.ground_size(1)):
            raise InputError(f"{self!r} depends on the data: call objective(rows, data)")
        whole = chosen if data is None else as_rows(data)
        if whole.shape[1] != chosen.shape[1]:
            raise InputError("rows and data must have the same columns")
        selection = self.resolved(whole).start(whole)
        for row in chosen:
            selection.add(row)
        return selection.value

    @abstractmethod
    def start(self, ground: np.ndarray) -> Selection:
        """Return an empty selection.

        Parameters
        ----------
        ground : ndarray of shape (n_samples, n_features)
            The rows to be summarized, or a sample of them.

        Returns
        -------
        Selection
        """

    def bounds(self, selections: Sequence[Any], X: np.ndarray) -> np.ndarray:
        """Quick upper bounds on the gains of X, one row of them for each selection."""
        return np.full((len(selections), len(X)), np.inf)

    def check(self, X: np.ndarray) -> None:  # noqa: B027
        """Refuse rows that the objective cannot take."""

    def ground_size(self, default: float) -> float:
        """How many rows `start` needs: 0 if f does not depend on the data, infinity for all."""
        return 0

    def unit(self, selection: Any) -> float:
        """A value that grows with the data's units as f does. Sieve values are multiples of it."""
        return 1.0

    def value_range(self, k: int) -> tuple[float, float] | None:
        """If all single rows have one value: the least value of k rows, and that single value."""
        return None

    @property
    def needs_data(self) -> bool:
        """Whether a parameter is still "auto"."""
        return False

    def resolved(self, sample: np.ndarray) -> Self:
        """This objective with every "auto" replaced by a number that suits the sample."""
        return self

    def to_state(self) -> State:
        """Return the parameters. Only the built-in objectives can be saved."""
        raise InputError(
            f"a state file holds no code, so it cannot hold a {type(self).__name__}; use pickle"
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # objectives never change, and a user's may have no other equality than "is"

    def truncated(self, cap: float) -> "Objective":
        """Return the objective min(f, cap).

        Parameters
        ----------
        cap : float
            The positive value beyond which nothing is gained.

        Returns
        -------
        Objective
        """
        return Combined((self,), (1.0,), check_positive("cap", cap))

    def __add__(self, other: "Objective") -> "Objective":
        if not isinstance(other, Objective):
            return NotImplemented
        return Combined((self, other), (1.0, 1.0))

    def __mul__(self, factor: float) -> "Objective":
        if not isinstance(factor, Real):
            return NotImplemented
        weight = 0.0 if factor == 0 else check_positive("an objective's factor", factor)
        return Combined((self,), (weight,))

    __rmul__ = __mul__


@dataclass(frozen=True)
class Combined(Objective):
    """min(cap, sum of weight * part): what `+`, `*` and `truncated` make."""

    parts: tuple[Objective, ...]
    weights: tuple[float, ...]
    cap: float = np.inf

    def to_state(self) -> State:
        parts, weights = [part.to_state() for part in self.parts], list(map(float, self.weights))
        return create_state("combined_objective", 1, parts=parts, weights=weights, cap=self.cap)

    @classmethod
    def from_state(cls, reader: StateReader, load_part: Callable[[StateReader], Objective]) -> Self:
        """Load a combination whose parts `load_part` loads."""
        reader.check_type("combined_objective")
        parts = tuple(map(load_part, reader.get_children("parts")))
        reader.require(parts, "parts", "is empty")
        weights = tuple(reader.get_list("weights", float, len(parts)))
        is_valid = all(0 <= weight < np.inf for weight in weights)
        reader.require(is_valid, "weights", "has a negative or non-finite value")
        return cls(parts, weights, reader.get_float("cap", 0))

    def start(self, ground: np.ndarray) -> Selection:
        return _CombinedSelection(self, [part.start(ground) for part in self.parts])

    def bounds(self, selections: Sequence[Any], X: np.ndarray) -> np.ndarray:
        total = np.zeros((len(selections), len(X)))
        for i, (part, weight) in enumerate(zip(self.parts, self.weights, strict=True)):
            if weight:
                total += weight * part.bounds([item.parts[i] for item in selections], X)
        return np.minimum(total, [[self.cap - item.value] for item in selections])

    def check(self, X: np.ndarray) -> None:
        for part in self.parts:
            part.check(X)

    def ground_size(self, default: float) -> float:
        return max(part.ground_size(default) for part in self.parts)

    def unit(self, selection: Any) -> float:
        return max(part.unit(own) for part, own in zip(self.parts, selection.parts, strict=True))

    @property
    def needs_data(self) -> bool:
        return any(part.needs_data for part in self.parts)

    def resolved(self, sample: np.ndarray) -> Self:
        return replace(self, parts=tuple(part.resolved(sample) for part in self.parts))


class _CombinedSelection(Selection):
    def __init__(self, objective: Combined, parts: list[Selection]) -> None:
        super().__init__(parts[0].rows.shape[1])
        self.parts, self.weights, self.cap = parts, np.array(objective.weights), objective.cap

    def gains(self, X: np.ndarray) -> np.ndarray:
        total = self.weights @ [part.gains(X) for part in self.parts]
        return np.minimum(total, self.cap - self.value)

    def grow(self, row: np.ndarray) -> float:
        for part in self.parts:
            part.add(row)
        return min(self.weights @ [part.value for part in self.parts], self.cap) - self.value


@dataclass(frozen=True)
class FunctionObjective(Objective):
    """A user's `function(rows)` that returns the value of one or more rows."""

    function: Callable[[np.ndarray], float]

    def start(self, ground: np.ndarray) -> Selection:
        return _FunctionSelection(self, ground.shape[1])


class _FunctionSelection(Selection):
    def __init__(self, objective: FunctionObjective, n_columns: int) -> None:
        super().__init__(n_columns)
        self.objective = objective

    def gains(self, X: np.ndarray) -> np.ndarray:
        return np.array([self.grow(row) for row in X])

    def grow(self, row: np.ndarray) -> float:
        value = self.objective.function(np.concatenate([self.rows, row[None]]))
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"objective(rows) must return one finite number, not {value!r}")
        return float(value) - self.value


def as_objective(objective: Objective | Callable[[np.ndarray], float]) -> Objective:
    """Return an Objective as it is, and wrap a function that gives the value of a set of rows."""
    if isinstance(objective, Objective):
        return objective
    if isinstance(objective, type) or not callable(objective):
        raise InputError(
            "objective must be like tamis.LogDet() or tamis.Exemplar(), or a function of the "
            f"chosen rows, not {objective!r}"
        )
    return FunctionObjective(objective)
