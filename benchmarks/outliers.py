"""The default detector on labelled data: python -m benchmarks.outliers"""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import tamis
from benchmarks import oddities
from benchmarks.timing import heading, line, streamed

MODELS = {
    "`OutlierDetector`": lambda X, seed: tamis.OutlierDetector(random_state=seed).fit(X),
    "The same, in batches of 100": lambda X, seed: streamed(
        tamis.OutlierDetector(random_state=seed), X, 100
    ),
    "`IDK`": lambda X, seed: tamis.IDK(random_state=seed).fit(X),
    "IsolationForest": lambda X, seed: IsolationForest(random_state=seed).fit(X),
}
PLANTED = {
    "Ring": oddities.ring,
    "Tight clusters": oddities.tight_clusters,
    "Broken relation": oddities.broken_relation,
}


def quality(fit, sets):
    """The mean AUC and average precision, over three seeds."""
    found = [(odd, -fit(X, seed).score_samples(X)) for X, odd in sets for seed in range(3)]
    measures = roc_auc_score, average_precision_score
    return [f"{np.mean([measure(*each) for each in found]):.3f}" for measure in measures]


if __name__ == "__main__":
    real = oddities.adbench().values()
    planted = [make(np.random.default_rng(0)) for make in PLANTED.values()]
    heading("", "ADBench AUC", "ADBench AP", *(f"{name} AP" for name in PLANTED))
    for name, fit in MODELS.items():
        line(name, *quality(fit, real), *(quality(fit, [each])[1] for each in planted))
