"""Summaries against what people use today: python -m benchmarks.summaries"""

import numpy as np
from scipy.spatial.distance import pdist

import tamis
from benchmarks.baselines import kmeans_rows, nearest_distances, numpy_greedy
from benchmarks.data import mixture, topics
from benchmarks.timing import alone, extra_memory, heading, line, race, streamed, timed

K = 50


def summarizer(X, **settings):
    return streamed(tamis.Summarizer(K, random_state=0, **settings), X).rows_


def apricot(X):
    from apricot import FacilityLocationSelection

    return X[FacilityLocationSelection(K, metric="euclidean").fit(X).ranking]


def submodlib(X):
    from submodlib import FacilityLocationFunction

    function = FacilityLocationFunction(
        len(X), "dense", data=X, metric="euclidean", create_dense_cpp_kernel_in_python=False
    )
    picks = function.maximize(K, optimizer="LazyGreedy", show_progress=False)
    return X[[index for index, _ in picks]]


def million_rows(ordered):
    X, _ = mixture(1_000_000, ordered)
    order = "sorted" if ordered else "shuffled"
    race(
        f"Representative, {order}",
        {"`Summarizer`": lambda: summarizer(X), "KMeans, nearest rows": lambda: kmeans_rows(X, K)},
        lambda rows: nearest_distances(X, rows).mean(),
        "Mean distance",
    )
    h = float(np.median(pdist(X[::1000])))
    objective = tamis.LogDet(tamis.kernels.Gaussian(h))
    race(
        f"Diverse, {order}",
        {
            '`Summarizer(goal="diverse")`': lambda: summarizer(X, goal="diverse"),
            "`SieveStreaming`": lambda: streamed(tamis.SieveStreaming(K, objective), X).rows_,
            "NumPy greedy": lambda: X[numpy_greedy(X, K, h)[0]],
        },
        objective,
        "Log-determinant",
    )


def small():
    X, _ = mixture(20_000)
    heading("20,000 rows", "Seconds", "Process MB", "Mean distance")
    peers = {"`Summarizer`": summarizer, "apricot-select": apricot, "submodlib-py": submodlib}
    for name, function in peers.items():
        rows, seconds, megabytes = alone(function, X)
        line(
            name, f"{seconds:.3f}", f"{megabytes:,.0f}", f"{nearest_distances(X, rows).mean():.4g}"
        )


def curating():
    X, labels = topics()
    given = np.random.default_rng(0).choice(len(X), 100, replace=False)

    def choose():
        return tamis.summarize(X, 1000, goal="diverse", given=X[given], skip_junk=True).indices

    picks, seconds = timed(choose, repeats=2, timeout=30)
    covered, junk = {*labels[picks], *labels[given]} - {-1}, np.sum(labels[picks] < 0)
    heading("1,000 of 200,000 vectors", "Seconds", "MB", "Topics of 500", "Junk picks")
    line("`summarize()`", f"{seconds:.1f}", f"{extra_memory(choose):.0f}", len(covered), junk)


if __name__ == "__main__":
    small()
    million_rows(ordered=False)
    million_rows(ordered=True)
    curating()
