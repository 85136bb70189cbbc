"""SQLite and DuckDB files, which are opened read-only."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from tamis.errors import InputError
from tamis.formatting import format_list
from tamis.io import limits
from tamis.io.extras import import_extra
from tamis.io.formats.arrow import PROBE_ROWS, split_arrow_batches
from tamis.io.formats.splits import SQLITE_MAGIC
from tamis.io.raw_batch import RawBatch
from tamis.io.sources.python import convert_column

LOG_SUFFIXES = ("-wal", ".wal")
"""What SQLite and DuckDB append to a database's path to name its write-ahead log."""

_MAX_LISTED_TABLES = 20
_DUCKDB_BATCH_ROWS = 8192  # The size of a row is unknown before it is read.
# With one thread, a join or an aggregate gives its rows in the same order on each pass.
_DUCKDB_CONFIG = {"autoinstall_known_extensions": False, "threads": 1}


def read_database(path: str, query: str | None) -> Iterator[RawBatch]:
    """Yield the rows of `query`, or of the only table if that is None."""
    with open(path, "rb") as file:
        is_sqlite = file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
    return split_arrow_batches((_read_sqlite if is_sqlite else _read_duckdb)(path, query))


def _read_sqlite(path: str, query: str | None) -> Iterator[pa.Table]:
    import sqlite3

    uri = f"{Path(path).resolve().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            connection.execute("PRAGMA query_only = ON")  # Also covers ATTACH and VACUUM INTO.
            if query is None:
                tables = connection.execute(
                    "SELECT name FROM sqlite_master "
                    "WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
                )
                # A covering index would return appended rows among the others.
                query = f"{_create_default_query(tables.fetchall())} NOT INDEXED"
            cursor, batch_rows = connection.execute(query), PROBE_ROWS
            names = [column[0] for column in cursor.description or ()]
            while rows := cursor.fetchmany(batch_rows):
                columns = [convert_column(values) for values in zip(*rows, strict=True)]
                yield (table := pa.Table.from_arrays(columns, names))
                # A Python object takes about 40 bytes more than its value.
                batch_rows = limits.get_batch_row_count(table.nbytes / len(rows) + 40 * len(names))
    except sqlite3.Error as error:
        raise _create_error("SQLite", error) from None


def _read_duckdb(path: str, query: str | None) -> Iterator[pa.RecordBatch]:
    duckdb = import_extra("duckdb", "duckdb")
    try:
        with duckdb.connect(path, read_only=True, config=_DUCKDB_CONFIG) as connection:
            if query is None:
                tables = connection.execute("SELECT schema_name, table_name FROM duckdb_tables()")
                query = _create_default_query(tables.fetchall())
            types = [statement.type for statement in connection.extract_statements(query)]
            if types != [duckdb.StatementType.SELECT]:  # COPY writes files even when read-only.
                raise InputError("query must be one SELECT statement; check --query")
            relation = connection.sql(query)
            # The method was renamed in DuckDB 1.5.
            open_reader = getattr(relation, "to_arrow_reader", None) or relation.fetch_arrow_reader
            yield from open_reader(_DUCKDB_BATCH_ROWS)
    except duckdb.Error as error:
        raise _create_error("DuckDB", error) from None


def _create_default_query(tables: list[Any]) -> str:
    """Return the query for the only one of `tables`, each a tuple of the parts of its name."""
    if not tables:
        raise InputError("the database has no table; give --query to read a view")
    if len(tables) > 1:
        names = format_list([".".join(t).removeprefix("main.") for t in tables], _MAX_LISTED_TABLES)
        raise InputError(f"the database has the tables {names}; give --query 'SELECT * FROM name'")
    return "SELECT * FROM " + ".".join('"' + part.replace('"', '""') + '"' for part in tables[0])


def _create_error(library: str, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0][:200]
    return InputError(f"{library} cannot read it ({cause}); check the file and --query")
