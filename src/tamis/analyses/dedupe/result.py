"""The result of `dedupe`."""

import shutil
import textwrap
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from tamis.analyses.result import Result
from tamis.compute import Floats, Ints
from tamis.formatting import format_count, format_percent
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_string_array
from tamis.render.view import TableView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEADING_WIDTH = 32  # Two indices of 7 digits, the similarity, and the gaps.
_MIN_TEXT_WIDTH, _MAX_LINES = 16, 3


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DedupeResult(Result):
    """The rows to remove, each with the row that it repeats.

    `rows` has `tamis_row`, `tamis_match` and `tamis_similarity` for every removed row.

    Attributes
    ----------
    indices : ndarray of int
        The rows to remove, in ascending order.
    match_indices : ndarray of int
        For each, the earlier kept row or the row of the reference that it repeats.
    similarities : ndarray of float
        The cosine similarity of each pair, which is 1 for equal rows.
    kept_indices : ndarray of int
        The other rows.
    threshold : float or None
        The lowest similarity of a duplicate, or None if only equal rows match.
    reference : str or None
        The name of the reference.
    """

    indices: Ints
    match_indices: Ints
    similarities: Floats
    threshold: float | None
    reference: str | None
    example_batch: RecordBatch
    wrapped_batch: RecordBatch | None = None
    study: Any = field(default=None, kw_only=True)

    @property
    def kept_indices(self) -> Ints:
        """The rows that are not removed, in ascending order."""
        return np.delete(np.arange(self.n_rows), self.indices)

    def format_headline(self) -> str:
        count = len(self.indices)
        share = f" ({format_percent(count / self.n_rows)})" if count else ""
        verb = "repeats" if count == 1 else "repeat"
        target = f"a row of {self.reference}" if self.reference else "an earlier row"
        return (
            f"{count:,} of {format_count(self.n_rows, 'row')}{share} of {self.source} {verb} "
            f"{target}; {self.n_rows - count:,} kept"
        )

    def format_findings(self) -> list[str]:
        is_written = any(each.code == "pairs_written" for each in self.diagnostics)
        if is_written or len(self.indices) <= len(self.example_batch):
            return []
        return [f"--pairs FILE writes all {len(self.indices):,} pairs."]

    def wrap_examples(self, width: int) -> Self:
        """Return the result with each pair of texts wrapped to equal shares of a terminal's width.

        Parameters
        ----------
        width : int
            The width of the terminal, in characters.

        Returns
        -------
        DedupeResult
            A copy for display.
        """
        table = self.example_batch.typed
        if table.num_columns != 5 or not all(map(pa.types.is_string, table.schema.types[3:])):
            return self
        text_width = max(_MIN_TEXT_WIDTH, (width - _LEADING_WIDTH) // 2)
        wrap = partial(textwrap.wrap, width=text_width, max_lines=_MAX_LINES, placeholder="…")
        lines: list[tuple[str, ...]] = []
        for row, match, similarity, *texts in zip(*table.to_pydict().values(), strict=True):
            leading = [str(row)], [str(match)], [f"{similarity:.3f}"]
            lines += zip_longest(*leading, *(wrap(text or "") for text in texts), fillvalue="")
        columns = [to_string_array([line[index] for line in lines]) for index in range(5)]
        wrapped = RecordBatch.from_table(pa.table(columns, table.column_names))
        return replace(self, wrapped_batch=wrapped)

    def __repr__(self) -> str:
        return Result.__repr__(self.wrap_examples(shutil.get_terminal_size((100, 24)).columns))

    def get_views(self) -> list[TableView]:
        return [TableView(self.format_headline(), self.wrapped_batch or self.example_batch)]

    def plot(self) -> "Figure":
        """Draw the histogram of the similarities.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that is not registered with pyplot.
        """
        from tamis.render.figures import COLORS, Figure

        figure = Figure(figsize=(4.6, 3), layout="constrained")
        axes, lowest = figure.subplots(), min(self.threshold or 1, 0.99)
        axes.hist(np.clip(self.similarities, lowest, 1), 20, range=(lowest, 1), color=COLORS[0])
        axes.set(xlabel="similarity with the match", ylabel="removed rows")
        axes.spines[["top", "right"]].set_visible(False)
        return figure
