"""The conditional component: its calibration, its power, and its parts against naive ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tamis.anomaly.component import DetectorInput
from tamis.anomaly.conditional import ConditionalComponent
from tamis.anomaly.predictors import (
    Bins,
    compute_label_shares,
    compute_standard_ranks,
    select_relations,
)
from tamis.anomaly.residuals import GroupResiduals, compute_normal_scores, convert_to_normal

#: Each takes a generator, and each row's group level and group spread.
CLEAN_COLUMNS = {
    "lognormal": lambda rng, level, spread: level * rng.lognormal(0, 0.2, len(level)),
    "heteroscedastic": lambda rng, level, spread: rng.normal(50 * np.log(level / 10), spread),
    "normal_near_zero": lambda rng, level, spread: rng.normal(level, level / 4),
    "poisson": lambda rng, level, spread: rng.poisson(level / 200),
    "zero_inflated": lambda rng, level, spread: (
        rng.gamma(4, level) * rng.binomial(1, 1 - 9 / level)
    ),
    "student": lambda rng, level, spread: (
        100 + 5 * np.log(level) + 3 * rng.standard_t(3, len(level))
    ),
    "pareto": lambda rng, level, spread: level * (1 + rng.pareto(1.5, len(level))),
}


def create_grouped_rows(name, row_count, group_count, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, group_count, row_count)
    levels, spreads = np.geomspace(10, 10_000, group_count), rng.lognormal(0, 0.7, group_count)
    columns = [CLEAN_COLUMNS[name](rng, levels[groups], spreads[groups]) for _ in range(2)]
    codes = np.column_stack([rng.integers(0, 5, row_count), groups])
    return DetectorInput(np.column_stack(columns).astype(float), codes)


def assert_calibrated(rows):
    """Fit on the first rows, so that most are new to the component."""
    component = ConditionalComponent(rows.take(slice(30_000)))
    assert component.models
    scores = component.score(rows)
    for score in 3, 5:
        assert np.sum(scores > score) <= 2 * rows.row_count * 10.0**-score + 3


@pytest.mark.parametrize("name", CLEAN_COLUMNS)
@pytest.mark.parametrize("group_count", [40, 2000])
def test_clean_groups_respect_the_rate(name, group_count):
    assert_calibrated(create_grouped_rows(name, 200_000, group_count))


@pytest.mark.parametrize("noise", [0, 0.1, 0.5])
def test_clean_power_law_respects_the_rate(noise):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1, 200_000)
    values = np.column_stack([x, x**1.7 * rng.lognormal(0, noise, len(x))])
    assert_calibrated(DetectorInput.create(len(x), values))


@pytest.mark.parametrize(("row_count", "group_count"), [(300, 5), (5000, 40), (20_000, 1000)])
def test_one_percent_of_wrong_magnitudes_is_found(row_count, group_count):
    rows = create_grouped_rows("lognormal", row_count, group_count)
    rows.values[::200, 0] *= 10
    rows.values[100::200, 1] /= 10
    component = pickle.loads(pickle.dumps(ConditionalComponent(rows)))
    is_outlier = component.score(rows) > np.log10(max(1000, row_count))
    assert is_outlier[::100].mean() >= 0.9
    assert is_outlier.sum() - is_outlier[::100].sum() <= 3


def test_score_does_not_depend_on_other_rows():
    rows = create_grouped_rows("lognormal", 2000, 10)
    component = ConditionalComponent(rows)
    singly = [component.score(rows.take(slice(row, row + 1)))[0] for row in range(100)]
    np.testing.assert_allclose(singly, component.score(rows)[:100])


def test_unknown_groups_zeros_and_gaps_are_not_tested():
    component = ConditionalComponent(create_grouped_rows("lognormal", 2000, 10))
    values = np.array([[1e9, 1e9], [0, 0], [np.nan, np.nan]])
    rows = DetectorInput(values, np.array([[0, 11], [0, 9], [0, 9]]))
    assert (component.score(rows) == -np.inf).all()


@pytest.mark.parametrize("row_count", [0, 1, 12, 200, 5000])
def test_independent_columns_have_no_relations(row_count):
    rng = np.random.default_rng(0)
    rows = DetectorInput(rng.normal(size=(row_count, 6)), rng.integers(0, 8, (row_count, 3)))
    assert not ConditionalComponent(rows).models


def test_relations_of_a_wide_table_are_bounded():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 8, (500, 1))
    rows = DetectorInput(groups + rng.normal(size=(500, 3000)), groups)
    assert len(select_relations(rows)) == 32


def test_group_column_replaces_the_best_label():
    rows = create_grouped_rows("lognormal", 2000, 10)
    for group_column, expected in (None, 1), (0, 0):
        relations = select_relations(rows, group_column)
        assert [each.predictor for each in relations if each.is_label] == [expected] * 2


def test_label_share_is_the_adjusted_variance_ratio_of_ranks():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 30, 900)
    values = np.where(rng.random(900) < 0.2, np.nan, rng.poisson(codes / 3))
    frame = pd.DataFrame({"rank": pd.Series(values).rank(), "code": codes}).dropna()
    within = ((frame["rank"] - frame.groupby("code")["rank"].transform("mean")) ** 2).sum()
    expected = 1 - within / (len(frame) - 30) / frame["rank"].var()
    ranks, resolutions = compute_standard_ranks(values[None])
    assert compute_label_shares(ranks, codes)[0] == pytest.approx(expected)
    assert resolutions[0] == 1


@pytest.mark.parametrize("decimals", [0, 8])
@pytest.mark.parametrize("row_count", [10, 40, 5000])
def test_bins_hold_exactly_the_values_between_their_ends(decimals, row_count):
    values = np.random.default_rng(0).lognormal(0, 1, row_count).round(decimals)
    bins = Bins.fit(values)
    codes = bins.compute_codes(values)
    for code, (low, high) in enumerate(zip(*bins, strict=True), 1):
        np.testing.assert_array_equal(codes == code, (values >= low) & (values <= high))


def test_usual_ranges_equal_the_naive_quantiles():
    rng = np.random.default_rng(0)
    sizes = np.array([0, 3, 21, 0, 41, 60, 500])
    groups = [rng.choice([np.nan, 0, *rng.normal(5, 1, 30)], size) for size in sizes]
    model, _ = GroupResiduals.fit(np.concatenate(groups), sizes, 0.001, False)
    for values, usual_range in zip(groups, model.usual_ranges.T, strict=False):
        expected = [np.nan] * 2
        if len(values) > 3:
            expected = [
                np.nanquantile(values, 0.05, method="higher"),
                np.nanquantile(values, 0.95, method="lower"),
            ]
        np.testing.assert_array_equal(usual_range, expected)


@pytest.mark.parametrize("freedom", [2.0, 10.0, 100.0])
def test_approximate_t_tail_is_within_its_asymptotic_error(freedom):
    statistics = np.geomspace(2, 100, 20)
    scores = compute_normal_scores(convert_to_normal(statistics**2, freedom))
    errors = scores + np.log10(stats.t.sf(statistics, freedom))
    # Far out, the probability is too small by the root of log(1 + t^2 / freedom).
    assert (errors < np.log10(1 + np.log1p(statistics**2 / freedom)) / 2).all()
    assert errors.min() > -0.1


def test_constant_group_has_the_common_scale():
    rng = np.random.default_rng(0)
    groups = np.arange(20_000) % 20
    values = 100.0 * (1 + groups) + np.where(groups == 9, 0, rng.normal(0, 5, 20_000)).round()
    values[9:400:20] += 10
    values[409] += 100
    rows = DetectorInput(values[:, None], groups[:, None])
    assert np.flatnonzero(ConditionalComponent(rows).score(rows) > 5).tolist() == [409]
