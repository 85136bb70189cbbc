"""One rule for each cluster: searched on a binned subsample, rounded and measured on all rows."""

import math
import sys
from functools import reduce
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, jit
from tamis.features.columns.base import Mask
from tamis.rules.binning import BinnedRows
from tamis.rules.columns import BIN_COUNT, MISSING_BIN, OTHER_LABELS_BIN, Condition, RuleColumn
from tamis.rules.search import MIN_GAIN, search_rule


class Rule(NamedTuple):
    """A conjunction of conditions, with its precision and recall for one cluster."""

    text: str
    precision: float
    recall: float


def induce_rules(binned: BinnedRows, labels: Ints) -> list[Rule | None]:
    """Return each cluster's rule, or None if no condition helps. All rows have `labels`."""
    columns, weights, strata, cluster_count = binned
    bins = np.stack([column.bins for column in columns], axis=1)
    is_ordered = np.array([column.dictionary is None for column in columns])
    totals = np.array([np.bincount(column.bins, weights, BIN_COUNT) for column in columns], float)
    rules: list[Rule | None] = [None] * cluster_count
    for cluster in np.unique(strata[strata < cluster_count]).tolist():
        is_sampled = strata == cluster
        indices, accepted, scores = search_rule(bins, is_ordered, weights, is_sampled, totals)
        if length := _choose_length(scores.tolist(), int(np.count_nonzero(is_sampled))):
            conditions = [
                _create_condition(columns[indices[length, index]], accepted[length, index])
                for index in range(length)
            ]
            rules[cluster] = _finish_rule(conditions, labels == cluster)
    return rules


def _compute_standard_error(score: float, member_count: int) -> float:
    return math.sqrt(max(0, score * (1 - score)) / member_count)


def _choose_length(scores: list[float], member_count: int) -> int:
    """Return the least length within one standard error of the best score (Breiman et al. 1984)."""
    if max(scores) - scores[0] <= MIN_GAIN:
        return 0
    return next(
        length
        for length, score in enumerate(scores[1:], 1)
        if max(scores) - score <= max(MIN_GAIN, _compute_standard_error(score, member_count))
    )


def _create_condition(column: RuleColumn, accepted: Mask) -> Condition:
    if accepted[MISSING_BIN]:
        return Condition(column, "is missing")
    bins = np.flatnonzero(accepted)
    if column.dictionary is not None and not accepted[OTHER_LABELS_BIN]:
        return Condition(column, "in" if len(bins) > 1 else "=", tuple(column.edges[bins]))
    if bins[0] > 0:
        return Condition(column, ">=", (column.edges[bins[0] - 1],))
    if bins[-1] < len(column.edges):
        return Condition(column, "<", (column.edges[bins[-1]],))
    return Condition(column, "is not missing")


def _finish_rule(conditions: list[Condition], is_member: Mask) -> Rule | None:
    """Round the thresholds, drop the conditions that then gain too little, and measure the rest."""
    masks = {index: condition.evaluate() for index, condition in enumerate(conditions)}
    member_count = int(np.count_nonzero(is_member))

    def intersect_masks(omitted: int | None = None) -> Mask:
        selected = [mask for index, mask in masks.items() if index != omitted]
        return reduce(np.logical_and, selected) if selected else np.ones(len(is_member), bool)

    def compute_score(is_covered: Mask) -> float:
        hit_count = np.count_nonzero(is_covered & is_member)
        return float(2 * hit_count / (np.count_nonzero(is_covered) + member_count))

    for index, condition in enumerate(conditions):
        if condition.operator in ("<", ">="):
            conditions[index] = _refine_threshold(condition, intersect_masks(index), is_member)
            masks[index] = conditions[index].evaluate()
    min_score = compute_score(intersect_masks()) - MIN_GAIN
    for index in reversed(list(masks)):
        if compute_score(intersect_masks(index)) > min_score:
            del masks[index]
    is_covered = intersect_masks()
    if not (masks and (hit_count := int(np.count_nonzero(is_covered & is_member)))):
        return None
    kept, names = [conditions[index] for index in masks], [c.column.name for c in conditions]
    kept.sort(key=lambda each: (names.index(each.column.name), each.operator == "<"))
    precision = hit_count / int(np.count_nonzero(is_covered))
    return Rule(" and ".join(map(str, kept)), precision, hit_count / member_count)


def _refine_threshold(condition: Condition, is_candidate: Mask, is_member: Mask) -> Condition:
    """Move a threshold, within the adjacent bins, to a round value with nearly the best F1 score.

    `is_candidate` marks the rows that pass the other conditions. Rounding may cost one standard
    error, up to `MIN_GAIN`.
    """
    column, operator, (threshold,) = condition
    edges, member_count = column.edges, int(np.count_nonzero(is_member))
    edge = int(edges.searchsorted(threshold))
    low = edges[edge - 1] if edge else -sys.float_info.max
    high = edges[edge + 1] if edge + 1 < len(edges) else sys.float_info.max
    rows = is_candidate.nonzero()[0]
    window, outside, nearest = _partition_rows(column.values, rows, is_member, low, high)
    window = window[column.values[window].argsort()]
    # Split i separates `bounds[i]` from `bounds[i + 1]`, and has i rows of the window below it.
    bounds = np.concatenate([nearest[:1], column.values[window], nearest[1:]])
    counts, hits = np.arange(len(window) + 1), np.concatenate([[0], is_member[window].cumsum()])
    if is_above := operator == ">=":
        counts, hits = counts[-1] - counts, hits[-1] - hits
    outside_count, outside_hits = outside[int(is_above)].tolist()
    is_finite = np.isfinite(bounds)
    splits = ((bounds[:-1] < bounds[1:]) & is_finite[:-1] & is_finite[1:]).nonzero()[0]
    if not len(splits):
        return Condition(column, "is not missing")
    scores = (2 * (hits + outside_hits) / (counts + (outside_count + member_count)))[splits]
    best = int(scores.argmax())
    tolerance = min(MIN_GAIN, _compute_standard_error(scores[best], member_count))
    worse = (scores < scores[best] - tolerance).nonzero()[0]
    offset = int(worse.searchsorted(best))
    first = splits[worse[offset - 1] + 1 if offset else 0]
    last = splits[worse[offset] - 1 if offset < len(worse) else -1]
    threshold = column.find_threshold(float(bounds[first]), float(bounds[last + 1]))
    return _simplify_comparison(Condition(column, operator, (threshold,)))


@jit
def _partition_rows(
    values: Floats, rows: Ints, is_member: Mask, low: float, high: float
) -> tuple[Ints, Ints, Floats]:
    """Return the `rows` with values from `low` to `high`, and statistics of those below and above.

    For each side, these are the counts of rows and of members, and the nearest value.
    """
    window, window_count = np.empty(len(rows), np.int64), 0
    below_count = below_hits = above_count = above_hits = 0
    nearest_below, nearest_above = -np.inf, np.inf
    for row in rows:
        value = values[row]
        is_below, is_above = value < low, value > high
        below_count += is_below
        below_hits += is_below & is_member[row]
        above_count += is_above
        above_hits += is_above & is_member[row]
        nearest_below = max(nearest_below, value if is_below else -np.inf)
        nearest_above = min(nearest_above, value if is_above else np.inf)
        window[window_count] = row
        window_count += (value >= low) & (value <= high)
    outside = np.array(((below_count, below_hits), (above_count, above_hits)))
    return window[:window_count], outside, np.array((nearest_below, nearest_above))


def _simplify_comparison(condition: Condition) -> Condition:
    """Return `x = 1` for a comparison that only one integer of a discrete column passes."""
    if len(condition.column.edges) < MISSING_BIN - 1:
        passing = condition.column.values[condition.evaluate()]
        is_constant = len(passing) > 1 and passing.min() == passing.max()
        if is_constant and passing[0].is_integer() and abs(passing[0]) < 2**53:
            return Condition(condition.column, "=", (float(passing[0]),))
    return condition
