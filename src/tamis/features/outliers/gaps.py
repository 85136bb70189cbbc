"""Missing values in columns that have almost none."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.anomaly.component import CERTAIN_SCORE
from tamis.compute import Floats, Ints
from tamis.features.outliers.cells import MAX_FAULT_SHARE, RULE_WEIGHT
from tamis.features.outliers.findings import Finding, TableCheck, TableRows
from tamis.features.statistics import TableStatistics
from tamis.io.buffers import to_float_array


class GapCheck(TableCheck):
    """A column is required if at most `MAX_FAULT_SHARE` of it is missing, counting one more gap.

    A cell that the reader could not parse, and a number that is not finite, are gaps too.
    """

    weight = RULE_WEIGHT

    def __init__(self, statistics: TableStatistics, names: Sequence[str]) -> None:
        self._row_count = row_count = statistics.row_count
        #: The count of values in each required column.
        self.value_counts = {
            name: value_count
            for name in names
            if row_count - (value_count := statistics.columns[name].value_count) + 1
            <= MAX_FAULT_SHARE * row_count
        }

    def score(self, rows: TableRows) -> Floats:
        scores = np.zeros(len(rows.typed))
        for _, indices in self._find_gaps(rows.typed):
            scores[indices] = CERTAIN_SCORE
        return scores

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        for name, indices in self._find_gaps(rows.typed):
            counts = f"{self.value_counts[name]:,} of {self._row_count:,} rows"
            text = f"{name} missing ({counts} have a value)"
            for row in indices.tolist():
                yield Finding(row, CERTAIN_SCORE, (name,), text, f"{name} missing", 1.0)

    def _find_gaps(self, typed: pa.Table) -> Iterator[tuple[str, Ints]]:
        for name, column in zip(typed.column_names, typed.columns, strict=True):
            if name not in self.value_counts:
                continue
            if column.type in (pa.float32(), pa.float64()):
                if column.null_count or not _is_finite(column):
                    yield name, np.flatnonzero(~np.isfinite(to_float_array(column)))
            elif column.null_count:
                yield name, np.flatnonzero(to_float_array(pc.is_null(column)))


def _is_finite(column: pa.ChunkedArray) -> bool:
    """Return whether all values of a floating-point column without nulls are finite."""
    dtype = np.dtype(f"f{column.type.byte_width}")
    return all(
        np.isfinite(np.frombuffer(c.buffers()[1], dtype, len(c), c.offset * dtype.itemsize)).all()
        for c in column.chunks
        if len(c)
    )
