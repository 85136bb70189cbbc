import numpy as np
import pytest
from scipy import stats

from tamis.anomaly.tail import TailModel, estimate_resolution

DISTRIBUTIONS = {
    "normal": stats.norm(),
    "uniform": stats.uniform(),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(2),
    "student": stats.t(3),
    "cauchy": stats.cauchy(),
    "pareto": stats.pareto(1.5),
    "sparse_counts": stats.poisson(0.05),
    "counts": stats.poisson(20),
    "geometric": stats.geom(0.3),
}


def fit_sample(values):
    ordered = np.sort(values).astype(float)
    return TailModel.fit_sorted(ordered, estimate_resolution(ordered))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("sample_size", [1000, 30_000])
@pytest.mark.parametrize("rate", [1e-2, 1e-3, 1e-5])
def test_the_true_probability_beyond_a_limit_is_within_twice_its_rate(name, sample_size, rate):
    distribution, rng = DISTRIBUTIONS[name], np.random.default_rng(0)
    models = [fit_sample(distribution.rvs(sample_size, random_state=rng)) for _ in range(30)]
    limits = [model.get_limit(-np.log10(rate)) for model in models]
    assert distribution.sf(limits).mean() <= 2 * rate


@pytest.mark.parametrize("share", [0.001, 0.01, 0.02])
@pytest.mark.parametrize("distance", [12, 1e3, 1e12])
def test_outliers_do_not_move_the_limit(share, distance):
    values = np.random.default_rng(0).normal(size=10_000)
    clean_limit = fit_sample(values).get_limit(4)
    values[: int(share * len(values))] += distance
    assert fit_sample(values).get_limit(4) == pytest.approx(clean_limit, rel=0.15)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_scores_rise_with_the_value_and_limits_invert_them(name):
    model = fit_sample(DISTRIBUTIONS[name].rvs(5000, random_state=0))
    scores = np.array([4.0, 6.0, 9.0])
    limits = np.array([model.get_limit(score) for score in scores])
    np.testing.assert_allclose(model.score(limits), scores, rtol=1e-6)
    assert (np.diff(model.score(np.geomspace(limits[0], 1e30, 50))) > 0).all()


@pytest.mark.parametrize("values", [[], [3.0], [3.0] * 50, [0.0, 1e300, -1e300], [np.nan, 1.0]])
def test_degenerate_samples_give_finite_scores(values):
    scores = TailModel.fit(np.array(values)).score(np.array([np.nan, -1e300, 3.0, 1e300]))
    assert np.isfinite(scores).all()
    assert scores[0] == 0


@pytest.mark.parametrize("rate", [1e-3, 1e-4])
def test_heavy_tail_behind_a_light_body_keeps_its_rate(rate):
    def draw_values(count):
        return rng.normal(0, 3, count) + rng.standard_t(3, count)

    rng = np.random.default_rng(0)
    limits = [TailModel.fit(draw_values(65_536)).get_limit(-np.log10(rate)) for _ in range(10)]
    values = draw_values(2_000_000)
    assert np.mean([np.mean(values > limit) for limit in limits]) <= 2 * rate


@pytest.mark.parametrize(("low", "high"), [(6, 7), (8, 12), (10, 1000)])
def test_values_beyond_a_gap_are_no_pareto_tail(low, high):
    rng = np.random.default_rng(0)
    outliers = np.geomspace(low, high, 100)
    assert TailModel.fit(np.r_[rng.normal(size=20_000), outliers]).score(outliers).min() > 5
