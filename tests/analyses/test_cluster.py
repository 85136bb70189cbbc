import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tamis


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    kind = rng.permutation(np.repeat([0, 1, 2], [600, 300, 100]))
    return kind, pd.DataFrame(
        {
            "code": [f"{n:05d}" for n in range(len(kind))],
            "area": np.array([100, 900, 100])[kind] + rng.normal(0, 20, len(kind)),
            "price": np.array([0.01, 0.01, 0.09])[kind] + rng.normal(0, 0.002, len(kind)),
        }
    )


def test_clusters_are_described_in_the_sources_units(shops):
    kind, frame = shops
    result = tamis.cluster(frame)
    rows = result.to_pandas()
    assert list(rows.tamis_share) == [0.6, 0.3, 0.1]
    assert list(kind[rows.tamis_row]) == [0, 1, 2]
    assert list(rows.code) == list(frame.code[rows.tamis_row])
    assert list(rows.tamis_centre_area) == pytest.approx([100, 900, 100], abs=6)
    assert result.centres["price"].to_pylist() == pytest.approx([0.01, 0.01, 0.09], abs=1e-3)
    assert rows.tamis_reason[1].startswith(f"area {np.median(frame.area[kind == 1]) // 10:.0f}")
    assert rows.tamis_reason[2].startswith("price 0.0")
    assert np.array_equal(result.predict(frame), kind)
    assert "Chose k = 3" in repr(result)


def test_an_array_is_not_scaled():
    X = np.repeat([[0.0, 5], [1e3, 5], [1e3, 6]], [5, 4, 3], axis=0)
    with pytest.warns(tamis.TamisWarning, match="only 3"):
        result = tamis.cluster(X, 6)
    assert result.centres.to_pydict() == {"column_0": [0, 1e3, 1e3], "column_1": [5, 5, 6]}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_every_row_of_a_pipe_is_labelled(shops, tmp_path, suffix):
    kind, frame = shops
    labels = tmp_path / f"labels.{suffix}"
    command = [sys.executable, "-m", "tamis", "cluster", "-k3", "--ignore=code", "--labels", labels]
    process = subprocess.run(
        command, input=frame.to_csv(index=False), text=True, capture_output=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("tamis_cluster,tamis_share,tamis_reason,tamis_row,code")
    written = {
        "csv": lambda: pd.read_csv(labels, dtype={"code": str}),
        "parquet": lambda: pd.read_parquet(labels),
        "jsonl": lambda: pd.read_json(labels, lines=True, dtype=False),
    }[suffix]()
    assert list(written.tamis_cluster) == list(kind)
    assert list(written.tamis_row) == list(range(len(kind)))
    assert list(written.code) == list(frame.code)


def test_a_row_with_nothing_to_compare_has_no_cluster():
    X = np.array([[0, 0], [0, 1], [np.nan, 1], [9, 9]])
    assert list(tamis.cluster(X, 2).predict(X)) == [0, 0, -1, 1]


def test_labels_never_replace_the_source(shops, tmp_path):
    path = tmp_path / "shops.csv"
    shops[1].to_csv(path, index=False)
    before = path.read_bytes()
    with pytest.raises(tamis.InputError, match="also an input"):
        tamis.cluster(path, 3, labels=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("method", "k"), [("pskc", None), ("streakhc", 3), ("streakhc", None)])
def test_the_density_methods_label_every_row(shops, tmp_path, method, k):
    kind, frame = shops
    result = tamis.cluster(frame, k, method=method, labels=tmp_path / "labels.csv")
    labels = pd.read_csv(tmp_path / "labels.csv").tamis_cluster
    assert np.mean(labels == kind) > 0.97
    assert list(kind[result.indices]) == [0, 1, 2]
    assert list(result.weights) == list(np.bincount(labels[labels >= 0]))


def test_a_method_refuses_what_it_does_not_take(shops):
    with pytest.raises(tamis.InputError, match="pskc takes no k"):
        tamis.cluster(shops[1], 3, method="pskc")


def test_all_rows_may_be_noise():
    assert "0 clusters" in repr(tamis.cluster(np.eye(2), method="pskc"))


def test_categories_and_dates_describe_clusters(shops):
    kind, frame = shops
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(kind * 100, "D")
    result = tamis.cluster(frame.assign(town=np.array([*"abc"])[kind], opened=days), 3)
    reasons = result.rows["tamis_reason"].to_pylist()
    assert "town b 100% (others 0%)" in reasons[1]
    assert "opened 2024-07-19 (others 2024-01-01)" in reasons[2]
    assert result.centres["town"].to_pylist() == [*"abc"]
