"""Rules, centers and described columns, each recomputed from the rows with pandas."""

import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tamis
from tamis.analyses.cluster.centers import count_decimals

STRING = r'"(?:[^"\\]|\\.)*"'
CONDITION = re.compile(
    rf"(`(?:[^`]|``)*`|[\w.]+) (is not missing|is missing|<|>=|=|in)"
    rf"(?: ({STRING}|\((?:{STRING}|[^\")])*\)|(?!and )\S+))?(?: and |$)"
)


def evaluate_rule(rule, frame):
    """Return which rows of `frame` match the printed `rule`."""
    matches = list(CONDITION.finditer(rule))
    assert "".join(match[0] for match in matches) == rule
    assert 1 <= len(matches) <= 3
    is_match = pd.Series(True, frame.index)
    for name, operator, literal in (match.groups() for match in matches):
        column = frame[name[1:-1].replace("``", "`") if name[0] == "`" else name]
        if literal is None:
            is_match &= column.isna() == (operator == "is missing")
        elif operator == "in":
            is_match &= column.isin(json.loads(f"[{literal[1:-1]}]"))
        else:
            value = pd.Timestamp(literal) if column.dtype.kind == "M" else json.loads(literal)
            is_match &= {"<": column.lt, ">=": column.ge, "=": column.eq}[operator](value)
    return is_match.to_numpy()


def check_figures(result, frame, labels):
    rows = result.to_pandas().dropna(subset="tamis_rule")
    assert len(rows)
    for row in rows.itertuples():
        is_match, is_member = evaluate_rule(row.tamis_rule, frame), labels == row.tamis_cluster
        assert row.tamis_precision == is_member[is_match].mean(), row.tamis_rule
        assert row.tamis_recall == is_match[is_member].mean(), row.tamis_rule


def create_mixed_frame(rng, row_count):
    group = rng.integers(0, 4, row_count)

    def draw_values():
        return rng.normal(rng.normal(0, 2, 4)[group])

    names = np.array(['a "b"', "x and y", "=1+1", "é, ü)", "<i>", "back\\slash"])
    seconds = pd.to_timedelta(draw_values() * 10.0 ** rng.integers(0, 8), "s")
    columns = {
        "age": (40 + 5 * draw_values()).round().astype(int),
        "unit `price`": (100 + 9 * draw_values()).round(2),
        "tiny": draw_values() * 1e-9,
        "single": draw_values().round(1).astype(np.float32),
        "sparse": np.where(draw_values() > 0, np.nan, draw_values()),
        "infinite": np.where(rng.random(row_count) < 0.05, np.inf, draw_values()),
        "plan": pd.Series(names[draw_values().astype(int) % 6]).mask(draw_values() > 2),
        "active": draw_values() > 0,
        "opened": pd.Timestamp("2024-02-11") + pd.to_timedelta((40 * draw_values()).round(), "D"),
        "seen": pd.Timestamp("2024-02-11", tz="Asia/Tokyo") + seconds,
    }
    return pd.DataFrame({name: columns[name] for name in rng.permutation([*columns])[:4].tolist()})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def customers(rng):
    group = np.repeat([0, 1, 2], [500, 300, 200])
    return pd.DataFrame(
        {
            "age": rng.integers(20, 31, 1000) + np.array([0, 30, 30])[group],
            "spend": (rng.uniform(100, 300, 1000) + np.array([0, 0, 600])[group]).round(2),
            "churn": rng.random(1000) < np.array([0.1, 0.5, 0.8])[group],
            "region": np.where(rng.random(1000) < np.array([0.9, 0.2, 0.7])[group], "N", "S"),
            "income": np.where(rng.random(1000) < 0.2, np.nan, rng.normal(group)),
        }
    )


@pytest.mark.parametrize("seed", range(30))
def test_figures_are_those_of_the_printed_rule(seed):
    rng = np.random.default_rng(seed)
    frame = create_mixed_frame(rng, rng.choice([60, 700, 6000]))
    result = tamis.cluster(frame, int(rng.integers(2, 9)))
    check_figures(result, frame, result.predict(frame))
    assert "sampled_descriptions" not in [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize("options", [{}, {"method": "pskc"}, {"method": "streakhc", "k": 3}])
def test_every_method_has_rules(customers, options):
    result = tamis.cluster(customers, columns="age,spend", **options)
    check_figures(result, customers, result.predict(customers))


def test_rules_are_short_and_round(customers):
    rows = tamis.cluster(customers, 3, columns="age,spend").to_pandas()
    assert rows.tamis_rule[0] == "age < 50"
    assert set(rows.tamis_rule[1].split(" and ")) == {"age >= 50", "spend < 500"}
    assert rows.tamis_rule[2] == "spend >= 500"
    assert list(rows.tamis_precision) == list(rows.tamis_recall) == [1, 1, 1]


def test_sampled_figures_have_a_note(rng):
    X = rng.normal(size=(40_000, 2))
    result = tamis.cluster(X, 4)
    assert "Measured the rules on a uniform sample of 16,384 rows." in result.notes
    sample = X[result.study.features.statistics.get_sample().indices]
    frame = pd.DataFrame(sample, columns=["column_0", "column_1"])
    check_figures(result, frame, result.predict(sample))


def test_embeddings_and_a_single_cluster_have_no_rule(rng):
    X = rng.normal(size=(200, 65))
    vectors = pa.table({"embedding": pa.FixedSizeListArray.from_arrays(X[:, :8].ravel(), 8)})
    for result in tamis.cluster(X, 3), tamis.cluster(vectors, 3), tamis.cluster(X[:, :2], 1):
        assert result.rows["tamis_rule"].null_count == result.k
        assert "Rules" not in repr(result)


def test_wide_table_keeps_the_informative_column(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 200))).add_prefix("x")
    frame["x170"] = np.repeat([0, 1000], [200, 100])
    result = tamis.cluster(frame, 2, scale="none")
    assert result.rows["tamis_rule"].to_pylist() == ["x170 = 0", "x170 = 1000"]


def test_rule_count_is_bounded(rng):
    result = tamis.cluster(rng.normal(size=(2000, 2)), 520)
    assert result.rows["tamis_rule"][512:].null_count == 8
    assert "Only the 512 largest clusters have a rule." in result.notes


def test_centers_have_the_precision_of_their_column(customers):
    days = pd.to_timedelta(customers.age * 3, "D")
    frame = customers[["age", "spend"]].assign(opened=pd.Timestamp("2024-01-01") + days)
    result = tamis.cluster(frame, 3)
    rows, exact = result.to_pandas(), result.centres.to_pandas()
    assert rows.tamis_centre_age.dtype == np.int64
    assert list(rows.tamis_centre_age) == list(exact.age.round()) != list(exact.age)
    assert list(rows.tamis_centre_spend) == list(exact.spend.round(2))
    assert list(rows.tamis_centre_opened) == list(exact.opened.dt.round("D"))
    assert f" {exact.spend[0]:.2f}  {rows.tamis_centre_opened[0]:%Y-%m-%d}\n" in repr(result)


@pytest.mark.parametrize("row_count", [9000, 20_000])
def test_centers_have_the_mode_of_their_rows(rng, row_count):
    weights = np.r_[8, np.ones(499)]
    cities = rng.choice([f"Town {i}" for i in range(500)], row_count, p=weights / weights.sum())
    frame = pd.DataFrame({"city": cities, "sales": rng.normal(100 * rng.integers(0, 2, row_count))})
    result = tamis.cluster(frame, 2)
    expected = frame.city.groupby(result.predict(frame)).agg(lambda city: city.mode()[0]).tolist()
    assert result.centres["city"].to_pylist() == expected
    assert result.rows["tamis_centre_city"].to_pylist() == expected


def test_described_columns_are_summarized_and_not_compared(customers):
    result = tamis.cluster(customers, 3, describe="churn,region,income")
    rows, groups = result.to_pandas(), customers.groupby(result.predict(customers))
    assert result.compared == ["age", "spend"]
    for name in "churn", "income":
        np.testing.assert_allclose(rows[f"tamis_mean_{name}"], groups[name].mean())
        np.testing.assert_allclose(rows[f"tamis_overall_{name}"], customers[name].mean())
    assert list(rows.tamis_mode_region) == ["N", "S", "N"]
    shares = groups.region.value_counts(normalize=True).groupby(level=0).max()
    np.testing.assert_allclose(rows.tamis_frequency_region, shares)
    overall = customers.region.value_counts(normalize=True)[rows.tamis_mode_region]
    np.testing.assert_allclose(rows.tamis_overall_region, overall)
    assert f"true {rows.tamis_mean_churn[2]:.0%} (overall {customers.churn.mean():.0%})" in repr(
        result
    )


def test_described_column_may_lack_values_in_a_cluster(customers):
    is_young = customers.age < 40
    dates = pd.Series(pd.Timestamp("2024-03-01"), customers.index).mask(is_young)
    frame = customers.assign(region=customers.region.mask(is_young), left=dates, empty=None)
    rows = tamis.cluster(frame, 3, columns="age,spend", describe="region,left,empty").rows
    assert rows["tamis_mode_region"].to_pylist() == [None, "S", "N"]
    assert rows["tamis_mean_left"].to_pylist() == [None, dates.max(), dates.max()]
    assert rows["tamis_mean_empty"].null_count == 3


def test_state_keeps_describe_and_summarizes_any_column(customers, tmp_path):
    path = tmp_path / "state.tamis"
    first = tamis.cluster(customers, 3, ignore="region,income", describe="churn", state=path)
    assert tamis.cluster(path).rows["tamis_mean_churn"] == first.rows["tamis_mean_churn"]
    other = tamis.cluster(path, describe=["region", "age"])
    assert other.rows["tamis_mode_region"].to_pylist() == ["N", "S", "N"]
    assert any(note.startswith("The state compares age,") for note in other.notes)
    continued = tamis.cluster(customers, 3, ignore="region,income", state=path)
    assert continued.compared == ["age", "spend"]
    assert "tamis_mean_churn" in continued.rows.column_names
    with pytest.raises(tamis.InputError, match="describe"):
        tamis.cluster(customers, 3, ignore="region,income", describe="age", state=path)


def test_invalid_describe_is_refused(customers):
    with pytest.raises(tamis.InputError, match="named in describe; did you mean 'churn'"):
        tamis.cluster(customers, 3, describe="chrun")
    with pytest.raises(tamis.InputError, match="named in describe, has the type"):
        tamis.cluster(customers.assign(vector=[[0.5, 1.5]] * 1000), 3, describe="vector")


def test_decisive_column_is_named(rng, customers):
    days = pd.to_timedelta(rng.integers(0, 20, 600) + 300 * rng.integers(0, 2, 600), "D")
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + days, "size": rng.normal(size=600)})
    assert "Column day alone decides the split" in tamis.cluster(frame, 2).format_findings()[-1]
    for result in (
        tamis.cluster(frame, 2, columns="day"),
        tamis.cluster(frame.assign(size=days.days), 2),
        tamis.cluster(customers, 3, columns="age,spend"),
    ):
        assert "alone decides" not in repr(result)


def test_labels_stay_text_in_rules_and_profiles():
    labels = np.repeat(["<b>[red]\x1b[2J", "=1+1"], [30, 20])
    result = tamis.cluster(pd.DataFrame({"=x": labels, "<u>": labels}), 2, describe="<u>")
    assert result.rows["tamis_rule"][1].as_py() == '`=x` = "=1+1"'
    assert '"<b>[red]\\u001b[2J"' in repr(result)
    assert "\x1b" not in repr(result)
    assert not re.search("<b>|<u>", result._repr_html_())


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.0, None, np.inf], pa.float64(), 0),
        ([1.0] * 20 + [0.25], pa.float64(), 2),
        ([0.1 + 0.2, 19.9], pa.float64(), 1),
        ([12345.67, 0.1], pa.float32(), 2),
        ([Decimal("69.40"), Decimal("19.15")], pa.decimal128(4, 2), 2),
        ([1e-9, 1.0], pa.float64(), None),
        ([1000 / 3, 2000 / 7, 1 / 9], pa.float32(), None),
    ],
)
def test_decimals_are_counted(values, dtype, expected):
    assert count_decimals(pa.chunked_array([values], dtype)) == expected


def test_large_integers_are_not_tested_for_equality(rng):
    frame = pd.DataFrame({"key": np.repeat([0, 2**61], 50) + rng.integers(0, 5, 100)})
    result = tamis.cluster(frame, 2)
    check_figures(result, frame, result.predict(frame))


def test_columns_of_an_earlier_result_can_be_described(customers):
    frame = customers.assign(tamis_share=0.5, tamis_rule="x < 1", tamis_cluster=7)
    result = tamis.cluster(
        frame, 3, columns="age,spend", describe="tamis_share,tamis_rule,tamis_cluster"
    )
    assert "7 (overall 7)" in result._repr_html_()
    assert "0.5 (overall 0.5)" in repr(result)
    assert result.rows["tamis_rule"][0].as_py() == "age < 50"
