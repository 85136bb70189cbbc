import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main

N, SPIKE = 2400, 1500


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(0, 0.1, N)
    load = (np.sin(np.arange(N) * np.pi / 24) + noise).round(3)
    load[SPIKE] = 4
    return pd.DataFrame(
        {"when": pd.date_range("2024-01-01", periods=N, freq="30min"), "load": load}
    )


def test_incidents_are_in_the_files_own_timestamps(frame):
    frame.to_csv("t.csv", index=False, date_format="%d.%m.%Y %H:%M")
    result = tamis.series("t.csv")
    (row,) = result.rows.to_pylist()
    assert row["start"] <= frame.when[SPIKE] == row["when"] <= row["end"]
    assert (row["channel"], row["tamis_row"], row["score"]) == ("load", SPIKE, row["tamis_score"])
    assert row["tamis_reason"].startswith("spike to 4 ")
    assert result.batch.cells["start"][0].as_py() == row["start"].strftime("%d.%m.%Y %H:%M")
    assert "every 48 steps (1 day)" in repr(result)


def test_shuffled_and_repeated_rows_get_the_scores_of_sorted_ones(frame):
    plain = tamis.series(frame).scores
    order = np.random.default_rng(0).permutation(np.r_[:N, 100:150])
    mixed = pd.concat([frame.iloc[order], pd.DataFrame({"load": [99.0]})])
    result = tamis.series(mixed, scores="s.csv")
    np.testing.assert_array_equal(result.scores, np.r_[plain[order], np.nan])
    assert order[result.rows["tamis_row"][0].as_py()] == SPIKE
    assert all(
        word in " ".join(result.notes) for word in ("Sorted", "Averaged 50", "without a time")
    )
    written = pd.read_csv("s.csv")
    np.testing.assert_allclose(written.tamis_score, result.scores, 1e-6)
    np.testing.assert_array_equal(written.load, mixed.load)


def test_gaps_are_reported_apart(frame):
    frame.loc[2000:2009, "load"] = np.nan
    result = tamis.series(frame.drop(range(500, 630)))
    assert [tuple(gap.values()) for gap in result.gaps.to_pylist()] == [
        (frame.when[499], frame.when[630]),
        (frame.when[1999], frame.when[2010]),
    ]
    assert result.rows["tamis_row"].to_pylist() == [SPIKE - 130]
    assert "2 gaps" in repr(result)


def test_a_stray_date_costs_no_memory(frame):
    frame.loc[7, "when"] = pd.Timestamp("1970-01-01")
    result = tamis.series(frame)
    assert len(result.timeline.values) < 2 * N
    assert result.rows["tamis_row"].to_pylist() == [SPIKE]


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"x": 1_700_000_000 + 60 * np.arange(N)}, "x"),
        ({"x": np.arange(N)[::-1] / 360}, "x"),
        ({"epoch": np.random.default_rng(0).permutation(N)}, "epoch"),
        (
            {"sensor_id": 7, "seconds": np.random.default_rng(0).exponential(size=N).cumsum()},
            "seconds",
        ),
        ({"note": "a"}, None),
    ],
)
def test_the_time_column_is_found(frame, columns, time):
    result = tamis.series(frame[["load"]].assign(**columns))
    assert (result.time, result.compared) == (time, ["load"])
    assert result.rows["tamis_row"][0].as_py() == SPIKE


def test_columns_can_be_named(frame):
    frame = frame.assign(other=frame.load[::-1].to_numpy(), step=np.arange(N))
    assert set(tamis.series(frame).rows["channel"].to_pylist()) == {"load", "other"}
    (row,) = tamis.series(frame, "OTHER", time="step").rows.to_pylist()
    assert row["start"] <= N - 1 - SPIKE <= row["end"]


def test_arrays_series_and_pipes_agree(frame):
    expected = tamis.SeriesDetector(random_state=0).fit(frame.load).anomaly_scores_
    pipe = io.BytesIO(frame.to_csv(index=False).encode())
    indexed = frame.set_index("when").load.tz_localize("Asia/Tokyo")
    for source in frame.load.to_numpy(), list(frame.load), frame.load, indexed, pipe:
        result = tamis.series(source)
        np.testing.assert_array_equal(result.scores, expected)
        assert result.rows["tamis_row"].to_pylist() == [SPIKE]


def test_a_clean_series_gives_an_empty_table_and_a_plot(frame):
    result = tamis.series(frame.load.to_numpy()[:1000])
    assert result.to_pandas().empty
    assert repr(result).startswith("No incidents")
    result.plot().savefig(io.BytesIO())


def test_the_plot_is_an_envelope_and_takes_names_as_they_are(frame):
    values = np.resize(frame.load[:960].to_numpy(), 30_000)
    values[12_345] = 9
    figure = tamis.series({r"$\nonsense{$": values}).plot()
    figure.savefig(io.BytesIO())
    drawn = figure.axes[0].lines[0].get_ydata()
    assert len(drawn) <= 4000
    assert drawn.max() == 9


def test_the_command_writes_all_three_files(frame, tmp_path):
    frame.to_csv("t.csv", index=False)
    assert not main(
        ["series", "t.csv", "-o", "i.jsonl", "--scores", "s.parquet", "--plot", "p.png"]
    )
    assert pd.read_json("i.jsonl", lines=True).tamis_row.tolist() == [SPIKE]
    assert pd.read_parquet("s.parquet").tamis_score.idxmax() == SPIKE
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_loads_no_heavy_library(frame):
    frame.drop(range(50, 90)).to_csv("t.csv", index=False)
    script = (
        "import sys; from tamis.cli import main\n"
        "assert not main('series t.csv --scores s.csv'.split())\n"
        "assert not {'pandas', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("short.csv", "short.csv: the series is too short"),
        ("one.csv", "too short"),
        ("none.csv", "no rows"),
        ("words.csv", "no column of numbers"),
        ("t.csv --column laod", "did you mean 'load'"),
        ("t.csv --column note", "does not hold numbers"),
        ("t.csv --time note", "dates or numbers"),
        ("t.csv --window 2000", "600 or less"),
        ("t.csv --window day", "number of steps"),
        ("t.csv --plot p.txt", ".png"),
        ("t.csv --scores t.csv", "also an input"),
    ],
)
def test_bad_input_gets_one_line(frame, arguments, message, capsys):
    frame = frame.assign(note="a")
    for name, n_rows in ("t", N), ("short", 20), ("one", 1), ("none", 0):
        frame[:n_rows].to_csv(f"{name}.csv", index=False)
    frame.drop(columns="load").to_csv("words.csv", index=False)
    assert main(["series", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
