import numpy as np
import pyarrow as pa
import pytest

from tamis.errors import InputError
from tamis.features import retention
from tamis.features.retention import IndexedRows, RetainedRows, TopKRows
from tamis.io.batch import RecordBatch
from tamis.serialization import StateReader


def create_batch(values):
    return RecordBatch.from_table(pa.table({"n": values}))


def test_retained_rows_stay_bounded(monkeypatch):
    monkeypatch.setattr(retention, "_PRUNE_SLACK_BYTES", 10_000)
    retained, positions = RetainedRows(), np.arange(7, 100_000, 1000)
    for keys in np.split(np.arange(100_000), 100):
        rows = IndexedRows(create_batch(keys), keys + 5, keys)
        retained.add(rows, positions[positions <= keys[-1]].copy)
        assert len(retained) < 2500
    actual = retained.get_rows(positions[::-1])
    assert actual.rows.cells["n"].to_pylist() == list(positions[::-1]) == list(actual.indices - 5)


def test_retained_rows_are_extended_and_report_a_missing_position():
    retained, keys = RetainedRows(), np.array([0, 2, 4])
    retained.add(IndexedRows(create_batch(keys), keys, keys), keys.copy)
    retained.extend(RetainedRows.from_state(StateReader(retained.to_state())), 100, 10)
    assert retained.get_rows(np.array([12, 0])).indices.tolist() == [102, 0]
    assert retained.has_positions(np.array([4, 14]))
    for position in 3, 15:
        assert not retained.has_positions(np.array([position]))
        with pytest.raises(InputError, match="lacks a source row"):
            retained.get_rows(np.array([position]))


def test_batches_of_different_types_are_concatenated():
    text = RecordBatch(pa.table({"n": ["1.50", "x"]}), pa.table({"n": ["1.50", "x"]}))
    number = RecordBatch(pa.table({"n": ["07"]}), pa.table({"n": [7.0]}))
    batch = RecordBatch.concat([number, create_batch([2]), text])
    assert batch.cells["n"].to_pylist() == ["07", "2", "1.50", "x"]
    assert batch.typed["n"].to_pylist()[:2] == [7, 2]


def select_naively(keys, lengths, capacity, max_bytes):
    selected, byte_count = [], 0
    for index in sorted(range(len(keys)), key=lambda index: -keys[index])[:capacity]:
        byte_count += lengths[index] + 8
        if byte_count > max_bytes and len(selected) >= retention.MIN_TOP_K_ROWS:
            break
        selected.append(index)
    return sorted(selected)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("max_bytes", [100, 20_000, 1 << 30])
def test_top_k_equals_the_naive_selection_for_any_batching(monkeypatch, max_bytes, seed):
    monkeypatch.setattr(retention, "TOP_K_BYTES", max_bytes)
    monkeypatch.setattr(retention, "TOP_K_BYTES_PER_ROW", 0)
    monkeypatch.setattr(retention, "_PRUNE_SLACK_BYTES", 5000)
    monkeypatch.setattr(retention, "MAX_BLOCK_BYTES", 8000)
    rng, row_count = np.random.default_rng(seed), 2000
    keys = rng.integers(0, [5, 300, 10**9][seed % 3], row_count).astype(float)
    is_large = np.roll(np.arange(row_count) < 700, 650 * (seed // 4))
    lengths = rng.integers(0, np.where(is_large, 2000, 20))
    rows = create_batch(["x" * length for length in lengths])

    def offer_rows(start, stop):
        top = TopKRows(200)
        for indices in np.split(np.arange(start, stop), np.sort(rng.integers(0, stop - start, 20))):
            top.offer(rows.take(indices), indices - start, keys[indices])
            if rng.random() < 0.2:
                top = TopKRows.from_state(StateReader(top.to_state()))
            elif rng.random() < 0.2:
                top = top.create_snapshot()
        return top

    merged = offer_rows(0, 900)
    merged.merge(offer_rows(900, row_count), 900)
    expected = select_naively(keys, lengths, 200, max_bytes)
    for top in offer_rows(0, row_count), merged:
        actual = top.get_rows()
        assert actual.indices.tolist() == expected
        assert list(map(len, actual.rows.typed["n"].to_pylist())) == lengths[expected].tolist()
        assert len(top) == len(expected)
        assert top.is_full


def test_top_k_memory_is_bounded_when_later_rows_are_larger(monkeypatch):
    monkeypatch.setattr(retention, "TOP_K_BYTES", 1 << 20)
    monkeypatch.setattr(retention, "_PRUNE_SLACK_BYTES", 1 << 18)
    top, rng, baseline = TopKRows(2000), np.random.default_rng(0), pa.total_allocated_bytes()
    for index, length in enumerate([1] * 30 + [10_000] * 30):
        top.offer(create_batch(["x" * length] * 100), 100 * index + np.arange(100), rng.random(100))
        assert pa.total_allocated_bytes() - baseline < 1.3 * top.max_bytes


def test_lowering_the_capacity_takes_effect():
    top = TopKRows(5)
    top.offer(create_batch(np.arange(9)), np.arange(9), np.arange(9.0))
    assert len(top) == 5
    top.capacity = 2
    assert top.get_rows().indices.tolist() == [7, 8]


def test_pruning_large_rows_copies_one_part_at_a_time(monkeypatch):
    monkeypatch.setattr(retention, "MAX_BLOCK_BYTES", 150_000)
    retained, all_keys = RetainedRows(), np.arange(2000)
    for keys in np.split(all_keys, 20):
        batch = create_batch([f"{key:1000}" for key in keys])
        retained.add(IndexedRows(batch, keys, keys), all_keys.copy)
    baseline, usage, take = pa.total_allocated_bytes(), [], RecordBatch.take

    def record_usage(batch, indices):
        result = take(batch, indices)
        usage.append(pa.total_allocated_bytes() - baseline)
        return result

    monkeypatch.setattr(RecordBatch, "take", record_usage)
    retained.prune(all_keys[all_keys % 10 > 0])
    assert max(usage) < 300_000
    actual = retained.get_rows(np.array([1999, 1, 501, 1])).rows.typed["n"].to_pylist()
    assert list(map(int, actual)) == [1999, 1, 501, 1]
