"""StreaKHC's binary tree: a row in each leaf, and the cell counts N of its leaves in each node.

A new row x descends to the child with the higher <x, N> / |N|, and pairs with the leaf it reaches.
Ties go to the child with fewer leaves, then to the left, so that copies make a shallow tree.

N is never stored. <x, N> is the sum of x's matches with a node's leaves, which lie side by side in
`order`: a difference of two running sums. |N|^2 follows from it. A level thus costs O(1) and not
O(t), which matters because the tree of a tight group is about as deep as the group is large.
"""

from typing import NamedTuple

import numpy as np

from tamis.clustering.streakhc.matches import (
    CellBitsets,
    allocate_bitsets,
    count_matches,
    toggle_member,
)
from tamis.compute import Ints, as_readonly, jit
from tamis.compute.compiling import jit_inline

LEFT, RIGHT, SIZE, SQUARE = range(4)


class Branches(NamedTuple):
    """A tree's nodes, children first and leaves before all: node i is leaf i.

    Node v has the `sizes[v]` leaves from `order[starts[v]]` on, and |N|^2 = `squares[v]`.
    `children` has a row for each inner node.
    """

    order: Ints
    starts: Ints
    sizes: Ints
    squares: Ints
    children: Ints

    def heights(self) -> np.ndarray:
        """Each node's summed squared distance, in feature space, from its leaves to their mean."""
        return _compute_heights(self.sizes, self.squares, self.squares[0])


def _compute_heights(sizes: Ints, squares: Ints, t: int) -> np.ndarray:
    return (sizes * sizes * t - squares) / (sizes * t)  # one rounding, which keeps them monotone


class Tree:
    """The tree of the latest `max_leaves` rows, given as codes.

    Leaves take the first `max_leaves + 1` rows of `nodes` in turn, and inner nodes the next.
    The last row's left child is the root, and its right child the next inner node to use.
    """

    def __init__(self, max_leaves: int, psi: int, t: int) -> None:
        self.max_leaves, self.psi = max_leaves, psi
        self.n_inserted = 0
        self.codes: Ints = np.empty((0, t), np.int16)  # of the leaves, oldest first
        self.order: Ints = np.zeros(max_leaves + 1, np.uint16)
        self.nodes: Ints = np.zeros((2 * max_leaves + 2, 4), np.int64)
        self.nodes[-1, RIGHT] = max_leaves + 1

    def insert(self, codes: Ints) -> None:
        """Add rows one by one. Past the limit, each pushes the oldest leaf out."""
        leaf_count, slots = len(self.codes), min(len(self.order), self.n_inserted + len(codes))
        members = allocate_bitsets(slots, self.psi, codes.shape[1])
        rows, sums = as_readonly(np.concatenate([self.codes, codes])), np.zeros(slots + 1, np.int32)
        self.nodes, self.order = self.nodes.copy(), self.order.copy()  # they may be read-only
        flat = members.matches.ravel()
        _insert_rows(
            self.nodes,
            self.order,
            rows,
            self.n_inserted - leaf_count,
            leaf_count,
            members,
            flat,
            sums,
        )
        self.codes = rows[-self.max_leaves :].copy()
        self.n_inserted += len(codes)

    def branches(self, leaf_indices: Ints) -> Branches:
        """Return the tree with inner nodes by height. The i-th oldest leaf is `leaf_indices[i]`."""
        n, t = self.codes.shape
        links = self.nodes[:, :SIZE].tolist()
        sizes, squares = self.nodes[:, SIZE], self.nodes[:, SQUARE]
        starts, visited = np.zeros(len(links), np.int64), [links[-1][LEFT]]
        for node in visited:
            if sizes[node] > 1:
                left, right = links[node]
                starts[left], starts[right] = starts[node], starts[node] + sizes[left]
                visited += left, right
        inner_nodes = np.array(visited)[sizes[visited] > 1]
        inner_nodes = inner_nodes[
            np.lexsort(
                (sizes[inner_nodes], _compute_heights(sizes[inner_nodes], squares[inner_nodes], t))
            )
        ]
        slots = (self.n_inserted - n + np.argsort(leaf_indices)) % len(self.order)
        old, new = np.concatenate([slots, inner_nodes]), np.zeros(len(links), np.int64)
        new[old] = np.arange(len(old))
        children = new[self.nodes[inner_nodes, :SIZE]]
        return Branches(new[self.order[:n]], starts[old], sizes[old], squares[old], children)


@jit(_nrt=False)
def _insert_rows(
    nodes: Ints,
    order: Ints,
    codes: Ints,
    first: int,
    leaf_count: int,
    members: CellBitsets,
    matches: Ints,
    sums: Ints,
) -> None:
    """Insert `codes[leaf_count:]`. The rows before are leaves, and `first` rows preceded them."""
    slots, t, n = len(order), codes.shape[1], leaf_count
    for row in range(len(codes)):
        slot = (first + row) % slots
        if row >= leaf_count:
            _sum_matches(members, codes[row], matches, order, n, sums)
            _insert(nodes, order, n, slot, t, sums)
            n += 1
        toggle_member(members, codes[row], slot)
        if n == slots:
            slot, code = (slot + 1) % slots, codes[row + 1 - slots]
            _sum_matches(members, code, matches, order, n, sums)
            _remove(nodes, order, slot, t, sums)
            toggle_member(members, code, slot)
            n -= 1


@jit_inline
def _sum_matches(
    members: CellBitsets, code: Ints, matches: Ints, order: Ints, n: int, sums: Ints
) -> None:
    count_matches(members, code)
    total = 0
    for order_index in range(n):
        total += matches[order[order_index]]
        sums[order_index + 1] = total


@jit_inline
def _insert(nodes: Ints, order: Ints, n: int, leaf: int, t: int, sums: Ints) -> None:
    header = len(nodes) - 1
    nodes[leaf, SIZE], nodes[leaf, SQUARE] = 1, t
    if n == 0:
        nodes[header, LEFT] = order[0] = leaf
        return
    parent, side, node, start, stop = header, LEFT, nodes[header, LEFT], 0, n
    while stop - start > 1:
        nodes[node, SIZE] += 1
        nodes[node, SQUARE] += 2 * (sums[stop] - sums[start]) + t
        parent, left, right = node, nodes[node, LEFT], nodes[node, RIGHT]
        middle = start + nodes[left, SIZE]
        a, b = float(sums[middle] - sums[start]), float(sums[stop] - sums[middle])
        a, b = a * a * nodes[right, SQUARE], b * b * nodes[left, SQUARE]
        if a > b or (a == b and middle - start <= stop - middle):
            side, node, stop = LEFT, left, middle
        else:
            side, node, start = RIGHT, right, middle
    inner_node = nodes[header, RIGHT]
    nodes[header, RIGHT] += 1
    nodes[parent, side] = inner_node
    nodes[inner_node, LEFT], nodes[inner_node, RIGHT] = node, leaf
    nodes[inner_node, SIZE], nodes[inner_node, SQUARE] = 2, 2 * (sums[stop] - sums[start] + t)
    for step in range(n - stop):
        order[np.uintp(n - step)] = order[np.uintp(n - step - 1)]
    order[stop] = leaf


@jit_inline
def _remove(nodes: Ints, order: Ints, leaf: int, t: int, sums: Ints) -> None:
    """Subtract a leaf from a full tree. Its sibling takes their parent's place."""
    header, order_index = len(nodes) - 1, 0
    while order[order_index] != leaf:
        order_index += 1
    parent, side, node, start, stop = header, LEFT, nodes[header, LEFT], 0, len(order)
    while nodes[node, LEFT] != leaf and nodes[node, RIGHT] != leaf:
        nodes[node, SIZE] -= 1
        nodes[node, SQUARE] -= 2 * (sums[stop] - sums[start]) - t
        parent, middle = node, start + nodes[nodes[node, LEFT], SIZE]
        if order_index < middle:
            side, node, stop = LEFT, nodes[node, LEFT], middle
        else:
            side, node, start = RIGHT, nodes[node, RIGHT], middle
    nodes[parent, side] = nodes[node, LEFT] + nodes[node, RIGHT] - leaf
    nodes[header, RIGHT] = node
    for step in range(len(order) - 1 - order_index):
        order[np.uintp(order_index + step)] = order[np.uintp(order_index + step + 1)]
