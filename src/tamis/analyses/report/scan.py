"""The report's second pass: outlier scores, the rows of each rule, and the first and last rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tamis.analyses.report.findings import KINDS, Finding, Rule, sort_findings
from tamis.compute import Floats, Ints
from tamis.engine.scan import ScanAggregator
from tamis.features.retention import IndexedRows, TopKRows
from tamis.io.batch import RecordBatch

EXAMPLE_COUNT = 4  # Two pairs of duplicates.
PREVIEW_ROWS = 5


class RuleMatches(NamedTuple):
    """The `row_count` of a rule's rows in a block, and the `offsets` and `keys` of its examples."""

    row_count: int
    offsets: Ints
    keys: Floats


class RuleCounter(ScanAggregator[list[RuleMatches]]):
    """Counts the rows of each rule, and keeps a few of them and the rows at both ends."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules, self._row_count = rules, 0
        self._counts = np.zeros(len(rules), np.int64)
        self._examples = [TopKRows(EXAMPLE_COUNT) for _ in rules]
        self._first, self._last = TopKRows(PREVIEW_ROWS), TopKRows(PREVIEW_ROWS)

    def evaluate(self, rows: RecordBatch, indices: Ints) -> list[RuleMatches]:
        matches = []
        for rule in self._rules:
            found = rule.find_rows(rows) if rule.find_rows else np.zeros(0, bool)
            if found.dtype == bool:
                offsets = np.flatnonzero(found)
                first = offsets[:EXAMPLE_COUNT]
                matches.append(RuleMatches(len(offsets), first, np.zeros(len(first))))
            else:
                offsets = np.flatnonzero(found > -np.inf)
                matches.append(RuleMatches(len(offsets), offsets, found[offsets]))
        return matches

    def update(self, rows: RecordBatch, indices: Ints, evaluation: list[RuleMatches]) -> None:
        self._row_count += len(rows)
        for index, (count, offsets, keys) in enumerate(evaluation):
            self._counts[index] += count
            self._examples[index].offer_subset(rows, indices, offsets, keys)
        self._first.offer(rows, indices, -indices.astype(float))
        self._last.offer(rows, indices, indices.astype(float))

    def merge(self, other: Self) -> None:
        self._row_count += other._row_count
        self._counts += other._counts
        for mine, theirs in zip(self._get_retained(), other._get_retained(), strict=True):
            mine.merge(theirs, 0)

    def build_findings(self, row_count: int) -> list[Finding]:
        """Return the findings, with estimated counts if fewer than `row_count` rows were seen."""
        findings = []
        for rule, seen, retained in zip(self._rules, self._counts, self._examples, strict=True):
            count, is_exact = rule.count, rule.is_exact
            if count is None:
                count = round(int(seen) * row_count / self._row_count)
                is_exact = self._row_count == row_count
            if not count:
                continue
            examples = retained.get_rows() if len(retained) else None
            examples = examples and examples.take(np.argsort(-examples.keys, kind="stable"))
            severity = rule.severity or KINDS[rule.kind][1]
            findings.append(
                Finding(
                    rule.kind, severity, rule.column, count, is_exact, rule.description, examples
                )
            )
        return sort_findings(findings)

    def get_preview(self) -> IndexedRows:
        """Return the first and the last rows that were seen."""
        rows = IndexedRows.concat([self._first.get_rows(), self._last.get_rows()])
        return rows.take(np.unique(rows.indices, return_index=True)[1])

    def _get_retained(self) -> list[TopKRows]:
        return [*self._examples, self._first, self._last]


class ReportScan(ScanAggregator[tuple[Any, list[RuleMatches]]]):
    """Feeds the aggregator of the `outliers` and the `counter` in one pass."""

    def __init__(self, outliers: ScanAggregator[Any], counter: RuleCounter) -> None:
        self.outliers, self.counter = outliers, counter

    def evaluate(self, rows: RecordBatch, indices: Ints) -> tuple[Any, list[RuleMatches]]:
        return self.outliers.evaluate(rows, indices), self.counter.evaluate(rows, indices)

    def update(
        self, rows: RecordBatch, indices: Ints, evaluation: tuple[Any, list[RuleMatches]]
    ) -> None:
        self.outliers.update(rows, indices, evaluation[0])
        self.counter.update(rows, indices, evaluation[1])

    def merge(self, other: Self) -> None:
        self.outliers.merge(other.outliers)
        self.counter.merge(other.counter)
