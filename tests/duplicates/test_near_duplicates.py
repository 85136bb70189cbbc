"""The search for near duplicates, against an all-pairs search."""

import errno
import tempfile
import tracemalloc

import numpy as np
import pytest

from tamis.duplicates import VectorStore, find_duplicates, find_matches, scanning, search
from tamis.errors import InputError
from tests.naive.duplicates import find_matches_naively


def run_search(X, threshold, reference=None, memory_bytes=1 << 20, batch_size=1000):
    width = np.shape(X)[1]
    with VectorStore(width, memory_bytes) as store, VectorStore(width, memory_bytes) as other:
        for start in range(0, len(X), batch_size):
            store.append(X[start : start + batch_size])
        if reference is None:
            return find_duplicates(store, threshold, 0)
        other.append(reference)
        return find_matches(store, other, threshold, 0)


def create_rows(row_count, width, seed=0):
    """Groups of varied spread, with copies, scaled copies and invalid rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count // 3, width))[rng.integers(row_count // 3, size=row_count)]
    X += rng.normal(size=X.shape) * rng.uniform(0.05, 0.6, (row_count, 1))
    X *= np.arange(1, width + 1) ** -0.3
    for factor in (1, 4, 0, np.nan):
        targets, sources = rng.integers(row_count, size=(2, row_count // 40))
        X[targets] = X[sources] * factor
    return X


def create_pairs(pair_count, width, similarity):
    """Unrelated unit rows, and for each a partner of exactly that similarity."""
    first, second = np.random.default_rng(0).normal(size=(2, pair_count, width))
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    second -= first * (first * second).sum(axis=1, keepdims=True)
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    return first, similarity * first + (1 - similarity**2) ** 0.5 * second


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize("threshold", [0.3, 0.8, 0.95, 1])
@pytest.mark.parametrize(("width", "segment_rows"), [(3, 5000), (16, 300), (50, 700)])
def test_small_inputs_are_exact(width, segment_rows, threshold, has_reference, monkeypatch):
    monkeypatch.setattr(search, "SEGMENT_BYTES", 4 * width * segment_rows)
    X = create_rows(1500, width)
    X, reference = (X[:600], X[600:]) if has_reference else (X, None)
    expected = find_matches_naively(X, threshold, reference)
    actual = run_search(X, threshold, reference, memory_bytes=10_000)
    assert actual.indices.tolist() == list(expected)
    assert actual.match_indices.tolist() == [index for index, _ in expected.values()]
    assert actual.similarities == pytest.approx([value for _, value in expected.values()], abs=1e-6)


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize("threshold", [0.8, 0.9, 0.99, 1])
def test_cells_find_the_pairs_at_the_threshold(threshold, has_reference, monkeypatch):
    monkeypatch.setattr(search, "MAX_EXACT_PAIRS", 0)
    monkeypatch.setattr(search, "SEGMENT_BYTES", 4 * 80 * 7000)
    first, second = create_pairs(10_000, 80, min(1, threshold + 1e-4))
    if has_reference:
        actual, offset = run_search(second, threshold, first), 0
    else:
        actual, offset = run_search(np.vstack([first, second]), threshold), len(first)
    assert np.array_equal(actual.indices - offset, actual.match_indices)
    assert len(actual.indices) >= (0.99 if threshold < 1 else 1) * len(first)


def test_pairs_just_below_the_threshold_do_not_match():
    assert not len(run_search(np.vstack(create_pairs(500, 80, 0.9 - 2e-6)), 0.9).indices)
    assert not len(run_search(np.vstack(create_pairs(500, 80, 1 - 1e-9)), 1).indices)


def test_threads_batches_and_spilling_change_nothing(monkeypatch):
    monkeypatch.setattr(search, "MAX_EXACT_PAIRS", 0)
    X, results = create_rows(20_000, 40), []
    for thread_count, memory_bytes, batch_size in [(1, 1 << 30, 20_000), (3, 0, 777)]:
        monkeypatch.setenv("TAMIS_THREADS", str(thread_count))
        results.append(run_search(X, 0.9, None, memory_bytes, batch_size))
    assert all(map(np.array_equal, *results))
    assert not np.isin(results[0].match_indices, results[0].indices).any()


def test_a_removed_row_removes_no_other():
    angles = np.radians([0, 20, 40, 25])
    actual = run_search(np.column_stack([np.cos(angles), np.sin(angles)]), 0.9)
    assert (actual.indices.tolist(), actual.match_indices.tolist()) == ([1, 3], [0, 2])


@pytest.mark.parametrize("noise", [0, 1e-4, 0.05])
def test_large_groups_cost_bounded_work_for_each_row(noise, monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.arange(50_000) % 2
    X = np.eye(8)[labels] + noise * rng.normal(size=(len(labels), 8))
    costs, collect = [], search._collect_matches
    monkeypatch.setattr(
        search, "_collect_matches", lambda *args: costs.append(args[0].costs) or collect(*args)
    )
    assert np.array_equal(run_search(X, 0.8).match_indices, labels[2:])
    assert np.array_equal(labels[run_search(X[:5000], 0.8, X).match_indices], labels[:5000])
    assert costs[0].max() < 20
    assert costs[1].max() < scanning.MAX_MATCH_COUNT + 20


def test_memory_follows_the_segment_size(monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", "1")  # Each thread adds its own scratch arrays.
    monkeypatch.setattr(search, "SEGMENT_BYTES", 1 << 20)
    monkeypatch.setattr("tamis.duplicates.store._READ_BYTES", 1 << 18)
    X = np.random.default_rng(0).normal(size=(16_000, 256)).astype(np.float32)
    run_search(X[:2100], 0.99)  # Loads all compiled loops.
    tracemalloc.start()
    try:
        run_search(X, 0.99, batch_size=100)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
    finally:
        tracemalloc.stop()


def test_empty_and_invalid_rows_match_nothing():
    invalid = np.array([[0, 0], [np.nan, 1], [np.inf, 1]] * 200)
    for X in (invalid, invalid[:0]):
        for reference in (None, invalid, invalid[:0], np.ones((1, 2))):
            assert not len(run_search(X, 0.1, reference).indices)


def test_magnitude_does_not_matter():
    actual = run_search(np.array([[1.0, 3.0]]) * [[1], [1e300], [1e-300], [7]], 1)
    assert actual.similarities.tolist() == [1, 1, 1]


def test_the_store_returns_its_rows_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    X, indices = create_pairs(9000, 130, 0)[0], np.r_[0, 1, 5, 900, 7000:8900:3, 8999]
    with VectorStore(130, 1000) as store:
        store.append(3 * X)
        np.testing.assert_allclose(store.take(indices), X[indices], atol=1e-7)
        np.testing.assert_allclose(store.read(8990, 10_000), X[8990:], atol=1e-7)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_reported(monkeypatch):
    def raise_no_space(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", raise_no_space)
    with pytest.raises(InputError, match=r"TMPDIR.*No space"):
        run_search(np.ones((5, 2)), 0.9, memory_bytes=0)


@pytest.mark.parametrize("threshold", [0, 1.1, np.nan, "0.9", True])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(InputError, match="threshold must be"):
        run_search(np.ones((2, 2)), threshold)


def test_a_wrong_width_is_refused():
    with VectorStore(2) as store, VectorStore(3) as reference:
        with pytest.raises(InputError, match="2 columns"):
            store.append(np.ones((4, 3)))
        with pytest.raises(InputError, match="reference have 3"):
            find_matches(store, reference, 0.9)


def test_pruning_a_reference_of_tight_groups_is_exact(monkeypatch):
    monkeypatch.setattr(search, "MAX_EXACT_PAIRS", 0)
    rng = np.random.default_rng(0)
    reference = np.eye(12)[rng.integers(3, size=4000)] + 0.03 * rng.normal(size=(4000, 12))
    reference[::100] = rng.normal(size=(40, 12))
    X = reference[rng.integers(4000, size=4200)]
    X = X + rng.normal(size=X.shape) * rng.uniform(0, 0.3, (len(X), 1))
    assert run_search(X, 0.9, reference).indices.tolist() == [
        *find_matches_naively(X, 0.9, reference)
    ]
