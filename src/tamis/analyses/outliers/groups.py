"""The outliers among the groups of a source: machines, patients, days."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.detector import compute_threshold
from tamis.anomaly.groups import score_groups
from tamis.anomaly.idk import count_group_cells
from tamis.compute import Floats, Ints
from tamis.engine.scan import ScanAggregator
from tamis.engine.state import PipelineState
from tamis.errors import InputError
from tamis.features.config import find_columns
from tamis.features.groups import GroupMoments, GroupTests, find_determined_columns
from tamis.features.keys import GroupKey, compute_group_keys
from tamis.features.retention import IndexedRows
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_string_array
from tamis.io.output_rows import build_output_rows
from tamis.kernels.isolation import draw_cells

MAX_GROUP_COUNT = 50_000
_MIN_GROUP_COUNT = 3
_PSI, _PARTITIONING_COUNT = 16, 48
_MIN_EXPLAINING_SCORE = 1.0  # One normal group in ten has a column with a higher score.


class _GroupedBlock(NamedTuple):
    """The `keys` of a block with their `moments`, and each row's index into those and `values`."""

    keys: list[GroupKey]
    moments: GroupMoments
    labels: Ints
    values: Floats


class GroupAggregator(ScanAggregator[_GroupedBlock]):
    """For each group: its first row, its cell counts, and the moments of its columns.

    The columns are tested one by one, and together through the cell counts. Both tests have half
    of the false-alarm rate. Columns that the key determines are left out, unless all are.
    """

    def __init__(self, state: PipelineState) -> None:
        statistics, self._encoder = state.features.statistics, state.features.get_encoder()
        sample = statistics.get_sample().rows
        self._columns = find_columns(statistics.config.keys, sample.typed.column_names, "group_by")
        self._rng = np.random.default_rng(state.seed)
        labels = compute_group_keys(sample, self._columns, "group_by")[1]
        values = self._encoder.encode(sample.typed)[0]
        is_determined = find_determined_columns(values, labels)
        self._features = np.flatnonzero(~is_determined | is_determined.all())
        values = values.take(self._features, axis=1)
        self._cells = draw_cells(values, "sphere", _PSI, _PARTITIONING_COUNT, self._rng)
        rows = self._encoder.read_detector_input(sample.typed)
        self._tests = GroupTests(rows, labels, self._encoder.get_detector_layout())
        self._group_indices: dict[GroupKey, int] = {}
        self._first_rows: list[int] = []
        self._cell_counts = np.zeros((0, _PSI * _PARTITIONING_COUNT))
        self._moments = self._tests.summarize_groups(rows.take(slice(0)), labels[:0])

    def evaluate(self, rows: RecordBatch, indices: Ints) -> _GroupedBlock:
        keys, labels = compute_group_keys(rows, self._columns, "group_by")
        values = self._encoder.encode(rows.typed)[0].take(self._features, axis=1)
        moments = self._tests.summarize_groups(
            self._encoder.read_detector_input(rows.typed), labels
        )
        return _GroupedBlock(keys, moments, labels, values)

    def update(self, rows: RecordBatch, indices: Ints, evaluation: _GroupedBlock) -> None:
        keys, moments, labels, values = evaluation
        groups = self._add_groups(keys, indices[np.unique(labels, return_index=True)[1]].tolist())
        count_group_cells(self._cells, values, groups[labels], self._cell_counts)
        self._moments.merge_groups(groups, moments)

    def merge(self, other: Self) -> None:
        groups = self._add_groups(list(other._group_indices), other._first_rows)
        self._cell_counts[groups] += other._cell_counts[: len(groups)]
        self._moments.merge_groups(groups, other._get_moments())

    def rank_groups(self, false_alarm_rate: float | None) -> tuple[IndexedRows, float]:
        """Return a row for each group, keyed by its score, the highest first; and the threshold."""
        if (count := len(self._first_rows)) < _MIN_GROUP_COUNT:
            raise InputError(
                f"comparing groups needs at least {_MIN_GROUP_COUNT} of them, not {count}"
            )
        moments, first_rows = self._get_moments(), np.array(self._first_rows)
        sizes, threshold = moments.label_counts[:, 0], compute_threshold(false_alarm_rate, count)
        column_scores, texts = self._tests.test_groups(moments)
        joint_scores = score_groups(self._cell_counts[:count], sizes, copy.deepcopy(self._rng))
        scores = np.maximum(column_scores, joint_scores) - math.log10(2)
        is_joint = (scores > threshold) & (column_scores < _MIN_EXPLAINING_SCORE)
        reasons = [
            "; ".join(filter(None, ["odd together" * joint, text])) or "no single column stands out"
            for text, joint in zip(texts, is_joint.tolist(), strict=True)
        ]
        key_columns = [*map(to_string_array, zip(*self._group_indices, strict=True))]
        leading = {
            "tamis_row": first_rows,
            "tamis_score": scores,
            "tamis_odd": scores > threshold,
            "tamis_count": sizes.astype(np.int64),
            "tamis_reason": to_string_array(reasons),
        }
        keys = RecordBatch.from_table(pa.table(key_columns, self._columns))
        groups = IndexedRows(build_output_rows(keys, leading), first_rows, scores)
        return groups.take(np.argsort(-scores, kind="stable")), threshold

    def _get_moments(self) -> GroupMoments:
        return GroupMoments(*(field[: len(self._first_rows)] for field in self._moments))

    def _add_groups(self, keys: list[GroupKey], first_rows: list[int]) -> Ints:
        """Return each key's index, allocating those that are new."""
        for key, first_row in zip(keys, first_rows, strict=True):
            if key not in self._group_indices:
                self._group_indices[key] = len(self._first_rows)
                self._first_rows.append(first_row)
        if len(self._first_rows) > MAX_GROUP_COUNT:
            raise InputError(
                f"there are more than {MAX_GROUP_COUNT:,} groups, the limit; group coarser"
            )
        if (deficit := len(self._first_rows) - len(self._cell_counts)) > 0:
            padding = (0, max(deficit, len(self._cell_counts) // 2))
            self._cell_counts = np.pad(self._cell_counts, [padding, (0, 0)])
            self._moments = GroupMoments(
                *(np.pad(field, [padding, (0, 0)]) for field in self._moments)
            )
        return np.array([self._group_indices[key] for key in keys], np.intp)
