"""What `cluster` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tamis.analyses.cluster.description import Description
from tamis.analyses.cluster.labeling import ClusterLabeler
from tamis.analyses.result import Result
from tamis.compute import Floats, Ints
from tamis.formatting import format_count, format_list
from tamis.io.batch import RecordBatch
from tamis.io.options import ReadOptions
from tamis.io.output_rows import build_output_rows
from tamis.io.sources import open_source
from tamis.render.view import TableView

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class ClusterResult(Result):
    """One typical row for each cluster, the largest cluster first.

    Attributes
    ----------
    k : int
        The number of clusters.
    centres : pyarrow.Table
        The centers, in the source's units. Unlike the `tamis_centre_*` columns, they are unrounded.
    indices : ndarray of int
        The typical rows' positions in the source.
    weights : ndarray of float
        The number of rows in each cluster.
    cost : float
        The mean distance to the cluster's center.
    separation : float or None
        The mean silhouette, if the number of clusters was chosen from the data.
    is_clear : bool
        False if the number was chosen, and the data has no clear groups.
    """

    centres: pa.Table
    indices: Ints
    weights: Floats
    cost: float
    separation: float | None
    is_clear: bool
    labeler: ClusterLabeler
    description: Description = field(kw_only=True)

    @property
    def k(self) -> int:
        """The number of clusters."""
        return len(self.weights)

    def predict(self, source: Any, **read_options: Any) -> Ints:
        """Assign rows to the clusters.

        Parameters
        ----------
        source : path, frame or array
            Rows with the compared columns.
        **read_options
            `sep`, `encoding` and the other options of the reader.

        Returns
        -------
        ndarray of int
            Each row's cluster; -1 for noise, or for a row with nothing to compare.
        """
        opened = open_source(source, ReadOptions(**read_options))
        opened.type_hints = self.study.type_hints
        batches = opened.read_batches()
        tables = (self.labeler.encoder.align_columns(batch.typed) for batch in batches)
        labels = (self.labeler.compute_labels(self.study.embed_table(each)) for each in tables)
        return np.concatenate([np.empty(0, int), *labels])

    def format_headline(self) -> str:
        noun = "cluster" if self.is_clear else "segment"
        clusters, rows = format_count(self.k, noun), format_count(self.n_rows, "row")
        return f"{clusters} among {rows} in {self.source}"

    def format_findings(self) -> list[str]:
        findings = [f"Mean distance to the centre: {self.cost:.4g}."] if self.k else []
        if self.separation is not None and self.is_clear:
            findings.append(f"Chose k = {self.k} from the data. Give k for another number.")
        elif self.separation is not None:
            findings.append(
                "There are no clear groups, so these are segments of one continuous spread. "
                "Give k for another number."
            )
        return findings + self.format_decisive_columns()

    def get_views(self) -> list[TableView]:
        return list(self.get_named_views().values())

    def get_named_views(self) -> dict[str, TableView]:
        """Return the views in display order. "rules" and "profiles" are absent if empty."""
        description, clusters = self.description, self.rows.column(0)

        def select_columns(title: str, columns: list[Any]) -> TableView:
            return TableView(title, self.batch.map_tables(lambda t: t.select([0, *columns])))

        def add_clusters(title: str, table: pa.Table) -> TableView:
            batch = RecordBatch.from_table(table)
            return TableView(title, build_output_rows(batch, {"tamis_cluster": clusters}))

        views = {"shares": select_columns(self.format_headline(), [1, 2])}
        if self.rows["tamis_rule"].null_count < self.k:
            views["rules"] = select_columns(
                "Rules", ["tamis_rule", "tamis_precision", "tamis_recall"]
            )
        if description.profiles.num_columns:
            views["profiles"] = add_clusters("Described columns", description.profiles)
        views["centers"] = add_clusters("Centres", description.displayed_centers)
        source_columns = range(3, self.rows.num_columns - len(description.columns))
        return views | {"typical": select_columns("Typical rows", list(source_columns))}

    def format_decisive_columns(self) -> list[str]:
        """Return a finding if one column reproduces the clusters although others were compared."""
        if not (names := self.description.decisive_columns):
            return []
        subject = f"Column {names[0]}" if len(names) == 1 else f"Each of {format_list(names)}"
        return [
            f"{subject} alone decides the split: a rule on it reproduces nearly all labels. "
            f"Ignore {'it' if len(names) == 1 else 'them'} to see what the other columns show."
        ]

    def plot(self) -> "Figure":
        """Draw a two-dimensional map of a sample of the source, colored by cluster."""
        from tamis.render.map import draw_cluster_map

        features, title = self.study.features, self.format_headline()
        rows = self.get_encodable_rows()
        return draw_cluster_map(features, rows, self.labeler.compute_labels, title)
