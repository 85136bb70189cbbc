"""The default summaries, streamed, against the best that in-memory methods give."""

from functools import cache

import numpy as np
import pytest

import tamis
from benchmarks import data
from benchmarks.baselines import fasterpam_rows, kmeans_rows, nearest_distances, numpy_greedy
from benchmarks.timing import streamed

SETS = {
    "mixture": lambda: data.mixture(150_000)[0],
    "parkinsons": lambda: data.standardised(data.parkinsons()),
    "kdd": data.kdd,
    "digits": lambda: data.digits()[0],
}


@cache
def load_dataset(name):
    return SETS[name]()


def load_in_order(name, order):
    X = load_dataset(name)
    if order == "shuffled":
        return X[np.random.default_rng(1).permutation(len(X))]
    return data.mixture(len(X), ordered=True)[0] if name == "mixture" else X[np.lexsort(X.T[:3])]


@cache
def compute_best_peer_cost(name, k):
    X = load_dataset(name)
    return min(nearest_distances(X, peer(X, k)).mean() for peer in (fasterpam_rows, kmeans_rows))


CASES = [(name, k) for name in SETS for k in (5, 20, 50) if (name, k) != ("kdd", 20)]


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize(("name", "k"), CASES)
def test_representative_costs_what_the_best_peer_does(name, k, order):
    X = load_in_order(name, order)
    found = streamed(tamis.Summarizer(k, random_state=0), X)
    cost = nearest_distances(X, X[found.indices_]).mean()
    assert cost <= 1.02 * compute_best_peer_cost(name, k)
    assert found.score_ == pytest.approx(cost, rel=0.03)


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize(("name", "k"), CASES)
def test_diverse_reaches_greedy(name, k, order):
    X = load_in_order(name, order)
    found = streamed(tamis.Summarizer(k, "diverse", random_state=0), X)
    assert found.score_ == pytest.approx(tamis.LogDet(found.kernel_)(X[found.indices_]))
    assert found.score_ >= 0.98 * numpy_greedy(X, k, found.kernel_.h)[1]
