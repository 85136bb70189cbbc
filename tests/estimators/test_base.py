import numpy as np
import pandas as pd
import pytest

import tamis
from tests.naive import distances as naive
from tests.registry import every, groups

X = groups(300)[0]


@every()
@pytest.mark.parametrize(
    "bad",
    [X[:, 0], X[:0], X[:, :0], X[None], X + 1j, [["a", "b"]], [[1, 2], [3]]],
    ids=["flat", "no-rows", "no-columns", "cube", "complex", "text", "ragged"],
)
def test_bad_input_gets_one_short_line(case, bad):
    with pytest.raises(tamis.InputError, match=r"\A[^\n]{10,300}\Z"):
        case.make().fit(bad)


@every("distinct")
@pytest.mark.parametrize("k", [0, -1, 2.5, "3", True, None])
def test_a_bad_k_is_refused(case, k):
    with pytest.raises(tamis.InputError, match="whole number"):
        case.make(k).fit(X)


@every("streams")
def test_other_columns_are_refused(case):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model, reordered = case.make().partial_fit(frame), frame[list("dcba")]
    with pytest.raises(tamis.InputError, match="feature names"):
        model.partial_fit(reordered)
    with pytest.raises(tamis.InputError, match="different columns"):
        model.merge(case.make().partial_fit(reordered))
    assert model.n_samples_seen_ == len(X)


def test_a_fit_that_the_kernel_refuses_keeps_the_old_columns():
    model = tamis.Summarizer(3, "diverse", kernel=tamis.kernels.Chi2()).fit(np.abs(X))
    with pytest.raises(tamis.InputError):
        model.fit(X[:, :2])
    assert model.partial_fit(np.abs(X)).n_samples_seen_ == 2 * len(X)


@pytest.mark.parametrize("source", [int, np.random.RandomState, np.random.default_rng])
def test_every_kind_of_random_state_repeats(source):
    a, b, c = (tamis.Reservoir(5, random_state=source(s)).fit(X).indices_ for s in (1, 1, 2))
    assert list(a) == list(b) != list(c)


def test_fit_counts_and_scores_exactly():
    data = groups(30_000, spread=0.5)[0]
    model = tamis.Summarizer(5, random_state=0).fit(data)
    labels, distances = naive.nearest(data, model.rows_)
    assert list(model.weights_) == list(np.bincount(labels)) == sorted(model.weights_)[::-1]
    assert model.score_ == pytest.approx(distances.mean())
