"""Local search by swaps: open a candidate and close a center whenever that lowers the cost.

Knowing each point's two nearest centers, one pass over the points prices a candidate against
all k centers at once (the idea of FasterPAM, Schubert and Rousseeuw 2021).
"""

from typing import NamedTuple

import numpy as np

from tamis.centers.points import Points, Solution
from tamis.compute import Floats, Ints, as_readonly, compute_distances, jit, map_chunks
from tamis.compute.compiling import jit_inline

_MATRIX_CELLS = 1 << 22  # distances held at once
MAX_FLOAT32_DISTANCE = np.float32(1e30)  # stands for every distance that float32 cannot hold
_SCREEN_CHUNK_CELLS = 1 << 18  # About 0.2 ms of pricing, twice a thread's wake-up.
_MIN_RELATIVE_GAIN = 1e-6  # a smaller share of the cost is rounding noise


class NearestCenters(NamedTuple):
    """Each point's nearest and second nearest center; a second may be infinitely far."""

    first: Floats
    second: Floats
    first_label: Ints
    second_label: Ints

    @classmethod
    def none(cls, n: int, dtype: type = np.float32) -> "NearestCenters":
        """Return the state of `n` points before any center is registered."""
        return cls(
            np.full(n, np.inf, dtype),
            np.full(n, np.inf, dtype),
            np.zeros(n, np.int32),
            np.zeros(n, np.int32),
        )


def swap_in_candidates(
    points: Points, current: Solution, candidates: Floats, passes: int = 2
) -> Ints:
    """Try `candidates`, and give the new centers as indices into centers and candidates, joined.

    Distances are held in strips of bounded size. If the centers' own do not fit in a strip, a
    point that loses a center may miss its true second nearest. That only skips some swaps.
    """
    k, strip = len(current.centers), _get_strip_size(points)
    options, chosen = np.concatenate([current.centers, candidates]), np.arange(k)
    if current.cost == 0:
        return chosen

    cached_count = k if 2 * k <= strip else 0
    nearest = (
        NearestCenters.none(len(points))
        if cached_count
        else find_two_nearest_centers(points, current)
    )
    for start in range(k, len(options), strip - cached_count):
        indices = np.r_[
            chosen[:cached_count], start : min(start + strip - cached_count, len(options))
        ]
        distances = _compute_scaled_distances(points, current, options[indices])
        center_rows = np.arange(k) if cached_count else np.full(k, -1)
        if cached_count and start == k:
            register_centers(distances, center_rows, 0, nearest)
        search = _swap_screened if distances.size >= 2 * _SCREEN_CHUNK_CELLS else run_swaps
        search(distances, points.weights, center_rows, nearest, passes)
        chosen = np.where(center_rows >= 0, indices[center_rows], chosen)
    return chosen


def find_two_nearest_centers(points: Points, current: Solution) -> NearestCenters:
    """Each point's two nearest centers, with distances in a unit that suits float32."""
    nearest = NearestCenters.none(len(points))
    for start in range(0, len(current.centers), _get_strip_size(points)):
        part = current.centers[start : start + _get_strip_size(points)]
        register_centers(
            _compute_scaled_distances(points, current, part), np.arange(len(part)), start, nearest
        )
    return nearest


def _get_strip_size(points: Points) -> int:
    return max(64, _MATRIX_CELLS // len(points))


def _compute_scaled_distances(points: Points, current: Solution, centers: Floats) -> Floats:
    factor = points.weights.sum() / current.cost if current.cost else 1.0
    ceilings = np.full(len(points), MAX_FLOAT32_DISTANCE)
    if points.caps is not None:
        ceilings = np.fmin(points.caps * factor, MAX_FLOAT32_DISTANCE).astype(np.float32)
    return as_readonly(
        compute_distances(centers, points.values, points.metric, np.float32, factor, ceilings)
    )


def _swap_screened(
    distances: Floats, weights: Floats, center_rows: Ints, nearest: NearestCenters, passes: int
) -> None:
    """Like `run_swaps`, but price all candidates on the pool and try only those that gain."""
    weights, (closing_costs, change) = as_readonly(weights), np.empty((2, len(center_rows)))
    gains = np.empty(len(distances))

    def price_chunk(rows: slice) -> None:
        _price_candidates(
            distances[rows],
            weights,
            nearest,
            closing_costs,
            np.empty(len(center_rows)),
            gains[rows],
        )

    for _ in range(passes):
        cost = _compute_closing_costs(weights, nearest, closing_costs)
        map_chunks(price_chunk, len(distances), max(1, _SCREEN_CHUNK_CELLS // len(weights)))
        rows = np.flatnonzero(gains > _MIN_RELATIVE_GAIN * cost)
        if not len(rows) or not _swap(
            distances, rows, weights, center_rows, nearest, 1, closing_costs, change
        ):
            break


@jit(_nrt=False)
def _compute_closing_costs(
    weights: Floats, nearest: NearestCenters, closing_costs: Floats
) -> float:
    return _price_closing(weights, nearest, closing_costs)


@jit(_nrt=False)
def _price_candidates(
    distances: Floats,
    weights: Floats,
    nearest: NearestCenters,
    closing_costs: Floats,
    change: Floats,
    gains: Floats,
) -> None:
    for row in range(len(distances)):
        gains[row] = _find_best_closure(distances[row], weights, nearest, closing_costs, change)[1]


def run_swaps(
    distances: Floats, weights: Floats, center_rows: Ints, nearest: NearestCenters, passes: int
) -> int:
    """Swap until no row of `distances` (candidates by points) helps, or for `passes` passes.

    `center_rows` has each center's row in `distances`, or -1, and `nearest` agrees with it. Both
    are updated in place. Returns the number of swaps.
    """
    scratch = np.empty((2, len(center_rows)))
    return _swap(
        as_readonly(distances),
        np.arange(len(distances)),
        as_readonly(weights),
        center_rows,
        nearest,
        passes,
        scratch[0],
        scratch[1],
    )


@jit(_nrt=False)
def register_centers(
    distances: Floats, rows: Ints, first_center: int, nearest: NearestCenters
) -> None:
    """Update `nearest` with the centers from `first_center` on, which have these `rows`."""
    for i in range(len(rows)):
        row, center = np.uintp(rows[i]), np.int32(first_center + i)
        for point in range(distances.shape[1]):
            _update_nearest(nearest, point, distances[row, point], center)


@jit_inline
def _update_nearest(nearest: NearestCenters, point: int, distance: float, center: np.int32) -> None:
    first, second = nearest.first[point], nearest.second[point]
    first_label, second_label = nearest.first_label[point], nearest.second_label[point]
    is_first, is_second = distance < first, distance < second
    nearest.second[point] = first if is_first else distance if is_second else second
    nearest.second_label[point] = first_label if is_first else center if is_second else second_label
    nearest.first[point] = distance if is_first else first
    nearest.first_label[point] = center if is_first else first_label


@jit(_nrt=False)
def _swap(
    distances: Floats,
    rows: Ints,
    weights: Floats,
    center_rows: Ints,
    nearest: NearestCenters,
    passes: int,
    closing_costs: Floats,
    change: Floats,
) -> int:
    cost = _price_closing(weights, nearest, closing_costs)
    swaps = steps_since_swap = 0
    for step in range(passes * len(rows)):
        row = rows[step % len(rows)]
        center, gain = _find_best_closure(distances[row], weights, nearest, closing_costs, change)
        steps_since_swap += 1
        min_gain = _MIN_RELATIVE_GAIN * cost
        if (
            gain > min_gain
            and _compute_exact_gain(distances[row], weights, nearest, center) > min_gain
        ):
            center_rows[center] = row
            _replace_center(distances, center_rows, nearest, center)
            cost = _price_closing(weights, nearest, closing_costs)
            swaps, steps_since_swap = swaps + 1, 0
        if steps_since_swap >= len(rows):
            break
    return swaps


@jit_inline
def _get_fallback_distance(nearest: NearestCenters, point: int) -> np.float64:
    """Return the point's distance if its center closes."""
    return np.float64(
        nearest.second[point] if nearest.second[point] < np.inf else nearest.first[point]
    )


@jit_inline
def _price_closing(weights: Floats, nearest: NearestCenters, closing_costs: Floats) -> float:
    """Set what closing each center would cost, and return the present cost."""
    cost = 0.0
    for center in range(len(closing_costs)):
        closing_costs[center] = 0.0
    for point in range(len(weights)):
        extra = _get_fallback_distance(nearest, point) - nearest.first[point]
        closing_costs[nearest.first_label[point]] += weights[point] * extra
        cost += weights[point] * nearest.first[point]
    return cost


@jit_inline
def _find_best_closure(
    candidate: Floats,
    weights: Floats,
    nearest: NearestCenters,
    closing_costs: Floats,
    change: Floats,
) -> tuple[int, float]:
    """Return the best center for the candidate to replace, and the gain."""
    gain = 0.0
    for center in range(len(closing_costs)):
        change[center] = closing_costs[center]
    for point in range(len(weights)):
        if candidate[point] < nearest.second[point]:
            distance, first = np.float64(candidate[point]), np.float64(nearest.first[point])
            gain += weights[point] * max(first - distance, 0.0)
            saving = _get_fallback_distance(nearest, point) - max(first, distance)
            change[np.uintp(nearest.first_label[point])] -= weights[point] * saving
    best = 0
    for center in range(len(change)):
        if change[center] < change[best] - _MIN_RELATIVE_GAIN * abs(change[best]):
            best = center
    return best, gain - change[best]


@jit_inline
def _compute_exact_gain(
    candidate: Floats, weights: Floats, nearest: NearestCenters, center: int
) -> float:
    """The swap's gain again, free of the cancellation that a very far second center causes."""
    gain = 0.0
    for point in range(len(weights)):
        other = (
            nearest.second[point] if nearest.first_label[point] == center else nearest.first[point]
        )
        gain += weights[point] * (np.float64(nearest.first[point]) - min(other, candidate[point]))
    return gain


@jit_inline
def _replace_center(
    distances: Floats, center_rows: Ints, nearest: NearestCenters, center: int
) -> None:
    """Bring `nearest` up to date after `center` got a new row."""
    for point in range(distances.shape[1]):
        if nearest.first_label[point] == center:
            nearest.first[point], nearest.first_label[point] = (
                nearest.second[point],
                nearest.second_label[point],
            )
        elif nearest.second_label[point] != center:
            _update_nearest(nearest, point, distances[center_rows[center], point], np.int32(center))
            continue
        nearest.second[point] = np.inf
        kept = nearest.first_label[point] if nearest.first[point] < np.inf else -1
        for other in range(len(center_rows)):
            if center_rows[other] >= 0 and other != kept:
                _update_nearest(
                    nearest, point, distances[center_rows[other], point], np.int32(other)
                )
