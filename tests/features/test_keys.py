import pandas as pd
import pytest

from tamis.features.keys import compute_group_keys
from tamis.io.batch import RecordBatch
from tamis.io.options import ReadOptions
from tamis.io.sources import open_source

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def read_days(source, **options):
    rows = RecordBatch.concat(list(open_source(source, ReadOptions(**options)).read_batches()))
    keys, key_indices = compute_group_keys(rows, "time", "group_by")
    return [keys[index][0] for index in key_indices]


@pytest.mark.parametrize(
    "zone", ["America/St_Johns", "Asia/Kathmandu", "Europe/Paris", "+05:30", "UTC", None]
)
def test_every_format_gives_the_local_day(zone):
    times = pd.date_range("2024-03-01", periods=1500, freq="47min", tz=zone).insert(5, pd.NaT)
    frame = pd.DataFrame({"time": times, "x": range(len(times))})
    expected = [None if pd.isna(time) else time.date().isoformat() for time in times]
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for source in "t.csv", "t.parquet", frame:
        assert read_days(source) == expected


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [
        ("2024-03-05T23:30:00.25-0800", None),
        ("2024-03-05 00:30+09", None),
        ("2024-03-05T23:59:59Z", None),
        ("5 Mar 2024 11:30 PM GMT-05:00", None),
        ("05/Mar/2024:23:55:36 -0700", "%d/%b/%Y:%H:%M:%S %z"),
        ("Mar 05 00:19:24 +0530 2024", "%b %d %H:%M:%S %z %Y"),
        ("00:30 05-03-2024", "%H:%M %d-%m-%Y"),
    ],
)
def test_the_day_is_the_written_one(cell, date_format):
    pd.DataFrame({"time": [cell] * 20, "x": range(20)}).to_csv("t.csv", index=False)
    assert read_days("t.csv", date_format=date_format) == ["2024-03-05"] * 20
