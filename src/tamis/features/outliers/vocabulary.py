"""Labels that are misspelled, very rare or new.

The probability that a normal row has a label as rare as one with count c is the Good-Turing
estimate (Good 1953): the share of rows whose label has a count of at most c + 1. A column with a
long tail therefore raises no alarms. Misspellings are left out of the estimate, so that they cannot
mask each other. Two factors lower the probability:

- for a misspelling, the probability that an unrelated label is as close to a frequent one;
- for a few labels far rarer than all others, the ratio of their count to the next. If the shares of
  the labels are uniformly distributed near 0, so is that ratio, which makes it a p-value.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.features.outliers.cells import (
    MAX_FAULT_SHARE,
    MIN_COUNT_RATIO,
    LabelCounts,
    compute_count_limit,
    describe_share,
    find_nulls,
    is_sporadic,
    quote_labels,
    read_indices,
    read_labels,
)
from tamis.features.outliers.coincidence import CoincidenceModel
from tamis.features.outliers.findings import Finding, TableCheck, TableRows
from tamis.features.outliers.spelling import (
    Keys,
    Matches,
    find_matches,
)
from tamis.io.buffers import to_arrow

_MAX_TARGET_COUNT = 512  # Bounds the time to decode a label at about a microsecond.
# The ratio of counts applies to at most this many rows of a column, and twice as many of a table.
# Where it is wrong, it then costs a handful of false alarms.
_MAX_ISOLATED_ROWS = 5
_MIN_ISOLATION_RATIO = 10  # A lower ratio does not outweigh the check's share of the rate.
_EDIT_KIND_COUNT = 4  # Insertion, deletion, substitution and transposition.
_MIN_PROBABILITY = 1e-10  # That of `CERTAIN_SCORE`, where independent letters are no fair model.


class Vocabulary:
    """The labels of one column. Its *targets* are the frequent ones that are spelled correctly."""

    def __init__(self, column: LabelCounts) -> None:
        self.column, counts = column, column.counts
        frequent = np.flatnonzero(counts >= MIN_COUNT_RATIO)
        self._targets = frequent[np.argsort(-counts[frequent], kind="stable")][:_MAX_TARGET_COUNT]
        self._target_keys = Keys.create(column.labels.take(to_arrow(self._targets)))
        self._drop_misspelled_targets()
        self._corrections, self._match_probabilities = self._decode_labels(column.labels, counts)
        self._ordered_counts = np.sort(counts[self._corrections < 0])
        self._cumulative_counts = np.concatenate([[0], self._ordered_counts.cumsum()])
        # The labels before the largest ratio of consecutive counts are isolated, if they are few.
        stop = np.searchsorted(self._cumulative_counts, _MAX_ISOLATED_ROWS, "right")
        lowest = np.concatenate([[1], self._ordered_counts[:stop]])
        ratios = lowest[1:] / lowest[:-1]
        isolated_count = int(ratios.argmax())
        self._next_count = int(self._ordered_counts[isolated_count])
        is_isolated = ratios[isolated_count] >= _MIN_ISOLATION_RATIO
        self.isolated_row_count = int(self._cumulative_counts[isolated_count]) * is_isolated

    def score_labels(
        self, labels: pa.Array, uses_isolation: bool
    ) -> tuple[Ints, Floats, Ints, Ints]:
        """Return a code for each of `labels`, and each code's score, count and correction.

        A correction is an index into the column's labels, or -1. The last code is for nulls.
        """
        column, known_count = self.column, len(self.column.counts)
        codes = read_indices(pc.index_in(labels, value_set=column.labels), -1)
        counts, corrections, matches = column.counts, self._corrections, self._match_probabilities
        if len(unknown := np.flatnonzero((codes < 0) & ~find_nulls(labels))):
            encoded = labels.take(to_arrow(unknown)).dictionary_encode()
            codes[unknown] = known_count + read_indices(encoded.indices, 0)
            new_counts = np.zeros(len(encoded.dictionary), np.int64)
            new_corrections, new_matches = self._decode_labels(encoded.dictionary, new_counts)
            counts = np.concatenate([counts, new_counts])
            corrections = np.concatenate([corrections, new_corrections])
            matches = np.concatenate([matches, new_matches])
        ranks = np.searchsorted(self._ordered_counts, np.maximum(counts, 1) + 1, "right")
        probabilities = matches * (self._cumulative_counts[ranks] + 1) / (column.row_count + 1)
        ratios = np.clip(counts, 1, self._next_count) / self._next_count
        probabilities *= np.where(uses_isolation | (corrections >= 0), ratios, 1)
        scores = -np.log10(np.maximum(probabilities, _MIN_PROBABILITY))
        return codes, np.append(scores, 0), counts, corrections

    def describe_label(self, label: str, count: int, correction: int) -> tuple[str, str]:
        """Return the text and the tag of a finding."""
        name, labels, counts, row_count, is_sampled = self.column
        if correction >= 0:
            text, expected = quote_labels(label, labels[correction].as_py())
            rows = f"of {row_count:,} sampled rows" if is_sampled else "rows"
            detail = f"close to {expected}, which {counts[correction]:,} {rows} have"
            return f"{name} {text} ({detail})", f"{name} misspelled"
        detail = describe_share(count, row_count, is_sampled) if count or is_sampled else "new"
        return f"{name} {quote_labels(label)[0]} ({detail})", f"{name} rare"

    @cached_property
    def _coincidence_model(self) -> CoincidenceModel:
        return CoincidenceModel(self._target_keys.extract_letters())

    def _drop_misspelled_targets(self) -> None:
        """Remove the targets that are misspellings of much more frequent ones."""
        counts = self.column.counts[self._targets]
        if len(counts) and is_sporadic(counts[-1], counts[0]):
            limits = compute_count_limit(MAX_FAULT_SHARE * counts)
            limits = np.minimum(limits, counts / MIN_COUNT_RATIO)
            dominant_counts = np.searchsorted(-limits, -counts, "right")
            matches = find_matches(self._target_keys, self._target_keys, dominant_counts)
            kept = np.flatnonzero(~_is_misspelled(matches, counts, counts[matches.targets]))
            self._targets, self._target_keys = self._targets[kept], self._target_keys.take(kept)

    def _decode_labels(self, labels: pa.Array, counts: Ints) -> tuple[Ints, Floats]:
        """Return each label's correction or -1, and the probability of its match or 1."""
        corrections, probabilities = np.full(len(counts), -1), np.ones(len(counts))
        rare = np.flatnonzero(is_sporadic(counts, self.column.counts.max()))
        if not len(rare):
            return corrections, probabilities
        matches = find_matches(Keys.create(labels.take(to_arrow(rare))), self._target_keys)
        targets = self._targets[matches.targets]
        is_misspelled = _is_misspelled(matches, counts[rare], self.column.counts[targets])
        if is_misspelled.any():
            corrections[rare[is_misspelled]] = targets[is_misspelled]
            probabilities[rare[is_misspelled]] = self._coincidence_model.compute_probabilities(
                matches.targets[is_misspelled], matches.distances[is_misspelled]
            )
        return corrections, probabilities


class VocabularyCheck(TableCheck):
    """Tests each column that has a frequent label, with a Bonferroni correction over them."""

    weight = 0.25

    def __init__(self, columns: Sequence[LabelCounts]) -> None:
        self.vocabularies = [
            Vocabulary(column)
            for column in columns
            if column.counts.max(initial=0) >= MIN_COUNT_RATIO
        ]
        isolated_row_count = sum(each.isolated_row_count for each in self.vocabularies)
        self._uses_isolation = isolated_row_count <= 2 * _MAX_ISOLATED_ROWS
        self._penalty = math.log10(max(1, len(self.vocabularies)))

    def score(self, rows: TableRows) -> Floats:
        scores = np.zeros(len(rows.typed))
        for vocabulary in self.vocabularies:
            labels = read_labels(rows.typed, vocabulary.column.name)
            codes, code_scores, _, _ = vocabulary.score_labels(labels, self._uses_isolation)
            np.maximum(scores, (code_scores - self._penalty)[codes], out=scores)
        return scores

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        for vocabulary in self.vocabularies:
            labels = read_labels(rows.typed, name := vocabulary.column.name)
            codes, scores, counts, corrections = vocabulary.score_labels(
                labels, self._uses_isolation
            )
            scores -= self._penalty
            for row in np.flatnonzero(scores[codes] > 0).tolist():
                code = codes[row]
                text, tag = vocabulary.describe_label(
                    labels[row].as_py(), int(counts[code]), int(corrections[code])
                )
                yield Finding(row, float(scores[code]), (name,), text, tag, 1.0)


def _is_misspelled(matches: Matches, counts: Ints, target_counts: Ints) -> NDArray[np.bool_]:
    """Return which matched labels, with `counts`, are rare enough to be errors for their targets.

    Edits are independent, so each makes a label rarer. Labels of two letters are often one edit
    apart by design, so such a label may only recur as often as one kind of edit would give.
    """
    edit_counts = np.maximum(matches.distances, 1)
    is_short = (matches.distances > 0) & (matches.letter_counts <= 2)
    shares = MAX_FAULT_SHARE**edit_counts / np.where(is_short, _EDIT_KIND_COUNT, 1)
    is_frequent = (matches.targets >= 0) & (target_counts >= float(MIN_COUNT_RATIO) ** edit_counts)
    return is_frequent & is_sporadic(counts, target_counts, shares)
