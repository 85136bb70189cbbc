"""The statistics of the rows before a time, and of those from that time on."""

import copy
from typing import Self

import numpy as np

from tamis.compute import map_chunks
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.features.series.boundary import TimeBoundary, resolve_boundary
from tamis.features.series.times import TIME_UNITS, TimeColumns, read_times
from tamis.features.statistics import TableStatistics
from tamis.io.arrays import expand_arrays
from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader, create_state


class TimeSplit(Aggregator):
    """Routes each row that has a time to one of two `sides`, which start as copies of `template`.

    `value` and `is_date` are the result of `parse_boundary`. The first block determines the time
    column, unless `time_option` names it.
    """

    type_name = "time_split"

    def __init__(
        self, template: TableStatistics, value: float, is_date: bool, time_option: str | None
    ) -> None:
        self.sides = [copy.deepcopy(template), copy.deepcopy(template)]
        self.boundary: TimeBoundary | None = None
        self.min_time, self.max_time = np.inf, -np.inf
        self._value, self._is_date, self._time_option = value, is_date, time_option

    def inspect(self, rows: RecordBatch) -> None:
        if self.boundary is None:
            typed = expand_arrays(rows.typed)
            self.boundary = resolve_boundary(typed, self._value, self._is_date, self._time_option)

    def reseed(self, seed: int) -> None:
        for side in self.sides:
            side.set_random_stream(seed)

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        self.inspect(block.rows)
        assert self.boundary is not None
        time, value = self.boundary
        times = read_times(expand_arrays(block.rows.typed), time.columns, time.unit)
        assert times is not None
        self.min_time = float(np.fmin.reduce(times, initial=self.min_time))
        self.max_time = float(np.fmax.reduce(times, initial=self.max_time))
        side_offsets = np.flatnonzero(times < value), np.flatnonzero(times >= value)

        def update_side(chunk: slice) -> None:
            offsets, rows = side_offsets[chunk.start], block.rows
            if len(offsets):
                subset = rows if len(offsets) == len(rows) else rows.take(offsets)
                self.sides[chunk.start].update(subset, block.indices[offsets])

        map_chunks(update_side, len(self.sides), 1)

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        self.boundary = self.boundary or other.boundary
        self.min_time = min(self.min_time, other.min_time)
        self.max_time = max(self.max_time, other.max_time)
        for side, other_side in zip(self.sides, other.sides, strict=True):
            side.merge(other_side, row_offset)

    def compact(self) -> None:
        for side in self.sides:
            if side.row_count:
                side.get_sample()

    def finalize(self, features: AdaptiveEncoder) -> list[TableStatistics]:
        """Return the statistics before the boundary, and from it on."""
        return self.sides

    def to_state(self) -> State:
        time, value = self.boundary or (TimeColumns(), 0.0)
        return create_state(
            self.type_name,
            1,
            before=self.sides[0].to_state(),
            after=self.sides[1].to_state(),
            value=self._value,
            is_date=self._is_date,
            time_option=self._time_option,
            time_columns=list(time.columns),
            time_unit=time.unit,
            is_dated=time.is_dated,
            boundary=value,
            min_time=self.min_time,
            max_time=self.max_time,
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        reader.check_type(cls.type_name)
        sides = [TableStatistics.from_state(reader.get_child(key)) for key in ("before", "after")]
        time_option = reader.get_value("time_option", str | None)
        restored = cls(sides[0], reader.get_float("value"), reader.get_bool("is_date"), time_option)
        restored.sides = sides
        restored.min_time, restored.max_time = map(reader.get_float, ("min_time", "max_time"))
        if columns := tuple(reader.get_list("time_columns", str)):
            unit = reader.get_string("time_unit", TIME_UNITS)
            time = TimeColumns(columns, unit, reader.get_bool("is_dated"))
            restored.boundary = TimeBoundary(time, reader.get_float("boundary"))
        return restored
