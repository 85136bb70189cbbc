import numpy as np
import pytest

from tamis import InputError
from tamis.compute import as_rows, as_weights


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_floats_are_not_copied_and_a_late_bad_value_is_located(dtype, order):
    X = np.zeros((400_000, 3), dtype, order)
    assert as_rows(X) is X
    X[399_998, 1] = np.nan
    with pytest.raises(InputError, match="row 399998, column 1"):
        as_rows(X)


@pytest.mark.parametrize("bad", [[1.0], [[]], [["a"]], [[1j]], np.zeros((1, 1), "M8[s]")])
def test_what_is_no_matrix_of_numbers_is_refused(bad):
    with pytest.raises(InputError, match="X must"):
        as_rows(bad)


@pytest.mark.parametrize("bad", [[1], [1, -1], [1, np.nan], [1, np.inf], [[1, 1]]])
def test_bad_weights_are_refused(bad):
    with pytest.raises(InputError, match="sample_weight"):
        as_weights(bad, 2)
