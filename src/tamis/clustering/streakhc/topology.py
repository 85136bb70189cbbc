"""Converts between a `Tree` and its topology, from which everything else in it is rebuilt.

A topology over n leaves has shape (n - 1, 2). Node i < n is the i-th oldest leaf. Row j holds the
children of node n + j, and both have lower numbers, as in a SciPy linkage.
"""

import numpy as np

from tamis.clustering.streakhc.tree import LEFT, RIGHT, SIZE, SQUARE, Tree
from tamis.compute import Ints


def get_topology(tree: Tree) -> Ints:
    """Return the children of each inner node of `tree`."""
    if not len(tree.codes):
        return np.empty((0, 2), np.int64)
    return tree.branches(np.arange(len(tree.codes))).children


def is_valid_topology(children: Ints) -> bool:
    """Return whether every node but the root is the child of exactly one later node."""
    leaf_count = len(children) + 1
    parents = np.arange(leaf_count, 2 * leaf_count - 1)
    is_permutation = np.array_equal(np.sort(children, axis=None), np.arange(children.size))
    return is_permutation and bool((children < parents[:, None]).all())


def restore_tree(tree: Tree, children: Ints, codes: Ints, inserted_count: int) -> None:
    """Fill an empty `tree` from a valid topology and the `codes` of its leaves, oldest first."""
    leaf_count, slot_count = len(codes), len(tree.order)
    leaf_slots = (inserted_count - leaf_count + np.arange(leaf_count)) % slot_count
    slots = np.concatenate([leaf_slots, slot_count + np.arange(leaf_count - 1)])
    pairs, sizes = children.tolist(), [1] * leaf_count
    for left, right in pairs:
        sizes.append(sizes[left] + sizes[right])
    starts = [0] * len(sizes)
    for node in reversed(range(leaf_count, len(sizes))):
        left, right = pairs[node - leaf_count]
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]

    tree.codes, tree.n_inserted = codes, inserted_count
    tree.order[starts[:leaf_count]] = leaf_slots
    tree.nodes[slots[leaf_count:], :SIZE] = slots[children]
    tree.nodes[slots, SIZE] = sizes
    tree.nodes[slots, SQUARE] = _compute_squared_norms(pairs, sizes, codes, tree.psi)
    tree.nodes[-1, LEFT], tree.nodes[-1, RIGHT] = slots[-1], slot_count + leaf_count - 1


def _compute_squared_norms(pairs: list[list[int]], sizes: list[int], codes: Ints, psi: int) -> Ints:
    """Return |N|^2 for each node.

    The post-order traversal visits the larger child first, so O(log n) count vectors are live.
    """
    leaf_count, t = codes.shape
    squared_norms, cell_offsets = np.full(len(sizes), t), psi * np.arange(t)
    stack, live_counts = [(len(sizes) - 1, False)], []
    while stack:
        node, has_visited_children = stack.pop()
        if node < leaf_count:
            live_counts.append(np.bincount(cell_offsets + codes[node], minlength=t * psi))
        elif has_visited_children:
            counts = live_counts.pop()
            live_counts[-1] += counts
            squared_norms[node] = live_counts[-1] @ live_counts[-1]
        else:
            smaller, larger = sorted(pairs[node - leaf_count], key=sizes.__getitem__)
            stack += (node, True), (smaller, False), (larger, False)
    return squared_norms
