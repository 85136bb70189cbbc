"""Kinds of fault that tools for this job have had, tried on every estimator they apply to."""

import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import tamis
from tests.naive.distances import nearest
from tests.registry import every, feed, groups

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, LABELS = groups(1200, columns=8)


@every("streams")
def test_memory_has_no_matrix_of_rows_by_picks(case):
    data, k = np.random.default_rng(0).normal(size=(200_000, 2)), 64
    case.read(case.make().fit(data[:100]))  # compiling takes memory too
    tracemalloc.start()
    try:
        case.read(case.make(k).fit(data))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data) * k * 8


@every("distinct")
def test_copies_are_picked_once_with_a_message(case):
    with pytest.warns(tamis.TamisWarning, match="distinct"):
        rows = case.read(model := case.learn(np.tile(X[:3], (5, 1))))[0]
    assert sorted(rows.tolist()) == sorted(X[:3].tolist())
    if "weighs" in case.traits:
        assert model.weights_.tolist() == [5, 5, 5]


@every("distinct")
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_constant_rows_give_one_pick(case, value):
    with pytest.warns(tamis.TamisWarning):
        rows = case.read(case.learn(np.full((300, 3), value)))[0]
    assert rows.tolist() == [[value] * 3]


@every("distinct")
def test_rows_near_a_timestamp_are_distinguished(case):
    values = 1.7e9 + np.array([0.0, 1.0, 11.0])
    model = case.learn(np.repeat(values, 20)[:, None], k=3)
    assert sorted(case.read(model)[0][:, 0]) == list(values)


@every()
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
def test_a_bad_value_is_refused_and_harms_nothing(case, bad):
    model, corrupted = case.learn(X[:200]), X[:50].copy()
    corrupted[7, 2] = bad
    for method_name in ("fit", "partial_fit") if "streams" in case.traits else ("fit",):
        with pytest.raises(tamis.InputError, match="row 7, column 2"):
            getattr(model, method_name)(corrupted)
    if "streams" in case.traits:
        case.assert_same(model.partial_fit(X[200:400]), case.learn(X[:400]))
    else:
        case.assert_same(model, case.learn(X[:200]))


@every("covers", "selects")
@pytest.mark.parametrize("index", [0, 600])
def test_an_extreme_value_costs_one_pick_at_most(case, index):
    data = X.copy()
    data[index, 0] = 1e9
    chosen = case.learn(data, k=7).indices_
    assert set(LABELS[chosen[chosen != index]]) == set(range(6))


@every("streams")
def test_a_first_batch_of_one_row_is_buffered(case):
    case.assert_same(case.make().partial_fit(X[:1]).partial_fit(X[1:]), case.learn(X))


@every("selects")
@pytest.mark.filterwarnings("ignore::tamis.TamisWarning")
@pytest.mark.parametrize("n", [1, 4])
def test_k_above_the_row_count_gives_all_rows(case, n):
    assert sorted(case.learn(X[:n]).indices_) == list(range(n))


@every()
def test_a_query_before_fitting_raises_not_fitted(case):
    with pytest.raises(NotFittedError, match="not ready"):
        case.read(case.make())


def create_sorted_groups(n):
    data, labels = groups(n, 20, 16, spread=0.02)
    order = np.argsort(labels, kind="stable")
    return data[order], labels[order]


@every("parts")
def test_sorted_groups_get_one_pick_each(case):
    data, labels = create_sorted_groups(80_000 if "streams" in case.traits else 1500)
    found = case.read(case.learn(data, k=20))[0]
    assert sorted(labels[nearest(found, data[::10])[0] * 10]) == list(range(20))


@pytest.mark.parametrize("columns", [2, 8, 32])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_sorted_groups_get_one_diverse_pick_each_in_any_dimension(columns, metric):
    data, labels = groups(70_000, 20, columns, spread=0.005 if columns == 2 else 0.05)
    order = np.argsort(labels, kind="stable")
    model = feed(tamis.Summarizer(20, "diverse", metric=metric, random_state=0), data[order])
    assert sorted(labels[order][model.indices_]) == list(range(20))


@every("streams")
@pytest.mark.parametrize("batch", [1000, 1 << 16])
def test_the_caller_may_overwrite_each_batch(case, batch):
    data, model = groups(batch + 500, columns=2)[0], case.make()
    for part in np.split(data.copy(), [batch]):
        model.partial_fit(part)
        part[:] = np.nan
    case.assert_same(model, case.learn(data))


@every()
def test_fit_neither_changes_nor_borrows_its_input(case):
    data = X.copy()
    model = case.make().fit(data)
    np.testing.assert_array_equal(data, X)
    data[:] = np.nan
    case.assert_same(model, case.make().fit(X))


@every("distinct")
def test_k_near_the_number_of_distinct_rows_leaves_none_empty(case):
    model = case.learn(np.repeat(X[:12], np.arange(1, 13) ** 2, axis=0), k=11)
    assert len(np.unique(case.read(model)[0], axis=0)) == 11
    if "weighs" in case.traits:
        assert model.weights_.min() >= 1


@pytest.mark.parametrize("goal", ["representative", "diverse"])
@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_goal_metric_streaming_and_merging_compose(goal, metric):
    first, second = (
        tamis.Summarizer(6, goal, metric=metric, random_state=0).partial_fit(half)
        for half in np.split(X, 2)
    )
    assert sorted(LABELS[first.merge(second).indices_]) == list(range(6))
    assert sorted(first.weights_) == pytest.approx(sorted(np.bincount(LABELS)))
