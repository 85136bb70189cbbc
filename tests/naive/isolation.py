"""The Isolation Kernel, one row and one sample at a time."""

import numpy as np


def find_cell(x, sample, spheres):
    """The first nearest sampled row; -1 if `x` is outside its sphere."""
    squares = [sum((a - b) ** 2 for a, b in zip(x, row, strict=True)) for row in sample]
    best = squares.index(min(squares))
    distances = [
        sum((a - b) ** 2 for a, b in zip(sample[best], row, strict=True)) for row in sample
    ]
    radius = min((each for each in distances if each > 0), default=0)
    return -1 if spheres and squares[best] > radius else best


def find_leaf(x, columns, thresholds):
    node = 1
    while node < len(columns):
        node = 2 * node + int(x[columns[node]] > thresholds[node])
    return node


def similarity(a, b):
    return np.mean([i == j != -1 for i, j in zip(a, b, strict=True)])
