import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import tamis
from benchmarks import oddities
from benchmarks.wide.cases import generated
from tamis.anomaly.alarms import compute_alarm_threshold
from tamis.anomaly.whitening import RobustWhitener
from tests.registry import feed, groups

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SEEDS = pytest.mark.parametrize("seed", range(3))


def normal(n, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n, columns))


def fit_detector(X, seed=0, **settings):
    return tamis.OutlierDetector(**settings, random_state=seed).fit(X)


def test_a_gap_is_filled_from_its_row():
    Z = normal(3000, 3).astype(np.float32)
    Z[:, 2] = Z[:, 0] - Z[:, 1]
    whitener = RobustWhitener.fit(Z)
    rows = np.array([[1, 0.5, np.nan], [np.nan, -1, 1], [np.nan] * 3], np.float32)
    expected = [[1, 0.5, 0.5], [0, -1, 1], [0, 0, 0]]
    np.testing.assert_allclose(whitener.impute(rows), expected, atol=0.07)


@SEEDS
@pytest.mark.parametrize(
    ("maker", "minimum"),
    [(oddities.ring, 0.9), (oddities.tight_clusters, 0.9), (oddities.broken_relation, 0.6)],
)
def test_planted_rows_come_first(maker, minimum, seed):
    X, odd = maker(np.random.default_rng(seed))
    assert average_precision_score(odd, -fit_detector(X, seed).score_samples(X)) >= minimum


@SEEDS
def test_rows_of_no_group_are_found_among_many_small_groups(seed):
    X, odd = generated(50_000, 32, "float32", "shuffled")
    assert roc_auc_score(odd, -fit_detector(X, seed).score_samples(X)) > 0.95


def test_columns_of_mostly_zeros_do_not_hide_a_far_value():
    counts = np.random.default_rng(0).poisson(np.geomspace(0.002, 0.3, 40), (2000, 40))
    X = np.hstack([normal(2000, 10), counts])
    X[range(10), range(10)] = 12
    assert roc_auc_score(np.arange(2000) < 10, -fit_detector(X).score_samples(X)) > 0.99


def test_it_beats_isolation_forest_on_adbench():
    def measures(make):
        found = [
            [
                measure(y, -model.score_samples(X))
                for measure in (roc_auc_score, average_precision_score)
            ]
            for X, y in oddities.adbench().values()
            for model in (make(random_state=seed).fit(X) for seed in range(3))
        ]
        return np.mean(found, axis=0)

    assert (measures(tamis.OutlierDetector) >= measures(IsolationForest) + 0.03).all()


@SEEDS
@pytest.mark.parametrize(("n", "columns"), [(500, 4), (5000, 2), (5000, 16), (30_000, 16)])
def test_clean_rows_raise_next_to_no_alarm(n, columns, seed):
    model = fit_detector(X := normal(n, columns, seed), seed)
    assert np.mean(model.predict(X) == -1) <= 0.002
    assert np.mean(model.predict(normal(20_000, columns, 9)) == -1) <= 0.002
    assert (model.predict(8 * np.eye(columns)) == -1).all()


@pytest.mark.parametrize("rate", [0.05, 0.01])
def test_the_false_alarm_rate_is_kept(rate):
    X = np.exp(normal(40_000, 5))
    flagged = np.mean(fit_detector(X[:20_000], false_alarm_rate=rate).predict(X[20_000:]) == -1)
    assert rate / 2 < flagged < 1.3 * rate


def test_anomalous_scores_do_not_raise_the_alarm_threshold():
    scores = normal(10_000, 1)[:, 0]
    assert (
        compute_alarm_threshold(np.r_[scores, 20 + scores[:150]], 1e-3)
        < compute_alarm_threshold(scores, 1e-3) + 1.5
    )


def test_farther_is_more_anomalous_without_end():
    for X in normal(1000, 3), np.ones((100, 3)), np.zeros((1, 3)):
        rows = X[:1] + np.array([0, 5, 1e3, 1e6, 1e9, 1e50, 1e99])[:, None]
        assert (np.diff(fit_detector(X).score_samples(rows)) < 0).all()


def test_a_score_does_not_depend_on_its_batch():
    model, rows = fit_detector(normal(3000, 11)), 3 * normal(501, 11, 1)
    scores = model.score_samples(rows)
    assert [model.score_samples(row[None])[0] for row in rows[:40]] == list(scores[:40])
    assert set(model.score_samples(np.tile(rows[0], (500, 1)))) == {scores[0]}


def test_a_cluster_of_equal_anomalous_rows_is_found():
    X = normal(5000, 8)
    X[:50] = 8 * np.eye(8)[3]
    assert (fit_detector(X).predict(X[:50]) == -1).all()


@pytest.mark.parametrize("change", [lambda X: X * [1e-30, 1e4, 1e30], lambda X: X + 1.7e9])
def test_units_and_offsets_keep_the_scores(change):
    X = np.round(normal(2000, 3) * 1000)
    scores = fit_detector(change(X)).score_samples(change(X))
    np.testing.assert_allclose(scores, fit_detector(X).score_samples(X), atol=1e-3)


def test_a_glitch_harms_no_other_score():
    X = normal(3000, 4)
    X[5, 1] = 1e9
    assert list(fit_detector(X).predict([X[5], [0, 8, 0, 0], [0, 1, 0, 0]])) == [-1, -1, 1]


def test_a_sorted_stream_is_learned_whole():
    X, labels = groups(200_000, 10, 6)
    model = feed(tamis.OutlierDetector(random_state=0), X[np.argsort(labels)])
    assert np.mean(model.predict(X[:20_000]) == -1) <= 0.002
    between = (X[labels == 0][:1] + X[labels == 9][:1]) / 2
    assert model.predict(between)[0] == -1
