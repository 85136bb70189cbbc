"""Incidents that `watch` must find once, and streams on which it must be quiet."""

import logging

import numpy as np
import pandas as pd
import pytest

import tamis
from benchmarks.data import data_path


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_stream(values, frequency="min"):
    times = pd.date_range("2026-01-01", periods=len(values), freq=frequency)
    return pd.DataFrame({"time": times, "value": values})


def create_long_format(values):
    step_count, sensor_count = values.shape
    times = pd.date_range("2026-01-01", periods=step_count, freq="min").repeat(sensor_count)
    sensors = np.tile([f"s{i:03}" for i in range(sensor_count)], step_count)
    return pd.DataFrame({"time": times, "sensor_id": sensors, "value": values.ravel().round(2)})


def get_alert_indices(frame, **options):
    return [alert["tamis_row"] for alert in tamis.watch(frame, **options)]


def get_fields(alerts, *names):
    return [tuple(alert[f"tamis_{name}"] for name in names) for alert in alerts]


def assert_alerts_match(indices, intervals):
    """Each interval has an alert, and at most one alert lies outside them all."""
    missed = [each for each in intervals if not any(each[0] <= i < each[1] for i in indices)]
    assert not missed
    assert sum(not any(start <= i < stop for start, stop in intervals) for i in indices) <= 1


@pytest.mark.parametrize("columns", [["time", "value"], ["value"], ["value", "gain"]])
def test_spikes_are_found_after_a_level_shift(rng, columns):
    values = rng.normal(50, 1, 6000)
    values[3000:] += 10
    values[[3500, 5500]] = 75
    indices = get_alert_indices(create_stream(values).assign(gain=1)[columns])
    assert_alerts_match(indices, [(3000, 3005), (3500, 3501), (5500, 5501)])


@pytest.mark.parametrize("length", [1, 30])
def test_a_dip_to_the_level_before_a_lasting_shift_alerts(rng, length, tmp_path):
    values = rng.normal(50, 1, (4400, 3))
    values[3000:4000, 0] += 30
    values[3500 : 3500 + length, 0] -= 30
    alerts = list(tamis.watch(values))
    assert get_fields(alerts, "row") == [(3000,), (3500,)]  # The return at row 4,000 raises none.
    assert alerts[1]["column_0"] == values[3500, 0]
    parts = np.split(values, [3501, 3502])
    assert [a for part in parts for a in tamis.watch(part, state=tmp_path / "state")] == alerts


def test_restarts_in_extended_epochs_and_pending_refits_change_no_alert(rng, tmp_path):
    values = rng.normal(size=(24_000, 2))
    values[500::500, 0] = 30
    parts = np.array_split(values, 13)
    resumed = [alert for part in parts for alert in tamis.watch(part, state=tmp_path / "state")]
    assert resumed == list(tamis.watch(values))
    assert resumed


def test_each_of_twenty_faults_is_found(rng):
    values = rng.normal(50, 1, (1500, 20))
    intervals = [(500 + 50 * column, 505 + 50 * column) for column in range(20)]
    for column, (start, stop) in enumerate(intervals):
        values[start:stop, column] += 30
    assert_alerts_match(get_alert_indices(pd.DataFrame(values).add_prefix("s")), intervals)


def test_each_sensor_is_scored_against_itself(rng):
    values = np.linspace(10, 200, 200) + rng.normal(size=(400, 200))
    values[390:395, 50] += 60
    alerts = list(tamis.watch(create_long_format(values)))
    assert_alerts_match([alert["tamis_row"] for alert in alerts], [(390 * 200, 395 * 200)])
    (alert,) = (alert for alert in alerts if alert["tamis_key"] == "s050")
    assert get_fields([alert], "kind", "channel") == [("spike", "value")]
    assert 35 < alert["tamis_expected_low"] < 57 < 59 < alert["tamis_expected_high"] < 80
    assert alert["tamis_reason"].startswith(f"s050: value {alert['value']:.4g} (expected ")


def test_epoch_numbers_are_a_time(rng):
    timestamps = 1717200000000 + np.arange(7000) * 5000
    values = rng.uniform(20, 30, 7000).round(2)
    values[[3000, 6000]] = 90
    frame = pd.DataFrame({"timestamp": timestamps, "value": values})
    assert get_alert_indices(frame) == [3000, 6000]


def test_a_counter_is_scored_by_its_rate(rng):
    increments = rng.poisson(100, 6000)
    increments[3000:3120] = 0
    increments[4500:4510] *= 10
    indices = get_alert_indices(create_stream(increments.cumsum()))
    assert_alerts_match(indices, [(3000, 3120), (4500, 4510)])


def test_a_usual_value_at_an_unusual_hour_is_found(rng):
    values = 100 - 80 * np.cos(np.arange(4000) * 2 * np.pi / 48) + rng.normal(0, 3, 4000)
    start = 48 * 70
    values[start : start + 4] += 100
    assert_alerts_match(get_alert_indices(create_stream(values, "30min")), [(start, start + 6)])


def test_a_stuck_sensor_is_found(rng):
    values = rng.normal(50, 1, 6000).round(2)
    values[3000:3600] = 50.1
    assert_alerts_match(get_alert_indices(create_stream(values)), [(3000, 3100)])


def test_sparse_counts_are_quiet(rng):
    frame = pd.DataFrame(rng.poisson(0.05, (100_000, 10))).add_prefix("x")
    assert len(get_alert_indices(frame)) <= 3


def test_a_fault_in_another_column_is_another_incident(rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=[*"abc"])
    frame.loc[2000:2099, "a"] += 40
    frame.loc[2050, "b"] = -40
    frame.loc[2060, "a"] = 900
    alerts = list(tamis.watch(frame, resolved=True))
    assert get_fields(alerts, "row", "event", "incident", "channel") == [
        (2000, "alert", 1, "a"),
        (2050, "alert", 2, "b"),
        (2060, "alert", 1, "a"),
        (2071, "resolved", 2, "b"),
        (2120, "resolved", 1, "a"),
    ]
    expected_range = frame.a[:2000].quantile([0.01, 0.99]).tolist()
    assert get_fields(alerts, "expected_low", "expected_high")[0] == pytest.approx(
        expected_range, abs=0.2
    )
    assert alerts[-1]["tamis_reason"] == "a: back to normal after 100 rows"


@pytest.mark.parametrize("shift", [6, 50])
@pytest.mark.parametrize("has_time", [False, True])
def test_a_shift_of_all_columns_does_not_flood(rng, shift, has_time):
    frame = pd.DataFrame(rng.normal(size=(6000, 16))).add_prefix("x")
    frame.loc[4000:] += shift
    frame.loc[4600, "x3"] += 40
    if has_time:
        frame["time"] = pd.date_range("2026-01-01", periods=len(frame), freq="min")
    indices = get_alert_indices(frame)
    assert {4000, 4600} <= {*indices}
    assert sum(4000 <= index < 4600 for index in indices) <= (3 if has_time else 1)


def test_channels_of_one_row_share_an_incident_that_ends_with_the_last(rng):
    frame = create_stream(rng.normal(size=2000)).assign(other=rng.normal(size=2000))
    frame.loc[1500, "value"] += 40
    frame.loc[1500:1509, "other"] += 60
    alert, resolution = tamis.watch(frame, resolved=True)
    assert get_fields([alert, resolution], "event", "incident") == [("alert", 1), ("resolved", 1)]
    assert all(f"{name} " in alert["tamis_reason"] for name in ("value", "other"))
    assert (alert["tamis_row"], resolution["tamis_odd"]) == (1500, False)
    assert resolution["tamis_row"] >= 1529


def test_a_silent_sensor_is_named(rng):
    frame = create_long_format(rng.normal(size=(600, 3)))
    frame = frame[~((frame.sensor_id == "s001") & frame.index.isin(range(1200, 1500)))]
    assert get_fields(tamis.watch(frame, resolved=True), "event", "kind", "key") == [
        ("alert", "silent", "s001"),
        ("resolved", "silent", "s001"),
    ]


@pytest.mark.parametrize(("name", "labels"), [("status", ["ok", "idle"]), ("region", ["europe"])])
def test_labels_are_checked_beside_sensors(rng, name, labels):
    frame = create_stream(rng.normal(size=3000)).assign(**{name: rng.choice(labels, 3000)})
    frame.loc[2500, name] = "#REF!42"
    assert get_fields(tamis.watch(frame), "row", "kind", "channel") == [(2500, "label", name)]
    assert not get_alert_indices(frame, ignore=name)
    assert not get_alert_indices(frame, columns="value")


def test_a_file_sorted_by_key_has_no_alert_where_the_key_changes(rng):
    parts = [create_stream(rng.normal(level, 1, 700)).assign(city=f"c{level}") for level in (0, 90)]
    parts[1].loc[600, "value"] = 0
    assert get_fields(tamis.watch(pd.concat(parts)), "row", "key") == [(1300, "c90")]


def create_arrivals(rng, mean_seconds, row_count=1000):
    seconds = rng.exponential(mean_seconds, row_count).cumsum().round()
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"time": times, "amount": rng.lognormal(size=row_count)})


MODE_CASES = {
    "independent": (lambda rng: rng.normal(size=(300, 3)), {}, "events"),
    "row ids": (lambda rng: {"id": range(300), "a": rng.normal(size=300)}, {}, "events"),
    "arrivals": (lambda rng: create_arrivals(rng, 60), {}, "events"),
    "rounded arrivals": (lambda rng: create_arrivals(rng, 2), {}, "events"),
    "customers": (
        lambda rng: create_arrivals(rng, 9).assign(
            customer=rng.integers(500, size=1000).astype(str)
        ),
        {},
        "events",
    ),
    "labels": (lambda rng: create_stream(rng.choice([*"abc"], 300)), {}, "events"),
    "named time": (
        lambda rng: create_arrivals(rng, 60),
        {"time": "time"},
        "sensors: amount, by time",
    ),
    "named key": (
        lambda rng: {"shop": rng.choice([*"abc"], 300), "a": rng.normal(size=300)},
        {"per": "shop"},
        "sensors: a for each shop, by row",
    ),
    "random walk": (lambda rng: rng.normal(size=300).cumsum(), {}, "sensors: column_0, by row"),
    "gaps": (
        lambda rng: create_stream(rng.normal(size=500)).sample(350, random_state=0).sort_index(),
        {},
        "sensors",
    ),
    "many keys": (
        lambda rng: create_long_format(rng.normal(size=(4, 3000))).rename(
            columns={"sensor_id": "tag"}
        ),
        {},
        "sensors: value for each tag, by time",
    ),
}


@pytest.mark.parametrize("name", MODE_CASES)
def test_the_mode_is_chosen_from_the_first_rows(rng, name, caplog):
    create_source, options, expected = MODE_CASES[name]
    with caplog.at_level(logging.INFO, "tamis.watch"):
        list(tamis.watch(create_source(rng), **options))
    messages = [message for message in caplog.messages if message.startswith("Now watching")]
    assert messages[-1].startswith(f"Now watching {expected}")


@pytest.mark.parametrize("option", ["per", "time"])
@pytest.mark.parametrize("row_count", [10, 300])
def test_an_unknown_column_is_refused(rng, option, row_count):
    with pytest.raises(tamis.InputError, match="nope"):
        list(tamis.watch(create_stream(rng.normal(size=row_count)), **{option: "nope"}))


def test_a_row_number_beside_sorted_labels_is_no_time(caplog):
    with caplog.at_level("INFO", "tamis.watch"):
        list(tamis.watch(data_path("dirty/beers_dirty.csv")))
    assert "watching events" in caplog.text
    assert "watching sensors" not in caplog.text
