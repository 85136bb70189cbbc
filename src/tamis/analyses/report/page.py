"""The report as one HTML page."""

import os
from base64 import b64encode
from typing import Any

import numpy as np
from markupsafe import Markup

from tamis.analyses.report.content import ReportContent
from tamis.analyses.report.findings import Finding
from tamis.analyses.report.profiles import ColumnProfile, build_profiles, find_associations
from tamis.features.retention import IndexedRows
from tamis.formatting import truncate_text
from tamis.io.arrays import expand_arrays
from tamis.io.embedding_columns import drop_embeddings
from tamis.io.output_rows import build_output_rows
from tamis.io.tables import take_rows
from tamis.render.figures import COLORS, draw_coverage, render_figure
from tamis.render.html import MAX_CELL_WIDTH, Grid, PageLimits, build_grid, render_template
from tamis.render.images import ImageRenderer
from tamis.render.map import (
    Projection,
    create_cluster_layers,
    create_cross_layer,
    create_ring_layer,
    draw_map,
)

MAX_PAGE_BYTES = 4_800_000
_IMAGE_SAMPLE_ROWS = 1000
_MAX_TOOLTIP_COLUMNS = 20
_MAX_EXAMPLE_COLUMNS = 24
_OUTLIER_COLUMNS = "tamis_odd", "tamis_count"


def render_report(report: ReportContent, title: str | None = None) -> bytes:
    """Return the page, in less than `MAX_PAGE_BYTES`."""
    images = None
    if report.image_size:
        sample = report.state.features.statistics.get_sample(_IMAGE_SAMPLE_ROWS)
        images = ImageRenderer(expand_arrays(sample.rows.typed), report.image_size)
    series_figure = report.series and render_figure(report.series.plot(), "png")
    statistics, limits = report.state.features.statistics, PageLimits()
    pixel_columns = {*(images.columns if images else ())}
    names = expand_arrays(drop_embeddings(statistics.get_sample(1).rows.typed)).column_names
    names = [name for name in names if name not in pixel_columns]
    profiles = build_profiles(statistics, names[: limits.columns])
    compared = [name for name in report.summary.compared if name not in pixel_columns]
    fixed_values = {
        "associations": find_associations(statistics, compared),
        "sample_size": len(statistics.get_sample().keys),
        "title": title or truncate_text(os.path.basename(report.summary.source.rstrip("/")), 80),
        "report": report,
        "notes": [*map(str, report.diagnostics)],
        "colors": COLORS,
        "coverage": Markup(render_figure(draw_coverage(report.coverage), "svg").decode()),
        "signal": series_figure and b64encode(series_figure).decode(),
    }
    while True:
        values = _build_tables(report, profiles, limits, images) | _build_map(
            report, limits, images
        )
        html = render_template("report.html", **fixed_values, **values).encode()
        if len(html) <= MAX_PAGE_BYTES or limits == limits.halve():
            return html
        limits = limits.halve()


def _build_tables(
    report: ReportContent,
    profiles: list[ColumnProfile],
    limits: PageLimits,
    images: ImageRenderer | None,
) -> dict[str, Any]:
    features = report.state.features
    treatments = features.get_encoder().describe_columns()
    pixel_columns = {*(images.columns if images else ())}
    column_count = expand_arrays(
        drop_embeddings(features.statistics.get_sample(1).rows.typed)
    ).num_columns
    views = {name: view.batch for name, view in report.clusters.get_named_views().items()}
    shares, centers, typical = views["shares"], views["centers"], views["typical"]
    center_images = images if pixel_columns <= {*centers.typed.column_names} else None
    hidden = () if report.outliers.n_odd else _OUTLIER_COLUMNS
    series_views = report.series.get_views() if report.series else []
    return {
        "column_count": column_count,
        "pixel_count": len(pixel_columns),
        "columns": [
            (profile, truncate_text(profile.name, MAX_CELL_WIDTH), treatments.get(profile.name))
            for profile in profiles[: limits.columns]
        ],
        "hidden_column_count": column_count - len(pixel_columns) - len(profiles[: limits.columns]),
        "findings": _build_findings(report, limits),
        "preview": _build_indexed_grid(report.preview, limits),
        "picks": build_grid(report.summary.batch, limits, images),
        "groups": build_grid(shares, limits),
        "rules": build_grid(views["rules"], limits) if "rules" in views else None,
        "centers": build_grid(centers, limits, center_images, pixel_columns),
        "typical": build_grid(typical, limits, images),
        "outliers": build_grid(report.outliers.batch, limits, images, hidden),
        "incidents": [(view.title, build_grid(view.batch, limits)) for view in series_views],
    }


def _build_findings(report: ReportContent, limits: PageLimits) -> list[tuple[Finding, Grid | None]]:
    """Return the leading findings with their examples, in which the finding's column is first."""
    example_limits = PageLimits(columns=min(_MAX_EXAMPLE_COLUMNS, limits.columns))
    return [
        (each, each.examples and _build_indexed_grid(each.examples, example_limits, each.column))
        for each in report.findings[: limits.rows]
    ]


def _build_indexed_grid(rows: IndexedRows, limits: PageLimits, first: str | None = None) -> Grid:
    """Return the cells as they were written, after their row indices."""
    names = sorted(rows.rows.typed.column_names, key=lambda name: name != first)
    batch = rows.rows.map_tables(lambda table: table.select(names))
    batch = build_output_rows(batch, {"tamis_row": rows.indices})
    return build_grid(batch, limits, is_verbatim=True)


def _build_map(
    report: ReportContent, limits: PageLimits, images: ImageRenderer | None
) -> dict[str, Any]:
    """Return the map, and for each of its layers the rows behind the markers."""
    projection = Projection(report.state.features, limits.markers // (4 if images else 1))
    sample, row_indices = projection.sample.rows, projection.sample.indices
    labels = report.clusters.labeler.compute_labels(sample.typed)
    layers = create_cluster_layers(projection.project(sample.typed), labels)
    sample = sample.map_tables(drop_embeddings).map_tables(expand_arrays)
    tooltip_limits = PageLimits(limits.markers, min(_MAX_TOOLTIP_COLUMNS, limits.columns))
    tooltips = {}
    for layer, label in zip(layers, np.unique(labels).tolist(), strict=True):
        members = np.flatnonzero(labels == label)
        titles = [f"Row {index:,}, cluster {label}" for index in row_indices[members].tolist()]
        grid = build_grid(sample.take(members), tooltip_limits, images)
        tooltips[layer.name] = _build_tooltips(grid, titles)

    outliers = report.outliers
    for name, result, offsets, create_layer in (
        ("Representative", report.summary, np.arange(len(report.summary.batch)), create_ring_layer),
        ("Odd", outliers, np.flatnonzero(outliers.scores > outliers.level), create_cross_layer),
    ):
        rows = result.batch.take(offsets := offsets[: limits.rows])
        points = projection.project(take_rows(result.get_encodable_rows(), offsets))
        layers.append(create_layer(name, points))
        titles = [f"{name} row {index:,}" for index in rows.typed["tamis_row"].to_pylist()]
        grid = build_grid(rows, tooltip_limits, images, ["tamis_row", "tamis_odd"])
        tooltips[name] = _build_tooltips(grid, titles)
    figure = draw_map(layers, projection.project(report.clusters.get_encodable_rows()))
    return {
        "map": Markup(render_figure(figure, "svg").decode()),
        "tooltips": tooltips,
        "marker_count": len(row_indices),
        "map_share": projection.variance_share,
    }


def _build_tooltips(grid: Grid, titles: list[str]) -> dict[str, Any]:
    return {"titles": titles, "names": grid.headings, "rows": grid.rows, "pictures": grid.images}
