"""What `tamis.report` returns."""

from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import pyarrow as pa

from tamis.analyses.report.content import ReportContent
from tamis.analyses.report.findings import build_findings_table
from tamis.formatting import abbreviate_names, escape_unprintable, format_count
from tamis.io.output_file import OutputFile
from tamis.options import FilePath

if TYPE_CHECKING:
    import pandas

PAGE_SUFFIXES = ".html", ".htm"
_MAX_PRINTED_FINDINGS = 8


class Report(ReportContent):
    """The findings of a table, and its page, which a notebook displays.

    Attributes
    ----------
    findings : list of Finding
        The table's problems, the most serious first.
    rows : pyarrow.Table
        The findings, with the columns `severity`, `kind`, `column`, `count`, `share`, `is_exact`,
        `description` and `example_indices`.
    n_rows : int
        The number of rows read.
    summary, clusters, outliers, series
        The results of those analyses. `series` is None unless the table is shown as one.
    """

    @property
    def n_rows(self) -> int:
        """The number of rows read."""
        return self.state.n_rows

    @cached_property
    def rows(self) -> pa.Table:
        """The findings as an Arrow table."""
        return build_findings_table(self.findings, self.n_rows)

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the findings.

        Returns
        -------
        pandas.DataFrame
            The same columns as `rows`.
        """
        return self.rows.to_pandas()

    def to_html(self, title: str | None = None) -> str:
        """Render the page.

        Parameters
        ----------
        title : str, optional
            The heading. By default it is the source's name.

        Returns
        -------
        str
            A complete HTML document that needs no other file.
        """
        from tamis.analyses.report.page import render_report

        return render_report(self, title).decode()

    def save(self, path: FilePath) -> None:
        """Write the page to a file, which is replaced atomically.

        Parameters
        ----------
        path : str or path-like
            A name that ends in `.html` or `.htm`.
        """
        file = OutputFile(path, PAGE_SUFFIXES)
        file.read_restrictions |= self.state.read_restrictions
        file.refuse_inputs([self.summary.source])
        write_page(self, file)

    def format_findings(self) -> list[str]:
        """Return a headline, and a line for each of the most serious findings."""
        total = format_count(len(self.findings), "finding") if self.findings else "No findings"
        lines = [f"{total} in {format_count(self.n_rows, 'row')}{':' if self.findings else '.'}"]
        abbreviations = abbreviate_names(self.state.features.statistics.columns)
        for finding in self.findings[:_MAX_PRINTED_FINDINGS]:
            name = finding.column
            subject = "" if name is None else f" in {abbreviations.get(name, name)}"
            count = finding.format_count(self.n_rows)
            lines.append(f"- {finding.title}{subject}, {count}. {finding.description}")
        if (hidden_count := len(self.findings) - _MAX_PRINTED_FINDINGS) > 0:
            lines.append(f"- and {hidden_count:,} more.")
        return lines

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page's styles and script cannot reach the notebook.
        return (
            '<iframe title="Tamis report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 48rem; border: 0" srcdoc="{escape(self.to_html())}">'
            "</iframe>"
        )

    def __repr__(self) -> str:
        return "\n".join(map(escape_unprintable, self.format_findings()))


def write_page(report: Report, file: OutputFile, title: str | None = None) -> None:
    """Render `report` and write it to `file`."""
    html = report.to_html(title).encode()
    with file.open_atomic() as stream:
        stream.write(html)
