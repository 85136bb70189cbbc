import numpy as np
import pytest

from tamis.features.columns.scaling import ColumnScales

RNG, N = np.random.default_rng(0), 20_000
ORDINARY = {
    "normal": RNG.normal(5, 3, N),
    "skewed": RNG.exponential(2, N),
    "rare flag": (RNG.random(N) < 0.001).astype(float),
    "mostly zero": RNG.exponential(100, N) * (RNG.random(N) < 0.01),
    "mostly zero, one tiny value": np.r_[1e-9, np.zeros(N), np.ones(100)],
    "timestamps": 1.7e9 + RNG.integers(0, 10, N),
    "two far groups": np.r_[RNG.normal(size=N), RNG.normal(1e4, 1, N // 10)],
    "two values": np.array([1.0, 2.0]),
}


def fit_scales(values, method="auto"):
    values = np.array([values], float)
    return ColumnScales.fit(values, np.nanmin(values, 1), np.nanmax(values, 1), method)


def compute_scores(scales, values):
    out = np.empty((len(values), 1), np.float32)
    scales.transform(np.array([values], float), out, np.zeros(len(values), bool))
    return out[:, 0]


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_columns_get_plain_standard_scores(name):
    values = ORDINARY[name]
    expected = (values - values.mean()) / values.std()
    np.testing.assert_allclose(compute_scores(fit_scales(values), values), expected, atol=1e-5)


@pytest.mark.parametrize("extremes", [[1e9], [-1e9], [1e308, -1e308], [1e3, 1e9, -1e20]])
@pytest.mark.parametrize("name", ["normal", "rare flag"])
def test_extreme_values_do_not_change_the_scale(name, extremes):
    clean = ORDINARY[name]
    scales = fit_scales([*clean, *extremes, np.nan])
    np.testing.assert_allclose(
        compute_scores(scales, clean), compute_scores(fit_scales(clean), clean), atol=1e-5
    )
    farthest, actual = (
        np.abs(compute_scores(scales, clean)).max(),
        np.abs(compute_scores(scales, extremes)),
    )
    assert np.all((farthest < actual) & (actual < farthest + 6))


def test_a_heavy_tail_does_not_compress_the_bulk():
    values = RNG.lognormal(0, 2.5, N)
    actual = compute_scores(scales := fit_scales(values), values)
    assert actual.max() < 10
    assert np.subtract(*np.quantile(actual, [0.75, 0.25])) > 0.5
    np.testing.assert_allclose(scales.invert(actual[:, None])[0], values, rtol=1e-4, atol=1e-5)
    plain = (values - values.mean()) / values.std()
    np.testing.assert_allclose(
        compute_scores(fit_scales(values, "standard"), values), plain, atol=1e-4
    )


@pytest.mark.parametrize("unit", [1e-200, 1e4, 1e200])
def test_scores_are_scale_invariant(unit):
    values = np.append(RNG.lognormal(0, 2, N), 1e12)
    actual = compute_scores(fit_scales(values * unit), values * unit)
    np.testing.assert_allclose(actual, compute_scores(fit_scales(values), values), atol=1e-5)


@pytest.mark.parametrize("values", [[3.0] * 5, [0.3, 0.1 + 0.2], [np.nan, 1]])
def test_constant_columns_score_zero(values):
    assert not compute_scores(fit_scales(values), values).any()


def fit_column_naively(values, method):
    median = np.sort(values)[len(values) // 2]
    offsets = values - median
    magnitudes = np.sort(np.abs(offsets[offsets != 0]))
    count = len(magnitudes)
    for index in range(count - int(min(max(3, 0.02 * count), count / 3)), count):
        if method == "auto" and magnitudes[index] >= 16 * magnitudes[index - 1]:
            magnitudes = magnitudes[:index]
            break
    offsets = offsets[np.abs(offsets) <= magnitudes[-1]]
    limit = magnitudes[-1] + 5 * offsets.std() if method == "auto" else 1e30 * offsets.std()
    tail, knee = magnitudes[len(magnitudes) - len(magnitudes) // 100 :], 0
    if method == "auto" and np.sum(tail**2) > np.sum(magnitudes**2) / 2:
        knee = 2 * np.median(magnitudes)
        offsets = np.arcsinh(offsets / knee)
    return median, limit, knee, offsets.mean(), offsets.std()


@pytest.mark.parametrize("method", ["auto", "standard"])
@pytest.mark.parametrize("row_count", [2, 3, 7, 100, 1001, 5000])
def test_the_compiled_fit_equals_the_naive_one(row_count, method):
    rng = np.random.default_rng(row_count)
    for _ in range(20):
        values = rng.standard_t(rng.choice([0.5, 1, 2, 30]), row_count)
        values[: rng.integers(4)] *= 1e5
        actual = np.ravel(fit_scales([np.nan, *values], method))
        np.testing.assert_allclose(actual, fit_column_naively(values, method), rtol=1e-9)


def test_scores_are_finite_far_outside_the_sample():
    scales = ColumnScales.fit(np.zeros((1, 10)), np.zeros(1), np.ones(1))
    assert np.isfinite(compute_scores(scales, [1e308, -1e308])).all()
    assert np.isfinite(compute_scores(fit_scales([0, 5e-324]), [0, 5e-324, 1])).all()
