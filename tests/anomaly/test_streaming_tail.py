"""The streaming tail against sorting, and against its own null model."""

import numpy as np
import pytest

from tamis.anomaly import streaming_tail
from tamis.anomaly.streaming_tail import PEAK_COUNT, TAIL
from tamis.compute import jit

update_tail = streaming_tail.update_tail


@jit
def update_all(tail, values, min_outlier):
    for value in values:
        update_tail(tail, value, min_outlier)


def fit_values(values, min_outlier=np.inf):
    tail = np.zeros(1, TAIL).view(np.recarray)[0]
    streaming_tail.age_tail(tail, 1.0, 0.0, False)
    update_all(tail, np.append(values, -1.0), min_outlier)
    streaming_tail.fit_tail(tail, 1.0, 0.7)
    return tail


@pytest.mark.parametrize("seed", range(5))
def test_tail_holds_the_highest_peak_of_each_excursion(seed):
    excursions = np.abs(np.random.default_rng(seed).normal(size=(500, 1))) * [0.7, 1, 0.6, 0.9, 0]
    expected = np.sort(excursions.max(axis=1))[::-1]
    tail = fit_values(excursions.ravel())
    np.testing.assert_allclose(tail.peaks, expected[:PEAK_COUNT], rtol=1e-6)
    assert tail.start == pytest.approx(expected[PEAK_COUNT], rel=1e-6)


@pytest.mark.parametrize("get_limit", ["get_tail_limit", "get_record_limit"])
def test_limit_has_the_stated_probability_for_a_pareto_tail(get_limit):
    rng, counts = np.random.default_rng(0), []
    for _ in range(400):
        values = np.column_stack([rng.random(1000) ** -0.5, np.zeros(1000)]).ravel()
        counts.append(1000 * getattr(streaming_tail, get_limit)(fit_values(values), 0.1) ** -2)
    assert 0.05 < np.mean(counts) < 0.13


def test_score_inverts_the_limit():
    tail = fit_values(np.random.default_rng(0).standard_t(4, 5000))
    limit = streaming_tail.get_tail_limit(tail, 1e-3)
    assert streaming_tail.score_statistic(tail, limit, 1.0) == pytest.approx(3, abs=1e-4)


def test_outliers_are_stored_only_when_they_are_regular():
    noise = np.random.default_rng(0).normal(size=3000)
    assert fit_values(np.r_[noise, [50, 0] * 8], 6.0).peaks[0] < 5
    assert fit_values(np.r_[noise, [50, 0] * 9], 6.0).peaks[0] == 50
