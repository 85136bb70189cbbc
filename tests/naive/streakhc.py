"""StreaKHC and dendrogram purity, straight from their definitions.

A tree is a row's number, or a pair of trees.
"""

from fractions import Fraction
from itertools import combinations

import numpy as np


def leaves(tree):
    return leaves(tree[0]) + leaves(tree[1]) if isinstance(tree, tuple) else [tree]


def grow(features, max_leaves):
    """The tree of rows given as feature maps of zeros and ones."""

    def get_priority(tree, row):
        counts = features[leaves(tree)].sum(axis=0)
        squared_cosine = Fraction(int(counts @ features[row]) ** 2, int(counts @ counts))
        return squared_cosine, -len(leaves(tree))

    def insert(tree, row):
        if not isinstance(tree, tuple):
            return tree, row
        left, right = tree
        if get_priority(left, row) >= get_priority(right, row):
            return insert(left, row), right
        return left, insert(right, row)

    def remove(tree, row):
        if not isinstance(tree, tuple):
            return tree
        if row in tree:
            return tree[1 - tree.index(row)]
        return remove(tree[0], row), remove(tree[1], row)

    tree = 0
    for row in range(1, len(features)):
        tree = remove(insert(tree, row), row - max_leaves)
    return tree


def subtrees(linkage, names):
    """The tree under each row of a SciPy linkage."""
    nodes = list(names)
    for left, right in linkage[:, :2].astype(int):
        nodes.append((nodes[left], nodes[right]))
    return nodes[len(names) :]


def scatter(features):
    """The summed squared distance to the mean, for feature maps scaled to length 1."""
    return np.square(features - features.mean(axis=0)).sum() / features[0].sum()


def purity(linkage, labels):
    sets = [leaves(tree) for tree in subtrees(linkage, range(len(labels)))]
    fractions = []
    for a, b in combinations(range(len(labels)), 2):
        if labels[a] == labels[b]:
            common_leaves = min((each for each in sets if a in each and b in each), key=len)
            fractions.append(np.mean([labels[leaf] == labels[a] for leaf in common_leaves]))
    return np.mean(fractions)
