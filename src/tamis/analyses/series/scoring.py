"""A recording as one scored timeline for each key."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.series_recorder import Recording
from tamis.errors import InputError
from tamis.timeseries import SeriesScores, find_incidents
from tamis.timeseries.counters import RateSeries, convert_counters
from tamis.timeseries.steps import MIN_STEP_COUNT
from tamis.timeseries.timeline import Timeline, build_timeline

# The highest score of clean noise rises by about this share each time the keys double.
_SCORE_RISE = 0.025

_SHORT_KEYS = DiagnosticType(
    "keys_too_short", "Left out {count:noun=key} with too few values: {keys:list}."
)
_COUNTERS = DiagnosticType("counters", "Scored as counters, by their rate: {channels:list}.")


class KeySeries(NamedTuple):
    """One key's series. `rows` are its rows in the source, or None if it has all of them."""

    key_id: int
    rows: Ints | None
    timeline: Timeline
    signal: RateSeries
    findings: SeriesScores

    def get_row_indices(self, steps: Ints) -> Ints:
        """Return a source row at each of `steps` or, in a gap, at the last step before it."""
        indices = self.timeline.get_row_indices(steps)
        return indices if self.rows is None else self.rows[indices]


def score_recording(
    recording: Recording, window: int | str, seed: int, diagnostics: list[Diagnostic]
) -> list[KeySeries]:
    """Score each key that has enough values, and raise if none has. Appends `diagnostics`."""
    scored: list[KeySeries] = []
    notes: list[Diagnostic] = []
    failures = []
    for key_id, rows in _iterate_keys(recording):
        times, values = recording.times, recording.values
        if rows is not None:
            times, values = None if times is None else times[rows], values[rows]
        timeline = build_timeline(times, values, notes)
        signal = convert_counters(timeline.values, timeline.get_uneven_positions())
        seasons = timeline.get_seasons() if recording.layout.is_dated else ()
        try:
            findings = find_incidents(signal.values, window, seed, seasons=seasons)
        except InputError as error:  # The key is too short, by itself or for `window`.
            failures.append((len(values), error.args[-1]))
        else:
            scored.append(KeySeries(key_id, rows, timeline, signal, findings))
    if not scored:
        message, columns = max(failures)[1], ", ".join(recording.layout.key_columns)
        raise InputError(f"{message} (in the longest series per {columns})" if columns else message)
    diagnostics += [*_sum_diagnostics(notes), *_diagnose_keys(recording, scored)]
    divisor = 1 + _SCORE_RISE * float(np.log2(len(scored)))
    return [_divide_scores(each, divisor) for each in scored] if divisor > 1 else scored


def gather_row_scores(scored: list[KeySeries], row_count: int) -> Floats:
    """Return each source row's score, NaN if it has no time, no value or too short a key."""
    if scored[0].rows is None:
        return scored[0].timeline.get_row_scores(scored[0].findings.scores)
    scores = np.full(row_count, np.nan, scored[0].findings.scores.dtype)
    for each in scored:
        scores[each.rows] = each.timeline.get_row_scores(each.findings.scores)
    return scores


def _iterate_keys(recording: Recording) -> Iterator[tuple[int, Ints | None]]:
    """Yield the id and rows of each key with `MIN_STEP_COUNT` rows, or else of the largest."""
    if recording.key_ids is None:
        yield 0, None
        return
    order, counts = np.argsort(recording.key_ids, kind="stable"), np.bincount(recording.key_ids)
    stops = np.cumsum(counts)
    for key_id in np.flatnonzero(counts >= MIN_STEP_COUNT).tolist() or [int(counts.argmax())]:
        yield key_id, order[stops[key_id] - counts[key_id] : stops[key_id]]


def _divide_scores(series: KeySeries, divisor: float) -> KeySeries:
    findings = series.findings
    np.divide(findings.scores, divisor, out=findings.scores)
    incidents = [
        each._replace(score=each.score / divisor)
        for each in findings.incidents
        if each.score > divisor
    ]
    return series._replace(findings=findings._replace(incidents=incidents))


def _sum_diagnostics(notes: list[Diagnostic]) -> list[Diagnostic]:
    """Return one diagnostic of each type, with the total count."""
    totals = Counter[DiagnosticType]()
    for note in notes:
        totals[note.type] += note.count or 0
    return [create(count=total or None) for create, total in totals.items()]


def _diagnose_keys(recording: Recording, scored: list[KeySeries]) -> Iterator[Diagnostic]:
    channels, keys = recording.layout.channels, recording.keys
    counters = [(each.key_id, channel) for each in scored for channel in each.signal.counters]
    if len(counters) == len(scored) * len({channel for _, channel in counters}):
        labels = [channels[channel] for channel in sorted({channel for _, channel in counters})]
    else:
        labels = [
            f"{channels[channel]} of {keys.get_label(key_id)}" for key_id, channel in counters
        ]
    if labels:
        yield _COUNTERS(channels=labels)
    if short_ids := sorted(set(range(len(recording.keys))) - {each.key_id for each in scored}):
        yield _SHORT_KEYS(count=len(short_ids), keys=[*map(recording.keys.get_label, short_ids)])
