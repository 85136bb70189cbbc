"""The detector of incidents in a stream of sensor readings."""

from typing import Any, NamedTuple, Self

import numpy as np

from tamis.anomaly.alarms import check_rate
from tamis.anomaly.streaming_tail import PEAK_COUNT, TAIL
from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.serialization import State, StateReader, create_state
from tamis.timeseries.online.clock import KEY
from tamis.timeseries.online.loop import EVENT, KINDS, STREAM, Records, Scratch, process_rows
from tamis.timeseries.online.relations import MAX_RELATED_CHANNELS, create_relation_type
from tamis.timeseries.online.seasons import SEASON
from tamis.timeseries.online.sensors import SEASON_COUNT, SENSOR, TAIL_COUNT
from tamis.timeseries.online.views import SIGNED_VIEW_COUNT

MAX_SENSOR_COUNT = 1_000_000
_EVENT_CAPACITY = 1024
_MAX_TIME = 1e18


class Event(NamedTuple):
    """The start, escalation or end of an incident, at row `position` of a batch.

    `score` is -log10 of a probability, and `duration` is in steps. If `is_rate`, the channel is a
    counter, and `value` and the expected range are increases for each step.
    """

    position: int
    incident_id: int
    key: int
    channel: int
    kind: str
    is_resolved: bool
    score: float
    value: float
    expected_low: float
    expected_high: float
    is_rate: bool
    duration: int


class OnlineDetector:
    """Scores each channel of each key against its own past, in a fixed number of bytes for each.

    If `is_dated`, times are seconds since 1970. `half_life` counts the rows of one key.
    """

    def __init__(
        self, channel_count: int, is_dated: bool, half_life: int, false_alarm_rate: float
    ) -> None:
        self.channel_count, self.is_dated, self.half_life = channel_count, is_dated, half_life
        self.false_alarm_rate = check_rate(false_alarm_rate)
        self._records = self._allocate_records(0)
        self._events = np.zeros(_EVENT_CAPACITY + channel_count, EVENT)
        self._scratch = Scratch(
            np.zeros((channel_count, 3, SIGNED_VIEW_COUNT)),
            np.zeros((3, channel_count)),
            np.zeros((4, channel_count)),
            np.zeros((2, TAIL_COUNT)),
        )

    def update(self, keys: Ints, times: Floats | None, values: Floats) -> list[Event]:
        """Score and learn rows. `keys` counts from 0, and NaN marks a missing time or value."""
        keys, values = np.array(keys, np.int64), np.array(values, np.float64, order="C")
        times = np.full(len(keys), np.nan) if times is None else np.asarray(times, np.float64)
        times = np.where(np.abs(times) < _MAX_TIME, times, np.nan)
        if values.shape != (len(keys), self.channel_count) or times.shape != keys.shape:
            raise InputError(f"expected {len(keys)} times and rows of {self.channel_count} values")
        if keys.min(initial=0) < 0:
            raise InputError("keys must not be negative")
        self._reserve_keys(int(keys.max(initial=-1)) + 1)
        settings = self.is_dated, self.false_alarm_rate, float(self.half_life)
        events: list[Event] = []
        row = 0
        while row < len(keys):
            row, count = process_rows(
                self._records, keys, times, values, row, *settings, self._scratch, self._events
            )
            events += map(Event._make, self._events[:count].tolist())
        return [event._replace(kind=KINDS[int(event.kind)]) for event in events]

    def to_state(self) -> State:
        """Return the state."""
        key_count = int(self._records.stream["key_count"][0])
        arrays = {
            name: _convert_records(records[: 1 if name == "stream" else key_count])
            for name, records in self._records._asdict().items()
        }
        return create_state(
            "online_detector",
            1,
            channel_count=self.channel_count,
            is_dated=self.is_dated,
            half_life=self.half_life,
            false_alarm_rate=self.false_alarm_rate,
            key_count=key_count,
            **arrays,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("online_detector")
        channel_count = reader.get_int("channel_count", 1, MAX_SENSOR_COUNT)
        half_life, rate = reader.get_int("half_life", 1), reader.get_float("false_alarm_rate")
        restored = cls(channel_count, reader.get_bool("is_dated"), half_life, rate)
        key_count = reader.get_int("key_count", 0, MAX_SENSOR_COUNT // channel_count)
        records = restored._records = restored._allocate_records(key_count)
        for name, array in records._asdict().items():
            _restore_records(array, reader.get_child(name))
        for name, values, minimum, maximum in (  # The compiled loop uses these as indices.
            ("stream", records.stream["key_count"], key_count, key_count),
            ("stream", records.stream["row_count"], 0, 2**53),
            ("tails", records.tails["peak_count"], 0, PEAK_COUNT),
            ("sensors", records.sensors["incident"]["kind"], 0, len(KINDS) - 1),
        ):
            is_valid = ((values >= minimum) & (values <= maximum)).all()
            reader.require(is_valid, name, f"has a count outside [{minimum}, {maximum}]")
        return restored

    def _allocate_records(self, key_count: int) -> Records:
        has_relations = 1 < self.channel_count <= MAX_RELATED_CHANNELS
        relation_type = create_relation_type(self.channel_count if has_relations else 1)
        shape = key_count, self.channel_count
        return Records(
            np.zeros(1, STREAM),
            np.zeros(key_count, KEY),
            np.zeros(key_count * has_relations, relation_type),
            np.zeros(shape, SENSOR),
            np.zeros((*shape, TAIL_COUNT), TAIL),
            np.zeros((*shape, SEASON_COUNT), SEASON),
        )

    def _reserve_keys(self, key_count: int) -> None:
        if key_count <= len(self._records.keys):
            return
        max_key_count = MAX_SENSOR_COUNT // self.channel_count
        if key_count > max_key_count:
            raise InputError(
                f"{key_count:,} keys with {self.channel_count:,} channels exceed the limit of "
                f"{MAX_SENSOR_COUNT:,} sensors; watch fewer columns"
            )
        # Pages that no key has touched take no memory.
        grown = self._allocate_records(min(4 * key_count - 3, max_key_count))
        for target, source in zip(grown, self._records, strict=True):
            target[: len(source)] = source
        self._records = grown


def _convert_records(records: Any) -> Any:
    """Return a copy of each field of a record array, in the types that a state holds."""
    if records.dtype.names:
        return {name: _convert_records(records[name]) for name in records.dtype.names}
    if records.dtype == np.uint8:
        return records.astype(np.float32)
    return records.astype(np.int64) if records.dtype.kind == "i" else records.copy()


def _restore_records(records: Any, reader: StateReader) -> None:
    for name in records.dtype.names:
        field = records[name]
        if field.dtype.names:
            _restore_records(field, reader.get_child(name))
        else:
            kind = field.dtype.kind.replace("u", "f")
            field[:] = reader.get_array(
                name, kind, field.shape, allow_infinite=True, allow_nan=True
            )
