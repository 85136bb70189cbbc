"""Cells for all that stands on the Isolation Kernel. ikpykit is a black box."""

from functools import partial

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import tamis
from benchmarks.series import noisy_sine
from benchmarks.wide.cases import BATCHES, REAL_CASES, SHAPES, Case, Cell
from benchmarks.wide.centres import fed


def detector(case, X):
    return fed(tamis.OutlierDetector(random_state=0), X, case).score_samples(X)


def coniferest(X):
    from coniferest.isoforest import IsolationForest

    return IsolationForest(random_seed=0).fit(X).score_samples(X)


FORESTS = {"coniferest": coniferest}


def forest(X):
    return IsolationForest(random_state=0).fit(X).score_samples(X)


def missed(case, X, scores):
    """One minus the area under the ROC curve."""
    return 1 - roc_auc_score(case.odd(), -scores)


def their(name, **settings):
    import ikpykit

    return getattr(ikpykit, name)(random_state=0, **settings)


def transform_cell(partition, method):
    def ours(X):
        return tamis.IsolationKernel(partition, 16, 200, 0).fit(X).transform(X)

    def theirs(X):
        return their("IsoKernel", method=method, max_samples=16).fit(X).transform(X)

    return Cell(f"IsolationKernel, {partition}", Case(100_000, 16), ours, {"ikpykit": theirs})


def stump(n, _):
    import stumpy

    return stumpy.stump(noisy_sine(n), 200)


def series(n, _):
    return tamis.SeriesDetector(200, random_state=0).fit(noisy_sine(n))


def cells():
    for case in *SHAPES, *BATCHES[1:]:
        peers = FORESTS | ({"IsolationForest": forest} if case.n <= 1_000_000 else {})
        loss = partial(missed, case)
        yield Cell("OutlierDetector", case, partial(detector, case), peers, loss, 0.01)
    for case in *SHAPES[:3], *REAL_CASES:
        yield Cell("outliers()", case, tamis.outliers, FORESTS)
    for partition, method in ("voronoi", "anne"), ("sphere", "inne"), ("box", "iforest"):
        yield transform_cell(partition, method)
    case = Case(100_000, 16)
    yield Cell(
        "IDK",
        case,
        lambda X: tamis.IDK(8, 100, random_state=0).fit(X).score_samples(X),
        {
            "ikpykit": lambda X: (
                their("IDKD", n_estimators=100, max_samples=8).fit(X).score_samples(X)
            )
        },
    )
    sizes = {"n_estimators_1": 100, "n_estimators_2": 100, "max_samples_1": 8, "max_samples_2": 2}
    yield Cell(
        "GroupDetector",
        case,
        lambda X: tamis.GroupDetector(random_state=0).fit(np.split(X, 200)),
        {"ikpykit": lambda X: their("IKGAD", **sizes).fit(np.array(np.split(X, 200)))},
    )
    for case in Case(1_000, 2), Case(20_000, 2):
        peers = {"HDBSCAN": HDBSCAN(copy=True).fit}
        yield Cell("PSKC", case, tamis.PSKC(random_state=0).fit, peers)
    settings = {"n_estimators": 300, "max_samples": 15, "max_leaf": 5000}
    yield Cell(
        "StreaKHC",
        Case(10_000, 16),
        lambda X: tamis.StreaKHC(random_state=0).partial_fit(X).linkage_,
        {"ikpykit": lambda X: their("STREAMKHC", **settings).fit(X)},
    )
    for n in 2_000, 100_000:
        yield Cell("SeriesDetector", Case(n, 1), partial(series, n), {"STUMPY": partial(stump, n)})
