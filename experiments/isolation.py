"""The Isolation Kernel's claims (Ting, Zhu and others): python -m experiments.isolation"""

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import tamis
from benchmarks.timing import heading, line, timed
from tamis.kernels import Gaussian

PSIS = (4, 8, 16, 32, 64, 128)
BANDWIDTHS = (0.1, 0.3, 1, 3, 10, 30)
RATIOS = (1, 3, 10)
GAP = 6  # between two clusters' centres, in their mean spread


def clusters(ratio, n, rng):
    """Two unit normal clusters side by side, and one `ratio` times as wide, of `n` rows each.

    Gives the rows, their labels, and each cluster's centre and spread.
    """
    spreads = np.array([1.0, 1.0, ratio])
    centres = GAP * np.array([[-0.5, 0], [0.5, 0], [0, np.sqrt((1 + ratio) ** 2 - 1) / 2]])
    y = np.repeat(np.arange(3), n)
    return centres[y] + spreads[y, None] * rng.normal(size=(3 * n, 2)), y, centres, spreads


def isolation_kernels(X, partition, seed):
    return [tamis.IsolationKernel(partition, psi, random_state=seed).fit(X) for psi in PSIS]


def pair_similarity(ratio, n, seed):
    """How alike two points one unit apart are, amid a dense cluster and amid the wide one."""
    X, _, centres, _ = clusters(ratio, n, np.random.default_rng(seed))
    left, right = centres[[0, 2]] - [0.5, 0], centres[[0, 2]] + [0.5, 0]
    pair = Gaussian(1.0), tamis.IsolationKernel(psi=16, random_state=seed).fit(X)
    return np.concatenate([np.diag(kernel(left, right)) for kernel in pair])


def clustering(ratio, n, seed):
    """DBSCAN's best adjusted Rand index in 60 tries, under each kernel."""
    X, y, _, _ = clusters(ratio, n, np.random.default_rng(seed))

    def score(distances, radius):
        labels = DBSCAN(radius, min_samples=10, metric="precomputed").fit_predict(distances)
        # Each row of noise stands alone, or a cluster that is lost whole would count as found.
        return adjusted_rand_score(y, np.where(labels < 0, -1 - np.arange(len(y)), labels))

    def best(kernel, tries):
        distances = np.maximum(1 - kernel(X, X), 0)
        radii = np.quantile(distances, np.geomspace(0.005, 0.3, tries)).clip(1e-9)
        return max(score(distances, radius) for radius in radii)

    # A Gaussian's bandwidth leaves the order of distances as it is, so only the radius matters.
    kernels = isolation_kernels(X, "voronoi", seed)
    return best(Gaussian(ratio), 60), max(best(kernel, 60 // len(kernels)) for kernel in kernels)


def outliers(ratio, n, seed):
    """Each kernel's best AUC of mean similarity, for ten rows 5 spreads from a dense cluster."""
    rng = np.random.default_rng(seed)
    X, _, centres, _ = clusters(ratio, n, rng)
    angles = rng.uniform(np.pi, 1.5 * np.pi, 5)
    left = centres[0] + 5 * np.column_stack([np.cos(angles), np.sin(angles)])
    X = np.vstack([X, left, left * [-1, 1]])
    usual = np.arange(len(X)) < 3 * n
    return [
        max(roc_auc_score(usual, kernel(X, X).mean(axis=1)) for kernel in family)
        for family in (map(Gaussian, BANDWIDTHS), isolation_kernels(X, "sphere", seed))
    ]


def set_similarity(n, pairwise=True):
    """Seconds for two sets of `n` rows by mean maps, by pairs, by Gaussian pairs; and the error."""
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(n, 8)), rng.normal(0.5, 1, (n, 8))
    kernel = tamis.IsolationKernel(random_state=0).fit(np.vstack([A, B]))
    value, seconds = timed(lambda: kernel.set_similarity(A, B), timeout=2)
    if not pairwise:
        return (seconds,)

    def by_pairs(kernel):
        return sum(kernel(A[i : i + 1000], B).sum() for i in range(0, n, 1000)) / n**2

    exact, slow = timed(lambda: by_pairs(kernel), timeout=2)
    return seconds, slow, timed(lambda: by_pairs(Gaussian(2.0)), timeout=2)[1], abs(value - exact)


def main(n=300, runs=10):
    places = [
        f"{name}, {place}" for name in ("Gaussian", "Isolation") for place in ("dense", "wide")
    ]
    for title, columns, measure in (
        ("Similarity one unit apart", places, pair_similarity),
        ("DBSCAN, adjusted Rand index", ("Gaussian", "Isolation"), clustering),
        ("Outliers, AUC", ("Gaussian", "Isolation"), outliers),
    ):
        heading(f"{title}: ratio of spreads", *columns)
        for ratio in RATIOS:
            means = np.mean([measure(ratio, n, seed) for seed in range(runs)], axis=0)
            line(ratio, *(f"{mean:.3f}" for mean in means))
    heading("Seconds: rows in each set", "Mean maps", "Pairs", "Gaussian pairs", "Difference")
    for size in (1_000, 4_000, 16_000, 64_000, 256_000, 1_024_000):
        figures = [f"{x:.2g}" for x in set_similarity(size, pairwise=size <= 16_000)]
        line(f"{size:,}", *figures, *[""] * (4 - len(figures)))


if __name__ == "__main__":
    main()
