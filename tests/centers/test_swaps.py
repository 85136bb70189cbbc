import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tamis.centers import (
    Points,
    draw_weighted_indices,
    find_centers,
    find_medoids,
    find_smallest_per_label,
    seed_centers,
)
from tamis.centers.swaps import NearestCenters, register_centers, run_swaps, swap_in_candidates
from tamis.compute import METRICS, as_readonly
from tests.naive import distances as naive
from tests.naive import medoids


@pytest.mark.parametrize("k", [1, 2, 5])
def test_swapping_ends_where_no_swap_helps(k):
    for trial in range(12):
        rng = np.random.default_rng(trial)
        X, weights = rng.normal(size=(40, 2)).round(trial % 3), rng.exponential(size=40)
        distances = as_readonly(naive.pairwise(X, X).astype(np.float32))
        chosen, nearest = np.arange(k), NearestCenters.none(40)
        register_centers(distances, chosen, 0, nearest)
        run_swaps(distances, weights, chosen, nearest, passes=100)
        cost = medoids.cost(distances, weights, chosen)
        assert cost <= medoids.best_cost_after_one_swap(distances, weights, chosen) * (1 + 1e-5)
        assert_array_equal(
            [nearest.first, nearest.second][:k], np.sort(distances[chosen], axis=0)[:2]
        )


@pytest.mark.parametrize("k", [3, 40, 100])
def test_swaps_in_narrow_strips_lower_the_cost(k, monkeypatch):
    monkeypatch.setattr("tamis.centers.swaps._MATRIX_CELLS", 1)
    X = np.random.default_rng(k).normal(size=(400, 2))
    X = X[np.argsort(X[:, 0])]
    points = Points(X, np.ones(400), "euclidean")
    current = points.assign(X[:k])
    chosen = swap_in_candidates(points, current, X[k:])
    assert len(set(chosen)) == k
    assert points.assign(X[chosen]).cost < 0.6 * current.cost


@pytest.mark.parametrize("metric", METRICS)
def test_medoids_come_near_the_best(metric):
    ratios = []
    for trial in range(10):
        rng = np.random.default_rng(trial)
        X, weights = rng.normal(size=(14, 3)), 1 + rng.random(14)
        points, distances = Points(X, weights, metric), naive.pairwise(X, X, metric)
        chosen = find_medoids(points, X, find_centers(points, 3, rng).centers, rng)
        best = medoids.best_cost(distances, weights, 3)
        ratios.append(medoids.cost(distances, weights, chosen) / best)
    assert np.mean(ratios) < 1.03


def test_seeding_stops_when_every_point_is_a_center():
    X = np.tile(np.eye(5), (4, 1))
    found = seed_centers(Points(X, np.ones(20), "euclidean"), 9, np.random.default_rng(0))
    assert len(found.centers) == 5
    assert_array_equal(found.centers[found.labels], X)


def test_draws_follow_the_mass():
    counts = np.bincount(
        draw_weighted_indices(np.array([0, 1, 0, 3, 6, 0.0]), 1000, np.random.default_rng(0))
    )
    assert_array_equal(counts, [0, 100, 0, 300, 600])


def test_smallest_per_label_skips_repeats():
    rng = np.random.default_rng(0)
    labels, values = rng.integers(5, size=200), rng.integers(30, size=200).astype(float)
    expected = []
    for label in range(5):
        members = np.flatnonzero(labels == label)
        expected += list(members[np.unique(values[members], return_index=True)[1][:3]])
    assert_array_equal(find_smallest_per_label(labels, values, 6, 3), sorted(expected))


@pytest.mark.parametrize("k", [1, 2, 5])
def test_screened_swaps_end_where_no_swap_helps(k, monkeypatch):
    monkeypatch.setattr("tamis.centers.swaps._SCREEN_CHUNK_CELLS", 100)
    rng = np.random.default_rng(k)
    X, weights = rng.normal(size=(40, 2)), rng.exponential(size=40)
    points, distances = Points(X, weights, "euclidean"), naive.pairwise(X, X)
    chosen = swap_in_candidates(points, points.assign(X[:k]), X, passes=100)
    chosen = np.where(chosen < k, chosen, chosen - k)
    cost = medoids.cost(distances, weights, chosen)
    assert cost <= medoids.best_cost_after_one_swap(distances, weights, chosen) * (1 + 1e-5)


def test_medoids_do_not_depend_on_the_strip_size(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 3))
    points = Points(X, np.ones(200), "euclidean")
    expected = find_medoids(points, X, X[::40] + 0.1, np.random.default_rng(0))
    monkeypatch.setattr("tamis.centers.search._STRIP_VALUES", 20)
    assert_array_equal(find_medoids(points, X, X[::40] + 0.1, np.random.default_rng(0)), expected)
