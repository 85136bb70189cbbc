"""Kernels that fall off with a distance D: K(x, y) = exp(-D(x, y) / (2 h^2)).

h="auto" is the median of sqrt(D) over pairs of distinct rows. A typical pair then has
K = exp(-1/2), whatever the kernel and the data's units.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from tamis.compute import compute_distances
from tamis.errors import InputError
from tamis.kernels.base import Kernel, KernelLoader
from tamis.serialization import State, StateReader
from tamis.validation import check_positive

BANDWIDTH_ROWS = 512
_BANDWIDTH_RANGE = 1e-160, 1e150  # h^2 is positive and finite in this range.


@dataclass(frozen=True)
class Radial(Kernel):
    """A kernel with a bandwidth `h`: a positive number, or "auto"."""

    h: float | Literal["auto"] = "auto"

    metric: ClassVar[str]
    constant_diagonal = 1.0

    def __post_init__(self) -> None:
        if not self.needs_data:
            object.__setattr__(self, "h", check_positive('h, unless "auto",', self.h))

    def distances(
        self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike, factor: float
    ) -> np.ndarray:
        """`factor` times D(x, y), as a new array."""
        return compute_distances(X, Y, self.metric, dtype, factor)

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        if isinstance(self.h, str):
            raise InputError('h is still "auto": call kernel.resolved(rows) first')
        result = self.distances(X, Y, dtype, -0.5 / self.h**2)
        return np.exp(result, out=result)

    @property
    def needs_data(self) -> bool:
        return isinstance(self.h, str) and self.h == "auto"

    def resolved(self, sample: np.ndarray) -> Self:
        if not self.needs_data:
            return self
        rows = _sample_bandwidth_rows(sample)
        distances = self.distances(rows, rows, np.float64, 1.0)
        nonzero_distances = distances[np.tri(len(rows), k=-1, dtype=bool) & (distances > 0)]
        return replace(
            self, h=float(np.median(np.sqrt(nonzero_distances))) if nonzero_distances.size else 1.0
        )

    def float32_error(self, X: np.ndarray) -> float:
        """Rounding errors are proportional to a row's distance from X, and to D itself."""
        width = float(self.h) if self.metric == "sqeuclidean" else float(self.h) ** 2
        gaps = np.diff(np.sort(X.astype(np.float64), axis=0), axis=0) / width
        if not 1e-12 < width < 1e12 or ((gaps > 0) & (gaps < 1e-15)).any():
            return math.inf  # squares may leave the range of float32
        extent = np.linalg.norm(gaps.sum(axis=0), 1 if self.metric == "manhattan" else 2)
        return float(np.finfo(np.float32).eps) * (2 * float(extent) + X.shape[1] / 2 + 8)

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        if reader.is_null("bandwidth"):
            return cls("auto")
        return cls(reader.get_float("bandwidth", *_BANDWIDTH_RANGE))

    def _get_state_fields(self) -> State:
        return {"bandwidth": None if self.needs_data else self.h}


def _sample_bandwidth_rows(sample: np.ndarray) -> np.ndarray:
    """A repeatable random choice of rows that are not all equal, unless the sample's are."""
    if len(sample) <= BANDWIDTH_ROWS:
        return sample
    rows = sample[np.random.default_rng(0).choice(len(sample), BANDWIDTH_ROWS, replace=False)]
    if (rows != rows[0]).any():
        return rows
    other_indices = np.flatnonzero((sample != rows[0]).any(axis=1))[:BANDWIDTH_ROWS]
    return np.concatenate([rows[:1], sample[other_indices]])


class Gaussian(Radial):
    """exp(-|x - y|^2 / (2 h^2)), with the Euclidean norm.

    Parameters
    ----------
    h : float or "auto", default="auto"
        Bandwidth. "auto" is the median of sqrt(D) over pairs of distinct rows, for the distance D
        in the exponent.
    """

    state_type = "gaussian_kernel"
    metric = "sqeuclidean"


class Exponential(Radial):
    """exp(-|x - y| / (2 h^2)), with the Euclidean norm.

    Parameters
    ----------
    h : float or "auto", default="auto"
        Bandwidth. "auto" is the median of sqrt(D) over pairs of distinct rows, for the distance D
        in the exponent.
    """

    state_type = "exponential_kernel"
    metric = "euclidean"


class Laplace(Radial):
    """exp(-|x - y| / (2 h^2)), with the Manhattan norm.

    Parameters
    ----------
    h : float or "auto", default="auto"
        Bandwidth. "auto" is the median of sqrt(D) over pairs of distinct rows, for the distance D
        in the exponent.
    """

    state_type = "laplace_kernel"
    metric = "manhattan"
