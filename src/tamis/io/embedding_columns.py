"""The derived columns that hold the embeddings of text columns. No output includes them."""

from collections.abc import Iterable

import pyarrow as pa

_PREFIX = "tamis_embedding:"


def get_embedding_name(name: str) -> str:
    """Return the name of the column that holds the embeddings of the column `name`."""
    return _PREFIX + name


def is_embedding_name(name: str) -> bool:
    """Return whether `name` is a result of `get_embedding_name`."""
    return name.startswith(_PREFIX)


def find_text_columns(names: Iterable[str]) -> list[str]:
    """Return the columns whose embeddings are among the columns `names`."""
    return [name.removeprefix(_PREFIX) for name in names if is_embedding_name(name)]


def drop_embeddings(table: pa.Table) -> pa.Table:
    """Return `table` without its embedding columns."""
    names = [*filter(is_embedding_name, table.column_names)]
    return table.drop_columns(names) if names else table
