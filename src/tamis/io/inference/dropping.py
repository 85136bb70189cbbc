"""The removal of the columns that `ReadOptions.drop` names."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow
from tamis.io.column_names import find_columns
from tamis.io.context import ReadContext
from tamis.io.inference.hints import get_match_key
from tamis.io.inference.literals import mask_values
from tamis.io.raw_batch import RawBatch


def find_kept_names(names: list[str], context: ReadContext) -> list[str]:
    """Return `names` without the dropped ones. Those of the type hints may be absent."""
    known_names = context.type_hints.names if context.type_hints else []
    dropped = set(find_columns(context.options.drop, [*names, *known_names], "drop"))
    respelled_keys = set(map(get_match_key, dropped.difference(names)))
    kept = [n for n in names if n not in dropped and get_match_key(n) not in respelled_keys]
    if not kept:
        raise InputError("drop names every column; keep at least one")
    return kept


def select_columns(batch: RawBatch, kept_names: list[str]) -> RawBatch:
    """Return the kept columns of `batch`, without any text that can belong to another column."""
    names, kept = batch.cells.column_names, set(kept_names)
    if len(kept) == len(names):
        return batch
    cells = batch.cells
    if batch.surplus_cell_counts:
        # In a ragged row, a dropped cell can be shifted by up to the difference in cell count.
        is_safe = np.ones((len(names), len(cells)), np.int8)
        for index in (index for index, name in enumerate(names) if name not in kept):
            for row, count in batch.surplus_cell_counts.items():
                is_safe[max(0, index + min(count, 0)) : index + max(count, 0) + 1, row] = False
        # Taking copies the text, whereas a mask would leave it in the buffer.
        rows = to_arrow(np.arange(len(cells)))
        indices = (mask_values(rows, to_arrow(mask).cast(pa.bool_())) for mask in is_safe)
        cells = pa.table([column.take(next(indices)) for column in cells.columns], names)
    return replace(batch, cells=cells.select(kept_names), records=None)


def drop_present_columns(rows: RecordBatch, names: Iterable[str]) -> RecordBatch:
    """Return `rows` without those of the named columns that it has."""
    dropped = set()
    for name in names:
        with suppress(InputError):
            dropped.update(find_columns([name], rows.typed.column_names, "drop"))
    return rows.map_tables(lambda table: table.drop_columns(list(dropped))) if dropped else rows
