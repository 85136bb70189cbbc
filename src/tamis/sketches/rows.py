"""Real rows, with their stream positions and their weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.compute.arrays import MAX_MAGNITUDE
from tamis.serialization import State, StateReader, create_state

#: Bounds a stored weight: a sum of 2^63 input weights, each at most `MAX_MAGNITUDE`, is below it.
MAX_WEIGHT = MAX_MAGNITUDE * 1e20


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of a stream. The arrays are never changed in place, so sketches may share them."""

    values: Floats
    positions: Ints
    weights: Floats

    @classmethod
    def of(cls, values: Floats, start: int = 0, weights: Floats | None = None) -> "Rows":
        """Consecutive rows from position `start`, by default of weight 1."""
        n = len(values)
        return cls(values, np.arange(start, start + n), np.ones(n) if weights is None else weights)

    @classmethod
    def empty(cls) -> "Rows":
        """No rows, of a width yet unknown."""
        return cls.of(np.empty((0, 0), np.float32))

    @classmethod
    def join(cls, *parts: "Rows") -> "Rows":
        """A copy of `parts`, one after the other."""
        nonempty = [part for part in parts if len(part)] or parts[:1]
        return cls(
            np.concatenate([part.values for part in nonempty]),
            np.concatenate([part.positions for part in nonempty]),
            np.concatenate([part.weights for part in nonempty]),
        )

    def to_state(self) -> State:
        """Return the three arrays."""
        return create_state(
            "rows", 1, values=self.values, positions=self.positions, weights=self.weights
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> "Rows":
        """Load rows of any width. `Sketch._load_rows` also checks them against a sketch."""
        reader.check_type("rows")
        values = read_matrix(reader, "values")
        positions = reader.get_array("positions", "i", [len(values)], 0)
        return cls(values, positions, read_weights(reader, "weights", len(values)))

    def __len__(self) -> int:
        return len(self.positions)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Rows":
        return self

    def take(self, indices: Any) -> "Rows":
        """A copy of the rows that a mask, a slice or a list of indices selects."""
        if isinstance(indices, slice) or np.asarray(indices).dtype == bool:
            indices = np.arange(len(self))[indices]
        indices = np.asarray(indices, np.intp)
        return Rows(
            self.values.take(indices, axis=0), self.positions[indices], self.weights[indices]
        )

    def merge_in_order(self, other: "Rows", order: Ints) -> "Rows":
        """`Rows.join(self, other).take(order)`, copying `self.values` only once."""
        if not len(self) or self.values.dtype != other.values.dtype:
            return Rows.join(self, other).take(order)
        values, is_from_other = self.values.take(order, axis=0, mode="clip"), order >= len(self)
        values[is_from_other] = other.values[order[is_from_other] - len(self)]
        positions = np.append(self.positions, other.positions)[order]
        return Rows(values, positions, np.append(self.weights, other.weights)[order])

    def with_weights(self, weights: Floats) -> "Rows":
        """The same rows with other weights."""
        return replace(self, weights=weights)

    def shift_positions(self, offset: int) -> "Rows":
        """The same rows, with `offset` added to their positions."""
        return replace(self, positions=self.positions + offset)

    def recode(self, encode: Callable[[Ints], Floats]) -> "Rows":
        """The same rows with the values that `encode` gives for their positions."""
        return replace(self, values=encode(self.positions)) if len(self) else self

    def deduplicate(self) -> "Rows":
        """The first of each set of equal rows, carrying the weight of them all."""
        first = find_first_copies(self.values)
        kept = np.flatnonzero(first == np.arange(len(self)))
        if len(kept) == len(self):
            return self
        return self.take(kept).with_weights(np.bincount(first, self.weights)[kept].astype(float))


def read_matrix(reader: StateReader, name: str, column_count: int | None = None) -> Floats:
    """Return a field of rows that `as_rows` accepts. An empty matrix may have any width."""
    values = reader.get_array(name, "f", [None, None])
    if len(values):
        has_width = values.shape[1] > 0 and column_count in (None, values.shape[1])
        reader.require(has_width, name, f"has {values.shape[1]} columns, not {column_count}")
        magnitude = max(-float(values.min()), float(values.max()))
        reader.require(magnitude <= MAX_MAGNITUDE, name, f"has a value beyond {MAX_MAGNITUDE:g}")
    return np.ascontiguousarray(values)


def read_weights(reader: StateReader, name: str, count: int | None) -> Floats:
    """Return a field of `count` non-negative weights, as float64."""
    weights = reader.get_array(name, "f", [count], 0).astype(np.float64, copy=False)
    reader.require((weights <= MAX_WEIGHT).all(), name, f"has a value beyond {MAX_WEIGHT:g}")
    return weights


def find_first_copies(X: Floats) -> Ints:
    """For each row, the index of the first row that equals it."""
    first = np.empty(len(X), np.int64)
    values = as_readonly(X)
    words = values.view(np.uint32)
    _match_copies(values, words, _create_hash_factors(words.shape[1]), first)
    return first


@lru_cache(8)
def _create_hash_factors(word_count: int) -> Ints:
    return np.random.default_rng(0).integers(0, 2**32, word_count, np.uint32) | 1


@jit
def _match_copies(values: Floats, words: Ints, factors: Ints, first: Ints) -> None:
    """Look each row up in a hash table with linear probing. `words` are the bits of `values`."""
    slot_count = 2
    while slot_count <= 2 * len(values):
        slot_count *= 2
    slots, negative_zero = np.full(slot_count, -1), np.uint32(1 << 31)
    for row in range(len(values)):
        code = np.uint64(0)
        for j in range(words.shape[1]):
            word = words[row, j] if words[row, j] != negative_zero else np.uint32(0)
            code += np.uint64(word) * np.uint64(factors[j])
        code = (code ^ (code >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(code >> np.uint64(32))
        while True:
            slot = (slot + 1) & (slot_count - 1)
            if slots[slot] < 0:
                slots[slot] = row
            other, j = slots[slot], 0
            while other != row and j < values.shape[1] and values[row, j] == values[other, j]:
                j += 1
            if other == row or j == values.shape[1]:
                first[row] = other
                break
