"""A comparison as one HTML page."""

import os
from base64 import b64encode
from typing import Any, NamedTuple

from markupsafe import Markup

from tamis.analyses.compare.profiles import ColumnProfile
from tamis.analyses.compare.sides import ONE_SIDED_KINDS, Side
from tamis.features.drift import Change
from tamis.formatting import format_p_value, truncate_text
from tamis.io.batch import RecordBatch
from tamis.render.distributions import MAX_BAR_COUNT, SAMPLE_COLORS, draw_bar_chart, draw_histogram
from tamis.render.html import MAX_CELL_WIDTH, PageLimits, build_grid, render_template

# A column's card takes up to 4 kB and a relation's 120 kB, so that a page stays under 5 MB.
_MAX_COLUMN_CARDS, _MAX_RELATION_CARDS = 200, 12
_MAX_NAME_LENGTH = 80


class _Card(NamedTuple):
    title: str
    change: Change
    chart: Markup
    summary: list[tuple[str, str, str]]


def render_comparison(
    changes: list[Change],
    sides: tuple[Side, Side],
    new_rows: RecordBatch,
    vanished_rows: RecordBatch,
    split_source: str | None,
    **values: Any,
) -> str:
    """Return the page. `split_source` is the source whose periods the `sides` are, if any.

    `values` are passed to its template.
    """
    columns = [change for change in changes if change.kind != "relation"]
    relations = [change for change in changes if change.kind == "relation" and change.has_drift]
    cards = [_create_column_card(change, sides) for change in columns[:_MAX_COLUMN_CARDS]]
    drifted = [card for card in cards if card.change.has_drift]
    names = [_get_base_name(side.name) for side in sides]
    if names[0] == names[1]:
        names = [side.name for side in sides]
    names = [truncate_text(name, _MAX_NAME_LENGTH) for name in names]
    prefix = (
        f"{truncate_text(_get_base_name(split_source), _MAX_NAME_LENGTH)}: " if split_source else ""
    )
    return render_template(
        "compare.html",
        **values,
        title=prefix + " → ".join(names),
        is_split=split_source is not None,
        names=names,
        colors=SAMPLE_COLORS,
        changed=[card for card in drifted if card.change.kind not in ONE_SIDED_KINDS],
        one_sided=[card for card in drifted if card.change.kind in ONE_SIDED_KINDS],
        unchanged=[card for card in cards if not card.change.has_drift],
        hidden_column_count=len(columns) - len(cards),
        relations=[_create_relation_card(each, sides) for each in relations[:_MAX_RELATION_CARDS]],
        hidden_relation_count=len(relations) - _MAX_RELATION_CARDS,
        new_rows=build_grid(new_rows, PageLimits()),
        vanished_rows=build_grid(vanished_rows, PageLimits()),
        format_p_value=format_p_value,
    )


def _get_base_name(name: str) -> str:
    return os.path.basename(name.rstrip("/")) or name


def _create_column_card(change: Change, sides: tuple[Side, Side]) -> _Card:
    profile, chart = ColumnProfile(change.columns[0], sides), Markup()
    if profile.is_quantity:
        chart = draw_histogram(profile.get_values(), is_date=profile.is_date)
    elif profile.has_labels:
        counts, totals, labels = profile.compute_label_shares()
        if change.has_drift and change.kind != "missing":
            # Only the most changed labels, so that the bars of rare ones are not scaled to nothing.
            labels = labels[:MAX_BAR_COUNT]
            counts = [side and {label: side.get(label, 0) for label in labels} for side in counts]
        chart = draw_bar_chart(counts, (), totals)
    title = truncate_text(profile.name, MAX_CELL_WIDTH)
    return _Card(title, change, chart, profile.format_summary())


def _create_relation_card(change: Change, sides: tuple[Side, Side]) -> _Card:
    from tamis.analyses.compare.plot import draw_relation
    from tamis.render.figures import render_figure

    chart = Markup()
    if len(change.columns) > 1:
        image = b64encode(render_figure(draw_relation(change.columns, sides), "png")).decode()
        template = Markup('<img alt="A scatter plot of both sides" src="data:image/png;base64,{}">')
        chart = template.format(image)
    title = ", ".join(truncate_text(name, MAX_CELL_WIDTH) for name in change.columns)
    return _Card(title, change, chart, [])
