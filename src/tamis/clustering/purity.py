"""Dendrogram purity (Heller and Ghahramani 2005).

The mean, over all pairs of leaves of one class, of that class's share of the leaves under their
lowest common ancestor. A node whose children hold a and b leaves of a class is that ancestor for
a * b pairs. Adding the smaller table of class counts to the larger takes O(n log n) at worst.
"""

from typing import Any

import numpy as np

from tamis.errors import InputError


def dendrogram_purity(linkage: Any, labels: Any) -> float:
    """Return the dendrogram purity of a hierarchy.

    Parameters
    ----------
    linkage : array-like of shape (n_samples - 1, 4)
        A linkage matrix in SciPy's format.
    labels : array-like of shape (n_samples,)
        The class of each leaf. At least two leaves must share a class.

    Returns
    -------
    float
        A value in (0, 1], which is 1 if each class forms a subtree.
    """
    labels = np.asarray(labels)
    children = _parse_children(linkage)
    if labels.shape != (len(children) + 1,):
        raise InputError(
            f"give one label for each of the {len(children) + 1:,} leaves, not shape {labels.shape}"
        )
    if (labels != labels).any():
        raise InputError("labels has missing values: give every leaf a class")
    tables = [{label: 1} for label in labels.tolist()]
    sizes, total, pairs = [1] * len(tables), 0.0, 0
    for left, right in children:
        small, large = sorted((tables[left], tables[right]), key=len)
        sizes.append(sizes[left] + sizes[right])
        for label, a in small.items():
            b = large.get(label, 0)
            large[label] = a + b
            total += a * b * (a + b) / sizes[-1]
            pairs += a * b
        small.clear()
        tables.append(large)
    if not pairs:
        raise InputError("purity needs two leaves of one class, but all labels differ")
    return total / pairs


def _parse_children(linkage: Any) -> list[list[int]]:
    try:
        linkage = np.asarray(linkage, float)
    except (TypeError, ValueError):
        raise InputError("a linkage must be a matrix of numbers with 4 columns") from None
    if linkage.ndim != 2 or linkage.shape[1] != 4:
        raise InputError(f"a linkage must be a matrix with 4 columns, not shape {linkage.shape}")
    children, n = linkage[:, :2], len(linkage)
    is_joined_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n))
    if not is_joined_once or (children.max(axis=1) > n + np.arange(n)).any():
        raise InputError("a linkage must join each node once, and only after it is formed")
    return children.astype(np.intp).tolist()
