"""Rules about the cells of one column, from the statistics, the detector and the reader."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.analyses.outliers.rows import RowScorer
from tamis.analyses.report.findings import Rule
from tamis.analyses.report.notations import create_notation_rule
from tamis.compute import Ints
from tamis.diagnostics import Diagnostic
from tamis.engine.analysis import RunContext
from tamis.features.outliers import patterns
from tamis.features.outliers.cells import LabelCounts, find_nulls, quote_labels, read_labels
from tamis.features.outliers.formats import ColumnFormat, FormatCheck
from tamis.features.outliers.vocabulary import Vocabulary, VocabularyCheck
from tamis.features.statistics import TableStatistics
from tamis.io.arrays import is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.io.diagnostic_types import INVALID_VALUE
from tamis.io.inference.literals import VALUE_NULL_LITERALS, normalize_values
from tamis.io.values import format_quantities, get_quantities, get_vectors, is_quantity, is_vector

Mask = NDArray[np.bool_]

_MAX_QUOTED_COUNT = 3
_CODE_PATTERN = "^[A-Z]{2,3}$"  # Airports and countries are one edit apart by design.
# "None" and "nil" are often valid answers, as in the type of a house's garage.
_PLACEHOLDERS = to_string_array(
    sorted(VALUE_NULL_LITERALS - {"none", "nil"} | {"empty", "unknown", "undefined"})
)


def create_column_rules(
    statistics: TableStatistics, row_scorer: RowScorer, context: RunContext
) -> Iterator[Rule]:
    """Yield the rules of all columns but those that the user left out."""
    scorer, sample = row_scorer.scorer, statistics.get_sample().rows
    vocabularies, formats = {}, {}
    for check in scorer.checks:
        if isinstance(check, VocabularyCheck):
            vocabularies = {each.column.name: each for each in check.vocabularies}
        elif isinstance(check, FormatCheck):
            formats = check.formats
    for name, column in statistics.columns.items():
        if (role := scorer.encoder.roles[name]) in ("ignored", "embedding"):
            continue
        yield from _create_missing_rules(name, statistics, context)
        notation_rule = None
        if column.kind in ("number", "date", "label"):
            notation_rule = create_notation_rule(name, column.kind, sample)
        yield from filter(None, [notation_rule])
        if column.kind == "label":
            vocabulary = vocabularies.get(name)
            labels = (
                vocabulary.column
                if vocabulary
                else LabelCounts.create(name, statistics, sample.typed)
            )
            reported: list[str] = []
            yield from _create_placeholder_rules(labels, reported)
            if not notation_rule:
                if role in ("category", "constant"):
                    yield from _create_variant_rules(labels, reported)
                if vocabulary:
                    yield from _create_spelling_rules(vocabulary, row_scorer.threshold, reported)
                yield from _create_format_rules(labels, formats.get(name, []), reported)
        yield from _create_constant_rules(name, statistics)
    if marginal := scorer.detector.marginal:
        layout = scorer.encoder.get_detector_layout()
        for index, sentinels in marginal.sentinels.items():
            if (name := layout.numeric_names[index]) not in statistics.columns:
                continue
            for sentinel in sentinels:
                low, _, high = marginal.quantiles[index]
                texts = format_quantities(layout.is_date[index], sentinel, low, high)
                description = "{} probably stands for a missing value; others are usually {} to {}."
                find_rows = partial(_find_value, name, sentinel)
                yield Rule("sentinel", name, description.format(*texts), find_rows)


def _create_missing_rules(
    name: str, statistics: TableStatistics, context: RunContext
) -> Iterator[Rule]:
    """Yield the rules for unparsed cells, and for the other missing values."""
    column, row_count = statistics.columns[name], statistics.row_count
    if column.kind == "vector":  # The statistics do not count the missing entries of a vector.
        is_array = is_array_schema(statistics.get_sample().rows.typed.schema)
        description, find_rows = (
            "An entry is missing or infinite.",
            partial(_find_missing, name, False),
        )
        yield Rule("missing_values", None if is_array else name, description, find_rows)
        return
    if not (count := row_count - column.value_count):
        return
    if column.kind == "empty":
        yield Rule("empty_column", name, "No row has a value.", count=count)
        return
    sample, is_exact = statistics.get_sample().rows, True
    events = [d for d in context.diagnostics if d.type == INVALID_VALUE and d.column == name]
    offsets = np.flatnonzero(_find_unparsed(name, sample))
    if has_unparsed := bool(events or len(offsets)):
        unparsed_count = sum(event.count or 0 for event in events)
        if context.is_persistent or not events:  # Earlier runs' diagnostics are not stored.
            estimate = round(len(offsets) * row_count / len(sample))
            unparsed_count, is_exact = max(unparsed_count, estimate), len(sample) == row_count
        cells = sample.cells[name].take(to_arrow(offsets)).to_pylist()
        description = _describe_unparsed(column.kind, cells, events)
        find_rows = partial(_find_unparsed, name)
        yield Rule("unparsed_cells", name, description, find_rows, unparsed_count, is_exact)
        count = max(0, count - unparsed_count)
    description = f"{column.value_count:,} of {row_count:,} rows have a value."
    severity = "medium" if 2 * count > row_count else None
    find_rows = partial(_find_missing, name, has_unparsed)
    yield Rule("missing_values", name, description, find_rows, count, is_exact, severity)


def _describe_unparsed(kind: str, cells: list[str], events: Sequence[Diagnostic]) -> str:
    if not cells:
        return str(events[0])
    expected = events[0].details["expected"] if events else f"a {kind}"
    frequent = [cell for cell, _ in Counter(cells).most_common()]
    return f"Counted as missing for not being {expected}: {_join(quote_labels(*frequent))}."


def _create_constant_rules(name: str, statistics: TableStatistics) -> Iterator[Rule]:
    column = statistics.columns[name]
    if not 1 < column.value_count == statistics.row_count:
        return
    if column.kind in ("number", "date") and column.minimum == column.maximum:
        value = format_quantities(column.kind == "date", column.minimum)[0]
    elif [*column.label_counts.values()] == [column.value_count]:
        value = quote_labels(*column.label_counts)[0]
    else:
        return
    yield Rule("constant_column", name, f"Every value is {value}.", count=column.value_count)


def _create_label_rule(kind: str, column: LabelCounts, labels: list[str], description: str) -> Rule:
    """Return the rule for the rows that have one of `labels`."""
    value_set = to_string_array(labels)
    is_listed = ~find_nulls(pc.index_in(column.labels, value_set=value_set))
    count = None if column.is_sampled else int(column.counts[is_listed].sum())
    return Rule(
        kind, column.name, description, partial(_find_labels, column.name, value_set), count
    )


def _create_placeholder_rules(column: LabelCounts, reported: list[str]) -> Iterator[Rule]:
    """Yield the rule for blank labels and those such as "n/a", and add them to `reported`."""
    keys = pc.ascii_lower(pc.utf8_trim_whitespace(column.labels))
    is_placeholder = ~find_nulls(pc.index_in(keys, value_set=_PLACEHOLDERS))
    lengths = to_float_array(pc.utf8_length(keys))
    if len(other_lengths := np.unique(lengths[~is_placeholder])) == 1 and other_lengths[0] <= 2:
        is_placeholder &= lengths != other_lengths[0]  # "NA" among codes, or "-" beside "+".
    if labels := _take_by_count(column, is_placeholder):
        reported += labels
        description = f"{_join(quote_labels(*labels))} counted as a label, not as missing."
        yield _create_label_rule("placeholders", column, labels, description)


def _create_variant_rules(column: LabelCounts, reported: list[str]) -> Iterator[Rule]:
    """Yield the rule for labels that equal a more frequent one but for case and spaces."""
    groups = defaultdict(list)
    for label in _take_by_count(column, np.ones(len(column.counts), bool)):
        if label not in reported:
            groups["".join(label.casefold().split())].append(label)
    pairs = [(label, usual) for usual, *others in groups.values() for label in others]
    if pairs:
        reported += (labels := [label for label, _ in pairs])
        yield _create_label_rule("label_variants", column, labels, _describe_pairs(pairs))


def _create_spelling_rules(
    vocabulary: Vocabulary, threshold: float, reported: list[str]
) -> Iterator[Rule]:
    """Yield the rule for the misspellings that score above `threshold`."""
    column = vocabulary.column
    corrections = _correct_labels(vocabulary, threshold, column.labels)
    indices = np.flatnonzero(corrections >= 0)
    indices = indices[np.argsort(-column.counts[indices], kind="stable")]
    pairs = [(column.labels[i].as_py(), column.labels[corrections[i]].as_py()) for i in indices]
    if pairs := [pair for pair in pairs if pair[0] not in reported]:
        reported += (labels := [label for label, _ in pairs])
        rule = _create_label_rule("misspelled_labels", column, labels, _describe_pairs(pairs))
        if column.is_sampled:  # Other rows have misspellings that the sample lacks.
            exempt = to_string_array(reported[: -len(labels)])
            rule = replace(rule, find_rows=partial(_find_misspelled, vocabulary, threshold, exempt))
        yield rule


def _create_format_rules(
    column: LabelCounts, formats: list[ColumnFormat], reported: list[str]
) -> Iterator[Rule]:
    exempt = to_string_array(reported)
    if formats and (is_unusual := _test_formats(formats, exempt, column.labels)).any():
        examples = _join(quote_labels(*_take_by_count(column, is_unusual)))
        count = None if column.is_sampled else int(column.counts[is_unusual].sum())
        find_rows = partial(_find_unusual_formats, formats, exempt)
        description = f"{examples}, where {formats[0].description}."
        yield Rule("unusual_format", column.name, description, find_rows, count)


def _take_by_count(column: LabelCounts, is_selected: Mask) -> list[str]:
    indices = np.flatnonzero(is_selected)
    indices = indices[np.argsort(-column.counts[indices], kind="stable")]
    return column.labels.take(to_arrow(indices)).to_pylist()


def _describe_pairs(pairs: list[tuple[str, str]]) -> str:
    return _join([" for ".join(quote_labels(*pair)) for pair in pairs]) + "."


def _join(texts: list[str]) -> str:
    hidden_count = len(texts) - _MAX_QUOTED_COUNT
    return ", ".join(texts[:_MAX_QUOTED_COUNT]) + f" and {hidden_count:,} more" * (hidden_count > 0)


def _find_missing(name: str, has_unparsed: bool, rows: RecordBatch) -> Mask:
    column = rows.typed[name]
    if is_quantity(column.type):
        is_missing = np.isnan(get_quantities(rows.typed, [name])[0])
    elif is_vector(column.type):
        is_missing = ~np.isfinite(get_vectors(column, column.type.list_size)).all(axis=1)
    else:
        is_missing = to_float_array(column.is_null()) == 1
    return is_missing & ~_find_unparsed(name, rows) if has_unparsed else is_missing


def _find_unparsed(name: str, rows: RecordBatch) -> Mask:
    column, is_unparsed = rows.typed[name], np.zeros(len(rows), bool)
    if column.null_count and not pa.types.is_string(column.type) and rows.cells is not rows.typed:
        offsets = np.flatnonzero(to_float_array(column.is_null()))
        if pa.types.is_string(rows.cells[name].type):
            cells = read_labels(rows.cells, name).take(to_arrow(offsets))
            is_unparsed[offsets] = ~find_nulls(normalize_values(cells))
    return is_unparsed


def _find_value(name: str, value: float, rows: RecordBatch) -> Mask:
    return get_quantities(rows.typed, [name])[0] == value


def _find_labels(name: str, labels: pa.Array, rows: RecordBatch) -> Mask:
    return ~find_nulls(pc.index_in(read_labels(rows.typed, name), value_set=labels))


def _find_misspelled(
    vocabulary: Vocabulary, threshold: float, exempt: pa.Array, rows: RecordBatch
) -> Mask:
    name = vocabulary.column.name
    corrections = _correct_labels(vocabulary, threshold, read_labels(rows.typed, name))
    return (corrections >= 0) & ~_find_labels(name, exempt, rows)


def _correct_labels(vocabulary: Vocabulary, threshold: float, labels: pa.Array) -> Ints:
    """Return the index of each label's correction in the vocabulary, or -1."""
    codes, scores, _, corrections = vocabulary.score_labels(labels, False)
    is_code = to_float_array(pc.match_substring_regex(vocabulary.column.labels, _CODE_PATTERN))
    is_misspelled = (scores[:-1] > threshold) & (is_code[corrections] == 0)
    return np.append(np.where(is_misspelled, corrections, -1), -1)[codes]


def _test_formats(formats: list[ColumnFormat], exempt: pa.Array, labels: pa.Array) -> Mask:
    hashes, is_unusual = patterns.compute_patterns(labels), np.zeros(len(labels), bool)
    for column_format in formats:
        is_unusual[column_format.find_violations(labels, hashes)] = True
    return is_unusual & find_nulls(pc.index_in(labels, value_set=exempt))


def _find_unusual_formats(formats: list[ColumnFormat], exempt: pa.Array, rows: RecordBatch) -> Mask:
    return _test_formats(formats, exempt, read_labels(rows.typed, formats[0].name))
