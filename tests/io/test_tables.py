"""Delta tables and database files."""

import gzip
import json
import pickle
import sqlite3
import sys
from contextlib import closing
from datetime import date

import deltalake
import duckdb
import pyarrow as pa
import pytest

from tamis.errors import InputError
from tamis.io.options import ReadOptions
from tamis.io.sources import open_source

DUCKDB_CONFIG = {"autoinstall_known_extensions": False}


def append_rows(path, numbers, **columns):
    table = pa.table({"n": numbers, "site": ["a b/%é"] * len(numbers), **columns})
    deltalake.write_deltalake(path, table, mode="append", schema_mode="merge", partition_by="site")


def execute_script(path, script):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    else:
        with duckdb.connect(path, config=DUCKDB_CONFIG) as connection:
            connection.execute(script)


@pytest.fixture(params=["sqlite", "duckdb"])
def database(request, tmp_path):
    path = tmp_path / f"a #b.{request.param}"
    script = (
        """CREATE TABLE "my t" (n INTEGER, k TEXT); INSERT INTO "my t" VALUES (2, 'é'), (1, NULL)"""
    )
    execute_script(path, script)
    return path


def test_delta_rows_are_current_and_in_write_order(read, tmp_path):
    append_rows(path := tmp_path / "my table", [0, 99])
    deltalake.DeltaTable(path).delete("n = 99")
    append_rows(path, [1])
    deltalake.DeltaTable(path).create_checkpoint()
    append_rows(path, [2], added=[0.5])
    expected = {"n": [0, 1, 2], "site": ["a b/%é"] * 3, "added": [None, None, 0.5]}
    assert read(path).values == read(tmp_path).values == read(tmp_path / "*").values == expected
    splits = pickle.loads(pickle.dumps(open_source(path).split(1)))
    assert [read(split).values["n"] for split in splits] == [[0], [1], [2]]
    (source,) = open_source(path).split_by_file()
    assert [file.is_file() for file in source.paths] == [True] * 3
    append_rows(path, [3])
    assert (source.identity, read(source).values) == (str(path), expected)
    assert source.get_stamp() != open_source(path).get_stamp()


def test_delta_columns_have_the_types_of_the_table(read, tmp_path):
    values = {"day": [date(2024, 1, 2), None], "user": [{"age": 3}] * 2, "tags": [["a"]] * 2}
    deltalake.write_deltalake(tmp_path, pa.table(values), partition_by="day")
    cells = read(tmp_path).cells
    assert (set(cells.pop("day")), cells) == (
        {*values["day"]},
        {"user.age": [3, 3], "tags": [["a"]] * 2},
    )
    deltalake.DeltaTable(tmp_path).delete()
    assert not list(open_source(tmp_path).read_batches())


def test_files_of_a_delta_table_are_not_read_silently(read, tmp_path):
    append_rows(tmp_path, [0])
    for source in next(tmp_path.glob("site=*")), tmp_path / "**/*.parquet":
        with pytest.raises(InputError, match="belong to the Delta table"):
            open_source(source)
    assert "with any deleted rows" in read(open_source(tmp_path).paths).messages


@pytest.mark.parametrize("feature", ["deletionVectors", "columnMapping"])
def test_unsupported_delta_features_are_refused(tmp_path, feature):
    append_rows(tmp_path, [0])
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": [feature], "writerFeatures": [feature]}
    (tmp_path / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(InputError, match=feature):
        open_source(tmp_path)


def test_a_corrupt_delta_log_is_an_input_error(tmp_path):
    append_rows(tmp_path, [0])
    (tmp_path / f"_delta_log/{0:020}.json").write_text("{")
    with pytest.raises(InputError, match=r"^[^\n]*$"):
        open_source(tmp_path)


def test_the_only_table_or_a_query_is_read(read, database):
    assert read(database).values == {"n": [2, 1], "k": ["é", None]}
    query = 'SELECT n + 1 AS m FROM "my t" ORDER BY n; -- sorted'
    assert read(database, query=query).values == {"m": [2, 3]}
    (source,) = open_source(database, ReadOptions(query=query)).split_by_file()
    assert source.identity.startswith(f"{database}#")
    stamp = source.get_stamp()
    execute_script(database, "CREATE TABLE other (x INTEGER)")
    assert source.get_stamp() != stamp
    with pytest.raises(InputError, match=r"tables my t, other; give --query"):
        read(database)


@pytest.mark.parametrize(
    "query",
    ['DELETE FROM "my t"', "SELECT * FROM absent", "VACUUM INTO 'copy'", "COPY \"my t\" TO 'copy'"],
)
def test_invalid_queries_change_nothing(read, database, monkeypatch, query):
    monkeypatch.chdir(database.parent)
    expected = database.read_bytes()
    with pytest.raises(InputError, match=r"^[^\n]*--query$"):
        read(database, query=query)
    assert database.read_bytes() == expected
    assert not any(path.stat().st_size for path in database.parent.glob("copy"))


def test_sqlite_types_can_vary_and_the_log_is_read(read, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "d", isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (v)")
        stamp = open_source(path).get_stamp()
        values = [*range(100), 2.5, "n/a"]
        connection.execute("INSERT INTO t VALUES " + ",".join(["(?)"] * len(values)), values)
        assert open_source(path).get_stamp() != stamp
        batches = open_source(path).read_batches()
        assert [v for batch in batches for v in batch.typed["v"].to_pylist()] == [
            *values[:-1],
            None,
        ]


def test_misplaced_queries_and_databases_are_refused(read, save, database):
    for source in save("n\n1\n"), {"n": [1]}:
        with pytest.raises(InputError, match="only to a local SQLite or DuckDB file"):
            read(source, query="SELECT 1")
    with pytest.raises(InputError, match="a database cannot be streamed"):
        read(save(gzip.compress(database.read_bytes(), 1)))


def test_a_missing_library_names_its_extra(read, tmp_path, monkeypatch):
    append_rows(tmp_path / "delta", [0])
    execute_script(tmp_path / "d.duckdb", "CREATE TABLE t (n INTEGER)")
    for module, source, extra in [
        ("deltalake", tmp_path / "delta", "delta"),
        ("duckdb", tmp_path / "d.duckdb", "duckdb"),
        ("fsspec", "memory://t.csv", "remote"),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(InputError, match=rf"pip install 'tamis\[{extra}\]'$"):
            read(source)
