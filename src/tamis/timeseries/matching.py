"""The residual of each window of a signal against its best matches, for one window size.

A window is reduced to a few bin means. It slides along each of a bounded number of reference
segments, each a cycle long, to find its best match there. The closest fifth of those matches
predict it, so that an anomaly is still found if it recurs. The residual is attributed to the bins
where it arises, and not to the whole window.
"""

from typing import Any, NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit, map_chunks
from tamis.compute.compiling import REORDER
from tamis.compute.tiles import allocate_scratch, compute_tile_sums, fill_tile, find_two_smallest
from tamis.timeseries.period import Window
from tamis.timeseries.steps import Mask, compute_bin_means

_SEGMENT_COUNT_RANGE = 12, 48  # the fewest and the most, where the signal has room for them
_MAX_PHASE_COUNT = 192
_REFERENCES = 3072
_MATCH_FRACTION = 0.2
_EDGE_TOLERANCE = 0.25  # of a bin, by which an edge may come early or late
_EXCLUSION_ZONE = 0.6  # of a window: a match that starts any nearer is the window itself
# A bin is charged no more than any one window allows: multiples of what that window leaves in the
# bin, and on average. Among cycles this is strict, so that an anomaly does not affect others.
_CAPS = {True: (2.0, 1.5), False: (0.0, 32.0)}
_CHUNK_BINS = 1 << 13
_SQUARES: Any = np.bool_(False)

#: What is compared: a few single steps or many bins, less their mean; bins as they are; and the
#: logarithm of how much the signal moves from step to step.
KINDS = "spike", "shape", "level", "roughness"


class WindowSpec(NamedTuple):
    """Windows of `bins` bins of `size` steps, and what is compared of them."""

    kind: str
    bins: int
    size: int

    @property
    def width(self) -> int:
        """The steps in a window."""
        return self.bins * self.size

    def transform(self, means: Floats) -> Floats:
        """Windows of bin means, along the last axis, as they are compared."""
        if self.kind in ("shape", "spike"):
            means = means - np.einsum("...i->...", means)[..., None] / self.bins
        return as_readonly(
            (np.log(means) if self.kind == "roughness" else means).astype(np.float32)
        )


class _References(NamedTuple):
    windows: Floats  # segment by phase by bin
    tolerance: Floats
    reference_starts: Ints
    match_count: int


def compute_residuals(
    x: Floats, gap_mask: Mask | None, spec: WindowSpec, window: Window, seed: int
) -> Floats:
    """For each bin of `x`, the mean square of what its matches leave unexplained.

    Windows that touch `gap_mask` take no part, and a bin that has only such windows gets NaN.
    """
    means = compute_bin_means(x, spec.size)
    windows = np.lib.stride_tricks.sliding_window_view(means, spec.bins)
    is_gap_free = np.ones(len(windows), bool)
    if gap_mask is not None:
        is_gap_free = (
            np.convolve(compute_bin_means(gap_mask, spec.size), np.ones(spec.bins, "f4"), "valid")
            == 0
        )
    usable = is_gap_free & (
        np.diff(is_gap_free, prepend=False) | np.diff(is_gap_free, append=False)
    )
    hop = max(1, round(spec.bins / 6), 3 // spec.size)
    usable[::hop] = is_gap_free[::hop]
    out = np.full(len(means), np.nan, np.float32)
    if not usable.any():
        return out
    reference_starts, references = _sample_references(
        x, np.flatnonzero(usable) * spec.size, spec, window.steps, seed
    )
    tolerance = as_readonly(np.abs(np.gradient(references, axis=2)) * np.float32(_EDGE_TOLERANCE))
    reference_set = _References(
        references,
        tolerance,
        reference_starts,
        max(1, round(_MATCH_FRACTION * len(reference_starts))),
    )

    def process_chunk(part: slice) -> None:
        first = max(0, part.start - spec.bins + 1)
        starts = np.flatnonzero(usable[first : part.stop])
        sizes = (
            spec.bins,
            reference_starts.shape[1],
            3,
            len(reference_starts),
            len(reference_starts),
        )
        scratch = tuple(allocate_scratch(rows, np.float32) for rows in sizes)
        residuals = np.zeros((len(starts), spec.bins), np.float32)
        transformed, window_starts = (
            spec.transform(windows[first + starts]),
            (first + starts) * spec.size,
        )
        _match(
            transformed,
            window_starts,
            reference_set,
            _EXCLUSION_ZONE * spec.width,
            np.zeros(spec.bins),
            scratch,
            residuals,
        )
        totals = np.zeros((3, part.stop - first + spec.bins), np.float32)
        totals[2] = np.inf
        _accumulate_residuals(residuals, starts, *_CAPS[window.clarity > 0], totals)
        total, count, cap = totals[:, part.start - first : part.stop - first]
        np.minimum(total / np.maximum(count, 1), cap, out=out[part], where=count > 0)

    map_chunks(process_chunk, len(means), _CHUNK_BINS)
    return out


def _sample_references(
    x: Floats, usable: Ints, spec: WindowSpec, cycle: int, seed: int
) -> tuple[Ints, Floats]:
    """Windows at every phase of well-spread segments: where they start, and how they look."""
    last_start = len(x) - spec.width
    span = max(1, int(min(max(1.15 * cycle, spec.width), last_start / 5)))
    phases = min(_MAX_PHASE_COUNT, span, -(-2 * max(spec.bins, 8) * span // spec.width))
    count = min(int(np.clip(_REFERENCES // phases, *_SEGMENT_COUNT_RANGE)), last_start // span)
    jitter = np.random.default_rng(seed).random(count) * (1 - count * span / last_start)
    picks = ((np.arange(count) + jitter) * len(usable) / count).astype(int)
    firsts, offsets = (
        np.minimum(usable[picks], last_start - span),
        np.arange(phases) * span // phases,
    )
    edges = offsets[:, None] + spec.size * np.arange(spec.bins + 1)
    segments = (x[first : first + span + spec.width] for first in firsts)
    sums = np.array([np.r_[0, np.cumsum(each, dtype=float)][edges] for each in segments])
    return firsts[:, None] + offsets, spec.transform(np.diff(sums) / spec.size)


@jit(_nrt=False, fastmath=REORDER)
def _match(
    windows: Floats,
    window_starts: Ints,
    reference_set: _References,
    exclusion_zone: float,
    origin: Floats,
    scratch: tuple[Floats, ...],
    residuals: Floats,
) -> None:
    """Add to `residuals` each window's squared differences from its closest matches, on average."""
    references, tolerance, reference_starts, match_count = reference_set
    tile, sums, top, distances, phases = scratch
    for first in range(0, len(windows), tile.shape[1]):
        count = fill_tile(windows, first, origin, 1.0, tile)
        for segment in range(len(references)):
            compute_tile_sums(tile, references[segment], _SQUARES, sums)
            find_two_smallest(sums, np.intp(0), len(sums), top)
            for lane in range(count):
                is_trivial_match = (
                    abs(
                        reference_starts[segment, np.uintp(top[2, lane])]
                        - window_starts[first + lane]
                    )
                    < exclusion_zone
                )
                distances[segment, lane] = np.inf if is_trivial_match else top[0, lane]
                phases[segment, lane] = top[2, lane]
        for _ in range(match_count):
            find_two_smallest(distances, np.intp(0), len(distances), top)
            for lane in range(count):
                row, best = np.uintp(first + lane), np.uintp(top[2, lane])
                phase, distances[best, lane] = np.uintp(phases[best, lane]), np.inf
                for i in range(windows.shape[1]):
                    error = (
                        abs(windows[row, i] - references[best, phase, i])
                        - tolerance[best, phase, i]
                    )
                    error = error if error > 0 else np.float32(0)
                    residuals[row, i] += error * error * np.float32(1 / match_count)


@jit(_nrt=False)
def _accumulate_residuals(
    residuals: Floats, starts: Ints, bin_factor: float, mean_factor: float, totals: Floats
) -> None:
    """For each bin: the sum of what is left there, its windows' number, and their least cap."""
    for row in range(len(starts)):
        mean = np.float32(0)
        for i in range(residuals.shape[1]):
            mean += residuals[row, i] / np.float32(residuals.shape[1])
        for i in range(residuals.shape[1]):
            bin_index = np.uintp(starts[row] + i)
            cap = bin_factor * residuals[row, i] + mean_factor * mean
            totals[0, bin_index] += residuals[row, i]
            totals[1, bin_index] += 1
            totals[2, bin_index] = cap if cap < totals[2, bin_index] else totals[2, bin_index]
