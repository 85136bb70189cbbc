import re
import threading

import numpy as np
import pyarrow as pa
import pytest
from rich.cells import cell_len

import tamis
from tamis.analyses.watch.analysis import WatchAnalysis
from tamis.analyses.watch.config import WatchConfig
from tamis.io.batch import RecordBatch
from tamis.render.cells import format_column
from tamis.render.terminal import print_alert


@pytest.mark.parametrize("width", [40, 80, 160])
def test_wide_tables_lose_whole_columns_and_say_so(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    rng = np.random.default_rng(0)
    table = pa.table({f"名{j}x": rng.integers(0, 10**6, 50) for j in range(22)})
    result = tamis.summarize(table, 5)
    lines = repr(result).splitlines()
    assert max(map(cell_len, lines)) <= width
    top = lines.index("") + 1
    shown = lines[top].split()[2:]
    for line, row in zip(lines[top + 2 :], result.rows.to_pylist(), strict=False):
        assert line.split()[2:] == [str(row[name]) for name in shown]
    left_out = " ".join(lines).partition("No room for")[2].partition(".")[0]
    assert [name for name in table.column_names if name not in left_out] == shown


def test_control_characters_and_markup_are_shown_not_obeyed(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    table = pa.table({"[red]\x1b[2J": [1, 2], "t": ["\x1b]0;x\x07\n\x9b", "[/b]:smile:\u202e"]})
    text = repr(tamis.summarize(table, 2))
    assert text.replace("\n", "").isprintable()
    for shown in (r"[red]\x1b[2J", r"\x1b]0;x\x07\n\x9b", r"[/b]:smile:\u202e"):
        assert shown in text


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1.0, 20.0], ["1", "20"]),
        ([1.5, 2.25, None], ["1.50", "2.25", ""]),
        ([3.38123e-5, 1.68e-5], ["0.00003381", "0.00001680"]),
        ([1.7e9 + 0.5, 1.7e9 + 1], ["1700000000.5", "1700000001.0"]),
        ([1.0, 2.0, 3.0, 1e300, 1e-300], ["1.000", "2.000", "3.000", "1e+300", "1e-300"]),
        ([float("inf"), 0.0], ["inf", "0"]),
    ],
)
def test_numbers_line_up_and_keep_their_differences(values, texts):
    column = pa.chunked_array([values])
    assert format_column("x", column, column) == texts


def test_an_alert_and_its_resolution_take_one_line_each(capsys):
    values = np.random.default_rng(0).normal(size=1000)
    values[900] = 70
    analysis = WatchAnalysis(WatchConfig({"a\x1b": values, "b": np.ones(1000)}, resolved=True))
    for event in analysis.stream(threading.Event()):
        if isinstance(event, RecordBatch):
            print_alert(event)
    alert, resolution = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"row 900  #1  score [\d.]+  a\\x1b 70 \(usually .*\)", alert)
    assert resolution == r"row 921  #1  resolved  a\x1b: back to normal after 1 row"


@pytest.mark.parametrize("function", ["summarize", "cluster", "outliers", "series"])
def test_long_column_names_are_abbreviated(function):
    names = [f"How satisfied are you with thing {i} in our survey? " * 9 for i in range(30)]
    values = np.random.default_rng(0).normal(size=(500, 30))
    values[5, 3] = 99
    table = pa.table([*values.T, np.ones(500)], [*names, "c" * 3000])
    text = repr(getattr(tamis, function)(table))
    assert len(text) < 12_000
    assert "c" * 50 not in text
    assert "thing 3 in" in " ".join(text.split())
