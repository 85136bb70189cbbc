"""The rows that hold sentinels. They are counted apart, so that they displace no other outlier."""

from typing import Self

import numpy as np

from tamis.anomaly.component import RowScores
from tamis.compute import Ints
from tamis.features.retention import IndexedRows, TopKRows
from tamis.io.batch import RecordBatch

# Examples are ranked by how few other faults they have. A further sentinel outweighs any score.
_MAX_RANKED_SCORE = 1000.0


class SentinelTally:
    """For each column and sentinel, the number of rows and up to `example_count` of them."""

    def __init__(self, example_count: int) -> None:
        self.row_count = 0
        self.counts: dict[tuple[int, float], int] = {}
        self._example_count = example_count
        self._examples: dict[tuple[int, float], TopKRows] = {}

    def update(self, rows: RecordBatch, indices: Ints, scored: RowScores) -> None:
        """Add rows that follow all earlier ones."""
        if not scored.sentinel_rows:
            return
        sentinel_counts = scored.count_sentinels()
        self.row_count += int(np.count_nonzero(sentinel_counts))
        keys = -scored.scores.clip(0, _MAX_RANKED_SCORE) - _MAX_RANKED_SCORE * sentinel_counts
        for kind, offsets in scored.sentinel_rows.items():
            self._add_kind(kind, len(offsets)).offer_subset(rows, indices, offsets, keys[offsets])

    def merge(self, other: Self) -> None:
        """Add the tally of later rows."""
        self.row_count += other.row_count
        for kind, count in other.counts.items():
            self._add_kind(kind, count).merge(other._examples[kind], 0)

    def scale(self, factor: float) -> None:
        """Turn the counts of a sample into estimates for `factor` times as many rows."""
        self.row_count = round(self.row_count * factor)
        self.counts = {kind: round(count * factor) for kind, count in self.counts.items()}

    def get_examples(self) -> list[tuple[IndexedRows, int]]:
        """Return the examples and the count of each kind, the most frequent first."""
        kinds = sorted(self.counts, key=lambda kind: (-self.counts[kind], kind))
        return [(self._examples[kind].get_rows(), self.counts[kind]) for kind in kinds]

    def _add_kind(self, kind: tuple[int, float], count: int) -> TopKRows:
        self.counts[kind] = self.counts.get(kind, 0) + count
        return self._examples.setdefault(kind, TopKRows(self._example_count))
