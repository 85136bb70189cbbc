"""Each row of a file that grows, moves or is rotated is counted once, and as it was written."""

import gzip
import io
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


class LogWriter:
    """Appends numbered rows to app.log in pieces that end at any byte, and rotates the file."""

    def __init__(self, rng, file_format):
        self.rng, self.file_format = rng, file_format
        self.row_count, self.unwritten = 0, b""
        self._start_file()
        self.append()

    def append(self):
        for _ in range(self.rng.randint(1, 12)):
            value, note = 1000 + self.row_count, self.rng.choice(["née", "a,b", "two\nlines"])
            row = {"note": note, "value": value}
            line = json.dumps(row) if self.file_format == "jsonl" else f'"{note}",{value}'
            self.unwritten += f"{line}\n".encode()
            self.row_count += 1
        self.write(self.rng.randint(1, len(self.unwritten)))

    def write(self, size=None):
        data, self.unwritten = self.unwritten[:size], self.unwritten[size:] if size else b""
        with open("app.log", "ab") as file:
            file.write(data)

    def rotate(self):
        self.write()
        paths = sorted(Path().glob("app.log.*"), key=lambda path: -int(path.name.split(".")[2]))
        for path in paths:
            _, _, number, *suffix = path.name.split(".")
            path.rename(".".join(["app.log", str(int(number) + 1), *suffix]))
        method = self.rng.choice(["rename", "copytruncate", "compress"])
        if method == "rename":
            os.rename("app.log", "app.log.1")
        elif method == "copytruncate":
            shutil.copy("app.log", "app.log.1")
        else:
            Path("app.log.1.gz").write_bytes(gzip.compress(Path("app.log").read_bytes()))
        self._start_file()
        self.append()

    def _start_file(self):
        Path("app.log").write_bytes(b"note,value\n" * (self.file_format == "csv"))


@pytest.mark.filterwarnings("ignore::tamis.TamisWarning")
@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
@pytest.mark.parametrize("command", ["summarize app.log*", "watch app.log --no-follow"])
@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_counted_exactly_once(seed, command, file_format, capsys):
    rng = random.Random(seed)
    writer = LogWriter(rng, file_format)
    for _ in range(3):
        writer.append()
    arguments = [*command.split(), "--state", "s", "--columns", "value"]
    for _ in range(12):
        assert main(arguments) == 0, capsys.readouterr().err
        for _ in range(rng.randint(0, 3)):
            rng.choice([writer.append, writer.append, writer.rotate])()
    writer.write()
    assert main(arguments) == 0
    result = tamis.summarize("s", 1000)
    assert sorted(result.rows["value"].to_pylist()) == [*range(1000, 1000 + writer.row_count)]
    assert result.n_rows == writer.row_count == result.weights.sum()


def create_frame(row_count, seed):
    values = np.random.default_rng(seed).normal(size=(row_count, 2)).round(4)
    return pd.DataFrame(values, columns=["x", "y"])


def count_rows(source):
    return tamis.summarize(source, 2, state="s").n_rows


def test_a_last_line_without_a_line_end_is_in_the_result_and_can_grow():
    Path("a.csv").write_text("x\n1\n2\n3")
    assert (count_rows("a.csv"), count_rows("a.csv"), tamis.load("s").n_rows) == (3, 3, 3)
    Path("a.csv").write_text("x\n1\n2\n345\n")
    assert count_rows("a.csv") == 3
    assert sorted(tamis.summarize("s", 3).rows["x"].to_pylist()) == [1, 2, 345]


def test_files_of_one_unterminated_row_are_told_apart():
    for day in range(4):
        Path("today.jsonl").write_text(json.dumps({"x": day, "y": day**2}))
        assert tamis.summarize("today.jsonl", 1, state="s").n_rows == day + 1


def test_a_copy_counts_only_beside_its_original():
    create_frame(50, 0).to_csv("a.csv", index=False)
    shutil.copy("a.csv", "b.csv")
    assert (count_rows("a.csv"), count_rows("b.csv")) == (50, 100)
    os.mkdir("archive")
    shutil.move("a.csv", "archive/a.csv")
    assert count_rows(["archive/a.csv", "b.csv"]) == 100


@pytest.mark.parametrize(
    "versions",
    [
        (["1", "23"], ["12", "3"]),
        ([True, False], [False, True]),
        ([[1, 2], [3, 4]], [[1, 2], [3, 5]]),
        ([["a"], ["b"]], [["a"], ["c"]]),
    ],
)
def test_a_change_in_any_type_of_column_makes_another_file(versions):
    for index, values in enumerate(versions):
        pd.DataFrame({"x": [0.5, 1.5], "other": values}).to_parquet("a.parquet")
        assert count_rows("a.parquet") == 2 * (index + 1)


def test_tamis_row_means_the_same_in_the_result_and_in_the_scores():
    first, second, appended = create_frame(500, 0), create_frame(400, 1), create_frame(100, 2)
    appended.loc[7, "x"] = 99
    first.to_csv("1.csv", index=False)
    second.to_csv("2.csv", index=False)
    tamis.outliers(["1.csv", "2.csv"], state="s")
    appended.to_csv("1.csv", index=False, header=False, mode="a")
    result = tamis.outliers("1.csv", state="s", scores="scores.csv")
    scores = pd.read_csv("scores.csv")
    assert list(scores.tamis_row) == [*range(500), *range(900, 1000)]
    assert result.indices[0] == scores.tamis_row[scores.x.idxmax()] == 907
    tamis.outliers(second, state="s", scores="scores.csv")
    assert list(pd.read_csv("scores.csv").tamis_row) == [*range(1000, 1400)]


def test_the_next_file_keeps_the_date_order():
    pd.DataFrame({"day": [f"{day}/03/2024" for day in range(10, 29)]}).to_csv("1.csv", index=False)
    pd.DataFrame({"day": ["01/04/2024"]}).to_csv("2.csv", index=False)
    tamis.summarize("1.csv", 19, state="s")
    days = tamis.summarize("2.csv", state="s").study.features.statistics.columns["day"]
    assert pd.Timestamp(days.maximum, unit="s") == pd.Timestamp("2024-04-01")


def test_files_rotated_before_the_first_watch_are_not_read(capsys):
    create_frame(30, 0).to_csv("app.log.1", index=False)
    create_frame(50, 1).to_csv("app.log", index=False)
    os.utime("app.log.1", (0, 0))
    for expected_count in 50, 60:
        assert main(["watch", "app.log", "--no-follow", "--state", "s"]) == 0
        assert tamis.load("s").n_rows == expected_count
        os.rename("app.log.1", f"app.log.{expected_count}")
        os.rename("app.log", "app.log.1")
        create_frame(10, expected_count).to_csv("app.log", index=False)


def test_a_pipe_counts_more_outliers_than_it_keeps():
    frame = create_frame(700_000, 0)
    frame.loc[::70, "x"] = 500
    pipe = io.BytesIO(frame.to_csv(index=False).encode())
    assert tamis.outliers(pipe).n_odd == pytest.approx(10_000, rel=0.15)
