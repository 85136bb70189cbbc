"""Runs of one repeated value that are too long for a signal that otherwise varies."""

import math

import numpy as np

from tamis.compute import Floats
from tamis.timeseries.calibration import compute_block_maxima, get_block_size
from tamis.timeseries.medians import compute_quantile
from tamis.timeseries.steps import Mask, find_runs

_MIN_RUN_STEPS = 8
# Longest runs of blocks are about Gumbel distributed. For geometric run lengths, the longest in a
# series is log(steps) / log(block size) times that of a block; real signals need this margin.
_MARGIN = 3


def find_stuck_runs(x: Floats, missing: Mask, period: int) -> list[tuple[slice, float]]:
    """Return each run of equal values that is much longer than is usual, and its score above 1."""
    is_repeat = (x[1:] == x[:-1]) & ~missing[1:] & ~missing[:-1]
    if np.count_nonzero(is_repeat) < _MIN_RUN_STEPS:
        return []
    starts, stops = find_runs(is_repeat)
    lengths = stops - starts + 1
    run_lengths = np.ones(len(x), np.float32)
    run_lengths[1:][is_repeat] = np.repeat(lengths, lengths - 1)
    block_size = max(period, get_block_size(len(x)))
    usual_length = compute_quantile(compute_block_maxima(run_lengths, block_size), 0.75)
    limit = max(_MIN_RUN_STEPS, _MARGIN * usual_length * math.log(len(x), max(8, block_size)))
    return [
        (slice(int(starts[i]), int(stops[i]) + 1), float(lengths[i]) / limit)
        for i in np.flatnonzero(lengths > limit)
    ]
