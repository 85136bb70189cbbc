"""Each experiment, at a tiny size, shows what it is there to show."""

import numpy as np
import pytest

from benchmarks import data
from experiments import camera, isolation, kmedian, sieves, telescope


def test_the_sieve_counts_are_the_thesiss():
    assert sieves.sieve_counts(20, 0.1) == [39, 17, 9]
    assert sieves.sieve_counts(5, 0.01)[-1] == 1


def test_the_tight_interval_saves_queries_and_the_default_matches_greedy():
    shares, queries, _ = sieves.contest(sieves.by_row(data.parkinsons()), 20)
    assert shares["Random"] < 0.5 < 0.9 < shares["tight"] < 0.99 < shares["`Summarizer`"]
    assert shares["tight"] == pytest.approx(shares["original"])
    assert queries["tight"] < 0.4 * queries["original"]


def test_generated_events_resemble_real_ones():
    real = camera.statistics(camera.real_events("simulated"))
    made = camera.statistics(camera.fitted("simulated").events(200, np.random.default_rng(0)))
    for name, values in real.items():
        assert np.median(made[name]) == pytest.approx(np.median(values), rel=0.1), name


def test_anomalies_change_what_they_should():
    event, rng = np.full(1440, 10.0), np.random.default_rng(0)
    strong = telescope.STRENGTHS["strong"]
    dead, dimmed, bright = (telescope.changed(event, kind, strong, rng) for kind in range(3))
    assert (np.sum(dead == 0), np.sum(dimmed == 6), np.sum(bright == 30)) == (144, 1440, 144)
    assert (event == 10).all()


def test_the_chi2_sieve_finds_strong_anomalies_that_random_choice_misses():
    keys = ("Sieve, χ²", "histogram"), ("Random", "pixels")
    methods = {key: telescope.METHODS[key] for key in keys}
    rates = telescope.success_rates("simulated", telescope.STRENGTHS["strong"], 4, methods)
    assert rates[keys[0]].min() == 1
    assert rates[keys[1]].mean() < 0.5


def test_no_method_beats_the_true_centres_by_much_and_the_default_meets_them():
    X, centres = kmedian.grid(side=3, n=2_700)
    best = kmedian.costs(X, centres)[0]
    found = {
        name: kmedian.trial(method, X, len(centres), seed=0)[0] / best
        for name, method in kmedian.methods(threshold=1.0).items()
    }
    assert min(found.values()) > 0.98
    assert found["`KMedian`"] < 1.02
    assert found["STREAM with LSEARCH"] < 1.15


def test_the_isolation_kernel_adapts_to_density():
    gaussian_dense, gaussian_wide, dense, wide = isolation.pair_similarity(10, 100, seed=0)
    assert gaussian_dense == pytest.approx(gaussian_wide)
    assert wide > 2 * dense
    for measure in isolation.clustering, isolation.outliers:
        gaussian, isolating = measure(10, 100, seed=0)
        assert isolating > gaussian + 0.1


def test_mean_maps_give_the_mean_over_all_pairs():
    assert isolation.set_similarity(200)[-1] < 1e-12
