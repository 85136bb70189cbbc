"""Many centers in many columns, against faiss and SuperKMeans: python -m benchmarks.large_k"""

import argparse
import time

import numpy as np

import tamis
from benchmarks.labeling import load_fashion_mnist
from benchmarks.timing import heading, line
from tamis.compute import find_nearest

WARMUP_ROWS, WARMUP_K = 20_000, 256


def fit_faiss(X, k):
    import faiss

    model = faiss.Kmeans(X.shape[1], k, niter=10, seed=0, min_points_per_centroid=1)
    model.train(X)
    return model.centroids


def fit_superkmeans(X, k):
    from superkmeans import SuperKMeans

    return SuperKMeans(k, X.shape[1]).train(X)


# Tamis also assigns all rows; the peers only return centers.
CONTESTANTS = {
    "KMedian": lambda X, k: tamis.KMedian(k, random_state=0).fit(X).cluster_centers_,
    "Summarizer": lambda X, k: tamis.Summarizer(k, random_state=0).fit(X).rows_,
    "faiss": fit_faiss,
    "SuperKMeans": fit_superkmeans,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a .npy matrix; Fashion-MNIST by default")
    parser.add_argument("-k", type=int, nargs="+", default=[256, 1000, 4000, 10_000])
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    options = parser.parse_args()
    X = np.load(options.file) if options.file else load_fashion_mnist("train")[0] / 255
    X = np.ascontiguousarray(X, np.float32)
    for name in options.only:
        CONTESTANTS[name](X[:WARMUP_ROWS], WARMUP_K)
    heading("", "k", "CPU seconds", "Seconds", "Mean distance")
    for k in options.k:
        for name in options.only:
            cpu_start, wall_start = time.process_time(), time.perf_counter()
            centers = CONTESTANTS[name](X, k)
            seconds = time.process_time() - cpu_start, time.perf_counter() - wall_start
            cost = find_nearest(X, centers)[1].mean()
            line(name, k, *(f"{value:.2f}" for value in seconds), f"{cost:.4f}")


if __name__ == "__main__":
    main()
