"""The comparison of a column of labels, from exact counts where the statistics have them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Ints
from tamis.drift.significance import compare_histograms, scan_cells
from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.drift.findings import (
    MAX_FEATURE_COUNT,
    ColumnComparison,
    Feature,
    Finding,
    format_shares,
)
from tamis.formatting import format_count, format_list, truncate_text
from tamis.io.buffers import to_float_array
from tamis.io.values import cast_to_text

_RARE_COUNTS = (1, 4, 16)  # Labels of at most these pooled counts are also tested together.
_LISTED_LABEL_COUNT = 2


def compare_labels(
    name: str, statistics: Sequence[ColumnStatistics], samples: Sequence[pa.ChunkedArray]
) -> ColumnComparison:
    """Compare a column, given its `statistics` and `samples` on both sides."""
    chunks = [
        chunk.cast(pa.large_string()) for side in samples for chunk in cast_to_text(side).chunks
    ]
    encoded = pc.dictionary_encode(pa.concat_arrays(chunks))
    sampled_labels = encoded.dictionary.to_pylist()
    codes = np.nan_to_num(to_float_array(encoded.indices), nan=-1).astype(np.int64)

    def describe_row(row: int) -> str:
        return (
            f"{name} {_quote_label(sampled_labels[codes[row]]) if codes[row] >= 0 else 'missing'}"
        )

    mappings = [column.label_counts for column in statistics]
    is_exact = all(sum(column.label_counts.values()) == column.value_count for column in statistics)
    if not is_exact:
        parts = np.split(codes, [len(samples[0])])
        mappings = [Counter(sampled_labels[code] for code in part[part >= 0]) for part in parts]
    if not all(mappings):
        return ColumnComparison([], [], [], describe_row)
    labels = sorted({*mappings[0], *mappings[1]})
    counts = np.array([[mapping.get(label, 0) for label in labels] for mapping in mappings])
    indices = {label: index for index, label in enumerate(labels)}
    row_labels = np.array([*(indices.get(label, -1) for label in sampled_labels), -1])[codes]
    findings = _test_counts(labels, counts, row_labels, is_exact)
    top = np.argsort(-counts.sum(axis=0), kind="stable")[:MAX_FEATURE_COUNT]
    groups = [Feature(f"{name} is {_quote_label(labels[i])}", row_labels == i) for i in top]
    # The second of two labels repeats the first.
    features = groups[: len(labels) - 1] if len(labels) <= 2 else groups
    return ColumnComparison(findings, features, groups if features else [], describe_row)


def _test_counts(
    labels: list[str], counts: Ints, row_labels: Ints, is_exact: bool
) -> list[Finding]:
    sizes, totals = (int(counts[0].sum()), int(counts[1].sum())), counts.sum(axis=0)
    shares, prefix = counts / counts.sum(axis=1, keepdims=True), "" if is_exact else "about "

    def describe_shares() -> str:
        differences = np.abs(np.sqrt(shares[0]) - np.sqrt(shares[1]))
        return "; ".join(
            f"{_quote_label(labels[index])} {prefix}{format_shares(*shares[:, index])}"
            for index in np.argsort(-differences, kind="stable")[:_LISTED_LABEL_COUNT]
        )

    def describe_exclusive_labels(side: int) -> str:
        indices = np.flatnonzero(counts[1 - side] == 0)
        indices = indices[np.argsort(-totals[indices], kind="stable")]
        names = format_list([_quote_label(labels[i]) for i in indices], _LISTED_LABEL_COUNT)
        noun = format_count(len(indices), "new label" if side else "vanished label")
        return f"{noun} in {format_count(totals[indices].sum(), 'row')}: {names}"

    def create_finding(cell_counts: Ints, members: Sequence[Ints], weight: float) -> Finding:
        evidence, index = scan_cells(cell_counts, sizes)
        region, evidence = np.isin(row_labels, members[index]), evidence.adjust(weight)
        cell_shares = shares[:, members[index]].sum(axis=1)
        side = int(cell_shares.argmax())
        if is_exact and not cell_shares.min():
            kind = "new_labels" if side else "vanished_labels"
            return Finding(kind, evidence, lambda: describe_exclusive_labels(side), region)
        if len(members[index]) > 1:
            noun = format_count(len(members[index]), "rare label")
            text = f"{noun}: {prefix}{format_shares(*cell_shares)}"
            return Finding("labels", evidence, lambda: text, region)
        return Finding("labels", evidence, describe_shares, region)

    # A rare label is tested apart from the frequent ones, whose noise would outweigh it.
    is_rare = totals <= totals.sum() / MAX_FEATURE_COUNT**2 + _RARE_COUNTS[-1]
    rare_sets = {tuple(np.flatnonzero(totals <= count)) for count in _RARE_COUNTS}
    rare = [np.array(members) for members in sorted(rare_sets) if len(members) > 1]
    rare += [*np.flatnonzero(is_rare)[:, None]]
    findings = [
        create_finding(np.array([counts[:, i].sum(axis=1) for i in family]).T, family, weight)
        for family, weight in ((rare, 0.5), ([*np.flatnonzero(~is_rare)[:, None]], 0.25))
        if family
    ]
    return [
        *findings,
        Finding("labels", compare_histograms(counts, sizes).adjust(0.25), describe_shares),
    ]


def _quote_label(label: str) -> str:
    return f"'{truncate_text(label)}'"
