import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import tamis
from tests.naive import isolation as naive
from tests.registry import groups

RNG = np.random.default_rng(0)
DATA = {
    "normal": RNG.normal(size=(70, 9)),
    "ties and copies": RNG.integers(0, 4, (70, 2)).astype(float),
    "timestamps": 1.7e9 + RNG.integers(0, 9, (70, 3)),
    "one glitch": np.vstack([RNG.integers(0, 50, (69, 2)), [1e9, 0]]),
    "constant": np.ones((70, 2)),
}
PARTITIONS = pytest.mark.parametrize("partition", ["voronoi", "sphere", "box"])


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("partition", ["voronoi", "sphere"])
def test_cells_are_the_oracles(name, partition):
    X = DATA[name]
    kernel = tamis.IsolationKernel(partition, 7, 12, random_state=0).fit(X[:50])
    samples = kernel.cells_.centers.reshape(12, 7, -1).tolist()
    expected = [[naive.find_cell(x, s, partition == "sphere") for s in samples] for x in X.tolist()]
    assert kernel.codes(X).tolist() == expected


@pytest.mark.parametrize("name", DATA)
def test_boxes_are_the_leaves_of_their_trees(name):
    X = DATA[name]
    kernel = tamis.IsolationKernel("box", 70, 6, random_state=0).fit(X)
    trees = zip(kernel.cells_.columns, kernel.cells_.thresholds, kernel.codes(X).T, strict=True)
    for columns, thresholds, codes in trees:
        leaves = np.array([naive.find_leaf(x, columns, thresholds) for x in X])
        np.testing.assert_array_equal(codes[:, None] == codes, leaves[:, None] == leaves)
        assert (len(set(codes)) > 1) == (name != "constant")


@PARTITIONS
def test_similarities_are_means_over_pairs(partition):
    X = DATA["ties and copies"] + np.arange(70)[:, None] // 60 * 9
    kernel = tamis.IsolationKernel(partition, 5, 30, random_state=0).fit(X[:50])
    codes, features = kernel.codes(X), kernel.transform(X)
    gram = np.array([[naive.similarity(a, b) for b in codes] for a in codes])
    assert features.shape == (70, 150)
    np.testing.assert_allclose(kernel(X), gram)
    np.testing.assert_allclose((features @ features.T).toarray() / 30, gram)
    np.testing.assert_allclose(kernel.point_set_similarity(X, X[40:]), gram[:, 40:].mean(axis=1))
    assert kernel.set_similarity(X[:40], X[40:]) == pytest.approx(gram[:40, 40:].mean())
    lengths = np.sqrt(gram[:40, :40].mean() * gram[40:, 40:].mean())
    cosine = kernel.set_similarity(X[:40], X[40:], normalize=True)
    assert cosine == pytest.approx(gram[:40, 40:].mean() / lengths)


def test_mean_maps_add_subtract_and_decay():
    X = DATA["normal"]
    kernel = tamis.IsolationKernel("sphere", random_state=0).fit(X)
    old, new, both = (kernel.mean_map(rows) for rows in (X[:30], X[30:], X))
    np.testing.assert_allclose((old + new).mean, both.mean)
    np.testing.assert_allclose((both - old).mean, new.mean)
    weights = np.repeat([0.5, 1], [30, 40])
    np.testing.assert_allclose((0.5 * old + new).mean, kernel.mean_map(X, weights).mean)
    with pytest.raises(tamis.InputError, match="same partitionings"):
        old + tamis.IsolationKernel("sphere", random_state=1).fit(X).mean_map(X)


@PARTITIONS
def test_one_distance_is_less_similar_where_rows_are_dense(partition):
    X = np.vstack([RNG.normal(0, 0.3, (2000, 2)), RNG.normal(8, 3, (2000, 2))])
    kernel = tamis.IsolationKernel(partition, 32, random_state=0).fit(X)
    dense, sparse = (kernel([[x - 0.2, x]], [[x + 0.2, x]])[0, 0] for x in (0, 8))
    assert dense < sparse - 0.15


def test_a_linear_model_behind_it_separates_moons():
    X, y = make_moons(600, noise=0.1, random_state=0)
    model = make_pipeline(tamis.IsolationKernel(random_state=0), LinearSVC()).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.98


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("maker", ["Summarizer", "Greedy", "SieveStreaming"])
def test_it_is_a_kernel_for_summaries(maker, fitted, tmp_path):
    X, labels = groups(1500, 4)
    kernel = tamis.IsolationKernel(psi=4, t=100, random_state=0)
    kernel = kernel.fit(X) if fitted else kernel
    how = {"goal": "diverse", "kernel": kernel}
    how = how if maker == "Summarizer" else {"objective": tamis.LogDet(kernel)}
    model = getattr(tamis, maker)(4, **how).fit(X)
    assert len(set(labels[model.indices_])) >= 3
    if maker != "Greedy":
        model.save(tmp_path / "state")
        assert list(tamis.load(tmp_path / "state").indices_) == list(model.indices_)
