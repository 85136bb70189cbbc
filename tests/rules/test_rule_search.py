"""The histogram search and the rounding of thresholds, against exhaustive enumeration."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from tamis.rules.binning import bin_rows, find_decisive_columns
from tamis.rules.columns import BIN_COUNT, MISSING_BIN
from tamis.rules.induction import induce_rules
from tamis.rules.search import MIN_GAIN, search_rule
from tamis.rules.thresholds import find_round_date, find_round_number, format_date


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_f1(is_match, is_member, weights):
    return 2 * weights[is_match & is_member].sum() / (weights @ is_match + weights @ is_member)


@pytest.mark.parametrize("seed", range(10))
def test_search_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    bins = rng.integers(0, [BIN_COUNT, 9, 4], (400, 3)).astype(np.uint8)
    is_member = rng.normal(bins / bins.std(axis=0) @ rng.normal(size=3), 0.3)
    is_member, weights = is_member > np.quantile(is_member, 0.7), rng.uniform(1, 3, 400)
    totals = np.array([np.bincount(column, weights, BIN_COUNT) for column in bins.T])
    is_ordered = np.array([True, True, False])
    columns, accepted, scores = search_rule(bins, is_ordered, weights, is_member, totals)

    candidates = [bins[:, 0] == MISSING_BIN]
    for column in bins.T[:2]:
        for edge in range(BIN_COUNT):
            candidates += [column < edge, (column >= edge) & (column != MISSING_BIN)]
    for size in range(1, 5):
        candidates += [np.isin(bins[:, 2], labels) for labels in combinations(range(4), size)]
    expected = max(compute_f1(each, is_member, weights) for each in candidates)
    assert scores[1] == pytest.approx(expected, abs=MIN_GAIN if columns[1, 0] == 2 else 1e-12)
    for length in np.flatnonzero(columns[:, 0] >= 0):
        masks = [accepted[length, i][bins[:, columns[length, i]]] for i in range(length)]
        assert scores[length] == pytest.approx(compute_f1(np.all(masks, 0), is_member, weights))
        assert scores[length] >= scores[length - 1] - MIN_GAIN


@pytest.mark.parametrize("seed", range(10))
def test_rounded_threshold_is_near_the_exhaustive_optimum(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(3, 1, 2000)
    labels = (rng.normal(values, 2) > rng.uniform(10, 60)).astype(int)
    rule = induce_rules(bin_rows(pa.table({"x": values}), labels, 2), labels)[1]
    expected = max(compute_f1(values >= x, labels == 1, np.ones(2000)) for x in values)
    assert 2 / (1 / rule.precision + 1 / rule.recall) >= expected - MIN_GAIN
    assert len(rule.text.removeprefix("x >= ")) <= 4


def test_round_number_matches_enumeration(rng):
    for low, width in rng.integers([-3000, 1], [3000, 400], (300, 2)).tolist():
        found = round(find_round_number(low / 100, (low + width) / 100) * 100)
        candidates = range(low + 1, low + width + 1)
        steps = (1000, 500, 100, 50, 10, 5, 1)
        step = next(step for step in steps if any(c % step == 0 for c in candidates))
        assert found in candidates
        assert found % step == 0


@pytest.mark.parametrize(("low", "high"), [(1e308, 1.7e308), (0, 5e-324), (1, 1 + 2**-52)])
def test_round_number_stays_in_an_extreme_interval(low, high):
    assert low < find_round_number(low, high) <= high


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("2023-11-05", "2024-02-09", "2024-01-01"),
        ("2024-02-01", "2024-03-09", "2024-03-01"),
        ("1969-02-03", "1969-02-04", "1969-02-04"),
        ("2024-02-03T10:10", "2024-02-03T11:20", "2024-02-03T11:00"),
    ],
)
def test_round_date_starts_the_longest_unit(low, high, expected):
    bounds = np.array([low, high], "M8[us]").astype(float)
    assert format_date(find_round_date(*bounds), is_utc=False) == expected


def test_memorized_labels_are_not_decisive(rng):
    labels = np.arange(20) % 2
    table = pa.table({"noise": rng.normal(size=20), "signal": labels + rng.random(20) / 2})
    assert find_decisive_columns(bin_rows(table, labels, 2)) == ["signal"]
