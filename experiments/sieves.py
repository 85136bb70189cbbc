"""Sieve Streaming's cost and value (Schmidt 2017, 4.1 and 5.1): python -m experiments.sieves"""

import numpy as np

import tamis
from benchmarks import data
from benchmarks.timing import heading, line, timed

OBJECTIVE = tamis.LogDet(tamis.kernels.Gaussian(1.0), sigma=1.0)
INTERVALS = ("original", "auto", "tight")
SIZES = (5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100)


def sieve(k, interval, epsilon=0.1):
    return tamis.SieveStreaming(k, OBJECTIVE, epsilon, interval, top_up=False)


def sieve_counts(k, epsilon):
    """How many sieves each interval runs. With a constant K(x, x), the data plays no part."""
    return [sieve(k, name, epsilon).fit(np.zeros((1, 1))).n_sieves_ for name in INTERVALS]


def contest(X, k):
    """For each method: its value as a share of greedy's, its queries over k·n, and its seconds."""
    models = {
        "Greedy": tamis.Greedy(k, OBJECTIVE),
        **{name: sieve(k, name) for name in INTERVALS},
        "`Summarizer`": tamis.Summarizer(k, "diverse", kernel=OBJECTIVE.kernel, random_state=0),
    }
    seconds = {name: timed(lambda m=m: m.fit(X), 3, 1)[1] for name, m in models.items()}
    values = {name: OBJECTIVE(model.rows_) for name, model in models.items()}
    rng = np.random.default_rng(0)
    samples = (X[rng.choice(len(X), k, replace=False)] for _ in range(20))
    values["Random"] = np.mean([OBJECTIVE(sample) for sample in samples])
    shares = {name: value / values["Greedy"] for name, value in values.items()}
    queries = {name: models[name].n_queries_ / (k * len(X)) for name in INTERVALS}
    return shares, queries, seconds


def compare(title, X, sizes):
    """Print the contest for each k."""
    results = {k: contest(X, k) for k in sizes}
    tables = ("value", ".1%"), ("queries", ".2%"), ("seconds", ".3f")
    for i, (measure, style) in enumerate(tables):
        heading(f"{title}, {measure}: k", *results[sizes[0]][i])
        for k, result in results.items():
            line(k, *(format(figure, style) for figure in result[i].values()))


def by_row(X):
    """Each row at mean 0 and variance 1, as in the thesis."""
    return np.ascontiguousarray(data.standardised(X.T).T)


def main():
    epsilons = (0.01, 0.05, 0.1, 0.2)
    heading(f"Sieves ({', '.join(INTERVALS)}): k", *(f"ε = {epsilon}" for epsilon in epsilons))
    for k in (5, 10, 20, 50, 100):
        line(k, *(", ".join(map(str, sieve_counts(k, epsilon))) for epsilon in epsilons))
    compare("Parkinsons", by_row(data.parkinsons()), SIZES)
    compare("KDD", by_row(data.kdd()), (5, 10, 20, 50, 100))


if __name__ == "__main__":
    main()
