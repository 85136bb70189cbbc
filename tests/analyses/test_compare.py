import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from io import StringIO
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main, run_process
from tamis.engine.aggregators.time_split import TimeSplit
from tamis.engine.state import PipelineState

pytestmark = pytest.mark.usefixtures("in_temporary_directory")
PERSISTENCE = Path(__file__).parents[1] / "persistence"


def create_table(seed=0, row_count=960, shift=0.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-02-10", periods=row_count, freq="h"),
            "unit price": rng.normal(20 + shift, 2, row_count).round(2),
            "count": rng.integers(0, 50, row_count),
            "store": rng.choice(["north", "south", "west"], row_count),
            "is_open": rng.random(row_count) < 0.7,
        }
    )


def create_stepped_table():
    """The price rises at row 480, which is at 2024-03-01 00:00."""
    table = create_table()
    table.loc[480:, "unit price"] += 3
    return table


def get_drifted_columns(result):
    return result.to_pandas().query("has_drift")["column"].tolist()


def test_a_shifted_column_is_named_first():
    result = tamis.compare(create_table(), create_table(1, 800, shift=2), ignore="time")
    assert result.has_drift is True
    assert result.p_value < 1e-3
    assert result.row_counts == (960, 800)
    assert get_drifted_columns(result) == ["unit price"]
    assert {"column", "effect_size", "p_value", "has_drift", "tamis_reason"} <= {
        *result.rows.column_names
    }
    assert "1 column changed" in repr(result)


def test_new_and_vanished_rows_are_rows_of_their_sides():
    common, rare = create_table(1, 3000), create_table(2, 300, shift=30).assign(store="east")
    mixed = pd.concat([common, rare], ignore_index=True).rename(columns=str.upper)
    forward = tamis.compare(create_table(0, 3000), mixed, ignore="time")
    backward = tamis.compare(mixed, create_table(0, 3000), ignore="time")
    for rows in forward.new_rows.to_pandas(), backward.vanished_rows.to_pandas():
        assert rows["tamis_row"].min() >= 3000
        assert rows["tamis_share"].sum() == pytest.approx(300 / 3300, abs=0.03)
        for name in "UNIT PRICE", "TIME":
            assert rows[name].tolist() == mixed[name][rows["tamis_row"]].tolist()


WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "semicolons.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "reordered.csv": lambda table, path: table.iloc[:, ::-1].to_csv(path, index=False),
    "uppercase.csv": lambda table, path: table.rename(
        columns=lambda name: name.upper().replace(" ", "_")
    ).to_csv(path, index=False),
    "camel.csv": lambda table, path: table.rename(
        columns={"unit price": "UnitPrice", "is_open": "is-open"}
    ).to_csv(path, index=False),
    "headerless.csv": lambda table, path: table.to_csv(path, index=False, header=False),
    "floats.parquet": lambda table, path: table.astype({"count": float}).to_parquet(path),
    "flags.csv": lambda table, path: table.astype({"is_open": int}).to_csv(path, index=False),
    "text.parquet": lambda table, path: table.astype(str).to_parquet(path),
    "categories.parquet": lambda table, path: table.astype({"store": "category"}).to_parquet(path),
    "dates.csv": lambda table, path: table.to_csv(path, index=False, date_format="%m/%d/%Y %H:%M"),
    "zoned.parquet": lambda table, path: table.assign(
        time=table["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ).to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_that_is_saved_differently_is_equal(suffix):
    create_table().to_csv("plain.csv", index=False)
    WRITERS[suffix](create_table(), path := f"other.{suffix}")
    expected = tamis.compare("plain.csv", "plain.csv").to_pandas()
    for sources in ("plain.csv", path), (path, "plain.csv"):
        result = tamis.compare(*sources)
        assert not result.has_drift
        assert sorted(result.to_pandas()["effect_size"]) == pytest.approx(
            sorted(expected["effect_size"]), abs=1e-6
        )


def test_every_kind_of_source_gives_the_same_result():
    reference, current = create_table(), create_table(1, shift=1)
    expected = tamis.compare(reference, current).rows
    Path("parts").mkdir()
    for index in range(2):
        current[480 * index : 480 * (index + 1)].to_parquet(f"parts/{index}.parquet", index=False)
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        current.to_sql("sales", connection, index=False)
    tamis.summarize(current, 3, state="current.tamis", ignore="count")
    batches = (current[start : start + 77] for start in range(0, 960, 77))
    for source in "parts", "parts/*.parquet", batches, "current.tamis", tamis.load("current.tamis"):
        assert tamis.compare(reference, source).rows == expected
    result = tamis.compare(current, "shop.sqlite", query="select * from sales")
    assert not result.has_drift


def test_an_array_is_compared_by_column():
    reference, current = np.random.default_rng(0).normal(size=(2, 900, 4))
    current[:, 2] += 1
    assert get_drifted_columns(tamis.compare(reference, current)) == ["column_2"]
    frame = pd.DataFrame(current, columns=[*"abcd"])
    assert get_drifted_columns(tamis.compare(reference, frame)) == ["c"]


def test_embeddings_are_compared_as_one_column():
    reference, current = np.random.default_rng(0).normal(size=(2, 400, 80))
    result = tamis.compare(reference, current + 1)
    assert get_drifted_columns(result) == ["vector"]
    assert "vector" in result.to_html()


@pytest.mark.parametrize("path", sorted(PERSISTENCE.glob("version_*/command-*.tamis")), ids=str)
def test_a_state_of_an_earlier_format_equals_itself(path):
    assert not tamis.compare(path, path).has_drift


def test_a_state_without_statistics_is_refused():
    tamis.series(create_table(), "unit price", state="series.tamis")
    tamis.Reservoir(5).fit(np.eye(9)).save("estimator.tamis")
    for path, message in ("series.tamis", "no column statistics"), ("estimator.tamis", "estimator"):
        for sources in (path, create_table()), (create_table(), path):
            with pytest.raises(tamis.InputError, match=f"{path}: .*{message}"):
                tamis.compare(*sources)


def test_options_may_name_a_column_of_one_side():
    reference, current = create_table().assign(old=1.5), create_table().assign(new="x")
    kinds = tamis.compare(reference, current).to_pandas().set_index("column")["kind"]
    assert (kinds["old"], kinds["new"]) == ("removed", "added")
    assert not tamis.compare(reference, current, ignore="old,NEW").has_drift
    assert tamis.compare(reference, current, columns="count,new").compared == ["new", "count"]
    with pytest.raises(tamis.InputError, match="did you mean 'store'"):
        tamis.compare(reference, current, ignore="stroe")


def test_printing_groups_added_columns_and_leads_with_changed_ones():
    current = create_table(1).assign(store="east", first=1.5, second=2.5)
    result = tamis.compare(create_table(), current)
    changes, new_rows, _ = (view.batch.typed for view in result.get_views())
    assert changes["column"].to_pylist() == ["2 columns", "store"]
    assert changes["tamis_reason"][0].as_py() == "added: first, second"
    assert new_rows.column_names[3] == "store"
    assert result.new_rows.column_names[3:] == list(current)


def test_a_column_that_became_text_is_reported():
    create_table().to_csv("a.csv", index=False)
    create_table().assign(count=create_table()["store"]).to_csv("b.csv", index=False)
    kinds = tamis.compare("a.csv", "b.csv").to_pandas().set_index("column")["kind"]
    assert kinds["count"] == "type"


@pytest.mark.parametrize("row_count", [1, 2, 5])
def test_a_tiny_side_is_compared(row_count):
    result = tamis.compare(create_table(), create_table(1, row_count))
    assert result.row_counts == (960, row_count)
    assert "unit price" in result.to_html()


@pytest.mark.parametrize(
    "split",
    [
        "2024-03-01",
        "2024-03",
        "March 2024",
        "1 Mar 2024",
        "March 1st, 2024",
        "29/02/2024 23:30",
        "2024-03-01T09:00+09:00",
        "2024-03-01 00:00 UTC",
        "2024-03-01 01:00 Europe/Paris",
        "20240301",
        1709251200,
        "1709251200000",
        date(2024, 3, 1),
        np.datetime64("2024-03-01"),
        pd.Timestamp("2024-02-29 19:00", tz="America/New_York"),
    ],
    ids=str,
)
def test_split_reads_times_as_people_type_them(split):
    result = tamis.compare(create_stepped_table(), split=split)
    assert result.row_counts == (480, 480)
    assert get_drifted_columns(result) == ["unit price"]


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_split_reads_a_column_of_unix_times(unit):
    table = create_stepped_table()
    table["time"] = table["time"].astype(f"M8[{unit}]").astype("int64")
    assert tamis.compare(table, split="2024-03-01").row_counts == (480, 480)


def test_split_equals_two_tables_in_any_row_order():
    table = create_stepped_table().sample(frac=1, random_state=0, ignore_index=True)
    table.loc[:9, "time"] = pd.NaT
    table["month"] = table["time"].dt.month
    before, after = table[table["time"] < "2024-03"], table[table["time"] >= "2024-03"]
    result = tamis.compare(StringIO(table.to_csv(index=False)), split="2024-03")
    assert result.rows == tamis.compare(before, after, ignore="time,month").rows
    assert "Left out 10 rows with no time." in result.notes


def test_split_takes_a_named_column_of_numbers():
    table = create_stepped_table().assign(step=range(960))
    result = tamis.compare(table, split=100.5, time="step", ignore="time")
    assert result.row_counts == (101, 859)
    assert "step" not in result.compared


def test_a_split_state_continues_after_loading():
    result = tamis.compare(create_stepped_table(), split="2024-03")
    result.study.save("split.tamis")
    loaded = tamis.load("split.tamis")
    assert isinstance(loaded, PipelineState)
    split = loaded.merge(result.study).aggregators["split"]
    assert isinstance(split, TimeSplit)
    assert [side.row_count for side in split.sides] == [960, 960]
    assert split.boundary == result.study.aggregators["split"].boundary


def test_dask_gives_the_local_result():
    table = create_stepped_table()
    partitioned = dask.dataframe.from_pandas(table, npartitions=3)
    for options in {"split": "2024-03"}, {"current": create_table(1)}:
        assert tamis.compare(partitioned, **options).rows == tamis.compare(table, **options).rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv", "give two sources"),
        ("a.csv a.csv a.csv", "two sources, not 3"),
        ("- -", "only one of the two"),
        ("a.csv absent.csv", "absent.csv"),
        ("a.csv a.csv --time time", "give --split too"),
        ("a.csv a.csv --query x", "needs a database"),
        ("a.csv a.csv -o a.txt", ".html"),
        ("a.csv b.csv -o a.csv", "also an input"),
        ("a.csv b.csv -o b.csv", "also an input"),
        ("a.csv b.csv --columns count --ignore count", "no column is left"),
        ("a.csv --split 2030-01-01", "no row is at or after split 2030-01-01; column 'time' runs"),
        ("a.csv --split 2024", "no row is before split 2024-01-01"),
        ("a.csv --split 01/03/2024", "can be 2024-01-03 or 2024-03-01"),
        ("a.csv --split soon", "must be a number or a time"),
        ("a.csv --split 7", "holds dates"),
        ("a.csv --split 2024-03 --time count", "holds plain numbers"),
        ("a.csv --split 2024-03 --drop time", "no time column"),
    ],
)
def test_bad_input_has_another_status_than_drift(arguments, message, capsys):
    for name in "ab":
        create_table().to_csv(f"{name}.csv", index=False)
    assert main(["compare", *arguments.split(), "--fail-on-drift"]) == 2
    assert message in capsys.readouterr().err


def test_an_uncaught_exception_has_another_status_than_drift(monkeypatch, capsys):
    monkeypatch.setattr("tamis.cli.run_interruptibly", lambda main: 1 / 0)
    monkeypatch.setattr(
        "tamis.cli.gc", type("Collector", (), {"set_threshold": int, "freeze": int})
    )
    with pytest.raises(SystemExit, match="70"):
        run_process()
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_the_command_writes_rows_and_fails_on_drift():
    create_table().to_csv("a.csv", index=False)
    create_table(shift=2).to_csv("b.csv", index=False)
    assert main(["compare", "a.csv", "a.csv", "--fail-on-drift", "-o", "out.csv"]) == 0
    assert main(["compare", "a.csv", "b.csv", "-o", "out.parquet"]) == 0
    assert pd.read_parquet("out.parquet").equals(tamis.compare("a.csv", "b.csv").to_pandas())
    command = [sys.executable, "-m", "tamis", "compare", "a.csv", "-", "--fail-on-drift"]
    process = subprocess.run(command, input=Path("b.csv").read_bytes(), capture_output=True)
    assert process.returncode == 1
    assert process.stdout.splitlines()[1].startswith(b"unit price,")
