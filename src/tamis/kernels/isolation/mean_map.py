"""A set of rows as one vector: its mean map mu, the fraction of its rows in each cell.

K(x, A) = mean over i of mu_A[i, cell_i(x)]        K(A, B) = <mu_A, mu_B> / t
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.kernels.isolation.cells import Cells


@dataclass(frozen=True, eq=False)
class MeanMap:
    """A set of rows as its cell counts.

    `a + b` is the union of two sets, `a - b` removes one again, and `0.9 * a` decays a set's
    weight.

    Attributes
    ----------
    cells : Kernel
        The partitionings.
    counts : ndarray of shape (t, psi)
        Weight of the rows in each cell.
    size : float
        Total weight, including rows in no cell.
    """

    cells: Cells
    counts: Floats
    size: float

    @classmethod
    def from_rows(cls, cells: Cells, X: Floats, weights: Floats | None = None) -> "MeanMap":
        """The mean map of checked rows."""
        return cls(
            cells, cells.counts(X, weights), float(len(X) if weights is None else weights.sum())
        )

    @property
    def mean(self) -> Floats:
        """mu, as `t` by `psi`; all 0 for an empty set."""
        return self.counts / self.size if self.size else np.zeros_like(self.counts)

    def similarity(self, other: "MeanMap", normalize: bool = False) -> float:
        """Return K(A, B), the mean similarity between this set and `other`.

        Parameters
        ----------
        other : MeanMap
            A mean map under the same partitionings.
        normalize : bool, default=False
            Whether to return the cosine of the two mean maps instead.

        Returns
        -------
        float
        """
        self.check_cells(other.cells)
        left_mean, right_mean = self.mean, other.mean
        length = (
            np.linalg.norm(left_mean) * np.linalg.norm(right_mean) if normalize else self.cells.t
        )
        return float(np.vdot(left_mean, right_mean) / length) if length else 0.0

    def check_cells(self, cells: Cells) -> None:
        """Refuse partitionings other than ours."""
        if cells != self.cells:
            raise InputError("mean maps must come from the same partitionings: use one kernel")

    def __add__(self, other: "MeanMap") -> "MeanMap":
        if not isinstance(other, MeanMap):
            return NotImplemented
        self.check_cells(other.cells)
        return MeanMap(self.cells, self.counts + other.counts, self.size + other.size)

    def __sub__(self, other: "MeanMap") -> "MeanMap":
        if not isinstance(other, MeanMap):
            return NotImplemented
        self.check_cells(other.cells)
        counts, size, tolerance = (
            self.counts - other.counts,
            self.size - other.size,
            1e-9 * self.size,
        )
        if min(counts.min(), size) < -tolerance:
            raise InputError("cannot subtract rows that the mean map does not hold")
        return MeanMap(self.cells, np.maximum(counts, 0), size if size > tolerance else 0.0)

    def __mul__(self, factor: float) -> "MeanMap":
        if not isinstance(factor, Real):
            return NotImplemented
        if not 0 <= factor < np.inf:
            raise InputError(f"a mean map's factor must be finite and not negative, not {factor}")
        return MeanMap(self.cells, self.counts * factor, self.size * factor)

    __rmul__ = __mul__
