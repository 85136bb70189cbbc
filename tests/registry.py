"""The estimators that the contract and fault suites run over. A new one takes a line in `CASES`."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import tamis
from tests.naive.distances import pairwise


def read_picks(model):
    return model.rows_, model.indices_, getattr(model, "weights_", np.empty(0))


def read_centers(model):
    return model.cluster_centers_, model.weights_


def read_scores(model):
    probes = np.random.default_rng(0).normal(size=(50, getattr(model, "n_features_in_", 1)))
    return model.score_samples(probes), np.array([model.offset_])


def read_labels(model):
    probes = np.random.default_rng(0).normal(size=(50, getattr(model, "n_features_in_", 1)))
    return model.predict(probes), np.array([model.n_clusters_])


def read_tree(model):
    return model.leaves_, model.linkage_


def compute_mean_distance(model, X):
    rows = model.rows_ if hasattr(model, "rows_") else model.cluster_centers_
    return pairwise(X, rows).min(axis=1).mean()


def compute_inverse_diversity(model, X):
    """One over the log-determinant, under a bandwidth that `X` alone decides."""
    h = np.median(pairwise(X[:300], X[:300]))
    gram = np.exp(-pairwise(model.rows_, model.rows_, "sqeuclidean") / h**2)
    return 1 / np.linalg.slogdet(np.eye(len(gram)) + gram)[1]


@dataclass(frozen=True)
class Case:
    """How to make an estimator from k and a seed, and how to read it.

    Traits: it `streams` (partial_fit, merge); `selects` real rows; keeps them `distinct`; `weighs`
    them; `covers` a few clear groups, and `parts` many; it is `sizeless` if it
    takes no k. `loss(model, X)` is positive, and smaller
    is better.
    `read(model)` gives the result as arrays, the picks or centers first.
    """

    name: str
    factory: Callable
    traits: str
    loss: Callable | None = None
    read: Callable = read_picks

    def make(self, k=6, seed=0):
        return self.factory(k, random_state=seed)

    def learn(self, X, k=6, seed=0, batch=10_000):
        """A new estimator that has seen `X`, as a stream if it takes one."""
        model = self.make(k, seed)
        return feed(model, X, batch) if "streams" in self.traits else model.fit(X)

    def assert_same(self, one, other):
        for actual, expected in zip(self.read(one), self.read(other), strict=True):
            np.testing.assert_array_equal(actual, expected)


def _create_factory(name, **settings):
    return lambda k, **keywords: getattr(tamis, name)(k, **settings, **keywords)


_LOGDET, _EXEMPLAR = {"objective": tamis.LogDet()}, {"objective": tamis.Exemplar()}
_SIEVE, _SUMMARY = "streams selects distinct", "streams selects distinct weighs covers parts"
CASES = [
    Case("representative", _create_factory("Summarizer"), _SUMMARY, compute_mean_distance),
    Case(
        "diverse",
        _create_factory("Summarizer", goal="diverse"),
        _SUMMARY,
        compute_inverse_diversity,
    ),
    Case(
        "sieve-logdet",
        _create_factory("SieveStreaming", **_LOGDET),
        _SIEVE,
        compute_inverse_diversity,
    ),
    Case(
        "sieve-exemplar",
        _create_factory("SieveStreaming", **_EXEMPLAR),
        _SIEVE + " parts",
        compute_mean_distance,
    ),
    Case(
        "greedy-logdet",
        _create_factory("Greedy", **_LOGDET),
        "selects distinct covers",
        compute_inverse_diversity,
    ),
    Case(
        "greedy-exemplar",
        _create_factory("Greedy", **_EXEMPLAR),
        "selects distinct covers parts",
        compute_mean_distance,
    ),
    Case("reservoir", _create_factory("Reservoir"), "streams selects"),
    Case(
        "k-median",
        _create_factory("KMedian"),
        "streams distinct weighs covers parts",
        compute_mean_distance,
        read_centers,
    ),
    Case(
        "covering",
        _create_factory("Summarizer", goal="diverse", skip_junk=True),
        "streams selects distinct weighs covers parts",
    ),
    Case(
        "detector",
        lambda _, **keywords: tamis.OutlierDetector(**keywords),
        "streams sizeless",
        read=read_scores,
    ),
    Case(
        "clusterer",
        lambda _, **keywords: tamis.Clusterer(**keywords),
        "streams sizeless",
        read=read_labels,
    ),
    Case("idk", lambda _, **keywords: tamis.IDK(**keywords), "", read=read_scores),
    Case(
        "streakhc",
        lambda k, **keywords: tamis.StreaKHC(k, 300, t=20, **keywords),
        "streams",
        read=read_tree,
    ),
]


def every(*traits):
    """Run a test on each `case` with all these traits. Having a `loss` counts as one."""
    found = [
        case
        for case in CASES
        if set(traits) <= {*case.traits.split(), *(["loss"] if case.loss else [])}
    ]
    assert found, f"no estimator has the traits {traits}"
    return pytest.mark.parametrize("case", found, ids=lambda case: case.name)


def feed(model, X, batch=10_000):
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch])
    return model


def get_state_size(model):
    return len(pickle.dumps(model))


def groups(n, count=6, columns=4, spread=0.05, seed=0):
    """Shuffled rows in clear groups, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(count, size=n)
    return rng.normal(size=(count, columns))[labels] + spread * rng.normal(
        size=(n, columns)
    ), labels
