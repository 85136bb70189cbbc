import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tamis
from tamis.cli import main
from tamis.engine.aggregators.series_recorder import SeriesRecorder
from tamis.serialization import StateReader, create_state

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_long_format(values):
    step_count, sensor_count = values.shape
    times = pd.date_range("2026-01-01", periods=step_count, freq="min").repeat(sensor_count)
    sensors = np.tile([f"s{i:03}" for i in range(sensor_count)], step_count)
    return pd.DataFrame({"time": times, "sensor_id": sensors, "value": values.ravel().round(2)})


@pytest.fixture
def frame(rng):
    values = np.linspace(10, 200, 20) + rng.normal(size=(300, 20))
    values[250:260, 3] = 90
    return make_long_format(values)


def test_series_names_the_faulty_sensor(frame):
    result = tamis.series(frame, scores="s.csv")
    (row,) = result.rows.to_pylist()
    assert row["sensor_id"] == frame.sensor_id[row["tamis_row"]] == "s003"
    assert row["kind"] == result.incidents[0].kind
    assert "each sensor_id against itself: s000, s001" in " ".join(result.notes)
    assert f"s003 {row['tamis_reason'][:8]}" in " ".join(repr(result).split())
    assert set(frame.sensor_id[result.scores > 1]) == {"s003"}
    np.testing.assert_allclose(pd.read_csv("s.csv").tamis_score, result.scores, 1e-6)
    assert "s003" in [panel.get_ylabel() for panel in result.plot().axes]


def test_a_key_has_the_scores_of_its_own_rows_in_any_order(frame):
    expected = tamis.series(frame).scores
    is_faulty = (frame.sensor_id == "s003").to_numpy()
    alone = tamis.series(frame[is_faulty]).scores
    np.testing.assert_allclose(expected[is_faulty] / expected.max(), alone / alone.max(), 1e-5)
    for reordered in frame.sort_values(["sensor_id", "time"]), frame.sample(frac=1, random_state=0):
        np.testing.assert_array_equal(tamis.series(reordered).scores, expected[reordered.index])


def test_many_clean_keys_raise_few_incidents(rng):
    assert tamis.series(make_long_format(rng.normal(size=(60, 300)))).n_incidents <= 1


@pytest.mark.parametrize(("is_restarted", "expected"), [(True, ["a", "b"]), (False, [])])
def test_a_label_that_changes_after_the_first_block(rng, is_restarted, expected):
    seconds = np.arange(34_000) % (33_000 if is_restarted else 34_000)
    labels = np.where(np.arange(34_000) < 33_000, "a", "b")
    table = {"ts": 1_700_000_000 + seconds, "x": labels, "value": rng.normal(size=34_000)}
    assert tamis.series(table).keys == expected


def test_per_takes_several_columns_and_keys_keep_their_names(frame, capsys):
    number = frame.pop("sensor_id").str[1:].astype(int)
    frame.assign(rack=number // 2, channel=number % 2).to_csv("t.csv", index=False)
    assert not main(["series", "t.csv", "--per", "rack,channel", "-o", "i.csv", "--plot", "p.png"])
    top = pd.read_csv("i.csv").iloc[0]
    assert (top.rack, top.channel, top.tamis_channel) == (1, 1, "value")
    assert "Averaged 5,700 rows" in " ".join(tamis.series("t.csv", "value", per="").notes)


def test_short_keys_are_counted_and_gaps_name_their_key(frame):
    is_short = (frame.sensor_id == "s000") & (frame.index >= 400)
    is_gap = (frame.sensor_id == "s001") & frame.index.isin(range(2000, 2200))
    frame = frame[~is_short & ~is_gap]
    result = tamis.series(frame)
    assert "Left out 1 key with too few values: s000." in result.notes
    np.testing.assert_array_equal(np.isnan(result.scores), frame.sensor_id == "s000")
    (gap,) = result.gaps.to_pylist()
    assert (gap["sensor_id"], (gap["end"] - gap["start"]).seconds) == ("s001", 660)
    with pytest.raises(tamis.InputError, match=r"too short.*per sensor_id"):
        tamis.series(frame[:400])


@pytest.mark.parametrize("kind", ["silent", "empty"])
def test_a_sensor_that_ends_is_reported(frame, kind):
    is_after = (frame.sensor_id == "s007") & (frame.index >= 4000)
    ended = frame[~is_after] if kind == "silent" else frame.assign(value=frame.value.mask(is_after))
    result = tamis.series(ended)
    (row,) = [row for row in result.rows.to_pylist() if row["sensor_id"] != "s003"]
    assert (row["sensor_id"], row["kind"], row["end"]) == ("s007", kind, frame.time.max())
    assert row["start"] == frame.time[4000 - (kind == "silent")]
    result.plot().savefig(io.BytesIO())


def test_a_channel_that_ends_is_reported(rng):
    frame = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"])
    frame.loc[400:, "b"] = np.nan
    top = tamis.series(frame).to_pandas().iloc[0]
    assert (top.channel, top.kind, top.start, top.end) == ("b", "empty", 400, 499)


def test_sensors_with_random_arrivals_are_not_silent(rng):
    seconds, sensors = rng.exponential(size=6000).cumsum(), rng.integers(0, 100, 6000)
    table = {"ts": 1.7e9 + seconds, "sensor_id": sensors, "value": rng.normal(size=6000)}
    result = tamis.series(table)
    assert len(result.keys) == 100
    assert "silent" not in result.rows["kind"].to_pylist()


def test_keys_continue_and_merge(frame):
    frame = frame.sort_values(["sensor_id", "time"], ascending=False)
    expected = tamis.series(frame)
    tamis.series(frame[:1000], state="a")
    tamis.series(frame[1000:], state="b")
    merged = tamis.load("a").merge(tamis.load("b"))
    for result in tamis.series(merged), tamis.series(frame[1000:], state="a"), tamis.series("a"):
        np.testing.assert_array_equal(result.scores, expected.scores)
        assert result.rows.to_pylist() == expected.rows.to_pylist()


def test_a_recorder_of_version_1_is_read():
    schema = pa.schema([("at", pa.timestamp("us")), ("load", pa.float64())])
    fields = {"time": "at", "columns": [], "is_optional": False, "is_active": True}
    arrays = {"times": np.array([1.0, 2]), "values": np.array([5.0, 6])}
    state = create_state("series_recorder", 1, schema=schema.empty_table(), **fields, **arrays)
    for _ in range(2):
        recorder = SeriesRecorder.from_state(StateReader(state), None, 2)
        recording, state = recorder.finalize(None), recorder.to_state()
        assert (recording.layout.time_columns, recording.layout.is_dated) == (("at",), True)
        assert (recording.times.tolist(), recording.values.tolist()) == ([1, 2], [[5], [6]])


def test_the_report_shows_keys(frame):
    frame.to_csv("t.csv", index=False)
    assert not main(["report", "t.csv", "-o", "r.html"])
    section = Path("r.html").read_text().partition('id="series"')[2].partition("</section>")[0]
    assert "s003" in section


@pytest.mark.parametrize("pattern", ["%H:%M:%S", "%I:%M %p"])
def test_series_joins_date_and_time_columns(rng, pattern):
    times = pd.date_range("2024-03-01", periods=5760, freq="15min")
    values = 3 - 2 * np.cos(np.arange(5760) * np.pi / 48) + rng.normal(0, 0.15, 60).repeat(96)
    values += rng.normal(0, 0.1, 5760)
    values[2888:2892] = 5
    columns = {"Date": times.strftime("%m/%d/%Y"), "Time": times.strftime(pattern), "kW": values}
    pd.DataFrame(columns).round(2).to_csv("in.csv", index=False)
    for state in None, "s":
        row = tamis.series("in.csv", state=state).rows.to_pylist()[0]
        assert 2888 <= row["tamis_row"] < 2892
        assert times[2880] <= row["start"] <= times[row["tamis_row"]] <= row["end"] < times[2900]


def test_epoch_times_are_dated_and_keep_their_unit(rng):
    table = {"timestamp": 1_717_200_000_001 + 5000 * np.arange(999), "value": rng.normal(size=999)}
    table["value"][600] = 50
    for state in None, "s":
        result = tamis.series(table, state=state)
        assert "2024-06-01 00:" in repr(result)
        assert result.rows["timestamp"][0].as_py() == table["timestamp"][600]


def test_a_counter_is_scored_by_its_rate_through_a_reset(rng):
    increments = rng.poisson(100, 3000)
    increments[2000:2010] *= 10
    readings = np.r_[increments[:1000].cumsum(), increments[1000:].cumsum()]
    result = tamis.series({"ts": 1_700_000_000 + 5 * np.arange(3000), "requests": readings})
    (row,) = result.rows.to_pylist()
    assert 2000 <= row["tamis_row"] < 2010
    assert row["tamis_reason"].startswith("counter's rate per 5 seconds: ")
    assert "rate" in result.plot().axes[0].get_ylabel()
    detector = tamis.SeriesDetector(random_state=0).fit(readings)
    np.testing.assert_array_equal(result.scores, detector.anomaly_scores_)
