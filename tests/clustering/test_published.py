import numpy as np
import pytest
from scipy.spatial.distance import cdist

import tamis
from benchmarks import data
from benchmarks.baselines import nearest_distances
from tamis.clustering import lsearch
from tamis.clustering.primal_dual import Auction
from tamis.clustering.sampling import find_sampled_medians
from tamis.clustering.space import Space
from tamis.clustering.stream import Stream
from tamis.sketches import Rows
from tests.naive import kmedian as naive

PUBLISHED = ["stream", "lsearch", "primal-dual"]


def create_grid_instance(seed, n=9):
    """Points on a grid, so that distances are whole numbers with many ties, and their weights."""
    rng = np.random.default_rng(seed)
    X = rng.permutation(np.argwhere(np.ones((7, 7))))[:n].astype(float)
    return X, cdist(X, X, "cityblock"), rng.integers(1, 5, n).astype(float)


@pytest.mark.parametrize("seed", range(12))
def test_bids_equal_exact_arithmetic(seed):
    X, D, weights = create_grid_instance(seed)
    auction = Auction(Space(Rows.of(X, 0, weights), "manhattan"))
    for price in (1, 7, 30, 400):
        assert auction.run(float(price))[1] == pytest.approx(naive.bids(D, weights, price))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("price", [0.5, 6, 25])
def test_facility_location_is_within_three_of_its_bound(seed, price):
    X, D, weights = create_grid_instance(seed, 8)
    found = tamis.facility_location(X, price, metric="manhattan", sample_weight=weights)
    assert found.cost == pytest.approx(
        price * len(found.indices) + naive.cost(D, weights, found.indices)
    )
    assert found.lower_bound <= naive.best_facility_cost(D, weights, price) <= found.cost
    assert found.cost <= 3 * found.lower_bound * (1 + 1e-6)
    same = tamis.facility_location(D, price, metric="precomputed", sample_weight=weights)
    assert list(same.indices) == list(found.indices)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("k", [1, 2, 4, 8])
def test_primal_dual_brackets_the_optimum(seed, k):
    X, D, weights = create_grid_instance(seed)
    model = tamis.KMedian(k, "manhattan", "primal-dual", random_state=0)
    model.fit(X, sample_weight=weights)
    best = naive.best_cost(D, weights, k) / weights.sum()
    assert len(set(model.medoid_indices_)) == k
    assert model.lower_bound_ <= best <= model.cost_ * (1 + 1e-12) <= 6 * best


def test_primal_dual_on_the_pmed_graphs():
    for number in range(1, 41):
        D, p, optimum = data.pmed(number)
        model = tamis.KMedian(p, "precomputed", "primal-dual", random_state=0).fit(D)
        assert len(set(model.medoid_indices_)) == p
        assert 0.85 * optimum <= model.lower_bound_ * len(D) <= optimum
        assert D[:, model.medoid_indices_].min(axis=1).sum() <= 6 * optimum


@pytest.mark.parametrize("seed", range(20))
def test_lsearch_step_equals_trying_every_closure(seed):
    rng = np.random.default_rng(seed)
    X, weights, price = rng.normal(size=(14, 2)), rng.uniform(0.5, 2, 14), rng.uniform(0.2, 4)
    D = cdist(X, X)
    labels, distances = D[:4].argmin(axis=0), D[:4].min(axis=0)
    expected = list(labels)
    for x in range(4, 10):
        expected = naive.try_candidate(D, weights, price, expected, x)
    lsearch._open_candidates(D[4:10], 4, weights, price, labels, distances, np.zeros(10))
    assert list(labels) == expected


def test_the_slides_example_level_by_level():
    X, centers = data.mixture(12_000, groups=3, columns=4)
    sketch = Stream(3, memory=60).update(X)
    assert sketch.counts == [12_000, 3_600, 360, 36]
    assert [len(level) for level in sketch.levels] == [0, 0, 0, 36]
    assert sketch.levels[-1].weights.sum() == 12_000
    found = sketch.result()
    assert len(found.centers) == 3
    assert nearest_distances(X, found.centers).mean() < 1.3 * nearest_distances(X, centers).mean()


def test_the_randomized_step_catches_a_small_far_group():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    X[:5] += 100
    chosen = find_sampled_medians(Space(Rows.of(X), "euclidean"), 3, np.random.default_rng(0))
    assert len(set(chosen)) == 6
    assert chosen.min() < 5


@pytest.mark.parametrize("algorithm", PUBLISHED)
@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "precomputed"]
)
def test_clear_groups_are_found_under_every_metric(algorithm, metric):
    X, centers = data.mixture(900, groups=6, columns=12)
    given = cdist(X, X) if metric == "precomputed" else X
    model = tamis.KMedian(6, metric, algorithm, memory=400, random_state=0).fit(given)
    assert sorted(cdist(X[model.medoid_indices_], centers).argmin(axis=1)) == list(range(6))
    assert np.array_equal(model.predict(given), model.labels_)


@pytest.mark.parametrize("algorithm", PUBLISHED)
def test_all_of_kdd(algorithm):
    model = tamis.KMedian(5, algorithm=algorithm, random_state=0).fit(data.kdd())
    assert model.weights_.sum() == 494_021
    assert model.cost_ < 1.0


def test_too_little_memory_is_refused():
    with pytest.raises(tamis.InputError, match=r"memory must be .* at least 21"):
        tamis.KMedian(3, algorithm="stream", memory=18).fit(np.eye(5))
