"""What every analysis returns: some of the user's own rows, and what was found about them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.analysis import RunContext
from tamis.engine.state import PipelineState
from tamis.formatting import format_count
from tamis.io.batch import RecordBatch
from tamis.render.view import TableView

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

SHORTFALL = DiagnosticType(
    "too_few_distinct_rows",
    "Asked for {requested}, but the compared columns hold only {count:,} distinct.",
)
_ROWS_EXCLUDED = DiagnosticType(
    "rows_excluded", "Left out {count:noun=row} for missing or infinite values."
)
NO_USABLE_ROWS = "every row has a missing or infinite value; fill those"


@dataclass(frozen=True, repr=False, eq=False)
class Result(ABC):
    """Rows of a source, with added columns whose names start with `tamis_`.

    Attributes
    ----------
    rows : pyarrow.Table
        The result rows.
    source : str
        The name of the source.
    n_rows : int
        The number of rows read.
    compared : list of str
        The columns that were compared.
    diagnostics : list of Diagnostic
        What was skipped, guessed or changed, each with a `code`, `column`, `line` and `count`.
    notes : list of str
        The diagnostics as messages.
    study : PipelineState
        The state that the result was computed from.
    """

    batch: RecordBatch
    source: str
    n_rows: int
    compared: list[str]
    diagnostics: list[Diagnostic]
    study: PipelineState = field(kw_only=True)
    source_rows: pa.Table | None = field(default=None, kw_only=True)

    @property
    def rows(self) -> pa.Table:
        """The rows as an Arrow table."""
        return self.batch.typed

    @property
    def notes(self) -> list[str]:
        """The diagnostics as messages."""
        return [*map(str, self.diagnostics)]

    def get_encodable_rows(self) -> pa.Table:
        """Return `rows` for the encoder, which needs the embeddings of text columns."""
        has_text = self.study.embedder and self.study.embedder.columns
        return self.source_rows if has_text and self.source_rows is not None else self.rows

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the rows.

        Returns
        -------
        pandas.DataFrame
            The same columns as `rows`.
        """
        return self.rows.to_pandas()

    @abstractmethod
    def plot(self) -> "Figure":
        """Draw the result.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that is not registered with pyplot.
        """

    @abstractmethod
    def format_headline(self) -> str:
        """Return one line that says what the rows are."""

    @abstractmethod
    def format_findings(self) -> list[str]:
        """Return sentences about the result as a whole."""

    def get_views(self) -> list[TableView]:
        """Return the tables that a person is shown."""
        return [TableView(self.format_headline(), self.batch)]

    def _repr_html_(self) -> str:
        from tamis.render.html import render_fragment

        return render_fragment(self)

    def __repr__(self) -> str:
        from tamis.render.terminal import format_plain_text

        return format_plain_text(self)


def get_common_fields(
    state: PipelineState, context: RunContext, diagnostics: list[Diagnostic], scaled: bool = True
) -> dict[str, Any]:
    """Return the fields of `Result` but `batch`. `scaled` says whether encoded rows were used."""
    encoder = state.features.get_encoder()
    described = encoder.get_diagnostics(scaled)
    described += state.embedder.get_diagnostics() if state.embedder else []
    return {
        "source": context.source_name,
        "n_rows": state.n_rows,
        "compared": list(encoder.compared_columns),
        "diagnostics": [*described, *context.diagnostics, *diagnostics],
        "study": state,
    }


def diagnose_excluded_rows(row_count: int) -> list[Diagnostic]:
    """Return a diagnostic if any rows had nothing to compare."""
    return [_ROWS_EXCLUDED(count=row_count)] if row_count else []


def diagnose_shortfall(found_count: int, k: int, noun: str) -> list[Diagnostic]:
    """Return a diagnostic if fewer than `k` were found."""
    requested = format_count(k, noun)
    return [SHORTFALL(count=found_count, requested=requested)] if found_count < k else []
