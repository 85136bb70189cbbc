import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import tamis
from benchmarks.wide import cases
from tamis.anomaly.mixture import GroupScales, Mixture, find_peaks, fit_mixture

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def generate_groups(monkeypatch, row_count, width, group_count, data):
    monkeypatch.setattr(cases, "_GROUPS", group_count)
    return cases.generated(row_count, width, "float32", data)


def generate_clean_groups(row_count=20_000, width=20):
    rng = np.random.default_rng(0)
    centers, labels = rng.normal(50, 3, (60, width)), rng.integers(60, size=row_count)
    return centers[labels] + rng.normal(0, 0.5, (row_count, width)), centers, labels


def fit_detector(X):
    return tamis.OutlierDetector(random_state=0).fit(X)


@pytest.mark.parametrize(
    ("row_count", "width", "group_count"), [(100_000, 32, 120), (50_000, 16, 60), (20_000, 64, 30)]
)
def test_rows_of_no_group_rank_first(monkeypatch, row_count, width, group_count):
    X, is_outlier = generate_groups(monkeypatch, row_count, width, group_count, "shuffled")
    scores = -fit_detector(X).score_samples(X)
    assert average_precision_score(is_outlier, scores) >= 0.8
    assert np.mean(scores[~is_outlier] > 3) <= 2e-3


@pytest.mark.parametrize(
    ("row_count", "width", "group_count"),
    [(100_000, 32, 120), (3000, 32, 120), (30_000, 16, 20), (50_000, 4, 120), (50_000, 2, 120)],
)
def test_heavy_tailed_groups_keep_the_false_alarm_rate(monkeypatch, row_count, width, group_count):
    X, is_outlier = generate_groups(monkeypatch, row_count, width, group_count, "heavy-tailed")
    clean = X[~is_outlier]
    assert np.mean(fit_detector(X).score_samples(clean) < -3) <= 2e-3
    assert np.count_nonzero(fit_detector(clean).predict(clean) == -1) <= 5


def test_small_regular_group_at_the_end_of_a_column_is_normal():
    X, centers, labels = generate_clean_groups()
    members = np.flatnonzero(labels == 0)
    X[members, 0] += 50 + 6 * 3 - centers[0, 0]
    X[members[0], 1:] = X[labels == 1][0, 1:]  # The same value in a row of another group.
    assert list(np.flatnonzero(fit_detector(X).predict(X) == -1)) == [members[0]]


@pytest.mark.parametrize("factor", [0.25, 3])
def test_small_group_with_another_spread_is_normal(factor):
    X, centers, labels = generate_clean_groups()
    X[labels == 0] = centers[0] + factor * (X[labels == 0] - centers[0])
    assert np.count_nonzero(fit_detector(X).predict(X) == -1) <= 3


def add_sentinels(X, rng):
    X[:600, 3] = -999
    return 600


def add_equal_rows(X, rng):
    X[:200] = rng.normal(50, 3, X.shape[1])
    return 200


def add_nearly_equal_rows(X, rng):
    X[:200] = rng.normal(50, 3, X.shape[1]) + rng.normal(0, 1e-3, X[:200].shape)
    return 200


def change_unit(X, rng):
    X[:400, 5] *= 100
    return 400


def shift_each_column(X, rng):
    X[np.arange(100), np.arange(100) // 5] += 90
    return 100


def add_distant_group(X, rng):
    X[:200] = rng.normal(50, 0.5, X[:200].shape) + 60 * np.eye(X.shape[1])[2]
    return 200


@pytest.mark.parametrize(
    "add_faults",
    [
        add_sentinels,
        add_equal_rows,
        add_nearly_equal_rows,
        change_unit,
        shift_each_column,
        add_distant_group,
    ],
)
def test_faults_are_found_among_many_groups(add_faults):
    X = generate_clean_groups()[0]
    fault_count = add_faults(X, np.random.default_rng(1))
    is_flagged = fit_detector(X).predict(X) == -1
    assert is_flagged[:fault_count].all()
    assert np.count_nonzero(is_flagged[fault_count:]) <= 3


def test_table_of_groups_with_missing_values_has_only_its_fault():
    X = generate_clean_groups(8000)[0]
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    X[7, 4] = 1e9
    rows = tamis.outliers(pd.DataFrame(X).add_prefix("x")).to_pandas().query("tamis_odd")
    assert len(rows) <= 3
    assert rows.tamis_row.iloc[0] == 7
    assert rows.tamis_reason.iloc[0].startswith("x4 ")


def test_score_in_a_mixture_does_not_depend_on_its_batch():
    X = generate_clean_groups(4000)[0]
    detector, rows = fit_detector(X), X[:300] * np.linspace(1, 1.4, 300)[:, None]
    expected = [detector.score_samples(row[None])[0] for row in rows[::10]]
    assert list(detector.score_samples(rows)[::10]) == expected


def test_mixture_has_the_true_centers():
    X, centers, _ = generate_clean_groups()
    rows = (X - 50).astype(np.float32)
    mixture = fit_mixture(rows, find_peaks(rows))
    distances = np.linalg.norm(mixture.centers[:, None] - (centers - 50), axis=2)
    assert len(mixture.centers) == len(centers)
    assert distances.min(axis=0).max() < 0.4
    assert mixture.unseen_share == 0


@pytest.mark.parametrize("row_count", [1, 30, 300, 5000])
@pytest.mark.parametrize("dimension", [1, 2, 3, 10])
def test_rows_without_groups_have_no_peaks(row_count, dimension):
    rng = np.random.default_rng(row_count)
    rows = rng.random((row_count, dimension)) @ rng.normal(size=(dimension, 10))
    assert find_peaks(rows.astype(np.float32)) is None


def test_distance_is_to_the_likeliest_group():
    rng = np.random.default_rng(0)
    centers, spreads = rng.normal(size=(9, 5)), rng.lognormal(-1, 0.5, (9, 5))
    rows = rng.normal(size=(200, 5)).astype(np.float32)
    residuals = (rows[:, None] - centers) / spreads
    labels = (np.square(1.349 * residuals) / 2 + np.log(spreads)).sum(axis=2).argmin(axis=1)
    expected = np.linalg.norm(residuals[np.arange(200), labels], axis=1)
    mixture = Mixture(GroupScales(centers, spreads), 0)
    distances = mixture.compute_distances(rows, mixture.assign_groups(rows))
    np.testing.assert_allclose(distances, expected, rtol=1e-5)
