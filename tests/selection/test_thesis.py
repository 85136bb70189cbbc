"""The first experiment of Schmidt (2017): Parkinsons, each row standardised, h = 1, k = 20."""

import numpy as np
import pytest

import tamis
from benchmarks import data

OBJECTIVE = tamis.LogDet(tamis.kernels.Gaussian(1.0), sigma=1)
GREEDY = 3.627937


@pytest.fixture(scope="module")
def X():
    return np.ascontiguousarray(data.standardised(data.parkinsons().T).T)


def sieve(X, k, interval):
    return tamis.SieveStreaming(k, OBJECTIVE, 0.1, interval, top_up=False).fit(X)


def test_greedy(X):
    plain, lazy = (tamis.Greedy(20, OBJECTIVE, lazy).fit(X) for lazy in (False, True))
    assert plain.value_ == pytest.approx(GREEDY, abs=1e-6)
    assert list(lazy.indices_) == list(plain.indices_)
    assert lazy.n_queries_ < plain.n_queries_ == 20 * len(X)


@pytest.mark.parametrize(
    ("interval", "n_sieves", "n_queries"),
    # "auto" is the generous interval (16 sieves, 60,911 queries) and one sieve that takes 20 rows.
    [("original", 39, 61_371), ("tight", 9, 19_786), ("auto", 16 + 1, 60_911 + 20)],
)
def test_the_intervals(X, interval, n_sieves, n_queries):
    model = sieve(X, 20, interval)
    assert (model.n_sieves_, model.n_queries_) == (n_sieves, n_queries)
    assert model.value_ == pytest.approx(3.375945, abs=1e-6)


def test_random_rows(X):
    values = [OBJECTIVE(tamis.Reservoir(20, random_state=s).fit(X).rows_) for s in range(200)]
    assert np.mean(values) / GREEDY == pytest.approx(0.45, abs=0.015)


def test_the_tight_interval_is_weak_for_small_k(X):
    greedy = tamis.Greedy(10, OBJECTIVE).fit(X).value_
    assert sieve(X, 10, "tight").value_ / greedy == pytest.approx(0.74, abs=0.005)
    assert sieve(X, 10, "original").value_ / greedy == pytest.approx(0.94, abs=0.005)
    assert sieve(X, 5, "tight").n_sieves_ == 1
