import numpy as np
import pytest

from tamis.compute import METRICS
from tamis.sketches.coreset import Coreset
from tests.naive import distances as naive
from tests.registry import groups


@pytest.mark.parametrize("metric", METRICS)
def test_merged_coresets_price_any_centers_like_the_stream(metric):
    X = groups(100_000, spread=0.3)[0]
    X, weights = X[np.argsort(X[:, 0])], np.random.default_rng(0).integers(4, size=len(X)) * 1.0
    sketch = Coreset(6, metric).update(X[:70_000], weights[:70_000])
    rows = sketch.merge(Coreset(6, metric).update(X[70_000:], weights[70_000:])).copy_flushed().rows
    assert len(rows) <= sketch.capacity + sketch.k
    assert rows.weights.sum() == pytest.approx(weights.sum())
    np.testing.assert_array_equal(rows.values, X[rows.positions])
    for centers in (X[:6], X[::17_000]):
        cost = naive.nearest(rows.values, centers, metric)[1] @ rows.weights
        assert cost == pytest.approx(naive.nearest(X, centers, metric)[1] @ weights, rel=0.03)


def test_weight_five_is_five_copies():
    X = groups(100)[0]
    weighted = Coreset(3).update(X, np.full(100, 5.0)).copy_flushed().rows
    copied = Coreset(3).update(np.tile(X, (5, 1))).copy_flushed().rows
    np.testing.assert_equal(vars(weighted), vars(copied))


def test_recoding_reaches_every_row_held():
    X = groups(70_000)[0]
    wider, sketch = np.hstack([3 * X, X]), Coreset(6).update(X)
    sketch.recode(lambda positions: wider[positions])
    rows = sketch.copy_flushed().rows
    np.testing.assert_array_equal(rows.values, wider[rows.positions])
    assert set(rows.positions) <= set(sketch.get_positions())
    assert rows.weights.sum() == pytest.approx(len(X))
