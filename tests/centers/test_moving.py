import numpy as np
import pytest
from scipy.optimize import minimize

from tamis.centers import Points, move_centers, move_centers_in_pass, refine_centers
from tamis.compute import METRICS
from tests.naive import distances as naive

for_each_metric = pytest.mark.parametrize("metric", METRICS)


@for_each_metric
def test_one_center_reaches_what_an_optimizer_finds(metric):
    rng = np.random.default_rng(0)
    X, weights = rng.exponential(size=(50, 3)), rng.random(50)
    points = Points(X, weights, metric)
    found = refine_centers(points, points.assign(X[:1]), steps=200, tolerance=1e-12)
    best = minimize(lambda c: naive.distances_to(X, c, metric) @ weights, X[0], method="Powell")
    assert found.cost <= best.fun * (1 + 1e-6)


@for_each_metric
def test_a_move_never_raises_the_cost_and_keeps_unused_centers(metric):
    for trial in range(20):
        rng = np.random.default_rng(trial)
        X = rng.integers(-2, 3, size=(40, 2)).astype(float)  # with copies and rows of zeros
        points = Points(X, rng.exponential(size=40), metric)
        current = points.assign(X[[0, 1, 2, 0]])
        moved = move_centers(points, current.centers, current.labels, current.distances)
        assert points.assign(moved).cost <= current.cost * (1 + 1e-12)
        np.testing.assert_array_equal(moved[3], X[0])


@for_each_metric
def test_a_weight_moves_a_center_as_copies_do(metric):
    rng = np.random.default_rng(1)
    X, counts = rng.normal(size=(30, 3)), rng.integers(1, 6, 30)
    weighted = Points(X, counts.astype(float), metric)
    copied = Points(np.repeat(X, counts, axis=0), np.ones(counts.sum()), metric)
    a, b = (refine_centers(points, points.assign(X[:3]), steps=3) for points in (weighted, copied))
    np.testing.assert_allclose(a.centers, b.centers)
    assert a.cost == pytest.approx(b.cost)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("has_weights", [False, True])
def test_a_step_in_one_pass_equals_the_formula(metric, has_weights, monkeypatch):
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1 << 14)
    rng = np.random.default_rng(2)
    X, centers = rng.normal(size=(900, 3)), rng.normal(size=(4, 3))
    weights = rng.random(900) if has_weights else np.ones(900)
    labels, distances = naive.nearest(X, centers, metric)
    pulls = weights / distances if metric == "euclidean" else weights
    expected = [np.average(X[labels == i], 0, pulls[labels == i]) for i in range(4)]
    moved, cost = move_centers_in_pass(X, weights if has_weights else None, centers, metric)
    np.testing.assert_allclose(moved, expected)
    assert cost == pytest.approx(weights @ distances)
