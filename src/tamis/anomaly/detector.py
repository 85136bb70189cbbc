"""The default outlier detector, which is fitted on a uniform sample of the rows.

Each component tests for one kind of outlier, and gives a row the probability that a normal row is
as extreme. The components share the false-alarm rate by their weights (weighted Bonferroni), so a
row's score is -log10 of the least probability over its weight, and a normal row exceeds the score
-log10(rate) at that rate or less.
"""

import math
from typing import NamedTuple

import numpy as np

from tamis.anomaly.alarms import check_rate
from tamis.anomaly.component import Component, DetectorInput, RowScores
from tamis.anomaly.conditional import ConditionalComponent
from tamis.anomaly.joint import JointComponent
from tamis.anomaly.marginal import MarginalComponent
from tamis.anomaly.numeric_model import NumericModel
from tamis.anomaly.weights import weight_primary_scores, weight_secondary_scores
from tamis.compute import Floats, map_chunks
from tamis.sketches.bounded_reservoir import MAX_SAMPLE_ROWS

#: So many that the outliers hardly depend on the seed.
SAMPLE_ROWS = MAX_SAMPLE_ROWS
_MAX_DEFAULT_RATE = 1e-3
_CHUNK_VALUES = 1 << 19  # 4 MB of float64, which the L3 cache holds between components.


class DetectorOptions(NamedTuple):
    """`metric` is that between vectors. `group_column` indexes the codes that `per` names.

    With `is_ordered`, the scored rows come after the sample. Values are then not tested within
    groups, because a group's past, such as one month's, says little about its next rows.
    """

    metric: str = "euclidean"
    group_column: int | None = None
    is_ordered: bool = False


class Detector:
    """Scores rows against a `sample`. The other components see a sentinel as a missing value."""

    def __init__(
        self,
        sample: DetectorInput,
        rng: np.random.Generator,
        options: DetectorOptions = DetectorOptions(),  # noqa: B008 (it is immutable)
    ) -> None:
        self.marginal = MarginalComponent(sample.values) if sample.values.shape[1] else None
        sample = self.mask_sentinels(sample)
        self.components: list[Component] = [self.marginal] if self.marginal else []
        if sample.values.shape[1] or sample.vectors:
            self.components.append(joint := JointComponent(sample, rng, options.metric))
            if self.marginal and isinstance(joint.models[0], NumericModel):
                self.marginal.fit_group_tails(sample.values, joint.models[0])
        self._conditional = ConditionalComponent(
            sample.take(slice(0)) if options.is_ordered else sample, options.group_column
        )
        self.components += [self._conditional] if self._conditional.models else []
        self._total_weight = sum(component.weight for component in self.components)

    def mask_sentinels(self, rows: DetectorInput) -> DetectorInput:
        """Return the rows as the components take them."""
        if self.marginal is None:
            return rows
        return rows._replace(values=self.marginal.mask_sentinels(rows.values))

    def mask_grouped_cells(self, rows: DetectorInput) -> DetectorInput:
        """Return the rows without the extreme values that are tested in their named group."""
        if self.marginal is None or self._conditional.group_column is None:
            return rows
        cells = self.marginal.find_extreme_cells(rows.values)
        return self._conditional.mask_grouped_cells(rows, cells)

    def get_penalty(self, component: Component) -> float:
        """Return what is subtracted from a component's scores, for its share of the rate."""
        return math.log10(self._total_weight / component.weight)

    def evaluate(self, rows: DetectorInput) -> RowScores:
        """Return each row's sentinels and score, which do not depend on the other rows."""
        scores = np.full(rows.row_count, -1.0)

        def score_chunk(chunk: slice) -> None:
            part, out = self.mask_sentinels(rows.take(chunk)), scores[chunk]
            ungrouped = self.mask_grouped_cells(part)
            for component in self.components:
                tested = part if component is self._conditional else ungrouped
                np.maximum(out, self._weight_scores(component, component.score(tested)), out=out)

        width = sum(matrix.shape[1] for matrix in (rows.values, rows.codes, *rows.vectors))
        map_chunks(score_chunk, rows.row_count, max(256, _CHUNK_VALUES // max(16, width)))
        sentinel_rows = self.marginal.find_sentinel_rows(rows.values) if self.marginal else {}
        return RowScores(scores, sentinel_rows)

    def _weight_scores(self, component: Component, scores: Floats) -> Floats:
        is_primary = isinstance(component, JointComponent)
        weight_scores = weight_primary_scores if is_primary else weight_secondary_scores
        return weight_scores(scores, self.get_penalty(component))


def compute_threshold(rate: float | None, row_count: int = 1) -> float:
    """Return the score that normal rows exceed at `rate`; by default, once in `row_count` rows."""
    default_rate = min(_MAX_DEFAULT_RATE, 1 / max(1, row_count))
    return -math.log10(default_rate if rate is None else check_rate(rate))
