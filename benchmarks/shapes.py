"""psKC against HDBSCAN on generated shapes: python -m benchmarks.shapes [SEED]

A shape takes a number of rows and a generator, and gives rows and their labels, noise being -1.
"""

import sys
import time

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import tamis
from benchmarks.timing import heading, line

SIZES = (300, 1_000, 3_000, 10_000)


def blobs(centres, spreads=1.0, shares=None):
    def shape(n, rng):
        middles = np.array(centres(rng) if callable(centres) else centres, float)
        y = rng.choice(len(middles), n, p=shares)
        spread = np.broadcast_to(spreads, len(middles))[y, None]
        return middles[y] + spread * rng.normal(size=(n, middles.shape[1])), y

    return shape


def curves(*paths, blur, shares=None):
    """Blurred paths, each a function from [0, 1] to complex numbers or to a tuple of columns."""

    def shape(n, rng):
        y, along = rng.choice(len(paths), n, p=shares), rng.random(n)
        X = np.array([path(along) for path in paths])
        X = np.stack([X.real, X.imag], axis=1) if X.ndim == 2 else X
        X = X[y, :, np.arange(n)]
        return X + blur * rng.normal(size=X.shape), y

    return shape


def noisy(inner, share):
    def shape(n, rng):
        X, y = inner(n, rng)
        lost, margin = rng.random(n) < share, 0.2 * np.ptp(X, axis=0)
        noise = rng.uniform(X.min(axis=0) - margin, X.max(axis=0) + margin, X.shape)
        return np.where(lost[:, None], noise, X), np.where(lost, -1, y)

    return shape


def mapped(inner, matrix, blur=0.0):
    def shape(n, rng):
        X, y = inner(n, rng)
        X = X @ np.array(matrix)
        return X + blur * rng.normal(size=X.shape), y

    return shape


def turn(u):
    return np.exp(2j * np.pi * u)


def moons(blur):
    return curves(lambda u: turn(u / 2), lambda u: 1 + 0.5j - turn(u / 2), blur=blur)


def spirals(arms, turns, blur):
    def arm(k):
        return lambda u: np.sqrt(0.05 + u) * turn(turns * np.sqrt(0.05 + u) + k / arms)

    return curves(*map(arm, range(arms)), blur=blur)


def rings(*radii, blur):
    paths = [lambda u, radius=radius: radius * turn(u) for radius in radii]
    return curves(*paths, blur=blur, shares=np.array(radii) / sum(radii))


def scattered(count, columns, reach, **more):
    return blobs(lambda rng: reach * rng.normal(size=(count, columns)), **more)


def squares(n, rng):
    y = rng.integers(3, size=n)
    return np.array([[0, 0], [1.4, 0], [0, 1.4]])[y] + rng.random((n, 2)), y


def heavy_tails(n, rng):
    y = rng.integers(3, size=n)
    return 10 * np.eye(3)[y] + rng.standard_t(3, (n, 3)), y


def rounded(n, rng):
    X, y = blobs([[0, 0], [16, 0], [0, 16]], 2)(n, rng)
    return X.round(), y


TRIANGLE = np.array([[0, 0], [1, 0], [0.5, 0.87]])
#: The rule that picks psi and tau was chosen on these.
CHOSEN_ON = {
    "moons": moons(0.06),
    "blurred moons": moons(0.12),
    "two spirals": spirals(2, 1.5, 0.015),
    "two rings": rings(1, 2, blur=0.08),
    "unequal densities": blobs([[0, 0], [3, 0], [9, 9]], [0.3, 0.5, 2.5]),
    "unequal sizes": blobs(10 * TRIANGLE, shares=[0.8, 0.15, 0.05]),
    "touching blobs": blobs(4.5 * TRIANGLE),
    "blobs in noise": noisy(blobs(12 * TRIANGLE), 0.2),
    "moons in noise": noisy(moons(0.05), 0.1),
    "one blob": blobs([[0, 0]]),
    "16 blobs": blobs([[7 * i, 7 * j] for i in range(4) for j in range(4)]),
    "5 blobs, 10 columns": scattered(5, 10, 2),
    "8 blobs, 50 columns": scattered(8, 50, 1.2),
    "one blob, 8 columns": blobs([[0] * 8]),
}
#: These played no part in that choice.
HELD_OUT = {
    "three spirals": spirals(3, 1, 0.02),
    "three rings": rings(1, 2, 3, blur=0.07),
    "blob in a ring": curves(lambda u: 0j * u, turn, blur=0.1),
    "linked rings": curves(
        lambda u: (turn(u).real, turn(u).imag, 0 * u),
        lambda u: (1 + turn(u).real, 0 * u, turn(u).imag),
        blur=0.1,
    ),
    "bars": curves(*[lambda u, k=k: 8 * u + 1j * k for k in range(4)], blur=0.12),
    "squares": squares,
    "sheared blobs": mapped(blobs(7 * TRIANGLE), [[0.6, -0.6], [-0.4, 0.8]]),
    "chain of blobs": blobs([[5 * i, 0] for i in range(5)]),
    "heavy tails": heavy_tails,
    "whole numbers": rounded,
    "rings in noise": noisy(rings(1, 2, blur=0.05), 0.15),
    "noise, 6 columns": noisy(scattered(4, 6, 5), 0.15),
    "moons, 12 columns": mapped(moons(0.04), np.eye(2, 12), blur=0.04),
    "unequal, 20 columns": scattered(4, 20, 2.5, spreads=[0.5, 1, 1.5, 2]),
    "30 blobs, 5 columns": scattered(30, 5, 8),
    "one square": lambda n, rng: (rng.random((n, 2)), np.zeros(n, int)),
}


def trial(shape, n, seed):
    """The adjusted Rand index of psKC and of HDBSCAN, then their seconds of processor time."""
    X, y = shape(n, np.random.default_rng([seed, n]))
    scores, seconds = [], []
    for model in tamis.PSKC(random_state=seed), HDBSCAN(copy=True):
        start = time.process_time()
        labels = model.fit_predict(X)
        seconds.append(time.process_time() - start)
        scores.append(adjusted_rand_score(y, labels))
    return scores + seconds


def main(seed=100):
    for title, shapes in ("Chosen on", CHOSEN_ON), ("Held out", HELD_OUT):
        heading(title, "PSKC", "HDBSCAN")
        results = []
        for name, shape in shapes.items():
            results.append([trial(shape, n, seed) for n in SIZES])
            line(name, *(f"{score:.2f}" for score in np.mean(results[-1], axis=0)[:2]))
        line("mean", *(f"{score:.3f}" for score in np.mean(results, axis=(0, 1))[:2]))
        heading("Rows", "PSKC", "HDBSCAN", "PSKC, seconds", "HDBSCAN, seconds")
        for n, means in zip(SIZES, np.mean(results, axis=0), strict=True):
            line(f"{n:,}", *(f"{value:.2f}" for value in means))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
