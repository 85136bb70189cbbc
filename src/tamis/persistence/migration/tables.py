"""Converts format 1 record batches, and marks the tables of an array source."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tamis.io.tables import cast_all_to_first_type, cast_all_to_text, concat_tables
from tamis.persistence.migration.nodes import Node
from tamis.serialization import State, create_state


def concat_batches(batches: Sequence[Node]) -> State:
    """Return the state of one record batch with the rows of all `batches`."""
    cells = typed = concat_tables([batch["cells"] for batch in batches], cast_all_to_text)
    if any(batch["typed"] is not batch["cells"] for batch in batches):
        typed = concat_tables([batch["typed"] for batch in batches], cast_all_to_first_type)
    return create_state("record_batch", 1, cells=cells, typed=typed)


def convert_block_buffer(node: Node) -> State:
    """Return the state of the rows that wait for their block to fill."""
    rows = concat_batches(node["batches"]) if node["n_rows"] else None
    return create_state("block_buffer", 1, rows=rows)


def mark_array_tables(root: Node) -> Node:
    """Return a copy of `root` whose vector tables have the column type that marks an array.

    Format 1 had an `is_array` flag instead.
    """
    marked_tables: dict[int, pa.Table] = {}

    def convert(value: Any) -> Any:
        match value:
            case Node():
                return Node(value.class_name, convert(value.attributes))
            case dict():
                return {key: convert(item) for key, item in value.items()}
            case list():
                return [convert(item) for item in value]
            case pa.Table(column_names=["vector"]):
                return marked_tables.setdefault(id(value), _mark_array_table(value))
        return value

    return convert(root)


def _mark_array_table(table: pa.Table) -> pa.Table:
    dtype = table.schema.field(0).type
    if not pa.types.is_fixed_size_list(dtype):
        return table
    dtype = pa.list_(pa.field("tamis_array_item", dtype.value_type), dtype.list_size)
    return pa.table([table.column(0).cast(dtype)], ["vector"])
