"""Cells for the estimators and functions that place centres or pick rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

import tamis
from benchmarks.baselines import greedy_by_kernel, numpy_greedy
from benchmarks.timing import streamed
from benchmarks.wide.cases import BATCHES, KS, REAL_CASES, SHAPES, Case, Cell
from tamis import kernels

METRICS = [Case(metric=metric) for metric in ("sqeuclidean", "manhattan", "cosine")]


def fed(model, X, case):
    return streamed(model, X, case.batch) if case.batch else model.fit(X)


def mean_distance(case, X, centres):
    metric = case.metric.replace("manhattan", "cityblock")
    some = X[:: 1 + X.size * case.k // 500_000_000]
    return np.mean(
        np.concatenate([cdist(x, centres, metric).min(1) for x in np.array_split(some, 50)])
    )


def faiss_centres(case, X):
    """Every row is then assigned, as `fit` does."""
    from faiss import Kmeans

    model = Kmeans(case.columns, case.k, seed=0, min_points_per_centroid=1)
    model.train(X)
    model.assign(X)
    return model.centroids


def minibatch_centres(case, X):
    """From a million rows, one pass stands in for `fit`, whose time grows with their square."""
    model = MiniBatchKMeans(case.k, random_state=0)
    if not case.batch and case.n >= 1_000_000:
        streamed(model, X, 4096).predict(X)
        return model.cluster_centers_
    if 0 < case.batch < 3 * case.k:  # it cannot start from a small batch
        model.partial_fit(X[: 3 * case.k])
    return fed(model, X, case).cluster_centers_


def centre_peers(case, real):
    """Those that can do the job, as functions that give centres or, if `real`, the nearest rows."""

    def run(find, X):
        rows = normalize(X) if case.metric == "cosine" else X
        centres = find(case, rows)
        return X[pairwise.pairwise_distances_argmin(centres, rows)] if real else centres

    peers = {"MiniBatchKMeans": minibatch_centres}
    if not case.batch:
        peers["faiss"] = faiss_centres
        if case.n <= 1_000_000:
            peers["KMeans"] = lambda case, X: KMeans(case.k, random_state=0).fit(X).cluster_centers_
    return {name: partial(run, find) for name, find in peers.items()}


def centre_cell(name, case, ours, real):
    peers, loss = centre_peers(case, real), partial(mean_distance, case)
    return Cell(name, case, partial(ours, case), peers, loss)


def kmedian(case, X):
    return fed(tamis.KMedian(case.k, case.metric, random_state=0), X, case).cluster_centers_


def summarizer(case, X, **how):
    return fed(tamis.Summarizer(case.k, metric=case.metric, random_state=0, **how), X, case).rows_


def summarize(case, X):
    return X[tamis.summarize(X, case.k, scale="none").indices]


def cluster(case, X):
    return tamis.cluster(X, case.k, scale="none").centres.to_pandas().to_numpy()


def diverse_cell(name, case, ours):
    """Under a Gaussian kernel as wide as rows are apart. The loss is minus the log-determinant."""
    h = 4.5 * case.columns**0.5
    objective = tamis.LogDet(kernels.Gaussian(h))
    peers = {"NumPy greedy": lambda X: X[numpy_greedy(X, case.k, h)[0]]}
    return Cell(name, case, partial(ours, case, objective), peers, lambda X, rows: -objective(rows))


def diverse(case, objective, X):
    return summarizer(case, X, goal="diverse", kernel=objective.kernel)


def sieve(case, objective, X):
    return fed(tamis.SieveStreaming(case.k, objective, random_state=0), X, case).rows_


def greedy(case, objective, X):
    return tamis.Greedy(case.k, objective).fit(X).rows_


def kernel_cell(kernel, gram):
    """On rows that sum to 1, which every kernel takes. `gram` is scikit-learn's form of it."""
    case, objective = Case(200_000), tamis.LogDet(kernel)

    def ours(X):
        return diverse(case, objective, normalize(np.abs(X), "l1"))

    def theirs(X):
        X = normalize(np.abs(X), "l1")
        return X[greedy_by_kernel(X, case.k, gram, kernel.diagonal(X))]

    name, peers = f"Diverse, {type(kernel).__name__}", {"NumPy greedy": theirs}
    return Cell(name, case, ours, peers, lambda X, rows: -objective(rows))


def reservoir_cell(case):
    def numpy_reservoir(X):
        rng, rows, keys = np.random.default_rng(0), X[:0], np.empty(0)
        for start in range(0, len(X), case.batch):
            batch = X[start : start + case.batch]
            rows, keys = np.vstack([rows, batch]), np.append(keys, rng.random(len(batch)))
            best = np.argpartition(keys, min(case.k, len(keys) - 1))[: case.k]
            rows, keys = rows[best], keys[best]

    peers = {"NumPy": numpy_reservoir}
    return Cell("Reservoir", case, lambda X: fed(tamis.Reservoir(case.k), X, case).rows_, peers)


def cells():
    streams = [*BATCHES, replace(BATCHES[-1], data="sorted")]
    for case in *SHAPES, *REAL_CASES, *KS, *METRICS, *streams:
        yield centre_cell("KMedian", case, kmedian, real=False)
        yield centre_cell("Summarizer", case, summarizer, real=True)
    for case in *SHAPES[:3], *REAL_CASES:
        yield centre_cell("cluster()", case, cluster, real=False)
        yield centre_cell("summarize()", case, summarize, real=True)
    for case in SHAPES[:3]:
        yield diverse_cell("Greedy", case, greedy)
        yield diverse_cell("SieveStreaming", case, sieve)
    for case in *SHAPES, *KS, *BATCHES[1:]:
        yield diverse_cell("Diverse", case, diverse)
    yield from map(reservoir_cell, BATCHES)
    yield kernel_cell(kernels.Linear(), pairwise.linear_kernel)
    yield kernel_cell(kernels.Polynomial(2), lambda X, Y: pairwise.linear_kernel(X, Y) ** 2)
    yield kernel_cell(kernels.Laplace(1), partial(pairwise.laplacian_kernel, gamma=0.5))
    yield kernel_cell(
        kernels.Exponential(0.5), lambda X, Y: np.exp(-2 * pairwise.euclidean_distances(X, Y))
    )
    yield kernel_cell(kernels.Chi2(), lambda X, Y: 1 + pairwise.additive_chi2_kernel(X, Y) / 2)
    yield kernel_cell(kernels.ExpChi2(1), partial(pairwise.chi2_kernel, gamma=0.5))
