"""Sensors whose values end for good while others continue."""

from typing import NamedTuple

import numpy as np

from tamis.analyses.series.scoring import KeySeries
from tamis.timeseries import Incident
from tamis.timeseries.steps import MIN_STEP_COUNT

# The timeout is 5 times the third longest interval between values, so two outages do not raise
# it. With n Poisson arrivals, a longer wait has a probability of 2,520 / n^5.
_TIMEOUT_FACTOR, _INTERVAL_RANK = 5, 3
_CONTINUING_VALUES = 3  # A sensor continues up to its third last value, as a date may be stray.


class Silence(NamedTuple):
    """An `incident` of `series` that lasts until the step `end_step` of `witness`."""

    series: KeySeries
    incident: Incident
    witness: KeySeries
    end_step: int


class _Lifetime(NamedTuple):
    series: KeySeries
    channel: int
    last_step: int
    first_time: float
    continuing_time: float
    last_time: float
    timeout: float


def find_silences(scored: list[KeySeries]) -> list[Silence]:
    """Return an incident for each channel, or each whole key, that ends before a concurrent one.

    Its kind is "silent" if the key's rows end, and "empty" if they go on without the value.
    """
    first = scored[0].timeline
    if len(scored) * first.values.shape[1] < 2 or (len(scored) > 1 and first.times is None):
        return []
    by_key = [_measure_lifetimes(series) for series in scored]
    by_start = sorted((each for key in by_key for each in key), key=lambda each: each.first_time)
    first_times = np.array([each.first_time for each in by_start])
    ends = np.array([each.continuing_time for each in by_start])
    is_record = ends == np.maximum.accumulate(ends)
    longest_so_far = np.maximum.accumulate(np.where(is_record, np.arange(len(ends)), 0))
    silences = []
    for lifetimes in by_key:
        found = []
        for each in lifetimes:
            started_count = np.searchsorted(first_times, each.last_time, "right")
            witness = by_start[longest_so_far[started_count - 1]]
            if witness.continuing_time - each.last_time > each.timeout:
                found.append(_create_silence(each, witness))
        if len(found) == len(lifetimes) > 1:  # The channels that end last do so as one incident.
            latest = max(found, key=lambda each: each.incident.start)
            others = [each for each in found if each.incident.start < latest.incident.start - 1]
            found = [*others, latest._replace(incident=latest.incident._replace(channel=None))]
        silences += found
    return silences


def _measure_lifetimes(series: KeySeries) -> list[_Lifetime]:
    lifetimes = []
    for channel, column in enumerate(series.timeline.values.T):
        if len(steps := np.flatnonzero(~np.isnan(column))) >= MIN_STEP_COUNT:
            times = series.timeline.get_times(steps)
            interval = float(np.partition(np.diff(times), -_INTERVAL_RANK)[-_INTERVAL_RANK])
            first, continuing, last = times[[0, -_CONTINUING_VALUES, -1]].tolist()
            timeout = _TIMEOUT_FACTOR * interval
            lifetimes.append(
                _Lifetime(series, channel, int(steps[-1]), first, continuing, last, timeout)
            )
    return lifetimes


def _create_silence(lifetime: _Lifetime, witness: _Lifetime) -> Silence:
    final_step = len(lifetime.series.timeline.values) - 1
    is_empty = lifetime.last_step < final_step
    start = lifetime.last_step + is_empty
    score = 1 + float(np.log((witness.continuing_time - lifetime.last_time) / lifetime.timeout))
    kind = "empty" if is_empty else "silent"
    incident = Incident(start, final_step, score, lifetime.channel, start, kind)
    return Silence(lifetime.series, incident, witness.series, witness.last_step)
