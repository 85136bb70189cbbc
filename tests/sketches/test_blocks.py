import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tamis.sketches import Rows
from tamis.sketches.blocks import RowBuffer
from tamis.sketches.rows import find_first_copies


@pytest.mark.parametrize("size", [1, 7, 64, 500])
def test_any_batches_give_the_same_blocks(size):
    rng = np.random.default_rng(size)
    X, weights = rng.normal(size=(300, 2)), rng.random(300)
    for cuts in range(12):
        blocks, found = RowBuffer(), []
        for part in np.split(np.arange(300), np.sort(rng.integers(300, size=cuts))):
            found += [Rows.join(block) for block in blocks.push(X[part], weights[part], size)]
            if rng.random() < 0.3:
                blocks = pickle.loads(pickle.dumps(blocks))
        assert [len(block) for block in found] == [size] * (300 // size)
        whole = Rows.join(*found, blocks.get_pending_rows())
        assert_array_equal(whole.values, X)
        assert_array_equal(whole.weights, weights)
        assert_array_equal(whole.positions, np.arange(300))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_copies_are_found_whatever_the_sign_of_zero(dtype):
    X = np.random.default_rng(0).normal(size=(2000, 3)).round().astype(dtype)
    seen = {}
    assert list(find_first_copies(X)) == [seen.setdefault(tuple(row), i) for i, row in enumerate(X)]
    distinct = Rows.of(X).deduplicate()
    assert list(distinct.positions) == list(seen.values())
    assert list(distinct.weights) == [(row == X).all(axis=1).sum() for row in distinct.values]
