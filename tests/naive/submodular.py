"""The objectives from their definitions, and the published algorithms one row at a time."""

import math
from itertools import combinations

import numpy as np

from tests.naive.distances import pairwise


def gaussian(h):
    return lambda x, y: math.exp(-((x - y) ** 2).sum() / (2 * h * h))


def logdet(kernel, sigma=1.0):
    def value(rows):
        gram = np.array([[kernel(x, y) for y in rows] for x in rows]).reshape(len(rows), len(rows))
        return np.linalg.slogdet(np.eye(len(rows)) + gram / sigma**2)[1] / 2

    return value


def exemplar(ground, phantom, metric="euclidean"):
    def loss(rows):
        return pairwise(ground, np.vstack([phantom, rows]), metric).min(axis=1).mean()

    return lambda rows: loss(ground[:0]) - loss(rows)


def best_value(f, X, k):
    return max(f(X[list(chosen)]) for chosen in combinations(range(len(X)), k))


def greedy(f, X, k):
    chosen = []
    for _ in range(k):
        others = [i for i in range(len(X)) if i not in chosen]
        chosen.append(max(others, key=lambda i: round(f(X[[*chosen, i]]), 11)))
    return chosen


def sieve(f, X, k, epsilon):
    """The best sieve's rows, and the number of gains queried from unfilled sieves."""
    sieves, m, n_queries = {}, 0.0, 0
    for x in range(len(X)):
        m = max(m, f(X[[x]]))
        if m <= 0:
            continue
        low = math.ceil(math.log(m) / math.log(1 + epsilon))
        high = math.floor(math.log(2 * k * m) / math.log(1 + epsilon))
        sieves = {i: sieves.get(i, ([], 0.0)) for i in range(low, high + 1)}
        for i, (chosen, value) in sieves.items():
            if len(chosen) < k:
                n_queries += 1
                grown = f(X[[*chosen, x]])
                if grown - value >= ((1 + epsilon) ** i / 2 - value) / (k - len(chosen)):
                    sieves[i] = [*chosen, x], grown
    return max(sieves.values(), key=lambda item: round(item[1], 11))[0], n_queries
