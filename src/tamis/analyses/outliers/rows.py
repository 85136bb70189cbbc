"""Scoring every row, and choosing the rows that show each kind of outlier once."""

from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from tamis.analyses.outliers.sentinels import SentinelTally
from tamis.anomaly.component import RowScores
from tamis.compute import Ints
from tamis.engine.scan import ScanAggregator
from tamis.features.outliers.findings import Reason
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.features.retention import IndexedRows, TopKRows
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_string_array

_TIE_RATIO = 0.8  # Among rows this close in degree, chance would decide which scores highest.


class RowScorer(ScanAggregator[RowScores]):
    """Counts the rows that score above `threshold`, and keeps the `capacity` highest."""

    def __init__(
        self, scorer: TableOutlierScorer, threshold: float, capacity: int, example_count: int
    ) -> None:
        self.scorer, self.threshold = scorer, threshold
        self.candidates, self.outlier_count = TopKRows(capacity), 0
        self.sentinels = SentinelTally(example_count)

    def evaluate(self, rows: RecordBatch, indices: Ints) -> RowScores:
        return self.scorer.evaluate(rows.typed)

    def annotate(self, rows: RecordBatch, evaluation: RowScores) -> dict[str, Any]:
        scores = evaluation.get_total_scores()
        is_outlier = scores > self.threshold
        reasons = self.scorer.explain(rows.take(np.flatnonzero(is_outlier)).typed, self.threshold)
        texts = to_string_array([None, *(reason.text for reason in reasons)])
        return {
            "tamis_score": scores,
            "tamis_odd": is_outlier,
            "tamis_reason": texts.take(to_arrow(is_outlier * is_outlier.cumsum())),
        }

    def update(self, rows: RecordBatch, indices: Ints, evaluation: RowScores) -> None:
        self.candidates.offer(rows, indices, evaluation.scores)
        self.sentinels.update(rows, indices, evaluation)
        self.outlier_count += int(np.count_nonzero(evaluation.get_total_scores() > self.threshold))

    def merge(self, other: Self) -> None:
        self.candidates.merge(other.candidates, 0)
        self.sentinels.merge(other.sentinels)
        self.outlier_count += other.outlier_count


class ShownRows(NamedTuple):
    """Rows whose keys are their scores, each with the number of rows of its kind."""

    rows: IndexedRows
    counts: Ints


def select_shown_rows(
    row_scorer: RowScorer, candidates: IndexedRows, top: int, each: bool, row_count: int
) -> ShownRows:
    """Return the `top` rows or kinds, by descending score, from the candidates and sentinels."""
    scorer, threshold = row_scorer.scorer, row_scorer.threshold
    examples = row_scorer.sentinels.get_examples()
    if examples:  # A row whose only fault is a sentinel is shown through its tally.
        has_none = ~scorer.has_sentinel(candidates.rows.typed)
        candidates = candidates.take(np.flatnonzero(has_none | (candidates.keys > threshold)))
    ranked = candidates.take(np.argsort(-candidates.keys, kind="stable"))
    offsets: Ints
    counts: Ints
    if each or not len(ranked.keys):
        offsets = np.arange(min(top, len(ranked.keys)))
        counts = np.ones(len(offsets), int)
    else:
        offsets, counts = _find_kinds(row_scorer, ranked, top, row_count)
    shown = ranked.take(offsets)
    if not examples:
        return ShownRows(shown, counts)
    shown = IndexedRows.concat([*(rows for rows, _ in examples), shown])
    example_counts = [np.full(len(rows.keys), 1 if each else count) for rows, count in examples]
    shown = shown._replace(keys=scorer.score(shown.rows.typed))
    offsets = np.sort(np.unique(shown.indices, return_index=True)[1])
    offsets = offsets[np.argsort(-shown.keys[offsets], kind="stable")]
    if not each:  # A sentinel's kind is never displaced by kinds with higher scores.
        is_example = offsets < len(examples)
        is_kept = np.cumsum(~is_example) <= top - np.count_nonzero(is_example)
        offsets = offsets[is_example | is_kept]
    return ShownRows(shown.take(offsets[:top]), np.r_[*example_counts, counts][offsets[:top]])


def _find_kinds(
    row_scorer: RowScorer, ranked: IndexedRows, top: int, row_count: int
) -> tuple[Ints, Ints]:
    scorer, threshold, typed = row_scorer.scorer, row_scorer.threshold, ranked.rows.typed
    outlier_count = int(np.sum(ranked.keys > threshold))
    reasons = scorer.explain(typed[:outlier_count], threshold)
    if len({reason.signature for reason in reasons}) < top:
        # Normal rows fill the list. Those that are merely far from others are all of one kind.
        stop = outlier_count + top + row_count // 64
        reasons += scorer.explain(typed[outlier_count:stop], threshold, is_joint=False)
    return select_kinds(reasons, outlier_count, top)


def select_kinds(reasons: list[Reason], outlier_count: int, top: int) -> tuple[Ints, Ints]:
    """Of rows by descending score, return `top` that show each kind once, and each kind's count.

    A kind is shown by its most extreme row. If kinds run out, normal rows fill the list.
    """
    kinds_by_signature: dict[tuple[str, ...], list[list[int]]] = {}
    for index in sorted(range(len(reasons)), key=lambda index: -reasons[index].degree):
        kinds = kinds_by_signature.setdefault(reasons[index].signature, [])
        if not kinds or not reasons[kinds[-1][0]].is_similar(reasons[index]):
            kinds.append([])
        kinds[-1].append(index)
    counts = {}
    for kind in chain.from_iterable(kinds_by_signature.values()):
        outliers = [index for index in kind if index < outlier_count]
        if not outliers and kind is not kinds_by_signature[reasons[kind[0]].signature][0]:
            continue  # Milder cases of a kind that is shown only fill the list.
        members = outliers or kind
        min_degree = _TIE_RATIO * reasons[members[0]].degree
        tied = [index for index in members if reasons[index].degree >= min_degree]
        counts[max(tied, key=lambda index: (reasons[index].magnitude, -index))] = len(outliers)
    fillers = [index for index in range(outlier_count, len(reasons)) if index not in counts]
    shown = sorted([*sorted(counts), *fillers][:top])
    return np.array(shown), np.array([max(1, counts.get(index, 0)) for index in shown])
