"""Reasons for values that are wrong for their group."""

from collections.abc import Iterator

import numpy as np

from tamis.anomaly.conditional import ConditionalComponent, ConditionalModel
from tamis.features.columns.base import DetectorLayout
from tamis.features.outliers.findings import Explainer, Finding, TableRows
from tamis.formatting import truncate_text
from tamis.io.values import format_quantities


class ConditionalExplainer(Explainer):
    """Gives each value beside the range that holds the middle 90% of its group."""

    def __init__(self, component: ConditionalComponent, layout: DetectorLayout) -> None:
        self._component, self._layout = component, layout

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        """Yield the findings of a row in order of precedence.

        A wrong number also makes the numbers that it predicts look wrong. The column that takes
        part in the most failed tests comes first, because its repair makes them all pass.
        """
        values = rows.detector_input.values
        all_cells = list(self._component.find_unusual_cells(rows.detector_input))
        evidence = np.zeros(values.shape)
        for cells in all_cells:
            target, predictor, is_label, _ = cells.model.relation
            for column in [target] if is_label else [target, predictor]:
                evidence[cells.rows, column] += cells.scores.clip(0)
        ranked = []
        for model, *arrays in all_cells:
            target, _, is_label, _ = model.relation
            for row, group, residual, score in zip(*(a.tolist() for a in arrays), strict=True):
                if score > 0:
                    finding = self._create_finding(
                        model, row, group, float(values[row, target]), residual, score
                    )
                    ranked.append(((-evidence[row, target], not is_label, -score), finding))
        return (finding for _, finding in sorted(ranked))

    def _create_finding(
        self,
        model: ConditionalModel,
        row: int,
        group: int,
        value: float,
        residual: float,
        score: float,
    ) -> Finding:
        target = model.relation.target
        name, (low, high) = (
            self._layout.numeric_names[target],
            model.residuals.usual_ranges[:, group],
        )
        value_text, *range_texts = format_quantities(self._layout.is_date[target], value, low, high)
        predictor_name, condition = self._describe_group(model, group)
        text = f"{name} {value_text} (rows with {condition} usually have {_join_ends(range_texts)})"
        tag = f"{name} {'high' if value > high else 'low'} for {predictor_name}"
        return Finding(row, score, (name,), text, tag, max(1, abs(residual)), (predictor_name,))

    def _describe_group(self, model: ConditionalModel, group: int) -> tuple[str, str]:
        """Return the name of the predictor, and the condition that the rows of `group` meet."""
        predictor = model.relation.predictor
        if model.bins is not None:
            name = self._layout.numeric_names[predictor]
            # With the adjacent bins' ends, the texts have enough digits to tell the bins apart.
            lows, highs = model.bins
            ends = lows[group - 1], highs[group - 1], *highs[: group - 1][-1:], *lows[group:][:1]
            texts = format_quantities(self._layout.is_date[predictor], *ends)
            return name, f"{name} {_join_ends(texts[:2])}"
        name, labels = self._layout.label_names[predictor], self._layout.labels[predictor]
        if group < len(labels):
            return name, f'{name} "{truncate_text(labels[group])}"'
        return name, f"{name} missing" if group == len(labels) else f"an infrequent {name}"


def _join_ends(texts: list[str]) -> str:
    return " to ".join(dict.fromkeys(texts))
