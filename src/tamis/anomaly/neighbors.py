"""Exact nearest-neighbor distances and projections of float32 rows.

SIMD lanes are independent, so a row's result is bitwise the same in any batch. A row's distance to
its own copy in the reference is therefore exactly 0, which is how it is left out.
"""

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit, map_chunks
from tamis.compute.compiling import jit_inline
from tamis.compute.lanes import (
    add_product,
    disable_unrolling,
    if_less,
    load,
    splat,
    square_root,
    store,
)
from tamis.compute.tiles import (
    allocate_scratch,
    compute_tile_products,
    compute_tile_sums,
    fill_tile,
    find_two_smallest,
)

_BLOCK_ROWS = 64  # Reference rows whose distances to a tile are held at once, in the L1 cache.
_TASK_OPERATIONS = 1 << 26  # About two milliseconds, which outweighs scheduling a task.
_MATRIX_VALUES = 1 << 19


def compute_neighbor_distances(
    rows: Floats, reference: Floats, count: int, is_manhattan: bool = False
) -> Floats:
    """Return a `count` by `len(rows)` matrix of the least distances, ascending.

    One copy of a row in `reference` is left out. `reference` must have more than `count` rows.
    """
    out = np.empty((count, len(rows)), np.float32)
    origin, reference = np.zeros(rows.shape[1]), as_readonly(reference)

    def search_chunk(chunk: slice) -> None:
        sizes = rows.shape[1], _BLOCK_ROWS, count + 1
        tile, sums, best = (allocate_scratch(size, np.float32) for size in sizes)
        part = as_readonly(rows[chunk])
        _search_tiles(part, origin, reference, is_manhattan, tile, sums, best, out, chunk.start)

    map_chunks(search_chunk, len(rows), 64 * (1 + _TASK_OPERATIONS // (64 * reference.size)))
    return out


def project_rows(rows: Floats, axes: Floats) -> Floats:
    """Return `rows @ axes.T`."""
    out = np.empty((len(rows), len(axes)), np.float32)
    tile, projected = (allocate_scratch(size, np.float32) for size in (rows.shape[1], len(axes)))
    origin = np.zeros(rows.shape[1])
    _project_tiles(as_readonly(rows), origin, as_readonly(axes), tile, projected, out)
    return out


def compute_cell_distances(rows: Floats, cells: Ints, references: Floats, count: int) -> Floats:
    """Return `compute_neighbor_distances` of each row `i` within `references[cells[i]]`.

    `cells` must be in ascending order.
    """
    out, origin = np.empty((count, len(rows)), np.float32), np.zeros(rows.shape[1])
    sizes = rows.shape[1], _BLOCK_ROWS, count + 1
    tile, sums, best = (allocate_scratch(size, np.float32) for size in sizes)
    offsets = np.searchsorted(cells, np.arange(len(references) + 1))
    rows, references = as_readonly(rows), as_readonly(references)
    _search_cells(rows, origin, references, False, offsets, tile, sums, best, out)
    return out


def find_least_quadratic(rows: Floats, axes: Floats, constants: Floats) -> Ints:
    """Return the index of the least of `hstack([rows**2, rows]) @ axes.T + constants`, by row."""
    out, origin = np.empty(len(rows), np.int64), np.zeros(rows.shape[1])
    tile, costs, least = (allocate_scratch(n, np.float32) for n in (axes.shape[1], len(axes), 3))
    rows, axes, constants = map(as_readonly, (rows, axes, constants))
    _minimize_tiles(rows, origin, axes, constants, tile, costs, least, out)
    return out


def find_partial_neighbors(rows: Floats, reference: Floats, count: int) -> Ints:
    """Return the indices of each row's `count` nearest rows in the columns where it is not NaN.

    The indices of a row are in no particular order.
    """
    out = np.empty((len(rows), count), np.intp)
    # Of |x|^2 - 2xy + |y|^2, the first term does not affect the order.
    terms = np.hstack([-2 * reference, np.square(reference, dtype=np.float64)])

    def search_chunk(chunk: slice) -> None:
        part = rows[chunk]
        sums = np.hstack([np.nan_to_num(part), ~np.isnan(part)], dtype=np.float64) @ terms.T
        if count == 1:
            out[chunk, 0] = sums.argmin(axis=1)
        else:
            out[chunk] = np.argpartition(sums, count - 1, axis=1)[:, :count]

    map_chunks(search_chunk, len(rows), 1 + _MATRIX_VALUES // len(reference))
    return out


@jit(_nrt=False)
def _search_tiles(
    rows: Floats,
    origin: Floats,
    reference: Floats,
    is_manhattan: bool,
    tile: Floats,
    sums: Floats,
    best: Floats,
    out: Floats,
    offset: int,
) -> None:
    for first in range(0, len(rows), tile.shape[1]):
        lane_count = fill_tile(rows, first, origin, 1.0, tile)
        for rank in range(len(best)):
            store(best, rank, splat(tile, np.inf))
        for start in range(0, len(reference), len(sums)):
            block = reference[start : start + len(sums)]
            compute_tile_sums(tile, block, is_manhattan, sums)
            for index in range(len(block), len(sums)):
                store(sums, index, splat(tile, np.inf))
            for index in range(0, len(block), 4):
                _insert_four(sums, index, best)
        zero, nearest = splat(tile, 0.0), load(best, 0)
        for rank in range(len(out)):
            kept = if_less(zero, nearest, load(best, rank), load(best, rank + 1))
            store(best, rank, kept if is_manhattan else square_root(kept))
            for lane in range(lane_count):
                out[rank, offset + first + lane] = best[rank, lane]


@jit(_nrt=False)
def _search_cells(
    rows: Floats,
    origin: Floats,
    references: Floats,
    is_manhattan: bool,
    offsets: Ints,
    tile: Floats,
    sums: Floats,
    best: Floats,
    out: Floats,
) -> None:
    for cell in range(len(references)):
        start = offsets[cell]
        part = rows[start : offsets[cell + 1]]
        _search_tiles(part, origin, references[cell], is_manhattan, tile, sums, best, out, start)


@jit_inline
def _insert_four(sums: Floats, index: int, best: Floats) -> None:
    """Insert four rows of `sums` from `index` on into the ascending `best`, without branches."""
    a, b = load(sums, index), load(sums, index + 1)
    c, d = load(sums, index + 2), load(sums, index + 3)
    for rank in range(len(best)):
        disable_unrolling()
        least = load(best, rank)
        least, a = if_less(a, least, a, least), if_less(least, a, a, least)
        least, b = if_less(b, least, b, least), if_less(least, b, b, least)
        least, c = if_less(c, least, c, least), if_less(least, c, c, least)
        least, d = if_less(d, least, d, least), if_less(least, d, d, least)
        store(best, rank, least)


@jit(_nrt=False)
def _project_tiles(
    rows: Floats, origin: Floats, axes: Floats, tile: Floats, projected: Floats, out: Floats
) -> None:
    for first in range(0, len(rows), tile.shape[1]):
        lane_count = fill_tile(rows, first, origin, 1.0, tile)
        compute_tile_products(tile, axes, projected)
        for lane in range(lane_count):
            row = out[first + lane]
            for axis in range(len(axes)):
                row[axis] = projected[axis, lane]


@jit(_nrt=False)
def _minimize_tiles(
    rows: Floats,
    origin: Floats,
    axes: Floats,
    constants: Floats,
    tile: Floats,
    costs: Floats,
    least: Floats,
    out: Ints,
) -> None:
    width, zero, one = rows.shape[1], splat(tile, 0.0), splat(tile, 1.0)
    for first in range(0, len(rows), tile.shape[1]):
        lane_count = fill_tile(rows, first, origin, 1.0, tile[width:])
        for column in range(width):
            x = load(tile, width + column)
            store(tile, column, add_product(zero, x, x))
        compute_tile_products(tile, axes, costs)
        for axis in range(len(axes)):
            store(costs, axis, add_product(load(costs, axis), one, splat(tile, constants[axis])))
        find_two_smallest(costs, 0, len(axes), least)
        for lane in range(lane_count):
            out[first + lane] = least[2, lane]
