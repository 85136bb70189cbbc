import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tamis.compute import METRICS, compute_distances, find_nearest, sum_by_nearest
from tests.naive import distances as naive

pytestmark = pytest.mark.parametrize("metric", METRICS)

FORMS = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "offset": lambda X: X + 1.7e9,
    "tiny": lambda X: X * 1e-30,
    "huge": lambda X: X * 1e30,
    "tiny-float32": lambda X: (X * 1e-30).astype(np.float32),
    "huge-float32": lambda X: (X * 1e30).astype(np.float32),
    "mixed-columns": lambda X: X * np.logspace(-30, 30, X.shape[1]),
    "mixed-rows": lambda X: X * np.logspace(-30, 30, len(X))[:, None],
    "zero-rows": lambda X: X * (np.arange(len(X)) % 3 > 0)[:, None],
}
SHAPES = [(1, 1, 1), (31, 3, 7), (33, 5, 8), (100, 70, 9), (257, 4, 33)]


def create_samples(form):
    rng = np.random.default_rng(0)
    return [[FORMS[form](rng.normal(size=(m, d))) for m in (n, k)] for n, k, d in SHAPES]


def assert_close(found, expected, metric):
    assert_allclose(found, expected, rtol=1e-12, atol=1e-14 if metric == "cosine" else 0)


@pytest.mark.parametrize("form", FORMS)
def test_pairwise_and_nearest_match_the_definition(metric, form):
    for X, centers in create_samples(form):
        expected = naive.pairwise(X, centers, metric)
        assert_close(compute_distances(centers, X, metric).T, expected, metric)
        labels, distances = find_nearest(X, centers, metric)
        assert_close(distances, expected.min(axis=1), metric)
        assert_close(expected[np.arange(len(X)), labels], distances, metric)


@pytest.mark.parametrize("form", ["plain", "float32", "offset", "tiny", "huge"])
def test_float32_pairwise_is_close_at_any_offset_and_size(metric, form):
    for X, centers in create_samples(form)[1:]:
        expected = naive.pairwise(centers, X, metric)
        factor = 1.0 if metric == "cosine" else 1 / expected.mean()
        found = compute_distances(centers, X, metric, np.float32, factor)
        assert found.dtype == np.float32
        assert_allclose(found, expected * factor, rtol=1e-5, atol=1e-6)


def test_ties_go_to_the_lowest_index(metric):
    rng = np.random.default_rng(1)
    if metric == "cosine":  # only copies tie exactly
        X, centers = rng.normal(size=(500, 3)), np.tile(rng.normal(size=(9, 3)), (3, 1))
    else:
        X, centers = (rng.integers(7, size=(n, 3)) + 1.7e9 for n in (500, 40))
    assert_array_equal(find_nearest(X, centers, metric)[0], naive.nearest(X, centers, metric)[0])


def test_ties_within_float32_rounding_are_resolved_exactly(metric):
    rng = np.random.default_rng(2)
    centers = np.repeat(rng.normal(size=(5, 9)), 4, axis=0) + 1e-8 * rng.normal(size=(20, 9))
    X = rng.normal(size=(500, 9))
    assert_array_equal(find_nearest(X, centers, metric)[0], naive.nearest(X, centers, metric)[0])


def test_a_row_is_at_zero_from_itself(metric):
    X = np.random.default_rng(3).normal(size=(70, 11))
    assert not compute_distances(X, X, metric).diagonal().any()
    assert_array_equal(find_nearest(X, X, metric), [np.arange(70), np.zeros(70)])


def test_no_rows_give_no_distances(metric):
    none, some = np.empty((0, 3)), np.ones((2, 3))
    assert compute_distances(none, some, metric).shape == (0, 2)
    assert len(find_nearest(none, some, metric)[0]) == 0


@pytest.mark.parametrize("weighted", [False, True])
def test_sum_by_nearest_over_many_chunks_and_threads(metric, weighted, monkeypatch):
    monkeypatch.setattr("tamis.compute.threads._MAX_PARTIAL_SUM_VALUES", 1)
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1)
    monkeypatch.setenv("TAMIS_THREADS", "3")
    rng = np.random.default_rng(4)
    X, centers = rng.normal(size=(1000, 5)), np.tile(rng.normal(size=(4, 5)), (2, 1))
    weights = rng.random(1000) if weighted else np.ones(1000)
    found = sum_by_nearest(X, centers, metric, weights if weighted else None)
    assert_allclose(found, naive.sum_by_nearest(X, centers, metric, weights), rtol=1e-10)
    assert_close(compute_distances(centers, X, metric), naive.pairwise(centers, X, metric), metric)


def test_ceilings_limit_each_column(metric, monkeypatch):
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1)
    rng = np.random.default_rng(5)
    X, Y, ceilings = rng.normal(size=(3, 4)), rng.normal(size=(300, 4)), 3 * rng.random(300)
    expected = np.minimum(naive.pairwise(X, Y, metric), ceilings)
    assert_close(compute_distances(X, Y, metric, ceilings=ceilings), expected, metric)
