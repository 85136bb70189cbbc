"""What all partitionings share: a row's feature map is one small cell number for each of them.

k(x, y) = the fraction of partitionings that put x and y in one cell
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tamis.compute import Floats, Ints, as_readonly, jit, map_chunks
from tamis.errors import InputError
from tamis.kernels.base import Kernel

NO_CELL = -1
MAX_PSI = 16_384
MAX_CELLS = 1 << 24
_BATCH_CODES = 1 << 22
_CHUNK_CODES = 1 << 17


class Cells(Kernel):
    """`t` partitionings into at most `psi` cells, and the kernel that they define."""

    t: int
    psi: int
    n_columns: int

    @abstractmethod
    def _encode(self, X: Floats, out: Ints) -> None:
        """Fill `out` with the codes of a chunk of rows."""

    def codes(self, X: Floats) -> Ints:
        """For each row, its cell in each partitioning, or `NO_CELL`, as int16."""
        if X.shape[1] != self.n_columns:
            raise InputError(f"the kernel was fitted on {self.n_columns} columns, not {X.shape[1]}")
        out = np.empty((len(X), self.t), np.int16)
        size = 32 * max(1, _CHUNK_CODES // (32 * self.t))
        map_chunks(lambda rows: self._encode(as_readonly(X[rows]), out[rows]), len(X), size)
        return out

    def iterate_codes(self, X: Floats) -> Iterator[tuple[slice, Ints]]:
        """The codes of `X`, a bounded run of rows at a time."""
        step = max(1, _BATCH_CODES // self.t)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            yield rows, self.codes(X[rows])

    def counts(self, X: Floats, weights: Floats | None = None) -> Floats:
        """The weight of the rows of `X` in each cell."""
        total = np.zeros((self.t, self.psi))
        for rows, codes in self.iterate_codes(X):
            total += count_cells(codes, self.psi, None if weights is None else weights[rows])
        return total

    def look_up(self, X: Floats, table: Floats) -> Floats:
        """For each row, the mean of `table` over its cells."""
        return np.concatenate(
            [np.empty(0), *(look_up(codes, table) for _, codes in self.iterate_codes(X))]
        )

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        left_codes, out = self.codes(X), np.empty((len(X), len(Y)))
        left_codes[left_codes == NO_CELL] = NO_CELL - 1  # so that it matches nothing
        for rows, codes in self.iterate_codes(Y):
            _compute_match_fractions(left_codes, codes, out, rows.start)
        return out.astype(dtype, copy=False)

    def diagonal(self, X: np.ndarray) -> np.ndarray:
        if self.constant_diagonal is not None:
            return super().diagonal(X)
        return self.look_up(X, np.ones((self.t, self.psi)))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(self) is type(other)
            and all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}(psi={self.psi}, t={self.t})"


def count_cells(codes: Ints, psi: int, weights: Floats | None = None) -> Floats:
    """The weight of the rows in each cell, as `t` by `psi`."""
    counts = np.zeros((codes.shape[1], psi + 1))  # the last column takes `NO_CELL`
    _accumulate_counts(
        as_readonly(codes), as_readonly(np.ones(len(codes)) if weights is None else weights), counts
    )
    return counts[:, :psi].copy()


def look_up(codes: Ints, table: Floats) -> Floats:
    """For each row, the mean over partitionings i of `table[i, code]`, with 0 for no cell."""
    padded, out = np.zeros((len(table), table.shape[1] + 1)), np.empty(len(codes))
    padded[:, :-1] = table
    _look_up(as_readonly(codes), padded, out)
    return out


@jit(_nrt=False)
def _accumulate_counts(codes: Ints, weights: Floats, counts: Floats) -> None:
    for row in range(codes.shape[0]):
        for i in range(codes.shape[1]):
            counts[i, codes[row, i]] += weights[row]


@jit(_nrt=False)
def _look_up(codes: Ints, table: Floats, out: Floats) -> None:
    for row in range(codes.shape[0]):
        total = 0.0
        for i in range(codes.shape[1]):
            total += table[i, codes[row, i]]
        out[row] = total / codes.shape[1]


@jit(_nrt=False)
def _compute_match_fractions(left_codes: Ints, right_codes: Ints, out: Floats, offset: int) -> None:
    for y in range(right_codes.shape[0]):
        for x in range(left_codes.shape[0]):
            match_count = np.int32(0)
            for i in range(left_codes.shape[1]):
                match_count = np.int32(match_count + (left_codes[x, i] == right_codes[y, i]))
            out[x, offset + y] = match_count / left_codes.shape[1]
