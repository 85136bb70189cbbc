"""STREAM against Birch (Guha et al. 2003): python -m experiments.kmedian

Every method reads the data once, chunk by chunk, and its centres are judged on all rows.
"""

import numpy as np
from sklearn.cluster import Birch, KMeans

import tamis
from benchmarks import data
from benchmarks.baselines import nearest_distances
from benchmarks.timing import heading, line, timed

CHUNKS = 9


def grid(side=10, n=100_000, spacing=8.0):
    """Unit normal clusters on a square grid, in random order, and their true centres."""
    rng = np.random.default_rng(0)
    centres = spacing * np.indices((side, side)).reshape(2, -1).T
    return rng.choice(centres, n) + rng.normal(size=(n, 2)), centres


def one_pass(**settings):
    def method(chunks, k, seed):
        model = tamis.KMedian(k, random_state=seed, **settings)
        for chunk in chunks:
            model.partial_fit(chunk)
        return model.cluster_centers_

    return method


def kmeans(X, k, seed, weights=None):
    """Lloyd's k-means from one random start: the centres, and the weight of each."""
    model = KMeans(k, init="random", n_init=1, random_state=seed).fit(X, sample_weight=weights)
    return model.cluster_centers_, np.bincount(model.labels_, weights, k)


def lsearch(X, k, seed, weights=None):
    """LSEARCH on all of `X` at once: the centres, and the weight of each."""
    model = tamis.KMedian(k, algorithm="lsearch", memory=max(len(X), 4096), random_state=seed)
    model.fit(X, sample_weight=weights)
    return model.cluster_centers_, model.weights_


def stream(cluster):
    """STREAM: cluster each chunk, then the chunks' weighted centres."""

    def method(chunks, k, seed):
        centres, weights = zip(*(cluster(chunk, k, seed) for chunk in chunks), strict=True)
        return cluster(np.vstack(centres), k, seed, np.concatenate(weights))[0]

    return method


def birch(threshold):
    def method(chunks, k, seed):
        model = Birch(threshold=threshold, n_clusters=None, compute_labels=False)
        for chunk in chunks:
            model.partial_fit(chunk)
        leaf, weights = model.dummy_leaf_, []
        while leaf := leaf.next_leaf_:
            weights += [entry.n_samples_ for entry in leaf.subclusters_]
        return kmeans(model.subcluster_centers_, k, seed, np.array(weights, float))[0]

    return method


def methods(threshold):
    return {
        "STREAM with LSEARCH": stream(lsearch),
        "STREAM with k-means": stream(kmeans),
        "Birch with k-means": birch(threshold),
        '`KMedian(algorithm="stream")`': one_pass(algorithm="stream"),
        "`KMedian`": one_pass(),
        '`KMedian(metric="sqeuclidean")`': one_pass(metric="sqeuclidean"),
    }


def costs(X, centres):
    """The mean distance to the nearest centre, and the mean of its square."""
    distances = nearest_distances(X, centres)
    return distances.mean(), np.mean(distances**2)


def trial(method, X, k, seed):
    """The two costs of one run, and its seconds."""
    centres, seconds = timed(lambda: method(np.array_split(X, CHUNKS), k, seed), repeats=1)
    return *costs(X, centres), seconds


def compare(title, X, k, threshold, runs):
    heading(f"{title}, k = {k}: mean (worst)", "Distance", "Squared distance", "Seconds")
    for name, method in methods(threshold).items():
        method([X[:: len(X) // 2_000]], k, 0)  # so that loading compiled code is not timed
        results = np.array([trial(method, X, k, seed) for seed in range(runs)])
        line(name, *(f"{column.mean():.3f} ({column.max():.3f})" for column in results.T))


def main(runs=10):
    X, centres = grid()
    compare("Grid", X, len(centres), threshold=1.0, runs=runs)
    line("True centres", *(f"{cost:.3f}" for cost in costs(X, centres)), "")
    compare("KDD", data.kdd(), 5, threshold=3.0, runs=runs)


if __name__ == "__main__":
    main()
