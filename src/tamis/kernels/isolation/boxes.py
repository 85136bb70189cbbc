"""Cells that are the leaves of a random tree on each sample.

A node splits on a random column that is not constant in it, at a uniform threshold between the
extremes there, down to single rows or a depth of ceil(log2 psi). Values up to the threshold go
left.
"""

from typing import Self

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.kernels.base import KernelLoader
from tamis.kernels.isolation.cells import MAX_PSI, Cells
from tamis.serialization import State, StateReader

_TILE_ROWS = 64


class Boxes(Cells):
    """`t` complete binary trees, one to a row of each array. Node i has children 2i and 2i + 1.

    `columns` and `thresholds` hold each node's split, and `leaves` the cell at the end of each
    path. A leaf above the last level sends every row left, so all paths have one length.
    """

    state_type = "box_kernel"
    constant_diagonal = 1.0

    def __init__(
        self, psi: int, n_columns: int, columns: Ints, thresholds: Floats, leaves: Ints
    ) -> None:
        self.t, self.psi, self.n_columns = len(columns), psi, n_columns
        self.columns, self.leaves = columns.astype(np.uint32), leaves.astype(np.int16)
        self.thresholds = thresholds.astype(np.float64)

    @classmethod
    def grow(cls, X: Floats, samples: Ints, rng: np.random.Generator) -> Self:
        """Grow a tree on each row of `samples`, which has shape (t, psi) and indexes `X`."""
        (t, psi), column_count = samples.shape, X.shape[1]
        shape = t, _get_path_count(psi)
        splits = np.zeros(shape, np.uint32), np.full(shape, np.inf), np.zeros(shape, np.int16)
        used_indices, samples = np.unique(samples, return_inverse=True)
        rows, starts = X[used_indices].astype(np.float64), np.empty(2 * shape[1] + 1, np.int64)
        uniforms, column_order = rng.random((*shape, 2)), np.arange(column_count)
        _grow_trees(rows, samples.reshape(t, psi), uniforms, column_order, starts, *splits)
        return cls(psi, column_count, *splits)

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        psi = reader.get_int("psi", 1, MAX_PSI)
        column_count = reader.get_int("column_count", 1, 2**32)
        columns = reader.get_array(
            "columns", "i", [None, _get_path_count(psi)], 0, column_count - 1
        )
        reader.require(len(columns), "columns", "holds no tree")
        thresholds = reader.get_array("thresholds", "f", columns.shape, allow_infinite=True)
        leaves = reader.get_array("leaves", "i", columns.shape, 0, psi - 1)
        return cls(psi, column_count, columns, thresholds, leaves)

    def _get_state_fields(self) -> State:
        return {
            "psi": self.psi,
            "column_count": self.n_columns,
            "columns": self.columns.astype(np.int64),
            "thresholds": self.thresholds,
            "leaves": self.leaves.astype(np.int64),
        }

    def _encode(self, X: Floats, out: Ints) -> None:
        columns, leaves = as_readonly(self.columns), as_readonly(self.leaves)
        _descend(
            X, columns, as_readonly(self.thresholds), leaves, np.empty(_TILE_ROWS, np.uint32), out
        )


def _get_path_count(psi: int) -> int:
    """Return the smallest power of two that is at least `psi`."""
    return 1 << (psi - 1).bit_length()


@jit(_nrt=False)
def _grow_trees(
    X: Floats,
    samples: Ints,
    uniforms: Floats,
    order: Ints,
    starts: Ints,
    columns: Ints,
    thresholds: Floats,
    leaves: Ints,
) -> None:
    """A node's rows are `sample[starts[node]:stop]`, where the next node of its level starts."""
    width = columns.shape[1]
    for i in range(len(samples)):
        sample, starts[1] = samples[i], 0
        for node in range(1, width):
            start, stop = starts[node], starts[node + 1] if node & (node + 1) else len(sample)
            uniform, middle = uniforms[i, node, 0], stop
            for attempt in range(len(order) if stop - start > 1 else 0):  # columns in random order
                uniform *= len(order) - attempt
                order_index = attempt + min(int(uniform), len(order) - attempt - 1)
                column, uniform = order[order_index], (uniform + 0.6180339887498949 * attempt) % 1.0
                order[order_index], order[attempt] = order[attempt], column
                low, high = np.inf, -np.inf
                for j in range(start, stop):
                    low, high = min(low, X[sample[j], column]), max(high, X[sample[j], column])
                if low < high:
                    threshold = low + uniforms[i, node, 1] * (high - low)
                    threshold = threshold if threshold < high else low
                    columns[i, node], thresholds[i, node], middle = column, threshold, start
                    for j in range(start, stop):
                        row = sample[j]
                        sample[j], sample[middle] = sample[middle], row
                        middle += X[row, column] <= threshold
                    break
            starts[2 * node], starts[2 * node + 1] = start, middle
        starts[2 * width], count = len(sample), 0
        for path in range(width):
            leaves[i, path] = min(count, len(sample) - 1)
            count += starts[width + path + 1] > starts[width + path]


@jit(_nrt=False)
def _descend(
    X: Floats, columns: Ints, thresholds: Floats, leaves: Ints, nodes: Ints, out: Ints
) -> None:
    """Many rows go down a level together, so that the processor need not wait for any one."""
    width = columns.shape[1]
    for first in range(0, len(X), len(nodes)):
        rows = X[first : first + len(nodes)]
        for i in range(len(columns)):
            for r in range(len(rows)):
                nodes[r] = 1
            level = 1
            while level < width:
                for r in range(len(rows)):
                    node = nodes[r]
                    nodes[r] = 2 * node + (rows[r, columns[i, node]] > thresholds[i, node])
                level *= 2
            for r in range(len(rows)):
                out[np.uintp(first + r), i] = leaves[i, np.uintp(nodes[r] - width)]
