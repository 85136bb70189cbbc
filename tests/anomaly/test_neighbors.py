import numpy as np
import pytest

from tamis.anomaly.distances import NeighborDistance
from tamis.anomaly.neighbors import compute_neighbor_distances, find_partial_neighbors, project_rows
from tamis.anomaly.vector_model import reduce_width
from tamis.anomaly.weights import weight_primary_scores, weight_secondary_scores


def create_rows(row_count, column_count, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, column_count)).astype(np.float32)


def compute_naive_distances(row, reference, count, order=2):
    distances = np.sort(np.linalg.norm(reference.astype(float) - row, order, axis=1))
    return distances[int(distances[0] == 0) :][:count]


@pytest.mark.parametrize("column_count", [1, 5, 19])
@pytest.mark.parametrize(("reference_count", "count"), [(2, 1), (11, 10), (64, 3), (131, 10)])
def test_distances_match_the_oracle(column_count, reference_count, count):
    rows = create_rows(150, column_count)
    rows[7] = rows[0]
    expected = [compute_naive_distances(row, rows[:reference_count], count) for row in rows]
    actual = compute_neighbor_distances(rows, rows[:reference_count], count)
    np.testing.assert_allclose(actual.T, expected, atol=1e-5)
    expected = [compute_naive_distances(row, rows[:reference_count], count, 1) for row in rows]
    actual = compute_neighbor_distances(rows, rows[:reference_count], count, is_manhattan=True)
    np.testing.assert_allclose(actual.T, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("axis_count", [1, 4, 7])
def test_projection_matches_the_matrix_product(axis_count):
    rows, axes = create_rows(45, 19), create_rows(axis_count, 19, seed=1)
    np.testing.assert_allclose(project_rows(rows, axes), rows @ axes.T, atol=1e-5)


@pytest.mark.parametrize("count", [1, 4])
def test_partial_neighbors_ignore_missing_columns(count):
    rows, reference = create_rows(30, 4), create_rows(200, 4, seed=1)
    rows[range(30), np.arange(30) % 4] = np.nan
    expected = [np.argsort(np.nansum((reference - row) ** 2, axis=1))[:count] for row in rows]
    actual = find_partial_neighbors(rows, reference, count)
    np.testing.assert_array_equal(np.sort(actual), np.sort(expected))


def test_staged_search_is_exact_for_the_farthest_rows():
    reference, rows = create_rows(10_000, 6), create_rows(2000, 6, seed=1)
    expected = np.array([compute_naive_distances(row, reference, 10).mean() for row in rows])
    actual = NeighborDistance(reference).compute(rows)[1]
    farthest = np.argsort(expected)[-10:]
    np.testing.assert_allclose(actual[farthest], expected[farthest], atol=1e-5)
    assert np.median(actual) == pytest.approx(np.median(expected), rel=0.05)


def test_reduced_width_keeps_distances():
    rows = np.abs(create_rows(20, 5000))
    before, after = (
        np.linalg.norm(each[1:] - each[0], axis=1) for each in (rows, reduce_width(rows))
    )
    np.testing.assert_allclose(after, before, rtol=0.1)


@pytest.mark.parametrize("rate", [0.3, 0.01, 1e-3, 1e-6])
def test_shares_of_the_tests_sum_to_the_rate(rate):
    scores = np.linspace(0, 8, 80_001)
    primary = weight_primary_scores(scores, -np.log10(0.6))
    secondary = weight_secondary_scores(scores, -np.log10(0.4))
    limits = [np.interp(-np.log10(rate), each, scores) for each in (primary, secondary)]
    assert sum(10**-limit for limit in limits) == pytest.approx(rate, rel=1e-3)
