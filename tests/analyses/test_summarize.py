import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import tamis


def create_groups(group_count=8, n=20_000, seed=0):
    """Clear groups in columns of very different units, and each row's group."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, group_count, n)
    values = rng.normal(0, 20, (group_count, 6))[labels] + rng.normal(size=(n, 6))
    frame = pd.DataFrame(np.round(values * [1, 1e3, 1e-2, 1, 1, 1], 5), columns=list("abcdef"))
    return frame.assign(group=[f"g{label}" for label in labels])


def get_picked_groups(result):
    return set(result.rows["group"].to_pylist())


def test_rows_weights_and_score_are_true():
    frame = create_groups(n=3000)
    result = tamis.summarize(frame, 8, ignore="group")
    rows = result.to_pandas()
    assert rows["tamis_row"].tolist() == result.indices.tolist()
    assert rows.iloc[:, 2:].to_dict("list") == frame.iloc[result.indices].to_dict("list")
    values = frame.iloc[:, :6].to_numpy()
    scores = (values - values.mean(0)) / values.std(0)
    distances = cdist(scores, scores[result.indices])
    np.testing.assert_allclose(result.weights, np.bincount(distances.argmin(1)))
    np.testing.assert_allclose(rows["tamis_share"], result.weights / 3000)
    assert result.score == pytest.approx(distances.min(1).mean(), rel=0.02)
    assert result.score < result.random_score
    assert "8 representative rows of 3,000" in repr(result)


@pytest.mark.parametrize("goal", ["representative", "diverse"])
def test_every_format_gives_the_same_picks(tmp_path, goal):
    frame = create_groups()
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=777)
    expected = tamis.summarize(frame, 12, goal=goal)
    for source in (tmp_path / "t.csv", str(tmp_path / "t.parquet"), pl.from_pandas(frame)):
        result = tamis.summarize(source, 12, goal=goal)
        assert result.rows.to_pydict() == expected.rows.to_pydict()


def test_units_and_offsets_change_nothing():
    frame = create_groups(n=2000)
    frame["f"] = frame["f"].round()
    changed = frame.assign(a=frame["a"] * 1e4, f=frame["f"] + 1.7e9)
    assert (
        tamis.summarize(changed, 8).indices.tolist() == tamis.summarize(frame, 8).indices.tolist()
    )


def test_sorted_groups_get_one_pick_each():
    frame = create_groups(20, 150_000)
    shuffled = tamis.summarize(frame, 20, ignore="group")
    result = tamis.summarize(frame.sort_values("group"), 20, ignore="group")
    assert len(get_picked_groups(result)) == 20
    assert result.score < 1.05 * shuffled.score


@pytest.mark.parametrize("start", [0.0, np.nan])
def test_a_column_that_starts_late_counts(start):
    rng = np.random.default_rng(0)
    late = np.r_[np.full(80_000, start), np.tile([-1e-3, 1e-3], 10_000)]
    result = tamis.summarize(pa.table({"a": rng.normal(size=len(late)), "late": late}), 12)
    assert {-1e-3, 1e-3} <= set(result.rows["late"].to_pylist())


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e9, -1e300])
def test_one_bad_value_harms_nothing(bad):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 2000)
    frame = pd.DataFrame({"a": labels + rng.normal(0, 0.01, 2000), "group": labels.astype(str)})
    frame.loc[0, "a"] = bad
    result = tamis.summarize(frame, 4, ignore="group")
    assert len(get_picked_groups(result)) == 4
    assert result.rows["a"].to_pylist() == frame["a"][result.indices].tolist()
    assert any(note.startswith(("1 missing", "Wild", "Left out 1")) for note in result.notes)


def test_an_array_is_not_scaled_and_keeps_its_row_numbers(tmp_path):
    rng = np.random.default_rng(0)
    array = np.c_[np.repeat([0, 100, 200], 100), rng.choice([0, 1e-3], 300)]
    array[[0, 5], 1] = np.nan
    np.save(tmp_path / "a.npy", array)
    for source in (array, tmp_path / "a.npy"):
        result = tamis.summarize(source, 3)
        assert sorted(array[result.indices, 0]) == [0, 100, 200]
        np.testing.assert_array_equal(result.to_pandas().iloc[:, 2:], array[result.indices])
        assert result.weights.tolist() == [100, 100, 98]
        assert "Left out 2 rows" in result.notes[-1]


@pytest.mark.parametrize("goal", ["representative", "diverse"])
@pytest.mark.parametrize("distinct", [[1.0, 2.0, 4.0], [1.0]])
def test_copies_give_fewer_rows_and_a_warning(distinct, goal):
    with pytest.warns(tamis.TamisWarning, match=f"only {len(distinct)} distinct") as caught:
        result = tamis.summarize(pa.table({"a": distinct * 5}), 6, goal=goal)
    assert len(caught) == 1
    assert result.weights.tolist() == [5] * len(distinct)


def test_codes_come_back_as_they_were(tmp_path):
    lines = ["zip,id,x,y", "01234,1234567890123456789,1.5,1", "99999,9234567890123456781,NA,2"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    rows = tamis.summarize(tmp_path / "t.csv", 2).rows.sort_by("tamis_row")
    assert rows["zip"].to_pylist() == ["01234", "99999"]
    assert [str(n) for n in rows["id"].to_pylist()] == [line.split(",")[1] for line in lines[1:]]
    assert rows["x"].to_pylist() == [1.5, None]


def test_a_summary_can_be_summarised():
    first = tamis.summarize(create_groups(n=500), 20)
    second = tamis.summarize(first.rows, 5)
    assert second.compared == [*"abcdef", "group"]
    assert second.rows["tamis_row_1"].to_pylist() == first.indices[second.indices].tolist()


def test_junk_is_not_skipped_in_silence():
    with pytest.raises(tamis.InputError, match="diverse"):
        tamis.summarize(create_groups()[:50], skip_junk=True)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_integers_come_back_as_integers(tmp_path, suffix):
    late = [*["7"] * 39_999, "7.5"]
    lines = [f"{i % 30},{i % 9}.0,{value},{i % 4}e2\n" for i, value in enumerate(late)]
    (path := tmp_path / "t.csv").write_text("whole,point,late,power\n" + "".join(lines))
    result = tamis.cluster(path, 2, labels=(out := tmp_path / f"all{suffix}"))
    assert result.rows["whole"].type == pa.int64()
    assert result.rows["point"].type == result.rows["power"].type == pa.float64()
    written = pd.read_parquet(out) if suffix == ".parquet" else pd.read_csv(out)
    pd.testing.assert_frame_equal(written.iloc[:, 2:], pd.read_csv(path))


def test_a_few_truth_values_are_compared():
    result = tamis.summarize({"a": [True, False, True], "b": [False, False, True]}, 2)
    assert result.compared == ["a", "b"]
