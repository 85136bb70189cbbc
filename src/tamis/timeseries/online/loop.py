"""The compiled pass over a batch of rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from tamis.anomaly.component import CERTAIN_SCORE
from tamis.compute import Floats, Ints
from tamis.compute.compiling import jit, jit_inline
from tamis.timeseries.online.clock import advance_key, is_silent
from tamis.timeseries.online.incidents import ALERT, NO_EVENT, update_incident
from tamis.timeseries.online.readings import measure_empty_run
from tamis.timeseries.online.relations import update_relations
from tamis.timeseries.online.sensors import (
    EMPTY_TAIL,
    RELATION_TAIL,
    STUCK_TAIL,
    Calibration,
    check_statistics,
    compute_score,
    get_threshold,
    update_sensor,
)
from tamis.timeseries.online.views import (
    CENTER,
    OUTLYING_LIMIT,
    ROUGHNESS,
    SCALE,
    SIGNED_VIEW_COUNT,
    STATISTIC,
    VALUE,
)

KINDS = "spike", "level", "season", "shape", "stuck", "empty", "relation", "silent"
_SPIKE, _LEVEL, _SEASON, _SHAPE, _STUCK, _EMPTY, _RELATION, _SILENT = range(len(KINDS))
_TAIL_KINDS = (*[_SPIKE] * 4, *[_LEVEL] * 4, _SHAPE, _SHAPE, _STUCK, _EMPTY, _RELATION)
_MAX_READING = 1e30  # Larger readings count as this, so that their squares are finite.
_MIN_LEVEL_STEPS = 100  # A spike whose incident lasts this long was a shift of level.

STREAM = np.dtype(
    [("row_count", "f8"), ("clock", "f8"), ("key_count", "i8"), ("incident_count", "i8")]
)
EVENT = np.dtype(
    [
        *((name, "i8") for name in ("position", "incident_id", "key", "channel", "kind")),
        ("is_resolved", "?"),
        *((name, "f8") for name in ("score", "value", "expected_low", "expected_high")),
        ("is_rate", "?"),
        ("duration", "i8"),
    ]
)


class Records(NamedTuple):
    """The state: one stream record, and arrays by key, then by channel, then by tail or season."""

    stream: Any
    keys: Any
    relations: Any
    sensors: Any
    tails: Any
    seasons: Any


class Scratch(NamedTuple):
    """Work arrays for one row."""

    views: Floats  # channel by (statistic, center, scale) by signed view
    relations: Floats  # (statistic, center, scale) by channel
    channels: Floats  # (value, resolution, stuck statistic, deviation) by channel
    statistics: Floats  # (statistic, scale) by tail


@jit(_nrt=False)
def process_rows(
    records: Records,
    keys: Ints,
    times: Floats,
    readings: Floats,
    start: int,
    is_dated: bool,
    false_alarm_rate: float,
    half_life: float,
    scratch: Scratch,
    events: Any,
) -> tuple[int, int]:
    """Process rows from `start` while `events` has room. Return the next row and event count."""
    stream, channel_count, count = records.stream[0], readings.shape[1], 0
    for row in range(start, len(keys)):
        if count + channel_count + 2 > len(events):
            return row, count
        key_id, time, first_event = keys[row], times[row], count
        key, key_steps = records.keys[key_id], 1.0
        stream.row_count += 1
        stream.key_count = max(stream.key_count, key_id + 1)
        if not math.isnan(time):
            key_steps, stream.clock = advance_key(key, time, stream.clock)
            count = _update_silences(records, key_id, time, key_steps, events, count)
        date = time if is_dated else np.nan
        _compute_views(records, key_id, readings[row], date, key_steps, scratch)
        calibration = Calibration(false_alarm_rate, channel_count, half_life, stream.row_count)
        count = _check_views(records, key_id, date, calibration, scratch, events, count)
        for index in range(first_event, count):
            events[index].position = row
    return len(keys), count


@jit_inline
def _update_silences(
    records: Records, key_id: int, time: float, key_steps: float, events: Any, count: int
) -> int:
    """End the silence of this key, and test one other key, in turn."""
    stream, key = records.stream[0], records.keys[key_id]
    if key.silence_id:
        _fill_event(events[count], key.silence_id, key_id, 0, _SILENT, True, key_steps - 1)
        key.silence_id, count = 0, count + 1
    other_id = int(stream.row_count) % stream.key_count
    other = records.keys[other_id]
    if not other.silence_id and is_silent(other, time, stream.clock):
        stream.incident_count += 1
        other.silence_id = stream.incident_count
        duration = (time - other.time) / other.interval
        _fill_event(events[count], other.silence_id, other_id, 0, _SILENT, False, duration)
        count += 1
    return count


@jit_inline
def _compute_views(
    records: Records, key_id: int, readings: Floats, time: float, key_steps: float, scratch: Scratch
) -> None:
    interval, channels, is_inlier = records.keys[key_id].interval, scratch.channels, True
    for channel in range(len(readings)):
        sensor, out = records.sensors[key_id, channel], scratch.views[channel]
        channels[1, channel] = sensor.readings.resolution
        if math.isfinite(readings[channel]):
            reading = min(max(readings[channel], -_MAX_READING), _MAX_READING)
            channels[0, channel], channels[2, channel] = update_sensor(
                sensor, records.seasons[key_id, channel], reading, time, key_steps, interval, out
            )
            is_inlier &= abs(out[STATISTIC, VALUE]) <= 2 * OUTLYING_LIMIT * out[SCALE, VALUE]
        else:
            sensor.readings.empty_run += 1
            out[:] = 0.0
            channels[0, channel], channels[2, channel] = np.nan, 0.0
    scratch.relations[:] = 0.0
    if len(records.relations) and is_inlier:
        relation = records.relations[key_id]
        update_relations(relation, channels[0], channels[1], channels[3], scratch.relations)


@jit_inline
def _check_views(
    records: Records,
    key_id: int,
    time: float,
    calibration: Calibration,
    scratch: Scratch,
    events: Any,
    count: int,
) -> int:
    stream, statistics, scales = records.stream[0], scratch.statistics[0], scratch.statistics[1]
    is_open, blamed_channel, largest = False, 0, 0.0
    for channel in range(calibration.channel_count):
        is_open |= records.sensors[key_id, channel].incident.duration > 0
        if scratch.relations[STATISTIC, channel] > largest * scratch.relations[SCALE, channel]:
            blamed_channel = channel
            largest = scratch.relations[STATISTIC, channel] / scratch.relations[SCALE, channel]
    for channel in range(calibration.channel_count):
        sensor, tails = records.sensors[key_id, channel], records.tails[key_id, channel]
        incident, readings = sensor.incident, sensor.readings
        for view in range(SIGNED_VIEW_COUNT):
            statistics[2 * view] = scratch.views[channel, STATISTIC, view]
            statistics[2 * view + 1] = -scratch.views[channel, STATISTIC, view]
            scales[2 * view] = scales[2 * view + 1] = scratch.views[channel, SCALE, view]
        scales[STUCK_TAIL] = scales[EMPTY_TAIL] = 1.0
        scales[RELATION_TAIL] = scratch.relations[SCALE, channel]
        statistics[STUCK_TAIL] = scratch.channels[2, channel]
        statistics[EMPTY_TAIL] = measure_empty_run(readings)
        statistics[RELATION_TAIL] = scratch.relations[STATISTIC, channel]
        index, ratio = check_statistics(sensor, tails, statistics, scales, calibration)
        # A fault in one channel breaks its relations with others, which are not at fault.
        is_explained = is_open or channel != blamed_channel
        if index == RELATION_TAIL and is_explained and not incident.duration:
            ratio = 0.0
        action = update_incident(incident, ratio, time, records.keys[key_id].interval)
        if action == NO_EVENT:
            continue
        event, count = events[count], count + 1
        if action == ALERT:
            if not incident.id:
                stream.incident_count += 1
                incident.id = stream.incident_count
            _describe_alert(event, sensor, tails, index, key_id, channel, scratch)
            event.score = compute_score(
                sensor, tails[index], statistics[index], scales[index], calibration.channel_count
            )
            incident.kind, incident.peak_score = event.kind, max(incident.peak_score, event.score)
        else:
            is_shift = incident.kind == _SPIKE and incident.anomalous_steps >= _MIN_LEVEL_STEPS
            kind = _LEVEL if is_shift else incident.kind
            _fill_event(event, incident.id, key_id, channel, kind, True, incident.anomalous_steps)
            event.score = incident.peak_score
        event.value, event.is_rate = scratch.channels[0, channel], readings.is_counter
    return count


@jit_inline
def _describe_alert(
    event: Any, sensor: Any, tails: Any, index: int, key_id: int, channel: int, scratch: Scratch
) -> None:
    kind, duration, views = _TAIL_KINDS[index], sensor.incident.duration, scratch.views[channel]
    if kind == _STUCK:
        duration = sensor.readings.equal_run + 1
    elif kind == _EMPTY:
        duration = sensor.readings.empty_run
    elif kind == _SPIKE and abs(views[STATISTIC, VALUE]) > OUTLYING_LIMIT * views[SCALE, VALUE]:
        # The amplitude of a sine wave is 1.41 standard deviations, and less than this.
        amplitude = 2 * math.sqrt(sensor.views.season_variance)
        center = sensor.views.level + sensor.views.season_mean
        kind = _SEASON if abs(scratch.channels[0, channel] - center) < amplitude else _SPIKE
    _fill_event(event, sensor.incident.id, key_id, channel, kind, False, duration)
    if index == RELATION_TAIL:
        center = scratch.relations[CENTER, channel]
        radius = get_threshold(sensor, tails[index], scratch.relations[SCALE, channel])
        event.expected_low, event.expected_high = center - radius, center + radius
    elif index != EMPTY_TAIL:
        view = index // 2 if index < 2 * ROUGHNESS else VALUE
        above = get_threshold(sensor, tails[2 * view], views[SCALE, view])
        below = get_threshold(sensor, tails[2 * view + 1], views[SCALE, view])
        event.expected_low = views[CENTER, view] - sensor.views.noise_factor * below
        event.expected_high = views[CENTER, view] + sensor.views.noise_factor * above


@jit_inline
def _fill_event(
    event: Any,
    incident_id: int,
    key_id: int,
    channel: int,
    kind: int,
    is_resolved: bool,
    duration: float,
) -> None:
    event.incident_id, event.key, event.channel, event.kind = incident_id, key_id, channel, kind
    event.is_resolved, event.is_rate, event.duration = is_resolved, False, int(min(duration, 1e18))
    event.value = event.expected_low = event.expected_high = np.nan
    event.score = CERTAIN_SCORE
