"""Accuracy and time of the detector: `python -m benchmarks.series [quality|metrics|speed]`."""

import sys

import numpy as np
from scipy.ndimage import uniform_filter1d

import tamis
from benchmarks import signals
from benchmarks.timing import alone, heading, line, timed

SEEDS = range(100, 103)  # not those that the design was chosen on


def matrix_profile(signal):
    """STUMPY with the true period. A window's distance goes to its middle step."""
    import stumpy

    m = signal.period
    return np.pad(stumpy.stump(signal.values, m)[:, 0].astype(float), (m // 2, (m - 1) // 2))


def detector(method="default", told=False):
    def scores(signal):
        model = tamis.SeriesDetector(signal.period if told else "auto", method, random_state=0)
        return model.fit(signal.values).anomaly_scores_

    return scores


def far_from_mean(signal):
    return uniform_filter1d((signal.values - signal.values.mean()) ** 2, signal.period)


CONTESTANTS = {
    "Default": detector(),
    "STUMPY": matrix_profile,
    "IDK²": detector("idk2", told=True),
    "k-IDK": detector("k-idk", told=True),
    "Far from mean": far_from_mean,
}


def quality():
    """Mean AUC over cycles. All but the default are told the period."""

    def row(name, group):
        means = [np.mean([each.auc(run(each)) for each in group]) for run in CONTESTANTS.values()]
        line(name, *(f"{mean:.3f}" for mean in means))
        return means

    heading("Signals", *CONTESTANTS)
    rows = [row(kind.__name__, list(signals.suite(kind, SEEDS))) for kind in signals.SIZES]
    line("Mean", *(f"{mean:.3f}" for mean in np.mean(rows, axis=0)))
    row("NAB", list(signals.nab().values()))


def measure_metrics():
    """Point-wise results on real metrics, and incidents in clean noise."""
    heading("Data", "Average precision", "Design", "Held out", "Steps in incidents", "Labelled")
    for name in "kpi", "smd":
        rows = []
        for each in signals.load_labeled(name):
            model = tamis.SeriesDetector(random_state=0).fit(each.values)
            covered = sum(incident.end - incident.start + 1 for incident in model.incidents_)
            precision = each.compute_precision(model.anomaly_scores_)
            rows.append((precision, covered / len(each.labels), each.labels.mean()))
        precisions, coverage, labelled = np.transpose(rows)
        is_held_out = np.arange(len(rows)) % 3 == 2
        parts = precisions, precisions[~is_held_out], precisions[is_held_out], coverage, labelled
        line(name, *(f"{part.mean():.3f}" for part in parts))
    heading("Clean noise", "Incidents in 10,000 steps")
    for name, generate in signals.CLEAN_NOISE.items():
        group = (generate(np.random.default_rng(seed), 10_000) for seed in range(100, 120))
        counts = [len(tamis.SeriesDetector(random_state=0).fit(x).incidents_) for x in group]
        line(name, f"{np.mean(counts):.2f}")


def noisy_sine(n):
    x = np.random.default_rng(0).normal(0, 0.3, n)
    x += np.resize(np.sin(np.arange(200) * np.pi / 100), n)
    return x


def search(n):
    tamis.series(noisy_sine(100))
    x = noisy_sine(n)
    return timed(lambda: tamis.series(x).n_incidents, repeats=1)[1]


def speed():
    heading("Points", "Seconds", "Peak MB")
    for n in 1_000_000, 10_000_000:
        seconds, _, megabytes = alone(search, n)
        line(f"{n:,}", f"{seconds:.1f}", f"{megabytes:.0f}")

    import stumpy

    x = noisy_sine(100_000)
    stumpy.stump(x[:1000], 200)
    ours = timed(lambda: tamis.SeriesDetector(200, random_state=0).fit(x))[1]
    theirs = timed(lambda: stumpy.stump(x, 200), repeats=1)[1]
    heading("Points", "Seconds", "STUMPY", "Ratio")
    line(f"{len(x):,}", f"{ours:.3f}", f"{theirs:.1f}", f"{theirs / ours:.0f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "quality", "metrics"]:
        {"quality": quality, "metrics": measure_metrics, "speed": speed}[part]()
