import csv
import io
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from rich.text import Text

import tamis
from tamis.cli import main

COMMAND = [sys.executable, "-m", "tamis"]


@pytest.fixture(autouse=True)
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(size=(500, 3)).round(4)
    frame = pd.DataFrame(values, columns=list("abc")).assign(note="=1+1")
    frame.to_csv("t.csv", index=False)
    frame.assign(when=pd.Timestamp("2024-01-01 00:00:00.000000001")).to_parquet("t.parquet")
    np.save("t.npy", values)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "header.csv").write_text("a,b\n")
    (tmp_path / "words.csv").write_text("name,town\nAda,London\nBob,Paris\n")


def parse_row_indices(text):
    return [int(row["tamis_row"]) for row in csv.DictReader(io.StringIO(text))]


def get_loaded_modules(*commands):
    script = (
        "import sys; from tamis.cli import main\n"
        f"assert not any(main(command.split()) for command in {commands})\n"
        "print(*sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", {}),
        ("--diverse --seed 3", {"goal": "diverse", "random_state": 3}),
        ("--metric manhattan --ignore a", {"metric": "manhattan", "ignore": "a"}),
        ("--columns a,b --columns c --sep , --header", {}),
    ],
)
def test_a_pipe_gets_the_librarys_rows_as_csv(capsys, options, settings):
    assert main(["summarize", "t.csv", "-k", "5", *options.split()]) == 0
    out, err = capsys.readouterr()
    assert parse_row_indices(out) == tamis.summarize("t.csv", 5, **settings).indices.tolist()
    assert out.count(",'=1+1\n") == 5
    assert "random rows" in err
    assert "5 cells" in err


def test_standard_input_gives_the_files_result():
    with open("t.csv") as file:
        process = subprocess.run(
            [*COMMAND, "summarize", "-"], input=file.read(), capture_output=True, text=True
        )
    assert parse_row_indices(process.stdout) == tamis.summarize("t.csv").indices.tolist()


def test_an_output_file_gets_typed_rows(capsys):
    assert main(["summarize", "t.csv", "-o", "out.parquet"]) == 0
    assert capsys.readouterr().out == ""
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), tamis.summarize("t.csv").to_pandas()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv", "missing.csv"),
        ("empty.csv", "empty.csv"),
        ("header.csv", "header.csv"),
        ("words.csv", "words.csv: no numeric, date or category column"),
        ("t.csv -k 0", "k must be"),
        ("t.csv -k many", "many"),
        ("t.csv --seed -1", "seed"),
        ("t.csv --metric taxi", "taxi"),
        ("t.csv --colums a", "--colums"),
        ("t.csv --ignore \x1b[2J", r"\x1b[2J"),
        ("t.csv -o ./t.csv", "also an input"),
        ("missing.csv -o out.xls", ".parquet"),
        ("missing.csv -o nowhere/out.csv", "no directory"),
    ],
)
def test_bad_input_gets_one_line(capsys, arguments, cause):
    assert main(["summarize", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert len(err.splitlines()) == 1
    assert cause in err


@pytest.mark.parametrize(
    "command",
    ["cluster t.csv", "outliers t.csv", "series t.csv", "report t.csv", "watch t.csv", "demo"],
)
def test_a_negative_seed_gets_one_line(capsys, command):
    assert main([*command.split(), "--seed", "-1"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "seed must be a whole number of at least 0, not -1" in message


def test_the_demo_finds_all_three_cultivars(capsys):
    assert main(["demo"]) == 0
    out, err = capsys.readouterr()
    assert {row["cultivar"] for row in csv.DictReader(io.StringIO(out))} == {"A", "B", "C"}
    assert "tamis summarize" in err
    assert main(["demo"]) == 0
    assert all(map(os.path.exists, ["tamis-demo.html", "tamis-demo-2.html"]))


def test_a_terminal_gets_a_table(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["summarize", "t.csv"]) == 0
    lines = Text.from_ansi(capsys.readouterr().out).plain.splitlines()
    assert lines[2].split() == ["row", "share", "a", "b", "c", "note"]


def test_help_loads_no_numeric_library():
    loaded = get_loaded_modules("--help", "--version", "summarize --help")
    assert not loaded & {"numpy", "pyarrow", "numba", "duckdb"}


def test_commands_load_neither_pandas_nor_scikit_learn():
    loaded = get_loaded_modules(
        "demo",
        "summarize t.csv --diverse -o out.parquet",
        "summarize t.parquet -o out.jsonl",
        "summarize t.parquet",
        "summarize t.npy",
        "cluster t.parquet --labels out.csv --state a.tamis",
        "outliers t.parquet --scores out.parquet",
        "outliers t.csv --group-by a",
        "watch t.csv --no-follow --state b.tamis",
    )
    assert not loaded & {"pandas", "sklearn"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        [*COMMAND, "summarize", "t.csv"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


def test_ctrl_c_is_quiet_and_writes_nothing():
    with subprocess.Popen(
        [*COMMAND, "summarize", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # More than a pipe holds, so that the command is reading by the time this returns.
        process.stdin.write(b"a,b\n" + b"1,2\n3,4\n" * 300_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    assert not os.path.exists("out.csv")
