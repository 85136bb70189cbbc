"""Exact nearest centers among very many narrow ones, by a k-d tree (Friedman et al. 1977)."""

import numpy as np

from tamis.compute.arrays import Floats, Ints, as_readonly
from tamis.compute.compiling import jit, jit_inline
from tamis.compute.metrics import compute_exact_sum

_MAX_LEAF_SIZE = 16
_MIN_CENTERS = 2048  # With fewer, the tiles of the exhaustive search stay in the L2 cache.
_MIN_CENTERS_PER_ORTHANT = 32  # A query visits on the order of one leaf in each orthant.
_ROUNDING_MARGIN = 1 - 1e-12  # A box's bound and a distance are summed in different orders.


def is_tree_faster(center_count: int, column_count: int) -> bool:
    """Return whether a tree is faster than the exhaustive search."""
    return center_count >= max(_MIN_CENTERS, _MIN_CENTERS_PER_ORTHANT << min(column_count, 32))


class TreeSearch:
    """A balanced tree of bounding boxes. Node `i` has the children `2 i` and `2 i + 1`."""

    def __init__(self, centers: Floats) -> None:
        leaf_count = 1 << ((len(centers) - 1) // _MAX_LEAF_SIZE).bit_length()
        self._boxes = np.zeros((2 * leaf_count, 2, centers.shape[1]))
        groups = [np.arange(0), np.arange(len(centers))]
        for node in range(1, 2 * leaf_count):
            values = centers[indices := groups[node]]
            self._boxes[node] = low, high = values.min(axis=0), values.max(axis=0)
            if node < leaf_count:
                half = len(indices) // 2
                indices = indices[np.argpartition(values[:, (high - low).argmax()], half)]
                groups += [indices[:half], indices[half:]]
        self._order = np.concatenate(groups[leaf_count:])
        self._starts = np.cumsum([0, *map(len, groups[leaf_count:])])
        self._centers = as_readonly(centers[self._order])

    def assign(self, X: Floats, labels: Ints, totals: Floats) -> None:
        """Fill `labels` with the nearest centers and `totals` with the squared distances."""
        _search_tree(X, self._centers, self._order, self._starts, self._boxes, labels, totals)


@jit_inline
def _compute_box_bound(X: Floats, row: int, boxes: Floats, node: int) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        total += (X[row, j] - min(max(X[row, j], boxes[node, 0, j]), boxes[node, 1, j])) ** 2
    return total * _ROUNDING_MARGIN


@jit
def _search_tree(
    X: Floats,
    centers: Floats,
    order: Ints,
    starts: Ints,
    boxes: Floats,
    labels: Ints,
    totals: Floats,
) -> None:
    leaf_count, nodes, bounds = len(starts) - 1, np.empty(64, np.int64), np.empty(64)
    for row in range(len(X)):
        label, best, nodes[0], bounds[0], size = 0, np.inf, 1, 0.0, 1
        while size:
            size -= 1
            node = nodes[size]
            if bounds[size] > best:
                continue
            if node >= leaf_count:
                for i in range(starts[node - leaf_count], starts[node - leaf_count + 1]):
                    total = compute_exact_sum(X, row, centers, i, False)
                    if total < best or (total == best and order[i] < label):
                        label, best = order[i], total
                continue
            left = _compute_box_bound(X, row, boxes, 2 * node)
            right = _compute_box_bound(X, row, boxes, 2 * node + 1)
            nodes[size], nodes[size + 1] = 2 * node + (left <= right), 2 * node + (left > right)
            bounds[size], bounds[size + 1] = max(left, right), min(left, right)
            size += 2
        labels[row], totals[row] = label, best
