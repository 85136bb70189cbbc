"""What is normal for the rows of a stream: statistics, and the scorer that is fitted on them."""

import copy
import math
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, Ints, serial_blas
from tamis.errors import InputError
from tamis.features.outliers.checks import fit_checks
from tamis.features.outliers.findings import Finding, Reason, TableRows
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch
from tamis.io.embedding_columns import get_embedding_name
from tamis.serialization import State, StateReader, create_state

_RANGE_DEVIATIONS = 4.65  # The width of the middle 98% of a normal distribution.


class ExtremeValue(NamedTuple):
    """A cell's `score`, and its distance from its column's median in deviations."""

    score: float
    degree: float


class LabelScorer:
    """The checks of labels alone. Unlike `TableOutlierScorer`, it accepts constant columns."""

    def __init__(self, statistics: TableStatistics) -> None:
        self._checks = fit_checks(statistics, dict.fromkeys(statistics.columns, "label"))
        # The sensors have the weight 1, as the detector's components do in `TableOutlierScorer`.
        total_weight = 1 + sum(check.weight for check in self._checks)
        self._penalties = [math.log10(total_weight / check.weight) for check in self._checks]

    def score(self, typed: pa.Table) -> Floats:
        """Return -log10 of the probability that a normal row is as extreme as each row."""
        rows, scores = _create_label_rows(typed), np.zeros(len(typed))
        for check, penalty in zip(self._checks, self._penalties, strict=True):
            np.maximum(scores, check.score(rows) - penalty, out=scores)
        return scores

    def explain(self, typed: pa.Table, threshold: float) -> list[Reason]:
        """Explain each row by the first finding of each column that passes `threshold`."""
        rows = _create_label_rows(typed)
        findings: list[dict[tuple[str, ...], Finding]] = [{} for _ in range(len(typed))]
        for check, penalty in zip(self._checks, self._penalties, strict=True):
            for finding in check.explain(rows):
                if finding.score - penalty > threshold:
                    findings[finding.row].setdefault(finding.columns, finding)
        return [Reason.combine(list(by_column.values())) for by_column in findings]


class Baseline:
    """The `statistics` of the rows that were learned since the row `first_row`."""

    def __init__(
        self, statistics: TableStatistics, first_row: int, seed: int, is_label_only: bool
    ) -> None:
        self.statistics, self.first_row = statistics, first_row
        self._seed, self._is_label_only = seed, is_label_only
        self._scorer: TableOutlierScorer | LabelScorer | None = None
        self._numeric_names: list[str] = []

    def learn_rows(self, rows: RecordBatch, indices: Ints, should_fit: bool = True) -> None:
        """Add `rows`. Without `should_fit`, the scorer is refitted on its next use."""
        if len(rows):
            self.statistics.update(rows, indices)
            self._scorer = None
            if should_fit:
                self.get_scorer()

    def start_refit(self, rows: RecordBatch, indices: Ints) -> Future["Baseline"]:
        """Return the future of a copy that learns `rows` on another thread."""
        refitted = copy.copy(self)
        refitted.statistics = copy.deepcopy(self.statistics)

        def fit_copy() -> Baseline:
            refitted.learn_rows(rows, indices)
            return refitted

        executor = ThreadPoolExecutor(1, "tamis-refit")
        future = executor.submit(fit_copy)
        executor.shutdown(wait=False)
        return future

    def start_from(self, rows: RecordBatch, indices: Ints) -> bool:
        """Learn the first `rows`, and return whether they have a column to compare."""
        try:
            self.learn_rows(rows, indices)
        except InputError:
            return False
        return True

    def get_scorer(self) -> TableOutlierScorer | LabelScorer:
        """Return the scorer, which is fitted on first use."""
        if self._scorer is None and self._is_label_only:
            self._scorer = LabelScorer(self.statistics)
        elif self._scorer is None:
            with serial_blas():  # The result must not depend on the thread that fits it.
                self._scorer = TableOutlierScorer(self.statistics, self._seed, is_ordered=True)
            self._numeric_names = list(self._scorer.encoder.get_detector_layout().numeric_names)
        return self._scorer

    def find_extreme_values(
        self, typed: pa.Table, min_score: float
    ) -> list[dict[str, ExtremeValue]]:
        """Return the cells of each row that score above `min_score`, by column name."""
        found: list[dict[str, ExtremeValue]] = [{} for _ in range(len(typed))]
        scorer = self.get_scorer()
        if isinstance(scorer, LabelScorer) or (marginal := scorer.detector.marginal) is None:
            return found
        values = scorer.encoder.read_detector_input(typed).values
        rows, columns, scores = marginal.find_extreme_cells(values)
        low, median, high = marginal.quantiles[columns].T
        with np.errstate(all="ignore"):
            distances = np.abs(values[rows, columns] - median)
            degrees = np.where(high > low, distances / (high - low) * _RANGE_DEVIATIONS, distances)
        cells = rows.tolist(), columns.tolist(), scores.tolist(), np.nan_to_num(degrees).tolist()
        for row, column, score, degree in zip(*cells, strict=True):
            if score > min_score:
                found[row][self._numeric_names[column]] = ExtremeValue(score, degree)
        return found

    def get_usual_range(self, name: str | None) -> tuple[float, float]:
        """Return the range of the middle 98% of a numeric column, and NaN for any other."""
        scorer = self.get_scorer()
        if isinstance(scorer, LabelScorer) or name not in self._numeric_names:
            return math.nan, math.nan
        assert scorer.detector.marginal is not None
        low, _, high = scorer.detector.marginal.quantiles[self._numeric_names.index(name)].tolist()
        return low, high

    def find_faults(
        self, reason: Reason, extremes: dict[str, ExtremeValue], threshold: float
    ) -> dict[str, float]:
        """Return the degree of each column that alone makes a row an outlier, the worst first."""
        ordered = sorted(extremes.items(), key=lambda item: -item[1].score)
        faults = {name: value.degree for name, value in ordered if value.score > threshold}
        for tag in reason.extremes:
            name = find_tagged_column(tag, [*self.statistics.columns, *self._numeric_names])
            # Which column repairs a joint outlier varies between the rows of one incident.
            if name in extremes and not reason.is_relative:
                faults.setdefault(name, extremes[name].degree)
            elif name is not None and (name not in self._numeric_names or _is_gap(name, reason)):
                faults.setdefault(name, 1.0)
        return faults

    def get_fault_kind(self, name: str | None, reason: Reason) -> str:
        """Return the kind of an alert for the column `name`, or for a whole row if that is None."""
        if name is None:
            return "row"
        if _is_gap(name, reason):
            return "empty"
        if name in self._numeric_names:
            return "value"
        if get_embedding_name(name) in self.statistics.columns:
            return "row"
        return "label" if self.statistics.columns[name].kind == "label" else "row"

    def to_state(self) -> State:
        """Return the state."""
        statistics = self.statistics.to_state()
        return create_state("baseline", 1, statistics=statistics, first_row=self.first_row)

    @classmethod
    def from_state(cls, reader: StateReader, seed: int, is_label_only: bool) -> Self:
        """Validate and restore the state."""
        reader.check_type("baseline")
        statistics = TableStatistics.from_state(reader.get_child("statistics"))
        return cls(statistics, reader.get_int("first_row"), seed, is_label_only)


def find_tagged_column(tag: str, names: Iterable[str]) -> str | None:
    """Return the longest of `names` that is the first words of `tag`."""
    return max((name for name in names if tag.startswith(f"{name} ")), key=len, default=None)


def _is_gap(name: str, reason: Reason) -> bool:
    return f"{name} missing" in reason.extremes


def _create_label_rows(typed: pa.Table) -> TableRows:
    return TableRows(typed, DetectorInput.create(len(typed), np.empty((len(typed), 0))))
