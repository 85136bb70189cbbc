"""The comparison of two tables: tests of each column, of relations, and of the whole rows."""

import numpy as np

from tamis.compute import serial_blas
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.drift.significance import SIGNIFICANCE_LEVEL
from tamis.errors import InputError
from tamis.features.drift.changes import Change, TableComparison
from tamis.features.drift.columns import compare_column, find_schema_change, summarize_findings
from tamis.features.drift.examples import select_examples
from tamis.features.drift.exclusions import find_exclusions
from tamis.features.drift.findings import ColumnComparison
from tamis.features.drift.relations import PooledSample
from tamis.features.statistics import TableStatistics

#: For each side. An effect size then has a standard error of 0.008, a sixth of a negligible one.
SAMPLE_ROWS = 32_768

EXCLUDED_VALUES = DiagnosticType(
    "excluded_values",
    "Left out, apart from missing values: {names:list} ({role}). "
    "Name a column with {option} to compare it.",
)
LIMITED_RELATIONS = DiagnosticType(
    "limited_relations", "Relations were tested among {count:,} of {total:,} columns."
)

_ROLE_NAMES = {"identifier": "identifiers", "time": "times that advance", "other": "another type"}
# The shares of the significance level. Single columns change most often.
_COLUMN_WEIGHT, _RELATION_WEIGHT, _KERNEL_WEIGHT = 0.55, 0.35, 0.1
_MAX_FEATURE_COUNT = 256  # The tests of relations take quadratic time in it.
_MAX_EXAMPLE_COLUMNS = 8  # More would blur the cells with the least changed columns.


def compare_tables(
    reference: TableStatistics, current: TableStatistics, seed: int
) -> TableComparison:
    """Test whether the rows of `reference` and `current` have the same distribution."""
    for name, side in ("reference", reference), ("current", current):
        if not side.row_count:
            raise InputError(f"the {name} table has no rows to compare")
    with serial_blas():
        return _compare_sides([reference, current], np.random.default_rng(seed))


def _compare_sides(sides: list[TableStatistics], rng: np.random.Generator) -> TableComparison:
    samples = [side.get_sample().rows.typed for side in sides]
    sizes, exclusions = [len(sample) for sample in samples], find_exclusions(sides, samples)
    changes: dict[str, Change] = {}
    columns: dict[str, ColumnComparison] = {}
    for name in sides[0].columns | sides[1].columns:
        if exclusions.get(name) == "ignored":
            changes[name] = Change((name,), "none", 0.0, 1.0, False, "not compared: left out")
        elif schema_change := find_schema_change(name, sides):
            changes[name] = schema_change
        else:
            columns[name] = compare_column(name, sides, samples, name in exclusions, rng)
    names = _select_related_columns(columns, rng)
    is_multivariate = sum(len(columns[name].features) for name in names) > 1
    tested_count = max(1, sum(bool(column.findings) for column in columns.values()))
    weight, regions = (_COLUMN_WEIGHT if is_multivariate else 0.8) / tested_count, []
    for name, column in columns.items():
        findings = [finding.adjust(weight) for finding in column.findings]
        changes[name] = change = summarize_findings(name, findings)
        regions += [f.region for f in findings if f.has_drift and f.region is not None]
        if change.kind == "none" and (role := exclusions.get(name)):
            changes[name] = change._replace(reason=f"not compared: {_ROLE_NAMES.get(role, role)}")

    pooled = PooledSample(columns, sizes, rng)
    stable_names = [name for name in names if not changes[name].has_drift]
    shifted = [
        name for name in names if changes[name].has_drift and changes[name].kind != "missing"
    ]
    for name in sorted(shifted, key=lambda name: -changes[name].effect_size)[:_MAX_EXAMPLE_COLUMNS]:
        reason = changes[name].reason + pooled.describe_changed_group(name, stable_names)
        changes[name] = changes[name]._replace(reason=reason)
    # Negligible changes of many columns must not add up to a changed relation.
    is_aligned = any(changes[name].kind != "none" for name in stable_names)
    relations = pooled.find_relation_changes(stable_names, is_aligned, _RELATION_WEIGHT)
    if not any(change.has_drift for change in [*changes.values(), *relations]):
        relations += pooled.compare_jointly(names, is_aligned, _KERNEL_WEIGHT)
    p_value = min(change.p_value for change in [*changes.values(), *relations])
    ordered = [*changes.values(), *(change for change in relations if change.has_drift)]
    ordered.sort(key=lambda change: (not change.has_drift, -change.effect_size))

    has_drift = ordered[0].has_drift
    drifted = [name for change in ordered if change.has_drift for name in change.columns]
    drifted = [name for name in dict.fromkeys(drifted) if name in columns][:_MAX_EXAMPLE_COLUMNS]
    vanished, new = select_examples(pooled, drifted, regions, sizes) if drifted else ([], [])
    is_negligible = p_value <= SIGNIFICANCE_LEVEL and not has_drift
    diagnostics = _create_diagnostics(columns, exclusions, len(names))
    return TableComparison(has_drift, p_value, is_negligible, ordered, new, vanished, diagnostics)


def _select_related_columns(
    columns: dict[str, ColumnComparison], rng: np.random.Generator
) -> list[str]:
    """Return the columns that have features, or a random subset within `_MAX_FEATURE_COUNT`."""
    names = [name for name, column in columns.items() if column.features]
    order = rng.permutation(len(names))
    totals = np.cumsum([len(columns[names[index]].features) for index in order])
    return [names[index] for index in sorted(order[totals <= _MAX_FEATURE_COUNT])]


def _create_diagnostics(
    columns: dict[str, ColumnComparison], exclusions: dict[str, str], related_count: int
) -> list[Diagnostic]:
    names_by_role: dict[str, list[str]] = {}
    for name, role in exclusions.items():
        if name in columns:
            names_by_role.setdefault(_ROLE_NAMES.get(role, role), []).append(name)
    diagnostics = [
        EXCLUDED_VALUES(
            names=names, role=role, option="--text" if role == "free text" else "--columns"
        )
        for role, names in names_by_role.items()
    ]
    if related_count < (total := sum(bool(column.features) for column in columns.values())):
        diagnostics.append(LIMITED_RELATIONS(count=related_count, total=total))
    return diagnostics
