"""The comparison of one column of any type: its presence, type, missing share and values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.drift.significance import scan_cells
from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.drift.changes import Change
from tamis.features.drift.findings import ColumnComparison, Feature, Finding, format_shares
from tamis.features.drift.labels import compare_labels
from tamis.features.drift.numbers import compare_numbers
from tamis.features.drift.text import compare_texts
from tamis.features.drift.vectors import compare_vectors
from tamis.features.statistics import TableStatistics
from tamis.io.buffers import to_float_array
from tamis.io.embedding_columns import get_embedding_name
from tamis.io.values import get_quantities

_MISSING_WEIGHT = 0.15  # Of the column's significance level, if it has missing values.
_TYPE_NAMES = {"number": "numbers", "date": "dates", "label": "text", "other": "another type"}


def find_schema_change(name: str, sides: Sequence[TableStatistics]) -> Change | None:
    """Return the change if the column was added or removed, or if its type differs."""
    first, second = (side.columns.get(name) for side in sides)
    if first is None or second is None:
        kind = "added" if first is None else "removed"
        reason = f"column {kind} ({_describe_type(first or second or ColumnStatistics())})"
    elif "empty" in (first.kind, second.kind) or _describe_type(first) == _describe_type(second):
        return None
    else:
        kind, reason = "type", f"type changed: {_describe_type(first)} → {_describe_type(second)}"
    return Change((name,), kind, np.pi, 0.0, True, reason)  # Cohen's h for disjoint values.


def compare_column(
    name: str,
    sides: Sequence[TableStatistics],
    samples: Sequence[pa.Table],
    is_excluded: bool,
    rng: np.random.Generator,
) -> ColumnComparison:
    """Test a column without a schema change. If `is_excluded`, test its missing share only."""
    columns, split = [side.columns[name] for side in sides], len(samples[0])
    kind, is_missing = columns[0].kind, None
    if is_excluded or "empty" in (kind, columns[1].kind):
        result = ColumnComparison(
            [],
            [],
            [],
            lambda row: (
                f"{name} {'missing' if is_missing is not None and is_missing[row] else 'present'}"
            ),
        )
    elif get_embedding_name(name) in samples[0].column_names:
        result = compare_texts(name, samples, rng)
    elif kind == "label":
        result = compare_labels(name, columns, [sample[name] for sample in samples])
    elif kind in ("number", "date"):
        values = np.concatenate([get_quantities(sample, [name])[0] for sample in samples])
        result, is_missing = compare_numbers(name, values, split, kind == "date"), np.isnan(values)
    else:
        result = compare_vectors(name, columns[0], samples, rng)
    sizes = sides[0].row_count, sides[1].row_count
    counts = np.array(
        [[size - column.value_count] for size, column in zip(sizes, columns, strict=True)]
    )
    if not 0 < counts.sum() < sum(sizes):
        return result
    if is_missing is None:
        is_missing = (
            np.concatenate([to_float_array(pc.is_null(sample[name])) for sample in samples]) == 1
        )
    shares = format_shares(*counts[:, 0] / sizes)
    reason = f"missing {shares} ({counts[0, 0]:,} → {counts[1, 0]:,} rows)"
    missing = Finding("missing", scan_cells(counts, sizes)[0], lambda: reason, is_missing)
    findings = [finding.adjust(1 - _MISSING_WEIGHT) for finding in result.findings]
    features = [] if is_excluded else [*result.features, Feature(f"{name} is missing", is_missing)]
    return result._replace(findings=[*findings, missing.adjust(_MISSING_WEIGHT)], features=features)


def summarize_findings(name: str, findings: Sequence[Finding]) -> Change:
    """Return the change that the column's `findings`, adjusted for the whole table, amount to."""
    p_value = min((finding.evidence.p_value for finding in findings), default=1.0)
    significant = [finding for finding in findings if finding.evidence.is_significant]
    drifted = [finding for finding in significant if finding.has_drift]
    if not (candidates := drifted or significant):
        effect = findings[0].evidence.effect_size if findings else 0.0
        texts = [f.describe() for f in findings if f.kind in ("new_labels", "vanished_labels")]
        reason = f"{texts[0]}, which may be chance" if texts else "no change found"
        return Change((name,), "none", effect, p_value, False, reason)
    # A change shows in several tests. The most specific one that accounts for enough of it comes
    # first, and the strongest is added if it is far stronger.
    candidates = [each for each in candidates if not each.is_fallback] or candidates
    strongest = max(candidates, key=lambda finding: finding.evidence.effect_size)
    max_effect = strongest.evidence.effect_size
    main = next(each for each in candidates if each.evidence.effect_size >= max_effect / 4)
    shown = [main, strongest] if main.evidence.effect_size < max_effect / 2 else [main]
    shown = [strongest, main] if strongest.kind == "missing" else shown
    shown += [each for each in drifted if each.kind in ("missing", "new_labels", "vanished_labels")]
    reason = "; ".join(dict.fromkeys(finding.describe() for finding in shown))
    reason = reason if drifted else f"negligible: {reason}"
    return Change(
        (name,),
        shown[0].kind,
        max(each.evidence.effect_size for each in shown),
        p_value,
        bool(drifted),
        reason,
    )


def _describe_type(column: ColumnStatistics) -> str:
    if column.kind in ("vector", "sparse"):
        return f"{'sparse ' * (column.kind == 'sparse')}vectors of {column.width:,} numbers"
    return _TYPE_NAMES.get(column.kind, column.kind)
