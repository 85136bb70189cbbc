"""The result of a series detector: step scores, and the incidents formed from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats
from tamis.timeseries.steps import find_runs

#: The values of `Incident.kind` under the default method. The first four are those of the matching.
INCIDENT_KINDS = "spike", "shape", "level", "roughness", "season", "stuck", "relation", "shift"


class Incident(NamedTuple):
    """An anomalous interval from step `start` to `end` inclusive, whose score peaks at `peak`."""

    start: int
    end: int
    score: float
    channel: int | None
    peak: int
    kind: str


class SeriesScores(NamedTuple):
    """An anomaly score for each step, and the incidents above `threshold`, highest first."""

    scores: Floats
    threshold: float
    incidents: list[Incident]
    window: int
    periodic: bool


def find_anomalous_intervals(
    scores: Floats, threshold: float, lower_threshold: float, max_gap: int
) -> Iterator[tuple[slice, int]]:
    """Yield each run above `lower_threshold` that exceeds `threshold`, and its peak.

    The highest comes first. Runs that are at most `max_gap` steps apart are merged.
    """
    starts, stops = find_runs(scores > lower_threshold)
    if not len(starts):
        return
    is_separate = starts[1:] - stops[:-1] > max_gap
    starts, stops = starts[np.r_[True, is_separate]], stops[np.r_[is_separate, True]]
    peaks = np.maximum.reduceat(scores, starts)
    for i in np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks > threshold)]:
        steps = slice(int(starts[i]), int(stops[i]))
        yield steps, steps.start + int(np.argmax(scores[steps]))
