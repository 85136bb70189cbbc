import csv
import datetime
import json
import os

import pyarrow as pa
import pytest
from pyarrow import parquet

import tamis
from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.sinks import FileSink

SPECIAL_TEXTS = ["007", 'say "hi"', "a,b", "a;=b", "tab\there", "two\nlines", "cr\rhere", "é", ""]
FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1"]
NUMBERS = ["-1", "-1.5e-3", "+2", "-1,5", "-.5", "-5%", "-inf", "-"]


def write_tables(path, *tables, verbatim=False):
    with FileSink(path, verbatim).open() as writer:
        for table in tables:
            writer.write(RecordBatch.from_table(table))
    return list(map(str, writer.diagnostics))


def read_column(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file, delimiter="," if ".csv" in path.name else "\t")]


@pytest.mark.parametrize("name", ["out.csv", "out.TSV"])
def test_text_survives_batch_by_batch(tmp_path, name):
    write_tables(tmp_path / name, *(pa.table({"a,b": [text], "n": [1]}) for text in SPECIAL_TEXTS))
    assert read_column(tmp_path / name) == ["a,b", *SPECIAL_TEXTS]


def test_formulas_are_escaped_and_counted(tmp_path):
    path, table = tmp_path / "out.csv", pa.table({"=name": FORMULAS + NUMBERS})
    (message,) = write_tables(path, table)
    assert read_column(path) == [f"'{text}" for text in ["=name", *FORMULAS]] + NUMBERS
    assert "7 cells" in message
    assert write_tables(path, table, verbatim=True) == []
    assert read_column(path) == ["=name", *FORMULAS, *NUMBERS]


def test_every_format_takes_every_type(tmp_path):
    table = pa.table(
        {
            "list": [[1.0, float("inf")], None],
            "id": [2**63 - 1, None],
            "text": pa.array(["=1", None]).dictionary_encode(),
            "day": [datetime.date(2024, 2, 29), None],
            "bytes": [b"\xff", None],
        }
    )
    for ending in ("parquet", "jsonl", "csv"):
        write_tables(tmp_path / f"out.{ending}", table, table)
    assert parquet.read_table(tmp_path / "out.parquet").to_pylist() == 2 * table.to_pylist()
    first = {
        "list": [1, "inf"],
        "id": 2**63 - 1,
        "text": "=1",
        "day": "2024-02-29",
        "bytes": "/w==",
    }
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == 2 * [first, dict.fromkeys(first)]
    assert read_column(tmp_path / "out.csv")[1] == '[1.0, "inf"]'


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.parquet"
    path.write_text("old")
    with pytest.raises(ValueError, match="field names"):
        write_tables(path, pa.table({"a": [1]}), pa.table({"b": [1]}))
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)
    write_tables(path, pa.table({"a": [1]}))
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_under_any_name(tmp_path, link):
    (tmp_path / "in.csv").touch()
    link(tmp_path / "in.csv", tmp_path / "out.csv")
    with pytest.raises(InputError, match="also an input"):
        FileSink(tmp_path / "out.csv").refuse_inputs([tmp_path / "in.csv"])


@pytest.mark.parametrize(
    ("dtype", "last_value"),
    [("float32", 123456789.12), ("int64", 0.5), ("int8", 1 << 40), ("null", 0.5)],
)
def test_a_later_file_with_a_wider_type_keeps_its_values(tmp_path, dtype, last_value):
    first = pa.nulls(40_000) if dtype == "null" else pa.array([1, 2] * 20_000, dtype)
    paths = [tmp_path / "1.parquet", tmp_path / "2.parquet"]
    for path, values in zip(paths, [first, [last_value] * 2], strict=True):
        parquet.write_table(pa.table({"v": values, "x": [0.5, 1.5] * (len(values) // 2)}), path)
    tamis.cluster(paths, 1, labels=tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["v"][-1].as_py() == last_value
