"""What `compare` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tamis.analyses.compare.sides import ONE_SIDED_KINDS, Side, normalize_name
from tamis.analyses.result import Result
from tamis.features.drift import Change, TableComparison
from tamis.formatting import format_count, format_list, format_p_value
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_string_array
from tamis.render.view import TableView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEADING_COLUMN_COUNT = 3  # tamis_row, tamis_share and tamis_reason
_CLOSEST_COUNT = 3  # The changes that are shown if there is no drift.


@dataclass(frozen=True, repr=False, eq=False)
class CompareResult(Result):
    """What changed: one row for each column and changed relation, the largest drift first.

    Attributes
    ----------
    has_drift : bool
        Whether the tables differ significantly, and by more than a negligible amount.
    p_value : float
        For the hypothesis that the rows of both tables have the same distribution.
    is_negligible : bool
        Whether the difference is significant, but too small to be called drift.
    new_rows, vanished_rows : pyarrow.Table
        Rows of the current table that stand for what is new, and of the reference for what has
        vanished, with `tamis_row`, `tamis_share` and `tamis_reason`.
    row_counts : tuple of int
        The row counts of the reference and of the current table.
    """

    comparison: TableComparison
    sides: tuple[Side, Side]
    row_counts: tuple[int, int]
    split_time: str | None
    new_batch: RecordBatch
    vanished_batch: RecordBatch

    @property
    def has_drift(self) -> bool:
        """Whether the tables differ significantly, and by more than a negligible amount."""
        return bool(self.comparison.has_drift)

    @property
    def p_value(self) -> float:
        """The p-value of the whole comparison."""
        return float(self.comparison.p_value)

    @property
    def is_negligible(self) -> bool:
        """Whether the difference is significant, but too small to be called drift."""
        return bool(self.comparison.is_negligible)

    @property
    def new_rows(self) -> pa.Table:
        """Rows of the current table that stand for what is new."""
        return self.new_batch.typed

    @property
    def vanished_rows(self) -> pa.Table:
        """Rows of the reference that stand for what has vanished."""
        return self.vanished_batch.typed

    def get_shown_changes(self) -> list[Change]:
        """Return the drifted changes or, if there are none, those that come closest."""
        changes = self.comparison.changes
        return [change for change in changes if change.has_drift] or changes[:_CLOSEST_COUNT]

    def count_drifted_changes(self) -> tuple[int, int]:
        """Return the numbers of drifted columns and of drifted relations."""
        kinds = [change.kind for change in self.comparison.changes if change.has_drift]
        return len(kinds) - kinds.count("relation"), kinds.count("relation")

    def format_verdict(self) -> str:
        """Return a few words on whether the tables differ."""
        if self.has_drift:
            return "Drift"
        return "A negligible difference" if self.is_negligible else "No drift"

    def format_headline(self) -> str:
        reference, current = (side.name for side in self.sides)
        scope = f"between {reference} and {current}"
        if self.split_time:
            scope = f"in {self.source} before and after {self.split_time}"
        counts = zip(self.count_drifted_changes(), ("column", "relation"), strict=True)
        changed = " and ".join(format_count(count, noun) for count, noun in counts if count)
        return f"{self.format_verdict()} {scope}{f': {changed} changed' if changed else ''}"

    def format_findings(self) -> list[str]:
        reference, current = self.row_counts
        text = format_p_value(self.p_value)
        return [
            f"Compared {format_count(len(self.compared), 'column')}, "
            f"{format_count(reference, 'row')} against {current:,}: "
            f"p {text if text.startswith('<') else f'= {text}'}. "
            "The effect size is in standard deviations."
        ]

    def get_views(self) -> list[TableView]:
        changes, title = _group_one_sided(self.get_shown_changes()), self.format_headline()
        effect_sizes = np.array([change.effect_size for change in changes], float)
        columns = {
            "column": to_string_array([", ".join(change.columns) for change in changes]),
            "effect size": to_arrow(effect_sizes.round(2)),
            "p-value": to_string_array([format_p_value(change.p_value) for change in changes]),
            "tamis_reason": to_string_array([change.reason for change in changes]),
        }
        if not any(self.count_drifted_changes()):
            title += "; these columns come closest"
        table = pa.Table.from_arrays([*columns.values()], list(columns))
        views = [
            TableView(title, RecordBatch.from_table(table)),
            TableView(f"New rows ({self.sides[1].name})", self._reorder_columns(self.new_batch)),
            TableView(
                f"Vanished rows ({self.sides[0].name})", self._reorder_columns(self.vanished_batch)
            ),
        ]
        return views[:1] + [view for view in views[1:] if len(view.batch)]

    def to_html(self) -> str:
        """Render the offline page that `tamis compare -o` writes.

        Returns
        -------
        str
            A complete HTML document.
        """
        from tamis.analyses.compare.page import render_comparison

        sample_sizes = tuple(len(side.statistics.sample) for side in self.sides)
        return render_comparison(
            self.comparison.changes,
            self.sides,
            self._reorder_columns(self.new_batch),
            self._reorder_columns(self.vanished_batch),
            self.source if self.split_time else None,
            is_sampled=sample_sizes != self.row_counts,
            row_counts=self.row_counts,
            verdict=self.format_verdict(),
            findings=self.format_findings(),
            notes=self.notes,
            drift_counts=self.count_drifted_changes(),
            new_share=sum(row.share for row in self.comparison.new_rows),
            vanished_share=sum(row.share for row in self.comparison.vanished_rows),
        )

    def plot(self) -> "Figure":
        """Draw both distributions of each of the most changed columns."""
        from tamis.analyses.compare.plot import draw_changes

        return draw_changes(self.get_shown_changes(), self.sides, self.format_headline())

    def _reorder_columns(self, rows: RecordBatch) -> RecordBatch:
        """Return example `rows` with the changed columns first, where a narrow table shows them."""
        changes = [each for each in self.get_shown_changes() if each.kind not in ONE_SIDED_KINDS]
        keys = dict.fromkeys(normalize_name(name) for each in changes for name in each.columns)
        ranks, names = {key: rank for rank, key in enumerate(keys)}, rows.typed.column_names
        leading, others = names[:_LEADING_COLUMN_COUNT], names[_LEADING_COLUMN_COUNT:]
        others.sort(key=lambda name: ranks.get(normalize_name(name), len(ranks)))
        return rows.map_tables(lambda table: table.select(leading + others))


def _group_one_sided(changes: list[Change]) -> list[Change]:
    """Return `changes` with one entry for several removed columns, and one for several added."""
    groups = []
    for kind in ONE_SIDED_KINDS:
        members = [change for change in changes if change.kind == kind]
        if len(members) > 1:
            reason = f"{kind}: {format_list([change.columns[0] for change in members])}"
            title = format_count(len(members), "column")
            members = [members[0]._replace(columns=(title,), reason=reason)]
        groups += members
    return groups + [change for change in changes if change.kind not in ONE_SIDED_KINDS]
