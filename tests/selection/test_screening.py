import numpy as np
import pytest

import tamis
from tamis.kernels import Exponential, Gaussian, Laplace
from tamis.selection import screening
from tests.naive import submodular as naive
from tests.naive.distances import pairwise

KERNELS = [Gaussian, Exponential, Laplace]
METRICS = {Gaussian: "sqeuclidean", Exponential: "euclidean", Laplace: "manhattan"}


def compute_gram(kernel, X, Y):
    distances = pairwise(X.astype(float), Y.astype(float), METRICS[type(kernel)])
    return np.exp(-distances / (2 * kernel.h**2))


def create_oracle(kernel, sigma=1.0):
    def compute_value(rows):
        gram = compute_gram(kernel, rows, rows)
        return np.linalg.slogdet(np.eye(len(rows)) + gram / sigma**2)[1] / 2

    return compute_value


@pytest.mark.parametrize("kernel_class", KERNELS)
@pytest.mark.parametrize("seed", range(6))
def test_float32_norms_are_within_their_error_bound(kernel_class, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, (200, [1, 9, 40][seed % 3])) + rng.choice([0, 300], (200, 1)) + 1e4
    kernel, sigma, size = kernel_class(10 ** rng.uniform(0, 1)), 10 ** rng.uniform(-1, 1), 37
    selection = tamis.LogDet(kernel, sigma).start(X)
    for row in X[:size]:
        selection.add(row)
    screen, form, rows = screening.allocate_screen(size, X.shape[1]), selection.form, selection.rows
    screening.update_screen(screen, form, rows, selection.inverse, 0, size)
    bounds, seeds = np.zeros(len(X)), np.empty(0, np.int64)
    X.setflags(write=False)
    for index in range(len(X)):
        screening.refresh_bounds(screen, form, rows, X, bounds, index, index + 1, seeds)
    factor = np.linalg.cholesky(np.eye(size) + compute_gram(kernel, rows, rows) / sigma**2)
    z = np.linalg.solve(factor, compute_gram(kernel, rows, X[size:]) / sigma**2)
    error = screen.errors[size]
    assert bounds[size:] + error == pytest.approx(np.linalg.norm(z, axis=0), abs=error)


@pytest.mark.parametrize("kernel_class", KERNELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_screened_picks_equal_the_oracles(kernel_class, dtype):
    X = np.random.default_rng(0).normal(size=(90, 9)).astype(dtype)
    objective, oracle = tamis.LogDet(kernel_class(2.0), 0.7), create_oracle(kernel_class(2.0), 0.7)
    assert list(tamis.Greedy(11, objective).fit(X).indices_) == naive.greedy(oracle, X, 11)
    model = tamis.SieveStreaming(11, objective, 0.3, "original", top_up=False).fit(X)
    assert (list(model.indices_), model.n_queries_) == naive.sieve(oracle, X, 11, 0.3)


@pytest.mark.parametrize("case", ["ties", "copies", "outlier", "narrow", "several chunks"])
def test_screened_greedy_equals_exhaustive_greedy(case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000 if case == "several chunks" else 500, 3))
    if case == "ties":
        X = np.round(X) + rng.normal(0, 1e-9, X.shape)
    elif case == "copies":
        X = X[rng.integers(9, size=len(X))]
    elif case == "outlier":
        X[7] = 1e15
    objective = tamis.LogDet(Gaussian(0.01 if case == "narrow" else 2.0))
    k = 9 if case == "copies" else 20
    screened, exhaustive = (tamis.Greedy(k, objective, lazy).fit(X) for lazy in (True, False))
    assert list(screened.indices_) == list(exhaustive.indices_)
