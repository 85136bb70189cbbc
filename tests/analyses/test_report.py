"""The report's findings, and its function."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association, crosstab

import tamis
from tamis.analyses.report import analysis
from tamis.analyses.report.profiles import compute_cramers_v
from tamis.cli import main
from tamis.engine.aggregators.duplicates import RepeatCounter

pytestmark = pytest.mark.usefixtures("in_temporary_directory")

EXPECTED_ROWS = {
    ("duplicate_rows", None): range(590, 600),
    ("duplicate_content", None): range(585, 590),
    ("mixed_formats", "rate"): range(100, 200),
    ("mixed_formats", "size"): range(200, 350),
    ("sentinel", "height"): range(20, 32),
    ("unparsed_cells", "weight"): range(40, 42),
    ("missing_values", "weight"): range(42, 45),
    ("missing_values", "city"): range(50, 57),
    ("label_variants", "city"): range(400, 480),
    ("misspelled_labels", "city"): range(60, 61),
    ("placeholders", "city"): range(70, 74),
    ("constant_column", "site"): range(600),
    ("empty_column", "blank"): range(600),
}


def create_clean_table(row_count=600):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "height": rng.normal(170, 9, row_count).round(2),
            "weight": rng.normal(70, 9, row_count).round(2),
            "rate": rng.random(row_count).round(3),
            "size": rng.choice(["12 oz", "16 oz"], row_count),
            "city": rng.choice(["Amsterdam", "Barcelona", "Copenhagen"], row_count),
        }
    )


@pytest.fixture
def dirty_path():
    frame = create_clean_table().astype(str).assign(site="north", blank="")
    for (kind, name), value in {
        ("mixed_formats", "rate"): "45%",
        ("mixed_formats", "size"): "12 ounce",
        ("sentinel", "height"): "-999",
        ("unparsed_cells", "weight"): "7o.5",
        ("missing_values", "weight"): "",
        ("missing_values", "city"): "",
        ("label_variants", "city"): "AMSTERDAM",
        ("misspelled_labels", "city"): "Copenhagne",
        ("placeholders", "city"): "?",
    }.items():
        frame.loc[EXPECTED_ROWS[kind, name], name] = value
    frame.iloc[590:] = frame.iloc[500:510].to_numpy()
    frame.iloc[585:590, 1:] = frame.iloc[520:525, 1:].to_numpy()
    frame.to_csv("t.csv", index=False)
    return "t.csv"


def get_counts(report):
    return {(finding.kind, finding.column): finding.count for finding in report.findings}


def test_planted_problems_are_counted_exactly(dirty_path):
    report = tamis.report(dirty_path)
    assert get_counts(report) == {key: len(rows) for key, rows in EXPECTED_ROWS.items()}
    table = report.to_pandas()
    assert table["is_exact"].all()
    assert table["severity"].map({"high": 0, "medium": 1, "low": 2}).is_monotonic_increasing
    for finding in report.findings:
        indices, expected = finding.example_indices, EXPECTED_ROWS[finding.kind, finding.column]
        if finding.kind.startswith("duplicate"):
            assert indices[1] in expected
            assert indices[1] - indices[0] in (90, 65)
        elif len(expected) < 600:
            assert indices == list(expected[:4])


def test_a_state_and_dask_give_the_same_findings(dirty_path):
    distributed = pytest.importorskip("distributed")
    expected = tamis.report(dirty_path, state="t.state").findings
    assert len(expected) == len(EXPECTED_ROWS)
    assert get_counts(tamis.report("t.state")) == {(f.kind, f.column): f.count for f in expected}
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.Client(processes=False, n_workers=1, **options) as client:
        assert tamis.report(dirty_path, client=client).findings == expected


def test_one_pass_marks_estimates(dirty_path, monkeypatch):
    monkeypatch.setattr(analysis, "SAMPLE_ROWS", 300)
    findings = {(f.kind, f.column): f for f in tamis.report(dirty_path, state="s").findings}
    assert not findings["mixed_formats", "rate"].is_exact
    for key, finding in findings.items():
        assert not finding.is_exact or finding.count == len(EXPECTED_ROWS[key])
    assert findings["duplicate_rows", None].is_exact


def test_a_state_without_duplicate_counts_merges_with_a_new_one(dirty_path):
    tamis.report(dirty_path, state="old")
    Path("u.csv").write_text("\n".join(Path(dirty_path).read_text().splitlines()[::2]) + "\n")
    tamis.report("u.csv", state="new")
    del (old := tamis.load("old")).aggregators["duplicates"]
    assert get_counts(tamis.report(tamis.load("new").merge(old)))["duplicate_rows", None] == 310


def test_the_reader_counts_beyond_the_sample(dirty_path, monkeypatch):
    monkeypatch.setattr(analysis, "SAMPLE_ROWS", 300)
    Path(dirty_path).write_text(Path(dirty_path).read_text() + "600,170.5,70.5\n")
    findings = {finding.kind: finding for finding in tamis.report(dirty_path).findings}
    assert findings["malformed_rows"].count == 1
    assert findings["unparsed_cells"].example_indices == [40, 41]
    assert all(finding.is_exact for finding in findings.values())


def test_an_array_has_findings():
    rows = np.random.default_rng(0).normal(size=(99, 3))
    rows[5], rows[9, 1] = rows[4], np.nan
    examples = {finding.kind: finding.example_indices for finding in tamis.report(rows).findings}
    assert examples == {"duplicate_rows": [4, 5], "missing_values": [9]}


def test_a_clean_table_has_no_findings():
    report = tamis.report(create_clean_table())
    assert repr(report) == "No findings in 600 rows."
    assert report.to_pandas().empty
    assert not tamis.report(create_clean_table()[["id", "size", "city"]]).findings


def test_the_page_is_written_saved_and_sandboxed(dirty_path, capsys):
    report = tamis.report(dirty_path, "a.html")
    report.save("b.html")
    assert main(["report", dirty_path, "-o", "c.html"]) == 0
    assert "Duplicate rows, 10 rows (2%)" in capsys.readouterr().err
    (page,) = {Path(f"{name}.html").read_text("utf-8") for name in "abc"}
    assert page.count('<svg class="distribution"') == 7
    assert 'sandbox="allow-scripts"' in (frame := report._repr_html_())
    assert html.unescape(frame.split('srcdoc="')[1].split('"')[0]) == page
    with pytest.raises(tamis.InputError, match="suffix"):
        tamis.report(dirty_path, "a.txt")


@pytest.mark.parametrize("capacity", [100_000, 2000])
def test_repeats_are_counted_exactly_or_estimated(capacity):
    rng = np.random.default_rng(0)
    hashes = rng.choice(rng.integers(2**64, size=60_000, dtype=np.uint64), 80_000)
    hashes[::10] = hashes[0]
    counters = RepeatCounter(capacity), RepeatCounter(capacity)
    for index, block in enumerate(np.split(hashes, 16)):
        counters[index // 8].update(block)
    counters[0].merge(counters[1])
    expected, is_exact = len(hashes) - len(set(hashes.tolist())), capacity > len(hashes)
    assert counters[0].is_exact == is_exact
    assert counters[0].count == pytest.approx(expected, rel=0 if is_exact else 0.08)
    assert len(counters[0].to_state()["distinct"]) <= capacity


def test_cramers_v_agrees_with_scipy_on_many_rows():
    first, noise = np.random.default_rng(0).integers(4, size=(2, 20_000))
    second = (first + noise) // 3
    expected = association(crosstab(first, second).count)
    assert compute_cramers_v(first, second) == pytest.approx(expected, abs=0.002)
    assert compute_cramers_v(first, noise) < 0.02
