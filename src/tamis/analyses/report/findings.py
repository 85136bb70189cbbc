"""The problems of a table, each with a count and example rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.features.retention import IndexedRows
from tamis.formatting import format_percent
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_string_array

SEVERITIES = "high", "medium", "low"
#: The title and the usual severity of each kind. High ones change results without any sign.
KINDS = {
    "malformed_rows": ("Malformed rows", "high"),
    "duplicate_rows": ("Duplicate rows", "high"),
    "mixed_formats": ("Mixed formats", "high"),
    "sentinel": ("Sentinel value", "high"),
    "unparsed_cells": ("Unparsed cells", "high"),
    "duplicate_content": ("Duplicates apart from identifiers", "medium"),
    "label_variants": ("Labels that differ by case or spacing", "medium"),
    "misspelled_labels": ("Misspelled labels", "medium"),
    "placeholders": ("Placeholders for missing values", "medium"),
    "empty_column": ("Empty column", "medium"),
    "unusual_format": ("Unusual format", "low"),
    "missing_values": ("Missing values", "low"),
    "constant_column": ("Constant column", "low"),
}


@dataclass(frozen=True)
class Finding:
    """One problem of a table.

    Attributes
    ----------
    kind : str
        A stable code, such as "duplicate_rows".
    severity : str
        "high", "medium" or "low".
    column : str or None
        The column, or None if it concerns whole rows.
    count : int
        The number of rows that have the problem.
    is_exact : bool
        False if `count` is an estimate.
    description : str
        The details, in one sentence.
    example_indices : list of int
        The indices of a few of those rows.
    """

    kind: str
    severity: str
    column: str | None
    count: int
    is_exact: bool
    description: str
    examples: IndexedRows | None = field(default=None, repr=False, compare=False)

    @property
    def title(self) -> str:
        """The kind, in words."""
        return KINDS[self.kind][0]

    @property
    def example_indices(self) -> list[int]:
        """The indices of the example rows."""
        return self.examples.indices.tolist() if self.examples else []

    def format_count(self, row_count: int) -> str:
        """Return `about 1,200 rows (3%)`, for a table of `row_count` rows."""
        rows = f"{self.count:,} row{'s' * (self.count != 1)}"
        share = format_percent(min(1, self.count / row_count))
        share = ">99%" if share == "100%" and self.count < row_count else share
        return f"{'' if self.is_exact else 'about '}{rows} ({share})"


@dataclass(frozen=True)
class Rule:
    """A possible finding, whose `count` is set if the first pass gives it.

    `find_rows` must be picklable. It returns whether each row has the problem or, for duplicates,
    a float that is equal within a group of rows and is -inf for all other rows.
    """

    kind: str
    column: str | None
    description: str
    find_rows: Callable[[RecordBatch], NDArray] | None = None
    count: int | None = None
    is_exact: bool = True
    severity: str | None = None


def sort_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings by severity, then in the order of `KINDS`, then by descending count."""
    kinds = list(KINDS)
    return sorted(
        findings, key=lambda f: (SEVERITIES.index(f.severity), kinds.index(f.kind), -f.count)
    )


def build_findings_table(findings: Sequence[Finding], row_count: int) -> pa.Table:
    """Return one row for each finding."""
    counts = np.array([finding.count for finding in findings], np.int64)
    columns = {
        name: to_string_array([getattr(finding, name) for finding in findings])
        for name in ("severity", "kind", "column")
    }
    columns |= {
        "count": to_arrow(counts),
        "share": to_arrow(counts / row_count),
        "is_exact": to_arrow(np.array([finding.is_exact for finding in findings], bool)),
        "description": to_string_array([finding.description for finding in findings]),
        "example_indices": pa.array([f.example_indices for f in findings], pa.list_(pa.int64())),
    }
    return pa.table(columns)
