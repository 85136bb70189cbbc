"""StreaKHC (Han, Zhu, Ting, Zhan and Li 2022): hierarchical clustering of a stream.

The first rows give the Voronoi cells of an Isolation Kernel. Each row x then descends a binary
tree, to the child whose cell counts N have the higher cosine <x, N> / |N| with it, and pairs with
the leaf it reaches. Past `max_leaves`, the oldest leaf is removed.

One step is ours: when the stream has left the region of the cells, so that they no longer tell the
leaves apart, cells and tree are made again from the leaves.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tamis.clustering.streakhc.cut import cut_tree
from tamis.clustering.streakhc.topology import get_topology, is_valid_topology, restore_tree
from tamis.clustering.streakhc.tree import Tree
from tamis.compute import Floats, Ints, find_nearest, serial_blas
from tamis.errors import InputError
from tamis.kernels import load_kernel
from tamis.kernels.isolation import Cells, check_cells, count_cells, draw_cells
from tamis.kernels.isolation.cells import MAX_PSI
from tamis.kernels.isolation.spheres import Spheres
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows, Sketch
from tamis.validation import check_count

MAX_LEAVES = 50_000
MAX_T = 10_000
_MAX_BITS = 1 << 32
_MIN_CELL_SOURCE_ROWS = 1024  # cells drawn from fewer are drawn again when more arrive


class Hierarchy:
    """A tree's `leaves` in stream order, its SciPy `linkage` over them, and its flat clusters."""

    def __init__(self, leaves: Rows, tree: Tree) -> None:
        order = np.argsort(leaves.positions)
        self.leaves, self._codes, self._psi = leaves.take(order), tree.codes[order], tree.psi
        self._branches = tree.branches(np.argsort(order))
        self._last_cut: tuple[int, Ints] = 1, np.zeros(len(leaves), np.intp)

    @property
    def linkage(self) -> Floats:
        """One row for each inner node: its two children, its height, and its number of leaves."""
        tree, inner_nodes = self._branches, slice(len(self.leaves), None)
        return np.column_stack(
            [tree.children, tree.heights()[inner_nodes], tree.sizes[inner_nodes]]
        )

    def cut(self, k: int) -> Ints:
        """Each leaf's cluster, of k with the largest first; fewer only if distinct leaves are."""
        last = self._last_cut
        if check_count("the number of clusters", k) != last[0]:
            with serial_blas():
                labels = cut_tree(self._branches, self._codes, self._psi, self.leaves.values, k)
            last = self._last_cut = k, labels
        return last[1].copy()

    def assign(self, X: Floats, k: int) -> Ints:
        """For each row, the cluster of the nearest leaf."""
        return self.cut(k)[find_nearest(X, self.leaves.values)[0]]


class StreaKHC(Sketch):
    """The state is `max_leaves` rows, their t codes each, and the t times psi rows of the cells.

    Every row counts once: weights stay with the leaves, and do not shape the tree.
    """

    def __init__(self, psi: int = 15, t: int = 300, max_leaves: int = 5000, seed: int = 0) -> None:
        super().__init__(seed)
        self.psi, self.t = check_count("psi", psi, minimum=2), check_count("t", t, maximum=MAX_T)
        self.max_leaves = check_count("max_leaves", max_leaves, minimum=2, maximum=MAX_LEAVES)
        check_cells("voronoi", self.psi, self.t)
        if self.psi * self.t * max(self.max_leaves, 1024) > _MAX_BITS:
            raise InputError(f"psi times t times max_leaves must be at most {_MAX_BITS:,}")
        self.leaves = Rows.empty()  # oldest first
        self.tree = Tree(self.max_leaves, self.psi, self.t)
        self.cells: Cells | None = None
        self.cell_source_row_count = 0

    @property
    def block_rows(self) -> int:
        """Few enough that a result, which has to absorb the unfinished block, comes quickly."""
        return min(super().block_rows, 1 << 14)

    def result(self) -> Hierarchy:
        """The hierarchy of the leaves."""
        if not self.n_rows:
            raise InputError("there are no rows to cluster")
        flushed = self.copy_flushed()
        return Hierarchy(flushed.leaves, flushed.tree)

    def start_from_sample(self, X: Floats) -> Self:
        """Begin with a whole table: a uniform sample stands for it, not its last rows."""
        rng = self.rng(len(X))
        chosen = rng.choice(len(X), min(len(X), self.max_leaves), replace=False)
        self.n_columns, self.blocks.start = X.shape[1], len(X)
        self._rebuild_tree(Rows(X[chosen], chosen, np.ones(len(chosen))))
        return self

    def to_state(self) -> State:
        """Return the leaves, the cells and the tree's topology. The rest is rebuilt on load."""
        return create_state(
            "streakhc_sketch",
            1,
            **self._get_base_fields(),
            psi=self.psi,
            t=self.t,
            max_leaves=self.max_leaves,
            leaves=self.leaves.to_state(),
            children=get_topology(self.tree),
            inserted_count=self.tree.n_inserted,
            cells=None if self.cells is None else self.cells.to_state(),
            cell_source_row_count=self.cell_source_row_count,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Create the sketch that `to_state` described, and validate that state."""
        reader.check_type("streakhc_sketch")
        psi, t = reader.get_int("psi", 2, MAX_PSI), reader.get_int("t", 1, MAX_T)
        sketch = cls(psi, t, reader.get_int("max_leaves", 2, MAX_LEAVES))
        sketch._load_base_fields(reader)
        sketch.leaves = sketch._load_rows(reader, "leaves")
        sketch.cell_source_row_count = reader.get_int("cell_source_row_count")
        if sketch.blocks.start:
            sketch._load_tree(reader)
        return sketch

    def _load_tree(self, reader: StateReader) -> None:
        inserted_count = reader.get_int("inserted_count", 1, self.blocks.start)
        leaf_count = min(inserted_count, self.max_leaves)
        reader.require(len(self.leaves) == leaf_count, "leaves", f"does not have {leaf_count} rows")
        children = reader.get_array("children", "i", [leaf_count - 1, 2])
        reader.require(is_valid_topology(children), "children", "is not a binary tree")
        cells: Any = load_kernel(reader.get_child("cells"))
        is_voronoi = isinstance(cells, Spheres) and not cells.bounded
        reader.require(is_voronoi, "cells", "is not a Voronoi partitioning")
        has_shape = (
            cells.t == self.t and cells.psi <= self.psi and cells.n_columns == self.n_columns
        )
        reader.require(has_shape, "cells", "does not match psi, t and column_count")
        self.cells = cells
        restore_tree(self.tree, children, cells.codes(self.leaves.values), inserted_count)

    def _absorb(self, block: Rows) -> None:
        if self.cells is None or self.cell_source_row_count < max(_MIN_CELL_SOURCE_ROWS, self.psi):
            self._rebuild_tree(Rows.join(self.leaves, block))
        else:
            self._insert(block, self.cells)
        if self._has_stale_cells():
            self._rebuild_tree(self.leaves)

    def _merge(self, other: Self, offset: int) -> None:
        # The two have different cells, and neither's need suit the other's rows.
        self._rebuild_tree(Rows.join(self.leaves, other.leaves.shift_positions(offset)))

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        super()._recode(encode)
        if len(self.leaves):
            self._rebuild_tree(self.leaves)

    def _get_merge_settings(self) -> dict[str, Any]:
        return {"psi": self.psi, "t": self.t, "max_leaves": self.max_leaves}

    def _draw_cells(self, rows: Rows) -> Cells:
        return draw_cells(rows.values, "voronoi", self.psi, self.t, self.rng(rows.positions[-1], 0))

    def _rebuild_tree(self, rows: Rows) -> None:
        self.cells, self.cell_source_row_count = (
            self._draw_cells(rows),
            max(self.cell_source_row_count, len(rows)),
        )
        self.leaves, self.tree = Rows.empty(), Tree(self.max_leaves, self.psi, self.t)
        self._insert(rows, self.cells)

    def _insert(self, rows: Rows, cells: Cells) -> None:
        for _, codes in cells.iterate_codes(rows.values):
            self.tree.insert(codes)
        latest = slice(-self.max_leaves, None)
        self.leaves = Rows.join(self.leaves, rows.take(latest)).take(latest)

    def _has_stale_cells(self) -> bool:
        """Whether the odds of two leaves sharing a cell are thrice what new cells would give."""
        if self.tree.n_inserted <= self.max_leaves or self.max_leaves < 4 * self.psi:
            return False
        current = _compute_mean_similarity(self.tree.codes, self.psi)
        if current * self.psi <= 3 * (1 - current):  # not even cells of equal size would do
            return False
        sampled_leaves = self.leaves.values[:: 1 + self.max_leaves // 256]
        new = _compute_mean_similarity(
            self._draw_cells(self.leaves).codes(sampled_leaves), self.psi
        )
        return current * (1 - new) > 3 * new * (1 - current)


def _compute_mean_similarity(codes: Ints, psi: int) -> float:
    """The mean similarity of two rows."""
    return float(np.square(count_cells(codes, psi) / len(codes)).sum() / codes.shape[1])
