"""The metrics, each as a sum over columns and a last step.

euclidean     sqrt(sum (x - y)^2)
sqeuclidean   sum (x - y)^2
manhattan     sum |x - y|
cosine        1 - cos(x, y) = sum (x - y)^2 / 2, for rows brought to length 1
"""

from typing import NamedTuple

import numpy as np

from tamis.compute.arrays import Floats, Index, as_readonly
from tamis.compute.compiling import REORDER, jit
from tamis.validation import check_choice


class Metric(NamedTuple):
    """How the loops compute one metric."""

    absolute: bool = False  # sum absolute differences, not squared ones
    root: bool = False  # take the square root of the sum
    angular: bool = False  # compare directions

    def embed(self, X: Floats) -> Floats:
        """The rows as the loops take them."""
        return as_readonly(normalize_rows(X) if self.angular else X)

    @property
    def factor(self) -> float:
        """What the last step multiplies by."""
        return 0.5 if self.angular else 1.0


METRICS = {
    "euclidean": Metric(root=True),
    "sqeuclidean": Metric(),
    "manhattan": Metric(absolute=True),
    "cosine": Metric(angular=True),
}


def get_metric(name: str) -> Metric:
    """The metric of that name."""
    return METRICS[check_choice("metric", name, METRICS)]


def normalize_rows(X: Floats) -> Floats:
    """Rows of length 1, with one more column.

    A row of zeros has no direction. It gets a 1 in the extra column, which puts it at cosine
    distance 1 from every other row and 0 from its own kind.
    """
    out = np.empty((len(X), X.shape[1] + 1))
    _normalize(as_readonly(X), out)
    return out


@jit(fastmath=REORDER)
def _normalize(X: Floats, out: Floats) -> None:
    for i in range(X.shape[0]):
        total = 0.0
        for j in range(X.shape[1]):
            total += np.float64(X[i, j]) * np.float64(X[i, j])
        factor = 1.0 / np.sqrt(total) if total > 0 else 0.0
        for j in range(X.shape[1]):
            out[i, j] = X[i, j] * factor
        out[i, X.shape[1]] = 0.0 if total > 0 else 1.0


@jit(fastmath=REORDER, _nrt=False)
def compute_exact_sum(X: Floats, i: int, Y: Floats, j: Index, absolute: bool) -> float:
    """The metric's sum between `X[i]` and `Y[j]`, in float64."""
    total = 0.0
    if absolute:
        for column in range(X.shape[1]):
            total += abs(np.float64(X[i, column]) - Y[j, column])
    else:
        for column in range(X.shape[1]):
            difference = np.float64(X[i, column]) - Y[j, column]
            total += difference * difference
    return total
