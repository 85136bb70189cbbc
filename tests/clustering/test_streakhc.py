import copy
import pickle

import numpy as np
import pytest
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import tamis
from benchmarks.streakhc import PUBLISHED, purities
from tamis.clustering.streakhc import StreaKHC
from tamis.clustering.streakhc.tree import Tree
from tamis.serialization import StateReader
from tests.naive import streakhc as naive
from tests.naive.distances import nearest
from tests.registry import feed, get_state_size, groups

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, LABELS = groups(6000, columns=8, spread=0.2)


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    """So that a short stream crosses several block boundaries."""
    monkeypatch.setattr(StreaKHC, "block_rows", 1024)


def create_model(k=6, max_leaves=400, **settings):
    return tamis.StreaKHC(max_leaves=max_leaves, n_clusters=k, t=100, random_state=0, **settings)


def assert_same(one, other):
    for name in "linkage_", "leaf_indices_", "leaves_":
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    np.testing.assert_array_equal(one.cut(), other.cut())


@pytest.mark.parametrize("max_leaves", [2, 17, 200])
@pytest.mark.parametrize(("psi", "t"), [(2, 1), (2, 3), (5, 8), (4, 64), (3, 600)])
@pytest.mark.parametrize("distinct", [1, 6, 1000])
def test_the_tree_is_the_oracles(max_leaves, psi, t, distinct):
    rng, tree = np.random.default_rng(t), Tree(max_leaves, psi, t)
    codes = rng.integers(psi, size=(distinct, t), dtype=np.int16)[rng.integers(distinct, size=70)]
    for batch in np.split(codes, [1, 2, 18, 19, 50]):
        tree.insert(batch)
    kept = range(len(codes))[-max_leaves:]
    features = np.eye(psi, dtype=int)[codes].reshape(len(codes), -1)
    branches = tree.branches(np.arange(len(kept)))
    found = naive.subtrees(branches.children, kept)
    assert found[-1] == naive.grow(features, max_leaves)
    scatters = [naive.scatter(features[naive.leaves(each)]) for each in found]
    assert branches.heights()[len(kept) :] == pytest.approx(scatters)


def test_a_large_tree_keeps_exact_counts_as_leaves_come_and_go():
    codes, tree = np.random.default_rng(0).integers(3, size=(4000, 9)), Tree(1500, 3, 9)
    for batch in np.split(codes.astype(np.int16), [900, 1100, 3000]):
        tree.insert(batch)
    branches = tree.branches(np.arange(1500))
    counts = list(np.eye(3, dtype=int)[codes[-1500:]])
    for left, right in branches.children:
        counts.append(counts[left] + counts[right])
    assert branches.squares.tolist() == [np.square(each).sum() for each in counts]


@pytest.mark.parametrize("data", [X[:2], X[:300], X, np.ones((500, 2)), X.round()[:, :2]], ids=len)
def test_the_linkage_is_scipys_over_the_latest_rows(data):
    model = feed(create_model(), data)
    tree, n = model.linkage_, min(len(data), 400)
    assert is_valid_linkage(tree, throw=True)
    assert is_monotonic(tree)
    assert tree[:, 3].tolist() == [len(naive.leaves(s)) for s in naive.subtrees(tree, range(n))]
    assert model.leaf_indices_.tolist() == list(range(len(data) - n, len(data)))
    np.testing.assert_array_equal(model.leaves_, data[-n:])


@pytest.mark.parametrize("name", PUBLISHED)
def test_purity_is_near_the_published(name):
    load, published = PUBLISHED[name]
    assert purities(load).max() >= published - 0.03


@pytest.mark.parametrize("k", [1, 2, 6, 50, 399, 400])
def test_a_cut_has_exactly_k_clusters_largest_first(k):
    sizes = np.bincount(feed(create_model(), X).cut(k))
    assert len(sizes) == k
    assert sizes[-1] > 0
    assert (np.diff(sizes) <= 0).all()


def test_predict_gives_the_nearest_leafs_cluster():
    model, rows = feed(create_model(), X), 3 * np.random.default_rng(0).normal(size=(200, 8))
    np.testing.assert_array_equal(model.predict(rows), model.cut()[nearest(rows, model.leaves_)[0]])
    assert adjusted_rand_score(LABELS, model.predict(X)) == 1


@pytest.mark.parametrize("n", [1500, 20_000])
def test_fit_finds_sorted_groups_however_long_the_table(n):
    data, labels = groups(n, 20, 16, spread=0.02)
    order = np.argsort(labels, kind="stable")
    found = create_model(20, 1500).fit_predict(data[order])
    assert adjusted_rand_score(labels[order], found) == 1


def test_a_stream_that_moves_away_gets_new_cells_and_does_not_grow():
    model, sizes = create_model(), []
    for step in range(6):
        sizes.append(get_state_size(model.partial_fit(X[:2048] + 100 * step)))
    assert max(sizes) <= 1.01 * min(sizes)
    assert adjusted_rand_score(LABELS, model.predict(X + 500)) == 1


def test_batching_pickling_querying_and_overwriting_change_nothing():
    model = create_model()
    for batch in np.split(X.copy(), [1, 2, 700, 1024, 1025, 4000, 5999]):
        model.partial_fit(batch)
        for array in batch, model.linkage_, model.leaves_, model.leaf_indices_, model.cut(1):
            array[...] = 0
        model = pickle.loads(pickle.dumps(model))
    assert_same(model, create_model().partial_fit(X))


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("tamis.kernels.isolation.cells._CHUNK_CODES", 1)
    models = []
    for threads in "13":
        monkeypatch.setenv("TAMIS_THREADS", threads)
        models.append(create_model().fit(X))
    assert_same(*models)


@pytest.mark.parametrize("cut", [0, 3, 2500, 5900, len(X)])
def test_merging_conserves_rows_and_does_not_modify_the_other(cut):
    model, other = feed(create_model(), X[:cut]), feed(create_model(), X[cut:])
    duplicate = copy.deepcopy(other)
    assert model.merge(other).n_samples_seen_ == len(X)
    assert len(set(model.leaf_indices_)) == 400
    np.testing.assert_array_equal(model.leaves_, X[model.leaf_indices_])
    assert adjusted_rand_score(LABELS, model.predict(X)) == 1
    assert_same(other.partial_fit(X[:50]), duplicate.partial_fit(X[:50]))


def test_incompatible_sketches_are_refused_by_name():
    with pytest.raises(tamis.InputError, match="psi: 15 and 7"):
        create_model().fit(X[:50]).merge(create_model(psi=7).fit(X[:50]))


@pytest.mark.parametrize(("factor", "offset"), [(1e4, 0), (1e-30, 0), (1e30, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(factor, offset):
    whole = np.round(X[:1500] * 1000)
    actual, reference = feed(create_model(), whole), feed(create_model(), whole * factor + offset)
    np.testing.assert_array_equal(actual.linkage_, reference.linkage_)
    np.testing.assert_array_equal(actual.cut(), reference.cut())


@pytest.mark.parametrize(("distinct", "copies"), [(1, 1), (2, 1), (1, 300), (3, 5)])
def test_too_few_distinct_rows_give_a_cluster_each_and_a_message(distinct, copies):
    with pytest.warns(tamis.TamisWarning, match="distinct"):
        labels = create_model().fit_predict(np.tile(X[:distinct], (copies, 1)))
    assert labels.tolist() == list(range(distinct)) * copies


def test_k_near_the_number_of_distinct_rows_separates_no_copies():
    data = np.repeat(X[:12], np.arange(1, 13) ** 2, axis=0)
    labels = create_model(11, 1000).fit_predict(data)
    assert set(labels) == set(range(11))
    assert len(set(zip(data[:, 0], labels, strict=True))) == 12


def test_a_bad_value_is_refused_and_a_glitch_harms_nothing():
    model, corrupted = feed(create_model(), X[:200]), X[200:400].copy()
    corrupted[7, 2] = np.nan
    for verb in model.fit, model.partial_fit:
        with pytest.raises(tamis.InputError, match="row 7, column 2"):
            verb(corrupted)
    assert_same(model, feed(create_model(), X[:200]))
    corrupted[7, 2] = 1e9
    assert adjusted_rand_score(LABELS, model.partial_fit(corrupted).predict(X)) == 1


def test_querying_before_fitting_says_not_ready():
    with pytest.raises(NotFittedError, match="not ready"):
        create_model().predict(X)


@pytest.mark.parametrize("setting", [{"psi": 1}, {"t": 0}, {"max_leaves": 1}, {"n_clusters": 0}])
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(tamis.InputError, match=next(iter(setting))):
        tamis.StreaKHC(**setting).fit(X)


@pytest.mark.parametrize("row_count", [1, 2, 49, 50, 51, 1500])
def test_a_loaded_sketch_continues_like_the_saved_one(row_count):
    rows = np.random.default_rng(0).normal(size=(row_count + 200, 3))
    sketch = StreaKHC(psi=4, t=20, max_leaves=50).update(rows[:row_count]).copy_flushed()
    loaded = StreaKHC.from_state(StateReader(sketch.to_state()))
    np.testing.assert_array_equal(loaded.result().linkage, sketch.result().linkage)
    actual, expected = (each.update(rows[row_count:]).result() for each in (loaded, sketch))
    np.testing.assert_array_equal(actual.linkage, expected.linkage)


@pytest.mark.parametrize("children", [[[0, 1], [3, 3]], [[0, 3], [1, 2]], [[0, 1], [2, 4]]])
def test_a_state_whose_nodes_form_no_tree_is_refused(children):
    state = StreaKHC(psi=2, t=5).update(np.eye(3)).copy_flushed().to_state()
    with pytest.raises(tamis.InputError, match=r"state\.children is not a binary tree"):
        StreaKHC.from_state(StateReader(state | {"children": np.array(children)}))
