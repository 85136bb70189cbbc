"""What must hold for any shape, dtype, magnitude, batching and order of merging."""

from functools import reduce

import numpy as np
import pytest

import tamis
from tamis.sketches import Sketch
from tests.registry import every

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::tamis.TamisWarning"),
]
MAGNITUDES = [1e-30, 1e-20, 1e-8, 1e8, 1e20, 1e30]
SEEDS = pytest.mark.parametrize("seed", range(12))


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(Sketch, "block_rows", 128)


def drawn(seed):
    """Rows of some shape, spread, dtype and magnitude; a k; and the generator."""
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 17, 128, 129, 300]), rng.choice([1, 2, 3, 9, 33])
    X = [rng.normal, rng.standard_cauchy, rng.poisson, rng.lognormal][rng.integers(4)](size=shape)
    dtype = np.dtype(rng.choice(["f8", "f8", "f4", "f4", "f2", "i8", "u1", "?"]))
    if dtype.itemsize >= 4 and dtype.kind == "f":
        X = X * rng.choice(MAGNITUDES, rng.choice([1, shape[1]]))
    else:
        X = X.clip(0, 255).round()
    return X.astype(dtype), int(rng.choice([2, 5, 20])), rng


def pieces(X, rng):
    return [part for part in np.split(X, np.sort(rng.integers(len(X), size=4))) if len(part)]


def check(case, model, X, k):
    assert all(np.isfinite(answer).all() for answer in case.read(model))
    if "selects" in case.traits:
        np.testing.assert_array_equal(model.rows_, X[model.indices_])
        assert 1 <= len(set(model.indices_)) == len(model.indices_) <= k
    if "distinct" in case.traits:
        found = case.read(model)[0]
        assert len(np.unique(found, axis=0)) == len(found) <= k
    if "weighs" in case.traits:
        assert model.weights_.sum() == pytest.approx(len(X))


@every()
@SEEDS
def test_any_rows_give_a_sound_result_however_they_are_batched(case, seed):
    X, k, rng = drawn(seed)
    check(case, case.make(k).fit(X), X, k)
    if "streams" in case.traits:
        fed = reduce(lambda model, part: model.partial_fit(part), pieces(X, rng), case.make(k))
        check(case, fed, X, k)
        case.assert_same(fed, case.learn(X, k))


@every("streams")
@SEEDS
def test_shards_merge_in_any_order_and_grouping(case, seed):
    X, k, rng = drawn(1000 + seed)
    shards = [(case.learn(part, k, n), part) for n, part in enumerate(pieces(X, rng))]
    while shards[1:]:
        (one, ours), (other, theirs) = (shards.pop(rng.integers(len(shards))) for _ in "ab")
        shards.append((one.merge(other), np.vstack([ours, theirs])))
    assert shards[0][0].n_samples_seen_ == len(X)
    check(case, *shards[0], k)


def three_groups_and_a_stray(magnitude, dtype):
    X = np.random.default_rng(0).normal(size=(300, 3)) / 50 + np.tile(np.eye(3), (100, 1))
    return (X * magnitude).astype(dtype), np.array([[3, -3, 3]], dtype) * dtype(magnitude)


SCALES = pytest.mark.parametrize(
    ("magnitude", "dtype"), [(m, t) for m in (1e-30, 1e30) for t in (np.float32, np.float64)]
)


@SCALES
@every("covers")
def test_groups_are_found_at_any_magnitude(case, magnitude, dtype):
    X, _ = three_groups_and_a_stray(magnitude, dtype)
    assert sorted(case.read(case.make(3).fit(X))[0].argmax(axis=1)) == [0, 1, 2]


@SCALES
def test_the_other_estimators_at_any_magnitude(magnitude, dtype):
    X, stray = three_groups_and_a_stray(magnitude, dtype)
    for detector in tamis.OutlierDetector(random_state=0), tamis.IDK(random_state=0):
        assert detector.fit(X).score_samples(stray)[0] <= detector.score_samples(X).min()
    for model in tamis.PSKC(random_state=0), tamis.StreaKHC(n_clusters=3, random_state=0):
        labels = model.fit_predict(X).reshape(-1, 3)
        usual = np.median(labels, axis=0)
        assert len(set(usual)) == 3
        assert np.mean(labels == usual) > 0.9


@SCALES
def test_the_functions_at_any_magnitude(magnitude, dtype):
    X, stray = three_groups_and_a_stray(magnitude, dtype)
    for form in np.asarray, lambda rows: dict(zip("abc", rows.T, strict=True)):
        assert sorted(tamis.summarize(form(X), 3).indices % 3) == [0, 1, 2]
        assert tamis.cluster(form(X)).weights.tolist() == [100] * 3
        assert tamis.outliers(form(np.vstack([X, stray]))).indices[0] == 300
    wave = np.sin(np.arange(600) / 4) + np.random.default_rng(0).normal(size=600) / 20
    wave[400] = 6
    assert tamis.series((wave * magnitude).astype(dtype)).scores.argmax() == 400


@pytest.mark.parametrize("job", [tamis.summarize, tamis.cluster, tamis.outliers])
@SEEDS
def test_the_functions_give_real_rows_of_any_table(job, seed):
    X, k, _ = drawn(2000 + seed)
    if len(np.unique(X, axis=0)) == 1:
        X = np.vstack([X, np.zeros_like(X), np.ones_like(X)])
    for source in X, {f"c{j}": column for j, column in enumerate(X.T)}:
        result = job(source, k)
        assert result.n_rows == len(X)
        assert 1 <= len(set(result.indices)) == len(result.indices) <= k
        if job is tamis.outliers:
            assert np.isfinite(result.scores).all()
        else:
            assert result.weights.sum() == pytest.approx(len(X))
    assert result.rows["c0"].to_pylist() == X[result.indices, 0].tolist()
