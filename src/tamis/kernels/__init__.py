"""Positive definite kernels: how similar two rows are. `kernel(X, Y)` is the Gram matrix."""

from tamis.kernels.base import Kernel, as_kernel
from tamis.kernels.chi2 import Chi2, ExpChi2
from tamis.kernels.histogram import Histograms, histogram
from tamis.kernels.loading import load_kernel
from tamis.kernels.polynomial import Linear, Polynomial
from tamis.kernels.radial import Exponential, Gaussian, Laplace

__all__ = [
    "Chi2",
    "ExpChi2",
    "Exponential",
    "Gaussian",
    "Histograms",
    "Kernel",
    "Laplace",
    "Linear",
    "Polynomial",
    "as_kernel",
    "histogram",
    "load_kernel",
]
