"""Rank tests of one numeric variable, for its level, its spread and its shape."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints
from tamis.drift.significance import Evidence, compare_histograms, compute_mean_p_value, scan_cells

_TIE_TOLERANCE = 1e-15  # Relative. Values that differ by a few rounding errors are tied.
_MIN_INTERVAL_ROWS = 8  # Fewer rows on one of two equal sides have a chance above 1 in 128.
_INTERVAL_COUNTS = (4, 16, 64, 256)
_MAX_EFFECT_SIZE = np.pi  # Cohen's h for disjoint distributions.


class RankComparison(NamedTuple):
    """The tests of a variable, adjusted as one family, and the normal `scores` of its values.

    `interval` is the evidence for the share of the values within the closed `bounds`, and `values`
    for the shares of the frequent distinct values.
    """

    level: Evidence
    spread: Evidence
    interval: Evidence
    values: Evidence
    bounds: tuple[float, float]
    scores: Floats


def compare_ranks(values: Floats, split: int) -> RankComparison:
    """Compare the finite `values[:split]` with the rest. Neither side may be empty."""
    count, sizes, order = len(values), (split, len(values) - split), np.argsort(values)
    ordered = values[order]
    is_step = ordered[1:] - _TIE_TOLERANCE * np.abs(ordered[1:]) > ordered[:-1]
    edges = np.flatnonzero(np.concatenate([[True], is_step, [True]]))
    cumulative = np.concatenate([[0], np.cumsum(order < split)])
    scores, tie_counts = np.empty(count), np.diff(edges)
    tied_scores = np.add.reduceat(_get_normal_scores(count), edges[:-1]) / tie_counts
    scores[order] = np.repeat(tied_scores, tie_counts)
    if len(edges) == 2:
        empty = Evidence()
        return RankComparison(empty, empty, empty, empty, (ordered[0], ordered[-1]), 0 * scores)

    def count_rows(starts: Ints, stops: Ints) -> Ints:
        first = cumulative[stops] - cumulative[starts]
        return np.array([first, stops - starts - first])

    scans = []
    for starts, stops in _get_intervals(count):
        starts = edges[np.searchsorted(edges, starts, "right") - 1]
        keys = np.unique(starts * (count + 1) + edges[np.searchsorted(edges, stops)])
        starts, stops = np.divmod(keys, count + 1)
        evidence, index = scan_cells(count_rows(starts, stops), sizes)
        scans.append((evidence, (ordered[starts[index]], ordered[stops[index] - 1])))
    interval, bounds = min(scans, key=lambda scan: (scan[0].p_value, -scan[0].effect_size))

    first, second = scores[:split], scores[split:]
    deviation = np.sqrt((first.var() * sizes[0] + second.var() * sizes[1]) / count)
    shift = abs(first.mean() - second.mean()) / max(deviation, 1e-9)
    # A ratio r of normal deviations has the Hellinger distance of a shift by sqrt(2) * log(r).
    stretch = np.sqrt(2) * abs(np.log(max(first.std(), 1e-9) / max(second.std(), 1e-9)))
    level = Evidence(compute_mean_p_value(scores, split), float(min(shift, _MAX_EFFECT_SIZE)))
    spread = Evidence(compute_mean_p_value(scores**2, split), float(min(stretch, _MAX_EFFECT_SIZE)))
    # The level has half of the significance level, since it is the most common change.
    return RankComparison(
        level.adjust(0.5),
        spread.adjust(0.1),
        interval.adjust(0.3 / len(scans)),
        compare_histograms(count_rows(edges[:-1], edges[1:]), sizes).adjust(0.1),
        bounds,
        scores,
    )


@lru_cache(4)
def _get_normal_scores(count: int) -> Floats:
    """Return normal quantiles for `count` ranks, by Tukey's lambda approximation."""
    powers = ((np.arange(count) + 0.5) / count) ** 0.14
    return 4.91 * (powers - powers[::-1])


@lru_cache(4)
def _get_intervals(count: int) -> list[tuple[Ints, Ints]]:
    """Return the starts and stops in rank of tails, and of half-overlapping interior intervals."""
    lengths = (_MIN_INTERVAL_ROWS * 1.3 ** np.arange(64)).astype(np.int64)
    lengths = np.append(lengths[lengths < count // 2], count // 2)
    starts = np.append(np.zeros_like(lengths), count - lengths)
    families: list[tuple[Ints, Ints]] = [(starts, starts + np.tile(lengths, 2))]
    grids = [
        np.linspace(0, count, 2 * interval_count + 1).astype(np.int64)
        for interval_count in _INTERVAL_COUNTS
        if count >= interval_count * _MIN_INTERVAL_ROWS
    ]
    if grids:
        starts = np.concatenate([grid[:-2] for grid in grids])
        families.append((starts, np.concatenate([grid[2:] for grid in grids])))
    return families
