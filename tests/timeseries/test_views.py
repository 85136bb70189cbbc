"""The residual views, level shifts, stuck values and relations of the default detector."""

import numpy as np
import pandas as pd
import pytest

import tamis
from benchmarks import signals
from benchmarks.data import data_path
from tamis.timeseries import find_incidents, medians
from tamis.timeseries.steps import compute_quantiles


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_intervals(found):
    return [(each.kind, each.start, each.end) for each in found.incidents]


def generate_days(rng, day_count=40, period=96):
    steps = np.arange(day_count * period)
    return 3 - 2 * np.cos(2 * np.pi * steps / period) + rng.normal(0, 0.1, len(steps))


@pytest.mark.parametrize("radius", [1, 13, 121])
def test_rolling_median_equals_the_oracle(rng, monkeypatch, radius):
    monkeypatch.setattr(medians, "_CHUNK_STEPS", 100)
    x = rng.normal(size=700).round(1).astype(np.float32)
    expected = [np.median(x[i - radius : i + radius + 1]) for i in range(radius, 700 - radius)]
    actual = medians.compute_rolling_median(x, radius)
    np.testing.assert_array_equal(actual[radius:-radius], expected)


@pytest.mark.parametrize("step_count", [28, 31, 300])
def test_seasonal_median_equals_the_oracle(rng, step_count):
    x, expected = rng.normal(size=step_count).round(1).astype(np.float32), []
    width = min(15, step_count // 7)
    for step in range(step_count):
        column = x[step % 7 :: 7]
        first = np.clip(step // 7 - width // 2, 0, len(column) - width)
        expected.append(np.median(column[first : first + width]))
    np.testing.assert_allclose(medians.compute_seasonal_median(x, 7), expected, atol=1e-6)


@pytest.mark.parametrize("size", [1, 2, 101])
def test_quantiles_equal_numpy(rng, size):
    x, shares = rng.normal(size=size), (0, 0.02, 0.5, 1)
    np.testing.assert_allclose(compute_quantiles(x.copy(), shares), np.quantile(x, shares))


def test_a_long_period_does_not_hide_a_spike(rng):
    x = generate_days(rng, 8, 5000)
    x[21_000] += 1.5
    assert [each[1:] for each in get_intervals(find_incidents(x))] == [(21_000, 21_000)]


def test_a_usual_value_at_an_unusual_hour_is_found(rng):
    x = generate_days(rng)
    x[1928:1932] = 5
    assert [each[1:] for each in get_intervals(find_incidents(x))] == [(1928, 1931)]


def test_a_nightly_job_is_normal_but_not_at_noon(rng):
    x = rng.normal(size=1440 * 12)
    x[120::1440] += 30
    x[1440 * 5 + 720] += 30
    found = find_incidents(x, seasons=(1440, 10_080))
    assert [each.peak for each in found.incidents] == [1440 * 5 + 720]


@pytest.mark.parametrize(("step_count", "start"), [(300, 200), (6000, 3000), (6000, 5300)])
@pytest.mark.parametrize("size", [-10, 1000])
def test_a_lasting_shift_is_one_step_and_hides_no_spike(rng, step_count, start, size):
    x = rng.normal(size=step_count)
    x[start:] += size
    x[-50] += 15
    expected = [("shift", start, start), ("spike", step_count - 50, step_count - 50)]
    assert sorted(get_intervals(find_incidents(x))) == expected


def test_a_shift_under_a_daily_cycle_is_explained(rng):
    x = generate_days(rng)
    x[2000:] += 3
    (row,) = tamis.series(x).to_pandas().itertuples()
    assert (row.start, row.end) == (2000, 2000)
    assert row.tamis_reason.startswith("level shift from about")


def test_a_stuck_value_is_found_and_nightly_zeros_are_not(rng):
    x = rng.normal(50, 1, 6000).round(2)
    x[3000:3060] = 50.1
    assert get_intervals(find_incidents(x)) == [("stuck", 3000, 3059)]
    assert not find_incidents(np.maximum(generate_days(rng) - 3, 0)).incidents


def test_a_broken_relation_names_its_channel(rng):
    X = rng.normal(size=(4000, 1)) + rng.normal(0, 0.1, (4000, 4))
    assert not find_incidents(X).incidents
    X[2000:2040, 2] = rng.normal(size=40)
    (incident,) = find_incidents(X).incidents
    assert (incident.kind, incident.channel) == ("relation", 2)
    assert 1995 <= incident.start <= 2003 < 2036 <= incident.end <= 2045


def test_one_faulty_channel_among_many_is_found(rng):
    X = rng.normal(size=(400, 40))
    X[250:255, 17] += 15
    assert [(each.channel, each.start, each.end) for each in find_incidents(X).incidents] == [
        (17, 250, 254)
    ]


@pytest.mark.parametrize("name", signals.CLEAN_NOISE)
def test_clean_series_have_less_than_one_incident_on_average(name):
    group = [signals.CLEAN_NOISE[name](np.random.default_rng(seed), 3000) for seed in range(12)]
    assert sum(len(find_incidents(x).incidents) for x in group) < len(group)


def test_recurring_large_spikes_of_a_real_series_are_anomalous():
    x = pd.read_csv(data_path("nab/exchange-4_cpm_results.csv")).value.to_numpy()
    assert find_incidents(x).scores[x > 7].min() > 1


def test_average_precision_on_the_service_metrics_of_the_design():
    group = [each for i, each in enumerate(signals.load_labeled("kpi")) if i % 3 != 2]
    precisions = [each.compute_precision(find_incidents(each.values).scores) for each in group]
    assert np.mean(precisions) >= 0.63
