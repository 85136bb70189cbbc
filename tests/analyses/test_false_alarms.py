import numpy as np
import pandas as pd
import pytest

import tamis


def draw_mixture(rng, row_count):
    centers, scales = rng.normal(0, 8, (6, 4)), np.geomspace(0.3, 2, 6)
    labels = rng.choice(6, row_count, p=[0.4, 0.25, 0.15, 0.1, 0.05, 0.05])
    return centers[labels] + scales[labels, None] * rng.normal(size=(row_count, 4))


def draw_orders(rng, row_count):
    shop = rng.integers(0, 12, row_count)
    columns = {
        "shop": np.array([*"ABCDEFGHIJKL"])[shop],
        "product": [f"item {index}" for index in rng.zipf(1.6, row_count)],
        "is_gift": rng.random(row_count) < 0.1,
        "quantity": 1 + rng.poisson(0.7, row_count),
        "price": rng.lognormal(2 + shop / 5, 0.7).round(2),
        "discount": rng.choice([0, 0.05, 0.1, 0.25], row_count, p=[0.7, 0.15, 0.1, 0.05]),
    }
    return pd.DataFrame(columns)


CLEAN_TABLES = {
    "normal": lambda rng, n: rng.normal(size=(n, 8)),
    "one_column": lambda rng, n: rng.gamma(2, size=(n, 1)),
    "correlated": lambda rng, n: rng.normal(size=(n, 6)) @ rng.normal(size=(6, 6)),
    "uniform": lambda rng, n: rng.random((n, 3)),
    "student": lambda rng, n: rng.standard_t(3, (n, 5)),
    "lognormal": lambda rng, n: rng.lognormal(0, 2, (n, 3)),
    "zipf": lambda rng, n: rng.zipf(2, (n, 3)),
    "sparse_counts": lambda rng, n: rng.poisson(0.05, (n, 10)),
    "ratings": lambda rng, n: rng.binomial(4, 0.7, (n, 6)),
    "zero_inflated": lambda rng, n: rng.exponential(size=(n, 4)) * (rng.random((n, 4)) < 0.3),
    "mixture": draw_mixture,
    "orders": draw_orders,
}


@pytest.mark.parametrize("name", CLEAN_TABLES)
@pytest.mark.parametrize("row_count", [1000, 20_000, 200_000])
def test_false_alarms_stay_within_twice_the_rate(name, row_count, tmp_path):
    frame = pd.DataFrame(CLEAN_TABLES[name](np.random.default_rng(1), row_count)).add_prefix("x_")
    result = tamis.outliers(frame, scores=tmp_path / "scores.parquet")
    assert result.n_odd <= 5
    scores = pd.read_parquet(tmp_path / "scores.parquet", columns=["tamis_score"]).tamis_score
    for rate in 1e-2, 1e-3, 1e-4, 1e-5:
        assert np.sum(scores > -np.log10(rate)) <= 2 * rate * row_count + 3


@pytest.mark.parametrize("rate", [1e-2, 1e-5])
def test_the_rate_sets_the_threshold(rate):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    assert tamis.outliers(X, false_alarm_rate=rate).level == pytest.approx(-np.log10(rate))
    assert tamis.OutlierDetector(rate).fit(X).offset_ == pytest.approx(np.log10(rate))
    assert tamis.outliers(X).level == -tamis.OutlierDetector().fit(X).offset_ == np.log10(5000)


def test_the_estimator_and_the_function_give_the_same_scores():
    X = draw_mixture(np.random.default_rng(0), 3000)
    result = tamis.outliers(X, 50, each=True, random_state=3)
    scores = -tamis.OutlierDetector(random_state=3).fit(X).score_samples(X)
    np.testing.assert_allclose(result.scores, scores[result.indices], rtol=1e-4)


def test_faults_in_many_columns_do_not_mask_each_other():
    values = np.random.default_rng(0).normal(50, 1, (1500, 20))
    for column in range(20):
        values[50 * column : 50 * column + 5, column] += 30
    assert 100 <= tamis.outliers(pd.DataFrame(values).add_prefix("s")).n_odd <= 105


@pytest.mark.parametrize("seed", range(5))
def test_the_range_in_a_reason_can_be_recomputed(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.gamma(rng.uniform(1, 9), 50, (rng.integers(300, 3000), 3)).round())
    frame = frame.add_prefix("x")
    frame.loc[:19, "x0"], frame.loc[25, "x1"], frame.loc[26, "x2"] = -999, 90_000, -7000
    reasons = tamis.outliers(frame).to_pandas().set_index("tamis_row").tamis_reason
    for name, value in ("x0", -999), ("x1", 90_000), ("x2", -7000):
        column = frame[name][frame[name] != -999]
        low, high = column.quantile(0.01, "higher"), column.quantile(0.99, "lower")
        (reason,) = reasons[reasons.str.startswith(f"{name} {value} ")]
        assert f"usually {low:.0f} to {high:.0f})" in reason
