"""One-pass clustering against its peers: python -m benchmarks.clustering"""

import numpy as np
from sklearn.cluster import Birch, KMeans, MiniBatchKMeans

import tamis
from benchmarks import data
from benchmarks.baselines import nearest_distances
from benchmarks.timing import heading, line, race, streamed, timed

K = 50
RIVER_ROWS = 20_000


def kmedian(X, size=10_000, k=K, **settings):
    return streamed(tamis.KMedian(k, random_state=0, **settings), X, size).cluster_centers_


def minibatch(X, k=K):
    return streamed(MiniBatchKMeans(k, random_state=0), X, 1024).cluster_centers_


def from_leaves(centres, weights=None):
    return KMeans(K, random_state=0).fit(centres, sample_weight=weights).cluster_centers_


def betula(X):
    from betulars import Betula

    leaves = Betula(X.astype(np.float64)).leaf_clusters
    return from_leaves([leaf.centroid for leaf in leaves], [leaf.size for leaf in leaves])


def birch(X):
    return from_leaves(streamed(Birch(threshold=8, n_clusters=None), X).subcluster_centers_)


def faiss(X):
    from faiss import Kmeans

    model = Kmeans(X.shape[1], K, seed=0)
    model.train(X)
    return model.centroids


def river(X):
    from river.cluster import STREAMKMeans

    model = STREAMKMeans(chunk_size=1000, n_clusters=K, seed=0)
    for row in X[:: len(X) // RIVER_ROWS].tolist():
        model.learn_one(dict(enumerate(row)))
    return np.array([[centre[j] for j in range(X.shape[1])] for centre in model.centers.values()])


def mixture(ordered):
    X, _ = data.mixture(1_000_000, ordered)
    contestants = {
        "`KMedian`": lambda: kmedian(X),
        "`KMedian`, batches of 1,024": lambda: kmedian(X, 1024),
        "MiniBatchKMeans, batches of 1,024": lambda: minibatch(X),
        "betulars, then KMeans": lambda: betula(X),
        "Birch, then KMeans": lambda: birch(X),
        "faiss (in memory, on a sample)": lambda: faiss(X),
        f"river STREAMKMeans ({RIVER_ROWS:,} rows only)": lambda: river(X),
    }
    title = "Sorted" if ordered else "Shuffled"
    race(title, contestants, lambda centres: nearest_distances(X, centres).mean(), "Mean distance")


def kdd(k):
    X = data.kdd()
    contestants = {
        f"`{name}`": lambda name=name: kmedian(X, k=k, algorithm=name)
        for name in ("coreset", "stream", "lsearch", "primal-dual")
    }
    contestants["MiniBatchKMeans"] = lambda: minibatch(X, k)
    race(f"KDD, k = {k}", contestants, lambda c: nearest_distances(X, c).mean(), "Mean distance")


def pmed():
    graphs = [data.pmed(number) for number in range(1, 41)]
    heading("40 pmed graphs", "Seconds", "Mean gap to the optimum")
    for name in ("coreset", "lsearch", "primal-dual"):

        def gaps(name=name):
            models = (tamis.KMedian(p, "precomputed", name, random_state=0) for _, p, _ in graphs)
            pairs = zip(models, graphs, strict=True)
            return [model.fit(D).cost_ * len(D) / best - 1 for model, (D, _, best) in pairs]

        found, seconds = timed(gaps, repeats=1)
        line(f"`{name}`", f"{seconds:.1f}", f"{np.mean(found):.3%}")


if __name__ == "__main__":
    mixture(ordered=False)
    mixture(ordered=True)
    kdd(5)
    kdd(50)
    pmed()
