import math

import numpy as np
import pytest

import tamis
from tamis.kernels import Gaussian, Linear, Polynomial
from tamis.selection.ground import Ground
from tamis.sketches import Sketch
from tests.naive import submodular as naive
from tests.naive.distances import pairwise

PHANTOM = (9.0, 9.0, 9.0)


def create_objective_and_oracle(name, X):
    """Return a Tamis objective and its oracle."""
    if name.startswith("exemplar"):
        metric = name.split()[1]
        return tamis.Exemplar(metric, "all", PHANTOM), naive.exemplar(X, PHANTOM, metric)
    if name == "sum":
        (a, f), (b, g) = (
            create_objective_and_oracle("gaussian", X),
            create_objective_and_oracle("exemplar euclidean", X),
        )
        return a + 0.5 * b, lambda rows: f(rows) + 0.5 * g(rows)
    if name == "truncated":
        a, f = create_objective_and_oracle("linear", X)
        return a.truncated(3.3), lambda rows: min(f(rows), 3.3)
    if name == "own":
        return (lambda rows: np.sqrt(np.abs(rows).sum(axis=0)).sum(),) * 2
    kernel, function, sigma = {
        "gaussian": (Gaussian(1.3), naive.gaussian(1.3), 1.0),
        "sharp": (Gaussian(2.0), naive.gaussian(2.0), 0.05),
        "linear": (Linear(), np.dot, 1.0),
        "polynomial": (Polynomial(2), lambda x, y: np.dot(x, y) ** 2, 2.0),
    }[name]
    return tamis.LogDet(kernel, sigma), naive.logdet(function, sigma)


NAMES = [
    *("gaussian", "sharp", "linear", "polynomial", "sum", "own"),
    *("exemplar euclidean", "exemplar manhattan", "exemplar sqeuclidean"),
]


def create_growing_rows(seed, n):
    """Rows that grow along the stream, so that sieves come and go."""
    return np.random.default_rng(seed).normal(size=(n, 3)) * np.linspace(0.3, 2, n)[:, None]


@pytest.mark.parametrize("name", [*NAMES, "truncated"])
@pytest.mark.parametrize("lazy", [False, True])
def test_greedy_equals_the_oracle(name, lazy):
    X = create_growing_rows(0, 60)
    objective, f = create_objective_and_oracle(name, X)
    model = tamis.Greedy(6, objective, lazy).fit(X)
    assert list(model.indices_) == naive.greedy(f, X, 6)
    assert model.value_ == pytest.approx(f(model.rows_))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(2))
def test_the_sieve_equals_the_row_by_row_oracle(name, seed):
    X = create_growing_rows(seed, 400)
    objective, f = create_objective_and_oracle(name, X)
    model = tamis.SieveStreaming(5, objective, 0.2, "original", top_up=False).fit(X)
    assert (list(model.indices_), model.n_queries_) == naive.sieve(f, X, 5, 0.2)
    assert model.value_ == pytest.approx(f(model.rows_))


@pytest.mark.parametrize("name", ["gaussian", "polynomial"])
def test_the_sieve_equals_the_oracle_over_many_blocks(name, monkeypatch):
    monkeypatch.setattr(Sketch, "block_rows", 128)
    X = create_growing_rows(3, 500)
    objective, f = create_objective_and_oracle(name, X)
    model = tamis.SieveStreaming(5, objective, 0.2, top_up=False)
    for batch in np.array_split(X, 7):
        model.partial_fit(batch)
    assert list(model.indices_) == naive.sieve(f, X, 5, 0.2)[0]


def test_the_automatic_interval_changes_no_pick():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, k = rng.normal(size=(80, 2)), int(rng.integers(1, 12))
        objective = tamis.LogDet(Gaussian(10 ** rng.uniform(-1, 1.5)), rng.uniform(0.3, 3))
        picks = [
            list(tamis.SieveStreaming(k, objective, 0.1, interval, top_up=False).fit(X).indices_)
            for interval in ("auto", "original")
        ]
        assert picks[0] == picks[1]


@pytest.mark.parametrize("name", [*NAMES, "truncated"])
@pytest.mark.parametrize("seed", range(4))
def test_the_guarantees_against_brute_force(name, seed):
    X = np.random.default_rng(seed).standard_t(2, size=(9, 3))
    objective, f = create_objective_and_oracle(name, X)
    best = naive.best_value(f, X, 3)
    assert tamis.Greedy(3, objective).fit(X).value_ >= (1 - 1 / math.e) * best
    for interval in ["auto", "original", *(["tight"] if name in ("gaussian", "sharp") else [])]:
        plain, topped_up = (
            tamis.SieveStreaming(3, objective, 0.1, interval, top_up).fit(X)
            for top_up in (False, True)
        )
        assert topped_up.value_ >= plain.value_ * (1 - 1e-12) >= 0.4 * best
        assert len(topped_up.indices_) == 3


def test_the_exemplars_three_forms_are_about_as_good():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    whole = naive.exemplar(X, PHANTOM)

    def sieve(reservoir):
        return tamis.SieveStreaming(
            8, tamis.Exemplar("euclidean", reservoir, PHANTOM), random_state=0
        )

    exact = whole(sieve("all").fit(X).rows_)
    assert whole(sieve(300).fit(X).rows_) == pytest.approx(exact, rel=0.02)
    assert whole(sieve(300).partial_fit(X).rows_) == pytest.approx(exact, rel=0.02)
    with pytest.raises(tamis.InputError, match="needs all rows at once"):
        sieve("all").partial_fit(X)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("tree", [False, True])
def test_pruning_loses_no_gain(metric, tree):
    rng = np.random.default_rng(0)
    ground, X = Ground.of(rng.random((5000, 2)), metric, tree), rng.random((200, 2))
    nearest = np.array([pairwise(ground.rows, rng.random((k, 2)), metric).min(1) for k in (2, 40)])
    savings = np.maximum(nearest[:, :, None] - pairwise(ground.rows, X, metric), 0)
    assert ground.compute_savings(nearest, X) == pytest.approx(
        savings.mean(axis=1), rel=1e-12, abs=1e-15
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": 1e-9}, "sieves"),
        ({"interval": "wide"}, "interval"),
        ({"interval": "tight", "objective": tamis.Exemplar()}, "constant"),
        ({"objective": tamis.LogDet}, "objective must be like"),
        ({"objective": lambda rows: np.nan}, "finite"),
        ({"objective": tamis.LogDet(lambda X, Y: -X @ Y.T)}, "positive definite"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(tamis.InputError, match=message):
        tamis.SieveStreaming(3, **settings).fit(create_growing_rows(0, 20))
