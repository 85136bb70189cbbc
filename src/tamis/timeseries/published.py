"""A window as a distribution of values (Ting, Liu, Zhang and Zhu, VLDB 2022).

Each window becomes its mean map under spheres drawn from all values. IDK² scores whole periods by
IDK among those maps, s-IDK² does so for every sliding window, and k-IDK takes a period's cosine
with its k-th most similar other period. The order of values within a window plays no part.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from tamis.anomaly import idk
from tamis.anomaly.alarms import RobustScale, compute_alarm_threshold
from tamis.compute import Floats, Ints, as_readonly, jit, normalize_rows, serial_blas
from tamis.kernels.isolation import Cells, draw_cells
from tamis.kernels.isolation.drawing import draw_samples
from tamis.kernels.isolation.spheres import Spheres
from tamis.timeseries.findings import Incident, SeriesScores, find_anomalous_intervals
from tamis.timeseries.period import choose_window
from tamis.timeseries.steps import as_channels, interpolate_gaps, iterate_channels
from tamis.validation import check_choice, check_count

METHODS = "idk2", "s-idk2", "k-idk"
_FALSE_ALARMS_PER_SERIES = 0.05  # in a whole series
_CHUNK_VALUES = 1 << 22


def find_by_kernel(
    values: Any, method: str, window: int | str, psi: int, psi2: int, t: int, k: int, seed: int
) -> SeriesScores:
    """Score each step by 1 less its window's similarity. Channels are judged together."""
    check_choice("method", method, METHODS)
    psi2, raw_values = check_count("window_psi", psi2, minimum=2), as_channels(values)
    windows, columns, is_missing = [], [], np.ones(len(raw_values), bool)
    for channel, x, missing in iterate_channels(raw_values):
        windows.append(choose_window(x, window))
        columns.append(interpolate_gaps(raw_values[:, channel].astype(float), missing))
        is_missing &= missing
    steps, clarity = max(windows, key=lambda each: each.clarity)
    X, rng = np.column_stack(columns), np.random.default_rng(seed)
    X = (X - X.min(axis=0)) / np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    cells = draw_cells(X, "sphere", psi, t, rng)
    if method == "s-idk2":
        similarities = compute_sliding_similarities(cells, X, steps, psi2, rng)
        scores = 1 - np.pad(similarities, (steps // 2, (steps - 1) // 2), "edge")
    else:
        similarities = compute_period_similarities(
            cells, X, steps, psi2, k if method == "k-idk" else None, rng
        )
        scores = 1 - np.repeat(similarities, steps)[: len(X)]
    scores[is_missing] = 0
    sampled_scores = scores[~is_missing][::steps]
    scale = RobustScale.fit(sampled_scores, min_unit=1e-3)
    standard_threshold = compute_alarm_threshold(
        (sampled_scores - scale.median) / scale.unit, _FALSE_ALARMS_PER_SERIES / len(sampled_scores)
    )
    # Similarity stops at 0, so a tenth of the median is anomalous at any spread.
    threshold = min(scale.median + standard_threshold * scale.unit, 1 - 0.1 * (1 - scale.median))
    incidents = [
        Incident(run.start, run.stop - 1, float(scores[peak]), None, peak, "distribution")
        for run, peak in find_anomalous_intervals(scores, threshold, threshold, max_gap=steps // 2)
    ]
    return SeriesScores(scores, threshold, incidents, steps, clarity > 0)


def compute_period_similarities(
    cells: Cells, X: Floats, period: int, psi2: int, k: int | None, rng: np.random.Generator
) -> Floats:
    """IDK² for each period or, given `k`, k-IDK. A part period at the end is scored, not learned.

    That part is filled up with the steps before it.
    """
    period_count = len(X) // period
    rows = np.vstack([X[: period_count * period], X[-period:]]) if len(X) % period else X
    maps = idk.compute_group_maps(cells, rows, np.arange(len(rows)) // period)
    if k is None:
        return idk.compute_similarities(
            idk.fit_second_level(maps[:period_count], psi2, cells.t, rng), maps
        )
    k, maps, chunk_results = check_count("k", k, maximum=period_count - 1), normalize_rows(maps), []
    with serial_blas():
        for chunk_indices in np.array_split(
            np.arange(len(maps)), 1 + period_count * period_count // _CHUNK_VALUES
        ):
            cosines = maps[chunk_indices] @ maps[:period_count].T
            cosines[np.arange(len(chunk_indices)), np.minimum(chunk_indices, period_count - 1)] = -1
            chunk_results.append(np.partition(cosines, -k)[:, -k].copy())
    return np.concatenate(chunk_results)


def compute_sliding_similarities(
    cells: Cells, X: Floats, window: int, psi2: int, rng: np.random.Generator
) -> Floats:
    """s-IDK² for the window that starts at each step, in two passes and bounded memory."""
    n = len(X) - window + 1
    samples = draw_samples(n, psi2, cells.t, rng)
    centers = [
        [cells.counts(X[offset : offset + window]).ravel() for offset in each] for each in samples
    ]
    spheres = Spheres(np.array(centers), bounded=True)
    mean = reduce(np.add, map(spheres.counts, _iterate_sliding_counts(cells, X, window))) / n
    return np.concatenate(
        [spheres.look_up(maps, mean) for maps in _iterate_sliding_counts(cells, X, window)]
    )


def _iterate_sliding_counts(cells: Cells, X: Floats, window: int) -> Iterator[Floats]:
    """The cell counts of every window, as rows, a run of windows at a time."""
    counts, n = cells.counts(X[: window - 1]).ravel(), len(X) - window + 1
    step = max(1, _CHUNK_VALUES // len(counts))
    for start in range(0, n, step):
        out = np.empty((min(step, n - start), len(counts)))
        leaving, entering = (
            cells.codes(X[offset : offset + len(out)]) for offset in (start, start + window - 1)
        )
        _slide_window(as_readonly(entering), as_readonly(leaving), cells.psi, counts, out)
        yield out


@jit(_nrt=False)
def _slide_window(entering: Ints, leaving: Ints, psi: int, counts: Floats, out: Floats) -> None:
    """One value in, the counts noted, and one value out."""
    for row in range(len(out)):
        for i in range(entering.shape[1]):
            if entering[row, i] >= 0:
                counts[i * psi + entering[row, i]] += 1
        for cell in range(len(counts)):
            out[row, cell] = counts[cell]
        for i in range(leaving.shape[1]):
            if leaving[row, i] >= 0:
                counts[i * psi + leaving[row, i]] -= 1
