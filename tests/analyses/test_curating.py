import numpy as np
import pandas as pd
import pytest

import tamis
from benchmarks.data import topics
from tests.naive.distances import pairwise
from tests.registry import feed, groups

X, LABELS = groups(9000, 12, 8)
GOALS = pytest.mark.parametrize("goal", ["representative", "diverse"])


@GOALS
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_picks_cover_what_the_given_rows_do_not(goal, metric):
    given = X[[np.argmax(label == LABELS) for label in range(7)]]
    model = feed(tamis.Summarizer(5, goal, metric=metric, given=given, random_state=0), X, 1000)
    result = tamis.summarize(X, 5, goal=goal, metric=metric, given=given)
    for found in model.indices_, result.indices:
        assert sorted(LABELS[found]) == list(range(7, 12))
    assert result.weights.sum() == pytest.approx(np.sum(LABELS >= 7), rel=0.03)


def test_given_rows_compose_with_a_kernel_and_with_merging():
    given, kernel = X[LABELS < 7][:50], tamis.kernels.Gaussian(0.5)
    first, second = (
        tamis.Summarizer(5, "diverse", kernel=kernel, given=given, random_state=0).fit(half)
        for half in np.split(X, 2)
    )
    assert sorted(LABELS[first.merge(second).indices_]) == list(range(7, 12))


def test_the_score_counts_the_given_rows():
    result = tamis.summarize(X[:2000], 3, given=X[:4])
    rows = np.vstack([X[:4], X[result.indices]])
    assert result.score == pytest.approx(pairwise(X[:2000], rows).min(axis=1).mean())


@GOALS
@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("c")])
def test_an_earlier_result_can_be_given(goal, form, tmp_path):
    first = tamis.summarize(form(X), 6, goal=goal)
    first.to_pandas().to_csv(tmp_path / "first.csv", index=False)
    second = tamis.summarize(form(X), 6, goal=goal, given=tmp_path / "first.csv")
    assert len({*LABELS[first.indices]} & {*LABELS[second.indices]}) == 0


@GOALS
def test_rows_that_are_all_given_leave_nothing_to_pick(goal):
    assert len(tamis.summarize(X[:9], 3, goal=goal, given=X[:9]).indices) == 0


@GOALS
def test_each_class_gets_its_own_picks_and_given_rows(goal):
    frame = pd.DataFrame(X).assign(kind=np.where(LABELS < 3, "rare", LABELS // 3))
    frame = frame[(LABELS >= 3) | (np.arange(len(X)) < 200)]
    result = tamis.summarize(frame, 3, goal=goal, per="kind")
    assert sorted(LABELS[frame.index[result.indices]]) == list(range(12))
    assert result.weights.sum() == pytest.approx(len(frame))
    given = frame[LABELS[frame.index] % 3 == 0]
    result = tamis.summarize(frame, 2, goal=goal, per="kind", given=given)
    assert sorted(LABELS[frame.index[result.indices]]) == [n for n in range(12) if n % 3]


def test_too_many_classes_are_refused():
    with pytest.raises(tamis.InputError, match="more than 2,000 values"):
        tamis.summarize(pd.DataFrame(X).add_prefix("c"), 1, per="c0")


@pytest.mark.parametrize("ordered", [False, True])
def test_junk_is_passed_over_and_rare_topics_are_not(ordered):
    vectors, topic = topics(40_000, 100, 128)
    order = np.argsort(topic, kind="stable") if ordered else np.arange(len(topic))
    picks = topic[order][
        tamis.summarize(vectors[order], 150, goal="diverse", skip_junk=True).indices
    ]
    assert set(picks) >= set(range(100))
    assert np.sum(picks < 0) <= 3
