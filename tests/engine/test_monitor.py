import pickle

import numpy as np
import pyarrow as pa
import pytest

from tamis.engine.aggregators.base import Block
from tamis.engine.aggregators.monitor import StreamMonitor
from tamis.features.config import FeatureConfig
from tamis.io.batch import RecordBatch


def run_monitor(X, batch=5000, half_life=100_000, monitor=None):
    monitor = monitor or StreamMonitor(half_life, 1e-5, FeatureConfig(), 0)
    for start in range(0, len(X), batch):
        rows = RecordBatch.from_table(pa.table(list(X[start : start + batch].T), [*"abcd"]))
        monitor.update(Block(rows, monitor.row_count + np.arange(len(rows))), None)
    alerts, monitor.alerts = monitor.alerts, []
    return [(alert.row_index, alert.reason.split()[0]) for alert in alerts], monitor


def create_normal_rows(n):
    return np.random.default_rng(0).normal(size=(n, 4))


def test_an_incident_raises_one_alert_and_does_not_become_normal():
    X = create_normal_rows(30_000)
    X[10_000:12_000, 1] += 12
    X[14_000:14_100, 1] += 12
    X[11_000, 3] = 90  # Another outlier inside the first.
    assert run_monitor(X)[0] == [(10_000, "b"), (11_000, "d"), (14_000, "b")]


def test_alerts_do_not_depend_on_batches():
    X = np.random.default_rng(0).standard_t(2, (3000, 4))
    X[[700, 2000], 0] = 1e4
    assert {700, 2000} <= {row_index for row_index, _ in run_monitor(X)[0]}
    assert run_monitor(X, 7)[0] == run_monitor(X)[0]


def test_a_lasting_change_is_reported_once_and_then_learned():
    X = create_normal_rows(20_000)
    X[3000:, 0] += 50
    X[19_000, 2] = 15
    alerts, monitor = run_monitor(X, half_life=2000)
    assert alerts == [(3000, "a"), (19_000, "c")]
    assert "odd since row 3,000" in str(monitor.diagnostics[-1])


def test_slow_drift_is_followed_and_the_past_forgotten():
    X = create_normal_rows(60_000) + np.linspace(0, 60, 60_000)[:, None] * [1, 0, 0, 0]
    X[59_000, 0] = 0
    assert [row_index for row_index, _ in run_monitor(X, half_life=1000)[0]] == [59_000]


def test_its_state_levels_off():
    X = create_normal_rows(300_000)
    early = len(pickle.dumps(monitor := run_monitor(X, half_life=20_000)[1]))
    assert len(pickle.dumps(run_monitor(X, monitor=monitor)[1])) == pytest.approx(early, rel=0.3)
