"""A robust Gaussian model of the linear relations between standardized columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tamis.compute import Floats

_RIDGE = 1e-3  # Of a column's variance. Exact relations count as this loose.
_INLIER_SHARE = 0.9
_STEP_COUNT = 3
_SOLVE_CHUNK_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class RobustWhitener:
    """`(row - mean) @ axes.T` has about unit variance in every direction, for the inliers.

    `precision` is the inverse of their covariance. `bounds` has the range of each column.
    """

    mean: Floats
    bounds: Floats
    axes: Floats
    precision: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        """Fit to rows that may hold NaN, by alternating imputation and estimation."""
        missing_shares = np.isnan(rows).mean(axis=0)
        # Imputed values fit too well, and so do relations that hold by chance in few rows.
        ridge = _RIDGE + (rows.shape[1] / len(rows)) ** 2 + missing_shares**2 / 2
        whitener = cls._fit_complete(np.nan_to_num(rows), ridge)
        for _ in range(_STEP_COUNT if missing_shares.any() else 0):
            whitener = cls._fit_complete(whitener.impute(rows), ridge)
        return whitener

    @classmethod
    def _fit_complete(cls, rows: Floats, ridge: Floats) -> Self:
        """Take the concentration steps of Rousseeuw and Van Driessen (1999)."""
        inliers = rows = rows.astype(np.float64)
        min_variances = np.minimum(1, rows.var(axis=0)) / 2
        for step in range(1, _STEP_COUNT + 1):
            mean = inliers.mean(axis=0)
            centered = inliers - mean
            variances, vectors = np.linalg.eigh(
                centered.T @ centered / len(inliers) + np.diag(ridge)
            )
            # The symmetric root does not depend on the arbitrary basis of equal eigenvalues.
            axes = (vectors / np.sqrt(variances)) @ vectors.T
            if step < _STEP_COUNT:
                whitened = (rows - mean) @ axes
                squares = np.einsum("ij,ij->i", whitened, whitened)
                inliers = rows[squares <= np.quantile(squares, _INLIER_SHARE, method="higher")]
                # A column that varies in few rows must not become constant, and then magnified.
                ridge = np.maximum(ridge, min_variances - inliers.var(axis=0))
        bounds = np.array([rows.min(axis=0), rows.max(axis=0)])
        return cls(mean, bounds, axes.astype(np.float32), axes @ axes)

    def impute(self, rows: Floats) -> Floats:
        """Return `rows` with each NaN replaced by its conditional mean, within `bounds`."""
        is_missing = np.isnan(rows)
        if not is_missing.any():
            return rows
        rows, counts = np.where(is_missing, self.mean.astype(rows.dtype), rows), is_missing.sum(1)
        for count in np.unique(counts[counts > 0]):
            selected = np.flatnonzero(counts == count)
            chunk_count = 1 + len(selected) * count**2 // _SOLVE_CHUNK_VALUES
            for indices in np.array_split(selected, chunk_count):
                columns = np.nonzero(is_missing[indices])[1].reshape(-1, count)
                gradients = np.einsum("ij,jk->ik", rows[indices] - self.mean, self.precision)
                steps = np.linalg.solve(
                    self.precision[columns[:, :, None], columns[:, None, :]],
                    np.take_along_axis(gradients, columns, 1)[:, :, None],
                )
                imputed = self.mean[columns] - steps[:, :, 0]
                rows[indices[:, None], columns] = imputed.clip(*self.bounds[:, columns])
        return rows

    def compute_partial_correlations(self) -> Floats:
        """Return how strongly each two columns are related given the others, from 0 to 1."""
        lengths = np.sqrt(self.precision.diagonal())
        return np.abs(self.precision / np.outer(lengths, lengths)) - np.eye(len(lengths))
