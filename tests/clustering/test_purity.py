import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

import tamis
from tests.naive.streakhc import purity

PAIRS = [[0, 1, 1, 2], [2, 3, 1, 2], [4, 5, 2, 4]]


@pytest.mark.parametrize("method", ["single", "ward"])
@pytest.mark.parametrize("classes", [1, 3, 25])
def test_purity_is_the_mean_over_pairs(method, classes):
    rng = np.random.default_rng(classes)
    tree, labels = linkage(rng.random((40, 2)), method), rng.integers(classes, size=40)
    assert tamis.dendrogram_purity(tree, labels) == pytest.approx(purity(tree, labels))


def test_classes_may_be_strings():
    assert tamis.dendrogram_purity(PAIRS, list("aabb")) == 1
    assert tamis.dendrogram_purity(PAIRS, list("abab")) == 0.5


@pytest.mark.parametrize(
    ("tree", "labels", "message"),
    [
        (PAIRS, [0, 0, 1], "each of the 4 leaves"),
        (PAIRS, [0, 1, 2, 3], "all labels differ"),
        (PAIRS, [0, 0, 1, np.nan], "missing"),
        (PAIRS[::-1], [0, 0, 1, 1], "after it is formed"),
        ([[0, 0, 1, 2]], [0, 0], "each node once"),
        ([0, 1, 1, 2], [0, 0], "4 columns"),
        ("tree", [0, 0], "numbers"),
    ],
)
def test_bad_input_is_refused(tree, labels, message):
    with pytest.raises(tamis.InputError, match=message):
        tamis.dendrogram_purity(tree, labels)
