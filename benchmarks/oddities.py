"""Data with known odd rows. Each function gives the rows, and which of them are odd."""

import numpy as np

from benchmarks.data import data_path

N_USUAL, N_PLANTED = 5000, 50


def adbench():
    """The labelled ADBench sets by name, in the order of their numbers, at 10,000 rows at most."""
    paths = sorted(data_path("adbench").glob("*.npz"), key=lambda p: int(p.stem.split("_")[0]))
    sets = {}
    for path in paths:
        with np.load(path) as held:
            chosen = np.random.default_rng(0).permutation(len(held["y"]))[:10_000]
            sets[path.stem.split("_", 1)[1]] = held["X"][chosen], held["y"][chosen] == 1
    return sets


def ring(rng):
    """Rows on a ring, and odd ones inside it."""
    radii = np.append(rng.normal(1, 0.05, N_USUAL), 0.6 * np.sqrt(rng.random(N_PLANTED)))
    points = radii * np.exp(2j * np.pi * rng.random(len(radii)))
    return _labelled(np.column_stack([points.real, points.imag]))


def tight_clusters(rng, columns=8):
    """Twenty tight clusters, and odd rows between pairs of them."""
    centres = rng.uniform(-10, 10, (20, columns))
    usual = centres[rng.integers(20, size=N_USUAL)] + rng.normal(0, 0.2, (N_USUAL, columns))
    pairs = centres[[rng.choice(20, 2, replace=False) for _ in range(N_PLANTED)]]
    along = rng.uniform(0.3, 0.7, (N_PLANTED, 1))
    return _labelled(np.vstack([usual, along * pairs[:, 0] + (1 - along) * pairs[:, 1]]))


def broken_relation(rng, columns=8):
    """Two columns correlated at 0.99, among others, and odd rows with usual values off the line."""
    X = rng.normal(size=(N_USUAL + N_PLANTED, columns))
    X[:, 1] = 0.99 * X[:, 0] + np.sqrt(1 - 0.99**2) * X[:, 1]
    X[N_USUAL:, 0] = rng.choice([-1, 1], N_PLANTED) * rng.uniform(0.4, 1, N_PLANTED)
    X[N_USUAL:, 1] = -X[N_USUAL:, 0]
    return _labelled(X)


def _labelled(X):
    return X, np.arange(len(X)) >= N_USUAL
