"""`group_by`: which groups are outliers, and whether the figures of their reasons are true."""

import re

import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.anomaly.component import DetectorInput
from tamis.features.columns.base import DetectorLayout
from tamis.features.groups import GroupMoments, GroupTests, find_determined_columns


def create_sales(rng, group_count=40, row_count=8000):
    shares = rng.lognormal(0, 1, group_count)
    store = rng.choice(group_count, row_count, p=shares / shares.sum())
    return pd.DataFrame(
        {
            "store": [f"S{index}" for index in store],
            "region": np.array([*"NESW"])[store % 4],
            "area": rng.lognormal(5, 2, group_count).round()[store],
            "sales": rng.lognormal(4, 1.5, row_count).round(2),
            "heat": rng.normal(0, 5, row_count).round(1),
            "returns": rng.poisson(0.1, row_count),
            "payment": rng.choice(["card", "cash", "check"], row_count, p=[0.7, 0.29, 0.01]),
        }
    )


def score_stores(frame, **options):
    result = tamis.outliers(frame, group_by="store", top=len(frame), **options)
    return result.to_pandas().set_index("store")


def assert_rounds_to(text, expected, digit_count):
    assert float(text) == pytest.approx(expected, rel=0.51 * 10 ** (1 - digit_count), abs=1e-9)


def assert_percent_equals(text, expected):
    assert float(text) == pytest.approx(
        100 * expected, abs=0.51 / 10 ** len(text.partition(".")[2])
    )


def compute_pooled_variance(frame, name):
    groups = frame.groupby("store")[name]
    squares = (frame[name] - groups.transform("mean")) ** 2
    return squares.sum() / (groups.count() - 1).clip(lower=0).sum()


def check_reason(reason, own, others):
    """Recompute the figures of `reason` from the rows, and return its kind."""
    reason = reason.removeprefix("odd together; ")
    if match := re.fullmatch(r"(\w+) averages (\S+) \(others (\S+)\)", reason):
        assert_rounds_to(match[2], own[match[1]].mean(), 4)
        assert_rounds_to(match[3], others[match[1]].mean(), 4)
        return "mean"
    if match := re.fullmatch(r"(\w+) varies (\S+) times as much as in others", reason):
        ratio = own[match[1]].var() / compute_pooled_variance(others, match[1])
        assert_rounds_to(match[2], ratio**0.5, 2)
        return "spread"
    match = re.fullmatch(r"(\w+)(?:=(\w+)| missing) in (\S+)% of rows \(others (\S+)%\)", reason)
    assert match, reason
    for text, rows in (match[3], own), (match[4], others):
        column = rows[match[1]]
        assert_percent_equals(text, (column == match[2] if match[2] else column.isna()).mean())
    return "label" if match[2] else "missing"


@pytest.mark.parametrize("seed", range(6))
def test_every_figure_is_recomputed_from_the_rows(seed):
    rng = np.random.default_rng(seed)
    frame = create_sales(rng, int(rng.integers(20, 80)))
    frame["heat"] += rng.choice([0, 1e9])
    first, second, third, fourth = frame.store.value_counts().index[:4]
    frame.loc[frame.store == first, "sales"] *= rng.choice([1e-3, 100, 1e15])
    frame.loc[frame.store == second, "heat"] = frame.heat.median()
    frame.loc[frame.store == third, "payment"] = "check"
    for name in "sales", "payment":
        is_missing = rng.random(len(frame)) < np.where(frame.store == fourth, 0.8, 0.02)
        frame.loc[is_missing, name] = None
    kinds = {
        check_reason(reason, frame[frame.store == store], frame[frame.store != store])
        for store, reason in score_stores(frame).tamis_reason.items()
    }
    assert kinds == {"mean", "spread", "label", "missing"}


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("group_count", [4, 8, 16, 40, 400])
def test_group_in_wrong_unit_ranks_first_and_alone(factor, group_count):
    rng = np.random.default_rng(0)
    frame = create_sales(rng, group_count, 100 * group_count)
    frame["sales"] *= frame.store.map(
        {name: rng.lognormal(0, 0.2) for name in frame.store.unique()}
    )
    store = frame.store.value_counts().index[group_count // 2]
    frame.loc[frame.store == store, "sales"] *= factor
    groups = score_stores(frame)
    assert groups.index[0] == store
    assert groups.tamis_reason[store].startswith("sales averages")
    assert not groups.tamis_odd.iloc[1:].any()
    # Fewer groups leave the variance between them too uncertain for a rate of 1e-3.
    assert groups.tamis_odd[store] or group_count <= 8


@pytest.mark.parametrize(("group_count", "row_count"), [(4, 200), (50, 5000), (5000, 20_000)])
def test_clean_groups_give_few_alarms(group_count, row_count):
    groups = score_stores(create_sales(np.random.default_rng(1), group_count, row_count))
    assert groups.tamis_odd.sum() <= min(3, group_count // 1000)
    assert not groups.tamis_reason.str.contains("region|area").any()


def test_groups_that_all_have_labels_of_their_own_are_normal():
    rng = np.random.default_rng(0)
    frame = create_sales(rng, 16)
    frame["payment"] = np.where(rng.random(8000) < 0.5, "card", "voucher_" + frame.store)
    assert not score_stores(frame.groupby("store").head(100)).tamis_odd.any()


def test_group_with_reversed_correlation_is_found():
    rng = np.random.default_rng(0)
    store, x = np.arange(9000) % 30, rng.normal(size=9000)
    y = np.where(store == 4, -x, x) + rng.normal(0, 0.2, 9000)
    frame = pd.DataFrame({"store": [f"S{index}" for index in store], "x": x, "y": y})
    outliers = score_stores(frame).query("tamis_odd")
    assert outliers.index.tolist() == ["S4"]
    assert outliers.tamis_reason["S4"].startswith("odd together; ")


def test_determined_columns_tolerate_errors_and_exclude_sparse_ones():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 50, 5000)
    exact = np.where(groups == 3, np.nan, groups % 7)
    noisy = np.where(np.arange(5000) % 200 == 199, -1, exact)
    matrix = np.column_stack([exact, noisy, rng.random(5000) < 0.003, rng.random(5000)])
    assert find_determined_columns(matrix, groups).tolist() == [True, True, False, False]
    assert not find_determined_columns(matrix, np.arange(5000)).any()


def test_merged_moments_equal_those_of_all_rows():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((600, 1)) < 0.5, np.nan, rng.normal(1e6, 1, (600, 1)))
    rows, groups = DetectorInput(values, rng.integers(0, 3, (600, 1))), np.arange(600) % 100
    tests = GroupTests(rows, groups, DetectorLayout(["x"], [False], ["label"], [["a", "b"]]))
    expected = tests.summarize_groups(rows, groups)
    merged = GroupMoments(*map(np.zeros_like, expected))
    for part in slice(0, 100), slice(100, 600):
        merged.merge_groups(np.arange(100), tests.summarize_groups(rows.take(part), groups[part]))
    for field, expected_field in zip(merged, expected, strict=True):
        np.testing.assert_allclose(field, expected_field, atol=1e-7)
