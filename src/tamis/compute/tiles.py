"""The inner distance loop: a tile of rows, one in each lane, against four centers at a time.

It sums differences directly. The usual |x|^2 - 2xy + |y|^2 loses half its digits between close
rows, and has no form for the Manhattan metric.
"""

from typing import Any, NamedTuple

import numpy as np

from tamis.compute.arrays import Floats, Index, as_readonly
from tamis.compute.compiling import jit, jit_inline
from tamis.compute.lanes import (
    WIDTH,
    add_absolute,
    add_product,
    add_square,
    disable_unrolling,
    if_less,
    load,
    splat,
    store,
    transpose_block,
)

_ROUNDING = 2.0**-23  # twice the relative error of a float32 operation
_MEDIAN_SAMPLE_SIZE = 11  # The median of 11 centers tolerates five outlying ones.
_UNDERFLOW = 1e-18  # float32 squares of smaller numbers vanish


class Frame(NamedTuple):
    """Centers, moved and scaled so that float32 holds them well: `(x - origin) * scale`."""

    origin: Floats
    scale: float
    centers: Floats


def compute_frame(centers: Floats, dtype: Any = np.float32) -> Frame:
    """A frame around the bulk of `centers`. Float64 needs none, and is left exact."""
    if dtype == np.float64:
        return Frame(
            np.zeros(centers.shape[1]), 1.0, as_readonly(centers.astype(dtype, copy=False))
        )
    origin, scaled = np.empty(centers.shape[1]), np.empty(centers.shape, np.float32)
    scale = _fill_frame(
        as_readonly(centers.astype(np.float64, copy=False)),
        np.empty(_MEDIAN_SAMPLE_SIZE + 1),
        origin,
        scaled,
    )
    return Frame(origin, scale, as_readonly(scaled))


@jit(_nrt=False)
def _fill_frame(centers: Floats, scratch: Floats, origin: Floats, scaled: Floats) -> float:
    """Fill `origin` and `scaled`, and return the scale. Both are medians over a few centers."""
    step = 1 + (len(centers) - 1) // _MEDIAN_SAMPLE_SIZE
    for column in range(centers.shape[1]):
        count = 0
        for i in range(0, len(centers), step):
            count = _insert_sorted(scratch, count, centers[i, column])
        origin[column] = scratch[count // 2]
    count = 0
    for i in range(0, len(centers), step):
        spread = 0.0
        for column in range(centers.shape[1]):
            spread = max(spread, abs(centers[i, column] - origin[column]))
        if spread > 1e-150:
            count = _insert_sorted(scratch, count, spread)
    scale = 1.0 / scratch[(count - 1) // 2] if count else 1.0
    for i in range(len(centers)):
        for column in range(centers.shape[1]):
            scaled[i, column] = min(max((centers[i, column] - origin[column]) * scale, -1e38), 1e38)
    return scale


@jit_inline
def _insert_sorted(ordered: Floats, count: int, value: float) -> int:
    """Insert `value` into the first `count` sorted entries, and return their new count."""
    ordered[count] = np.inf
    for i in range(count, 0, -1):
        ordered[i] = max(ordered[i - 1], min(ordered[i], value))
    ordered[0] = min(ordered[0], value)
    return count + 1


def allocate_scratch(rows: int, dtype: Any) -> Floats:
    """Allocate `rows` vectors of lanes, aligned to cache lines."""
    raw = np.zeros(rows * WIDTH + 64, np.uint8)
    offset = -raw.__array_interface__["data"][0] % 64
    return raw[offset : offset + rows * WIDTH].view(dtype).reshape(rows, -1)


@jit_inline
def fill_tile(X: Floats, first: int, origin: Floats, scale: float, tile: Floats) -> int:
    """Put rows from `first` on into the lanes of `tile`, and return how many there were."""
    count = min(tile.shape[1], X.shape[0] - first)
    transposed_count = count - count % 8 if X.shape[1] >= 8 else 0
    for lane in range(0, transposed_count, 8):
        for column in range(0, X.shape[1], 8):
            transpose_block(X, first + lane, min(column, X.shape[1] - 8), origin, scale, tile, lane)
    for lane in range(transposed_count, count):
        for column in range(X.shape[1]):
            tile[column, lane] = (X[np.uintp(first + lane), column] - origin[column]) * scale
    return count


@jit_inline
def compute_tile_sums(tile: Floats, centers: Floats, absolute: bool, sums: Floats) -> None:
    """Set `sums[i, lane]` to the metric's sum between center `i` and the row in that lane."""
    last = centers.shape[0] - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        to_a = to_b = to_c = to_d = splat(tile, 0.0)
        if absolute:
            for column in range(tile.shape[0]):
                disable_unrolling()
                x = load(tile, column)
                to_a = add_absolute(to_a, x, splat(tile, centers[a, column]))
                to_b = add_absolute(to_b, x, splat(tile, centers[b, column]))
                to_c = add_absolute(to_c, x, splat(tile, centers[c, column]))
                to_d = add_absolute(to_d, x, splat(tile, centers[d, column]))
        else:
            for column in range(tile.shape[0]):
                disable_unrolling()
                x = load(tile, column)
                to_a = add_square(to_a, x, splat(tile, centers[a, column]))
                to_b = add_square(to_b, x, splat(tile, centers[b, column]))
                to_c = add_square(to_c, x, splat(tile, centers[c, column]))
                to_d = add_square(to_d, x, splat(tile, centers[d, column]))
        store(sums, a, to_a)
        store(sums, b, to_b)
        store(sums, c, to_c)
        store(sums, d, to_d)


@jit_inline
def compute_tile_products(tile: Floats, axes: Floats, projected: Floats) -> None:
    """Set `projected[i, lane]` to the dot product of `axes[i]` and the row in that lane."""
    last = len(axes) - 1
    for a in range(0, len(axes), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        on_a = on_b = on_c = on_d = splat(tile, 0.0)
        for column in range(len(tile)):
            disable_unrolling()
            x = load(tile, column)
            on_a = add_product(on_a, x, splat(tile, axes[a, column]))
            on_b = add_product(on_b, x, splat(tile, axes[b, column]))
            on_c = add_product(on_c, x, splat(tile, axes[c, column]))
            on_d = add_product(on_d, x, splat(tile, axes[d, column]))
        store(projected, a, on_a)
        store(projected, b, on_b)
        store(projected, c, on_c)
        store(projected, d, on_d)


@jit_inline
def find_two_smallest(sums: Floats, start: Index, stop: int, out: Floats) -> None:
    """For each lane, over `sums[start:stop]`: the smallest, the next, and the smallest's index."""
    best = second = splat(sums, np.inf)
    best_index = splat(sums, start)
    for i in range(start, stop):
        value = load(sums, i)
        larger = if_less(value, best, best, value)
        second = if_less(larger, second, larger, second)
        best_index = if_less(value, best, splat(sums, i), best_index)
        best = if_less(value, best, value, best)
    store(out, 0, best)
    store(out, 1, second)
    store(out, 2, best_index)


@jit_inline
def compute_rounding_bound(best: float, center_norm: float, columns: int, absolute: bool) -> float:
    """The largest float32 sum that could in truth be as small as `best`.

    `center_norm` is the length of the winning center in its frame. The row and any competing center
    lie within twice the winning distance of that center, which bounds what rounding did to them.
    """
    distance = best if absolute else np.sqrt(best)
    limit = distance + _ROUNDING * (2.0 * center_norm + (columns + 8.0) * distance) + _UNDERFLOW
    limit = limit if absolute else limit * limit
    return limit if limit < 1e37 else np.inf


@jit
def allocate_tile(row_count: int, like: Floats) -> Floats:
    """`allocate_scratch` for compiled code, with the dtype of `like`. It needs no GIL."""
    lane_count = WIDTH // like.itemsize
    raw = np.zeros(row_count * lane_count + 64 // like.itemsize, like.dtype)
    start = (64 - np.intp(raw.ctypes.data % 64)) % 64 // like.itemsize
    return raw[start : start + row_count * lane_count].reshape(row_count, lane_count)
