"""What the checks of cells share: counts of labels, the error model, and quoting."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from tamis.compute import Floats, Ints, as_readonly
from tamis.features.statistics import TableStatistics
from tamis.formatting import format_percent, truncate_text
from tamis.io.buffers import to_float_array, to_string_array

#: One fault, such as one misspelling, affects at most this share of the rows that could have it.
#: It is the largest share that is within a quarter of 1%, the error rate that the checks target.
MAX_FAULT_SHARE = 0.0125
#: All faults together affect at most this share of a column. It allows four such faults.
MAX_ERROR_SHARE = 0.05
#: A fault can recur this often by coincidence, however few rows could have it.
MAX_COINCIDENT_COUNT = 3
#: A correct value is at least this many times as frequent as an error that replaces it. An error
#: in a group of 20 rows can then recur `MAX_COINCIDENT_COUNT` times and still be found.
MIN_COUNT_RATIO = 4
#: The weight of a check that gives `CERTAIN_SCORE`. It takes 1% of the rate, and scores about 8.
RULE_WEIGHT = 0.01


class LabelCounts(NamedTuple):
    """The distinct `labels` of a column and their `counts` in `row_count` rows.

    The rows are the whole table, unless `is_sampled`.
    """

    name: str
    labels: pa.Array
    counts: Ints
    row_count: int
    is_sampled: bool

    @classmethod
    def create(cls, name: str, statistics: TableStatistics, sample: pa.Table) -> Self:
        """Return the exact counts if `statistics` has them, and otherwise those in `sample`."""
        column = statistics.columns[name]
        counts = np.fromiter(column.label_counts.values(), np.int64)
        if counts.sum() == column.value_count:
            labels = to_string_array(list(column.label_counts))
            return cls(name, labels, counts, statistics.row_count, False)
        labels, sample_counts = pc.value_counts(read_labels(sample, name).drop_null()).flatten()
        counts = to_float_array(sample_counts).astype(np.int64)
        return cls(name, labels, counts, len(sample), len(sample) < statistics.row_count)


def describe_share(count: int, row_count: int, is_sampled: bool) -> str:
    """Return `3% of rows`, or `3% of 65,536 sampled rows`."""
    rows = f"{row_count:,} sampled rows" if is_sampled else "rows"
    return f"{format_percent(count / row_count)} of {rows}"


def compute_count_limit(mean: ArrayLike) -> Floats:
    """Return the largest plausible count of errors: three Poisson deviations above `mean`."""
    return np.maximum(MAX_COINCIDENT_COUNT, 1 + np.add(mean, 3 * np.sqrt(mean)))


def is_sporadic(
    counts: ArrayLike, correct_counts: ArrayLike, share: ArrayLike = MAX_FAULT_SHARE
) -> NDArray[np.bool_]:
    """Return whether `counts` can be one fault in `share` of the rows of a correct value."""
    limits = compute_count_limit(np.multiply(correct_counts, share))
    return np.maximum(counts, 1) <= np.minimum(limits, np.divide(correct_counts, MIN_COUNT_RATIO))


def read_labels(typed: pa.Table, name: str) -> pa.Array:
    """Return a column as strings. It is all null if it is absent or cannot be cast."""
    try:
        column = typed[name]
        column = column if pa.types.is_string(column.type) else column.cast(pa.string())
    except (KeyError, pa.ArrowException):
        return pa.nulls(len(typed), pa.string())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def read_indices(indices: pa.Array, null_index: int) -> Ints:
    """Return int32 `indices` as an array, with `null_index` for nulls."""
    if not len(indices):
        return np.empty(0, np.int32)
    values = np.frombuffer(indices.buffers()[1], np.int32, len(indices), 4 * indices.offset)
    return np.where(find_nulls(indices), null_index, values) if indices.null_count else values


def find_nulls(values: pa.Array) -> NDArray[np.bool_]:
    """Return whether each of the primitive or string `values` is null."""
    if not values.null_count:
        return np.zeros(len(values), bool)
    bits = np.unpackbits(np.frombuffer(values.buffers()[0], np.uint8), bitorder="little")
    return bits[values.offset : values.offset + len(values)] == 0


def get_string_buffers(texts: pa.Array) -> tuple[Ints, NDArray[np.uint8]]:
    """Return the offsets and the UTF-8 bytes of `texts`, without copying."""
    _, offsets, data = texts.buffers()
    if len(texts):
        starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    else:
        starts = np.zeros(1, np.int32)
    return as_readonly(starts), as_readonly(np.frombuffer(data or b"", np.uint8))


def quote_labels(*labels: str) -> list[str]:
    """Quote and truncate `labels`. A long common prefix is cut, so that their difference shows."""
    start = 0
    if len({truncate_text(label) for label in labels}) < len(set(labels)):
        shortest = min(map(len, labels))
        start = next((i for i in range(shortest) if len({t[i] for t in labels}) > 1), shortest)
        start -= 15  # Context before the difference, which lies beyond the 39 characters shown.
    return [f'"{truncate_text("…" * (start > 0) + label[start:])}"' for label in labels]
