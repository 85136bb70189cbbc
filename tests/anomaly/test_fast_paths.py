"""The compiled loops and the pruning of the detector, each against a NumPy oracle."""

import numpy as np
import pytest

from tamis.anomaly.arcsinh import compute_arcsinh
from tamis.anomaly.distances import Cutoffs, NeighborDistance
from tamis.anomaly.marginal import MarginalComponent
from tamis.anomaly.neighbors import find_least_quadratic
from tamis.anomaly.tail import TailModel
from tamis.anomaly.tail_table import TailTable
from tamis.anomaly.weights import (
    NEGLIGIBLE_SECONDARY_SCORE,
    weight_primary_scores,
    weight_secondary_scores,
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("column_count", [1, 7, 300])
def test_arcsinh_matches_numpy_in_any_batch(dtype, column_count):
    rng = np.random.default_rng(0)
    shape = 500, column_count
    values = (rng.normal(size=shape) * 10.0 ** rng.integers(-3, 30, shape)).astype(dtype)
    values[3, 0] = np.nan
    origins, knees = rng.normal(size=column_count), rng.lognormal(size=column_count)
    actual = compute_arcsinh(np.asfortranarray(values), origins, knees)
    np.testing.assert_allclose(actual, np.arcsinh((values - origins) / knees), 3e-7, 3e-7)
    np.testing.assert_array_equal(compute_arcsinh(values[1:4], origins, knees), actual[1:4])


def test_a_tail_table_interpolates_and_extrapolates_each_tail():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=900), rng.pareto(3, 5000), rng.poisson(4, 300), np.zeros(20)
    models = [TailModel.fit(sample, float(sample.dtype == int)) for sample in samples]
    table = TailTable.concatenate([model.table for model in models])
    for index, model in enumerate(models):
        values = np.r_[-np.inf, rng.standard_cauchy(500), model.knots, 1e9]
        shifted = values - model.resolution / 2
        expected = np.interp(shifted, model.knots, model.knot_scores)
        is_beyond = shifted > model.knots[-1]
        excesses = np.maximum(shifted[is_beyond] - model.origin, model.tail.threshold)
        expected[is_beyond] = model.score_offset + model.tail.compute_decay(excesses)
        actual = table.score(np.r_[values, np.nan], np.full(len(values) + 1, index))
        np.testing.assert_allclose(actual, np.r_[expected, 0], atol=1e-12)


@pytest.mark.parametrize("column_count", [2, 11])
def test_the_least_quadratic_matches_a_matrix_product(column_count):
    rng = np.random.default_rng(0)
    rows = rng.integers(-9, 9, (101, column_count)).astype("f4")
    axes = rng.integers(-9, 9, (13, 2 * column_count)).astype("f4")
    constants = rng.integers(-99, 99, 13).astype("f4")
    expected = (np.hstack([rows**2, rows]) @ axes.T + constants).argmin(axis=1)
    np.testing.assert_array_equal(find_least_quadratic(rows, axes, constants), expected)


@pytest.mark.parametrize("share", [0.5, 0.98])
def test_cutoffs_change_only_the_distances_within_them(share):
    rng = np.random.default_rng(0)
    centers, labels = rng.normal(0, 3, (40, 6)).astype("f4"), rng.zipf(1.4, 12_000) % 40
    rows = (centers[labels] + rng.standard_t(4, (len(labels), 6)) / 2).astype("f4")
    neighbors = NeighborDistance(rows[:9000], centers)
    labels[::10] = 0  # The bounds hold for any cell.
    expected = neighbors.compute(rows)
    coarse, fine = np.quantile(expected, share, axis=1)
    cutoffs = Cutoffs(labels, coarse, fine * rng.uniform(1, 2, len(rows)))
    actual = neighbors.compute(rows, cutoffs)
    for bounds, exact, cutoff in zip(actual, expected, cutoffs[1:], strict=True):
        assert (bounds >= exact).all()
        assert (bounds > exact).any()
        np.testing.assert_array_equal(np.maximum(bounds, cutoff), np.maximum(exact, cutoff))


@pytest.mark.parametrize("penalty", [0.0, 0.3, 5.0])
def test_a_negligible_secondary_score_is_below_every_primary_score(penalty):
    secondary = weight_secondary_scores(np.array([NEGLIGIBLE_SECONDARY_SCORE + 1]), 1.0)
    assert secondary < weight_primary_scores(np.zeros(1), penalty)


def test_extreme_cells_do_not_depend_on_dtype_or_memory_order():
    values = (1e6 + np.random.default_rng(0).normal(size=(3000, 5))).astype("f4")
    component = MarginalComponent(values)
    expected = sorted(zip(*component.find_extreme_cells(values.astype("f8", "F")), strict=True))
    assert expected
    assert sorted(zip(*component.find_extreme_cells(values), strict=True)) == expected
