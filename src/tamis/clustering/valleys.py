"""The test of whether the density falls between two clusters.

Their rows are projected on the line between the two means and on the widest direction across it.
The ridge of a kernel density estimate in that plane has no valley if the rows come from one
log-concave distribution, or lie evenly along a curve. The square root of a count has a deviation of
1/2, and so has the difference of two Gaussian kernel sums, which gives the depth in deviations.
"""

import math

import numpy as np

from tamis.compute import Floats

# In units of the distance between the means. Two normal clusters are bimodal if that is over two
# deviations, and these bandwidths then widen them by less than a tenth.
_BANDWIDTH, _CROSS_BANDWIDTH = 0.15, 0.2
_POSITIONS, _OFFSETS = np.linspace(-0.2, 1.2, 15), np.linspace(-1, 1, 17)
_MIN_ROW_COUNT = 3
_POWER_ITERATIONS = 3


def measure_valley(first: Floats, second: Floats, max_ratio: float) -> float:
    """Return the depth, in deviations, of the valley between two sets of rows, or 0 for none.

    A valley whose density is `max_ratio` times that of the lower peak, or more, does not count.
    """
    if min(len(first), len(second)) < _MIN_ROW_COUNT:
        return 0.0
    origin = first.mean(axis=0)
    axis = second.mean(axis=0) - origin
    if not (length := math.sqrt(axis @ axis)):
        return 0.0
    rows, axis = (np.vstack([first, second]) - origin) / length, axis / length
    positions = rows @ axis
    residuals = rows - positions[:, None] * axis
    squares = np.einsum("ij,ij->i", residuals, residuals)
    # In many columns, a row seems nearer to its own mean because it is part of it. Leave it out.
    positions[: len(first)] += squares[: len(first)] / (len(first) - 1)
    positions[len(first) :] -= squares[len(first) :] / (len(second) - 1)
    direction = residuals[np.argmax(squares)]
    for _ in range(_POWER_ITERATIONS):
        direction = (residuals @ direction) @ residuals
        direction /= np.abs(direction).max() or 1
    offsets = residuals @ direction / (math.sqrt(direction @ direction) or 1)
    is_near = _select_near_plane(squares - offsets**2)
    along = np.exp(-0.5 * ((positions[is_near] - _POSITIONS[:, None]) / _BANDWIDTH) ** 2)
    across = np.exp(-0.5 * ((offsets[is_near] - _OFFSETS[:, None]) / _CROSS_BANDWIDTH) ** 2)
    ridge = (along @ across.T).max(axis=1)
    peaks = np.minimum(np.maximum.accumulate(ridge), np.maximum.accumulate(ridge[::-1])[::-1])
    depths = 2 * (np.sqrt(peaks) - np.sqrt(ridge))
    return float(depths[ridge < max_ratio * peaks].max(initial=0))


def _select_near_plane(squared_distances: Floats) -> np.ndarray:
    """Return a slab around the plane, since two cells narrow where they meet in further columns.

    It has at least 40% of the rows, and nearly all in many columns, where distances vary little.
    """
    ordered = np.sort(squared_distances)
    limit = max(ordered[int(0.4 * len(ordered))], 3 * ordered[len(ordered) // 10], _BANDWIDTH**2)
    return squared_distances <= limit
