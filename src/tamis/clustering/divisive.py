"""Centers for k-means that depend on no random choice, so that all seeds agree."""

import heapq
from collections.abc import Iterator

import numpy as np

from tamis.centers import Points, Solution, refine_centers
from tamis.centers.closing import close_centers
from tamis.compute import Floats

_POWER_ITERATIONS = 8


def divide_rows(points: Points, k: int, steps: int = 10) -> Solution:
    """Halve the costliest cell across its principal axis until there are `k` (Su and Dy 2007)."""
    cells: list[tuple[float, int, Floats, Floats]] = []
    serial = 0

    def push_cell(rows: Floats) -> None:
        nonlocal serial
        mean, serial = rows.mean(axis=0), serial + 1
        rows = rows - mean
        heapq.heappush(cells, (-float(np.vdot(rows, rows)), serial, rows + mean, mean))

    push_cell(points.values)
    while len(cells) < k and cells[0][0]:
        _, index, rows, mean = heapq.heappop(cells)
        is_above = (rows - mean) @ _find_principal_axis(rows - mean) > 0
        if is_above.all() or not is_above.any():  # The rows differ by rounding alone.
            heapq.heappush(cells, (0.0, index, rows, mean))
            continue
        push_cell(rows[is_above])
        push_cell(rows[~is_above])
    start = points.assign(np.array([mean for *_, mean in cells]))
    return refine_centers(points, start, steps, 1e-4)


def iterate_solutions(points: Points, max_count: int, ratio: float = 1.0) -> Iterator[Solution]:
    """Yield solutions from `max_count` centers down to 2, each `ratio` times fewer or one fewer.

    They start from more centers, and those whose removal costs least are closed in turn.
    """
    current = divide_rows(points, max_count + max_count // 2 + 2)
    while (count := len(current.centers)) > 1:
        if count <= max_count:
            yield current
        closed_count = max(1, int(count - count / ratio), (count - max_count) // 2)
        current = refine_centers(points, close_centers(points, current, closed_count), 3, 1e-3)


def _find_principal_axis(centered: Floats) -> Floats:
    axis = centered[np.argmax(np.einsum("ij,ij->i", centered, centered))]
    for _ in range(_POWER_ITERATIONS):
        axis = (centered @ (axis / (np.abs(axis).max() or 1))) @ centered
    return axis / (np.abs(axis).max() or 1)
