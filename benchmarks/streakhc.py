"""StreaKHC's purity and speed: python -m benchmarks.streakhc

ikpykit is timed too, if it is installed.
"""

from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs
from sklearn.preprocessing import minmax_scale

import tamis
from benchmarks.timing import heading, line, streamed, timed

PUBLISHED = {"wine": (load_wine, 0.91), "WDBC": (load_breast_cancer, 0.89)}
PSIS = (3, 5, 7, 13, 15, 17, 21, 25)


def purities(load, orders=5):
    """For each of `PSIS`, the mean purity over shuffled orders, with columns in [0, 1]."""
    X, y = load(return_X_y=True)
    X, found = minmax_scale(X), np.empty((orders, len(PSIS)))
    for seed in range(orders):
        order = np.random.default_rng(seed).permutation(len(X))
        for place, psi in enumerate(PSIS):
            model = tamis.StreaKHC(psi, random_state=seed).partial_fit(X[order])
            found[seed, place] = tamis.dendrogram_purity(model.linkage_, y[order])
    return found.mean(axis=0)


def rates(n):
    """Rows a second at psi=15, t=300 and 5,000 leaves: ours, then ikpykit's or NaN."""
    X = minmax_scale(make_blobs(n, 16, centers=10, random_state=0)[0])
    ours = timed(lambda: streamed(tamis.StreaKHC(random_state=0), X).linkage_, timeout=20)[1]
    if not find_spec("ikpykit") or n > 20_000:
        return n / ours, np.nan
    from ikpykit.stream import STREAMKHC

    rival = STREAMKHC(n_estimators=300, max_samples=15, max_leaf=5000, random_state=0)
    return n / ours, n / timed(lambda: rival.fit(X), repeats=2)[1]


def main():
    heading("Purity", "Published", "Best psi", "At that psi", "At psi=15")
    for name, (load, published) in PUBLISHED.items():
        found = purities(load, orders=20)
        default = found[PSIS.index(15)]
        line(name, published, PSIS[found.argmax()], f"{found.max():.3f}", f"{default:.3f}")
    heading("Rows", "Tamis, rows/s", "ikpykit, rows/s", "Ratio")
    for n in 2_000, 5_000, 20_000, 200_000:
        ours, theirs = rates(n)
        rival = ("not run", "") if np.isnan(theirs) else (f"{theirs:,.0f}", f"{ours / theirs:.0f}")
        line(f"{n:,}", f"{ours:,.0f}", *rival)


if __name__ == "__main__":
    main()
