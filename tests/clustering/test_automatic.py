import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, load_wine, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from tamis.clustering.automatic import find_groups
from tamis.clustering.density import select_components
from tamis.clustering.neighbors import build_neighbor_graph
from tamis.clustering.valleys import measure_valley


def draw_blobs(centers, sizes, scales=1.0, seed=0):
    centers, rng = np.asarray(centers, float), np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(centers)), sizes)
    scales = np.broadcast_to(scales, len(centers))[labels, None]
    return centers[labels] + scales * rng.normal(size=(len(labels), centers.shape[1])), labels


def draw_blobs_in_noise():
    X, labels = draw_blobs([[0, 0], [12, 0], [0, 12], [14, 14]], 400)
    noise = np.random.default_rng(1).uniform(-6, 20, (500, 2))
    return np.vstack([X, noise]), np.r_[labels, [-1] * 500]


def load_scaled_wine():
    X, labels = load_wine(return_X_y=True)
    return (X - X.mean(0)) / X.std(0), labels


RNG = np.random.default_rng(7)  # Another stream than that of the noise.
GRID = np.indices((6, 6)).reshape(2, -1).T
LABELED_SETS = {
    "moons": (lambda: make_moons(2000, noise=0.06, random_state=0), 0.99),
    "circles": (lambda: make_circles(9000, noise=0.04, factor=0.5, random_state=0), 0.99),
    "touching": (lambda: draw_blobs(4.5 * GRID, 110), 0.88),
    "unequal": (
        lambda: draw_blobs([[0, 0], [3, 0], [30, 9]], [3000, 1500, 40], [0.3, 0.3, 2]),
        0.99,
    ),
    "noise": (draw_blobs_in_noise, 0.99),
    "hundred": (lambda: draw_blobs(np.random.default_rng(8).normal(0, 5, (100, 12)), 60), 0.98),
    "one_column": (lambda: draw_blobs([[0], [6], [12], [40]], 500), 0.98),
    "wide": (lambda: draw_blobs(RNG.normal(0, 0.6, (7, 300)), 150), 0.99),
    "wine": (load_scaled_wine, 0.8),
    "digits": (lambda: load_digits(return_X_y=True), 0.55),
}


@pytest.mark.parametrize("name", LABELED_SETS)
def test_groups_are_found(name):
    create_set, min_index = LABELED_SETS[name]
    X, expected = create_set()
    groups = find_groups(X)
    assert groups.is_clear
    is_labeled = expected >= 0
    assert adjusted_rand_score(expected[is_labeled], groups.assign(X)[is_labeled]) >= min_index


@pytest.mark.parametrize("distribution", ["normal", "uniform", "lognormal"])
def test_unimodal_data_is_rarely_called_clear(distribution):
    draw_values = getattr(np.random.default_rng(0), distribution)
    shapes = [(rows, width) for rows in (80, 250, 700, 2000) for width in (1, 2, 3, 10, 100)]
    results = [find_groups(draw_values(size=shape)) for shape in shapes]
    assert sum(groups.is_clear for groups in results) <= 1
    assert {len(groups.prototypes) for groups in results if not groups.is_clear} <= {4, 5, 6}


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("deviation", [1.5, 4, 20])
def test_rounding_makes_no_groups(width, deviation):
    X = np.random.default_rng(0).normal(0, deviation, (3000, width)).round()
    assert not find_groups(X).is_clear


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-25), (0, 1e15)])
def test_offset_and_unit_do_not_matter(offset, unit):
    X, expected = make_moons(600, noise=0.05, random_state=0)
    X = X * unit + offset
    assert adjusted_rand_score(expected, find_groups(X).assign(X)) == 1


@pytest.mark.parametrize("bounds", [(2, 3), (3, 8), (8, 10), (7, 7)])
@pytest.mark.parametrize("distance", [0, 10])
def test_bounds_hold(bounds, distance):
    X, _ = draw_blobs(distance * GRID[:5], 200)
    groups, labels = find_groups(X, bounds=bounds).sort_by_size(X)
    assert bounds[0] <= labels.max() + 1 <= bounds[1]
    assert (np.diff(np.bincount(labels)) <= 0).all()
    if bounds != (2, 3):  # A border between so few cells may run through a blob.
        assert groups.is_clear == (distance > 0 and bounds[0] <= 5)


@pytest.mark.parametrize("distinct_count", [1, 2, 3])
@pytest.mark.parametrize("repeats", [1, 3, 500])
@pytest.mark.parametrize("width", [1, 2, 80])
def test_few_distinct_rows_are_one_cluster_each(distinct_count, repeats, width):
    X = np.random.default_rng(0).normal(size=(distinct_count, width)).repeat(repeats, axis=0)
    assert len(np.unique(find_groups(X).assign(X))) == distinct_count


@pytest.mark.parametrize("seed", range(4))
def test_the_graph_matches_a_direct_computation(seed):
    X = np.random.default_rng(seed).normal(size=(300, 1 + seed))
    graph, distances = build_neighbor_graph(X), cdist(X, X)
    np.testing.assert_array_equal(graph.neighbors, np.argsort(distances)[:, 1:11])
    cores = np.sort(distances)[:, 4]
    reachability = np.maximum(distances, np.maximum.outer(cores, cores)) * (distances > 0)
    expected = np.sort(minimum_spanning_tree(reachability).data)
    np.testing.assert_allclose(graph.edge_lengths, expected, rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_components_match_scikit_learn(seed):
    X, _ = draw_blobs(np.random.default_rng(seed).uniform(0, 25, (6, 2)), 150, seed=seed)
    labels = np.full(len(X), -1)
    for label, rows in enumerate(select_components(build_neighbor_graph(X))):
        labels[rows] = label
    expected = HDBSCAN(min_cluster_size=len(X) // 50, min_samples=5, copy=True).fit_predict(X)
    assert adjusted_rand_score(expected, labels) > 0.98  # Equal edges may be taken in any order.


def test_a_valley_deepens_with_distance_and_rows():
    def measure_depth(distance, size):
        X, _ = draw_blobs([[0, 0], [distance, 0]], size)
        return measure_valley(X[X[:, 0] < distance / 2], X[X[:, 0] >= distance / 2], 0.8)

    assert measure_depth(0, 1000) == measure_depth(2, 1000) == 0
    assert 3 < measure_depth(4, 250) < measure_depth(8, 250) < measure_depth(8, 1000)
