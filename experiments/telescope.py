"""Anomalies among telescope events (Schmidt 2017, section 5.2): python -m experiments.telescope

Each method picks 20 events of a run. It finds a type of anomaly if one of that type is among them.
The events imitate simulated ones, as in the thesis; with the argument `observed`, recorded ones.
"""

import sys

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

import tamis
from benchmarks.timing import heading, line
from experiments import camera
from tamis.kernels import Chi2, ExpChi2, Gaussian, histogram

K = 20
TYPES = ("Dead pixels", "Dimmed", "Bright region")
#: For the three types: the share of pixels set to 0, the share of light lost, the photons added.
STRENGTHS = {"strong": (0.1, 0.4, 20), "weak": (0.02, 0.15, 10)}
TABLE_5_1 = (0.02, 0.3, 20)


def changed(event, kind, strength, rng):
    """A copy of `event` as an anomaly of the type `TYPES[kind]`."""
    event, amount, places = event.copy(), strength[kind], camera.pixels()
    if kind == 0:
        event[rng.choice(len(event), round(amount * len(event)), replace=False)] = 0
    elif kind == 1:
        event = np.rint(event * (1 - amount))
    else:
        distances = np.hypot(*(places - rng.choice(places)).T)
        event[np.argsort(distances)[: len(event) // 10]] += amount
    return event


def run(sample, strength, seed):
    """The events of a run, 2% of them changed, and each one's type of anomaly or -1."""
    rng = np.random.default_rng(seed)
    n = rng.integers(512, 554)
    events = camera.fitted(sample).events(n, rng)
    kinds = np.where(rng.random(n) < 0.02, rng.integers(len(TYPES), size=n), -1)
    for i in np.flatnonzero(kinds >= 0):
        events[i] = changed(events[i], kinds[i], strength, rng)
    return events, kinds


def sieve(kernel):
    objective = tamis.LogDet(kernel)
    return lambda X, seed: tamis.SieveStreaming(K, objective, random_state=seed).fit(X).indices_


def diverse(X, seed):
    return tamis.Summarizer(K, "diverse", kernel=ExpChi2(), random_state=seed).fit(X).indices_


def random(X, seed):
    return tamis.Reservoir(K, random_state=seed).fit(X).indices_


def lowest(detector):
    return lambda X, seed: np.argsort(detector(random_state=seed).fit(X).score_samples(X))[:K]


def lof(X, seed):
    return np.argsort(LocalOutlierFactor().fit(X).negative_outlier_factor_)[:K]


#: By name, and by what they see of an event. The numeric bandwidths are the thesis's.
METHODS = {
    ("Sieve, Gaussian, h = 500", "pixels"): sieve(Gaussian(500)),
    ("Sieve, χ²", "histogram"): sieve(Chi2()),
    ("Sieve, exponential χ², h = 20", "histogram"): sieve(ExpChi2(20)),
    ("Random", "pixels"): random,
    ("Sieve, Gaussian, automatic h", "pixels"): sieve(Gaussian()),
    ("Sieve, exponential χ², automatic h", "histogram"): sieve(ExpChi2()),
    ("`Summarizer`, exponential χ², automatic h", "histogram"): diverse,
} | {
    (name, view): method
    for view in ("pixels", "histogram")
    for name, method in {
        "IsolationForest": lowest(IsolationForest),
        "LOF": lof,
        "`OutlierDetector`": lowest(tamis.OutlierDetector),
    }.items()
}


def success_rates(sample, strength, runs, methods=METHODS):
    """For each method and type, the share of the runs holding that type in which it is found."""
    present, found = np.zeros(len(TYPES)), {key: np.zeros(len(TYPES)) for key in methods}
    for seed in range(runs):
        events, kinds = run(sample, strength, seed)
        views = {"pixels": events, "histogram": histogram(events, camera.BINS)}
        present += np.isin(range(len(TYPES)), kinds)
        for (name, view), method in methods.items():
            found[name, view] += np.isin(range(len(TYPES)), kinds[method(views[view], seed)])
    return {key: count / present for key, count in found.items()}


def distances(sample, pairs=1000):
    """Table 5.1: the median distance from an event to another, and to that one's anomalies."""
    rng = np.random.default_rng(0)
    others, originals = (camera.fitted(sample).events(pairs, rng) for _ in range(2))
    versions = [originals] + [
        np.array([changed(event, kind, TABLE_5_1, rng) for event in originals])
        for kind in range(len(TYPES))
    ]
    heading(f"Median distance, {sample}", "Unchanged", *TYPES)
    line("Euclidean", *(f"{np.median(np.linalg.norm(X - others, axis=1)):.0f}" for X in versions))
    counted, *rest = (histogram(X, camera.BINS) for X in [others, *versions])
    line("χ²", *(f"{np.median(camera.chi2_distance(counted, X)):.0f}" for X in rest))


def main(sample="simulated", runs=100):
    camera.compare(sample)
    distances(sample)
    rates = [success_rates(sample, strength, runs) for strength in STRENGTHS.values()]
    heading(f"Found in % of {runs} runs", "Sees", *map(str.capitalize, STRENGTHS))
    for key in METHODS:
        line(*key, *(", ".join(f"{100 * x:.0f}" for x in rate[key]) for rate in rates))


if __name__ == "__main__":
    main(*sys.argv[1:2])
