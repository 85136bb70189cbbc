import numpy as np
import pytest

from tamis.compute import METRICS, CenterIndex
from tamis.sketches import Rows
from tamis.sketches.coreset import Coreset
from tamis.sketches.sensitivity import compute_rates
from tamis.sketches.staging import Staging
from tests.naive.distances import nearest
from tests.naive.staging import sample_rows
from tests.registry import groups

X, LABELS = groups(6000, spread=0.3)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))
ANCHORS, CAPACITY = X[:5], 400


def create_staging(metric, radius=0.0):
    rates = compute_rates(WEIGHTS, *nearest(X, ANCHORS, metric), CAPACITY)
    return Staging(rates, np.full(5, radius), WEIGHTS.sum(), (), np.zeros(5))


@pytest.mark.parametrize("metric", METRICS)
def test_chunked_sampling_equals_the_row_by_row_oracle(metric, monkeypatch):
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1 << 16)
    staging = create_staging(metric)
    expected, totals = sample_rows(X, WEIGHTS, ANCHORS, metric, *staging.rates, seed=7)
    staging = staging.add_block(
        Rows.of(X, 0, WEIGHTS), CenterIndex(ANCHORS, metric), CAPACITY, 0, 7
    )
    (rows,) = staging.parts
    assert dict(zip(rows.positions, rows.weights, strict=True)) == pytest.approx(expected)
    assert staging.cluster_weights == pytest.approx(totals)
    assert staging.growth == pytest.approx(2)


def test_the_rows_nearest_to_each_anchor_are_staged():
    index, (labels, distances) = CenterIndex(ANCHORS, "euclidean"), nearest(X, ANCHORS)
    staging = create_staging("euclidean", np.inf)
    (rows,) = staging.add_block(Rows.of(X, 0, WEIGHTS), index, CAPACITY, 4, 7).parts
    for label in range(5):
        expected = np.argsort(np.where(labels == label, distances, np.inf))[:4]
        assert set(expected) <= set(rows.positions)


def test_a_drifted_block_is_rejected_with_and_without_staged_rows():
    staging, index = create_staging("euclidean"), CenterIndex(ANCHORS, "euclidean")
    for _ in range(2):
        assert staging.add_block(Rows.of(X + 3, 0, WEIGHTS), index, CAPACITY, 0, 7) is None
        staging = staging.add_block(Rows.of(X, 0, WEIGHTS), index, CAPACITY, 0, 7)
    assert len(staging.parts) == 2


def test_a_stationary_stream_is_reduced_logarithmically_often(monkeypatch):
    reductions, reduce = [], Coreset._reduce
    monkeypatch.setattr(Coreset, "_reduce", lambda *args: reductions.append(reduce(*args)))
    data, labels = groups(200_000, spread=0.01)
    sketch = Coreset(6)
    sketch.limit_rows(1000)
    rows = sketch.update(data).copy_flushed().rows
    assert len(reductions) <= 12
    assert np.bincount(labels[rows.positions], rows.weights) == pytest.approx(np.bincount(labels))


def test_a_rare_distant_row_in_a_staged_block_is_kept_with_its_weight():
    data = groups(30_000)[0]
    data[25_500] = 1e4
    sketch = Coreset(6)
    sketch.limit_rows(1000)
    rows = sketch.update(data).copy_flushed().rows
    assert rows.weights[rows.positions == 25_500] == pytest.approx([1], rel=0.1)
