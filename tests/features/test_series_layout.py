import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tamis.errors import InputError
from tamis.features.series_columns import KeyIndex, SeriesLayout, infer_series_layout
from tamis.serialization import StateReader

START = 1_717_200_000
ROW_COUNT = 200


def create_dates(seconds):
    return pd.to_datetime(START + np.asarray(seconds), unit="s")


def create_table(**columns):
    values = np.random.default_rng(0).normal(size=ROW_COUNT)
    frame = pd.DataFrame({"value": values, **columns})
    columns = {name: pa.array(frame[name]) for name in frame}
    return pa.table(
        {n: c.cast(pa.string()) if c.type == pa.large_string() else c for n, c in columns.items()}
    )


def create_labels(codes):
    return [f"k{code}" for code in codes]


ROWS = np.arange(ROW_COUNT)
MINUTES = create_dates(60 * ROWS)
RANDOM_CODES = np.random.default_rng(1).integers(0, 4, ROW_COUNT)
ARRIVALS = create_dates(np.random.default_rng(2).exponential(5, ROW_COUNT).cumsum())


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("name", ["ts", "x"])
@pytest.mark.parametrize("sensor_count", [1, 50, 10_000])
def test_epoch_numbers_become_seconds(ticks, name, sensor_count):
    seconds = START + 5 * (ROWS // sensor_count)
    table = create_table(**{name: seconds * ticks}, sensor=create_labels(ROWS % sensor_count))
    layout = infer_series_layout(table)
    assert (layout.time_columns, layout.is_dated, layout.channels) == ((name,), True, ("value",))
    assert layout.key_columns == ("sensor",)
    np.testing.assert_allclose(layout.get_times(table), seconds, rtol=0, atol=1e-5)


def test_a_byte_counter_in_the_range_of_epochs_is_a_channel():
    layout = infer_series_layout(create_table(rx_bytes=START + (1000 + RANDOM_CODES).cumsum()))
    assert (layout.time_columns, layout.channels) == ((), ("value", "rx_bytes"))


@pytest.mark.parametrize(
    "pattern", ["%H:%M:%S", "%H:%M", "%I:%M %p", "%I:%M:%S%p", "%H.%M.%S", "%Hh%M", "%I %p", None]
)
@pytest.mark.parametrize("time", [None, "clock", "day,clock", "clock,day"])
def test_a_date_is_joined_with_its_time_of_day(pattern, time):
    dates = create_dates(3600 * ROWS)
    table = create_table(
        day=dates.floor("D"), clock=dates.strftime(pattern) if pattern else dates.time
    )
    layout = infer_series_layout(table, time)
    assert (layout.time_columns, layout.key_columns) == (("day", "clock"), ())
    np.testing.assert_array_equal(layout.get_times(table), START + 3600 * ROWS)


def test_a_time_of_day_may_have_an_offset_or_be_missing():
    table = pa.table({"d": [datetime.datetime(1970, 1, 2)] * 3, "t": ["03:00+02:00", None, "?"]})
    times = SeriesLayout(("d", "t"), (), ("x",), True).get_times(table)
    np.testing.assert_array_equal(times, [90_000, np.nan, np.nan])


def test_date_digits_are_joined_with_hours():
    dates = create_dates(3600 * ROWS)
    table = create_table(date=dates.strftime("%Y%m%d").astype(int), hour=dates.hour)
    layout = infer_series_layout(table)
    assert (layout.channels, layout.key_columns) == (("value",), ())
    np.testing.assert_array_equal(layout.get_times(table), START + 3600 * ROWS)


def test_restated_times_and_row_numbers_are_not_channels():
    dates = create_dates(3600 * ROWS)
    parts = {name: getattr(dates, name) for name in ("year", "month", "day", "hour", "day_of_week")}
    table = create_table(when=dates, unix=START + 3600 * ROWS, n=ROWS, order_id=7 * ROWS, **parts)
    layout = infer_series_layout(table)
    assert (layout.time_columns, layout.key_columns, layout.channels) == (("when",), (), ("value",))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"t": create_dates(ROWS // 8), "a": create_labels(ROWS % 8)}, "a"),
        ({"t": create_dates(ROWS // 8), "a": 17 * (ROWS % 8)}, "a"),
        ({"t": create_dates(ROWS // 150), "a": create_labels(ROWS % 150)}, "a"),
        ({"t": create_dates(0 * ROWS), "a": create_labels(ROWS)}, "a"),
        ({"t": create_dates(0 * ROWS), "a": ROWS}, "a"),
        ({"step": ROWS // 8, "a": create_labels(ROWS % 8)}, "a"),
        ({"t": create_dates(ROWS % 50), "a": create_labels(ROWS // 50)}, "a"),
        ({"t": create_dates(ROWS % 50 + ROWS / 999), "a": create_labels(ROWS // 50)}, "a"),
        ({"t": MINUTES, "a": "pump 1", "status": "ok"}, "a"),
        ({"t": create_dates(ROWS % 50 + ROWS / 999), "unit": ROWS // 50}, "unit"),
        ({"t": create_dates(ROWS // 8), "a": [f"{code:02}" for code in ROWS % 8]}, "a"),
        ({"a": create_labels(ROWS % 3)}, ""),
        ({"t": MINUTES, "sensor_id": 1}, "sensor_id"),
        ({"t": create_dates(10 * ROWS + RANDOM_CODES), "a": create_labels(ROWS % 5)}, "a"),
        ({"t": ARRIVALS, "deviceId": RANDOM_CODES}, "deviceId"),
        ({"t": ARRIVALS, "sensor": create_labels(ROWS)}, "sensor"),
        (
            {
                "t": ARRIVALS,
                "a": create_labels(RANDOM_CODES),
                "value": 50 * RANDOM_CODES + ROWS % 3 / 2,
            },
            "a",
        ),
        (
            {
                "t": create_dates(ROWS // 6),
                "a": create_labels(ROWS % 2),
                "b": create_labels(ROWS % 3),
            },
            "a b",
        ),
        (
            {"t": create_dates(0 * ROWS), "host": create_labels(ROWS), "metric": "cpu"},
            "host metric",
        ),
        (
            {
                "t": create_dates(ROWS // 8),
                "a": create_labels(ROWS % 8),
                "b": create_labels(RANDOM_CODES),
            },
            "a",
        ),
        ({"t": MINUTES, "a": create_labels(RANDOM_CODES)}, ""),
        ({"t": MINUTES, "a": create_labels(ROWS // 30 % 2)}, ""),
        ({"t": MINUTES, "a": "OK"}, ""),
        ({"t": MINUTES, "status": np.where(RANDOM_CODES, "ok", "warn")}, ""),
        ({"t": create_dates(86_400 * ROWS), "a": create_labels(ROWS % 7)}, ""),
        ({"t": create_dates(ROWS // 4), "user": create_labels(ROWS * 7919 % 173)}, ""),
        ({"t": ARRIVALS, "a": create_labels(RANDOM_CODES)}, ""),
        ({"a": create_labels(RANDOM_CODES)}, ""),
    ],
)
def test_keys_are_inferred(columns, expected):
    layout = infer_series_layout(create_table(**columns))
    assert (layout.key_columns, layout.channels) == (tuple(expected.split()), ("value",))
    assert bool(layout.time_columns) == (len(columns) > 1)
    assert SeriesLayout.from_state(StateReader(layout.to_state())) == layout


def test_per_overrides_the_inference():
    table = create_table(t=create_dates(ROWS // 8), a=create_labels(ROWS % 8), b=RANDOM_CODES)
    assert infer_series_layout(table, per="B,a").key_columns == ("b", "a")
    assert infer_series_layout(table, per="").key_columns == ()
    for options in {"time": "t", "per": "t"}, {"columns": "b", "per": "b"}:
        with pytest.raises(InputError, match="named in both"):
            infer_series_layout(table, **options)


@pytest.mark.parametrize("batch_size", [1, 63, 64, 1000])
def test_key_ids_follow_first_appearance_in_any_batches(batch_size):
    rng = np.random.default_rng(0)
    hosts = rng.choice(np.array(["a", "b", "", None]), 1000).tolist()
    ports = rng.choice([1.0, 2.5, 12_345_678_901.0, np.nan], 1000).tolist()
    first_seen = {}
    expected = [
        first_seen.setdefault(repr(key), len(first_seen)) for key in zip(hosts, ports, strict=True)
    ]
    table, index, ids = pa.table({"host": hosts, "port": ports}), KeyIndex(["host", "port"]), []
    for start in range(0, 1000, batch_size):
        ids += index.encode(table.slice(start, batch_size)).tolist()
        if start < 130:
            index = KeyIndex.from_state(StateReader(index.to_state()))
    assert ids == expected
    (key_id,) = index.encode(pa.table({"host": ["a"], "port": [12_345_678_901]}))
    assert (index.get_label(key_id), len(index)) == ("a/12345678901", 16)


def test_too_many_keys_are_refused():
    index = KeyIndex(["k"])
    assert index.encode(pa.table({"k": np.arange(100_000)}))[-1] == 99_999
    with pytest.raises(InputError, match="more than 100,000 keys in k"):
        index.encode(pa.table({"k": [-1]}))
