"""Cells whose character pattern is not that of their column.

A column has a format at a level of `patterns` if a few patterns cover all but `MAX_ERROR_SHARE` of
its values, and each is far more frequent than any other. A level is tested only where a normal
value cannot be expected to vary at it: lengths in codes of fixed width, tokens in structured text,
and the presence of a letter in prose.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.anomaly.component import CERTAIN_SCORE
from tamis.compute import Floats, Ints
from tamis.features.outliers import patterns
from tamis.features.outliers.cells import (
    MAX_COINCIDENT_COUNT,
    MAX_ERROR_SHARE,
    MAX_FAULT_SHARE,
    RULE_WEIGHT,
    LabelCounts,
    compute_count_limit,
    describe_share,
    find_nulls,
    quote_labels,
    read_indices,
    read_labels,
)
from tamis.features.outliers.findings import Finding, TableCheck, TableRows
from tamis.io.buffers import to_arrow

_MAX_PATTERN_COUNT = 4
# Counts that fall geometrically, as those of the digits in a number do, fall by at most this ratio.
_MIN_PATTERN_RATIO = 10
# With fewer distinct values, a further one has another pattern with a probability above
# `MAX_ERROR_SHARE` (the rule of succession). Only values that hardly recur are then tested.
_MIN_DISTINCT_COUNT = round(1 / MAX_ERROR_SHARE)
_MAX_PROSE_DIGIT_SHARE = 0.1  # Below the share of digits in random base-62 codes, which is 0.16.


class ColumnFormat(NamedTuple):
    """The `usual` patterns of a column at one `level`, and the frequent labels that are `exempt`.

    `description` gives an example of the most frequent pattern, and the share of that pattern.
    """

    name: str
    level: int
    usual: Ints
    exempt: pa.Array
    description: str

    def find_violations(self, labels: pa.Array, hashes: Ints) -> Ints:
        """Return the indices of the `labels` that lack this format. `hashes` are their patterns."""
        is_unusual = ~find_nulls(labels)
        for pattern in self.usual:
            is_unusual &= hashes[self.level] != pattern
        indices = np.flatnonzero(is_unusual)
        if len(indices) and len(self.exempt):
            positions = pc.index_in(labels.take(to_arrow(indices)), value_set=self.exempt)
            return indices[find_nulls(positions)]
        return indices


class FormatCheck(TableCheck):
    """Tests the label columns that have a format."""

    weight = RULE_WEIGHT

    def __init__(self, columns: Sequence[LabelCounts]) -> None:
        self.formats = {each.name: found for each in columns if (found := _fit_formats(each))}
        # Hashing a value costs about half as much as finding its patterns.
        self._repetitive_names = {
            each.name for each in columns if 2 * len(each.counts) < each.counts.sum()
        }

    def score(self, rows: TableRows) -> Floats:
        scores = np.zeros(len(rows.typed))
        for _, _, indices in self._find_violations(rows.typed):
            scores[indices] = CERTAIN_SCORE
        return scores

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        for column_format, labels, indices in self._find_violations(rows.typed):
            name, description = column_format.name, column_format.description
            for row in indices.tolist():
                text = f"{name} {quote_labels(labels[row].as_py())[0]} ({description})"
                yield Finding(row, CERTAIN_SCORE, (name,), text, f"{name} format", 1.0)

    def _find_violations(self, typed: pa.Table) -> Iterator[tuple[ColumnFormat, pa.Array, Ints]]:
        for name, formats in self.formats.items():
            labels = read_labels(typed, name)
            encoded = labels.dictionary_encode() if name in self._repetitive_names else None
            distinct = labels if encoded is None else encoded.dictionary
            hashes = patterns.compute_patterns(distinct, formats[0].level == patterns.LETTERS)
            for column_format in formats:
                indices = column_format.find_violations(distinct, hashes)
                if encoded is not None and len(indices):
                    indices = np.flatnonzero(np.isin(read_indices(encoded.indices, -1), indices))
                yield column_format, labels, indices


def _fit_formats(column: LabelCounts) -> list[ColumnFormat]:
    """Return the formats of a column, at the levels that suit its values."""
    counts, hashes = column.counts, patterns.compute_patterns(column.labels)
    if (value_count := counts.sum()) < 1 / MAX_FAULT_SHARE:
        return []
    digit_count, letter_count, padded_count = hashes[patterns.DIGIT_COUNT :] @ counts
    run_counts = np.sort(np.bincount(_factorize(hashes[patterns.RUNS])[1], counts))
    levels = []
    if run_counts[-_MAX_PATTERN_COUNT:].sum() >= (1 - MAX_ERROR_SHARE) * value_count:
        levels.append(patterns.TOKENS)
        # Numbers without padding, and the words of a short vocabulary, vary in length.
        is_padded = padded_count > MAX_ERROR_SHARE * value_count
        is_alphabetic = digit_count < MAX_FAULT_SHARE * letter_count
        if (is_padded or is_alphabetic) and len(counts) >= _MIN_DISTINCT_COUNT:
            levels.append(patterns.EXACT)
    elif digit_count < _MAX_PROSE_DIGIT_SHARE * letter_count:
        levels.append(patterns.LETTERS)
    formats = (_fit_format(column, hashes[level], level) for level in levels)
    return [column_format for column_format in formats if column_format]


def _fit_format(column: LabelCounts, hashes: Ints, level: int) -> ColumnFormat | None:
    """Return the format at `level`, if the labels with these pattern `hashes` have one."""
    counts, (distinct, codes) = column.counts, _factorize(hashes)
    totals = np.bincount(codes, counts)
    order = np.argsort(-totals, kind="stable")
    ordered, value_count = np.append(totals[order], 0), counts.sum()
    fault_limit = compute_count_limit(MAX_FAULT_SHARE * value_count)
    for usual_count in range(1, min(len(order), _MAX_PATTERN_COUNT) + 1):
        if (
            ordered[usual_count:].sum() <= MAX_ERROR_SHARE * value_count
            and ordered[usual_count] <= fault_limit
            and ordered[usual_count - 1] >= _MIN_PATTERN_RATIO * ordered[usual_count]
        ):
            break
    else:
        return None
    is_usual = totals[codes] >= ordered[usual_count - 1]
    usual_counts = counts[is_usual]
    if level == patterns.EXACT and (usual_count > 1 or len(usual_counts) < _MIN_DISTINCT_COUNT):
        return None
    limit = float(MAX_COINCIDENT_COUNT)
    if len(usual_counts) >= _MIN_DISTINCT_COUNT:
        limit = float(compute_count_limit(MAX_FAULT_SHARE * usual_counts.max()))
    # A pattern is normal if most of its rows have labels that are too frequent to be errors.
    is_normal = 2 * np.bincount(codes, counts * (counts > limit)) > totals
    is_normal[order[:usual_count]] = True
    exempt = column.labels.take(to_arrow(np.flatnonzero(~is_normal[codes] & (counts > limit))))
    example = column.labels[int(np.argmax(counts * (codes == order[0])))].as_py()
    share = describe_share(int(ordered[0]), column.row_count, column.is_sampled)
    description = f"{share} have the format of {quote_labels(example)[0]}"
    return ColumnFormat(column.name, level, distinct[is_normal], exempt, description)


def _factorize(hashes: Ints) -> tuple[Ints, Ints]:
    """Return the distinct `hashes`, and the index of each among them."""
    distinct = np.unique(hashes)
    return distinct, np.searchsorted(distinct, hashes)
