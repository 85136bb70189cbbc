"""The records that a comparison of two tables returns."""

from typing import NamedTuple

from tamis.diagnostics import Diagnostic


class Change(NamedTuple):
    """How one column, or a relation between columns, differs.

    Attributes
    ----------
    columns : tuple of str
        One column, or those of a relation with the changed one first.
    kind : str
        "level", "spread", "shape", "missing", "labels", "new_labels", "vanished_labels", "added",
        "removed", "topics", "type", "relation" or "none".
    effect_size : float
        The shift of a normal distribution, in standard deviations, that is as large a change.
    p_value : float
        Adjusted for all tests of the comparison.
    has_drift : bool
        Whether the change is significant and not negligible.
    reason : str
        One line in the column's units. A figure from the sample is marked "about".
    """

    columns: tuple[str, ...]
    kind: str
    effect_size: float
    p_value: float
    has_drift: bool
    reason: str


class ExampleRow(NamedTuple):
    """The row at `position` in a side's `get_sample()`, which stands for `share` of that side."""

    position: int
    share: float
    reason: str


class TableComparison(NamedTuple):
    """The result of `compare_tables`. `is_negligible` means significant but too small to matter."""

    has_drift: bool
    p_value: float
    is_negligible: bool
    changes: list[Change]
    new_rows: list[ExampleRow]
    vanished_rows: list[ExampleRow]
    diagnostics: list[Diagnostic]
