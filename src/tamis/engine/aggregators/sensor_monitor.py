"""Scoring each channel of each key against its own past, with reasons in the source's units."""

import math
from itertools import groupby
from typing import Self

import numpy as np
import pyarrow as pa

from tamis.compute import Ints
from tamis.engine.aggregators.alerts import Alert
from tamis.features.series_columns import KeyIndex, SeriesLayout
from tamis.formatting import format_count, format_list, format_numbers, truncate_text
from tamis.serialization import State, StateReader, create_state
from tamis.timeseries.online import Event, OnlineDetector

_MAX_NAMED_CHANNELS = 3  # As many as a reason of the outlier detector describes.
_REMARKS = {
    "level": "a shift of level, ",
    "season": "unusual at this time, ",
    "shape": "an odd shape, ",
}


class SensorMonitor:
    """Turns the events of an `OnlineDetector` into one alert for each row and key."""

    def __init__(self, layout: SeriesLayout, half_life: int, false_alarm_rate: float) -> None:
        self.layout, self._keys = layout, KeyIndex(layout.key_columns)
        self._detector = OnlineDetector(
            len(layout.channels), layout.is_dated, half_life, false_alarm_rate
        )
        self._latest_time = -math.inf
        self._late_rows: Ints = np.empty(
            0, np.int64
        )  # Of the last update: not after `_latest_time`.

    def update(self, typed: pa.Table, first_row: int, false_alarm_rate: float) -> list[Alert]:
        """Return the alerts for the next rows, of which the first has the index `first_row`."""
        layout, self._detector.false_alarm_rate = self.layout, false_alarm_rate
        keys, times = self._keys.encode(typed), layout.get_times(typed)
        events = self._detector.update(keys, times, layout.get_values(typed))
        if layout.provisional_keys and times is not None:
            latest_times = np.fmax.accumulate(np.append(self._latest_time, times))
            self._late_rows = first_row + np.flatnonzero(times <= latest_times[:-1])
            self._latest_time = float(latest_times[-1])
        alerts = []
        for _, row_events in groupby(events, lambda event: event.position):
            by_key: dict[int, list[Event]] = {}
            for event in row_events:
                if event.is_resolved:
                    alerts.append(self._create_alert([event], first_row))
                else:
                    by_key.setdefault(event.key, []).append(event)
            for key_events in by_key.values():
                key_events.sort(key=lambda event: -event.score)
                alerts.append(self._create_alert(key_events, first_row))
        return alerts

    def starts_sensor(self, alert: Alert) -> bool:
        """Return whether an alert for a label of the last update only marks another sensor.

        A column that was constant at first is a key if its new value comes with an earlier time.
        """
        is_key = alert.channel in self.layout.provisional_keys
        return is_key and not alert.is_resolved and alert.row_index in self._late_rows

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "sensor_monitor",
            1,
            layout=self.layout.to_state(),
            keys=self._keys.to_state(),
            latest_time=self._latest_time,
            detector=self._detector.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("sensor_monitor")
        layout = SeriesLayout.from_state(reader.get_child("layout"))
        detector = OnlineDetector.from_state(reader.get_child("detector"))
        has_channels = detector.channel_count == len(layout.channels)
        reader.require(has_channels, "detector", "has other channels than the layout")
        restored = cls(layout, detector.half_life, detector.false_alarm_rate)
        restored._keys, restored._detector = KeyIndex.from_state(reader.get_child("keys")), detector
        restored._latest_time = reader.get_float("latest_time")
        return restored

    def _create_alert(self, events: list[Event], first_row: int) -> Alert:
        """Combine the `events` of one row and key, the one with the highest score first."""
        main, channels = events[0], self.layout.channels
        key = self._keys.get_label(main.key) if self.layout.key_columns else None
        texts = [describe_event(e, channels[e.channel]) for e in events[:_MAX_NAMED_CHANNELS]]
        if other_names := [channels[event.channel] for event in events[_MAX_NAMED_CHANNELS:]]:
            texts.append(f"also {format_list(other_names)}")
        return Alert(
            first_row + main.position,
            tuple(event.incident_id for event in events),
            main.kind,
            ("" if key is None else f"{truncate_text(key)}: ") + "; ".join(texts),
            math.nan if main.is_resolved else main.score,
            key,
            None if main.kind == "silent" else channels[main.channel],
            main.expected_low,
            main.expected_high,
            main.is_resolved,
        )


def describe_event(event: Event, channel: str) -> str:
    """Return the reason for one event of the channel that has the name `channel`."""
    steps = format_count(event.duration, "step")
    if event.kind == "silent":
        return f"reporting again after {steps}" if event.is_resolved else f"no row for {steps}"
    if event.is_resolved:
        outcome = "the shift has ended or is learnt" if event.kind == "level" else "back to normal"
        return f"{channel}: {outcome} after {steps}"
    if event.kind == "empty" or math.isnan(event.value):
        return f"{channel} missing for {steps}"
    value, low, high = format_numbers(event.value, event.expected_low, event.expected_high)
    subject = f"{channel} rose by {value} per step" if event.is_rate else f"{channel} {value}"
    if event.kind == "stuck":
        return f"{subject} (stuck for {steps})"
    remark = _REMARKS.get(event.kind, "")
    if not (math.isfinite(event.expected_low) and math.isfinite(event.expected_high)):
        return f"{subject} ({remark.rstrip(', ') or 'unusual'})"
    expected = low if low == high else f"{low} to {high}"
    if event.kind == "relation":
        return f"{subject} (the other channels suggest {expected})"
    is_mean = event.kind == "level"
    return f"{subject} ({remark}expected {expected}{' on average' * is_mean})"
