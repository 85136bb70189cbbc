"""Discovery of approximate functional dependencies between two columns.

A *group* is the rows with one value of the determinant, and its *expected* value is their mode in
the dependent. The null model is an exact dependency with sporadic errors, at the same rate in all
groups. A group with more exceptions than that allows is *mixed*, as two cities of one name are, and
is not tested. The error rate is the measure g3 of Kivinen and Mannila (1995).
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.compute import Ints
from tamis.features.outliers.cells import (
    MAX_ERROR_SHARE,
    MAX_FAULT_SHARE,
    MIN_COUNT_RATIO,
    compute_count_limit,
    find_nulls,
    is_sporadic,
    read_indices,
    read_labels,
)
from tamis.io.buffers import to_arrow, to_float_array
from tamis.io.tables import take_rows
from tamis.io.values import get_quantities

MISSING_CODE = -1
# These bound the screening of pairs at 33 million comparisons, and a row's cost at 128 lookups.
_SCREENING_ROWS, _MAX_COLUMN_COUNT, _MAX_DEPENDENCY_COUNT = 2048, 128, 128
_MIN_TESTED_ROWS = round(1 / MAX_ERROR_SHARE)  # With fewer, one exception is too many.
# The determinant removes this share of the errors of guessing the dependent's mode (the lambda of
# Goodman and Kruskal 1954). Otherwise every column would determine one that is almost constant.
_MIN_ERROR_REDUCTION = 1 - 1 / (MIN_COUNT_RATIO + 1)
_MAX_MIXED_SHARE = 2 * MAX_ERROR_SHARE  # Of the rows. An evenly split group is half exceptions.


class CodedColumn(NamedTuple):
    """The distinct `values` of a column of `kind` "label", "number" or "date"."""

    name: str
    kind: str
    values: pa.Array

    def compute_codes(self, cells: pa.Array) -> Ints:
        """Return each cell's index in `values`, `len(values)` if unknown, or `MISSING_CODE`."""
        codes = read_indices(pc.index_in(cells, value_set=self.values), len(self.values))
        return np.where(find_nulls(cells), MISSING_CODE, codes) if cells.null_count else codes


class Dependency(NamedTuple):
    """The `expected` code of `dependent` for each code of `determinant`, or -1 if it is not tested.

    `expected` ends with the entries for unknown and missing. A missing dependent violates the
    dependency only if it `includes_gaps`.
    """

    determinant: str
    dependent: str
    expected: Ints
    includes_gaps: bool

    def find_violations(self, determinant_codes: Ints, dependent_codes: Ints) -> Ints:
        """Return the indices of the rows that violate the dependency."""
        expected = self.expected[determinant_codes]
        indices = np.flatnonzero((expected != dependent_codes) & (expected >= 0))
        return indices if self.includes_gaps else indices[dependent_codes[indices] != MISSING_CODE]


def read_cells(typed: pa.Table, name: str, kind: str) -> pa.Array:
    """Return a column as strings if `kind` is "label", and otherwise as finite floats."""
    if kind == "label":
        return read_labels(typed, name)
    values = get_quantities(typed, [name])[0] + 0.0  # The sum turns -0.0 into 0.0.
    validity = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    return pa.Array.from_buffers(
        pa.float64(), len(values), [validity, to_arrow(values).buffers()[1]]
    )


def find_dependencies(
    sample: pa.Table, kinds: dict[str, str]
) -> tuple[dict[str, CodedColumn], list[Dependency]]:
    """Return the dependencies that involve a label column, after the columns that they use."""
    names = sorted(kinds, key=lambda name: kinds[name] != "label")[:_MAX_COLUMN_COUNT]
    if len(names) < 2 or kinds[names[0]] != "label" or len(sample) < _MIN_TESTED_ROWS:
        return {}, []
    # In random order, because neighbors in a sorted table agree without any dependency.
    rows = np.random.default_rng(0).choice(len(sample), min(len(sample), _SCREENING_ROWS), False)
    subsample = take_rows(sample.select(names), rows)
    encoded = [_encode_column(subsample, name, kinds[name]) for name in names]
    is_label = np.array([kinds[name] == "label" for name in names])
    # Fractions are measurements. A label that follows one has exceptions near its class boundaries.
    is_key = np.array([not _has_fractions(column) for column, _ in encoded])
    is_allowed = (is_label[:, None] | is_label) & is_key[:, None] & ~np.eye(len(names), dtype=bool)
    pairs = screen_pairs(np.stack([codes for _, codes in encoded], axis=1), is_allowed)
    columns, codes, dependencies = {}, {}, []
    for name in {names[index]: None for pair in pairs for index in pair}:
        columns[name], codes[name] = _encode_column(sample, name, kinds[name])
    for determinant, dependent in ((names[first], names[second]) for first, second in pairs):
        if fitted := fit_dependency(codes[determinant], codes[dependent]):
            dependencies.append(Dependency(determinant, dependent, *fitted))
    used = {name for each in dependencies for name in (each.determinant, each.dependent)}
    return {name: column for name, column in columns.items() if name in used}, dependencies


def screen_pairs(codes: Ints, is_allowed: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the pairs of a determinant and a dependent column that may have a dependency.

    Two rows of a group disagree at about twice the error rate. One sort by a determinant gives such
    pairs of rows for all dependents. The best determinants of each dependent come first.
    """
    codes = codes.astype(np.int16)

    def compute_disagreement(first: Ints, second: Ints) -> tuple[np.ndarray, np.ndarray]:
        is_complete = (first >= 0) & (second >= 0)
        pair_counts = np.maximum(1, is_complete.sum(axis=0, dtype=np.int16))
        return ((first != second) & is_complete).sum(axis=0, dtype=np.int16), pair_counts

    baseline = np.divide(*compute_disagreement(codes[1:], codes[:-1]))
    max_rates = np.minimum(2 * MAX_ERROR_SHARE + _MAX_MIXED_SHARE / 2, baseline / 2)
    rates = np.full((codes.shape[1], codes.shape[1]), np.inf)
    for index in np.flatnonzero(is_allowed.any(axis=1)):
        column = codes[:, index]
        order = np.argsort(column, kind="stable")
        ordered = column[order]
        starts = np.flatnonzero((ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0))
        if len(starts) >= _MIN_TESTED_ROWS:
            counts, pair_counts = compute_disagreement(
                codes[order[starts]], codes[order[starts + 1]]
            )
            is_candidate = (counts < max_rates * pair_counts) & (pair_counts >= _MIN_TESTED_ROWS)
            is_candidate &= is_allowed[index]
            rates[index, is_candidate] = ((counts + 1) / pair_counts)[is_candidate]
    ranks = rates.argsort(axis=0, kind="stable").argsort(axis=0)
    pairs = np.argwhere(np.isfinite(rates))
    best = np.argsort(ranks[tuple(pairs.T)], kind="stable")[:_MAX_DEPENDENCY_COUNT]
    return [(first, second) for first, second in pairs[best].tolist()]


def fit_dependency(determinant: Ints, dependent: Ints) -> tuple[Ints, bool] | None:
    """Return `Dependency.expected` and `includes_gaps` if the codes have a dependency."""
    group_count, width = int(determinant.max()) + 1, int(dependent.max()) + 2
    pairs = (determinant.astype(np.int64) + 1) * width + dependent + 1
    if (group_count + 1) * width <= 4 * len(pairs):
        pairs = np.flatnonzero(counts := np.bincount(pairs))
        counts = counts[pairs]
    else:
        pairs, counts = np.unique(pairs, return_counts=True)
    groups, values = pairs // width - 1, pairs % width - 1
    is_gap, is_complete = (groups >= 0) & (values < 0), (groups >= 0) & (values >= 0)
    gap_counts = np.bincount(groups[is_gap], counts[is_gap], group_count)
    groups, values, counts = groups[is_complete], values[is_complete], counts[is_complete]

    sizes = np.bincount(groups, counts, group_count)
    best = np.zeros(group_count, np.int64)
    np.maximum.at(best, groups, counts * width + values)
    mode_counts, modes = np.divmod(best, width)
    is_exception, exception_counts = values != modes[groups], sizes - mode_counts
    is_large = sizes > MIN_COUNT_RATIO
    is_tested = is_large & (mode_counts >= MIN_COUNT_RATIO * exception_counts)
    is_tested[groups[is_exception & ~is_sporadic(counts, mode_counts[groups])]] = False
    error_rate = exception_counts[is_tested].sum() / max(1, sizes[is_tested].sum())
    is_tested &= exception_counts <= compute_count_limit(error_rate * sizes)

    row_count, error_count = sizes[is_tested].sum(), exception_counts[is_tested].sum()
    if row_count < max(_MIN_TESTED_ROWS, (1 - _MAX_MIXED_SHARE) * sizes[is_large].sum()):
        return None
    totals = np.bincount(values, counts * is_tested[groups])
    max_error_count = (1 - _MIN_ERROR_REDUCTION) * (row_count - totals.max())
    # Exceptions with the values of other groups are one fault. A loose relation also gives those.
    is_swapped = is_exception & is_tested[groups] & np.isin(values, modes[is_tested])
    if (
        error_count >= max_error_count
        or error_count > MAX_ERROR_SHARE * row_count
        or counts[is_swapped].sum() > compute_count_limit(MAX_FAULT_SHARE * row_count)
    ):
        return None
    gap_counts = gap_counts[is_tested]
    clustered_count = gap_counts[~is_sporadic(gap_counts, mode_counts[is_tested])].sum()
    includes_gaps = 2 * clustered_count <= gap_counts.sum() <= MAX_ERROR_SHARE * row_count
    expected = np.append(np.where(is_tested, modes, -1), [-1, -1]).astype(np.int32)
    return expected, bool(includes_gaps)


def _encode_column(typed: pa.Table, name: str, kind: str) -> tuple[CodedColumn, Ints]:
    encoded = read_cells(typed, name, kind).dictionary_encode()
    return CodedColumn(name, kind, encoded.dictionary), read_indices(encoded.indices, MISSING_CODE)


def _has_fractions(column: CodedColumn) -> bool:
    return column.kind != "label" and bool((to_float_array(column.values) % 1).any())
