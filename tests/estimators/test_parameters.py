import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator, clone

import tamis
from tests.registry import groups

FRAME = pd.DataFrame(groups(200)[0] * [1, 10, 100, 1000], columns=[*"abcd"])
REORDERED = FRAME[[*"dcab"]][:3]
SEEDED_CLASSES = [
    value
    for value in (getattr(tamis, name) for name in tamis.__all__)
    if isinstance(value, type)
    and issubclass(value, BaseEstimator)
    and "random_state" in value._get_param_names()
]


@pytest.mark.parametrize("seed", [-1, 0.5, "1"])
@pytest.mark.parametrize("estimator_class", SEEDED_CLASSES)
def test_an_invalid_seed_is_refused_by_every_estimator(estimator_class, seed):
    with pytest.raises(tamis.InputError, match=r"^random_state must be .* at least 0, not [^\n]*$"):
        estimator_class(random_state=seed).fit(FRAME.to_numpy())


def create_summarizer(given):
    return tamis.Summarizer(3, given=given, random_state=0)


def get_expected_given():
    return FRAME.to_numpy()[:3]


@pytest.mark.parametrize(
    "given",
    [REORDERED, REORDERED.assign(note="x"), pl.from_pandas(REORDERED), pa.table(REORDERED)],
    ids=["pandas", "extra column", "polars", "arrow"],
)
def test_given_columns_are_matched_by_name(given):
    expected = create_summarizer(get_expected_given()).fit(FRAME)
    actual = create_summarizer(given).fit(FRAME)
    assert (actual.indices_.tolist(), actual.score_) == (
        expected.indices_.tolist(),
        expected.score_,
    )
    assert create_summarizer(given).merge(actual).n_samples_seen_ == len(FRAME)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_saved_summarizer_keeps_the_names_of_given(tmp_path, is_fitted):
    model = create_summarizer(REORDERED)
    (model.fit(FRAME[[*"bdac"]]) if is_fitted else model).save(tmp_path / "state")
    actual = clone(tamis.load(tmp_path / "state")).fit(FRAME)
    assert actual.score_ == create_summarizer(get_expected_given()).fit(FRAME).score_


def test_a_column_that_given_lacks_is_named():
    with pytest.raises(tamis.InputError, match="given must have one column named 'c', not 0"):
        create_summarizer(REORDERED.rename(columns={"c": "z"})).fit(FRAME)


def test_given_is_matched_by_position_if_the_rows_have_no_names():
    actual, expected = (
        create_summarizer(given).fit(FRAME.to_numpy())
        for given in (REORDERED, REORDERED.to_numpy())
    )
    np.testing.assert_array_equal(actual.indices_, expected.indices_)
