import numpy as np
import pytest

import tamis
from tamis.timeseries import METHODS, published
from tests.naive import series as naive


def generate_wave(n, channels=1):
    generate_noise = np.random.default_rng(0).normal(0, 0.1, (n, channels))
    return np.sin(np.arange(n) * np.pi / 10)[:, None] + generate_noise


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("method", METHODS)
def test_equals_the_oracle(method, channels, monkeypatch):
    monkeypatch.setattr(published, "_CHUNK_VALUES", 100 if method == "k-idk" else 3000)
    X = generate_wave(300, channels)
    model = tamis.SeriesDetector(20, method, psi=6, window_psi=3, t=12, k=2, random_state=5)
    scores = model.fit(X).anomaly_scores_
    actual = scores[10:-9] if method == "s-idk2" else scores[::20]
    np.testing.assert_allclose(
        1 - actual, naive.compute_similarities(X, method, 20, 6, 3, 12, 2, 5)
    )


@pytest.mark.parametrize("method", METHODS)
def test_an_anomalous_period_is_the_incident_despite_a_gap_and_a_part_period(method):
    x = generate_wave(1213)[:, 0]
    x[400:420] *= 0.1
    x[702:704] = np.nan
    model = tamis.SeriesDetector(method=method, random_state=0).fit(x)
    assert model.window_ == 20
    assert model.anomaly_scores_.shape == x.shape
    assert np.isfinite(model.anomaly_scores_).all()
    assert model.incidents_[0].start <= 410 <= model.incidents_[0].end
