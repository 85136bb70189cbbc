"""The log-determinant objective of the Informative Vector Machine: it favors unlike rows.

    f(S) = 1/2 log det(I + K_S / sigma^2)

With the Cholesky factor L of that matrix, a row x extends L by z = L^-1 K(S, x) / sigma^2 and the
pivot sqrt(1 + K(x, x) / sigma^2 - |z|^2). Its gain is the logarithm of the pivot.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tamis.compute import METRICS, Ints, as_readonly, map_chunks
from tamis.errors import InputError
from tamis.kernels import Exponential, Gaussian, Kernel, Laplace, as_kernel, load_kernel
from tamis.selection import screening
from tamis.selection.objective import Objective, Scan, Selection
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_positive

TILE_ENTRIES = 1 << 18  # kernel values computed at a time
SCAN_ENTRIES = 1 << 22  # the most that greedy caches, unless L itself is nearly as large
FLOAT32_ERROR = 1e-3  # beyond this error in K / sigma^2, float32 bounds would let too much through
MAX_SCREENED_PICKS = 256  # The error of a float32 norm grows as k^2, and is 0.004 here.


@dataclass(frozen=True)
class LogDet(Objective):
    """The diversity objective 1/2 log det(I + K_S / sigma^2).

    Parameters
    ----------
    kernel : Kernel or callable, default=Gaussian()
        A positive definite kernel, or a function of `(X, Y)` that returns the Gram matrix.
    sigma : float, default=1.0
        The noise level. Smaller values penalize similar rows more.

    Examples
    --------
    >>> round(LogDet(Gaussian(1.0))([[0.0], [100.0]]), 3)
    0.693
    """

    kernel: Kernel = field(default_factory=Gaussian)
    sigma: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))
        object.__setattr__(self, "sigma", check_positive("sigma", self.sigma))

    def to_state(self) -> State:
        if type(self) is not LogDet:
            return super().to_state()
        return create_state("log_det", 1, kernel=self.kernel.to_state(), sigma=self.sigma)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate the parameters."""
        reader.check_type("log_det")
        return cls(load_kernel(reader.get_child("kernel")), reader.get_float("sigma", 0))

    def start(self, ground: np.ndarray) -> "Cholesky":
        form = create_radial_form(self)
        if form is None:
            return Cholesky(self, ground.shape[1])
        return RadialCholesky(self, ground.shape[1], form)

    def prior(self, X: np.ndarray) -> np.ndarray:
        """K(x, x) / sigma^2 for each row."""
        return self.kernel.diagonal(X) / self.sigma**2

    def bounds(self, selections: Sequence["Cholesky"], X: np.ndarray) -> np.ndarray:
        """The gains, in float32 where that is close enough, plus the most that rounding can hide.

        The kernel is evaluated once for each distinct row of the selections.
        """
        result = np.empty((len(selections), len(X)))
        kept, slots = _find_distinct_rows(np.concatenate([item.rows for item in selections]))
        members = np.split(slots, np.cumsum([len(item.rows) for item in selections])[:-1])
        error = self.kernel.float32_error(kept) / self.sigma**2 if len(kept) else math.inf
        dtype: type = np.float32
        if not error < FLOAT32_ERROR:
            dtype, error = np.float64, 0.0
        whiteners: list[np.ndarray] = [
            item.get_whitening_matrix().astype(dtype) for item in selections
        ]

        def screen(tile: slice) -> None:
            gram, prior = self.kernel.gram(kept, X[tile], dtype), self.prior(X[tile])
            largest = float(prior.max())
            for i, selection in enumerate(selections):
                z = whiteners[i] @ gram[members[i]]
                residual = result[i, tile]
                np.subtract(prior, np.einsum("ij,ij->j", z, z), out=residual)
                residual += selection.margin(largest, error, float(np.finfo(dtype).eps))
                np.log1p(np.maximum(residual, 0, out=residual), out=residual)
                residual *= 0.5

        map_chunks(screen, len(X), _get_tile_size(len(kept)))
        return result

    def check(self, X: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            if not np.isfinite(self.prior(X[:1] if self.kernel.constant_diagonal else X)).all():
                raise InputError(f"{self.kernel!r} overflows on these rows: scale the columns")

    def value_range(self, k: int) -> tuple[float, float] | None:
        if self.kernel.constant_diagonal is None:
            return None
        prior = self.kernel.constant_diagonal / self.sigma**2
        return math.log1p(k * prior) / 2, math.log1p(prior) / 2

    @property
    def needs_data(self) -> bool:
        return self.kernel.needs_data

    def resolved(self, sample: np.ndarray) -> Self:
        return replace(self, kernel=self.kernel.resolved(sample))


class Cholesky(Selection):
    """Chosen rows with the Cholesky factor L of I + K_S / sigma^2. A gain costs O(k^2 + k d).

    L is held as its inverse, which also grows a row at a time, so that z is one matrix product.
    """

    def __init__(self, objective: LogDet, n_columns: int) -> None:
        super().__init__(n_columns)
        self.objective = objective
        self.inverse = np.empty((0, 0))
        self.trace = 0.0  # of L L^T

    def project(self, X: np.ndarray) -> np.ndarray:
        """z for each row of X, as columns."""
        if not len(self.rows):
            return np.empty((0, len(X)))
        return self.inverse @ (self.objective.kernel.gram(self.rows, X) / self.objective.sigma**2)

    def get_whitening_matrix(self) -> np.ndarray:
        """The matrix that takes K(S, x) to z."""
        return self.inverse / self.objective.sigma**2

    def margin(self, prior: float, error: float, eps: float) -> float:
        """How far rounding can move |z|^2, if each K / sigma^2 is off by `error` at most.

        L^-1 has norm at most 1, |z|^2 <= prior, and |K(S, x) / sigma^2|^2 <= prior * trace.
        """
        size = len(self.rows)
        terms = size + self.rows.shape[1] + 8
        shift = math.sqrt(size) * (error + terms * eps * math.sqrt(prior * self.trace))
        return shift * (2 * math.sqrt(prior) + shift) + terms * eps * prior

    def gains(self, X: np.ndarray) -> np.ndarray:
        def compute_tile_gains(tile: slice) -> np.ndarray:
            z = self.project(X[tile])
            return _compute_gains(self.objective.prior(X[tile]), np.einsum("ij,ij->j", z, z))

        return np.concatenate(
            [np.empty(0), *map_chunks(compute_tile_gains, len(X), _get_tile_size(len(self.rows)))]
        )

    def grow(self, row: np.ndarray) -> float:
        z = self.project(row[None])[:, 0]
        gain = float(_compute_gains(self.objective.prior(row[None]), z @ z)[0])
        self.extend_factor(z, gain)
        return gain

    def extend_factor(self, z: np.ndarray, gain: float) -> None:
        """Give L its next row."""
        inverse, pivot = np.zeros((len(z) + 1, len(z) + 1)), math.exp(gain)
        inverse[:-1, :-1], inverse[-1] = self.inverse, np.append(-z @ self.inverse, 1) / pivot
        self.inverse, self.trace = inverse, self.trace + float(z @ z) + pivot**2

    def scan(self, X: np.ndarray, steps: int) -> Scan | None:
        k = len(self.rows) + steps
        fits = len(X) * k <= max(SCAN_ENTRIES, 16 * k * k)
        return _CholeskyScan(self, X, steps) if fits else None


class RadialCholesky(Cholesky):
    """A `Cholesky` whose kernel the loops of `screening` can evaluate."""

    def __init__(self, objective: LogDet, n_columns: int, form: screening.RadialForm) -> None:
        super().__init__(objective, n_columns)
        self.form = form

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # The arrays are replaced, never modified in place.

    def grow(self, row: np.ndarray) -> float:
        size, scratch = len(self.rows), np.empty((2, len(self.rows)))
        rows, self.inverse = self._copy_with_capacity(size + 1)
        rows[size] = row
        gain = screening.project_row(self.form, rows, self.inverse, size, scratch)
        screening.extend_inverse(self.inverse, size, scratch[0], gain)
        self.trace = (size + 1) * (1 + self.form.prior)
        return gain

    def run_sieve(self, X: np.ndarray, target: float, k: int) -> Ints:
        """Add the rows of `X` that pass a sieve for the value `target`. Return their indices."""
        rows, inverse = self._copy_with_capacity(k)
        indices, self.value = screening.run_sieve(
            self.form, rows, inverse, len(self.rows), self.value, as_readonly(X), target
        )
        size = len(self.rows) + len(indices)
        self.rows, self.inverse = rows[:size], inverse[:size, :size].copy()
        self.trace = size * (1 + self.form.prior)
        return indices

    def _copy_with_capacity(self, capacity: int) -> tuple[np.ndarray, np.ndarray]:
        size = len(self.rows)
        rows, inverse = np.zeros((capacity, self.rows.shape[1])), np.zeros((capacity, capacity))
        rows[:size], inverse[:size, :size] = self.rows, self.inverse
        return rows, inverse


def create_radial_form(objective: LogDet) -> screening.RadialForm | None:
    """Return None for a subclass, another kernel, or parameters too extreme for float32."""
    kernel = objective.kernel
    if type(objective) is not LogDet or not isinstance(kernel, Gaussian | Exponential | Laplace):
        return None
    if type(kernel) not in (Gaussian, Exponential, Laplace) or isinstance(kernel.h, str):
        return None
    if not (1e-50 < kernel.h < 1e50 and 1e-2 <= objective.sigma <= 1e2):
        return None
    metric, factor = METRICS[kernel.metric], 0.5 / kernel.h**2
    scale = factor if metric.absolute or metric.root else math.sqrt(factor)
    return screening.RadialForm(metric.absolute, metric.root, scale, 1 / objective.sigma**2)


class _CholeskyScan(Scan):
    """Keeps z for every candidate, so that a step of greedy costs O(n (k + d))."""

    selection: Cholesky

    def __init__(self, selection: Cholesky, X: np.ndarray, steps: int) -> None:
        super().__init__(selection, np.asarray(X, np.float64))
        projections = selection.project(X)
        self.z = np.concatenate([projections, np.empty((steps, len(X)))])
        self.prior = selection.objective.prior(X)
        self.explained = np.einsum("ij,ij->j", projections, projections)
        self.current = _compute_gains(self.prior, self.explained)

    def gains(self) -> np.ndarray:
        return self.current

    def take(self, index: int) -> None:
        size, objective = len(self.selection.rows), self.selection.objective
        z, gain = self.z[:size, index], float(self.current[index])
        self.selection.extend_factor(z, gain)
        self.selection.record(self.X[index], gain)
        gram = objective.kernel.gram(self.X[index : index + 1], self.X)[0]
        self.z[size] = (gram / objective.sigma**2 - z @ self.z[:size]) / math.exp(gain)
        self.explained += self.z[size] ** 2
        self.current = _compute_gains(self.prior, self.explained)


def _compute_gains(prior: np.ndarray, explained: np.ndarray) -> np.ndarray:
    residual = prior - explained
    if not residual.min() >= 0:
        if not (residual >= -1e-6 * (1 + np.abs(prior))).all():
            raise InputError(
                "the kernel is not positive definite on these rows, or too large for sigma: "
                "use another kernel, scale the columns, or raise sigma"
            )
        residual = np.maximum(residual, 0)
    return np.log1p(residual) / 2


def _find_distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and for each given row its index among them."""
    whole_rows = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, slots = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows[first], slots


def _get_tile_size(n_kept: int) -> int:
    return min(max(TILE_ENTRIES // max(n_kept, 1), 256), 4096)
