import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import tamis
import tamis.estimators.encoder

RNG, N = np.random.default_rng(0), 600
SHOP = pd.DataFrame(
    {
        "line": np.arange(N),
        "customer_id": RNG.integers(0, 200, N),
        "code": [f"A{n}" for n in RNG.permutation(N)],
        "remark": [f"it came on day {n}, and in a box" for n in range(N)],
        "price, net": RNG.normal(50, 9, N).round(2),
        "weight": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 300, N), "D"),
        "colour": RNG.choice(["red", "green", "blue"], N),
        "town": RNG.choice([f"town {n}" for n in range(60)], N),
        "paid": RNG.random(N) < 0.5,
        "currency": "EUR",
        "nothing": None,
        "tamis_row": RNG.random(N),
    }
)


def get_roles(table, **parameters):
    return tamis.TableEncoder(**parameters).fit(table).encoding_.roles


def test_each_column_gets_its_role():
    assert list(get_roles(SHOP).values()) == [
        *["identifier"] * 3,
        *["free text", "number", "number", "date"],
        *["category"] * 3,
        *["constant", "empty", "ignored"],
    ]


def test_columns_contribute_equally_to_distances():
    for name in "price, net", "weight", "sold", "colour", "town", "paid":
        X = tamis.TableEncoder([name]).fit_transform(SHOP)
        assert 0.95 < pdist(X, "sqeuclidean").mean() < 2.05, name


def test_a_vector_is_unscaled_or_has_the_variance_of_the_other_columns():
    X = RNG.normal(5, 100, (N, 30))
    table = SHOP[["price, net", "sold"]].assign(v=list(X))
    np.testing.assert_array_equal(tamis.TableEncoder("v").fit_transform(table), X)
    variances = tamis.TableEncoder().fit_transform(table).var(axis=0)
    assert variances[2:].sum() == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("parameters", "compared"),
    [
        ({"columns": "LINE, tamis_row"}, ["line", "tamis_row"]),
        ({"columns": ["price, net", "code"]}, ["code", "price, net"]),
        ({"columns": ["weight", "town"], "ignore": ["town"]}, ["weight"]),
    ],
)
def test_column_selection(parameters, compared):
    assert tamis.TableEncoder(**parameters).fit(SHOP).encoding_.compared_columns == compared


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"columns": "wieght"}, "did you mean 'weight'"),
        ({"ignore": "zzz"}, "the columns are line, customer_id"),
        ({"columns": "nothing"}, "'nothing' has nothing to compare"),
        ({"columns": "sold", "ignore": "sold"}, "no numeric, date or category column"),
        ({"scale": "log"}, "scale must be"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(tamis.InputError, match=message):
        get_roles(SHOP, **parameters)


def test_a_counter_is_compared_if_nothing_else_can_be():
    assert get_roles(SHOP[["line", "code"]])["line"] == "number"


def test_the_encoder_works_in_a_pipeline_on_new_rows():
    y = (SHOP["price, net"] > 50) & (SHOP["colour"] != "red")
    model = clone(make_pipeline(tamis.TableEncoder(), LogisticRegression())).fit(
        SHOP[:500], y[:500]
    )
    new = SHOP[500:][SHOP.columns[::-1]].assign(town="elsewhere")
    assert pickle.loads(pickle.dumps(model)).score(new, y[500:]) > 0.9
    assert "colour=red" in model[0].get_feature_names_out()
    with pytest.raises(tamis.InputError, match=r"lack columns.*weight"):
        model.predict(new.drop(columns="weight"))


def test_a_high_cardinality_category_is_bounded_and_keeps_its_frequent_labels():
    values = np.where(RNG.random(400_000) < 0.6, RNG.integers(0, 5, 400_000), np.arange(400_000))
    encoder = tamis.TableEncoder().fit(pd.DataFrame({"page": np.char.add("p", values.astype(str))}))
    (vocabulary,) = encoder.encoding_.column_encoders[0].vocabularies
    assert {"p0", "p4"} <= set(vocabulary.labels)
    assert len(pickle.dumps(encoder)) < 200_000


def test_an_array_is_scaled_by_column_and_a_wide_sparse_matrix_is_projected():
    X = RNG.normal(5, [1, 100], (N, 2))
    np.testing.assert_allclose(tamis.TableEncoder().fit_transform(X).std(axis=0), 1, rtol=1e-5)
    matrix = sparse.random_array((50, 100_000), density=1e-3, format="csr", rng=0)
    assert tamis.TableEncoder().fit_transform(matrix).shape == (50, 1024)


def test_the_docstring_example_runs():
    result = doctest.testmod(tamis.estimators.encoder)
    assert result.attempted
    assert not result.failed
