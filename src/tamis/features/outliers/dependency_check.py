"""Cells that violate a dependency between columns, and the column to repair."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tamis.anomaly.component import CERTAIN_SCORE
from tamis.compute import Floats, Ints
from tamis.features.outliers.cells import RULE_WEIGHT, quote_labels
from tamis.features.outliers.dependencies import Dependency, find_dependencies, read_cells
from tamis.features.outliers.findings import Finding, TableCheck, TableRows
from tamis.io.values import format_quantities, is_quantity

_MAX_NAMED_DEPENDENTS = 2  # The fewest that show that the determinant is at fault.


class DependencyCheck(TableCheck):
    """Tests the dependencies of `sample` among the columns in `kinds`, which gives their kinds."""

    weight = RULE_WEIGHT

    def __init__(self, sample: pa.Table, kinds: dict[str, str]) -> None:
        self._columns, self.dependencies = find_dependencies(sample, kinds)

    def score(self, rows: TableRows) -> Floats:
        scores = np.zeros(len(rows.typed))
        for _, indices, _ in self._find_violations(self._read_columns(rows.typed)):
            scores[indices] = CERTAIN_SCORE
        return scores

    def explain(self, rows: TableRows) -> Iterator[Finding]:
        """Name the columns of a greedy vertex cover of each row's violated dependencies."""
        cells = self._read_columns(rows.typed)
        violations: dict[int, list[tuple[Dependency, int]]] = defaultdict(list)
        for dependency, indices, codes in self._find_violations(cells):
            for row, code in zip(indices.tolist(), codes.tolist(), strict=True):
                violations[row].append((dependency, code))
        for row, remaining in violations.items():
            while remaining:
                # Dependents are counted first, so that they win ties.
                degrees = Counter(dependency.dependent for dependency, _ in remaining)
                degrees.update(dependency.determinant for dependency, _ in remaining)
                name = max(degrees, key=degrees.__getitem__)
                text = self._describe_cell(name, cells[name][row].as_py(), remaining)
                yield Finding(row, CERTAIN_SCORE, (name,), text, f"{name} inconsistent", 1.0)
                remaining = [
                    (dependency, code)
                    for dependency, code in remaining
                    if name not in (dependency.determinant, dependency.dependent)
                ]

    def _read_columns(self, typed: pa.Table) -> dict[str, pa.Array]:
        """Return the cells of the columns that `typed` has with a usable type."""
        types = dict(zip(typed.column_names, typed.schema.types, strict=True))
        return {
            name: read_cells(typed, name, column.kind)
            for name, column in self._columns.items()
            if name in types and (column.kind == "label" or is_quantity(types[name]))
        }

    def _find_violations(
        self, cells: dict[str, pa.Array]
    ) -> Iterator[tuple[Dependency, Ints, Ints]]:
        """Yield each dependency, the rows that violate it, and their expected codes."""
        codes = {name: self._columns[name].compute_codes(cells[name]) for name in cells}
        for dependency in self.dependencies:
            if dependency.determinant in codes and dependency.dependent in codes:
                groups = codes[dependency.determinant]
                indices = dependency.find_violations(groups, codes[dependency.dependent])
                yield dependency, indices, dependency.expected[groups[indices]]

    def _describe_cell(
        self, name: str, value: str | float | None, violations: list[tuple[Dependency, int]]
    ) -> str:
        for dependency, code in violations:
            if dependency.dependent == name:
                values = [self._columns[name].values[code].as_py()] + [value] * (value is not None)
                expected, text, *_ = *self._format_values(name, values), "missing"
                return f"{name} {text} (rows with this {dependency.determinant} have {expected})"
        details = []
        for dependency, code in violations:
            if dependency.determinant == name:
                other = self._columns[dependency.dependent]
                [expected] = self._format_values(other.name, [other.values[code].as_py()])
                details.append(f"{other.name} {expected}")
        [text] = self._format_values(name, [value])
        detail = " and ".join(details[:_MAX_NAMED_DEPENDENTS])
        return f"{name} {text} (rows with this {name} have {detail})"

    def _format_values(self, name: str, values: list) -> list[str]:
        kind = self._columns[name].kind
        return (
            quote_labels(*values) if kind == "label" else format_quantities(kind == "date", *values)
        )
