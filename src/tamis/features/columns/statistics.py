"""The mergeable statistics of one column."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import accumulate
from typing import NamedTuple, Self

from tamis.io.values import MAX_PLACEHOLDER_LABELS
from tamis.serialization import State, StateReader, create_state

#: Pruning keeps this many labels, and is due at twice as many. It is 8 times the 256 labels that
#: must cover half of a category, so that those are still counted when their ranks vary by block.
MAX_LABEL_COUNT = 2048
#: The budget for the label counts of a table. It holds 4,096 labels of 20 bytes in 273 columns.
LABEL_BUDGET_BYTES = 128 << 20
_LABEL_OVERHEAD_BYTES = 100  # A str header (49), an int (28) and a dict entry (24) in CPython.
MAX_VECTOR_WIDTH = 10**9 - 1  # The largest width that the type of a sparse vector can state.


class ColumnStatistics(NamedTuple):
    """Immutable statistics of one column.

    Attributes
    ----------
    kind : str
        "empty", "other", or one of the `kinds` of a column encoder: "number", "date", "label",
        "vector" or "sparse".
    value_count : int
        The number of values that are not missing.
    minimum, maximum : float
        The range of the finite values. Dates are Unix seconds.
    width : int
        The dimension of a vector.
    label_counts : mapping of str to int
        The counts of the most frequent labels. They are lower bounds once labels were pruned.
    """

    kind: str = "empty"
    value_count: int = 0
    minimum: float = math.inf
    maximum: float = -math.inf
    width: int = 1
    label_counts: Mapping[str, int] = {}

    def merge(self, other: "ColumnStatistics", label_budget: int) -> "ColumnStatistics":
        """Return the statistics of both. Values of a second kind or width count as missing.

        Only a few labels, which may be placeholders, yield to later numbers or dates.
        """
        if 0 < len(self.label_counts) <= MAX_PLACEHOLDER_LABELS and other.kind in (
            "number",
            "date",
        ):
            return other
        if self.kind != "empty" and (self.kind, self.width) != (other.kind, other.width):
            return self
        label_counts = self.label_counts
        if other.label_counts:
            (label_counts := Counter(label_counts)).update(other.label_counts)
            is_full = len(label_counts) > 2 * MAX_LABEL_COUNT
            if is_full or _count_label_bytes(label_counts) > label_budget:
                label_counts = prune_label_counts(label_counts, label_budget)
            label_counts = dict(label_counts)
        return ColumnStatistics(
            other.kind,
            self.value_count + other.value_count,
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            other.width,
            label_counts,
        )

    def get_top_labels(self, count: int) -> list[str]:
        """Return up to `count` labels by descending count, with ties in lexicographic order."""
        counts = self.label_counts
        return sorted(sorted(counts), key=counts.__getitem__, reverse=True)[:count]

    def to_state(self) -> State:
        """Return the state. The order of the labels breaks ties in later pruning."""
        return create_state(
            "column_statistics",
            1,
            kind=self.kind,
            value_count=self.value_count,
            minimum=self.minimum,
            maximum=self.maximum,
            width=self.width,
            labels=list(self.label_counts),
            label_counts=list(self.label_counts.values()),
        )

    @classmethod
    def from_state(cls, reader: StateReader, kinds: Mapping[str, bool], row_count: int) -> Self:
        """Restore the statistics of `row_count` rows. `kinds` says which kinds have a range."""
        reader.check_type("column_statistics")
        kind = reader.get_string("kind", kinds)
        value_count = reader.get_int(
            "value_count", *((0, 0) if kind == "empty" else (1, row_count))
        )
        minimum, maximum = reader.get_float("minimum"), reader.get_float("maximum")
        if kinds[kind]:
            is_valid = -math.inf < minimum <= maximum < math.inf
            reader.require(is_valid, "minimum", "and maximum are not a finite range")
        labels = read_unique_strings(reader, "labels")
        counts = reader.get_list("label_counts", int, len(labels))
        is_valid = min(counts, default=1) >= 1 and sum(counts) <= value_count
        reader.require(is_valid, "label_counts", "must be positive and sum to at most value_count")
        width = reader.get_int("width", 0, MAX_VECTOR_WIDTH)
        return cls(
            kind, value_count, minimum, maximum, width, dict(zip(labels, counts, strict=True))
        )


def get_label_budget(label_column_count: int) -> int:
    """Return the bytes that the label counts of each column may take."""
    return LABEL_BUDGET_BYTES // max(1, label_column_count)


def prune_label_counts(counts: Mapping[str, int], label_budget: int) -> dict[str, int]:
    """Keep the most frequent labels, up to `MAX_LABEL_COUNT` and to half of `label_budget`."""
    labels = sorted(counts, key=counts.__getitem__, reverse=True)[:MAX_LABEL_COUNT]
    if _count_label_bytes(labels) > label_budget // 2:
        sizes = accumulate(_count_label_bytes([label]) for label in labels)
        labels = labels[: bisect_right([*sizes], label_budget // 2)]
    return dict(zip(labels, map(counts.__getitem__, labels), strict=True))


def _count_label_bytes(labels: Collection[str]) -> int:
    return len("".join(labels).encode()) + _LABEL_OVERHEAD_BYTES * len(labels)


def read_unique_strings(reader: StateReader, name: str) -> list[str]:
    """Return a list field of distinct strings that can be encoded as UTF-8."""
    strings = reader.get_list(name, str)
    reader.require(len(set(strings)) == len(strings), name, "has duplicates")
    text = "".join(strings)
    reader.require(text.encode(errors="replace").decode() == text, name, "is not valid Unicode")
    return strings
