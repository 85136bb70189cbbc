"""Exact nearest centers among many wide ones, pruned by lower bounds from a matrix product.

A squared distance in an orthogonal projection, minus its rounding error, is a lower bound on the
true one. Only centers whose bound does not exceed the best distance so far are compared in float64.
"""

import numpy as np

from tamis.compute.arrays import Floats, Ints, as_readonly
from tamis.compute.compiling import REORDER, jit
from tamis.compute.metrics import compute_exact_sum
from tamis.compute.projection import fit_projection
from tamis.compute.threads import serial_blas
from tamis.compute.tiles import Frame

PROBE_ROWS = 32  # Query rows on which the projection is evaluated.
_MIN_PROJECTED_COLUMNS = 384  # With fewer, the full product costs little more than projecting.
_COLUMNS_PER_AXIS = 8
_EXACT_COST = 12  # One float64 distance takes as long as this many in a float32 product.
_STRIP_ROWS, _MAX_STRIP_CELLS = 256, 1 << 22  # Bounds one product to 16 MiB.
_MAX_SQUARED_NORM = 1e36  # Below it, a float32 product cannot overflow.
_UNDERFLOW = 1e-30  # Exceeds the absolute error of float32 products that underflow.
_SEGMENT_SIZE = 64  # Bounds are tested in segments, which vectorizes.


class PrunedSearch:
    """Centers prepared for the search. `probes` are a few rows like those to be assigned."""

    def __init__(self, exact: Floats, frame: Frame, probes: Floats) -> None:
        self._exact, self._frame, column_count = exact, frame, exact.shape[1]
        self._axes: Floats | None = None
        norms = np.einsum("ij,ij->i", frame.centers, frame.centers, dtype=np.float64)
        is_bounded = norms < _MAX_SQUARED_NORM
        centers = np.where(is_bounded[:, None], frame.centers, np.float32(0))
        if column_count >= _MIN_PROJECTED_COLUMNS:
            with serial_blas():
                axes = fit_projection(centers, column_count // _COLUMNS_PER_AXIS).axes
                axes = axes.astype(np.float32)
                projected = centers @ axes
                if _is_projection_faster(self._scale_rows(probes)[0], centers, axes, projected):
                    self._axes, centers = axes, projected
        # The worst-case float32 error of a squared distance, relative to the two squared norms:
        # each coordinate of a projection, and each product, is a sum of `column_count` terms.
        growth = 1.0 if self._axes is None else 1.0 + 2.0 * np.sqrt(centers.shape[1])
        self._error = float(2.0**-23 * (column_count + 16) * growth)
        offsets = np.einsum("ij,ij->i", centers, centers, dtype=np.float64) - self._error * norms
        self._offsets = np.where(is_bounded, offsets, -np.inf).astype(np.float32)
        self._factors = np.ascontiguousarray(-2 * centers.T)

    def assign(self, X: Floats, labels: Ints, totals: Floats) -> None:
        """Fill `labels` with the nearest centers and `totals` with the squared distances."""
        step = min(_STRIP_ROWS, 1 + _MAX_STRIP_CELLS // len(self._exact))
        buffer = np.empty((min(step, len(X)), len(self._exact)), np.float32)
        with serial_blas():
            for start in range(0, len(X), step):
                rows = slice(start, start + step)
                scaled, norms = self._scale_rows(X[rows])
                scaled = scaled if self._axes is None else scaled @ self._axes
                products = np.matmul(scaled, self._factors, buffer[: len(scaled)])
                products += self._offsets
                row_offsets = np.einsum("ij,ij->i", scaled, scaled) - self._error * norms
                _search_candidates(
                    X[rows],
                    self._exact,
                    products,
                    products.argmin(axis=1),
                    row_offsets - _UNDERFLOW,
                    self._frame.scale**2,
                    labels[rows],
                    totals[rows],
                )

    def _scale_rows(self, X: Floats) -> tuple[Floats, Floats]:
        """Return rows in the frame and their squared norms: zeros and infinity on overflow."""
        scaled, norms = np.empty(X.shape, np.float32), np.empty(len(X))
        _fill_scaled(as_readonly(X), self._frame.origin, self._frame.scale, scaled, norms)
        return scaled, norms


def _is_projection_faster(probes: Floats, centers: Floats, axes: Floats, projected: Floats) -> bool:
    """Compare the cost of projecting, with the candidates that it leaves, to the full product."""

    def compute_squares(X: Floats, Y: Floats) -> Floats:
        return (X * X).sum(axis=1)[:, None] - 2 * X @ Y.T + np.einsum("ij,ij->i", Y, Y)

    best = compute_squares(probes, centers).min(axis=1, keepdims=True)
    candidate_count = (compute_squares(probes @ axes, projected) <= best).sum() / len(probes)
    cost = _EXACT_COST * candidate_count + axes.shape[1] + len(centers) / _COLUMNS_PER_AXIS
    return bool(cost < len(centers))


@jit(fastmath=REORDER, _nrt=False)
def _fill_scaled(X: Floats, origin: Floats, scale: float, scaled: Floats, norms: Floats) -> None:
    for i in range(len(X)):
        total = 0.0
        for j in range(X.shape[1]):
            value = (X[i, j] - origin[j]) * scale
            scaled[i, j] = value
            total += value * value
        norms[i] = total
        if not total < _MAX_SQUARED_NORM:
            norms[i] = np.inf
            for j in range(X.shape[1]):
                scaled[i, j] = 0.0


@jit(_nrt=False)
def _search_candidates(
    X: Floats,
    exact: Floats,
    products: Floats,
    guesses: Ints,
    row_offsets: Floats,
    squared_scale: float,
    labels: Ints,
    totals: Floats,
) -> None:
    """`products[i, j] + row_offsets[i]` is a lower bound on a squared distance in the frame."""
    for i in range(len(X)):
        label = guesses[i]
        best = compute_exact_sum(X, i, exact, label, False)
        limit = np.float32(best * squared_scale - row_offsets[i])
        for start in range(0, len(exact), _SEGMENT_SIZE):
            segment, has_candidate = products[i, start : start + _SEGMENT_SIZE], False
            for j in range(len(segment)):
                has_candidate |= segment[j] <= limit
            if not has_candidate:
                continue
            for j in range(len(segment)):
                if segment[j] <= limit and start + j != guesses[i]:
                    total = compute_exact_sum(X, i, exact, start + j, False)
                    if total < best or (total == best and start + j < label):
                        label, best = start + j, total
                        limit = np.float32(best * squared_scale - row_offsets[i])
        labels[i], totals[i] = label, best
