"""Each source beside its own library's plain read: `python -m benchmarks.sources`.

The budget of `tamis.summarize(source)` is 1.5 times the plain read, plus the time of the same
summary on an array.
"""

import io
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import deltalake
import duckdb
import fsspec
import numpy as np
import pyarrow as pa
from pyarrow import csv, dataset, parquet

import tamis
from benchmarks.data import mixture
from benchmarks.servers import serve_http, serve_s3
from benchmarks.timing import heading, line, timed

ROW_COUNT, COLUMN_COUNT, PARTITION_COUNT, BATCH_ROWS = 500_000, 16, 8, 50_000
DUCKDB_CONFIG = {"autoinstall_known_extensions": False}


def measure_seconds(function):
    """Return the best time of up to three calls."""
    return timed(function, 3, 2.0)[1]


def read_url(read, url):
    """Download `url` and parse it with `read`."""
    filesystem, path = fsspec.url_to_fs(url)
    return read(io.BytesIO(filesystem.cat_file(path)))


def read_sqlite(path):
    """Return all rows as tuples."""
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT * FROM t").fetchall()


def read_duckdb(path):
    """Return all rows as an Arrow table."""
    with duckdb.connect(path, read_only=True, config=DUCKDB_CONFIG) as connection:
        return pa.table(connection.sql("SELECT * FROM t"))


def create_cases(array, root, http, s3):
    """Write `array` in each form, and return for each a source factory and the plain read."""
    table = pa.table({f"x{index}": column for index, column in enumerate(array.T)})
    parquet.write_table(table, root / "t.parquet", row_group_size=125_000)
    csv.write_csv(table, root / "t.csv")
    parts = table.append_column("p", [np.arange(ROW_COUNT) * PARTITION_COUNT // ROW_COUNT])
    for file_format in "parquet", "csv":
        options = {"format": file_format, "partitioning": ["p"], "partitioning_flavor": "hive"}
        dataset.write_dataset(parts, root / file_format, min_rows_per_group=100_000, **options)
        http.files[f"/t.{file_format}"] = (root / f"t.{file_format}").read_bytes()
    s3.pipe("bucket/t.parquet", http.files["/t.parquet"])
    deltalake.write_deltalake(root / "delta", table)
    with closing(sqlite3.connect(root / "t.sqlite")) as connection, connection:
        connection.execute(f"CREATE TABLE t ({','.join(table.column_names)})")
        connection.executemany(
            f"INSERT INTO t VALUES ({','.join('?' * COLUMN_COUNT)})", array.tolist()
        )
    with duckdb.connect(root / "t.duckdb", config=DUCKDB_CONFIG) as connection:
        connection.from_arrow(table).create("t")
    frames = [batch.to_pandas() for batch in table.to_batches(BATCH_ROWS)]

    def read_hive(path):
        return dataset.dataset(path, format=path.name, partitioning="hive").to_table()

    read_parquet_url = partial(read_url, parquet.read_table)
    named = {
        "Hive, Parquet": (root / "parquet", read_hive),
        "Hive, CSV": (root / "csv", read_hive),
        "Delta": (root / "delta", lambda path: pa.table(deltalake.DeltaTable(path).scan())),
        "HTTP, Parquet": (f"{http.url}/t.parquet", read_parquet_url),
        "HTTP, CSV": (f"{http.url}/t.csv", partial(read_url, csv.read_csv)),
        "S3, Parquet": ("s3://bucket/t.parquet", read_parquet_url),
        "SQLite": (root / "t.sqlite", read_sqlite),
        "DuckDB": (root / "t.duckdb", read_duckdb),
    }
    return {
        name: (partial(str, path), partial(read, path)) for name, (path, read) in named.items()
    } | {
        "Arrow dataset": (
            partial(dataset.dataset, root / "t.parquet"),
            dataset.dataset(root / "t.parquet").to_table,
        ),
        "Arrow stream": (
            partial(table.to_reader, BATCH_ROWS),
            lambda: table.to_reader(BATCH_ROWS).read_all(),
        ),
        "Iterator of pandas frames": (partial(iter, frames), lambda: list(map(pa.table, frames))),
    }


def main():
    """Print the table."""
    array = mixture(ROW_COUNT, columns=COLUMN_COUNT)[0].astype(float).round(4)
    tamis.summarize(array)
    array_seconds = measure_seconds(lambda: tamis.summarize(array))
    print(f"{ROW_COUNT:,} rows of {COLUMN_COUNT} numbers; on an array: {array_seconds:.2f} s")
    with tempfile.TemporaryDirectory() as directory, serve_http() as http, serve_s3() as s3:
        cases = create_cases(array, Path(directory), http, s3)
        heading("Source", "Plain read, s", "Budget, s", "`summarize`, s", "Share of the budget")
        for name, (create_source, read) in cases.items():
            read_seconds = measure_seconds(read)
            seconds = measure_seconds(lambda create=create_source: tamis.summarize(create()))
            budget = 1.5 * read_seconds + array_seconds
            line(
                name,
                *(f"{value:.2f}" for value in (read_seconds, budget, seconds, seconds / budget)),
            )


if __name__ == "__main__":
    main()
