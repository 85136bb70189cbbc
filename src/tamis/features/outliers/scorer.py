"""The outlier detector applied to table rows, with explanations in the source's units."""

import math
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.anomaly.component import Component, DetectorInput, RowScores
from tamis.anomaly.conditional import ConditionalComponent
from tamis.anomaly.detector import Detector, DetectorOptions
from tamis.anomaly.joint import JointComponent
from tamis.anomaly.marginal import MarginalComponent
from tamis.compute import Floats
from tamis.features.encoder import fit_encoder
from tamis.features.outliers.checks import fit_checks
from tamis.features.outliers.conditional import ConditionalExplainer
from tamis.features.outliers.findings import Explainer, Finding, Reason, TableCheck, TableRows
from tamis.features.outliers.group_column import GroupColumn
from tamis.features.outliers.joint import JointExplainer
from tamis.features.outliers.marginal import MarginalExplainer
from tamis.features.statistics import TableStatistics
from tamis.io.tables import take_rows

#: Each component's explainer. An earlier one is more specific, and so takes precedence.
_EXPLAINERS: dict[type[Component], Any] = {
    MarginalComponent: MarginalExplainer,
    ConditionalComponent: ConditionalExplainer,
    JointComponent: JointExplainer,
}
#: A finding that is at most this much less probable than a row's best can explain it instead.
_SCORE_TOLERANCE = 1.0
# It stands for the joint finding. A specific one replaces it if one row in ten is not as extreme.
_UNSPECIFIC_FINDING = Finding(0, 1 + _SCORE_TOLERANCE, (), "", "", 1.0)


class TableOutlierScorer:
    """Scores rows against the sample of `statistics`. It is immutable."""

    def __init__(
        self,
        statistics: TableStatistics,
        seed: int,
        metric: str = "euclidean",
        group_name: str | None = None,
        is_ordered: bool = False,
    ) -> None:
        self.encoder = fit_encoder(statistics)
        self.encoder.validate()
        self._layout = self.encoder.get_detector_layout()
        typed_sample, group_column = statistics.get_sample().rows.typed, None
        self._groups: GroupColumn | None = None
        if group_name is not None:
            self._groups = GroupColumn(group_name, typed_sample)
            self._layout, group_column = self._groups.add_to_layout(self._layout)
        sample = self._read_detector_input(typed_sample)
        options = DetectorOptions(metric, group_column, is_ordered)
        self.detector = Detector(sample, np.random.default_rng(seed), options)
        self.checks: list[TableCheck] = fit_checks(statistics, self.encoder.roles)
        total_weight = 1 + sum(check.weight for check in self.checks)
        self._detector_penalty = math.log10(total_weight)
        self._check_penalties = [math.log10(total_weight / check.weight) for check in self.checks]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def score(self, typed: pa.Table) -> Floats:
        """Return the score of each row: -log10 of the probability that a normal row reaches it."""
        return self.evaluate(typed).get_total_scores()

    def evaluate(self, typed: pa.Table) -> RowScores:
        """Return the rows' sentinels, and their scores apart from those."""
        unmasked = self._read_detector_input(typed)
        scores, sentinel_rows = self.detector.evaluate(unmasked)
        scores -= self._detector_penalty
        if self.checks:
            rows = TableRows(typed, self.detector.mask_sentinels(unmasked))
            for check, penalty in zip(self.checks, self._check_penalties, strict=True):
                np.maximum(scores, check.score(rows) - penalty, out=scores)
        return RowScores(scores, sentinel_rows)

    def has_sentinel(self, typed: pa.Table) -> NDArray[np.bool_]:
        """Return whether each row holds a sentinel, without scoring it."""
        has_sentinel = np.zeros(len(typed), bool)
        if (marginal := self.detector.marginal) and marginal.sentinels:
            values = self._read_detector_input(typed).values
            for offsets in marginal.find_sentinel_rows(values).values():
                has_sentinel[offsets] = True
        return has_sentinel

    def explain(self, typed: pa.Table, threshold: float, is_joint: bool = True) -> list[Reason]:
        """Explain each row by its faults that pass `threshold`, or else by its likeliest fault.

        Without `is_joint`, the slow search for repairs is skipped, and its reasons have no text.
        """
        if not len(typed):
            return []
        unmasked = self._read_detector_input(typed)
        rows = TableRows(typed, self.detector.mask_sentinels(unmasked))
        findings: list[list[Finding]] = [[] for _ in range(len(typed))]
        if marginal := self.detector.marginal:
            explainer = MarginalExplainer(marginal, self._layout)
            for finding in explainer.explain_sentinels(unmasked.values):
                findings[finding.row].append(finding)
        specific, general = self._get_explainers()
        ungrouped = TableRows(typed, self.detector.mask_grouped_cells(rows.detector_input))
        for explainer_, penalty in specific:
            is_grouped = isinstance(explainer_, ConditionalExplainer | TableCheck)
            for finding in explainer_.explain(rows if is_grouped else ungrouped):
                findings[finding.row].append(finding._replace(score=finding.score - penalty))
        # A row that is far from all others needs no further reason if one value explains that.
        unexplained = np.flatnonzero([all(f.score <= threshold for f in row) for row in findings])
        if not is_joint:
            for row in findings:
                row.append(_UNSPECIFIC_FINDING)
        elif len(unexplained):
            remaining = TableRows(
                take_rows(typed, unexplained), ungrouped.detector_input.take(unexplained)
            )
            for explainer_, penalty in general:
                for finding in explainer_.explain(remaining):
                    score = finding.score - penalty
                    findings[unexplained[finding.row]].append(finding._replace(score=score))
        return [Reason.combine(_select_findings(row, threshold)) for row in findings]

    def _get_explainers(self) -> tuple[list[tuple[Explainer, float]], ...]:
        """Return the explainers that name single cells and those that do not, with penalties."""
        specific: list[tuple[Explainer, float]] = []
        general: list[tuple[Explainer, float]] = []
        for component_type, explainer_type in _EXPLAINERS.items():
            for component in self.detector.components:
                if type(component) is component_type:
                    penalty = self._detector_penalty + self.detector.get_penalty(component)
                    group = general if component_type is JointComponent else specific
                    group.append((explainer_type(component, self._layout), penalty))
        return [*zip(self.checks, self._check_penalties, strict=True), *specific], general

    def _read_detector_input(self, typed: pa.Table) -> DetectorInput:
        rows = self.encoder.read_detector_input(typed)
        return self._groups.add_to_input(rows, typed) if self._groups else rows


def _select_likeliest(findings: list[Finding]) -> Finding:
    """Return the best finding or, if specific ones come close to it, the largest of those.

    The last finding is the joint component's, which any extreme value also raises.
    """
    best = max(findings, key=lambda finding: finding.score)
    min_score = max((f.score for f in findings[:-1]), default=-np.inf) - _SCORE_TOLERANCE
    if min_score < best.score - 2 * _SCORE_TOLERANCE:
        return best
    return max((f for f in findings[:-1] if f.score >= min_score), key=lambda f: f.degree)


def _select_findings(findings: list[Finding], threshold: float) -> list[Finding]:
    """Return a row's independent faults, the worst first. `findings` are in order of precedence."""
    significant = [finding for finding in findings if finding.score > threshold]
    if len(significant) <= 1 and findings:
        is_specific = significant and len(significant[0].columns) == 1
        if not is_specific:
            return [_select_likeliest(findings)]
    selected: list[Finding] = []
    repaired: set[str] = set()
    for finding in sorted(significant, key=lambda finding: bool(finding.context)):
        if repaired.isdisjoint({*finding.columns, *finding.context}):
            selected.append(finding)
            repaired.update(finding.columns)
    return sorted(selected, key=lambda finding: -finding.score)
