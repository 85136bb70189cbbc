"""The loops that compare rows: bounds in float32 discard pairs, and float64 verifies the rest.

Similarity is computed as `1 - |x - y|^2 / 2`, which is exactly 1 for equal unit vectors.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tamis.compute import Floats, Ints, jit, lanes
from tamis.compute.compiling import jit_inline
from tamis.compute.lanes import add_product, disable_unrolling, load, splat, store
from tamis.compute.metrics import compute_exact_sum
from tamis.duplicates.projection import ROUNDING_MARGIN, STAGE_WIDTH

LANE_COUNT = lanes.WIDTH // 4
#: A row stops looking for a better match after this many matches, so that a large group of
#: near-equal reference rows costs it constant time.
MAX_MATCH_COUNT = 4096
_VERIFICATION_COST = 8  # A verified pair counts as this many matches: it takes that much longer.
_MAX_BOUNDED_RADIUS = 0.7  # Half the distance of orthogonal rows. Wider cells are seldom pruned.
_STRIP_TILES = 32  # A strip of tiles stays in the cache while all rows pass over it.


class BestMatches(NamedTuple):
    """For each row: its best match so far or -1, their squared distance, and the work spent."""

    indices: Ints
    squares: Floats  # Without a match, the largest squared distance that counts as one.
    costs: Ints

    def select(self, rows: slice) -> "BestMatches":
        """Return a view of these rows."""
        return BestMatches(self.indices[rows], self.squares[rows], self.costs[rows])


class Candidates(NamedTuple):
    """Rows that others may match, grouped by cell into tiles of `LANE_COUNT` rows."""

    rows: Floats
    first_tiles: Ints  # Cell `c` has the tiles from `first_tiles[c]` up to `first_tiles[c + 1]`.
    members: Ints  # The index in `rows` for each lane of each tile, or -1 for padding.
    source_indices: Ints  # The index in the store for each of `rows`.
    tiles: Floats  # The projected rows, transposed.
    pivots: Ints  # For each cell, one of its rows.
    radii: Floats  # For each tile, a bound on the distance to the pivot from it and later tiles.


def build_candidates(
    rows: Floats, projected: Floats, source_indices: Ints, selected: Ints, cells: Ints
) -> Candidates:
    """Group the `selected` rows, which are in ascending order, by their `cells`.

    A cell of more than one strip is sorted from its outermost row inward, so that a scan can end
    where the remaining rows are all too far. Equal rows keep their order.
    """
    sizes = np.bincount(cells)
    first_tiles = np.concatenate([[0], np.cumsum(-(-sizes // LANE_COUNT))])
    first_rows = np.cumsum(sizes) - sizes
    order = np.argsort(cells, kind="stable")
    pivots = selected[order[np.minimum(first_rows + sizes // 2, len(order) - 1)]]
    distances = np.full(len(selected), np.inf)
    if len(large := np.flatnonzero((sizes > _STRIP_TILES * LANE_COUNT)[cells])):
        distances[large] = _compute_pair_distances(rows, selected[large], pivots[cells[large]])
        order = np.lexsort((-distances, cells))
    slots = np.arange(len(order)) + (first_tiles[:-1] * LANE_COUNT - first_rows)[cells[order]]
    members = np.full(first_tiles[-1] * LANE_COUNT, -1)
    members[slots] = selected[order]
    tiles = np.zeros((first_tiles[-1] * projected.shape[1], LANE_COUNT), np.float32)
    _fill_tiles(projected, members, tiles)
    radii = distances[order[slots % LANE_COUNT == 0]]
    return Candidates(rows, first_tiles, members, source_indices, tiles, pivots, radii)


@jit
def _compute_pair_distances(rows: Floats, first: Ints, second: Ints) -> Floats:
    distances = np.empty(len(first))
    for i in range(len(first)):
        distances[i] = np.sqrt(compute_exact_sum(rows, first[i], rows, second[i], False))
    return distances


@jit(_nrt=False)
def _fill_tiles(projected: Floats, members: Ints, tiles: Floats) -> None:
    width = projected.shape[1]
    for slot in range(len(members)):
        if members[slot] >= 0:
            tile = tiles[slot // LANE_COUNT * width :]
            values, lane = projected[members[slot]], slot % LANE_COUNT
            for j in range(width):
                tile[j, lane] = values[j]


@intrinsic
def _has_lane_at_least(_: Any, limit: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Whether any lane of `a`, `b`, `c` or `d` is at least that lane of `limit`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        largest = args[1]
        for value in args[2:]:
            largest = builder.select(builder.fcmp_ordered(">", largest, value), largest, value)
        mask = builder.fcmp_ordered(">=", largest, args[0])
        bits = builder.bitcast(mask, ir.IntType(limit.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(limit, a, b, c, d), emit


@jit_inline
def _compare_tile(tile: Floats, projected: Floats, group: Any, cutoff: Any, out: Floats) -> bool:
    """Store the similarities of four rows with a tile, unless bounds put all below `cutoff`."""
    x0, x1 = projected[group[0]], projected[group[1]]
    x2, x3 = projected[group[2]], projected[group[3]]
    s0 = s1 = s2 = s3 = splat(tile, np.float32(0))
    limit = splat(tile, cutoff)
    for stage in range(projected.shape[1] // (STAGE_WIDTH + 1)):
        start = np.uint64(stage * (STAGE_WIDTH + 1))  # Unsigned indices need no wraparound test.
        for step in range(STAGE_WIDTH):
            disable_unrolling()
            j = start + np.uint64(step)
            y = load(tile, j)
            s0, s1 = add_product(s0, y, splat(tile, x0[j])), add_product(s1, y, splat(tile, x1[j]))
            s2, s3 = add_product(s2, y, splat(tile, x2[j])), add_product(s3, y, splat(tile, x3[j]))
        j = start + np.uint64(STAGE_WIDTH)
        y = load(tile, j)
        b0, b1 = add_product(s0, y, splat(tile, x0[j])), add_product(s1, y, splat(tile, x1[j]))
        b2, b3 = add_product(s2, y, splat(tile, x2[j])), add_product(s3, y, splat(tile, x3[j]))
        if not _has_lane_at_least(limit, b0, b1, b2, b3):
            return False
    store(out, 0, s0)
    store(out, 1, s1)
    store(out, 2, s2)
    store(out, 3, s3)
    return True


@jit_inline
def _update_best(best: BestMatches, row: int, square: float, index: Any) -> None:
    is_tie_won = best.indices[row] < 0 or index < best.indices[row]
    if square < best.squares[row] or (square == best.squares[row] and is_tie_won):
        best.indices[row], best.squares[row] = index, square


@jit_inline
def _is_finished(best: BestMatches, row: int) -> bool:
    return best.indices[row] >= 0 and (best.squares[row] == 0 or best.costs[row] >= MAX_MATCH_COUNT)


@jit(_nrt=False)
def _verify_tile(
    rows: Floats,
    row: int,
    similarities: Floats,
    cutoff: np.float32,
    candidates: Candidates,
    tile: int,
    best: BestMatches,
) -> None:
    for lane in range(LANE_COUNT):
        member = candidates.members[tile * LANE_COUNT + lane]
        if similarities[lane] >= cutoff and member >= 0 and not _is_finished(best, row):
            best.costs[row] += 1
            if similarities[lane] >= 1 - best.squares[row] / 2 - ROUNDING_MARGIN:
                best.costs[row] += _VERIFICATION_COST
                square = compute_exact_sum(rows, row, candidates.rows, member, False)
                _update_best(best, row, square, candidates.source_indices[member])


def scan_cells(
    rows: Floats,
    projected: Floats,
    probes: Ints,
    candidates: Candidates,
    cutoff: np.float32,
    best: BestMatches,
) -> None:
    """Update `best` from the cells that each row probes: bit `c % 8` of `probes[c // 8, row]`."""
    queue, similarities = np.empty(len(rows), np.int64), np.empty((4, LANE_COUNT), np.float32)
    scratch = queue, np.empty(len(rows)), similarities
    _scan_cells(rows, projected, probes, candidates, cutoff, best, scratch)


@jit(_nrt=False)
def _scan_cells(
    rows: Floats,
    projected: Floats,
    probes: Ints,
    candidates: Candidates,
    cutoff: np.float32,
    best: BestMatches,
    scratch: tuple[Ints, Floats, Floats],
) -> None:
    queue, distances, out = scratch
    first_tiles, width = candidates.first_tiles, projected.shape[1]
    for cell in range(len(first_tiles) - 1):
        first, stop = first_tiles[cell], first_tiles[cell + 1]
        if first == stop:
            continue
        count, bits = 0, probes[cell >> 3]
        for row in range(len(rows)):
            queue[count] = row
            count += (bits[row] >> (cell & 7)) & 1
        is_bounded = candidates.radii[(first + stop) // 2] < _MAX_BOUNDED_RADIUS
        pivot = candidates.pivots[cell]
        for row in queue[: count * is_bounded]:
            distances[row] = np.sqrt(compute_exact_sum(rows, row, candidates.rows, pivot, False))
        for strip in range(first, stop, _STRIP_TILES):
            queued, count = queue[:count], 0
            for row in queued:
                # By the triangle inequality, no remaining row of the cell is nearer than `gap`.
                gap = (
                    distances[row] - candidates.radii[strip] - ROUNDING_MARGIN if is_bounded else 0
                )
                queue[count] = row
                count += not (_is_finished(best, row) or max(gap, 0) ** 2 > best.squares[row])
            for i in range(0, count, 4):
                second, third = queue[min(i + 1, count - 1)], queue[min(i + 2, count - 1)]
                group = queue[i], second, third, queue[min(i + 3, count - 1)]
                for tile in range(strip, min(strip + _STRIP_TILES, stop)):
                    if _compare_tile(
                        candidates.tiles[tile * width :], projected, group, cutoff, out
                    ):
                        for k in range(min(4, count - i)):
                            _verify_tile(rows, group[k], out[k], cutoff, candidates, tile, best)


@jit(_nrt=False)
def resolve_block(
    rows: Floats, gram: Floats, source_indices: Ints, is_valid: Any, best: BestMatches, kept: Ints
) -> None:
    """Match each row in turn with the earlier kept rows of its block. `kept` is scratch space."""
    kept_count = 0
    for row in range(len(rows)):
        if is_valid[row]:
            for other in kept[:kept_count]:
                if gram[row, other] >= 1 - best.squares[row] / 2 - ROUNDING_MARGIN:
                    square = compute_exact_sum(rows, row, rows, other, False)
                    _update_best(best, row, square, source_indices[other])
            if best.indices[row] < 0:
                kept[kept_count] = row
                kept_count += 1
