"""The rows that score highest so far, for a source that is read only once."""

from typing import Self

import numpy as np

from tamis.anomaly.detector import compute_threshold
from tamis.compute import Floats
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.features.encoder import FittedEncoder
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.features.retention import TopKRows
from tamis.features.statistics import TableStatistics
from tamis.serialization import State, StateReader, create_state

_MAX_SPARE_CANDIDATES = 8192
_REFIT_GROWTH = 1.5
# If this share of a block exceeds the threshold for a false-alarm rate of 0.001, the stream has
# drifted and the scorer is refitted.
_DRIFT_SHARE, _DRIFT_RATE = 0.05, 1e-3


class OutlierCandidates(Aggregator):
    """Keeps enough rows that the `top` outliers can be shown, and the kinds among them counted.

    The state holds the statistics that the scorer was fitted on, not the scorer.
    """

    type_name = "outlier_candidates"

    def __init__(
        self, top: int, seed: int, metric: str = "euclidean", group_name: str | None = None
    ) -> None:
        self.seed, self._metric, self._group_name = seed, metric, group_name
        self._candidates = TopKRows(top)
        self._training: TableStatistics | None = None
        self._scorer: TableOutlierScorer | None = None

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        if not features.get_encoder().has_features:
            return
        statistics, training = features.statistics, self._training
        scores: Floats | None = None
        if training is not None and statistics.row_count < _REFIT_GROWTH * training.row_count:
            scorer = self._scorer = self._scorer or self._fit_scorer(training)
            scores = scorer.evaluate(block.rows.typed).scores
            if np.mean(scores > compute_threshold(_DRIFT_RATE)) > _DRIFT_SHARE:
                scores = None
        if scores is None:
            scores = self._refit_scorer(features).evaluate(block.rows.typed).scores
        self._candidates.offer(block.rows, block.indices, scores)

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        if len(self._candidates) or len(other._candidates):
            scorer = self._refit_scorer(features)
            other._rescore_into(self._candidates, scorer, row_offset)

    def finalize(self, features: AdaptiveEncoder) -> tuple[TableOutlierScorer, TopKRows]:
        """Return a scorer fitted on all rows, and the candidates keyed by its scores.

        Sentinels do not count in those, because they could fill all the capacity.
        """
        scorer = self._fit_scorer(features.statistics)
        rescored = TopKRows(get_candidate_count(features.statistics, self._candidates.capacity))
        self._rescore_into(rescored, scorer, 0)
        return scorer, rescored

    def reseed(self, seed: int) -> None:
        self.seed = seed

    def reencode(self, encoder: FittedEncoder) -> None:
        self.compact()

    def compact(self) -> None:
        self._training = self._scorer = None

    def to_state(self) -> State:
        """Return the state. If `training` is null, the next block refits the scorer."""
        return create_state(
            self.type_name,
            1,
            seed=self.seed,
            metric=self._metric,
            group_name=self._group_name,
            candidates=self._candidates.to_state(),
            training=None if self._training is None else self._training.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        reader.check_type(cls.type_name)
        metric, group_name = reader.get_string("metric"), reader.get_value("group_name", str | None)
        restored = cls(1, reader.get_int("seed", maximum=np.inf), metric, group_name)
        restored._candidates = TopKRows.from_state(reader.get_child("candidates"))
        columns = list(features.statistics.columns)
        if len(restored._candidates):
            held = restored._candidates.get_rows()
            is_consistent = held.rows.typed.column_names == columns
            is_consistent &= bool((held.indices < row_count).all())
            reader.require(is_consistent, "candidates", "are not rows of this pipeline")
        if not reader.is_null("training"):
            training = restored._training = TableStatistics.from_state(reader.get_child("training"))
            is_consistent = training.row_count > 0 and list(training.columns) == columns
            reader.require(is_consistent, "training", "does not describe rows of this pipeline")
        return restored

    def _fit_scorer(self, statistics: TableStatistics) -> TableOutlierScorer:
        return TableOutlierScorer(statistics, self.seed, self._metric, self._group_name)

    def _refit_scorer(self, features: AdaptiveEncoder) -> TableOutlierScorer:
        self._training = features.statistics.create_snapshot()
        self._scorer, self._candidates = self.finalize(features)
        return self._scorer

    def _rescore_into(self, target: TopKRows, scorer: TableOutlierScorer, row_offset: int) -> None:
        if len(self._candidates):
            held = self._candidates.get_rows()
            target.offer(
                held.rows, held.indices + row_offset, scorer.evaluate(held.rows.typed).scores
            )


def get_candidate_count(statistics: TableStatistics, top: int) -> int:
    """Return how many rows to keep in order to show `top` kinds of outlier."""
    return max(top, min(_MAX_SPARE_CANDIDATES, statistics.sample.capacity // 2))
