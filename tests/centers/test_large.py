import numpy as np
import pytest
from scipy.spatial.distance import cdist

import tamis
from tamis.centers import Points, large
from tamis.centers.large import find_many_centers, find_many_medoids
from tamis.centers.partition import Partition, find_neighbors
from tamis.clustering.kmedian import KMedianSketch
from tamis.compute import find_nearest
from tamis.selection.representative import Representative

for_each_metric = pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])


def create_mixture(row_count, k, column_count, seed=0):
    rng = np.random.default_rng(seed)
    means = 3 * rng.normal(size=(k, column_count))
    X = means[rng.integers(k, size=row_count)] + rng.normal(size=(row_count, column_count))
    return X.astype(np.float32), means


@for_each_metric
@pytest.mark.parametrize("column_count", [40, 400])
@pytest.mark.parametrize("case", ["plain", "offset", "tiny", "huge", "outliers"])
def test_pruned_search_equals_unpruned_search(metric, column_count, case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 6)) @ rng.normal(size=(6, column_count))
    X += 0.05 * rng.normal(size=X.shape)
    X = X * {"tiny": 1e-60, "huge": 1e60}.get(case, 1) + 1e9 * (case == "offset")
    if case == "outliers":
        X[[5, 500]] *= 1e50
    centers = np.r_[X[:140], X[:10]]  # The copies are ties.
    labels, distances = find_nearest(X, centers, metric)
    parts = [find_nearest(part, centers, metric) for part in np.split(X, 2)]  # Too few to prune.
    np.testing.assert_array_equal(labels, np.concatenate([part[0] for part in parts]))
    np.testing.assert_array_equal(distances, np.concatenate([part[1] for part in parts]))
    if case == "plain":
        np.testing.assert_allclose(distances, cdist(X, centers, metric).min(axis=1), atol=1e-12)


@for_each_metric
def test_tree_search_equals_exhaustive_search(metric):
    X = np.random.default_rng(0).integers(-9, 10, size=(8200, 3)).astype(np.float32)  # Many ties.
    labels, distances = find_nearest(X, X[:2100], metric)
    parts = [find_nearest(part, X[:2100], metric) for part in np.split(X, 2)]  # Too few for a tree.
    np.testing.assert_array_equal(labels, np.concatenate([part[0] for part in parts]))
    np.testing.assert_array_equal(distances, np.concatenate([part[1] for part in parts]))


@pytest.mark.parametrize(("k", "min_recall"), [(1, 1), (20, 1), (300, 1), (2500, 0.98)])
def test_neighbors_begin_with_the_center_and_its_nearest(k, min_recall):
    centers = np.random.default_rng(0).normal(size=(k, 4))
    expected = np.argsort(cdist(centers, centers), axis=1)[:, :2]
    assert (find_neighbors(centers)[:, :2] == expected).mean(axis=0).min() >= min_recall


def test_partition_steps_equal_brute_force():
    rng = np.random.default_rng(0)
    X, weights, labels = rng.normal(size=(600, 11)) + 1e6, rng.random(600), np.arange(600) % 25
    partition, centers = Partition(X, weights, labels, 25), np.zeros((25, 11))
    partition.fit_centers(centers)
    means = [np.average(X[labels == i], 0, weights[labels == i]) for i in range(25)]
    np.testing.assert_allclose(centers, means, rtol=1e-12)
    found = partition.reassign(centers, find_neighbors(centers), None)
    squares = cdist(X, centers, "sqeuclidean")
    np.testing.assert_array_equal(found.labels, squares.argmin(axis=1))
    np.testing.assert_allclose(found.squares, squares.min(axis=1), rtol=1e-5)
    members = np.arange(600).reshape(-1, 25).T.copy()
    expected = [rows[(cdist(X[rows], X[rows]) @ weights[rows]).argmin()] for rows in members]
    np.testing.assert_array_equal(partition.choose_medoids(X, members, True), expected)


@for_each_metric
@pytest.mark.parametrize("column_count", [32, 160])
def test_many_centers_recover_a_mixture(metric, column_count):
    X, means = create_mixture(5000, 260, column_count)
    points = Points(X, np.ones(len(X)), metric)
    centers = find_many_centers(points, 260, np.random.default_rng(0))
    expected = cdist(X, means, metric).min(axis=1).mean()
    assert cdist(X, centers, metric).min(axis=1).mean() <= 1.03 * expected


@for_each_metric
@pytest.mark.parametrize("row_count", [1, 2, 40, 70, 900])
def test_many_medoids_are_distinct_rows_with_their_assignment(metric, row_count):
    pool = create_mixture(row_count + 30, 10, 140)[0]
    points = Points(pool[:row_count], np.ones(row_count), metric)
    chosen, found = find_many_medoids(points, pool, 64, np.random.default_rng(0))
    assert len(set(chosen)) == len(chosen) == min(64, row_count)
    np.testing.assert_array_equal(found.centers, pool[chosen])
    expected = cdist(points.values, pool[chosen], metric).argmin(axis=1)
    np.testing.assert_array_equal(found.labels, expected)


@for_each_metric
@pytest.mark.parametrize("medoids", [False, True])
def test_fit_labels_duplicates_and_unweighted_rows(monkeypatch, metric, medoids):
    monkeypatch.setattr(large, "_MIN_WORK", 0)
    X = create_mixture(1500, 100, 64)[0][np.arange(2000) % 1500]
    X[7] = 0
    weights = np.arange(2000) % 7.0 + (np.arange(2000) == 7)
    model = tamis.KMedian(256, metric=metric, medoids=medoids, random_state=0)
    model.fit(X, sample_weight=weights)
    distances = model.transform(X)
    assert model.n_clusters_ == 256
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(model.weights_, np.bincount(model.labels_, weights))
    assert model.cost_ == pytest.approx(np.average(distances.min(axis=1), weights=weights))


@pytest.mark.parametrize("sketch_type", ["kmedian", "summary"])
def test_thinned_stream_is_independent_of_batches_and_threads(monkeypatch, sketch_type):
    monkeypatch.setattr(large, "_MIN_WORK", 0)
    (X, means), results = create_mixture(14_000, 200, 64), []
    for thread_count, batch_count in ((1, 1), (3, 7)):
        monkeypatch.setenv("TAMIS_THREADS", str(thread_count))
        sketch = KMedianSketch(256) if sketch_type == "kmedian" else Representative(256)
        sketch.limit_rows(4096)
        for batch in np.array_split(X, batch_count):
            sketch.update(batch)
        assert not sketch.exact
        result = sketch.result()
        results.append(result.centers if sketch_type == "kmedian" else result.values)
    np.testing.assert_array_equal(*results)
    # A real row is about sqrt(2) times as far from the others as their mean is.
    limit = 1.05 if sketch_type == "kmedian" else 2**0.5
    assert cdist(X, results[0]).min(axis=1).mean() < limit * cdist(X, means).min(axis=1).mean()


def test_summarizer_weights_and_score_are_exact(monkeypatch):
    monkeypatch.setattr(large, "_MIN_WORK", 0)
    X = create_mixture(4500, 100, 64)[0][np.arange(5000) % 4500]
    model = tamis.Summarizer(256, random_state=0).fit(X)
    distances = cdist(X, X[model.indices_])
    np.testing.assert_array_equal(model.weights_, np.bincount(distances.argmin(axis=1)))
    assert model.score_ == pytest.approx(distances.min(axis=1).mean())
    assert model.score_ < model.random_score_
