"""`compare_tables`: its false alarms, and how it names each kind of change."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from tamis.errors import InputError
from tamis.features.config import FeatureConfig
from tamis.features.drift import SAMPLE_ROWS, compare_tables
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch
from tamis.io.sparse import from_csr_matrix

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def to_column(values):
    if isinstance(values, pd.Series):
        return pa.array(values.to_numpy(), from_pandas=True)
    return values


def compare(reference, current, capacity=SAMPLE_ROWS, **config):
    sides = []
    for side in reference, current:
        table = pa.table({name: to_column(side[name]) for name in side})
        sides.append(TableStatistics(FeatureConfig(**config), 0, capacity))
        sides[-1].update(RecordBatch.from_table(table), np.arange(len(table)))
    return compare_tables(*sides, 0)


def create_table(seed, row_count=3000):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=row_count)
    columns = {
        "weight": 70 + 8 * size + 4 * rng.normal(size=row_count),
        "height": 170 + 8 * size + 4 * rng.normal(size=row_count),
        "waist": 80 + 8 * size + 4 * rng.normal(size=row_count),
        "noise": rng.normal(size=row_count),
        "city": rng.choice(["Oslo", "Lima", "Pune", "Kobe"], row_count),
    }
    return pd.DataFrame(columns)


def create_vectors(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def get_drifted(result):
    return [(change.columns[0], change.kind) for change in result.changes if change.has_drift]


GENERATORS = {
    "mixed": lambda rng, n: {
        "heavy": rng.standard_cauchy(n) ** 3,
        "count": rng.poisson(0.3, n),
        "constant": np.ones(n),
        "gaps": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
        "label": (rng.zipf(1.5, n) % 50).astype(str),
        "flag": rng.random(n) < 0.05,
    },
    "duplicated": lambda rng, n: dict.fromkeys("abcd", rng.integers(0, 9, n) ** 2 / 7),
    "wide": lambda rng, n: {f"x{i}": rng.exponential(size=n) for i in range(40)},
    "dense": lambda rng, n: {"v": create_vectors(rng.standard_t(2, (n, 40)))},
    "sparse": lambda rng, n: {
        "v": from_csr_matrix(sparse.csr_matrix(1.0 * (rng.random((n, 200)) < 0.02)))
    },
}


@pytest.mark.parametrize("generator", GENERATORS)
def test_equal_distributions_rarely_drift(generator):
    rng, drift_count = np.random.default_rng(0), 0
    for sizes in [(1, 1), (3, 4), (12, 300), (150, 150)] * 5:
        result = compare(*(GENERATORS[generator](rng, size) for size in sizes))
        drift_count += result.has_drift
        assert result.has_drift or not (result.new_rows or result.vanished_rows)
    assert drift_count <= 1


@pytest.mark.parametrize(
    ("column", "transform", "kind", "text"),
    [
        ("noise", lambda x: x + 0.3, "level", "median about"),
        ("noise", lambda x: x * 1.3, "spread", "middle 90%"),
        ("weight", lambda x: x * 1000, "level", "about 1,000 times larger"),
        ("weight", lambda x: x / 2.2, "level", "about 2.2 times smaller"),
        ("weight", lambda x: x.mask(x.index < 90), "missing", "0% → 3% (0 → 90 rows)"),
        ("weight", lambda x: x * np.nan, "missing", "0% → 100%"),
        ("noise", lambda x: x.mask(x.index < 40, -999), "shape", "equal to -999: about 0% → 1.3%"),
        ("city", lambda x: x.mask(x.index < 30, "Rome"), "new_labels", "in 30 rows: 'Rome'"),
        ("city", lambda x: x.replace("Oslo", "Lima"), "vanished_labels", "'Oslo'"),
        ("city", lambda x: x.mask(x.index < 600, "Oslo"), "labels", "'Oslo' 2"),
        ("city", lambda x: x.str.len(), "type", "text → numbers"),
        ("waist", lambda x: x.to_numpy()[::-1], "relation", "correlation of waist with"),
    ],
)
def test_a_changed_column_is_the_only_one_named(column, transform, kind, text):
    current = create_table(1)
    current[column] = transform(current[column])
    result = compare(create_table(0), current)
    assert get_drifted(result) == [(column, kind)]
    assert result.p_value < 0.001
    assert text in result.changes[0].reason


@pytest.mark.parametrize("shift", [3, 10])
def test_a_change_in_one_group_names_the_group(shift):
    current = create_table(1)
    current.loc[current.city == "Lima", "waist"] += shift
    change = compare(create_table(0), current).changes[0]
    assert change.columns[0] == "waist"
    assert "where city is 'Lima', mean waist" in change.reason


def test_one_row_stands_for_a_new_subgroup():
    current = create_table(1, 6000)
    current.loc[:59, ["weight", "height"]] = [120, 130]
    result = compare(create_table(0, 6000), current)
    [row] = result.new_rows
    assert row.position < 60
    assert row.share == pytest.approx(0.01, abs=0.003)
    assert not result.vanished_rows
    assert compare(current, create_table(0, 6000)).vanished_rows[0].position < 60


def test_small_shifts_are_negligible_but_a_tenth_of_a_deviation_is_not():
    reference, current = (create_table(seed, 100_000)[["noise", "city"]] for seed in (0, 1))
    result = compare(reference, current.assign(noise=current.noise + 0.03), 100_000)
    assert result.is_negligible
    assert not result.has_drift
    assert not result.new_rows
    assert compare(reference, current.assign(noise=current.noise + 0.1)).has_drift


def test_a_new_label_outside_the_sample_is_counted_exactly():
    reference, current = (create_table(seed, 100_000)[["city"]] for seed in (0, 1))
    current.loc[:19, "city"] = "Rome"
    change = compare(reference, current, 100).changes[0]
    assert change.has_drift
    assert change.reason == "1 new label in 20 rows: 'Rome'"


def test_columns_that_differ_by_construction_are_left_out():
    tables = []
    for month in 1, 2:
        times = pd.date_range(f"2024-0{month}-01", f"2024-0{month + 1}-01", 3001)[:-1]
        indices = np.arange(3000) + 3000 * month
        texts = [f"please call me back about order {index} today" for index in indices]
        columns = {"at": times, "n": indices, "text": texts, "month": month, "day": times.day}
        tables.append(create_table(month).assign(**columns, clock=indices * 0.37))
    result = compare(*tables)
    notes = " ".join(map(str, result.diagnostics))
    assert not result.has_drift
    assert all(name in notes for name in [*columns, "clock"])
    assert get_drifted(compare(*tables, columns=("at",))) == [("at", "level")]


def test_added_removed_and_ignored_columns():
    reference, current = create_table(0), create_table(1).rename(columns={"noise": "hum"})
    assert get_drifted(compare(reference, current)) == [("noise", "removed"), ("hum", "added")]
    assert not compare(reference, current, ignore=("noise", "hum")).has_drift
    with pytest.raises(InputError, match="no column 'absent'"):
        compare(reference, current, columns=("absent",))
    with pytest.raises(InputError, match="current table has no rows"):
        compare(reference, current[:0])


def test_storage_precision_and_extreme_magnitudes_are_no_change():
    first, second = np.random.default_rng(0).integers(1, 9, (2, 2000)) / 10
    assert not compare({"x": first}, {"x": second.astype(np.float32)}).has_drift
    assert not compare({"x": first * 1e308}, {"x": second * 1e308}).has_drift
    assert compare({"x": first * 1e308}, {"x": second * -1e308}).has_drift


@pytest.mark.parametrize("width", [5, 100])
def test_a_shifted_vector_component_is_named(width):
    first, second = np.random.default_rng(0).normal(size=(2, 1000, width))
    second[:, 3] += 0.4
    change = compare({"v": create_vectors(first)}, {"v": create_vectors(second)}).changes[0]
    assert change.has_drift
    assert change.reason.startswith("component 3: median")


def test_a_subgroup_that_only_breaks_a_relation_is_found():
    reference, current = (create_table(seed, 4000) for seed in (0, 1))
    for table in reference, current:
        table["copy"] = table.weight + table.noise / 10
    current.loc[:39, "copy"] += np.tile([3, -3], 20)
    change = compare(reference.drop(columns="noise"), current.drop(columns="noise")).changes[0]
    assert change.has_drift
    assert set(change.columns) == {"copy", "weight"}
