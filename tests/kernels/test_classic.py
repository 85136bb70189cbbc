import math

import numpy as np
import pytest

import tamis
from tamis import kernels as k

X, Y = np.random.default_rng(0).integers(0, 4, (2, 30, 6)).astype(float)


def chi2(x, y):
    return sum((a - b) ** 2 / (a + b) for a, b in zip(x, y, strict=True) if a + b)


def gaussian(x, y):
    return math.exp(-((x - y) ** 2).sum() / 8)


def counts(x):
    return np.bincount(x.astype(int), minlength=4)


CASES = [
    (k.Linear(), np.dot),
    (k.Polynomial(3), lambda x, y: np.dot(x, y) ** 3),
    (k.Gaussian(2), gaussian),
    (k.Exponential(2), lambda x, y: math.exp(-math.dist(x, y) / 8)),
    (k.Laplace(2), lambda x, y: math.exp(-np.abs(x - y).sum() / 8)),
    (k.Chi2(), lambda x, y: 1 - chi2(x / x.sum(), y / y.sum()) / 2),
    (k.ExpChi2(2), lambda x, y: math.exp(-chi2(x, y) / 8)),
    (k.Histograms(k.ExpChi2(2), 4), lambda x, y: math.exp(-chi2(counts(x), counts(y)) / 8)),
    (3 * k.Gaussian(2) + k.Linear(), lambda x, y: 3 * gaussian(x, y) + np.dot(x, y)),
    (k.Gaussian(2) * k.Linear(), lambda x, y: gaussian(x, y) * np.dot(x, y)),
    (k.Linear().normalized(), lambda x, y: np.dot(x, y) / math.hypot(*x) / math.hypot(*y)),
    (k.as_kernel(lambda X, Y: X @ Y.T + 1), lambda x, y: np.dot(x, y) + 1),
]


@pytest.mark.parametrize(("kernel", "formula"), CASES, ids=range(len(CASES)))
def test_a_kernel_is_its_formula_and_positive_definite(kernel, formula):
    assert kernel(X, Y) == pytest.approx(np.array([[formula(x, y) for y in Y] for x in X]))
    assert kernel.diagonal(X) == pytest.approx([formula(x, x) for x in X])
    assert np.linalg.eigvalsh(kernel(X)).min() > -1e-8


@pytest.mark.parametrize("kind", [k.Gaussian, k.Exponential, k.Laplace, k.ExpChi2])
def test_the_automatic_bandwidth_ignores_units(kind):
    gram = kind()(X)
    assert np.median(gram[np.triu_indices(len(X), 1)]) == pytest.approx(math.exp(-0.5))
    assert kind()(X * 1e4) == pytest.approx(gram)


def test_a_histogram_loses_no_value():
    assert k.histogram([[-5, 0, 1, 1.5, 99]], [0, 1, 2]).tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: k.Gaussian(0), "above 0"),
        (lambda: -1 * k.Linear(), "factor"),
        (lambda: k.Chi2()(-X), "negative"),
        (lambda: k.Linear()(X, Y[:, :2]), "columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tamis.InputError, match=message):
        call()
