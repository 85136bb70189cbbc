"""The highest incidents and the longest gaps of all keys, located in the source."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tamis.analyses.series.reasons import explain_incidents, format_duration
from tamis.analyses.series.scoring import KeySeries
from tamis.analyses.series.silence import Silence, find_silences
from tamis.compute import Floats, Ints
from tamis.formatting import format_numbers
from tamis.timeseries import Incident

_MAX_GAPS = 1_000


class RankedIncident(NamedTuple):
    """An `incident` of `series`, the source's `rows` at its start, end and peak, and its times."""

    series: KeySeries
    incident: Incident
    rows: list[int]
    times: tuple[float, float, float]
    reason: str


def rank_incidents(
    scored: list[KeySeries], top: int, is_dated: bool
) -> tuple[list[RankedIncident], int]:
    """Return the `top` incidents, the highest score first, and the number of all."""
    silences = find_silences(scored)
    pairs = [(series, each) for series in scored for each in series.findings.incidents]
    by_key = defaultdict[int, list[tuple[KeySeries, Incident]]](list)
    for series, incident in sorted(pairs, key=lambda pair: -pair[1].score)[:top]:
        by_key[series.key_id].append((series, incident))
    ranked = [
        each
        for group in by_key.values()
        for each in _locate_incidents(group[0][0], [pair[1] for pair in group], is_dated)
    ]
    longest = sorted(silences, key=lambda each: -each.incident.score)[:top]
    ranked += [_locate_silence(each, is_dated) for each in longest]
    return sorted(ranked, key=lambda each: -each.incident.score)[:top], len(pairs) + len(silences)


def rank_gaps(scored: list[KeySeries]) -> tuple[Ints, int]:
    """Return the source rows on both sides of the longest gaps, and the number of all gaps."""
    rows: list[Ints] = [np.empty((0, 2), np.int64)]
    lengths: list[Floats] = [np.empty(0)]
    gap_count = 0
    for series in scored:
        if len(gaps := series.timeline.find_gaps()):
            gap_count += len(gaps)
            rows.append(series.get_row_indices(gaps[:_MAX_GAPS]))
            lengths.append(np.diff(series.timeline.get_times(gaps[:_MAX_GAPS]))[:, 0])
    order = np.argsort(-np.concatenate(lengths), kind="stable")[:_MAX_GAPS]
    return np.concatenate(rows)[order], gap_count


def _locate_incidents(
    series: KeySeries, incidents: list[Incident], is_dated: bool
) -> list[RankedIncident]:
    steps = np.array([(each.start, each.end, each.peak) for each in incidents], int)
    rows = series.get_row_indices(steps).tolist()
    times = [(start, end, peak) for start, end, peak in series.timeline.get_times(steps).tolist()]
    unit = format_duration(series.timeline.interval).removeprefix("1 ") if is_dated else "step"
    reasons = [
        f"counter's rate per {unit}: {reason}" if each.channel in series.signal.counters else reason
        for each, reason in zip(
            incidents, explain_incidents(incidents, series.signal.values), strict=True
        )
    ]
    return [RankedIncident(series, *f) for f in zip(incidents, rows, times, reasons, strict=True)]


def _locate_silence(silence: Silence, is_dated: bool) -> RankedIncident:
    series, incident = silence.series, silence.incident
    sides = (series, np.array([incident.start])), (silence.witness, np.array([silence.end_step]))
    start_row, end_row = (int(each.get_row_indices(step)[0]) for each, step in sides)
    start, end = (float(each.timeline.get_times(step)[0]) for each, step in sides)
    length = format_duration(end - start) if is_dated else format_numbers(end - start)[0]
    missing = "rows" if incident.kind == "silent" else "values"
    reason = f"{incident.kind}: no {missing} for the last {length}, while others continue"
    return RankedIncident(
        series, incident, [start_row, end_row, start_row], (start, end, start), reason
    )
