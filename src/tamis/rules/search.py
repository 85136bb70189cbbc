"""The greedy search, on histograms of binned rows, for the conjunction with the best F1 score."""

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats, Ints, jit
from tamis.compute.compiling import jit_inline
from tamis.features.columns.base import Mask
from tamis.rules.columns import BIN_COUNT, MISSING_BIN, OTHER_LABELS_BIN

MAX_CONDITIONS = 3
MAX_LABELS = 4  # In one condition: about as long as the other two conditions together.
MIN_GAIN = 0.01  # In F1, for each further condition or label. Scores are shown in whole percent.

Bins = NDArray[np.uint8]


@jit
def search_rule(
    bins: Bins, is_ordered: Mask, weights: Floats, is_member: Mask, totals: Floats
) -> tuple[Ints, Mask, Floats]:
    """Return the best rule found of each length: forward selection with one pass of backfitting.

    `bins` is rows by columns, and `totals` is the weight of all rows in each bin of each column.
    The results are indexed by length: each condition's column (-1 for none) and accepted bins, and
    the F1 score.
    """
    columns = np.full((MAX_CONDITIONS + 1, MAX_CONDITIONS), -1, np.int64)
    accepted = np.zeros((MAX_CONDITIONS + 1, MAX_CONDITIONS, BIN_COUNT), np.bool_)
    scores = np.zeros(MAX_CONDITIONS + 1)
    inside, covered = np.empty(totals.shape), np.empty(totals.shape)
    failures = np.zeros(len(bins), np.uint8)  # Bit i is set if the row fails condition i.
    member_weight = total_weight = 0.0
    for row in range(len(bins)):
        member_weight += weights[row] * is_member[row]
        total_weight += weights[row]
    scores[0] = 2 * member_weight / (member_weight + total_weight)
    for length in range(1, MAX_CONDITIONS + 1):
        scores[length] = scores[length - 1]
        for index in range(length - 1):
            columns[length, index] = columns[length - 1, index]
            for b in range(BIN_COUNT):
                accepted[length, index, b] = accepted[length - 1, index, b]
        for step in range(length):
            index = (length - 1 + step) % length  # The new condition, and then the earlier ones.
            others = 255 ^ (1 << index)
            inside.fill(0)
            covered.fill(0)
            for row in range(len(bins)):
                if failures[row] & others:
                    continue
                if is_member[row]:
                    _add_row(inside, bins[row], weights[row])
                if length > 1:
                    _add_row(covered, bins[row], weights[row])
            mask = accepted[length, index]
            column, score = find_best_condition(
                inside, covered if length > 1 else totals, is_ordered, member_weight, mask
            )
            if column < 0:
                return columns, accepted, scores
            columns[length, index], scores[length] = column, score
            for row in range(len(bins)):
                failures[row] = (failures[row] & others) | ((not mask[bins[row, column]]) << index)
        if scores[length] > 1 - MIN_GAIN:
            break
    return columns, accepted, scores


@jit
def find_best_condition(
    inside: Floats, covered: Floats, is_ordered: Mask, member_weight: float, accepted: Mask
) -> tuple[int, float]:
    """Return the column and F1 score of the best condition, and write its bins to `accepted`.

    `covered` and `inside` are the histograms of the candidate rows, and of the members among them.
    """
    best_column, best_score = -1, 0.0
    labels = np.zeros(BIN_COUNT, np.bool_)
    for column in range(len(inside)):
        hits, counts = inside[column], covered[column]
        hit_total = count_total = 0.0
        for b in range(MISSING_BIN):
            hit_total += hits[b]
            count_total += counts[b]
        start, stop = 0, MISSING_BIN
        score = 2 * hit_total / (count_total + member_weight)
        missing_score = 2 * hits[MISSING_BIN] / (counts[MISSING_BIN] + member_weight)
        if missing_score > score:
            score, start, stop = missing_score, MISSING_BIN, BIN_COUNT
        label_score = 0.0
        if is_ordered[column]:
            hit_sum = count_sum = 0.0
            for b in range(MISSING_BIN - 1):
                hit_sum += hits[b]
                count_sum += counts[b]
                if 2 * hit_sum > score * (count_sum + member_weight):
                    score, start, stop = 2 * hit_sum / (count_sum + member_weight), 0, b + 1
                denominator = count_total - count_sum + member_weight
                if 2 * (hit_total - hit_sum) > score * denominator:
                    score, start, stop = 2 * (hit_total - hit_sum) / denominator, b + 1, MISSING_BIN
        else:
            label_score = _select_labels(hits, counts, member_weight, labels)
        if max(score, label_score) > best_score:
            best_column, best_score = column, max(score, label_score)
            for b in range(BIN_COUNT):
                accepted[b] = labels[b] if label_score >= score else start <= b < stop
    return best_column, best_score


@jit_inline
def _add_row(histograms: Floats, bins: Bins, weight: float) -> None:
    for column in range(len(bins)):
        histograms[column, bins[column]] += weight


@jit_inline
def _select_labels(hits: Floats, counts: Floats, member_weight: float, selected: Mask) -> float:
    """Mark labels in `selected` by forward selection, and return their F1 score."""
    selected.fill(False)
    score = hit_sum = count_sum = 0.0
    for label_count in range(MAX_LABELS):
        best, best_score = -1, score + MIN_GAIN * (label_count > 0)
        for b in range(OTHER_LABELS_BIN):
            if hits[b] > 0 and not selected[b]:
                candidate = 2 * (hit_sum + hits[b]) / (count_sum + counts[b] + member_weight)
                if candidate > best_score:
                    best, best_score = b, candidate
        if best < 0:
            break
        selected[best], score = True, best_score
        hit_sum += hits[best]
        count_sum += counts[best]
    return score
