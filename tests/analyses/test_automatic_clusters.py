import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import tamis
from tamis.cli import main

MOONS, MOON_LABELS = make_moons(1500, noise=0.05, random_state=0)


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(MOONS, columns=["x", "y"]).to_csv("moons.csv", index=False)


def test_the_function_the_estimator_and_the_command_agree():
    assert main(["cluster", "moons.csv", "--labels", "labels.csv"]) == 0
    estimator, result = tamis.Clusterer(random_state=0).fit(MOONS), tamis.cluster(MOONS)
    written = pd.read_csv("labels.csv").tamis_cluster
    for labels in written, estimator.labels_, estimator.predict(MOONS), result.predict(MOONS):
        assert adjusted_rand_score(MOON_LABELS, labels) == 1
    assert (estimator.n_clusters_, estimator.is_clear_, result.k, result.is_clear) == (2, True) * 2


def test_merged_states_give_the_shapes_and_any_number():
    for name, rows in ("a", MOONS[MOON_LABELS == 0]), ("b", MOONS[MOON_LABELS == 1]):
        tamis.cluster(rows, state=name)
    state = tamis.load("a").merge(tamis.load("b"))
    assert adjusted_rand_score(MOON_LABELS, tamis.cluster(state).predict(MOONS)) == 1
    assert tamis.cluster(state, 7).k == 7
    assert tamis.cluster(state, "3..4").k in (3, 4)


@pytest.mark.parametrize("options", [{"method": "kmedian"}, {"medoids": True}, {"k": 2}])
def test_k_median_stays_where_it_is_asked_for(options):
    labels = tamis.cluster(MOONS, state="state", **options).predict(MOONS)
    assert adjusted_rand_score(MOON_LABELS, labels) < 0.6
    assert adjusted_rand_score(labels, tamis.cluster("state").predict(MOONS)) == 1


def test_data_without_groups_gets_the_same_segments_for_all_seeds():
    X = np.random.default_rng(0).normal(size=(3000, 3)) * [3, 2, 1]
    first, second = (tamis.cluster(X, random_state=seed) for seed in (0, 1))
    assert not first.is_clear
    assert 4 <= first.k <= 6
    assert "no clear groups" in repr(first)
    assert first.format_headline().startswith(f"{first.k} segments")
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_a_range_bounds_the_choice(capsys):
    assert main(["cluster", "moons.csv", "-k", "3..8", "-o", "out.csv"]) == 0
    assert 3 <= len(pd.read_csv("out.csv")) <= 8
    assert tamis.cluster(MOONS, (2, 8)).k == 2


@pytest.mark.parametrize("k", ["8..3", "a..b", "3..", "0..4", "3..9999", "2.5", (1, 2, 3)])
def test_an_invalid_range_is_refused(k):
    with pytest.raises(tamis.InputError, match=r"\bk\b"):
        tamis.cluster(MOONS, k)


def test_unrelated_labels_and_sentinels_make_no_clusters():
    rng = np.random.default_rng(0)
    expected = rng.integers(0, 3, 3000)
    columns = {
        "channel": rng.choice(["web", "shop"], 3000),
        "is_member": rng.integers(0, 2, 3000),
        "age": rng.normal(np.array([24, 45, 68])[expected], 3).round(),
        "spend": rng.normal(np.array([200, 900, 450])[expected], 40).round(),
    }
    frame = pd.DataFrame(columns)
    frame.loc[:99, "spend"] = -999
    assert adjusted_rand_score(expected, tamis.cluster(frame).predict(frame)) > 0.97
