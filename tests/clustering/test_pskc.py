import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import tamis
from benchmarks.shapes import CHOSEN_ON, HELD_OUT, trial
from tamis.clustering.pskc import find_clusters
from tamis.clustering.pskc.growing import build_cell_index, grow_clusters
from tamis.clustering.pskc.refining import refine_clusters
from tamis.kernels.isolation import draw_cells
from tests.naive import pskc as naive
from tests.registry import get_state_size, groups

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, LABELS = groups(400, columns=8)
NOISY = CHOSEN_ON["blobs in noise"](400, np.random.default_rng(0))[0]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("tamis.clustering.pskc.model.SAMPLE_ROWS", 600)


def assert_numbered(labels):
    sizes = np.bincount(labels + 1)[1:]
    assert sizes.all()
    assert (np.diff(sizes) <= 0).all()


@pytest.mark.parametrize("data", [NOISY[:120], NOISY[:90].round(-1), NOISY[:3]], ids=len)
@pytest.mark.parametrize(("psi", "t"), [(2, 3), (4, 40), (16, 25)])
@pytest.mark.parametrize(("tau", "rho"), [(0.011, 0.1), (0.13, 0.1), (0.37, 0.1), (0.0625, 0.5)])
def test_growth_and_refinement_are_the_oracles(data, psi, t, tau, rho):
    codes = draw_cells(data, "sphere", psi, t, np.random.default_rng(0)).codes(data)
    index, shared = build_cell_index(codes, psi), naive.count_shared_cells(codes)
    found, expected = grow_clusters(index, tau, rho), naive.grow_clusters(shared, t, tau, rho)
    assert found.tolist() == naive.get_labels(expected, len(data))
    refined = naive.refine_clusters(shared, t, expected)
    assert refine_clusters(index, found).tolist() == naive.get_labels(refined, len(data))


def test_refinement_moves_a_weak_member_to_where_it_belongs():
    codes = np.array([[0, 0]] * 10 + [[1, 1]] * 4, np.int16)
    labels = np.array([0] * 11 + [1, 1, -1])
    assert refine_clusters(build_cell_index(codes, 2), labels).tolist() == [0] * 10 + [1, 1, 1, -1]


def test_the_choice_beats_hdbscan_on_held_out_shapes():
    actual, reference = np.mean([trial(shape, 500, 0)[:2] for shape in HELD_OUT.values()], axis=0)
    assert actual >= reference


@pytest.mark.parametrize("name", ["moons", "two rings", "unequal densities", "one blob"])
def test_plain_shapes_are_found(name):
    assert trial(CHOSEN_ON[name], 800, 0)[0] > 0.97


def test_the_chosen_settings_give_the_same_clusters_but_for_noise():
    chosen = find_clusters(NOISY)
    given, kept = find_clusters(NOISY, chosen.psi, chosen.tau), chosen.labels >= 0
    assert adjusted_rand_score(given.labels[kept], chosen.labels[kept]) == 1
    assert find_clusters(NOISY, psi=chosen.psi).tau == chosen.tau
    for found in chosen, given:
        assert_numbered(found.labels)
        assert (found.labels == -1).any()


@pytest.mark.parametrize("setting", [{"psi": 10}, {"tau": 0.03}])
def test_one_setting_is_kept_and_the_other_chosen(setting):
    model = tamis.PSKC(**setting, random_state=0).fit(X)
    assert all(getattr(model, name + "_") == value for name, value in setting.items())
    assert adjusted_rand_score(LABELS, model.labels_) == 1


@pytest.mark.parametrize("n", [400, 3000])
def test_predict_agrees_with_fit_and_calls_far_rows_noise(n, small_sample):
    data = CHOSEN_ON["blobs in noise"](n, np.random.default_rng(0))[0]
    model = pickle.loads(pickle.dumps(tamis.PSKC(random_state=0).fit(data)))
    assert_numbered(model.labels_)
    np.testing.assert_array_equal(model.predict(data), model.labels_)
    assert model.predict([[1e9, 0]]).tolist() == [-1]
    assert set(model.predict([[1e3, 0]] * 500)) == {-1}


def test_a_long_sorted_table_is_clustered_on_a_sample(small_sample):
    data, labels = groups(200_000, 10, spread=0.02)
    data, labels = data[np.argsort(labels)], np.sort(labels)
    model = tamis.PSKC(random_state=0).fit(data[:700])  # compiling takes memory too
    tracemalloc.start()
    try:
        model.fit(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data) * 600 // 2
    assert get_state_size(model) < data.nbytes / 2
    assert_numbered(model.labels_)
    assert adjusted_rand_score(labels, model.labels_) > 0.999


@pytest.mark.parametrize("step", [1, 1000])
def test_units_offsets_and_dtype_change_nothing(step):
    whole = np.round(NOISY * step)
    expected = find_clusters(whole)
    for data in whole * 1e4, whole * 1e-30, whole * 1e30, whole + 1.7e9, whole.astype(np.float32):
        found = find_clusters(data)
        assert (found.psi, found.tau) == (expected.psi, expected.tau)
        np.testing.assert_array_equal(found.labels, expected.labels)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("tamis.kernels.isolation.cells._CHUNK_CODES", 1)
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1)
    found = []
    for threads in "13":
        monkeypatch.setenv("TAMIS_THREADS", threads)
        found.append(find_clusters(NOISY).labels)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(("distinct", "copies"), [(1, 2), (1, 300), (3, 5), (12, 50)])
def test_a_few_sets_of_copies_are_a_cluster_each(distinct, copies):
    labels = find_clusters(np.tile(X[:distinct], (copies, 1))).labels
    assert sorted(labels[:distinct]) == list(range(distinct))
    assert labels.tolist() == labels[:distinct].tolist() * copies


def test_copies_of_every_row_make_no_new_clusters():
    labels = find_clusters(np.repeat(X[:200], 5, axis=0)).labels
    assert adjusted_rand_score(np.repeat(LABELS[:200], 5), labels) == 1


def test_rows_unlike_a_constant_table_are_noise():
    assert find_clusters(np.ones((50, 2))).assign([[1, 1], [1, 1e6]]).tolist() == [0, -1]


@pytest.mark.parametrize("n", [1, 2, 3, 5])
@pytest.mark.parametrize("psi", [None, 64])
def test_tiny_tables_are_labeled(n, psi):
    found = find_clusters(X[:n], psi)
    assert found.psi <= n
    assert_numbered(found.labels)
    np.testing.assert_array_equal(found.assign(X[:n]), found.labels)


def test_a_glitch_is_noise_and_harms_nothing():
    data = X.copy()
    data[0, 0] = 1e9
    labels = find_clusters(data).labels
    assert labels[0] == -1
    assert adjusted_rand_score(LABELS[1:], labels[1:]) == 1


def test_a_bad_value_is_refused_and_the_input_is_not_borrowed():
    data = X.copy()
    model = tamis.PSKC(16, 0.01, random_state=0).fit(data)
    data[7:, 2] = np.nan
    for verb in model.fit, model.predict, find_clusters:
        with pytest.raises(tamis.InputError, match="row 7, column 2"):
            verb(data)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    "setting", [{"psi": 1}, {"psi": 2.5}, {"tau": 0}, {"tau": 1}, {"t": 0}, {"rho": 1e-20}]
)
def test_bad_settings_are_refused_by_name(setting):
    model = tamis.PSKC(**setting)
    with pytest.raises(tamis.InputError, match=f"^{next(iter(setting))} must"):
        model.fit(X)
    with pytest.raises(NotFittedError, match="not ready"):
        model.predict(X)
