import numpy as np
import pytest

from tamis.timeseries.counters import convert_counters

STEPS = np.arange(3000)


def create_channels(seed):
    rng = np.random.default_rng(seed)
    stalled = np.where((STEPS > 1000) & (STEPS < 1100), 0, 100)
    counters = {
        "poisson": rng.poisson(100, 3000).cumsum(),
        "short": rng.poisson(100, 100).cumsum(),
        "sparse": rng.poisson(0.1, 3000).cumsum(),
        "seasonal": rng.poisson(1e6 + 8e5 * np.sin(STEPS * np.pi / 12)).cumsum(),
        "stalled": stalled.cumsum(),
        "wrapping": rng.poisson(100, 3000).cumsum() % 2**16,
        "meter": (1 + 0.5 * np.sin(STEPS / 15) + rng.normal(0, 0.02, 3000)).cumsum().round(2),
        "fractional": rng.normal(10, 0.3, 3000).cumsum(),
        "daily": rng.gamma(2, size=(125, 24)).cumsum(axis=1).ravel(),
    }
    others = {
        "line": 0.1 * STEPS,
        "exponential": np.exp(STEPS / 500),
        "sigmoid": 1 + np.tanh(STEPS / 700 - 2),
        "rounded": (20 + STEPS / 970).round(2),
        "rounded curve": np.sqrt(STEPS + 500).round(2),
        "noisy line": 5 + STEPS + rng.normal(0, 0.1, 3000),
        "line with a spike": STEPS + 50.0 * (STEPS == 700),
        "bent line": np.interp(STEPS, [0, 1400, 3000], [20, 31.7, 78.3]).round(3),
        "steps": STEPS // 300,
        "uneven steps": (rng.random(3000) < 0.005).cumsum(),
        "sawtooth": STEPS % 100,
        "walk": 500 + rng.normal(size=3000).cumsum(),
        "constant": np.ones(3000),
        "empty": np.full(3000, np.nan),
    }
    return counters, others


@pytest.mark.parametrize("seed", range(5))
def test_counters_are_told_from_trends_and_steps(seed):
    counters, others = create_channels(seed)
    found = [n for n, x in (counters | others).items() if convert_counters(x[:, None]).counters]
    assert found == list(counters)


def test_the_rate_runs_through_resets_and_gaps():
    increments = np.random.default_rng(0).poisson(100, 600).astype(float)
    readings = np.r_[increments[:400].cumsum(), increments[400:].cumsum()]
    readings[100:103] = np.nan
    expected = increments.copy()
    expected[0], expected[400] = increments[1], (increments[399] + increments[401]) / 2
    expected[100:103], expected[103] = np.nan, increments[100:104].mean()
    converted = convert_counters(np.column_stack([increments, readings]))
    assert converted.counters == (1,)
    np.testing.assert_allclose(converted.values, np.column_stack([increments, expected]))


def test_the_rate_allows_for_uneven_times():
    rng = np.random.default_rng(0)
    intervals, rates = rng.uniform(0.3, 1.7, 500), rng.normal(100, 1, 500)
    converted = convert_counters((intervals * rates).cumsum()[:, None], intervals.cumsum())
    np.testing.assert_allclose(converted.values[1:, 0], rates[1:])
