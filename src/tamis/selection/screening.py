"""Compiled gains of the log-determinant under a Gaussian, exponential or Laplace kernel.

K(x, x) is constant, so a row's gain falls as its norm |z| grows, with z as in `logdet`. Norms are
computed in float32, one row in each lane, with a bound on their error. Only the rows that this
bound cannot rule out are evaluated in float64, so the picks are those of exact arithmetic.
"""

import math
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, jit
from tamis.compute.compiling import REORDER, jit_inline
from tamis.compute.lanes import add_product, if_less, load, splat, square_root, store
from tamis.compute.metrics import compute_exact_sum
from tamis.compute.tiles import allocate_tile, compute_tile_sums, fill_tile

_EPSILON = 2.0**-23  # Twice the relative error of a float32 operation.
_MAX_EXPONENT = 17.0  # exp(-17) is below _EPSILON / 2.
_GROUP_SIZE = 8  # Picks between checks for an early exit. A multiple of the 4 that share a load.
_TIE_MARGIN = 1e-5  # Above the square root of the relative difference at which gains are equal.


class RadialForm(NamedTuple):
    """K / sigma^2 = prior * exp(-D), for the distance D between rows multiplied by `scale`."""

    absolute: bool
    root: bool
    scale: float
    prior: float


class Screen(NamedTuple):
    """The float32 form of a selection: its rows, relative to the first, and L^-1 / sigma^2."""

    centers: Floats
    whitening: Floats
    errors: Floats  # `errors[size]` bounds the error of a norm against the first `size` rows.
    extents: Floats  # `extents[size]` is the largest length of the first `size` centers.


@jit
def allocate_screen(capacity: int, column_count: int) -> Screen:
    """Return an empty screen with room for `capacity` rows."""
    padded = capacity + _GROUP_SIZE
    return Screen(
        np.zeros((padded, column_count), np.float32),
        np.zeros((padded, padded), np.float32),
        np.zeros(padded),
        np.zeros(padded),
    )


@jit(_nrt=False)
def update_screen(
    screen: Screen, form: RadialForm, rows: Floats, inverse: Floats, start: int, stop: int
) -> None:
    """Copy the picks from `start` to `stop` into `screen`.

    A kernel value is off by the rounding of the coordinates, of their sum and of the exponential.
    L^-1 has norm at most 1, so it does not amplify that, and its own products add `size` roundings.
    """
    for i in range(start, stop):
        length, size = 0.0, i + 1
        for column in range(rows.shape[1]):
            value = (rows[i, column] - rows[0, column]) * form.scale
            screen.centers[i, column] = value
            length += abs(value) if form.absolute else value * value
        for j in range(size):
            screen.whitening[i, j] = inverse[i, j] * form.prior
        extent = max(screen.extents[i], length if form.absolute else math.sqrt(length))
        rounding_count = extent + rows.shape[1] / 2 + 20 + (size + 4) * math.sqrt(size) / 2
        error = math.sqrt(size) * form.prior * rounding_count * _EPSILON
        screen.errors[size] = error + math.sqrt(form.prior) * (size * _EPSILON + _TIE_MARGIN)
        screen.extents[size] = extent


@jit(_nrt=False, fastmath=REORDER)
def project_row(
    form: RadialForm, rows: Floats, inverse: Floats, size: int, scratch: Floats
) -> float:
    """Return the gain of `rows[size]` against the rows before it, and leave z in `scratch[0]`."""
    explained, is_linear = 0.0, form.absolute or form.root
    for i in range(size):
        total = compute_exact_sum(rows, size, rows, i, form.absolute)
        distance = (math.sqrt(total) if form.root else total) * form.scale
        scratch[1, i] = form.prior * math.exp(-distance * (1.0 if is_linear else form.scale))
    for i in range(size):
        total = 0.0
        for j in range(i + 1):
            total += inverse[i, j] * scratch[1, j]
        scratch[0, i] = total
        explained += total * total
    return math.log1p(max(form.prior - explained, 0.0)) / 2


@jit(_nrt=False)
def extend_inverse(inverse: Floats, size: int, z: Floats, gain: float) -> None:
    """Fill row `size` of L^-1, which must be zero, for a pick with this `z` and `gain`."""
    inverse[size, size] = reciprocal = math.exp(-gain)
    last = inverse[size]
    for i in range(size):
        weight = z[i] * reciprocal
        for j in range(i + 1):
            last[j] -= weight * inverse[i, j]


@jit_inline
def exponentiate(sums: Floats, start: int, stop: int, root: bool) -> None:
    """Replace `sums[start:stop]` by exp(-D), to 12 `_EPSILON`: expm1(-D / 32), doubled 5 times."""
    zero, one, two = splat(sums, 0.0), splat(sums, 1.0), splat(sums, 2.0)
    ceiling = splat(sums, _MAX_EXPONENT)
    for i in range(start, stop):
        x = square_root(load(sums, i)) if root else load(sums, i)
        x = if_less(x, ceiling, x, ceiling)
        value = add_product(splat(sums, -1 / (6 * 32**3)), x, splat(sums, 1 / (24 * 32**4)))
        value = add_product(splat(sums, 1 / (2 * 32**2)), x, value)
        value = add_product(zero, x, add_product(splat(sums, -1 / 32), x, value))
        for _ in range(4):
            value = add_product(zero, value, add_product(two, value, one))
        store(sums, i, add_product(one, value, add_product(two, value, one)))


@jit(_nrt=False)
def _compute_norms(
    screen: Screen, form: RadialForm, size: int, tile: Floats, sums: Floats, limit: float
) -> bool:
    """Set `sums[-1]` to the lanes' norms. Return False as soon as all of them exceed `limit`."""
    whitening, last, zero = screen.whitening, len(sums) - 1, splat(sums, 0.0)
    explained = zero
    store(sums, last, zero)
    for start in range(0, size, _GROUP_SIZE):
        stop = min(start + _GROUP_SIZE, size)
        compute_tile_sums(tile, screen.centers[start:stop], form.absolute, sums[start:stop])
        exponentiate(sums, start, stop, form.root)
        for i in range(start, stop, 4):
            a = b = c = d = zero
            for j in range(min(i + 4, stop)):
                value = load(sums, j)
                a = add_product(a, value, splat(sums, whitening[i, j]))
                b = add_product(b, value, splat(sums, whitening[i + 1, j]))
                c = add_product(c, value, splat(sums, whitening[i + 2, j]))
                d = add_product(d, value, splat(sums, whitening[i + 3, j]))
            explained = add_product(add_product(explained, a, a), b, b)
            explained = add_product(add_product(explained, c, c), d, d)
        store(sums, last, square_root(explained))
        passing_count = 0
        for lane in range(sums.shape[1]):
            passing_count += sums[last, lane] <= limit
        if not passing_count:
            return False
    return True


@jit_inline
def _contains_row(rows: Floats, size: int, X: Floats, index: int) -> bool:
    for i in range(size):
        column = 0
        while column < X.shape[1] and rows[i, column] == X[index, column]:
            column += 1
        if column == X.shape[1]:
            return True
    return False


@jit
def run_sieve(
    form: RadialForm,
    rows: Floats,
    inverse: Floats,
    size: int,
    value: float,
    X: Floats,
    target: float,
) -> tuple[Ints, float]:
    """Add each row of `X` whose gain is at least `(target - value) / (len(rows) - size)`.

    `rows` and `inverse` grow in place from `size`. Returns the indices in `X`, and the new value.
    """
    k, first, pick_count = len(rows), 0, 0
    screen, scratch = allocate_screen(k, X.shape[1]), np.empty((2, k))
    tile, sums = allocate_tile(X.shape[1], screen.centers), allocate_tile(k + 1, screen.centers)
    indices, origin = np.empty(k, np.int64), rows[0]
    update_screen(screen, form, rows, inverse, 0, size)
    while first < len(X) and size < k:
        threshold = (target - value) / (k - size)
        slack = form.prior - math.expm1(2 * threshold)
        if slack < -1e-9 * form.prior:  # Not even a row with z = 0 passes.
            break
        limit, error = math.sqrt(max(slack, 0.0)), screen.errors[size]
        count = fill_tile(X, first, origin, form.scale, tile)
        if _compute_norms(screen, form, size, tile, sums, limit + error):
            for lane in range(count):
                if sums[k, lane] > limit + error or _contains_row(rows, size, X, first + lane):
                    continue
                for column in range(X.shape[1]):
                    rows[size, column] = X[first + lane, column]
                gain = project_row(form, rows, inverse, size, scratch)
                if gain >= threshold:
                    extend_inverse(inverse, size, scratch[0], gain)
                    update_screen(screen, form, rows, inverse, size, size + 1)
                    indices[pick_count], count = first + lane, lane + 1
                    size, pick_count, value = size + 1, pick_count + 1, value + gain
                    break
        first += count
    return indices[:pick_count], value


@jit
def refresh_bounds(
    screen: Screen,
    form: RadialForm,
    rows: Floats,
    X: Floats,
    bounds: Floats,
    start: int,
    stop: int,
    seeds: Ints,
) -> tuple[float, Ints, Ints]:
    """Recompute the lower `bounds` on the norms of the rows of `X[start:stop]` that could be least.

    The rows `seeds` give the first limit. Copies of a pick get an infinite bound. Returns an upper
    limit on the least norm, the recomputed rows, and the best of each lane as the next seeds.
    """
    size, error, origin = len(rows), screen.errors[len(rows)], rows[0]
    tile, sums = allocate_tile(X.shape[1], screen.centers), allocate_tile(size + 1, screen.centers)
    lane_count = tile.shape[1]
    batch = np.empty((lane_count, X.shape[1]), X.dtype)
    queue = np.empty(len(seeds) + stop - start + 1, np.int64)
    best_rows, best_norms = np.full(lane_count, start), np.full(lane_count, np.inf)
    for i in range(len(seeds)):
        queue[i] = seeds[i]
    limit, head, tail, cursor = 1e30, 0, len(seeds), start
    while head < tail or cursor < stop:
        if head >= len(seeds):
            while tail - head < lane_count and cursor < stop:
                end = min(cursor + 256, stop)
                for row in range(cursor, end):  # Branch-free, as the outcome is unpredictable.
                    queue[np.uintp(tail)] = row
                    tail += bounds[np.uintp(row)] <= limit
                cursor = end
        count = min(lane_count, tail - head)
        first, last = queue[head], queue[head + max(count - 1, 0)]
        if count and head >= len(seeds) and last - first == count - 1:
            fill_tile(X, first, origin, form.scale, tile)
        else:
            for lane in range(count):
                index = np.uintp(queue[head + lane])
                for column in range(X.shape[1]):
                    batch[lane, column] = X[index, column]
            fill_tile(batch[:count], 0, origin, form.scale, tile)
        _compute_norms(screen, form, size, tile, sums, np.inf)
        for lane in range(count):
            row, norm = queue[head + lane], np.float64(sums[size, lane])
            if norm - error <= limit and _contains_row(rows, size, X, row):
                norm = np.float64(np.inf)
            limit = min(limit, norm + error)
            if head >= len(seeds):
                bounds[row] = norm - error
                if norm < best_norms[lane]:
                    best_rows[lane], best_norms[lane] = row, norm
        head += count
    return limit, queue[len(seeds) : tail], best_rows
