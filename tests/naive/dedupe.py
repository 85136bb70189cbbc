"""Duplicates by comparing all pairs."""

import numpy as np


def compute_cosines(X, Y):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(X @ Y.T / np.outer(*(np.linalg.norm(Z, axis=1) for Z in (X, Y))))


def find_near_duplicates(X, threshold, labels=None):
    cosines, kept, removed = compute_cosines(X, X), [], []
    if labels is not None:
        cosines *= np.equal.outer(labels, labels)
    for index in range(len(X)):
        (removed if (cosines[index, kept] >= threshold).any() else kept).append(index)
    return removed


def find_leaks(X, reference, threshold):
    return np.flatnonzero(compute_cosines(X, reference).max(axis=1) >= threshold).tolist()


def find_exact_duplicates(rows):
    """Return a mapping from each repeat's index to the index of its first occurrence."""
    first_indices = {}
    pairs = [(index, first_indices.setdefault(row, index)) for index, row in enumerate(rows)]
    return {index: first for index, first in pairs if index != first}
