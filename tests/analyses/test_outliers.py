import io

import numpy as np
import pandas as pd
import pytest

import tamis


def create_readings(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"speed": rng.normal(12, 4, n), "heat": rng.normal(70, 5, n)})
    frame["power"] = 3 * frame["speed"] + rng.normal(0, 0.5, n)
    return frame.round(2).assign(site=rng.choice(["north", "south"], n))


def as_pipe(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


@pytest.fixture
def corrupted():
    frame = create_readings()
    frame.loc[10, "heat"] = 1048
    frame.loc[20:29, "heat"] = np.arange(120, 130)
    frame.loc[40, "heat"] = 20
    frame.loc[50, ["speed", "power"]] = 8, 48
    frame.loc[60, "site"] = "nroth"
    frame.loc[100:200, "power"] = np.nan
    return frame


@pytest.mark.parametrize("form", [pd.DataFrame, as_pipe])
def test_each_kind_is_shown_once_with_its_reason(corrupted, form):
    rows = tamis.outliers(form(corrupted)).to_pandas().set_index("tamis_row")
    odd = rows[rows.tamis_odd]
    assert len(rows) == 20
    assert odd.tamis_count.loc[[10, 29, 40, 50, 60]].tolist() == [1, 10, 1, 1, 1]
    assert odd.tamis_count.sum() <= 14 + 6
    low, high = corrupted.heat.quantile([0.01, 0.99])
    assert odd.tamis_reason[10].startswith(f"heat 1048 (usually {low // 1:.0f}.")
    assert f" to {high // 1:.0f}" in odd.tamis_reason[10]
    assert odd.tamis_reason[50].startswith(
        ("speed 8 (rows with power", "power 48 (rows with speed")
    )
    north_count = (corrupted.site == "north").sum()
    assert (
        odd.tamis_reason[60] == f'site "nroth" (close to "north", which {north_count:,} rows have)'
    )
    assert rows.tamis_score.is_monotonic_decreasing


def test_each_lists_rows_as_their_scores_rank_them(corrupted, tmp_path):
    result = tamis.outliers(corrupted, 30, each=True, scores=tmp_path / "all.parquet")
    all_rows = pd.read_parquet(tmp_path / "all.parquet")
    assert list(result.indices) == list(all_rows.nlargest(30, "tamis_score").tamis_row)
    assert result.n_odd == all_rows.tamis_odd.sum() == all_rows.tamis_reason.notna().sum()
    assert all_rows.tamis_odd[100:200].sum() <= 1  # A missing value is not odd by itself.
    pd.testing.assert_series_equal(all_rows.heat, corrupted.heat)


def test_nothing_may_be_odd():
    result = tamis.outliers(create_readings(500))
    assert result.n_odd == 0
    assert "No odd rows" in repr(result)


def test_a_long_sorted_pipe_gives_the_files_odd_rows():
    frame = create_readings(150_000).sort_values(["site", "speed"], ignore_index=True)
    planted = [5, 70_000, 149_990]
    frame.loc[planted, "heat"] = 150, 0, 400
    for source in frame, as_pipe(frame):
        assert set(tamis.outliers(source, 3).indices) == set(planted)


def test_an_arrays_columns_are_named_and_scaled():
    X = np.random.default_rng(0).normal(size=(3000, 5)) * [1, 1e6, 1e-6, 1, 1]
    X[7, 2], X[8, 0] = 1e-4, np.nan
    assert tamis.outliers(X).rows["tamis_reason"][0].as_py().startswith("column_2 0.0001 (usually")


@pytest.mark.parametrize("n", [1, 2, 5, 30])
def test_very_short_tables_are_taken(n):
    assert len(tamis.outliers(create_readings(n), each=True).indices) == min(n, 20)


@pytest.mark.parametrize("form", [pd.DataFrame, as_pipe])
def test_odd_groups_are_found_whatever_their_size(form, tmp_path):
    frame, rng = create_readings(9000), np.random.default_rng(1)
    frame["machine"] = rng.choice(30, 9000, p=(shares := np.geomspace(1, 100, 30)) / shares.sum())
    frame.loc[frame.machine == 20, "heat"] += 10
    frame.loc[frame.machine == 25, "heat"] = 70 + rng.normal(0, 0.3, sum(frame.machine == 25))
    result = tamis.outliers(form(frame), group_by="machine", scores=tmp_path / "groups.csv")
    odd = result.to_pandas().query("tamis_odd").set_index("machine")
    assert sorted(odd.index) == ["20", "25"]
    assert odd.tamis_reason["20"].startswith(("heat averages 79", "heat averages 80"))
    assert odd.tamis_reason["25"].startswith("heat varies 0.0")
    assert pd.read_csv(tmp_path / "groups.csv").tamis_count.sum() == 9000


def test_timestamps_are_grouped_by_their_day():
    frame = create_readings(20 * 288).assign(
        at=pd.date_range("2024-03-01", periods=20 * 288, freq="5min")
    )
    frame.loc[288 * 4 : 288 * 5 - 1, "heat"] -= 12
    assert tamis.outliers(frame, group_by="at").rows["at"][0].as_py() == "2024-03-05"
