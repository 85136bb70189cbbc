"""Values that are wrong for their group: the rows with one label, or with a similar number.

The residuals of all groups share a pair of calibrated tails. A residual is never taken as rarer
than it is under normality, because a sample's bounded residuals say nothing about larger ones.

A pair of numbers is wrong only if each is unusual given the other. Otherwise the row belongs to
another cluster, which has few rows in its bin.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tamis.anomaly.component import Component, DetectorInput
from tamis.anomaly.marginal import ExtremeCells
from tamis.anomaly.predictors import Bins, Relation, select_relations, sort_codes
from tamis.anomaly.residuals import GroupResiduals, compute_normal_scores
from tamis.anomaly.tail import TailModel, estimate_resolution
from tamis.compute import Floats, Ints

# A short sample shows little of a tail, and fitting one has a fixed cost. So models share their
# tails, up to this many residuals. On real tables that finds as many errors as separate tails.
_MAX_POOLED_VALUES = 2048
_MAX_CONVERSE_ROWS = 16_384  # It needs only quantiles at 5%, and no tail.


class _ConverseTest(NamedTuple):
    """The predictor of a relation, within `bins` of its target."""

    bins: Bins
    residuals: GroupResiduals

    @classmethod
    def fit(cls, sample: Floats, relation: Relation) -> "_ConverseTest | None":
        """Return the test, or None if the relation has no bins that are large enough."""
        rows = sample[:: 1 + len(sample) // _MAX_CONVERSE_ROWS]
        targets, predictors = rows[:, relation.target], rows[:, relation.predictor]
        if not (np.isfinite(targets) & np.isfinite(predictors)).any():
            return None
        bins = Bins.fit(targets)
        order, sizes = _sort_by_bin(bins.compute_codes(targets), bins)
        resolution = estimate_resolution(np.sort(predictors[np.isfinite(predictors)]))
        fitted = GroupResiduals.fit(predictors[order], sizes, resolution, True)
        return fitted and cls(bins, fitted[0])

    def compute_limits(self, targets: Floats, predictors: Floats) -> Floats:
        """Return the highest score that each pair may have."""
        groups = self.bins.compute_codes(targets)
        limits = np.where(self.residuals.is_tested(predictors, groups), 0, np.inf)
        indices, residuals = self.residuals.find_unusual(predictors, groups)
        limits[indices] = compute_normal_scores(residuals)
        return limits


class _FittedResiduals(NamedTuple):
    relation: Relation
    bins: Bins | None
    model: GroupResiduals
    sample_residuals: Floats
    converse: _ConverseTest | None


class ConditionalModel(NamedTuple):
    """The groups of a relation's predictor, the target in each, and the tails of its residuals."""

    relation: Relation
    bins: Bins | None
    residuals: GroupResiduals
    lower_tail: TailModel
    upper_tail: TailModel
    converse: _ConverseTest | None


class UnusualCells(NamedTuple):
    """Values outside their group's usual range. The scores allow for the number of tests."""

    model: ConditionalModel
    rows: Ints
    groups: Ints
    residuals: Floats
    scores: Floats


class ConditionalComponent(Component):
    """Tests both tails of each numeric column within the groups that explain it best.

    `group_column` indexes the codes that group every column. It applies only if it has `models`.
    """

    weight = 0.2

    def __init__(self, sample: DetectorInput, group_column: int | None = None) -> None:
        self.group_column = group_column
        by_predictor: dict[tuple[bool, int], list[Relation]] = {}
        for relation in select_relations(sample, group_column):
            by_predictor.setdefault((relation.is_label, relation.predictor), []).append(relation)
        fitted = (each for group in by_predictor.values() for each in _fit_residuals(sample, group))
        self.models: list[ConditionalModel] = []
        pool_size = max(1, _MAX_POOLED_VALUES // sample.row_count) if by_predictor else 1
        while pool := list(islice(fitted, pool_size)):
            self.models += _calibrate_models(pool)
        self._penalty = math.log10(2 * max(1, len(self.models)))

    def score(self, rows: DetectorInput) -> Floats:
        scores = np.full(rows.row_count, -np.inf)
        for cells in self.find_unusual_cells(rows):
            scores[cells.rows] = np.maximum(scores[cells.rows], cells.scores)
        return scores

    def find_unusual_cells(self, rows: DetectorInput) -> Iterator[UnusualCells]:
        """Yield the cells of each model."""
        predictor = None
        groups: Ints = np.empty(0, np.intp)
        for model in self.models:
            relation = model.relation
            if predictor != (predictor := (relation.is_label, relation.predictor)):
                groups = _compute_groups(rows, relation.predictor, model.bins)
            indices, residuals = model.residuals.find_unusual(
                rows.values[:, relation.target], groups
            )
            scores = np.maximum(
                model.lower_tail.score(-residuals), model.upper_tail.score(residuals)
            )
            scores = np.minimum(scores, compute_normal_scores(residuals))
            if model.converse:
                pair = (rows.values[indices, c] for c in (relation.target, relation.predictor))
                scores = np.minimum(scores, model.converse.compute_limits(*pair))
            yield UnusualCells(model, indices, groups[indices], residuals, scores - self._penalty)

    def mask_grouped_cells(self, rows: DetectorInput, cells: ExtremeCells) -> DetectorInput:
        """Return `rows` with NaN in those `cells` that are tested within `group_column`."""
        values = rows.values.copy(order="K")
        for relation, _, residuals, *_ in self.models:
            if relation.is_label and relation.predictor == self.group_column:
                indices = cells.rows[cells.columns == relation.target]
                groups = rows.codes[indices, relation.predictor]
                is_tested = residuals.is_tested(values[indices, relation.target], groups)
                values[indices[is_tested], relation.target] = np.nan
        return rows._replace(values=values)


def _compute_groups(rows: DetectorInput, predictor: int, bins: Bins | None) -> Ints:
    if bins is None:
        return rows.codes[:, predictor].astype(np.intp)
    return bins.compute_codes(rows.values[:, predictor])


def _fit_residuals(sample: DetectorInput, relations: list[Relation]) -> Iterator[_FittedResiduals]:
    """Fit relations that have the same predictor, and skip those without a large enough group."""
    predictor = relations[0].predictor
    bins = None if relations[0].is_label else Bins.fit(sample.values[:, predictor])
    groups = _compute_groups(sample, predictor, bins)
    order, sizes = _sort_by_bin(groups, bins)
    for relation in relations:
        values = sample.values[:, relation.target][order]
        if fitted := GroupResiduals.fit(values, sizes, relation.resolution, bins is not None):
            converse = None if bins is None else _ConverseTest.fit(sample.values, relation)
            yield _FittedResiduals(relation, bins, *fitted, converse)


def _sort_by_bin(groups: Ints, bins: Bins | None) -> tuple[Ints, Ints]:
    """Return the rows in the order of their groups, without those outside `bins`, and the sizes."""
    order = sort_codes(groups)
    if bins is not None:
        order = order[((groups > 0) & (groups <= len(bins.lows)))[order]]
    return order, np.bincount(groups[order])


def _calibrate_models(pool: list[_FittedResiduals]) -> list[ConditionalModel]:
    """Return models that share the tails of all their residuals."""
    ordered = np.sort(np.concatenate([fitted.sample_residuals for fitted in pool]))
    tails = TailModel.fit_sorted(-ordered[::-1]), TailModel.fit_sorted(ordered)
    return [ConditionalModel(f.relation, f.bins, f.model, *tails, f.converse) for f in pool]
