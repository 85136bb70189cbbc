import numpy as np
import pytest

from tamis.sketches.sensitivity import thin
from tests.naive import distances as naive


@pytest.mark.parametrize("spread", [0, 1, 8])
def test_each_clusters_weight_is_conserved(spread):
    for trial in range(60):
        rng = np.random.default_rng(trial)
        n = rng.integers(1, 2000)
        weights = rng.lognormal(0, spread, n) * (np.arange(n) % 7 != 1)
        labels, distances = rng.geometric(0.6, n).clip(max=7), rng.lognormal(0, spread, n)
        kept, new = thin(weights, labels, distances * (trial % 5 > 0), 64, rng)
        assert len(kept) <= 64 + 8
        assert (np.diff(kept) > 0).all()
        assert (new > 0).all()
        totals = np.bincount(labels, weights, 8)
        np.testing.assert_allclose(np.bincount(labels[kept], new, 8), totals)


def test_costs_under_other_centers_are_right_on_average():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(3, size=(4000, 3)), rng.exponential(size=4000)
    labels, distances = naive.nearest(X, X[:5])
    costs = np.stack([naive.nearest(X, X[at : at + 5])[1] for at in (0, 5, 10)])
    samples = [thin(weights, labels, distances, 400, rng) for _ in range(300)]
    ratios = np.array([costs[:, kept] @ new for kept, new in samples]) / (costs @ weights)
    assert np.abs(ratios.mean(axis=0) - 1).max() < 0.005
    assert ratios.std(axis=0).max() < 0.04


def test_an_extreme_row_is_kept_without_displacing_the_rest():
    rng = np.random.default_rng(0)
    distances = np.append(rng.random(5000), 1e30)
    kept, new = thin(np.ones(5001), np.zeros(5001, int), distances, 200, rng)
    assert (kept[-1], new[-1]) == (5000, pytest.approx(1))
    assert len(kept) > 180
