import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import threading
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from scipy import sparse

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.arrays import is_array_schema
from tamis.io.sources import open_source

VALUES = {"k": ["é", "b", None], "n": [1, 2, 3], "x": [0.5, None, 2.5]}
CSV = "k,n,x\né,1,0.5\nb,2,\n,3,2.5\n".encode()
RECORDS = pa.table(VALUES).to_pylist()
ARRAY = np.arange(12.0).reshape(4, 3)


def write_to_bytes(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def create_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def write_stream(file):
    with pa.ipc.new_stream(file, pa.table(VALUES).schema) as writer:
        writer.write_table(pa.table(VALUES))


def create_workbook(*sheets, corner=(1, 1)):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                sheet.cell(corner[0] + i, corner[1] + j, cell)
    return write_to_bytes(book.save)


FORMATS = {
    "csv": CSV,
    "gzip": gzip.compress(CSV[:9]) + gzip.compress(CSV[9:]),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "zip": create_zip({"t.csv": CSV, "README.txt": "Hello", "__MACOSX/._t.csv": "\0"}),
    "parquet": write_to_bytes(lambda file: parquet.write_table(pa.table(VALUES), file)),
    "feather": write_to_bytes(lambda file: feather.write_feather(pa.table(VALUES), file)),
    "arrow stream": write_to_bytes(write_stream),
    "json lines": "\n".join(map(json.dumps, RECORDS)).encode(),
    "json": json.dumps(RECORDS).encode(),
    "indented json": json.dumps(RECORDS, indent=2).encode(),
    "xlsx": create_workbook([list(VALUES), *(record.values() for record in RECORDS)]),
}


@pytest.fixture
def pipe(monkeypatch):
    """Make standard input a pipe, and return the end to write to."""
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "wb", buffering=0) as sink:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield sink


@pytest.mark.parametrize("variant", FORMATS)
def test_every_format_by_path_and_by_pipe(read, save, pipe, variant):
    result = read(save(FORMATS[variant], "no ending"))
    assert (result.values, result.messages, result.source.progress) == (VALUES, "", 1)
    assert [b.typed for b in result.source.read_batches()] == [b.typed for b in result.batches]
    pipe.write(FORMATS[variant])
    pipe.close()
    result = read("-")
    assert (result.values, result.source.is_rereadable, result.source.paths) == (VALUES, False, [])


@pytest.mark.parametrize("variant", sorted(set(FORMATS) - {"csv"}))
def test_a_truncated_file_gives_a_one_line_error(read, save, variant):
    with pytest.raises(InputError, match=r"^\S*cut: [^\n]*;[^\n]*$"):
        read(save(FORMATS[variant][: len(FORMATS[variant]) // 2], "cut"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(1000), "not a table"),
        (np.random.default_rng(0).bytes(5000), "not a table"),
        (b"<!DOCTYPE html><html>", "export its table"),
        (b'{"a": 1}\n{"a": \n{"a": 3}\n', "line 2: it is not a JSON record"),
        (write_to_bytes(lambda file: np.save(file, ARRAY))[:-8], "cut short"),
        (write_to_bytes(lambda file: np.save(file, np.array([{}]))), "pickled"),
        (create_zip({"a.md": "", "b.png": ""}), "no table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_non_tabular_content_is_refused(read_text, content, cause):
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        read_text(content)


def test_missing_paths_are_refused(tmp_path):
    for source, cause in [("x.csv", "no such file"), ("*.csv", "matches"), ("", "no table")]:
        with pytest.raises(InputError, match=cause):
            open_source(tmp_path / source)


@pytest.mark.parametrize("lines", [[b"a,b\n1,2\n3,", b"4\n"], [b'{"a":1}\n{"a"', b":3}\n"]])
def test_a_slow_pipe_yields_rows_on_arrival(pipe, lines):
    watchdog = threading.Timer(20, pipe.close)
    watchdog.start()
    batches = open_source("-").read_batches()
    for data, value in zip(lines, [1, 3], strict=True):
        pipe.write(data)
        assert next(batches).typed["a"].to_pylist() == [value]
    watchdog.cancel()
    assert not pipe.closed


def test_several_files_globs_and_directories(read, save, tmp_path):
    paths = [
        save("day,n,x\n01/02/2024,1,0.5\n", "d/part1.csv"),
        save("X;N;Day\n1,5;2;25/02/2024\n", "d/part2.csv"),
        save("", "d/part3.csv"),
        save("26/02/2024,3,2.5\n", "d/part9.csv"),
        save(
            write_to_bytes(pl.DataFrame({"n": [4], "day": [date(2024, 3, 1)]}).write_parquet),
            "d/part10.pq",
        ),
    ]
    save("About", "d/README.md")
    for source in (paths, tmp_path / "d", f"{tmp_path}/d/part*"):
        result = read(source)
        assert result.source.paths == paths
        assert result.values["n"] == [1, 2, 3, 4]
        assert result.values["x"] == [0.5, 1.5, 2.5, None]
        assert [day.month for day in result.values["day"]] == [2, 2, 2, 3]
        assert "No x, so taken as missing" in result.messages
    with pytest.raises(InputError, match=r"other.csv \(p, q\) are not those of"):
        read([paths[0], save("p,q\n1,2\n", "other.csv")])


def test_integers_may_turn_to_decimals_in_the_next_file(read, tmp_path):
    for name, value in [("a", 1), ("b", 2.75)]:
        parquet.write_table(pa.table({"v": [value]}), tmp_path / f"{name}.parquet")
    assert read(tmp_path).values == {"v": [1, 2.75]}


@pytest.mark.usefixtures("small_batches")
def test_json_lines_whose_types_change(read_text):
    first = {"id": 2**63 + 1, "zip": "01234", "user": {"age": 1}, "at": "2024-01-31", "e": [1, 2]}
    late = [{"user": {"age": 2.75}, "e": [0.5, 1]}, {"user": {"age": "old"}, "new": 1}]
    result = read_text("\n".join(map(json.dumps, [first] * 1500 + late)))
    assert result.values["user.age"][-3:] == [1, 2.75, None]
    assert result.values["e"][-3:] == [[1, 2], [0.5, 1], None]
    assert (result.values["id"][0], result.values["zip"][0]) == (str(2**63 + 1), "01234")
    assert (result.cells["at"][0], result.values["at"][0]) == ("2024-01-31", datetime(2024, 1, 31))
    assert "'old' on line 1,502" in result.messages
    assert "Left out new" in result.messages


def test_a_sheet_with_a_title_and_a_footer(read_text):
    days = [datetime(2024, 1, day) for day in (1, 2, 3)]
    rows = [["Sales"], [], ["day", "n"], *zip(days, [1, "x", 2.5], strict=True), ["Total", 3.5]]
    result = read_text(create_workbook([["Read me"]], rows, corner=(2, 2)))
    assert result.values == {"day": days, "n": [1, None, 2.5]}
    assert "'x' on line 6" in result.messages
    assert "the sheet 'Sheet1'" in result.messages


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pa.record_batch,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        lambda values: pa.table(values).to_reader(),
        lambda values: pd.DataFrame(values).astype({"k": "category"}),
        lambda values: pl.DataFrame(values).cast({"k": pl.Categorical}),
        lambda _: RECORDS,
        lambda _: io.BytesIO(CSV),
        lambda _: io.StringIO(CSV.decode()),
    ],
)
def test_frames(read, make):
    assert read(make(VALUES)).values == VALUES


@pytest.mark.parametrize("source", [{"a": 1}, {"a": [1], "b": [1, 2]}, [[1], [1, 2]], None])
def test_non_tabular_objects_are_refused(read, source):
    with pytest.raises(InputError, match=r"^the data: .*; give"):
        read(source)


def test_an_index_of_periods_is_a_column_of_dates(read):
    series = pd.Series([5], pd.period_range("2024-02", periods=1, freq="M"), name="v")
    assert read(series).values == {"index": [datetime(2024, 2, 1)], "v": [5]}


def test_a_frames_types(read):
    columns = {
        "mixed": [1.5, "oops", 2],
        "price": [Decimal("1.25")] * 3,
        "wait": pd.to_timedelta([1, 2, 3], "min"),
        "zip": ["12345"] * 3,
        "e": [np.ones(2, np.float32)] * 3,
        7: [2**62 + 1] * 3,
    }
    result = read(pd.DataFrame(columns, index=pd.date_range("2024-01-31", periods=3)))
    assert result.typed.to_pylist()[1] == {
        "index": datetime(2024, 2, 1),
        **{
            "mixed": None,
            "price": 1.25,
            "wait": 120,
            "zip": "12345",
            "e": [1, 1],
            "7": 2**62 + 1,
        },
    }
    assert result.typed["e"].type == pa.list_(pa.float32(), 2)
    assert "'oops' on row 1" in result.messages


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_arrays(read, save, monkeypatch, dtype, order):
    monkeypatch.setattr(limits, "BATCH_ROWS", 3)
    array = ARRAY.astype(dtype, order)
    npy = write_to_bytes(lambda file: np.save(file, array))
    sources = [array, array.tolist(), save(npy, "a.npy"), sparse.coo_array(ARRAY)]
    for source in sources + [io.BytesIO(npy)] * (order == "C"):
        result = read(source)
        assert (result.values, is_array_schema(result.typed.schema)) == (
            {"vector": ARRAY.tolist()},
            True,
        )


def test_sparse_batches_are_bounded_in_bytes():
    batch = next(open_source(sparse.eye_array(200_000, format="csr")).read_batches())
    assert batch.typed.nbytes <= limits.BATCH_BYTES


@pytest.mark.parametrize(
    ("limit", "value", "content", "cause"),
    [
        ("MAX_COLUMNS", 2, CSV, "3 columns, and the limit is 2"),
        ("MAX_COLUMNS", 2, FORMATS["parquet"], "3 columns"),
        ("MAX_COLUMNS", 2, FORMATS["json lines"], "3 columns"),
        ("MAX_LINE_BYTES", 5000, b"a" * 20_000, "line 1: it is longer"),
        ("MAX_LINE_BYTES", 5000, b"1\n" * 5000 + b"a" * 20_000, "line 5,001: it is longer"),
        ("UNCHECKED_DECOMPRESSED_BYTES", 5000, bz2.compress(b"1,1\n" * 10**5), "500 times"),
        ("MAX_BUFFERED_BYTES", 5000, FORMATS["xlsx"], "save it as CSV"),
        ("MAX_SHEET_CELLS", 5, FORMATS["xlsx"], "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("small_batches")
def test_limits(read_text, monkeypatch, limit, value, content, cause):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=cause):
        read_text(content)


def test_reading_imports_no_pandas(save):
    irregular = "Title\nd;n;e;b\n31.01.24;1.234,5;[1, 2];true\n1 Feb 2024;x;;false\n;7%\n;2;;;9\n"
    paths = [str(save(content, name)) for name, content in {**FORMATS, "untidy": irregular}.items()]
    script = (
        "import sys; from tamis.io.sources import open_source\n"
        f"for path in {paths}: assert list(open_source(path).read_batches())\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
