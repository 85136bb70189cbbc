"""The tail approximations and compiled loops, against SciPy and explicit permutations."""

import numpy as np
import pytest
from scipy import stats

from tamis.drift.mean_maps import _count_assigned_rows, _draw_assignments, compare_mean_maps
from tamis.drift.ranks import compare_ranks
from tamis.drift.relations import _compute_residuals, _compute_squared_scores
from tamis.drift.significance import (
    compare_histograms,
    compute_fisher_p_values,
    compute_mean_p_value,
)


@pytest.mark.parametrize("sizes", [(5, 5), (40, 900), (10**7, 3 * 10**6)])
def test_fisher_p_values_match_the_hypergeometric_law(sizes):
    rng = np.random.default_rng(0)
    shares = rng.random(50) ** 4
    counts = np.array([rng.binomial(size, shares) for size in sizes])
    law = stats.hypergeom(sum(sizes), counts.sum(axis=0), sizes[0])
    is_low = counts[0] * sizes[1] <= counts[1] * sizes[0]
    tails = np.where(is_low, law.cdf(counts[0] - 1), law.sf(counts[0])) + law.pmf(counts[0]) / 2
    np.testing.assert_allclose(
        compute_fisher_p_values(counts, sizes), np.minimum(1, 2 * tails), 1e-5
    )


@pytest.mark.parametrize("split", [10, 100])
def test_the_saddlepoint_tail_matches_permutations_of_skewed_scores(split):
    rng = np.random.default_rng(1)
    permutations = rng.permuted(np.tile(rng.normal(size=200) ** 2, (40_000, 1)), axis=1)
    scores = permutations[np.argsort(permutations[:, :split].sum(axis=1))[-80]]
    assert compute_mean_p_value(scores, split) == pytest.approx(2 * 80 / 40_000, rel=0.4)


def test_histogram_p_value_matches_scipy():
    counts = np.array([[50, 30, 20, 70], [30, 45, 35, 60]])
    expected = stats.chi2_contingency(counts, lambda_="cressie-read").pvalue
    assert compare_histograms(counts, (170, 170)).p_value == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("split", [8, 150])
@pytest.mark.parametrize("law", ["cauchy", "poisson", "rare"])
def test_rank_tests_keep_the_significance_level(law, split):
    rng = np.random.default_rng(2)
    samples = {
        "cauchy": rng.standard_cauchy((400, 300)),
        "poisson": rng.poisson(1, (400, 300)),
        "rare": rng.random((400, 300)) < 0.02,
    }[law].astype(float)
    results = [compare_ranks(values, split)[:4] for values in samples]
    assert np.mean([any(each.is_significant for each in result) for result in results]) <= 0.06


def test_effect_sizes_are_in_standard_deviations():
    first, second = np.random.default_rng(3).normal(size=(2, 30_000))
    result = compare_ranks(np.append(first, second + 0.3), len(first))
    assert result.level.effect_size == pytest.approx(0.3, abs=0.025)


def test_residuals_and_product_scores_match_direct_computation():
    rng = np.random.default_rng(4)
    features = (rng.normal(size=(4, 4)) @ rng.normal(size=(4, 500))).astype(np.float32)
    covariances = np.cov(features)
    residuals = _compute_residuals(features, np.array([0, 1, 1, 2]), covariances)
    others = np.ix_([0, 3], [0, 3])
    slopes = np.linalg.solve(covariances[others] + 0.018 * np.eye(2), covariances[[0, 3], 1])
    np.testing.assert_allclose(residuals[1], features[1] - slopes @ features[[0, 3]], atol=1e-4)
    products = features[0] * features[2].astype(float)
    difference = products[:100].mean() - products[100:].mean()
    expected = difference**2 / (products.var(ddof=1) * (1 / 100 + 1 / 400))
    assert _compute_squared_scores(features, features, 100)[0, 2] == pytest.approx(expected, 1e-3)


def test_assignments_are_uniform_and_counted_by_cell():
    rng = np.random.default_rng(5)
    assignments = _draw_assignments((30, 70), rng.integers(0, 2**32, 4000, np.uint32))
    assert (assignments.sum(axis=0) == 30).all()
    assert assignments[:30, 0].all()
    np.testing.assert_allclose(assignments.mean(axis=1), 0.3, atol=0.03)
    cells = rng.integers(0, 5, 100).astype(np.int16)
    expected = [assignments[cells == cell].sum(axis=0) for cell in range(5)]
    np.testing.assert_array_equal(_count_assigned_rows(cells, assignments, 5), expected)


def test_mean_maps_are_calibrated_and_find_a_three_way_interaction():
    rng = np.random.default_rng(6)
    results = [compare_mean_maps(rng.normal(size=(120, 3)), 40, rng)[0] for _ in range(200)]
    assert np.mean([evidence.is_significant for evidence in results]) <= 0.07
    X = rng.normal(size=(1000, 3))
    X[500:, 2] = np.abs(X[500:, 2]) * np.sign(X[500:, 0] * X[500:, 1])
    assert compare_mean_maps(X, 500, rng)[0].p_value < 1e-4
