"""The causal detector: what it finds, what it leaves alone, and that batching changes nothing."""

import numpy as np
import pytest

from tamis.errors import InputError
from tamis.serialization import StateError, StateReader
from tamis.timeseries.online import OnlineDetector
from tamis.timeseries.online.relations import create_relation_type, update_relations
from tamis.timeseries.online.views import CENTER, SCALE, STATISTIC, VALUE, VIEWS, update_views

MIDNIGHT = 1_767_225_600.0


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_events(values, interval=60, keys=None, times=None):
    values = np.asarray(values, float).reshape(len(values), -1)
    keys = np.zeros(len(values), int) if keys is None else keys
    times = MIDNIGHT + interval * np.arange(len(values)) if times is None else times
    return OnlineDetector(values.shape[1], True, 100_000, 1e-5).update(keys, times, values)


def get_alerts(*args, **kwargs):
    events = get_events(*args, **kwargs)
    return [(event.position, event.kind) for event in events if not event.is_resolved]


def create_long_format(values):
    steps, keys = np.nonzero(~np.isnan(values))
    return {"values": values[steps, keys], "keys": keys, "times": MIDNIGHT + 60 * steps}


def test_level_and_scale_equal_weighted_means(rng):
    values, views, out = rng.uniform(0, 1, 500), np.zeros(1, VIEWS)[0], np.zeros((3, 5))
    for value in values:
        update_views(views, value, 0.0, 0.0, out)
    levels = [np.average(values[:n], weights=np.arange(1, n + 1)) for n in range(1, 500)]
    variance = np.average((values[1:-1] - levels[:-1]) ** 2, weights=np.arange(2, 500))
    assert out[CENTER, VALUE] == pytest.approx(levels[-1])
    assert out[SCALE, VALUE] == pytest.approx(variance**0.5, rel=1e-4)
    assert out[STATISTIC, VALUE] == pytest.approx(values[-1] - levels[-1])


def test_relation_weights_equal_least_squares(rng):
    rows = rng.normal(size=(48, 4)) + 5
    rows[:, 2] += 3 * rows[:, 0] - 2 * rows[:, 1]
    relation = np.zeros(1, create_relation_type(4))[0]
    for row in rows:
        update_relations(relation, row, np.zeros(4), np.zeros(4), np.zeros((3, 4)))
    centered = rows - rows.mean(axis=0)
    expected = np.linalg.lstsq(centered[:, [0, 1, 3]], centered[:, 2])[0]
    np.testing.assert_allclose(relation["weights"][2], np.insert(-expected, 2, 1), atol=1e-3)
    assert not relation["weights"][3].any()


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-9), (0, 1e12)])
@pytest.mark.parametrize("shift", [10, 1000])
def test_sensitivity_returns_after_a_level_shift(rng, offset, unit, shift):
    values = rng.normal(size=5000)
    values[3000:] += shift
    values[3400] += 12
    events = get_events(offset + unit * values)
    assert [(event.position, event.kind) for event in events[::2]] == [
        (3000, "spike"),
        (3400, "spike"),
    ]
    assert [(event.kind, event.is_resolved) for event in events[1::2]] == [
        ("level", True),
        ("spike", True),
    ]
    assert [event.incident_id for event in events] == [1, 1, 2, 2]


def test_expected_range_holds_normal_values_and_not_the_outlier(rng):
    values = rng.normal(50, 1, 2000)
    values[-1] = 70
    (event,) = get_events(values)
    assert event.value == 70
    assert 42 < event.expected_low < values.min()
    assert values[:-1].max() < event.expected_high < 58


def test_repeated_spikes_do_not_raise_the_threshold(rng):
    values = rng.normal(size=20_000)
    values[1000::377] += 12
    assert [position for position, _ in get_alerts(values)] == list(range(1000, 20_000, 377))


@pytest.mark.parametrize("glitch_index", [0, 1, 10, 100, 500])
def test_glitch_does_not_harm_later_steps(rng, glitch_index):
    values = rng.normal(size=3000)
    values[glitch_index], values[2500] = 1e9, 15
    assert [position for position, _ in get_alerts(values) if position > 500] == [2500]


def test_nightly_job_stops_alerting_until_it_grows(rng):
    values = rng.normal(size=14_400)
    values[np.arange(14_400) % 1440 // 5 == 100] += 30
    values[8 * 1440 + 502] += 200
    values[9 * 1440 + 900] += 30
    assert [position for position, _ in get_alerts(values)] == [500, 1940, 12_022, 13_860]


def test_weekly_season_is_learned(rng):
    hours = np.arange(24 * 7 * 12)
    is_working = (hours // 24 % 7 < 5) & (np.abs(hours % 24 - 13) < 5)
    values = 20 + 80 * is_working + rng.normal(0, 2, len(hours))
    saturday = 24 * (7 * 11 + 5) + 12
    values[saturday : saturday + 3] = 100
    alerts = [alert for alert in get_alerts(values, 3600) if alert[0] > 2 * 7 * 24]
    assert alerts == [(saturday, "season")]


def test_yearly_season_is_learned(rng):
    values = 10 - 12 * np.cos(np.arange(365 * 5) * 2 * np.pi / 365.25) + rng.normal(0, 0.5, 365 * 5)
    values[1400:1460] += np.linspace(0, 12, 60)
    (position, _), *_ = get_alerts(values, 86_400)
    assert 1400 < position < 1440


def test_noise_grows_with_the_seasonal_level(rng):
    level = 100 - 90 * np.cos(np.arange(4000) * 2 * np.pi / 48)
    values = level * rng.normal(1, 0.1, 4000)
    values[48 * 70] += 40  # about twice the noise at noon
    assert [position for position, _ in get_alerts(values, 1800)] == [48 * 70]


def test_counter_is_scored_by_its_rate_through_resets_and_gaps(rng):
    increases = rng.poisson(100, 6000)
    increases[4500] *= 3
    values = increases.cumsum()
    values[2000:] -= values[1999]
    steps = np.delete(np.arange(6000), np.s_[3000:3010])
    alert, _ = get_events(values[steps], times=MIDNIGHT + 60 * steps)
    assert (alert.position, alert.is_rate, alert.value) == (4490, True, increases[4500])


def test_stuck_empty_and_noisy_channels_are_named(rng):
    values = rng.normal(50, 1, (4000, 3)).round(2)
    values[1000:1100, 0], values[2000:2100, 1] = 50.1, np.nan
    values[3000:3100, 2] = 50 + 2 * (-1) ** np.arange(100) + rng.normal(0, 0.1, 100)
    alerts = [event for event in get_events(values) if not event.is_resolved]
    assert [(event.channel, event.kind, event.position // 50) for event in alerts] == [
        (0, "stuck", 20),
        (1, "empty", 40),
        (2, "shape", 60),
    ]


def test_constant_channel_is_not_stuck_and_its_first_change_is_found():
    assert get_alerts(np.r_[np.ones(2000), 1e6, np.ones(100)]) == [(2000, "spike")]


def test_first_count_of_a_rare_event_is_no_incident(rng):
    assert get_alerts(**create_long_format(rng.poisson(0.002, (600, 200)).astype(float))) == []


def test_broken_relation_is_one_incident(rng):
    values = rng.normal(size=(4000, 4))
    values[:, 1] = 2 * values[:, 0] + 0.1 * values[:, 1]
    values[3000:3050, 1] *= -1
    ((position, kind),) = get_alerts(values)
    assert (position // 5, kind) == (600, "relation")


def test_silent_key_is_found_and_resolved(rng):
    values = rng.normal(size=(600, 20))
    values[400:450, 7] = np.nan
    values[500:550] = np.nan  # An outage of all keys silences none.
    stream = create_long_format(values)
    alert, resolved = get_events(**stream)
    assert (alert.kind, alert.key, resolved.key, resolved.duration) == ("silent", 7, 7, 50)
    assert 404 <= (stream["times"][alert.position] - MIDNIGHT) / 60 < 410


def test_keys_in_sequence_or_at_random_times_are_not_silent(rng):
    keys, times = np.arange(3).repeat(1000), MIDNIGHT + np.tile(np.arange(1000), 3) * 60
    assert get_alerts(rng.normal(size=3000), keys=keys, times=times) == []
    keys, times = rng.integers(0, 100, 100_000), MIDNIGHT + rng.exponential(1, 100_000).cumsum()
    assert get_alerts(rng.normal(size=100_000), keys=keys, times=times) == []


_DAILY = 100 - 80 * np.cos(np.arange(1_000_000) * 2 * np.pi / 1440)
_CLEAN = {
    "normal": lambda rng: rng.normal(size=1_000_000),
    "student": lambda rng: rng.standard_t(3, 1_000_000),
    "lognormal": lambda rng: rng.lognormal(size=1_000_000),
    "sparse counts": lambda rng: rng.poisson(0.05, 1_000_000),
    "random walk": lambda rng: rng.normal(size=1_000_000).cumsum(),
    "seasonal counter": lambda rng: rng.poisson(_DAILY).cumsum(),
}


@pytest.mark.parametrize("kind", _CLEAN)
def test_million_clean_rows_stay_within_twice_the_rate(rng, kind):
    assert len(get_alerts(_CLEAN[kind](rng))) <= 20


def test_many_heavy_tailed_keys_stay_within_twice_the_rate(rng):
    assert len(get_alerts(**create_long_format(rng.standard_t(3, (500, 2000))))) <= 20


@pytest.mark.parametrize("seed", range(3))
def test_batching_and_restarts_change_no_event(seed):
    rng = np.random.default_rng(seed)
    keys, times = rng.integers(0, 4, 6000), MIDNIGHT + 900 * np.arange(6000)
    values = rng.normal(size=(6000, 3)) + 5 * np.sin(times * 2 * np.pi / 86_400)[:, None]
    values[rng.random(values.shape) < 0.001] += 500
    values[rng.random(values.shape) < 0.01] = np.nan
    keys[4000:4500] %= 3
    detector, events = OnlineDetector(3, True, 100_000, 1e-5), []
    for rows in np.split(np.arange(6000), np.unique(rng.integers(1, 6000, 40))):
        batch = detector.update(keys[rows], times[rows], values[rows])
        events += [event._replace(position=int(rows[event.position])) for event in batch]
        detector = OnlineDetector.from_state(StateReader(detector.to_state()))
    assert len(events) >= 10
    assert repr(events) == repr(get_events(values, keys=keys, times=times))


def test_state_with_an_index_out_of_range_is_refused(rng):
    detector = OnlineDetector(1, False, 1000, 1e-5)
    detector.update(np.zeros(100, int), None, rng.normal(size=(100, 1)))
    state = detector.to_state()
    state["tails"]["peak_count"][0, 0, 0] = 17
    with pytest.raises(StateError, match="tails has a count outside"):
        OnlineDetector.from_state(StateReader(state))


def test_too_many_sensors_are_refused():
    with pytest.raises(InputError, match="exceed the limit"):
        OnlineDetector(100, False, 1000, 1e-5).update([10_000], None, np.zeros((1, 100)))
