"""Which columns are embedded if the user names none."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tamis.features.config import FeatureConfig, find_columns
from tamis.features.roles import create_fit_context
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch

_LINE_COLUMN = "text"  # The only column of a plain text file.


def infer_text_columns(typed: pa.Table, config: FeatureConfig, is_complete: bool) -> list[str]:
    """Return the free text among the selected columns, if they hold nothing else to compare.

    Unless `typed` `is_complete`, a column that is constant or empty may vary in later rows.
    """
    if not len(typed) or not any(map(pa.types.is_string, typed.schema.types)):
        return []
    requested = find_columns(config.columns, typed.column_names, "columns")
    statistics = TableStatistics(replace(config, columns=()), 0, len(typed))
    statistics.update(RecordBatch.from_table(typed), np.arange(len(typed)))
    roles = create_fit_context(statistics, has_fallback=False).roles
    if list(roles) == [_LINE_COLUMN] and roles[_LINE_COLUMN] in ("identifier", "category"):
        return [_LINE_COLUMN]
    if requested:
        roles = {name: roles[name] for name in requested}
    allowed = {"free text", "ignored", "other", *(() if requested else ("identifier",))}
    texts = [name for name, role in roles.items() if role == "free text"]
    for name, role in roles.items():
        column = statistics.columns[name]
        is_constant = role in ("constant", "empty") or (
            role == "category" and len(column.label_counts) == 1
        )
        is_constant |= role in ("number", "date") and column.minimum == column.maximum
        if role not in allowed and not (is_complete and is_constant):
            return []
    return texts
