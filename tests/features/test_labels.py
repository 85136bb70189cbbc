"""Text columns that are compared because they were named."""

import pytest

import tamis
from tamis.errors import InputError


def test_a_column_of_distinct_labels_can_be_compared():
    columns = {"x": [n % 7 for n in range(5000)], "user": [f"u{n}" for n in range(5000)]}
    assert tamis.outliers(columns, columns=["x", "user"]).n_rows == 5000


def test_a_single_long_label_can_be_compared():
    assert tamis.cluster({"shape": ["1 2, " * 200]}, 1, columns="shape").n_rows == 1


def test_the_error_for_named_columns_does_not_advise_naming_them():
    with pytest.raises(InputError, match="among k; those that were named"):
        tamis.TableEncoder(columns="k").fit({"k": ["a"] * 9, "x": [*range(9)]})
