"""The Gaussian kernel on directions, which goes with the cosine metric."""

import numpy as np

from tamis.compute import normalize_rows
from tamis.kernels.radial import Gaussian, Radial


class Angular(Radial):
    """exp(-(1 - cos(x, y)) / (2 h^2)).

    Parameters
    ----------
    h : float or "auto", default="auto"
        Bandwidth. "auto" is the median of sqrt(D) over pairs of distinct rows, for the distance D
        in the exponent.
    """

    state_type = "angular_kernel"
    metric = "cosine"

    def float32_error(self, X: np.ndarray) -> float:
        return Gaussian(self.h).float32_error(normalize_rows(X))
