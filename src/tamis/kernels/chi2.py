"""Kernels for histograms, from the distance D(x, y) = sum of (x_i - y_i)^2 / (x_i + y_i).

A bin that is empty in both rows adds nothing.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from tamis.compute import as_readonly, jit
from tamis.errors import InputError
from tamis.kernels.base import Kernel
from tamis.kernels.radial import Radial


@dataclass(frozen=True)
class Chi2(Kernel):
    """1 - D / 2, with the chi-squared distance D between relative frequencies.

    It is positive definite only on those, so each row is first divided by its sum. It has no
    parameters.
    """

    state_type = "chi2_kernel"
    constant_diagonal = 1.0

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return np.asarray(
            1 - _compute_chi2_distances(_compute_frequencies(X), _compute_frequencies(Y)) / 2, dtype
        )

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        return super().diagonal(_validate_counts(X))


class ExpChi2(Radial):
    """exp(-D / (2 h^2)), with the chi-squared distance D between non-negative counts.

    Parameters
    ----------
    h : float or "auto", default="auto"
        Bandwidth. "auto" is the median of sqrt(D) over pairs of distinct rows, for the distance D
        in the exponent.
    """

    state_type = "exp_chi2_kernel"

    def distances(
        self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike, factor: float
    ) -> np.ndarray:
        return np.asarray(
            factor * _compute_chi2_distances(_validate_counts(X), _validate_counts(Y)), dtype
        )

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        return super().diagonal(_validate_counts(X))

    def float32_error(self, X: np.ndarray) -> float:
        return math.inf


def _validate_counts(X: np.ndarray) -> np.ndarray:
    if X.min(initial=0) < 0:
        raise InputError(
            f"a chi-squared kernel takes counts, but column {np.argwhere(X < 0)[0, 1]} has a "
            "negative value: pass unscaled counts, or use tamis.kernels.Histograms"
        )
    return np.asarray(X, np.float64)


def _compute_frequencies(X: np.ndarray) -> np.ndarray:
    """Rows that sum to 1. An empty histogram has all its mass in a further bin."""
    counts = _validate_counts(X)
    counts = np.column_stack([counts, ~counts.any(axis=1)])
    return counts / counts.sum(axis=1, keepdims=True)


def _compute_chi2_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    result = np.zeros((len(X), len(Y)))
    _add_terms(as_readonly(X), as_readonly(Y.T), result)
    return result


@jit
def _add_terms(X: np.ndarray, columns: np.ndarray, result: np.ndarray) -> None:
    for i in range(len(X)):
        for column in range(len(columns)):
            x = X[i, column]
            for j in range(columns.shape[1]):
                y = columns[column, j]
                result[i, j] += (x - y) * ((x - y) / max(x + y, 1e-300))
