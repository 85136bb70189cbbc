"""Projection on the leading principal axes."""

from typing import NamedTuple

import numpy as np

from tamis.compute.arrays import Floats
from tamis.compute.threads import map_chunks

_MAX_SAMPLE_ROWS = 1024  # About ten rows for each axis.
_CHUNK_ROWS = 256  # A centered chunk stays in the L2 cache.


class Projection(NamedTuple):
    """An origin, and orthonormal axes as columns."""

    origin: Floats
    axes: Floats

    def apply(self, X: Floats) -> Floats:
        """Return the coordinates of `X`, in its own dtype."""
        origin, axes = self.origin.astype(X.dtype), self.axes.astype(X.dtype)
        out = np.empty((len(X), axes.shape[1]), X.dtype)
        map_chunks(lambda rows: np.matmul(X[rows] - origin, axes, out[rows]), len(X), _CHUNK_ROWS)
        return out


def refine_axes(X: Floats, axes: Floats, step_count: int) -> Floats:
    """Return orthonormal `axes` after steps of subspace iteration on the centered `X`."""
    for _ in range(step_count):
        axes = np.linalg.qr(X.T @ (X @ axes))[0]
    return axes


def fit_projection(X: Floats, axis_count: int) -> Projection:
    """Approximate the principal axes of a sample by subspace iteration (Halko et al. 2011)."""
    sample = X[:: 1 + (len(X) - 1) // _MAX_SAMPLE_ROWS].astype(np.float64)
    origin = sample.mean(axis=0)
    sample -= origin
    scaled = (sample / (np.abs(sample).max() or 1.0)).astype(np.float32)
    axes = scaled.T @ np.random.default_rng(0).standard_normal((len(scaled), axis_count), "f4")
    axes = scaled.T @ (scaled @ axes)
    return Projection(origin, np.linalg.qr(axes.astype(np.float64))[0])
