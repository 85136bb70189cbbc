"""The checks of labels and cells: what they find, their false alarms, and their reasons."""

import pickle
import re
import string
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tamis
from benchmarks.data import data_path
from tamis.anomaly.component import DetectorInput
from tamis.anomaly.detector import compute_threshold
from tamis.features.outliers.checks import fit_checks
from tamis.features.outliers.findings import TableRows
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.features.roles import infer_roles
from tamis.formatting import format_percent


def create_orders(row_count=2000, seed=0):
    rng = np.random.default_rng(seed)
    towns = rng.integers(0, 40, row_count)
    return {
        "order": [f"AB-{index:06}" for index in range(row_count)],
        "city": [f"Town {town}" for town in towns],
        "county": [f"County {town // 4}" for town in towns],
        "state": [("Ohio", "Texas")[town // 20] for town in towns],
        "status": rng.choice(["shipped", "pending", "returned"], row_count).tolist(),
        "version": ["v1.2"] * row_count,
        "note": [f"please call {word} before noon today" for word in create_codes(rng, row_count)],
        "amount": rng.normal(100, 10, row_count).round(2).tolist(),
    }


def create_codes(rng, count, length=6, alphabet=string.ascii_lowercase):
    return np.array(list(alphabet))[rng.integers(len(alphabet), size=(count, length))].view(
        f"U{length}"
    )[:, 0]


def draw_zipf(rng, labels, count, exponent):
    weights = np.arange(1.0, len(labels) + 1) ** -exponent
    return rng.choice(labels, count, p=weights / weights.sum())


def create_rows(table):
    return TableRows(table, DetectorInput.create(len(table)))


def find_reasons(statistics, table):
    """Return the reason of each row of `table` that passes the default threshold."""
    scorer, threshold = TableOutlierScorer(statistics, 0), compute_threshold(None, len(table))
    rows = np.flatnonzero(scorer.score(table) > threshold)
    reasons = scorer.explain(table.take(rows), threshold)
    return {row: reason.text for row, reason in zip(rows.tolist(), reasons, strict=True)}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("county", "Cxunty 3", 'county "Cxunty 3" (rows with this city have "County 3")'),
        ("county", "County 4", 'county "County 4" (rows with this city have "County 3")'),
        ("state", "Texas", 'state "Texas" (rows with this '),
        ("city", "Town 39", 'city "Town 39" (rows with this city have '),
        ("status", "shpiped", 'status "shpiped" (close to "shipped", which '),
        ("status", "PENDING", 'status "PENDING" (close to "pending", which '),
        ("status", "lost", 'status "lost" (0.05% of rows)'),
        ("order", "AB000007", 'order "AB000007" (100% of rows have the format of "AB-000000")'),
        ("order", "AB-0007", 'order "AB-0007" (100% of rows have the format of '),
        ("version", "latest", 'version "latest" ('),
        ("note", "12345", 'note "12345" (100% of rows have the format of "please call '),
        ("amount", None, "amount missing (1,999 of 2,000 rows have a value)"),
        ("amount", np.nan, "amount missing (1,999 of 2,000 rows have a value)"),
        ("status", None, "status missing (1,999 of 2,000 rows have a value)"),
    ],
)
def test_error_is_found_and_explained(compute_statistics, name, value, expected):
    columns = create_orders()
    row = columns["county"].index("County 3")
    columns[name][row] = value
    table = pa.table(columns)
    reasons = find_reasons(compute_statistics(table), table)
    assert reasons[row].startswith(expected)
    assert ";" not in reasons[row]
    assert len(reasons) <= 2


def test_repeated_errors_do_not_mask_each_other(compute_statistics):
    columns = create_orders(20_000)
    for row in range(200):
        columns["status"][row] = columns["status"][row][1:]
        columns["order"][200 + row] = columns["order"][200 + row].lower()
        columns["amount"][400 + row] = None
    table = pa.table(columns)
    reasons = find_reasons(compute_statistics(table), table)
    assert reasons.keys() >= set(range(600))
    assert len(reasons) <= 603


@pytest.mark.parametrize("config", [{"ignore": ("order", "county")}, {"columns": ("amount",)}])
def test_excluded_columns_are_not_checked(compute_statistics, config):
    columns = create_orders()
    columns["order"][0], columns["order"][1], columns["county"][2] = "?", None, "Cxunty 3"
    table = pa.table(columns)
    assert find_reasons(compute_statistics(table, **config), table).keys().isdisjoint({0, 1, 2})


@pytest.mark.parametrize(
    ("frequent", "rare"),
    [
        (["County 3", "County 5"], "County 4"),
        (["Type A", "Other"], "Type B"),
        (["AB", "O"], "AB-"),
        (["employed", "retired"], "unemployed"),
        (["modelaa", "modelab", "modelac"], "modelad"),
    ],
)
def test_similar_label_is_not_a_typo(compute_statistics, frequent, rare):
    table = pa.table({"kind": frequent * 2000 + [rare] * 15})
    assert not find_reasons(compute_statistics(table), table)


def test_ambiguous_group_is_not_a_violation(compute_statistics):
    columns = create_orders()
    for row in [row for row, city in enumerate(columns["city"]) if city == "Town 0"][:8]:
        columns["county"][row], columns["state"][row] = "County 9", "Texas"
    table = pa.table(columns).drop_columns("amount")
    assert not find_reasons(compute_statistics(table), table)


def test_new_label_is_an_outlier_only_without_a_long_tail(compute_statistics):
    rng = np.random.default_rng(0)
    tags = draw_zipf(rng, create_codes(rng, 5000), 2000, 1.2)
    statistics = compute_statistics(pa.table({"color": ["red", "green"] * 1000, "tag": tags}))
    rows = pa.table({"color": ["pink", "red"], "tag": [tags[0], "unseen"]})
    assert find_reasons(statistics, rows) == {0: 'color "pink" (new)'}


CLEAN_COLUMNS = {
    "numbered": lambda rng, n: [[f"L{i}" for i in rng.zipf(a, n)] for a in (1.3, 2, 3, 4)],
    "zipf codes": lambda rng, n: [
        draw_zipf(rng, create_codes(rng, 2000, length), n, exponent)
        for length, exponent in [(2, 1), (3, 1.5), (4, 2), (6, 3)]
    ],
    "prefixed codes": lambda rng, n: [
        draw_zipf(rng, np.char.add(prefix, create_codes(rng, 2000, 3)), n, 1.5)
        for prefix in ("product", "Product ")
    ],
    "small alphabet": lambda rng, n: [draw_zipf(rng, create_codes(rng, 3000, 8, "ACGT"), n, 1.2)],
    "random codes": lambda rng, n: [
        create_codes(rng, n, length, alphabet)
        for length in (2, 3, 5, 8, 12)
        for alphabet in (string.hexdigits[:16], string.ascii_letters + string.digits)
    ],
    "independent": lambda rng, n: [
        draw_zipf(rng, create_codes(rng, count), n, exponent)
        for count in (2, 3, 10, 300)
        for exponent in (0, 2, 6)
    ],
    "sparse flags": lambda rng, n: [rng.random(n) < 2 / n for _ in range(150)],
}


@pytest.mark.parametrize("name", CLEAN_COLUMNS)
@pytest.mark.parametrize("row_count", [200, 3000, 30_000])
def test_clean_labels_respect_the_false_alarm_rate(compute_statistics, name, row_count):
    columns = CLEAN_COLUMNS[name](np.random.default_rng(0), 2 * row_count)
    table = pa.table({f"column_{index}": column for index, column in enumerate(columns)})
    statistics = compute_statistics(table[:row_count])
    checks = fit_checks(statistics, infer_roles(statistics))
    for rows in create_rows(table[:row_count]), create_rows(table[row_count:]):
        scores = np.max([check.score(rows) + np.log10(check.weight) for check in checks], axis=0)
        for rate in None, 1e-2, 1e-3:
            alarm_count = np.count_nonzero(scores > compute_threshold(rate, row_count))
            assert alarm_count <= max(5, 2 * (rate or 0) * row_count)


def corrupt_randomly(columns, rng):
    for name in [name for name in columns if name != "amount"]:
        for row in rng.choice(len(columns[name]), 8, replace=False):
            value, other = columns[name][row], columns[name][rng.integers(len(columns[name]))]
            options = [None, other, f"x{value[1:]}", value.upper(), "??"]
            columns[name][row] = options[rng.integers(len(options))]
    return pa.table(columns)


def assert_true_reason(text, record, table, sample):
    """Recompute the figures in `text`, which is a finding for the row `record`."""
    name, value, detail = re.fullmatch(r'(\w+) (".*?"|\S+) \((.*)\)', text).groups()
    assert value == "missing" if record[name] is None else record[name].startswith(value[1:-2])
    if match := re.search(r"of ([\d,]+) sampled rows", detail):
        assert match[1] == f"{len(sample):,}"
        table = sample
    column = table[name]
    if match := re.fullmatch(r'close to "(.*)", which ([\d,]+) .*rows have', detail):
        assert match[2] == f"{(column == match[1]).sum():,}"
    elif match := re.fullmatch(r"([\d,]+) of ([\d,]+) rows have a value", detail):
        assert match.groups() == (f"{column.notna().sum():,}", f"{len(table):,}")
    elif match := re.fullmatch(r'(\S+) of .*rows have the format of "(.*)"', detail):
        shapes = column.str.replace("[a-z]", "a", regex=True).str.replace(r"\d", "9", regex=True)
        shapes = shapes.str.replace("[A-Z]", "A", regex=True)
        tokens = shapes.str.replace("9+", "9", regex=True).str.replace("a[a ]*a", "a", regex=True)
        example = column.str.startswith(match[2].rstrip("…"), na=False).idxmax()
        counts = (shapes == shapes[example]).sum(), (tokens == tokens[example]).sum()
        assert match[1] in [format_percent(count / len(table)) for count in counts]
    elif match := re.fullmatch(r"rows with this (\w+) have (.*)", detail):
        group = sample[sample[match[1]] == record[match[1]]]
        for dependent, expected in re.findall(r'(\w*) ?"(.*?)"', match[2].replace(" and ", " ")):
            assert (group[dependent or name].dropna() == expected).mean() >= 0.8
    else:
        share = format_percent((column == record[name]).mean())
        assert re.fullmatch(rf"{share} of .*rows", detail)


@pytest.mark.parametrize("seed", range(6))
def test_every_figure_in_a_reason_can_be_recomputed(compute_statistics, seed):
    rng = np.random.default_rng(seed)
    columns = create_orders(row_count := (1500, 20_000)[seed % 2], seed)
    columns["tag"] = [
        f"{code}item" for code in draw_zipf(rng, create_codes(rng, 30_000), row_count, 1)
    ]
    table = corrupt_randomly(columns, rng)
    statistics, frame = compute_statistics(table), table.to_pandas()
    sample, tags = statistics.get_sample().rows.typed.to_pandas(), Counter()
    for check in fit_checks(statistics, infer_roles(statistics)):
        scores = check.score(create_rows(table))
        top = np.argsort(-scores, kind="stable")[:25]
        best_scores = np.zeros(len(top))
        for finding in check.explain(create_rows(table.take(top))):
            [record] = table.slice(top[finding.row], 1).to_pylist()
            assert_true_reason(finding.text, record, frame, sample)
            best_scores[finding.row] = max(best_scores[finding.row], finding.score)
            tags[finding.tag.split()[1]] += 1
        np.testing.assert_allclose(best_scores, scores[top])
    assert tags.keys() >= {"inconsistent", "misspelled", "format", "missing"}


def test_checks_are_picklable_and_score_rows_independently(compute_statistics):
    rng = np.random.default_rng(0)
    statistics = compute_statistics(corrupt_randomly(create_orders(), rng))
    table = corrupt_randomly(create_orders(60, seed=1), rng)
    checks = fit_checks(statistics, infer_roles(statistics))
    assert len(checks) == 4
    for check in checks:
        scores, restored = check.score(create_rows(table)), pickle.loads(pickle.dumps(check))
        single = [restored.score(create_rows(table.slice(row, 1)))[0] for row in range(len(table))]
        assert scores.tolist() == single
        chunked = pa.concat_tables([table[:0], table[:7], table[7:]])
        assert check.score(create_rows(chunked)).tolist() == single
        assert not len(check.score(create_rows(table[:0])))


@pytest.mark.parametrize(
    "values", [[1.5, None], [None, None], [[1], [2]], [b"\xff", b""], ["", "é"]]
)
def test_unexpected_or_absent_columns_are_accepted(compute_statistics, values):
    columns = create_orders()
    columns["zip"] = [int(city.split()[1]) for city in columns["city"]]
    statistics = compute_statistics(pa.table(columns))
    for check in fit_checks(statistics, infer_roles(statistics)):
        for names in columns, ["city"]:
            rows = create_rows(pa.table(dict.fromkeys(names, values)))
            assert np.isfinite(check.score(rows)).all()
            assert all(finding.text for finding in check.explain(rows))


def test_hospital_errors_are_found(tmp_path):
    flags, cells = {}, {}
    for name in "dirty", "clean":
        path = data_path(f"dirty/hospital_{name}.csv")
        tamis.outliers(path, scores=tmp_path / f"{name}.parquet")
        flags[name] = pd.read_parquet(tmp_path / f"{name}.parquet").tamis_odd.to_numpy()
        cells[name] = pd.read_csv(path, dtype=str, keep_default_na=False).to_numpy()
    is_dirty = (cells["dirty"] != cells["clean"]).any(axis=1)
    assert is_dirty[flags["dirty"]].mean() >= 0.9
    assert flags["dirty"][is_dirty].mean() >= 0.8
    assert flags["clean"].sum() <= 25
