import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import tamis
from benchmarks import data
from benchmarks.baselines import nearest_distances
from benchmarks.timing import streamed
from tamis.persistence import load_state
from tests.naive import kmedian as naive

SCIPY = {"manhattan": "cityblock"}
METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("k", "metric", "max_cost"),
    [(5, "euclidean", 0.925), (50, "euclidean", 0.315), (50, "sqeuclidean", 1.15)],
)
def test_kdd_in_one_pass(seed, k, metric, max_cost):
    model = streamed(tamis.KMedian(k, metric, random_state=seed), data.kdd())
    squared = metric == "sqeuclidean"
    assert nearest_distances(data.kdd(), model.cluster_centers_, squared).mean() <= max_cost


@pytest.mark.parametrize("ordered", [False, True])
def test_the_mixture_in_bounded_memory(ordered):
    X, centers = data.mixture(1_000_000, ordered)
    assert streamed(tamis.KMedian(50), X[:80_000]).n_clusters_ == 50  # compiles the loops
    tracemalloc.start()
    found = streamed(tamis.KMedian(50, random_state=0), X).cluster_centers_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert nearest_distances(X, found).mean() <= 1.005 * nearest_distances(X, centers).mean()
    assert peak < 50e6


def test_the_pmed_graphs():
    gaps = []
    for number in range(1, 41):
        D, p, optimum = data.pmed(number)
        medoids = tamis.KMedian(p, "precomputed", random_state=0).fit(D).medoid_indices_
        assert len(set(medoids)) == p
        gaps.append(D[:, medoids].min(axis=1).sum() / optimum - 1)
    assert np.mean(gaps) <= 0.0005


@pytest.mark.parametrize("seed", range(10))
def test_weighted_asymmetric_matrices_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    D, weights = rng.random((10, 10)) * 10.0 ** rng.integers(-40, 40), rng.uniform(0.1, 3, 10)
    np.fill_diagonal(D, 0)
    model = tamis.KMedian(3, "precomputed", random_state=0).fit(D, sample_weight=weights)
    assert model.cost_ * weights.sum() / naive.best_cost(D, weights, 3) == pytest.approx(1)


@pytest.mark.parametrize("groups", [3, 12, 40])
@pytest.mark.parametrize(("n", "columns"), [(800, 16), (100_000, 32)])
def test_the_number_of_clear_groups_is_found(groups, n, columns):
    X, _ = data.mixture(n, ordered=True, groups=groups, columns=columns, seed=groups)
    assert streamed(tamis.KMedian("auto", random_state=0), X).n_clusters_ == groups


def test_groups_within_groups_are_counted():
    X = np.random.default_rng(0).normal(size=(900, 2)) + np.repeat(
        [[0, 0], [12, 0], [500, 0]], 300, 0
    )
    assert tamis.KMedian("auto", random_state=0).fit(X).n_clusters_ == 3


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("medoids", [False, True])
def test_the_attributes_agree(metric, medoids):
    X, _ = data.mixture(20_000, groups=7, columns=9)
    model = tamis.KMedian(7, metric, medoids=medoids, random_state=0).fit(X)
    distances = cdist(X, model.cluster_centers_, SCIPY.get(metric, metric))
    assert model.transform(X) == pytest.approx(distances, abs=1e-9)
    assert np.array_equal(model.labels_, distances.argmin(axis=1))
    assert np.array_equal(model.predict(X), model.labels_)
    assert np.array_equal(model.weights_, np.bincount(model.labels_))
    assert model.cost_ == pytest.approx(distances.min(axis=1).mean())
    assert model.score(X) == pytest.approx(-model.cost_ * len(X))
    if medoids:
        assert np.array_equal(X[model.medoid_indices_], model.cluster_centers_)


@pytest.mark.parametrize(
    ("metric", "compute_expected"), [("sqeuclidean", np.mean), ("manhattan", np.median)]
)
def test_one_center_is_the_mean_or_median(metric, compute_expected):
    X = np.random.default_rng(0).exponential(size=(501, 3))
    assert tamis.KMedian(1, metric).fit(X).cluster_centers_[0] == pytest.approx(
        compute_expected(X, axis=0)
    )


def test_another_number_of_clusters_from_the_same_sketch():
    X, centers = data.mixture(150_000, ordered=True, groups=12)
    model = streamed(tamis.KMedian(4, random_state=0), X)
    other = model.with_clusters(12)
    best = nearest_distances(X, centers).mean()
    assert nearest_distances(X, other.cluster_centers_).mean() < 1.005 * best
    assert (model.n_clusters_, other.partial_fit(X[:9]).n_clusters_) == (4, 12)
    assert model.n_samples_seen_ == len(X)


@pytest.mark.parametrize("algorithm", ["coreset", "stream", "lsearch", "primal-dual"])
class TestEveryAlgorithm:
    def test_a_weight_is_as_good_as_copies(self, algorithm):
        X, _ = data.mixture(120, groups=4, columns=3)
        weights = np.random.default_rng(0).integers(0, 6, len(X))
        model = tamis.KMedian(4, algorithm=algorithm, random_state=0)
        weighted = model.fit(X, sample_weight=weights).cost_
        assert model.fit(np.repeat(X, weights, axis=0)).cost_ == pytest.approx(weighted)

    @pytest.mark.parametrize("k", [1, 17, 19, 20])
    def test_no_cluster_is_empty(self, algorithm, k):
        X = np.repeat(np.argwhere(np.ones((4, 5))), 3, axis=0)
        model = tamis.KMedian(k, algorithm=algorithm, random_state=0)
        assert set(model.fit_predict(X)) == set(range(k))
        assert set(model.set_params(metric="precomputed").fit_predict(cdist(X, X))) == set(range(k))

    def test_fewer_distinct_points_than_clusters_in_a_matrix(self, algorithm):
        X = np.repeat(np.eye(3), 5, axis=0)
        with pytest.warns(tamis.TamisWarning, match="only 3"):
            model = tamis.KMedian(6, "precomputed", algorithm).fit(cdist(X, X))
        assert list(model.weights_) == [5, 5, 5]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(np.ones((3, 4)), "must be square"), (np.eye(3) - 1, "negative in row 0, column 1")],
)
def test_a_bad_matrix_is_refused_by_name(matrix, message):
    with pytest.raises(tamis.InputError, match=f"precomputed matrix.*{message}"):
        tamis.KMedian(2, "precomputed").fit(matrix)


def test_rows_without_weight_give_no_result():
    model = tamis.KMedian(2).partial_fit(np.eye(3), sample_weight=0)
    with pytest.raises(ValueError, match="not ready"):
        model.predict(np.eye(3))
    assert model.partial_fit(np.eye(3)).n_clusters_ == 2


@pytest.mark.parametrize("columns", [1, 2, 4])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_few_rows_without_groups_are_not_overclustered(draw, columns):
    X = getattr(np.random.default_rng(columns), draw)(size=(400, columns))
    assert tamis.KMedian("auto", random_state=0).fit(X).n_clusters_ <= 12


def test_many_small_clear_groups_are_counted():
    X = np.repeat(100.0 * np.eye(30), 6, axis=0) + np.random.default_rng(0).normal(size=(180, 30))
    assert tamis.KMedian("auto", random_state=0).fit(X).n_clusters_ == 30


def test_fit_adds_little_memory_beyond_the_labels():
    X = data.mixture(3_000_000, groups=5, columns=2)[0]
    tamis.KMedian(5).fit(X[:200_000])  # compiles the loops
    tracemalloc.start()
    labels = tamis.KMedian(5, random_state=0).fit(X).labels_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes + 12e6


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_results_of_fit_survive_saving(metric, tmp_path):
    X = data.mixture(300 if metric == "precomputed" else 20_000, groups=4, columns=3)[0]
    X = cdist(X, X) if metric == "precomputed" else X
    model = tamis.KMedian(4, metric, random_state=0).fit(X)
    model.save(tmp_path / "model")
    loaded = load_state(tmp_path / "model", tamis.KMedian.from_state)
    for name in ("labels_", "weights_", "cost_", "cluster_centers_", "medoid_indices_"):
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    np.testing.assert_array_equal(loaded.predict(X), model.labels_)
