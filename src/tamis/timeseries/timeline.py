"""Rows in any order, put on steps that are evenly spaced in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.timeseries.steps import Mask, find_runs, interpolate_gaps

_GAP_FACTOR = 1.5  # median intervals, after which a row that is due counts as missing
_UNEVEN_GAP_FACTOR = 5  # where rows come unevenly: times the interval that nine in ten keep to
_NO_STEP = -1
_SEASON_SECONDS = 86_400, 7 * 86_400, 365.25 * 86_400

_UNEVEN = DiagnosticType(
    "uneven_times", "The rows are unevenly spaced in time; each counts as one step."
)
_SORTED = DiagnosticType("rows_sorted", "Sorted by time: {count:noun=row} came after a later one.")
_UNDATED = DiagnosticType("rows_without_time", "Left out {count:noun=row} without a time.")
_AVERAGED = DiagnosticType(
    "rows_averaged",
    "Averaged {count:noun=row} with an earlier one of the same time. If they are of different "
    "sensors, name the column in per.",
)


@dataclass(frozen=True)
class Timeline:
    """The `times` and `values` of steps that are `interval` apart. Gaps hold NaN.

    `steps` gives each row's step, or -1 if it has no time. It is None if rows and steps are one.
    Without a time column, `times` is None too.
    """

    times: Floats | None
    values: Floats
    steps: Ints | None = None
    interval: float = 1.0

    @property
    def is_empty(self) -> Mask:
        """Which steps have no value in any channel."""
        return np.asarray(np.isnan(self.values).all(axis=1))

    def get_times(self, steps: Ints) -> Floats:
        """The time of each of these steps."""
        return steps.astype(float) if self.times is None else self.times[steps]

    def get_uneven_positions(self) -> Floats | None:
        """Each step's time in units of `interval`, or None if all steps are that far apart."""
        if self.times is None or (np.diff(self.times) == self.interval).all():
            return None
        return self.times / self.interval

    def get_seasons(self) -> tuple[int, ...]:
        """The steps in a day, a week and a year, of those that fit twice. Times are seconds."""
        lengths = (seconds / self.interval for seconds in _SEASON_SECONDS)
        return tuple(round(steps) for steps in lengths if 2 <= steps <= len(self.values) / 2)

    def get_row_indices(self, steps: Ints) -> Ints:
        """A row at each of these steps or, in a gap, at the last step before that has one."""
        if self.steps is None:
            return steps
        rows = np.full(len(self.values) + 1, _NO_STEP, self.steps.dtype)  # one more for no step
        rows[self.steps[::-1]] = np.arange(len(self.steps), dtype=rows.dtype)[::-1]
        filled = np.flatnonzero(rows[:-1] != _NO_STEP)
        return rows[filled[np.searchsorted(filled, steps, "right") - 1]].astype(np.int64)

    def get_row_scores(self, scores: Floats) -> Floats:
        """Each row's score, from each step's. It is NaN if the row has no time or no value."""
        scores = np.where(self.is_empty, np.nan, scores)
        return scores if self.steps is None else np.append(scores, np.float32("nan"))[self.steps]

    def find_gaps(self) -> Ints:
        """The steps on both sides of each run without any value, the longest gap first."""
        starts, stops = find_runs(self.is_empty)
        sides = np.column_stack([starts - 1, stops]).clip(0, len(self.values) - 1)
        return sides[np.argsort(-np.diff(self.get_times(sides))[:, 0], kind="stable")]


def build_timeline(times: Floats | None, values: Floats, diagnostics: list[Diagnostic]) -> Timeline:
    """Sort rows, average those of one time, and insert missing steps. Appends diagnostics."""
    if times is None:
        return Timeline(None, values)
    ranks = None
    if not (times[1:] > times[:-1]).all():
        times, values, ranks = _sort_by_time(times, values, diagnostics)
    n, intervals = len(times), np.diff(times)
    if n < 2:
        return Timeline(times, values, ranks)
    interval, long_interval = np.quantile(
        intervals[:: 1 + n // 100_003], [0.5, 0.9], method="lower"
    ).tolist()
    is_even = long_interval <= _GAP_FACTOR * interval
    gap_indices = np.flatnonzero(
        intervals > (_GAP_FACTOR * interval if is_even else _UNEVEN_GAP_FACTOR * long_interval)
    )
    if not is_even:
        diagnostics.append(_UNEVEN())
        interval = float(intervals.sum() - intervals[gap_indices].sum()) / (
            len(intervals) - len(gap_indices)
        )
    if not len(gap_indices):
        return Timeline(times, values, ranks, interval)
    missing_counts = np.round(intervals[gap_indices] / interval) - 1
    del intervals
    if (
        missing_counts.sum() > n / 2
    ):  # long gaps are shortened, so that a stray date costs no memory
        missing_counts = np.minimum(missing_counts, max(1, n // 4 // len(gap_indices)))
    steps = np.ones(n, _get_index_type(n))
    steps[0], steps[gap_indices + 1] = 0, missing_counts + 1
    np.cumsum(steps, out=steps)
    step_values = np.full((steps[-1] + 1, values.shape[1]), np.nan)
    step_times = np.full(len(step_values), np.nan)
    step_values[steps], step_times[steps] = values, times
    steps = steps if ranks is None else np.where(ranks == _NO_STEP, ranks, steps[ranks])
    return Timeline(
        interpolate_gaps(step_times, np.isnan(step_times)), step_values, steps, interval
    )


def _get_index_type(n: int) -> Any:
    return np.int32 if n < 1 << 29 else np.int64


def _sort_by_time(
    times: Floats, values: Floats, diagnostics: list[Diagnostic]
) -> tuple[Floats, Floats, Ints]:
    """The different times in order, the mean values at each, and each row's index among them."""
    dtype = _get_index_type(len(times))
    undated_count = int(np.count_nonzero(np.isnan(times)))
    if unordered_count := np.count_nonzero(times[1:] < times[:-1]):
        diagnostics.append(_SORTED(count=int(unordered_count)))
    if undated_count:
        diagnostics.append(_UNDATED(count=undated_count))
    order = np.argsort(times, kind="stable")[: len(times) - undated_count].astype(dtype)
    ranks, times, values = np.full(len(times), _NO_STEP, dtype), times[order], values[order]
    is_new = np.r_[True, times[1:] > times[:-1]][: len(times)]
    ranks[order] = np.cumsum(is_new, dtype=dtype) - 1
    if is_new.all():
        return times, values, ranks
    repeats = np.flatnonzero(~is_new)
    diagnostics.append(_AVERAGED(count=len(repeats)))
    sums, targets, repeated_values = values[is_new], ranks[order[repeats]], values[repeats]
    counts = (~np.isnan(sums)).astype(np.float32)
    np.add.at(counts, targets, ~np.isnan(repeated_values))
    np.add.at(np.nan_to_num(sums, copy=False), targets, np.nan_to_num(repeated_values))
    with np.errstate(invalid="ignore"):
        return times[is_new], np.divide(sums, counts, out=sums), ranks
