"""What every sketch promises: repeatable, resumable, mergeable, bounded, and blind to form."""

import copy
import pickle

import numpy as np
import pytest

import tamis
from tamis.sketches import Sketch
from tests.registry import CASES, every, feed, get_state_size, groups

X, LABELS = groups(20_000, spread=0.2)
SMALL = X[:1500]


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    """So that a short stream crosses several block boundaries."""
    monkeypatch.setattr(Sketch, "block_rows", 4096)


@every("streams")
def test_batching_changes_nothing(case):
    model = case.make()
    for batch in np.split(X, [1, 2, 700, 4096, 4097, 16_383, 16_384, 19_999]):
        model.partial_fit(batch)
    case.assert_same(model, case.learn(X, batch=len(X)))


@every()
def test_threads_change_nothing(case, monkeypatch):
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1 << 18)
    data, models = X if "streams" in case.traits else SMALL, []
    for threads in "13":
        monkeypatch.setenv("TAMIS_THREADS", threads)
        models.append(case.learn(data))
        case.read(models[-1])
    case.assert_same(*models)


@every("streams")
def test_pickling_and_querying_change_nothing(case):
    model = case.make()
    for batch in np.split(X, [100, 16_384, 17_000]):
        for answer in case.read(model.partial_fit(batch)):
            answer[...] = 0  # an answer is the caller's own
        model = pickle.loads(pickle.dumps(model))
    case.assert_same(model.partial_fit(X[:10]), case.learn(np.vstack([X, X[:10]])))


@every("streams")
def test_saving_and_loading_change_nothing(case, tmp_path):
    model = case.make()
    for batch in np.split(X, [0, 100, 16_384, 17_000])[1:]:
        model.partial_fit(batch).save(tmp_path / "model")
        answer, model = case.read(model), tamis.load(tmp_path / "model")
        np.testing.assert_equal(case.read(model), answer)
        model.save(tmp_path / "asked")
        model = tamis.load(tmp_path / "asked")
    case.assert_same(model, case.learn(X))


@every()
def test_fit_discards_earlier_state(case):
    case.assert_same(case.learn(SMALL[:100, :2]).fit(SMALL), case.make().fit(SMALL))


@every("streams")
@pytest.mark.parametrize("cut", [0, 3, 17_000, len(X)])
def test_merging_conserves_rows_and_leaves_the_other_alone(case, cut):
    model, other = case.learn(X[:cut]), case.learn(X[cut:])
    clone = copy.deepcopy(other)
    assert model.merge(other) is model
    model.partial_fit(SMALL)
    whole = np.vstack([X, SMALL])
    assert model.n_samples_seen_ == len(whole)
    if "selects" in case.traits:
        np.testing.assert_array_equal(model.rows_, whole[model.indices_])
    if "weighs" in case.traits:
        assert model.weights_.sum() == pytest.approx(len(whole))
    case.assert_same(other.partial_fit(X[:50]), clone.partial_fit(X[:50]))


@every("streams", "covers", "selects")
def test_merged_shards_cover_each_others_groups(case):
    data, labels = groups(3000, columns=8)
    order = np.argsort(labels >= 3, kind="stable")
    first, second = np.split(data[order], [np.sum(labels < 3)])
    merged = case.learn(first).merge(case.learn(second, seed=1))
    assert sorted(labels[order][merged.indices_]) == list(range(6))


@every("streams")
def test_incompatible_sketches_are_refused_by_name(case):
    model = case.learn(SMALL)
    other_type = next(item for item in CASES if type(item.make()) is not type(model)).make()
    for other, name in [
        *[(case.learn(SMALL, k=7), "6 and 7")] * ("sizeless" not in case.traits),
        (case.learn(SMALL[:, :3]), "columns: 4 and 3"),
        (other_type, type(other_type).__name__),
    ]:
        with pytest.raises(tamis.InputError, match=name):
            model.merge(other)
    case.assert_same(model, case.learn(SMALL))


@every("streams")
def test_state_size_is_bounded_on_a_drifting_stream(case):
    rng, model, sizes = np.random.default_rng(0), case.make(), []
    for step in range(16):
        model.partial_fit(rng.normal(size=(16_384, 4)) + step)
        sizes.append(get_state_size(model))
    assert max(sizes[8:]) <= 1.2 * max(sizes[:4])


@every("streams", "loss")
@pytest.mark.parametrize("key", [LABELS, X[:, 0]], ids=["by-group", "by-column"])
def test_sorted_input_costs_little(case, key):
    # A sieve cannot take a pick back, so order costs it more.
    allowed = 1.03 if "covers" in case.traits else 1.15
    ordered = case.learn(X[np.argsort(key, kind="stable")])
    assert case.loss(ordered, X) <= allowed * case.loss(case.learn(X), X)


WHOLE = np.round(SMALL * 1000)  # which every dtype below holds exactly
FORMS = {
    "float32": lambda data: data.astype(np.float32),
    "int": lambda data: data.astype(np.int32),
    "fortran": np.asfortranarray,
    "strided": lambda data: np.repeat(data, 2, axis=1)[:, ::2],
    "big-endian": lambda data: data.astype(">f8"),
    "lists": np.ndarray.tolist,
    "offset": lambda data: data + 1.7e9,
    "large-units": lambda data: data * 1e4,
    "huge-units": lambda data: data * 1e30,
    "tiny-units": lambda data: data * 1e-30,
}


@every("selects")
def test_offsets_units_dtype_and_memory_order_change_no_pick(case):
    expected = sorted(case.learn(WHOLE).indices_)
    found = {name: sorted(case.learn(form(WHOLE)).indices_) for name, form in FORMS.items()}
    assert found == dict.fromkeys(FORMS, expected)


@every("streams")
def test_batches_may_differ_in_dtype(case):
    model = feed(case.learn(WHOLE[:700].astype(np.float32)), SMALL)
    case.assert_same(model, case.learn(np.vstack([WHOLE[:700], SMALL])))
