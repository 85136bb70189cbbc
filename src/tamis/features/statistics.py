"""The statistics of a table from which an encoder is fitted: column summaries and a row sample."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Ints
from tamis.features.columns import COLUMN_KINDS, group_columns_by_type
from tamis.features.columns.statistics import ColumnStatistics, get_label_budget
from tamis.features.config import FeatureConfig
from tamis.features.retention import IndexedRows, TopKRows
from tamis.features.sampling import SampleKeyGenerator
from tamis.io.batch import RecordBatch
from tamis.io.blocks import get_row_width
from tamis.io.schema import get_vector_width
from tamis.serialization import State, StateReader, create_state
from tamis.sketches.bounded_reservoir import get_sample_size

SAMPLE_ROWS = 16_384  # The default, which gives a column's mean to 1% of its deviation.
# Up to 24 labels are one-hot encoded, so that each new one changes the encoded width. The count is
# tracked a little further, to the next power of two.
_MAX_SIGNATURE_LABELS = 32
# A vector column without a vector in the sample is implausible beyond this width.
_MAX_UNSAMPLED_WIDTH = 1 << 16


class BlockSummary(NamedTuple):
    """The statistics of one block. `row_width` is the number of values in a row."""

    row_count: int
    row_width: int
    columns: dict[str, ColumnStatistics]


def summarize_block(typed: pa.Table) -> BlockSummary:
    """Compute the statistics of each column. This is pure, so that it can run on any thread."""
    columns = dict.fromkeys(typed.column_names, ColumnStatistics())
    unsupported = set(columns)
    for encoder_type, names in group_columns_by_type(typed.schema).items():
        columns.update(zip(names, encoder_type.summarize_columns(typed, names), strict=True))
        unsupported.difference_update(names)
    for name in unsupported:
        if value_count := len(typed) - typed[name].null_count:
            columns[name] = ColumnStatistics("other", value_count)
    return BlockSummary(len(typed), get_row_width(typed.schema), columns)


class TableStatistics:
    """Exact statistics of each column, and a random sample of the rows.

    Parameters
    ----------
    config : FeatureConfig
        The selection of columns, which `fit_encoder` applies.
    seed : int
        The seed of the sample.
    sample_capacity : int
        The maximum row count of the sample. Wide or large rows lower it.
    half_life : float
        A row is twice as likely to be sampled as one that is this many rows older.
    """

    def __init__(
        self,
        config: FeatureConfig,
        seed: int,
        sample_capacity: int = SAMPLE_ROWS,
        half_life: float = math.inf,
    ) -> None:
        self.config = config
        self.row_count = 0
        self.columns: dict[str, ColumnStatistics] = {}
        self.sample = TopKRows(sample_capacity)
        self._key_generator = SampleKeyGenerator.create(seed, half_life)

    def update(self, rows: RecordBatch, indices: Ints, summary: BlockSummary | None = None) -> None:
        """Add `rows`, with their source `indices` and their `summarize_block` result if known."""
        if not len(rows):
            return
        summary = summary or summarize_block(rows.typed)
        self._merge_columns(summary.columns, summary.row_count)
        sample = self.sample
        sample.capacity = min(sample.capacity, get_sample_size(summary.row_width, sample.capacity))
        offsets, keys = self._key_generator.draw_candidates(indices, sample.threshold)
        sample.offer_subset(rows, indices, offsets, keys)

    def merge(self, other: "TableStatistics", offset: int) -> None:
        """Add the rows of `other`, with `offset` added to their indices."""
        self._merge_columns(other.columns, other.row_count)
        self.sample.capacity = min(self.sample.capacity, other.sample.capacity)
        self.sample.merge(other.sample, offset)

    def set_random_stream(self, index: int) -> None:
        """Sample later rows independently of all statistics with another stream `index`."""
        self._key_generator = replace(self._key_generator, stream=index)

    def get_signature(self) -> list[tuple[str, bool, int]]:
        """Return a value that changes when the encoder must be refitted immediately."""
        return [
            (
                column.kind,
                column.minimum < column.maximum,
                min(len(column.label_counts), _MAX_SIGNATURE_LABELS),
            )
            for column in self.columns.values()
        ]

    def get_sample(self, count: int | None = None) -> IndexedRows:
        """Return the sample, or a subsample of at most `count` rows, in source order."""
        sample = self.sample.get_rows()
        if count is None or count >= len(sample.keys):
            return sample
        return sample.take(np.sort(np.argpartition(-sample.keys, count)[:count]))

    def create_snapshot(self) -> "TableStatistics":
        """Return an independent copy, whose sample holds the typed values only."""
        snapshot = copy.copy(self)
        snapshot.columns, snapshot.sample = dict(self.columns), self.sample.create_snapshot()
        return snapshot

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "table_statistics",
            1,
            config=self.config.to_state(),
            row_count=self.row_count,
            column_names=list(self.columns),
            columns=[column.to_state() for column in self.columns.values()],
            sample=self.sample.to_state(),
            key_generator=self._key_generator.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("table_statistics")
        statistics = cls(FeatureConfig.from_state(reader.get_child("config")), seed=0)
        statistics.row_count = row_count = reader.get_int("row_count")
        columns = [
            ColumnStatistics.from_state(child, COLUMN_KINDS, row_count)
            for child in reader.get_children("columns")
        ]
        names = reader.get_list("column_names", str, len(columns))
        reader.require(len(set(names)) == len(names), "column_names", "has duplicates")
        statistics.columns = dict(zip(names, columns, strict=True))
        statistics.sample = TopKRows.from_state(reader.get_child("sample"))
        statistics._key_generator = SampleKeyGenerator.from_state(reader.get_child("key_generator"))
        statistics._validate_sample(reader)
        return statistics

    def _validate_sample(self, reader: StateReader) -> None:
        is_plausible = min(1, self.row_count) <= len(self.sample) <= self.row_count
        reader.require(is_plausible, "sample", f"cannot be a sample of {self.row_count} rows")
        schema = self.get_sample().rows.typed.schema if self.row_count else pa.schema([])
        types = dict(zip(schema.names, schema.types, strict=True))
        reader.require(types.keys() == self.columns.keys(), "sample", "has other columns")
        for name, column in self.columns.items():
            if column.width > 1:
                width = get_vector_width(types[name]) or min(column.width, _MAX_UNSAMPLED_WIDTH)
                reader.require(width == column.width, "sample", f"has another width in {name!r}")

    def _merge_columns(self, columns: dict[str, ColumnStatistics], row_count: int) -> None:
        labeled_names = {
            name
            for mapping in (self.columns, columns)
            for name, column in mapping.items()
            if column.label_counts
        }
        label_budget, empty = get_label_budget(len(labeled_names)), ColumnStatistics()
        for name, column in columns.items():
            self.columns[name] = self.columns.get(name, empty).merge(column, label_budget)
        self.row_count += row_count
