"""Joining the anomalous steps of a sensor into incidents, and recognizing those that recur."""

from typing import Any

import numpy as np

from tamis.compute.compiling import jit_inline
from tamis.timeseries.online.seasons import PERIODS

INCIDENT_GAP_STEPS = 20  # An incident ends after this many normal steps.
ESCALATION_FACTOR = 4
_CONTINUATION_RATIO = 0.7  # of the threshold, above which an open incident continues
_REMEMBERED_COUNT = 12
_RECURRENCE_CYCLES = 3  # An incident recurs if it happened in two of the last three cycles.
_RECURRENCE_SECONDS = 1200.0
_RECURRENCE_FACTOR = 2
NO_EVENT, ALERT, RESOLVED = range(3)

INCIDENT = np.dtype(
    [
        ("id", "i8"),  # 0 until it has raised an alert
        ("duration", "f8"),  # in steps; 0 if no incident is open
        ("quiet_steps", "f8"),
        ("anomalous_steps", "f8"),
        ("start_time", "f8"),
        ("peak_ratio", "f8"),
        ("alert_ratio", "f8"),  # a step raises an alert above this multiple of its threshold
        ("peak_score", "f8"),
        ("kind", "i8"),
        ("past_times", "f8", (_REMEMBERED_COUNT,)),
        ("past_ratios", "f4", (_REMEMBERED_COUNT,)),
    ]
)


@jit_inline
def update_incident(incident: Any, ratio: float, time: float, interval: float) -> int:
    """Record a step at `ratio` times its threshold. `time` is NaN unless it is a date."""
    if not incident.duration:
        if ratio <= 1:
            return NO_EVENT
        incident.id, incident.start_time = 0, time
        incident.peak_ratio = incident.peak_score = incident.anomalous_steps = 0.0
        incident.alert_ratio = _RECURRENCE_FACTOR * _find_recurring_ratio(incident, interval)
    incident.duration += 1
    if ratio <= _CONTINUATION_RATIO:
        incident.quiet_steps += 1
        return _close_incident(incident) if incident.quiet_steps >= INCIDENT_GAP_STEPS else NO_EVENT
    is_alert = ratio > max(incident.alert_ratio, 1)
    incident.quiet_steps, incident.peak_ratio = 0.0, max(incident.peak_ratio, ratio)
    if is_alert or incident.id:
        incident.alert_ratio = ESCALATION_FACTOR * incident.peak_ratio
    return ALERT if is_alert else NO_EVENT


@jit_inline
def _close_incident(incident: Any) -> int:
    for index in range(_REMEMBERED_COUNT - 1, 0, -1):
        incident.past_times[index] = incident.past_times[index - 1]
        incident.past_ratios[index] = incident.past_ratios[index - 1]
    incident.past_times[0], incident.past_ratios[0] = incident.start_time, incident.peak_ratio
    incident.anomalous_steps, incident.duration = incident.duration - incident.quiet_steps, 0.0
    return RESOLVED if incident.id else NO_EVENT


@jit_inline
def _find_recurring_ratio(incident: Any, interval: float) -> float:
    """Return the size of past incidents at this time of the day or week, or 0 if they are few."""
    tolerance = max(_RECURRENCE_SECONDS, 1.5 * interval)
    for period in PERIODS[:2]:
        cycle_count, ratio = 0, 0.0
        for cycle in range(1, _RECURRENCE_CYCLES + 1):
            time, cycle_ratio = incident.start_time - cycle * period, 0.0
            for index in range(_REMEMBERED_COUNT):
                if abs(incident.past_times[index] - time) <= tolerance:
                    cycle_ratio = max(cycle_ratio, incident.past_ratios[index])
            cycle_count, ratio = cycle_count + (cycle_ratio > 0), max(ratio, cycle_ratio)
        if cycle_count >= 2:
            return ratio
    return 0.0
