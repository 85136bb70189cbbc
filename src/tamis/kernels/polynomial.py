"""Kernels of the dot product: K(x, y) = (x . y)^degree."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from tamis.kernels.base import Kernel, KernelLoader
from tamis.serialization import State, StateReader
from tamis.validation import check_count


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(x . y)^degree.

    Parameters
    ----------
    degree : int, default=2
        Exponent, at least 1.
    """

    degree: int = 2

    state_type = "polynomial_kernel"

    def __post_init__(self) -> None:
        check_count("degree", self.degree)

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return (np.asarray(X, dtype) @ np.asarray(Y, dtype).T) ** int(self.degree)

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", X, X, dtype=np.float64) ** int(self.degree)

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        return cls(reader.get_int("degree", minimum=1))

    def _get_state_fields(self) -> State:
        return {"degree": int(self.degree)}


@dataclass(frozen=True)
class Linear(Polynomial):
    """The dot product x . y. It has no parameters."""

    degree: int = field(default=1, init=False, repr=False)

    state_type = "linear_kernel"

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        return cls()

    def _get_state_fields(self) -> State:
        return {}
