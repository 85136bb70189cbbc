"""Tables as HTML. The templates escape all text that they are given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from tamis.formatting import escape_unprintable, format_count, format_percent, truncate_text
from tamis.io.batch import RecordBatch
from tamis.io.values import is_number
from tamis.render.cells import RESULT_COLUMNS, WRAPPED_COLUMNS, format_column, format_heading
from tamis.render.images import ImageRenderer
from tamis.render.view import Displayable

MAX_CELL_WIDTH = 60
_NOTEBOOK_COLUMNS = 40


@dataclass(frozen=True)
class PageLimits:
    """The most rows and columns in a table, and markers on a map."""

    rows: int = 100
    columns: int = 400
    markers: int = 2000

    def halve(self) -> "PageLimits":
        """Return the limits for a page that came out too large."""
        rows, columns = max(12, self.rows // 2), max(12, self.columns // 2)
        return PageLimits(rows, columns, max(100, self.markers // 2))


class Grid(NamedTuple):
    """A table for the templates, with the CSS `classes` of each column."""

    headings: list[str]
    classes: list[str]
    rows: list[Sequence[str]]
    images: list[str]
    omitted: str


def build_grid(
    batch: RecordBatch,
    limits: PageLimits,
    images: ImageRenderer | None = None,
    hidden_columns: Collection[str] = (),
    is_verbatim: bool = False,
) -> Grid:
    """Return the leading rows and columns as text, with any pixels as images.

    With `is_verbatim`, numbers that the source has as text are not rounded.
    """
    shown = batch.slice(0, limits.rows)
    hidden = {*hidden_columns, *(images.columns if images else ())}
    names = [name for name in shown.typed.column_names if name not in hidden]
    omitted = {"more row": len(batch) - len(shown), "more column": len(names) - limits.columns}
    names, columns, classes = names[: limits.columns], [], []
    for name in names:
        cells = shown.cells[name]
        texts = format_column(name, cells, cells if is_verbatim else shown.typed[name])
        if name in WRAPPED_COLUMNS:
            columns.append(texts)
            classes.append("reason")
        else:
            columns.append([truncate_text(text, MAX_CELL_WIDTH) for text in texts])
            is_numeric = is_number(shown.typed[name].type)
            classes.append("number" * is_numeric + " ours" * (name in RESULT_COLUMNS))
    return Grid(
        [truncate_text(format_heading(name), MAX_CELL_WIDTH) for name in names],
        classes,
        list(zip(*columns, strict=True)),
        images.render_rows(shown.typed) if images else [],
        " and ".join(format_count(count, noun) for noun, count in omitted.items() if count > 0),
    )


def render_fragment(result: Displayable) -> str:
    """Return a result's tables and notes, for a notebook."""
    limits = PageLimits(columns=_NOTEBOOK_COLUMNS)
    views = [(view.title, build_grid(view.batch, limits)) for view in result.get_views()]
    notes = [*result.notes, *result.format_findings()]
    return render_template("result.html", views=views, notes=notes)


def render_template(name: str, /, **values: Any) -> str:
    """Return a template of this package, filled with `values`."""
    return _get_environment().get_template(name).render(**values)


@cache
def _get_environment() -> Environment:
    def escape_value(value: Any) -> Any:
        return escape_unprintable(value) if type(value) is str else value

    environment = Environment(
        loader=PackageLoader("tamis.render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=escape_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        truncate_text=truncate_text,
        format_count=format_count,
        format_percent=format_percent,
        zip=zip,
    )
    return environment
