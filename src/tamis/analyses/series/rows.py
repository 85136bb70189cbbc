"""The source rows that a series result shows, from a second pass or from the recording."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints
from tamis.engine.aggregators.series_recorder import Recording
from tamis.engine.scan import ScanAggregator
from tamis.errors import InputError
from tamis.features.retention import IndexedRows
from tamis.features.series.times import EPOCH_TICKS
from tamis.features.series_columns import SeriesLayout
from tamis.io.arrays import expand_arrays
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_nullable_array, to_string_array
from tamis.io.output_rows import build_output_rows

RowGetter = Callable[[Ints], RecordBatch]


class RowFetcher(ScanAggregator[Floats]):
    """Annotates rows with their `scores`, and keeps those at `row_indices`."""

    def __init__(self, scores: Floats, row_indices: Ints) -> None:
        self._scores, self._row_indices = scores, np.unique(row_indices)
        self._parts: list[IndexedRows] = []

    def evaluate(self, rows: RecordBatch, indices: Ints) -> Floats:
        if indices[-1] >= len(self._scores):
            raise InputError("the source grew while it was read; run this on a copy")
        return self._scores[indices]

    def annotate(self, rows: RecordBatch, evaluation: Floats) -> dict[str, Any]:
        return {"tamis_score": to_nullable_array(evaluation), "tamis_odd": evaluation > 1}

    def update(self, rows: RecordBatch, indices: Ints, evaluation: Floats) -> None:
        start, stop = np.searchsorted(self._row_indices, [indices[0], indices[-1] + 1])
        kept = self._row_indices[start:stop]
        if len(kept) or not self._parts:
            self._parts.append(IndexedRows(rows.take(kept - indices[0]), kept, kept))

    def merge(self, other: Self) -> None:
        self._parts += other._parts

    def get_rows(self, row_indices: Ints) -> RecordBatch:
        """Return kept rows, in the order given."""
        kept = IndexedRows.concat(self._parts)
        return kept.rows.take(np.searchsorted(kept.indices, row_indices))


def get_recorded_rows(recording: Recording, row_indices: Ints) -> RecordBatch:
    """Return the time, key and channels of some rows, where the source cannot be read again."""
    layout, columns = recording.layout, {}
    if recording.times is not None:
        name, times = layout.time_columns[0], recording.times[row_indices]
        if _is_derived_time(layout) or pa.types.is_timestamp(recording.schema.field(name).type):
            columns[name] = _convert_recorded_times(recording, times)
        elif (ticks := EPOCH_TICKS.get(layout.time_unit, 1)) > 1:
            columns[name] = to_nullable_array(np.rint(times * ticks)).cast(pa.int64(), safe=False)
        else:
            columns[name] = to_nullable_array(times)
    if recording.key_ids is not None:
        keys = [*map(recording.keys.get_key, recording.key_ids[row_indices].tolist())]
        for index, name in enumerate(layout.key_columns):
            columns[name] = to_string_array([key[index] for key in keys])
            with suppress(pa.ArrowException):
                columns[name] = columns[name].cast(recording.schema.field(name).type)
    for name, values in zip(layout.channels, recording.values[row_indices].T, strict=True):
        columns[name] = to_nullable_array(values)
    return RecordBatch.from_table(pa.table(columns))


def build_spans(recording: Recording, get_rows: RowGetter, row_pairs: Ints) -> RecordBatch:
    """Return the times of pairs of rows as `start` and `end`; without times, their indices."""
    sides = [_build_times(recording, get_rows(rows), rows) for rows in row_pairs.T]
    cells, typed = (pa.table([*each], ["start", "end"]) for each in zip(*sides, strict=True))
    return RecordBatch(cells, typed)


def build_gap_rows(recording: Recording, get_rows: RowGetter, row_pairs: Ints) -> RecordBatch:
    """Return `start` and `end` of each gap, and then its key."""
    spans = build_spans(recording, get_rows, row_pairs)
    if not (names := list(recording.layout.key_columns)):
        return spans
    keys = get_rows(row_pairs[:, 0]).map_tables(lambda table: expand_arrays(table).select(names))
    return prepend_spans(spans, keys, {})


def prepend_spans(spans: RecordBatch, rows: RecordBatch, columns: dict[str, Any]) -> RecordBatch:
    """Return `spans`, the added `columns` and `rows`, side by side."""
    leading = {name: spans.cells[name] for name in spans.cells.column_names} | columns
    rows = build_output_rows(rows, leading)
    typed = pa.table([*spans.typed.columns, *rows.typed.columns[2:]], rows.typed.column_names)
    return RecordBatch(rows.cells, typed)


def _build_times(recording: Recording, rows: RecordBatch, row_indices: Ints) -> tuple[Any, Any]:
    """Return the time of `rows` as written and as typed. A date is joined with its time of day."""
    if recording.times is None:
        return to_arrow(row_indices), to_arrow(row_indices)
    rows, names = build_output_rows(rows, {}), recording.layout.time_columns
    if len(names) == 1 or names[1] not in rows.cells.column_names:
        return rows.cells[names[0]], rows.typed[names[0]]
    timestamps = _convert_recorded_times(recording, recording.times[row_indices])
    dates, clocks = (rows.cells[name] for name in names)
    is_text = all(map(pa.types.is_string, [dates.type, clocks.type, rows.typed[names[1]].type]))
    if not is_text:
        return timestamps, timestamps
    texts = zip(dates.to_pylist(), clocks.to_pylist(), strict=True)
    return to_string_array([f"{date} {clock}" for date, clock in texts]), timestamps


def _is_derived_time(layout: SeriesLayout) -> bool:
    return len(layout.time_columns) > 1 or layout.time_unit == "yyyymmdd"


def _convert_recorded_times(recording: Recording, seconds: Floats) -> pa.Array:
    zone = getattr(recording.schema.field(recording.layout.time_columns[0]).type, "tz", None)
    return to_timestamps(seconds, zone)


def to_timestamps(seconds: Floats, zone: str | None) -> pa.Array:
    """Return Unix `seconds` as timestamps, with nulls for NaN."""
    microseconds = to_nullable_array(np.rint(seconds * 1e6)).cast(pa.int64(), safe=False)
    return microseconds.cast(pa.timestamp("us", zone))
