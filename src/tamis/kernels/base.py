"""What a kernel is, and the operations that keep it positive definite.

Sums, products and positive multiples of kernels are kernels, and so is the normalized
K(x, y) / sqrt(K(x, x) K(y, y)).
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tamis.compute import as_rows
from tamis.errors import InputError
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_positive


def get_state_type(instance: object) -> str:
    """Return the `state_type` that the class of `instance` itself defines.

    An inherited one does not count: a subclass adds code, which a state cannot restore.
    """
    if "state_type" not in vars(type(instance)):
        name = type(instance).__name__
        raise InputError(f"a state file holds no code, so it cannot hold a {name}; use pickle")
    return vars(type(instance))["state_type"]


class Kernel(ABC):
    """A positive definite kernel. A subclass needs only `gram`.

    Kernels compose: `a + b`, `a * b` and `2.0 * a` are kernels.
    """

    #: The schema name of a built-in kernel.
    state_type: ClassVar[str]

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the Gram matrix. An automatic bandwidth is estimated from `X` and `Y`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.
        Y : array-like of shape (n_other, n_features) or None, default=None
            None uses `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_other)
        """
        left = as_rows(X)
        right = left if Y is None else as_rows(Y)
        if left.shape[1] != right.shape[1]:
            raise InputError(
                f"X has {left.shape[1]} columns and Y has {right.shape[1]}: give both the same"
            )
        if self.needs_data:
            sample = left if Y is None else np.concatenate([left, right])
            return self.resolved(sample).gram(left, right)
        return self.gram(left, right)

    @abstractmethod
    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Return K(x, y) for all pairs, as a new array.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            Validated rows.
        Y : ndarray of shape (n_other, n_features)
            Validated rows. Passing the larger set here is faster.
        dtype : {float64, float32}, default=float64
            Type of the result.

        Returns
        -------
        ndarray of shape (n_samples, n_other)
        """

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        """Return K(x, x) for each row, or raise `InputError` if one is outside the domain.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            Validated rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if self.constant_diagonal is not None:
            return np.full(len(X), self.constant_diagonal)
        tiles = np.array_split(X, len(X) // 32 + 1)
        return np.concatenate([self.gram(tile, tile).diagonal() for tile in tiles])

    @property
    def constant_diagonal(self) -> float | None:
        """K(x, x), if it is known to be the same for all rows."""
        return None

    @property
    def needs_data(self) -> bool:
        """Whether a parameter is still "auto"."""
        return False

    def resolved(self, sample: np.ndarray) -> Self:
        """Return this kernel with every "auto" parameter estimated from `sample`.

        Parameters
        ----------
        sample : ndarray of shape (n_samples, n_features)
            Validated rows.

        Returns
        -------
        Kernel
        """
        return self

    def float32_error(self, X: np.ndarray) -> float:
        """Return a bound on the error of `gram(X, Y, float32)` for any Y.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            Validated rows.

        Returns
        -------
        float
            Infinity if no bound is known.
        """
        return math.inf

    def normalized(self) -> "Kernel":
        """Return the kernel rescaled to K(x, x) = 1.

        Returns
        -------
        Kernel
            Rows with K(x, x) = 0 have similarity 0 to all rows.
        """
        return Normalized(self)

    def to_state(self) -> State:
        """Return the kernel's parameters as a state, which `load_kernel` reads.

        Raises
        ------
        InputError
            If the kernel is a user-defined function or subclass.
        """
        return create_state(get_state_type(self), 1, **self._get_state_fields())

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: "KernelLoader") -> Self:
        """Create a kernel of this class. `load_operand` loads the kernels that it wraps."""
        return cls()

    def _get_state_fields(self) -> State:
        return {}

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__


KernelLoader = Callable[[StateReader], Kernel]


@dataclass(frozen=True)
class _BinaryKernel(Kernel):
    """Two kernels joined entry by entry."""

    left: Kernel
    right: Kernel

    @property
    @abstractmethod
    def _combine(self) -> np.ufunc: ...

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return self._combine(self.left.gram(X, Y, dtype), self.right.gram(X, Y, dtype))

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        return self._combine(self.left.diagonal(X), self.right.diagonal(X))

    @property
    def constant_diagonal(self) -> float | None:
        left, right = self.left.constant_diagonal, self.right.constant_diagonal
        return None if left is None or right is None else float(self._combine(left, right))

    @property
    def needs_data(self) -> bool:
        return self.left.needs_data or self.right.needs_data

    def resolved(self, sample: np.ndarray) -> Self:
        return replace(self, left=self.left.resolved(sample), right=self.right.resolved(sample))

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        return cls(load_operand(reader.get_child("left")), load_operand(reader.get_child("right")))

    def _get_state_fields(self) -> State:
        return {"left": self.left.to_state(), "right": self.right.to_state()}


class Sum(_BinaryKernel):
    """`left + right`."""

    state_type = "sum_kernel"
    _combine = np.add


class Product(_BinaryKernel):
    """`left * right`."""

    state_type = "product_kernel"
    _combine = np.multiply


@dataclass(frozen=True)
class UnaryKernel(Kernel):
    """A kernel made from one other."""

    kernel: Kernel

    @property
    def needs_data(self) -> bool:
        return self.kernel.needs_data

    def resolved(self, sample: np.ndarray) -> Self:
        return replace(self, kernel=self.kernel.resolved(sample))

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        return cls(load_operand(reader.get_child("kernel")))

    def _get_state_fields(self) -> State:
        return {"kernel": self.kernel.to_state()}


@dataclass(frozen=True)
class Scaled(UnaryKernel):
    """`factor * kernel`."""

    factor: float

    state_type = "scaled_kernel"

    def __post_init__(self) -> None:
        if self.factor != 0:
            check_positive("a kernel's factor", self.factor)

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return self.factor * self.kernel.gram(X, Y, dtype)

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        return self.factor * self.kernel.diagonal(X)

    @property
    def constant_diagonal(self) -> float | None:
        inner = self.kernel.constant_diagonal
        return None if inner is None else self.factor * inner

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        factor = reader.get_float("factor", 0, sys.float_info.max)
        return cls(load_operand(reader.get_child("kernel")), factor)

    def _get_state_fields(self) -> State:
        return super()._get_state_fields() | {"factor": float(self.factor)}


class Normalized(UnaryKernel):
    """`kernel.normalized()`."""

    state_type = "normalized_kernel"
    constant_diagonal = 1.0

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        lengths = np.outer(np.sqrt(self.kernel.diagonal(X)), np.sqrt(self.kernel.diagonal(Y)))
        result = np.zeros(lengths.shape, dtype)
        return np.divide(self.kernel.gram(X, Y), lengths, out=result, where=lengths > 0)

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        return (self.kernel.diagonal(X) > 0).astype(np.float64)


@dataclass(frozen=True)
class FunctionKernel(Kernel):
    """A user's `function(X, Y)` that returns the Gram matrix."""

    function: Callable[[np.ndarray, np.ndarray], ArrayLike]

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        if not len(X) or not len(Y):
            return np.empty((len(X), len(Y)), dtype)
        result = np.array(self.function(X.astype(np.float64), Y.astype(np.float64)), dtype)
        if result.shape != (len(X), len(Y)) or not np.isfinite(result).all():
            raise InputError(
                "kernel(X, Y) must return a finite number for each row of X and each row of Y, "
                f"here of shape {(len(X), len(Y))}; it returned shape {result.shape}"
            )
        return result


def as_kernel(kernel: Kernel | Callable[[np.ndarray, np.ndarray], ArrayLike]) -> Kernel:
    """Convert a `kernel` argument to a `Kernel`.

    Parameters
    ----------
    kernel : Kernel, IsolationKernel or callable
        A callable takes (X, Y) and returns the Gram matrix.

    Returns
    -------
    Kernel
    """
    if isinstance(kernel, Kernel):
        return kernel
    if not isinstance(kernel, type) and hasattr(kernel, "as_kernel"):
        return kernel.as_kernel()
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel must be like tamis.kernels.Gaussian() or a function of (X, Y), not {kernel!r}"
        )
    return FunctionKernel(kernel)
