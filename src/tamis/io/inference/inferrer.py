"""From raw batches to record batches: one type for each column, and a count of invalid cells."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.arrays import is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import INVALID_VALUE, TYPE_REVISED
from tamis.io.inference import literals
from tamis.io.inference.column_types import (
    SAMPLE_ROWS,
    apply_type_hint,
    infer_column_type,
    infer_notation,
    is_number_list,
)
from tamis.io.inference.columns import align_columns, collect_column_names
from tamis.io.inference.conversion import (
    ColumnConversion,
    ConversionPlan,
    convert_to_vectors,
    parse_number_column,
)
from tamis.io.inference.dates import TIMESTAMP, parse_formatted_dates
from tamis.io.inference.dropping import find_kept_names, select_columns
from tamis.io.inference.hints import ColumnHint, TypeHints
from tamis.io.inference.locale import LocaleResolver
from tamis.io.inference.provisional import ProvisionalColumn
from tamis.io.raw_batch import RawBatch
from tamis.io.tables import promote_types
from tamis.io.values import convert_to_seconds, is_number


class TypeInferrer:
    """The names, types and locale of a source's columns, as its rows have shown them so far.

    It publishes them as `ReadContext.plan`, with which the reader converts later chunks on the
    pool. Such a batch is accepted only if its plan is still current, and is parsed again otherwise,
    so the result does not depend on how far ahead the reader was.
    """

    def __init__(self) -> None:
        self._names: list[str] = []  # Those of `_types`, and the dropped ones.
        self._types: dict[str, pa.DataType] = {}
        self._notations: dict[str, str | None] = {}
        self._provisional: dict[str, ProvisionalColumn] = {}
        self._has_yielded = False
        self._cell_types: dict[str, pa.DataType] = {}
        self._unknown_names: set[str] = set()
        self._formatted_names: set[str] = set()  # Number columns that are not plain floats.
        self._locale = LocaleResolver()
        self._hints: dict[str, ColumnHint] = {}
        self._separator = ","

    def create_hints(self) -> TypeHints:
        """Return the current decisions. A column without values keeps the type of its hint."""
        columns = []
        for name in self._names:
            dtype, notation = self._types.get(name, pa.null()), self._notations.get(name)
            is_provisional = name in self._provisional
            if pa.types.is_null(dtype) and (hint := self._hints.get(name)):
                dtype, notation, is_provisional = hint.dtype, hint.notation, hint.is_provisional
            locale = self._locale.get_locale(name, self._separator)
            columns.append(ColumnHint(name, dtype, *locale, notation, is_provisional))
        return TypeHints(tuple(columns), self._separator)

    def convert_batches(
        self, batches: Iterator[RawBatch], context: ReadContext
    ) -> Iterator[tuple[float | None, RecordBatch]]:
        """Yield the progress after each batch, and its typed rows."""
        first_group = _take_first_batches(batches, context.is_live)
        if not first_group:
            return
        if not self._types:
            self._initialize_columns(first_group, context)
        pending: list[RawBatch] = []
        capacity, is_ambiguous = limits.LOOK_AHEAD_BYTES, False
        for group in chain([first_group], ([batch] for batch in batches)):
            group[:] = [self._prepare_batch(batch, context) for batch in group]
            if group[-1].plan is None:
                self._infer_types(group, context)
            if self._revise_types(group, context):
                context.plan = None
                group[:] = [_discard_stale_values(batch, context) for batch in group]
            latest = group[-1]
            pending += group
            if latest.plan is None:
                is_ambiguous |= sum(self._update_locale(batch, context) for batch in group) > 0
            if is_ambiguous and pending[0] is not group[0]:
                is_ambiguous = self._update_locale(pending[0], context)
            if latest.plan is None:
                context.plan = self._create_plan(latest, context)
            has_untyped = not latest.is_paused and (
                any(map(pa.types.is_null, self._types.values()))
                or any(column.is_sparse for column in self._provisional.values())
            )
            if (is_ambiguous or has_untyped) and not context.is_live and capacity > 0:
                capacity -= sum(batch.nbytes for batch in group)
                continue
            group.clear()
            self._has_yielded = True
            while pending:
                yield pending[0].progress, self._convert_batch(pending.pop(0), context)
            if latest.plan is None:  # Conversion can guess a date order.
                context.plan = self._create_plan(latest, context)
            is_ambiguous = False
        while pending:
            yield pending[0].progress, self._convert_batch(pending.pop(0), context)

    def _initialize_columns(self, batches: list[RawBatch], context: ReadContext) -> None:
        self._names = collect_column_names(batches, context)
        names = find_kept_names(self._names, context)
        self._types = dict.fromkeys(names, pa.null())
        if hints := context.type_hints:
            self._hints = hints.match_columns(names)
            for name, hint in self._hints.items():
                self._locale.add_hint(name, hint, hints.separator)

    def _prepare_batch(self, batch: RawBatch, context: ReadContext) -> RawBatch:
        if batch.plan is not None:
            return _discard_stale_values(batch, context)
        batch = align_columns(batch, self._names, self._unknown_names, context)
        return select_columns(batch, list(self._types))

    def _update_locale(self, batch: RawBatch, context: ReadContext) -> bool:
        return batch.plan is None and self._locale.update(batch, self._types, context)

    def _create_plan(self, batch: RawBatch, context: ReadContext) -> ConversionPlan | None:
        """Return the plan for the rest of the file of `batch`, if it can have one."""
        if batch.records is None:  # An irregular chunk says nothing about the next one.
            if context.plan is None:
                return None
            names = context.plan.names
        else:
            names = list(self._types)[: len(self._types) - batch.records.appended_count]
            if any(self._cell_types.get(name, pa.string()) != pa.string() for name in names):
                return None
        conversions = {}
        for name, dtype in self._types.items():
            mark = context.options.decimal or self._locale.get_decimal_mark(batch.file_name, name)
            style, notation = self._locale.get_date_style(name), self._notations.get(name)
            is_plain = pa.types.is_floating(dtype) and mark == "." and not notation
            is_plain = is_plain and name not in self._formatted_names
            conversions[name] = ColumnConversion(dtype, mark, style, notation, is_plain)
        columns = [conversions.pop(name) for name in names]
        return ConversionPlan(names, columns, context.options, conversions)

    def _infer_types(self, batches: list[RawBatch], context: ReadContext) -> None:
        for name in [name for name, dtype in self._types.items() if pa.types.is_null(dtype)]:
            parts = [batch.cells[name].chunk(0) for batch in batches]
            if parts := [part for part in parts if not pa.types.is_null(part.type)]:
                self._cell_types.setdefault(name, parts[0].type)
                date_format = context.options.date_format
                dtype = infer_column_type(name, parts, batches[0].is_text, date_format)
                notation, may_change = infer_notation(name, dtype, parts), batches[0].is_text
                if (hint := self._hints.get(name)) and not pa.types.is_null(hint.dtype):
                    dtype = apply_type_hint(hint.dtype, dtype, parts)
                    if dtype == hint.dtype:
                        notation = notation if hint.is_provisional and notation else hint.notation
                        may_change &= hint.is_provisional
                self._types[name], self._notations[name] = dtype, notation
                if may_change and pa.types.is_string(dtype):
                    self._provisional[name] = ProvisionalColumn()

    def _revise_types(self, batches: list[RawBatch], context: ReadContext) -> bool:
        """Add `batches` to the evidence of the provisional columns. Return whether one changed."""
        has_changed = False
        for batch, name in product(batches, list(self._provisional)):
            if name not in self._provisional or batch.cells[name].type != pa.string():
                continue
            column, labels = self._provisional[name], batch.cells[name].chunk(0)
            if batch.plan is None:
                labels = literals.normalize_labels(labels, self._notations[name] == "code")
            # The first batch has been weighed as a whole, unless a hint decided.
            is_new = bool(column.words) or name in self._hints
            dtype = column.update(name, labels, context.options.date_format)
            if is_new and not pa.types.is_string(dtype):
                self._types[name], self._notations[name] = dtype, None
                has_changed = True
                if self._has_yielded or name in self._hints:
                    kind = "numbers" if is_number(dtype) else "dates"
                    context.report(
                        TYPE_REVISED(column=name, kind=kind, location=str(batch.locate_row(0)))
                    )
                del self._provisional[name]
            elif column.is_settled:
                del self._provisional[name]
        return has_changed

    def _convert_batch(self, batch: RawBatch, context: ReadContext) -> RecordBatch:
        batch, self._separator = _discard_stale_values(batch, context), batch.sep
        if batch.plan is not None:
            return RecordBatch(batch.records, batch.cells)
        names, cell_columns, value_columns = list(self._types), [], []
        is_well_formed = np.ones(len(batch.cells), bool)
        is_well_formed[list(batch.malformed_rows)] = False
        records = batch.records
        for name, column in zip(names, batch.cells.columns, strict=True):
            cells = usable = column.chunk(0)
            if batch.malformed_rows:
                usable = literals.mask_values(cells, to_arrow(is_well_formed))
            try:
                values = self._convert_column(batch, name, usable, context)
                # Files of different formats must still give cells that can be concatenated.
                if cells.type != (cell_type := self._cell_types.get(name, cells.type)):
                    can_cast = cell_type in (pa.string(), pa.null()) or cells.type == pa.null()
                    cells, records = cells.cast(cell_type) if can_cast else values, None
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError):
                raise InputError(
                    f"{batch.locate_row(0)}: {name!r} holds {cells.type}, unlike the rows before; "
                    "read the files separately"
                ) from None
            cell_columns.append(cells)
            value_columns.append(values)
        typed = pa.Table.from_arrays(value_columns, names)
        if all(a is b for a, b in zip(cell_columns, value_columns, strict=True)):
            return RecordBatch.from_table(typed)
        return RecordBatch(records or pa.Table.from_arrays(cell_columns, names), typed)

    def _convert_column(
        self, batch: RawBatch, name: str, cells: pa.Array, context: ReadContext
    ) -> pa.Array:
        dtype = self._types[name]
        if pa.types.is_null(dtype) or pa.types.is_null(cells.type):
            return pa.nulls(len(cells), dtype)
        if pa.types.is_string(dtype):
            return literals.normalize_labels(cells.cast(dtype), self._notations[name] == "code")
        if cells.type == dtype:
            return cells
        values, expected = cells, ""
        if pa.types.is_string(cells.type):
            cells, values, expected = self._parse_column(batch, name, cells, context)
        elif pa.types.is_duration(cells.type):
            values = convert_to_seconds(cells)
        if pa.types.is_fixed_size_list(dtype) and is_number_list(values.type):
            values = convert_to_vectors(values, dtype)
            expected = f"a vector of {dtype.list_size:,} numbers"
        if values.null_count > cells.null_count:
            rows = pc.indices_nonzero(pc.and_(values.is_null(), cells.is_valid()))
            row = rows[0].as_py()
            context.count_event(
                INVALID_VALUE,
                lambda: batch.locate_row(row, str(cells[row].as_py())),
                len(rows),
                column=name,
                expected=expected,
            )
        if values.type == dtype:
            return values
        if pa.types.is_floating(dtype) == pa.types.is_floating(values.type) and dtype != TIMESTAMP:
            # A later file can have more bits, or a finer time unit.
            self._types[name] = dtype = promote_types([dtype, values.type]) or dtype
        elif pa.types.is_floating(dtype):
            self._types[name] = dtype = pa.float64()
        try:
            return values.cast(dtype, safe=pa.types.is_integer(dtype))
        except pa.ArrowInvalid:  # A later file has decimals where the first had integers.
            self._types[name] = pa.float64()
            return values.cast(pa.float64(), safe=False)

    def _parse_column(
        self, batch: RawBatch, name: str, cells: pa.Array, context: ReadContext
    ) -> tuple[pa.Array, pa.Array, str]:
        """Return the cells with nulls for missing values, the values, and the expected type."""
        dtype, options = self._types[name], context.options
        if self._notations[name] == "duration":
            cells = literals.normalize_values(cells)
            return cells, literals.parse_durations(cells), "a duration"
        if pa.types.is_floating(dtype) or pa.types.is_integer(dtype):
            mark = self._locale.resolve_decimal_mark(batch, name, cells, context)
            present, values = parse_number_column(cells, mark, options)
            if present is not values and name not in self._formatted_names:
                labels = literals.normalize_labels(cells)
                if literals.parse_plain_numbers(labels) is None:
                    self._formatted_names.add(name)
            return present, values, "a number"
        cells = literals.normalize_values(cells)
        if pa.types.is_timestamp(dtype):
            if options.date_format:
                values = parse_formatted_dates(cells, options.date_format)
                if values.null_count < len(values):
                    return cells, values, f"a date like {options.date_format}"
            return cells, self._locale.resolve_dates(batch, name, cells, context), "a date"
        if dtype == pa.bool_():
            return cells, literals.parse_booleans(cells), "true or false"
        return cells, literals.parse_number_lists(cells), "a list"


def _discard_stale_values(batch: RawBatch, context: ReadContext) -> RawBatch:
    """Return `batch` with text cells if it was converted by a plan that is no longer current."""
    if batch.records is None or batch.plan is None or batch.plan == context.plan:
        return batch
    return replace(batch, cells=batch.records.parse_cells(batch.cells.column_names), plan=None)


def _take_first_batches(batches: Iterator[RawBatch], is_live: bool) -> list[RawBatch]:
    """Return enough rows to infer types from, or all that are available without waiting."""
    first_batches, row_count, byte_count = [], 0, 0
    for batch in batches:
        first_batches.append(batch)
        row_count, byte_count = row_count + len(batch.cells), byte_count + batch.nbytes
        is_enough = row_count >= SAMPLE_ROWS or byte_count > limits.TYPE_SAMPLE_BYTES
        if is_enough or is_live or batch.is_paused or is_array_schema(batch.cells.schema):
            break
    return first_batches
