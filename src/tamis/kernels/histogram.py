"""Compare rows by how their values are distributed, wherever in the row they stand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tamis.compute import as_rows
from tamis.errors import InputError
from tamis.kernels.base import KernelLoader, UnaryKernel, as_kernel
from tamis.serialization import State, StateReader
from tamis.validation import check_count

_MAX_BIN_COUNT = 100_000


def histogram(X: ArrayLike, bins: int | Sequence[float]) -> np.ndarray:
    """Count each row's values into bins.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    bins : int or sequence of float
        Increasing edges, or a count n for the integers 0, 1, ..., n - 1. A bin includes its lower
        edge. Values beyond the outer edges count in the outer bins.

    Returns
    -------
    ndarray of shape (n_samples, n_bins)
    """
    return _count_bins(as_rows(X), _get_edges(bins))


def _get_edges(bins: int | Sequence[float]) -> np.ndarray:
    if np.ndim(bins) == 0:
        return np.arange(check_count("bins", bins, maximum=_MAX_BIN_COUNT) + 1.0)
    edges = np.asarray(bins, np.float64)
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError(f"bins must be a count, or two or more rising edges, not {bins!r}")
    return edges


def _count_bins(X: np.ndarray, edges: np.ndarray) -> np.ndarray:
    width = len(edges) - 1
    cells = np.searchsorted(edges[1:-1], X, side="right") + width * np.arange(len(X))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(X) * width)
    return counts.reshape(len(X), width).astype(np.float64)


@dataclass(frozen=True)
class Histograms(UnaryKernel):
    """`kernel` applied to `histogram(X, bins)`, so that a summary still holds the raw rows.

    Parameters
    ----------
    kernel : Kernel or callable
        Kernel between the rows of counts.
    bins : int or sequence of float
        As for `histogram`.
    """

    bins: int | Sequence[float]

    state_type = "histogram_kernel"

    def __post_init__(self) -> None:
        edges = _get_edges(self.bins)
        object.__setattr__(self, "kernel", as_kernel(self.kernel))
        if np.ndim(self.bins):
            object.__setattr__(self, "bins", tuple(edges.tolist()))

    def _compute_histograms(self, X: np.ndarray) -> np.ndarray:
        return _count_bins(X, _get_edges(self.bins))

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return self.kernel.gram(self._compute_histograms(X), self._compute_histograms(Y), dtype)

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        if self.constant_diagonal is not None:
            return super().diagonal(X)
        return self.kernel.diagonal(self._compute_histograms(X))

    @property
    def constant_diagonal(self) -> float | None:
        return self.kernel.constant_diagonal

    def resolved(self, sample: np.ndarray) -> Self:
        return super().resolved(self._compute_histograms(sample)) if self.needs_data else self

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        kernel = load_operand(reader.get_child("kernel"))
        if not isinstance(reader.get_value("bins"), np.ndarray):
            return cls(kernel, reader.get_int("bins", 1, _MAX_BIN_COUNT))
        edges = reader.get_array("bins", "f", [None], allow_infinite=True)
        is_increasing = len(edges) >= 2 and (edges[1:] > edges[:-1]).all()
        reader.require(is_increasing, "bins", "must hold two or more increasing edges")
        return cls(kernel, edges.tolist())

    def _get_state_fields(self) -> State:
        bins = np.asarray(self.bins)
        return super()._get_state_fields() | {"bins": bins if bins.ndim else int(bins)}
