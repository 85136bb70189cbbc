import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import tamis
from benchmarks import signals
from tamis.timeseries import find_incidents, matching
from tamis.timeseries.period import Window, find_period
from tamis.timeseries.steps import dilate
from tests.naive import series as naive


def generate_noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def generate_wave(n=6000, period=100):
    return np.sin(2 * np.pi * np.arange(n) / period) + 0.1 * generate_noise(n)


def is_covered(found, step):
    return any(each.start <= step <= each.end for each in found.incidents)


@pytest.mark.parametrize("kind", signals.SIZES, ids=lambda kind: kind.__name__)
def test_planted_cycles_come_first(kind):
    group = list(signals.suite(kind, [100, 101]))
    assert np.mean([each.auc(find_incidents(each.values).scores) for each in group]) >= 0.95


def test_labeled_days_of_real_series_come_first():
    group = signals.nab().values()
    assert np.mean([each.auc(find_incidents(each.values).scores) for each in group]) >= 0.82


def test_matching_equals_the_oracle(monkeypatch):
    compiled, calls = matching._match, []

    def match_and_check(windows, starts, reference_set, exclusion_zone, origin, scratch, residuals):
        compiled(windows, starts, reference_set, exclusion_zone, origin, scratch, residuals)
        expected = naive.compute_residuals(
            windows,
            starts,
            reference_set.windows,
            reference_set.reference_starts,
            exclusion_zone,
            reference_set.match_count,
            reference_set.tolerance,
        )
        np.testing.assert_allclose(residuals, expected, atol=1e-6)
        calls.append(len(residuals))

    monkeypatch.setattr(matching, "_match", match_and_check)
    x = generate_wave(2000).astype(np.float32)
    matching.compute_residuals(x, None, matching.WindowSpec("shape", 12, 5), Window(100, 1), 0)
    assert sum(calls) > 100


def test_periods():
    rng = np.random.default_rng(0)
    assert find_period(generate_wave() + np.arange(6000) / 500)[0] == 100
    assert find_period(signals.load(rng, 672, 10).values)[0] == 672
    assert find_period(signals.heartbeats(rng, 128, 300).values)[0] == pytest.approx(128, rel=0.15)
    assert find_period(generate_wave(400_000, 40_000))[0] == pytest.approx(40_000, rel=0.02)
    jumps = generate_noise(4000) - 50 * (np.arange(4000) // 128 == 13)
    assert [
        find_period(x)[0] for x in (generate_noise(5000), generate_noise(5000).cumsum(), jumps)
    ] == [0, 0, 0]


@pytest.mark.parametrize("n", [100, 500, 5000])
def test_clean_noise_has_next_to_no_incidents(n):
    assert sum(len(find_incidents(generate_noise(n, seed)).incidents) for seed in range(20)) <= 2


@pytest.mark.parametrize(
    "x", [np.ones(500), np.arange(500), np.sin(np.arange(3000) / 7), np.arange(900) // 30 % 2]
)
def test_a_signal_without_noise_has_no_incidents(x):
    found = find_incidents(x)
    assert np.isfinite(found.scores).all()
    assert not found.incidents


@pytest.mark.parametrize("at", [0, 700, 2002])
def test_a_spike_in_noise_is_found_where_it_is(at):
    x = generate_noise(2003)
    x[at] = 8
    found = find_incidents(x)
    assert found.scores.argmax() == at
    assert [each.kind for each in found.incidents] == ["spike"]
    assert found.incidents[0].end - found.incidents[0].start < 8


@pytest.mark.parametrize("first", [8, 1e9, 1e300])
@pytest.mark.parametrize("later", [5, 40, 600])
def test_a_spike_soon_after_another_is_found(first, later):
    x = generate_noise(3000)
    x[[1000, 1000 + later]] = first, 8
    found = find_incidents(x)
    assert found.scores[1000 + later] > 1
    assert is_covered(found, 1000)
    assert is_covered(found, 1000 + later)


def test_farther_is_more_anomalous():
    x = generate_noise(3000)
    x[[500, 1500, 2500]] = 10, 1e3, 1e9
    assert (np.diff(find_incidents(x).scores[[500, 1500, 2500]]) > 0).all()


def test_flat_intervals_are_similar_and_a_rare_one_is_anomalous():
    x = generate_wave()
    x[2000:2300] = x[4000:4300] = 0.25
    scores = find_incidents(x).scores
    assert scores[2150] > 1
    assert scores[2150] == pytest.approx(scores[4150], rel=0.05)
    flat = np.zeros(1000, int)
    flat[300] = 1
    assert [each.peak for each in find_incidents(flat).incidents] == [300]


def test_a_change_of_level_is_found_throughout():
    x = generate_noise(8000)
    x[3000:3800] += 3
    found = find_incidents(x)
    ((start, end, *_),) = found.incidents
    assert 2900 < start <= 3000 < 3799 <= end < 3900


def test_an_anomaly_that_recurs_is_found_each_time_and_does_not_affect_its_neighbors():
    x, odd = generate_wave(), [5, 12, 26, 28, 41, 53]
    x.reshape(60, 100)[odd, 20:60] += 1.5
    worst = find_incidents(x).scores.reshape(60, 100).max(axis=1)
    np.testing.assert_array_equal(np.flatnonzero(worst > 1), odd)


def test_what_recurs_periodically_is_part_of_a_longer_cycle():
    x = generate_wave()
    x.reshape(60, 100)[5::11, 20:60] += 1.5
    found = find_incidents(x)
    assert (found.window, found.incidents) == (1100, [])


def test_gaps_are_not_incidents_and_hide_none():
    x = generate_wave()
    x[np.random.default_rng(0).choice(6000, 200)] = np.nan
    x[:30] = x[1000:1730] = x[-5:] = np.nan
    x[3000], x[1800] = np.inf, 3
    found = find_incidents(x)
    assert [each.peak for each in found.incidents] == [1800]
    assert not found.scores[~np.isfinite(x)].any()


@pytest.mark.parametrize(("unit", "offset"), [(1e4, 0), (1e-9, 0), (1, 1.7e9), (-1, 0)])
def test_units_and_offsets_do_not_matter(unit, offset):
    x = generate_wave()
    x[3000:3040] = 0
    np.testing.assert_allclose(
        find_incidents(x * unit + offset).scores, find_incidents(x).scores, 0.02
    )


def test_threads_and_chunks_do_not_matter(monkeypatch):
    x, found = generate_wave(30_000), []
    for threads, chunk in ("1", 1 << 20), ("3", 1000):
        monkeypatch.setenv("TAMIS_THREADS", threads)
        monkeypatch.setattr(matching, "_CHUNK_BINS", chunk)
        found.append(find_incidents(x).scores)
    np.testing.assert_array_equal(*found)


def test_every_short_length_is_scored():
    for n in range(32, 140):
        for window in "auto", 4, n // 4:
            scores = find_incidents(generate_noise(n, n), window).scores
            assert scores.shape == (n,)
            assert np.isfinite(scores).all()


def test_the_estimator_takes_a_frame_of_channels_and_does_not_modify_it():
    frame = pd.DataFrame(
        {"a": generate_wave(), "b": (20 * generate_noise(6000)).astype(int), "c": np.nan}
    )
    frame.loc[2000:2050, "a"], frame.loc[5000, "b"] = 1.5, 300
    frame["b"] = frame.b.astype("Int64").mask(frame.index == 9)
    before = frame.copy()
    model = clone(tamis.SeriesDetector(random_state=0)).fit(frame)
    model = pickle.loads(pickle.dumps(model))
    assert (model.window_, model.threshold_, model.n_features_in_) == (100, 1, 3)
    assert sorted((each.channel, each.peak // 100) for each in model.incidents_) == [
        (0, 20),
        (1, 50),
    ]
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, generate_noise(31), "too short"),
        ({}, [], "too short"),
        ({}, np.full(100, np.nan), "too short"),
        ({}, ["a"] * 50, "real numbers"),
        ({}, np.ones((50, 2, 2)), "time by channel"),
        ({"window": 26}, generate_noise(100), "25 or less"),
        ({"window": 2.5}, generate_noise(100), "whole number"),
        ({"window": "day"}, generate_noise(100), "'auto' or a number"),
        ({"method": "idk"}, generate_noise(100), "'default', 'idk2'"),
        ({"method": "k-idk", "k": 99}, generate_noise(100), "k must be at most"),
    ],
)
def test_bad_input_is_refused(settings, X, message):
    with pytest.raises(tamis.InputError, match=message):
        tamis.SeriesDetector(**settings).fit(X)


@pytest.mark.parametrize("radius", [0, 1, 2, 5, 16, 80])
def test_dilation_equals_the_maximum_of_each_neighborhood(radius):
    values = np.random.default_rng(radius).normal(size=60)
    expected = [values[max(0, i - radius) : i + radius + 1].max() for i in range(60)]
    assert dilate(values, radius).tolist() == expected


def test_level_shift_with_an_overshoot_is_a_shift():
    values = np.random.default_rng(0).normal(size=4000)
    values[3000:] += 20
    values[3001] += 40
    (incident,) = find_incidents(values).incidents
    assert (incident.kind, incident.peak) == ("shift", 3000)
