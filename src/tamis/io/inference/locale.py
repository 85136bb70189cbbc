"""Resolution of ambiguous cells, such as 1.234 and 01/02/2024."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from tamis.errors import InputError
from tamis.io.buffers import contains_any_byte
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import DATE_ORDER_CHANGED, DATE_ORDER_GUESSED, DECIMAL_MARK_GUESSED
from tamis.io.inference.date_styles import (
    find_regular_order,
    infer_date_style,
    parse_in_best_orders,
)
from tamis.io.inference.dates import DateStyle, parse_dates, parse_iso_dates
from tamis.io.inference.hints import ColumnHint
from tamis.io.inference.literals import normalize_values, parse_numbers
from tamis.io.location import quote_excerpt
from tamis.io.raw_batch import RawBatch

_UNAMBIGUOUS_POINT = re.compile(r"-?(\d*\.(\d\d?|\d{4,})|0\.\d+)([eE][-+]?\d+)?")
_FIELD_NAMES = {"d": "day", "m": "month", "y": "year"}


class LocaleResolver:
    """Each column's decimal mark in each file, and its date style."""

    def __init__(self) -> None:
        self._marks: dict[str, dict[str, str]] = {}
        self._last_marks: dict[tuple[str, str], str] = {}
        self._styles: dict[str, DateStyle] = {}
        self._hinted_styles: dict[str, DateStyle] = {}
        self._guessed_names: set[str] = set()
        self._majority = ("", 0), "."

    def get_decimal_mark(self, file_name: str, name: str) -> str | None:
        """Return the mark of column `name` in a file, or None if no cell has required one."""
        return self._marks.get(file_name, {}).get(name)

    def get_date_style(self, name: str) -> DateStyle | None:
        """Return the date style of column `name`, or None if no cell has required one."""
        return self._styles.get(name)

    def add_hint(self, name: str, hint: ColumnHint, separator: str) -> None:
        """Use `hint` for the cells of column `name` that are ambiguous."""
        if hint.decimal_mark:
            self._last_marks[name, separator] = hint.decimal_mark
        if hint.date_style:
            self._hinted_styles[name] = hint.date_style

    def get_locale(self, name: str, separator: str) -> tuple[str | None, DateStyle | None]:
        """Return the decimal mark and date style of column `name` in files with `separator`."""
        style = self._styles.get(name) or self._hinted_styles.get(name)
        return self._last_marks.get((name, separator)), style

    def update(self, batch: RawBatch, types: dict[str, pa.DataType], context: ReadContext) -> bool:
        """Add the evidence of `batch`. Return whether some of its cells are still ambiguous."""
        marks = self._marks.setdefault(batch.file_name, {})
        unmarked, is_order_ambiguous = [], False
        for name, cells in _get_text_columns(batch):
            if types[name] == pa.float64() and name not in marks and not context.options.decimal:
                if mark := _detect_mark(cells):
                    marks[name] = self._last_marks[name, batch.sep] = mark
                elif mark is None:
                    unmarked.append((name, cells))
            elif pa.types.is_timestamp(types[name]) and name not in self._styles:
                is_order_ambiguous |= self._update_date_style(name, cells, context)
        implied = {name: self._infer_mark(batch, name, cells) for name, cells in unmarked}
        if None in implied.values():
            return True
        for name, mark in implied.items():
            marks[name] = self._last_marks[name, batch.sep] = mark or "."
        return is_order_ambiguous and not self._styles

    def resolve_decimal_mark(
        self, batch: RawBatch, name: str, cells: pa.Array, context: ReadContext
    ) -> str:
        """Return the decimal mark of `cells`. Raise if it matters and there is no evidence."""
        if mark := context.options.decimal or self._infer_mark(batch, name, cells):
            return mark
        cells = normalize_values(cells)
        row = _count_votes(parse_numbers(cells, "."), parse_numbers(cells, ","))[2]
        if row is not None:
            problem = (
                f"in {quote_excerpt(cells[row].as_py())} the mark may set off decimals or thousands"
            )
            if not context.is_live:
                raise InputError(
                    f"{batch.locate_row(row)}: {problem}; give --decimal . or --decimal ,"
                )
            context.report(DECIMAL_MARK_GUESSED(column=name))
        return "."

    def resolve_dates(
        self, batch: RawBatch, name: str, cells: pa.Array, context: ReadContext
    ) -> pa.Array:
        """Parse the dates in `cells`. Without evidence, an order is guessed and reported."""
        if name not in self._styles:
            if (values := parse_iso_dates(cells)) is not None:
                return values
            self._guess_date_style(batch, name, cells, context)
        style = self._styles.get(name) or self._hinted_styles.get(name, DateStyle())
        values = parse_dates(cells, style)
        if values.null_count == cells.null_count:
            return values
        order, swapped = next(iter(parse_in_best_orders(cells).items()))
        current_votes, swapped_votes, _ = _count_votes(values, swapped)
        if swapped_votes <= max(current_votes, 0 if name in self._guessed_names else 10):
            return values
        row = pc.indices_nonzero(pc.and_(values.is_null(), swapped.is_valid()))[0].as_py()
        fields = "day and year" if "ymd" in (order, style.order) else "day and month"
        problem = f"{quote_excerpt(cells[row].as_py())} has {fields} the other way round"
        location = batch.locate_row(row)
        if not context.is_live:
            raise InputError(f"{location}: {problem}; give --date-format")
        context.report(
            DATE_ORDER_CHANGED(
                column=name, line=location.line, location=str(location), problem=problem
            )
        )
        self._styles[name] = infer_date_style(cells, order)
        self._guessed_names.discard(name)
        return parse_dates(cells, self._styles[name])

    def _update_date_style(self, name: str, cells: pa.Array, context: ReadContext) -> bool:
        """Set the style if `cells` or a hint determine it. Return whether they are ambiguous."""
        if context.options.date_format or parse_iso_dates(cells) is not None:
            return False
        cells = normalize_values(cells)
        readings, hint = parse_in_best_orders(cells), self._hinted_styles.get(name)
        if hint and hint.order in readings:
            self._styles[name] = hint
            self._guessed_names.add(name)
        elif {"dmy", "mdy"} <= readings.keys():
            return _find_order_conflict(readings) is not None
        elif len(readings) == 1:
            self._styles[name] = infer_date_style(cells, *readings)
        return False

    def _guess_date_style(
        self, batch: RawBatch, name: str, cells: pa.Array, context: ReadContext
    ) -> None:
        """Choose among the orders that fit: by regular steps, other columns, or convention."""
        readings = parse_in_best_orders(cells)
        if (row := _find_order_conflict(readings)) is None:
            if (style := infer_date_style(cells, next(iter(readings)))) != DateStyle():
                self._styles[name] = style
                self._guessed_names.add(name)
            return
        cell = cells[row].as_py()
        is_dotted = bool(re.match(r"\d+\.", cell))
        known = [s.order for key, s in self._styles.items() if key not in self._guessed_names]
        preferred = [*(["dmy"] * is_dotted), *known, *(s.order for s in self._styles.values())]
        preferred += ["dmy" if batch.sep == ";" else "mdy", *readings]
        default = next(order for order in preferred if order in readings)
        order = default if default in known else find_regular_order(readings) or default
        self._styles[name] = infer_date_style(cells, order)
        # Year-first dates are unusual with separators other than hyphens.
        has_rival = len(readings.keys() - (set() if "-" in cell else {"ymd"})) > 1
        if order != default or (has_rival and not is_dotted and order not in known):
            self._guessed_names.add(name)
            first = _FIELD_NAMES[order[0]]
            context.report(DATE_ORDER_GUESSED(column=name, first=first, cell=quote_excerpt(cell)))

    def _infer_mark(self, batch: RawBatch, name: str, cells: pa.Array) -> str | None:
        """Return the mark implied by the column, other columns, earlier files or the separator."""
        marks = self._marks.get(batch.file_name, {})
        if name in marks:
            return marks[name]
        if marks:
            if (key := (batch.file_name, len(marks))) != self._majority[0]:  # Marks are only added.
                self._majority = key, Counter(marks.values()).most_common(1)[0][0]
            return self._majority[1]
        if mark := self._last_marks.get((name, batch.sep)):
            return mark
        return (
            "."
            if batch.sep == "," or (batch.sep != ";" and not contains_any_byte(cells, b","))
            else None
        )


def _get_text_columns(batch: RawBatch) -> list[tuple[str, pa.Array]]:
    columns = zip(batch.cells.column_names, batch.cells.columns, strict=True)
    return [(name, column.chunk(0)) for name, column in columns if column.type == pa.string()]


def _detect_mark(cells: pa.Array) -> str | None:
    """Return the mark that most cells require, '' if either fits, or None if ambiguous."""
    if not contains_any_byte(cells, b".,"):
        return ""
    if not contains_any_byte(cells, b",") and any(
        map(_UNAMBIGUOUS_POINT.fullmatch, filter(None, cells[:8].to_pylist()))
    ):
        return "."
    cells = normalize_values(cells)
    points, commas, conflict_row = _count_votes(
        parse_numbers(cells, "."), parse_numbers(cells, ",")
    )
    if points or commas:
        return "." if points >= commas else ","
    return "" if conflict_row is None else None


def _find_order_conflict(readings: dict[str, pa.Array]) -> int | None:
    """Return the index of a cell whose date depends on the order, if there is one."""
    first, *others = readings.values()
    rows = (_count_votes(first, other)[2] for other in others)
    return next((row for row in rows if row is not None), None)


def _count_votes(first: pa.Array, second: pa.Array) -> tuple[int, int, int | None]:
    """Count the cells that only `first` and only `second` parse, and find the first conflict."""
    conflicts = pc.indices_nonzero(pc.not_equal(first, second))
    return (
        pc.and_not(first.is_valid(), second.is_valid()).true_count,
        pc.and_not(second.is_valid(), first.is_valid()).true_count,
        conflicts[0].as_py() if len(conflicts) else None,
    )
