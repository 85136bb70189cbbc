"""`tamis.watch`: its sources, its promptness, and its independence of batches and restarts."""

import inspect
import itertools
import json
import sqlite3
import threading
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def create_frame(mode):
    """Return rows with a spike, a lasting shift, a return from it, and a malformed label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2400, 2)).round(3), columns=[*"ab"])
    frame["status"] = rng.choice(["ok", "idle"], len(frame))
    frame.loc[[900, 1250, 2300], "a"] = 80
    frame.loc[1200:1599, "b"] += 50
    frame.loc[1000, "status"] = "#REF!42"
    if mode != "events":
        key_count = {"sensors": 1, "keys": 3, "late keys": 240}[mode]
        seconds = 1_717_200_000 + 60 * (frame.index // key_count)
        frame.insert(0, "timestamp", seconds)
        if key_count > 1:
            frame.insert(1, "tag", [f"t{index % key_count:03}" for index in frame.index])
    return frame


def split_frame(frame, boundaries):
    return [frame[start:stop] for start, stop in itertools.pairwise([0, *boundaries, len(frame)])]


@pytest.mark.parametrize("mode", ["events", "sensors", "keys", "late keys"])
def test_batches_and_restarts_change_no_alert(mode):
    frame, rng = create_frame(mode), np.random.default_rng(1)
    expected = list(tamis.watch(frame, resolved=True))
    assert 1000 in [alert["tamis_row"] for alert in expected]
    boundaries = np.unique([199, 200, 201, 1399, 1400, 1401, *rng.integers(1, len(frame), 60)])
    assert list(tamis.watch(iter(split_frame(frame, boundaries)), resolved=True)) == expected
    # Within the warm-up and at its end, within incidents, and where a change becomes lasting.
    boundaries = np.unique([90, 200, 905, 1210, 1400, 1650, *rng.integers(1, len(frame), 2)])
    parts = split_frame(frame, boundaries)
    assert [a for part in parts for a in tamis.watch(part, resolved=True, state="s")] == expected


@pytest.mark.parametrize("mode", ["events", "keys"])
def test_the_function_yields_the_commands_lines(mode, capsys):
    (frame := create_frame(mode)).to_csv("t.csv", index=False)
    assert main(["watch", "t.csv", "--no-follow", "--resolved"]) == 0
    expected = [*map(json.loads, capsys.readouterr().out.splitlines())]
    assert {alert["tamis_event"] for alert in expected} == {"alert", "resolved"}
    for source in "t.csv", frame, iter(frame.to_dict("records")), frame.itertuples(index=False):
        assert list(tamis.watch(source, resolved=True)) == expected


@pytest.mark.parametrize("convert", [np.asarray, iter, lambda X: iter(X[:, 0].tolist())])
def test_arrays_and_iterators_of_numbers_are_sources(convert):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[900, 0] = 70
    (alert,) = tamis.watch(convert(X))
    assert (alert["tamis_row"], alert["column_0"], alert["tamis_channel"]) == (900, 70, "column_0")


def test_an_alert_does_not_wait_for_the_next_record():
    has_alert = threading.Event()

    def generate_records():
        yield from create_frame("sensors")[:901].to_dict("records")
        assert has_alert.wait(60)

    alerts = tamis.watch(generate_records())
    assert next(alerts)["tamis_row"] == 900
    has_alert.set()
    assert not list(alerts)


def test_after_a_pause_each_record_is_scored_before_the_next_is_requested():
    def generate_records():
        records = create_frame("events")[:1001].to_dict("records")
        yield from records[:-1]
        time.sleep(0.05)
        yield records[-1]
        pytest.fail("the record after the malformed label was requested")

    assert 1000 in (alert["tamis_row"] for alert in tamis.watch(generate_records()))


@pytest.mark.parametrize("name", ["watch", "outliers", "summarize", "cluster", "series"])
def test_an_iterator_is_read_on_the_callers_thread(name):
    with closing(sqlite3.connect(":memory:")) as connection:
        create_frame("events")[:1000].to_sql("events", connection, index=False)
        frames = pd.read_sql("SELECT a, b FROM events", connection, chunksize=300)
        result = getattr(tamis, name)(frames)
        if name == "watch":
            records = (row for row in connection.execute("SELECT a, b FROM events"))
            for alerts in result, tamis.watch(records):
                assert [alert["tamis_row"] for alert in alerts] == [900]
        assert next(frames, None) is None


@pytest.mark.parametrize("repeat_count", [1, 100])
def test_closing_ends_the_reader_threads(repeat_count):
    pd.concat([create_frame("events")] * repeat_count).to_csv("t.csv", index=False)
    initial_threads = set(threading.enumerate())
    next(alerts := tamis.watch("t.csv", follow=True))
    readers = [thread for thread in {*threading.enumerate()} - initial_threads if thread.daemon]
    alerts.close()
    for thread in readers:
        thread.join(20)
    assert readers
    assert not any(thread.is_alive() for thread in readers)


def test_closing_saves_the_state_and_loses_no_record_or_alert():
    records = pd.concat([create_frame("events")] * 4).to_dict("records")
    expected, remaining = list(tamis.watch(records)), iter(records)
    first = next(alerts := tamis.watch(remaining, state="s"))
    alerts.close()
    assert tamis.load("s").n_rows + remaining.__length_hint__() == len(records)
    assert [first, *tamis.watch(remaining, state="s")] == expected


def test_a_followed_file_continues_after_the_last_alert_that_was_taken():
    create_frame("sensors").to_csv("t.csv", index=False)
    first = next(alerts := tamis.watch("t.csv", state="s", follow=True))
    alerts.close()
    assert [first, *tamis.watch("t.csv", state="s")] == list(tamis.watch("t.csv"))


def test_an_iterators_error_follows_its_alerts():
    def generate_records():
        yield from create_frame("events")[:901].to_dict("records")
        raise KeyError("broken")

    alerts = tamis.watch(generate_records())
    assert next(alerts)["tamis_row"] == 900
    with pytest.raises(KeyError, match="broken"):
        next(alerts)


def test_an_empty_iterator_is_refused():
    with pytest.raises(tamis.InputError, match="no rows"):
        list(tamis.watch(iter([])))


def test_the_signature_has_the_options():
    parameters = inspect.signature(tamis.watch).parameters
    assert {"per", "time", "resolved", "state", "half_life"} <= set(parameters)
    assert parameters["follow"].default is False
    assert "follow : bool, default=False" in tamis.watch.__doc__
