from itertools import combinations

import numpy as np
import pytest

import tamis
from benchmarks.timing import streamed
from tamis.kernels import Gaussian, Laplace, Linear, Polynomial
from tamis.selection.exchange import compute_exchange_factors, exchange

KERNELS = [Gaussian(1.5), Laplace(1.0), Linear(), Polynomial(2)]


def compute_determinant(kernel, rows):
    return np.linalg.det(np.eye(len(rows)) + kernel(rows))


def compute_best_factor(kernel, picks, row):
    swapped = [np.vstack([np.delete(picks, i, axis=0), row]) for i in range(len(picks))]
    return max(compute_determinant(kernel, rows) for rows in swapped) / compute_determinant(
        kernel, picks
    )


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_promise_is_the_best_ratio_of_determinants(kernel):
    X = np.random.default_rng(0).normal(size=(60, 3))
    expected = [compute_best_factor(kernel, X[:6], row) for row in X[6:]]
    assert compute_exchange_factors(kernel, X[:6], X[6:]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_exchanges_end_where_none_helps(kernel):
    X = np.random.default_rng(1).normal(size=(80, 3))
    chosen, factors = exchange(kernel, X, np.arange(7))
    others = np.setdiff1d(np.arange(80), chosen)
    expected = [compute_best_factor(kernel, X[chosen], row) for row in X[others]]
    assert len(others) == 73
    assert factors[others] == pytest.approx(expected, rel=1e-6)
    assert max(expected) < 1.001


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_guarantee_against_brute_force(kernel, seed):
    X = np.random.default_rng(seed).standard_t(3, size=(11, 2))
    best = max(
        np.log(compute_determinant(kernel, X[list(s)])) / 2 for s in combinations(range(11), 3)
    )
    assert tamis.Summarizer(3, "diverse", kernel=kernel).fit(X).score_ >= 0.4 * best


def test_rare_rows_among_copies_are_found():
    X = np.ones((150_000, 3))
    rare = [17, 70_001, 149_990]
    X[rare] += 5 * np.eye(3)
    found = streamed(tamis.Summarizer(4, "diverse", random_state=0), X)
    assert set(rare) < set(found.indices_)
    assert found.weights_.sum() == pytest.approx(len(X))


def test_bandwidth_follows_a_stream_that_widens():
    X = np.random.default_rng(0).normal(size=(200_000, 4))
    X[:66_000] *= 1e-3
    found = streamed(tamis.Summarizer(10, "diverse", random_state=0), X)
    assert 1.5 < found.kernel_.h < 3
    assert found.indices_.min() >= 66_000


def test_a_distant_row_in_a_deferred_block_is_picked():
    X = np.random.default_rng(0).normal(size=(7 * 65_536, 3))
    X[5 * 65_536 + 7] = 50
    assert 5 * 65_536 + 7 in streamed(tamis.Summarizer(10, "diverse", random_state=0), X).indices_


def test_a_shortlist_keeps_the_value_of_many_picks():
    X, kernel = np.random.default_rng(0).normal(size=(5000, 4)), Gaussian(1.5)
    found = tamis.Summarizer(520, "diverse", kernel=kernel, random_state=0).fit(X)
    assert found.score_ >= 0.99 * tamis.Greedy(520, tamis.LogDet(kernel), False).fit(X).value_
