import math

import numpy as np
import pyarrow as pa
import pytest

from tamis.features.columns import statistics as column_statistics
from tamis.features.config import FeatureConfig
from tamis.features.roles import infer_roles
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch


def draw_sample(boundaries, stream=0, **parameters):
    statistics = TableStatistics(FeatureConfig(), 0, 1000, **parameters)
    statistics.set_random_stream(stream)
    for indices in np.split(np.arange(100_000), boundaries):
        statistics.update(RecordBatch.from_table(pa.table({"n": indices})), indices)
    return statistics.get_sample().indices


def test_the_sample_is_uniform_for_any_batching():
    indices = draw_sample(100)
    np.testing.assert_array_equal(indices, draw_sample([1, 7, 60_000]))
    for bins in indices // 10_000, indices % 10:
        assert np.abs(np.bincount(bins) - 100).max() < 35


def test_a_row_one_half_life_older_is_half_as_likely():
    counts = np.bincount(draw_sample(10, half_life=25_000) // 25_000)
    np.testing.assert_allclose(counts / 1000, np.array([1, 2, 4, 8]) / 15, atol=0.04)


@pytest.mark.parametrize("half_life", [math.inf, 25_000, 100])
def test_the_sample_equals_the_naive_one(half_life):
    salt, indices = np.random.default_rng(0).integers(2**62), np.arange(100_000)
    bits = (indices + salt).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    keys = math.log(2) / half_life * indices - np.log(-np.log(((bits >> 12) + 0.5) / 2**52))
    expected = np.sort(np.argsort(-keys)[:1000])
    np.testing.assert_array_equal(draw_sample(50, half_life=half_life), expected)


def test_random_streams_are_independent():
    assert len(np.intersect1d(draw_sample(1), draw_sample(1, stream=1))) < 30


def test_merged_statistics_equal_those_of_all_rows(compute_statistics, mixed_table):
    merged = compute_statistics(mixed_table[:100])
    merged.merge(compute_statistics(mixed_table[100:]), 100)
    assert merged.columns == compute_statistics(mixed_table).columns
    assert merged.get_sample().indices.tolist() == list(range(len(mixed_table)))


def test_a_snapshot_is_independent(compute_statistics, mixed_table):
    statistics = compute_statistics(mixed_table[:100])
    snapshot = statistics.create_snapshot()
    statistics.update(RecordBatch.from_table(mixed_table[100:]), np.arange(100, 300))
    assert snapshot.row_count == len(snapshot.sample) == snapshot.columns["id"].value_count == 100


def test_label_counts_share_a_byte_budget(monkeypatch, compute_statistics):
    monkeypatch.setattr(column_statistics, "LABEL_BUDGET_BYTES", 200_000)
    labels = pa.array(["frequent" if i % 3 else f"{'é' * 100}{i}" for i in range(100_000)])
    statistics = compute_statistics(pa.table({f"c{j}": labels for j in range(4)}))
    columns = statistics.columns.values()
    assert sum(100 + len(label.encode()) for c in columns for label in c.label_counts) <= 200_000
    assert {column.label_counts["frequent"] for column in columns} == {66_666}
    assert set(infer_roles(statistics).values()) == {"category"}


def test_dates_can_be_excluded_unless_requested(compute_statistics, mixed_table):
    assert infer_roles(compute_statistics(mixed_table, exclude_dates=True))["day"] == "ignored"
    statistics = compute_statistics(mixed_table, exclude_dates=True, columns=("day",))
    assert infer_roles(statistics)["day"] == "date"
