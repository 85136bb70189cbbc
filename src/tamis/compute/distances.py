"""Distances between all pairs of two sets, and each row's nearest center."""

from typing import Any

import numpy as np

from tamis.compute.arrays import Floats, Ints, as_readonly
from tamis.compute.compiling import jit
from tamis.compute.kdtree import TreeSearch, is_tree_faster
from tamis.compute.lanes import load, square_root, store, store_scaled
from tamis.compute.metrics import compute_exact_sum, get_metric
from tamis.compute.pruning import PROBE_ROWS, PrunedSearch
from tamis.compute.threads import map_chunks, sum_chunks
from tamis.compute.tiles import (
    Frame,
    allocate_tile,
    compute_frame,
    compute_rounding_bound,
    compute_tile_sums,
    fill_tile,
    find_two_smallest,
)

#: Column operations in the shortest chunks: 0.1 to 0.2 ms, a thread's wake-up.
_CHUNK_WORK = 1 << 23
_MAX_CHUNK_WORK = 1 << 27  # Python's overhead is then under 1%, and a chunk's results fit in cache.
_TARGET_CHUNK_COUNT = 16  # One for each of 16 threads. Beyond that, chunks grow instead.
_TILE_ROWS = 32  # The float32 lanes of the widest tile.
#: The rows, centers and columns from which a pruned search repays its preparation.
_MIN_PRUNED_SHAPE = 1024, 128, 32
_MIN_LARGE_CHUNK_ROWS = 1024  # With many centers, this amortizes a chunk's scratch memory.
_MIN_LARGE_CENTERS = 2048
_MIN_TREE_ROWS = 8192  # Building a tree takes as long as searching so many rows exhaustively.


def get_chunk_size(row_count: int, center_count: int, column_count: int) -> int:
    """Return the rows in a chunk, such that the number of chunks is a power of two.

    A row's fixed costs equal those of about 48 centers and 4 columns.
    """
    run_chunk = row_count * (center_count + 48) * (column_count + 4)
    chunk_work = min(max(run_chunk // (_TARGET_CHUNK_COUNT - 1), _CHUNK_WORK), _MAX_CHUNK_WORK)
    chunk_count = 1 << (run_chunk // chunk_work).bit_length()
    return _TILE_ROWS * max(2, -(-row_count // (_TILE_ROWS * chunk_count)))


def compute_distances(
    X: Floats,
    Y: Floats,
    metric: str = "euclidean",
    dtype: Any = np.float64,
    factor: float = 1.0,
    ceilings: Floats | None = None,
) -> Floats:
    """The distance from each row of `X` to each row of `Y`, times `factor`.

    It is fastest with the many rows as `Y`. Float32 is twice as fast, and off by about 1e-7 of a
    row's distance from the median of `X`; `factor` is applied before rounding to it. `ceilings`, of
    the same dtype, has an upper limit for each row of `Y`.
    """
    definition = get_metric(metric)
    out = np.empty((len(X), len(Y)), dtype)
    if out.size == 0:
        return out
    frame = compute_frame(definition.embed(X), dtype)
    factor = (
        factor
        * definition.factor
        / frame.scale ** (1 if definition.absolute or definition.root else 2)
    )

    def run_chunk(rows: slice) -> None:
        _fill_distances(
            definition.embed(Y[rows]),
            frame,
            definition.absolute,
            definition.root,
            factor,
            out,
            rows.start,
        )
        if ceilings is not None:
            _clip_columns(out, as_readonly(ceilings[rows]), rows.start)

    map_chunks(run_chunk, len(Y), get_chunk_size(len(Y), *frame.centers.shape))
    return out


@jit(_nrt=False)
def _clip_columns(out: Floats, ceilings: Floats, offset: int) -> None:
    """Apply `np.fmin` to the columns from `offset` on."""
    for i in range(len(out)):
        row = out[i, offset : offset + len(ceilings)]
        for j in range(len(ceilings)):
            row[j] = row[j] if row[j] < ceilings[j] else ceilings[j]


@jit
def _fill_distances(
    Y: Floats, frame: Frame, absolute: bool, root: bool, factor: float, out: Floats, offset: int
) -> None:
    tile, sums = allocate_tile(Y.shape[1], out), allocate_tile(len(out), out)
    _compute_tile_distances(Y, frame, absolute, root, factor, tile, sums, out, offset)


@jit(_nrt=False)
def _compute_tile_distances(
    Y: Floats,
    frame: Frame,
    absolute: bool,
    root: bool,
    factor: float,
    tile: Floats,
    sums: Floats,
    out: Floats,
    offset: int,
) -> None:
    for first in range(0, Y.shape[0], tile.shape[1]):
        count = fill_tile(Y, first, frame.origin, frame.scale, tile)
        compute_tile_sums(tile, frame.centers, absolute, sums)
        for i in range(sums.shape[0]):
            if root:
                store(sums, i, square_root(load(sums, i)))
            if count == tile.shape[1]:
                store_scaled(out, i * out.shape[1] + offset + first, load(sums, i), factor)
            else:
                for lane in range(count):
                    out[i, offset + first + lane] = sums[i, lane] * factor


class CenterIndex:
    """Centers, prepared once for nearest-center queries from many chunks of rows.

    The search runs in float32. Centers within its rounding error are compared again in float64.
    `queries`, the rows to be assigned, only select the fastest search: results do not change.
    """

    def __init__(self, centers: Floats, metric: str, queries: Floats | None = None) -> None:
        self._metric = definition = get_metric(metric)
        self._exact = as_readonly(definition.embed(centers).astype(np.float64, copy=False))
        self._frame = compute_frame(self._exact)
        scaled = self._frame.centers
        if definition.absolute:
            self._norms = np.abs(scaled).sum(axis=1, dtype=np.float64)
        else:
            self._norms = np.sqrt(np.einsum("ij,ij->i", scaled, scaled, dtype=np.float64))
        self._pruned: PrunedSearch | TreeSearch | None = None
        if queries is not None and not definition.absolute:
            sizes = zip((len(queries), *centers.shape), _MIN_PRUNED_SHAPE, strict=True)
            if all(size >= minimum for size, minimum in sizes):
                probes = definition.embed(queries[:: len(queries) // PROBE_ROWS])
                self._pruned = PrunedSearch(self._exact, self._frame, probes)
            elif len(queries) >= _MIN_TREE_ROWS and is_tree_faster(*self._exact.shape):
                self._pruned = TreeSearch(self._exact)

    def get_chunk_size(self, row_count: int) -> int:
        """Return the chunk size for `row_count` rows."""
        is_large = self._pruned is not None or len(self._exact) >= _MIN_LARGE_CENTERS
        return max(get_chunk_size(row_count, *self._exact.shape), is_large * _MIN_LARGE_CHUNK_ROWS)

    def assign(
        self, X: Floats, labels: Ints | None = None, distances: Floats | None = None
    ) -> tuple[Ints, Floats]:
        """Return each row's nearest center and its distance, computed on the calling thread."""
        labels = np.empty(len(X), np.int64) if labels is None else labels
        distances = np.empty(len(X)) if distances is None else distances
        definition = self._metric
        if self._pruned is not None:
            self._pruned.assign(definition.embed(X), labels, distances)
            distances[:] = np.sqrt(distances) if definition.root else distances * definition.factor
            return labels, distances
        _assign(
            definition.embed(X),
            self._exact,
            *self._frame,
            self._norms,
            definition.absolute,
            definition.root,
            definition.factor,
            labels,
            distances,
        )
        return labels, distances


def find_nearest(X: Floats, centers: Floats, metric: str = "euclidean") -> tuple[Ints, Floats]:
    """Each row's nearest center (ties to the lowest index) and its distance, exact in float64."""
    index = CenterIndex(centers, metric, X)
    labels, distances = np.empty(len(X), np.int64), np.empty(len(X))

    def run_chunk(rows: slice) -> None:
        index.assign(X[rows], labels[rows], distances[rows])

    map_chunks(run_chunk, len(X), index.get_chunk_size(len(X)))
    return labels, distances


@jit
def _assign(
    X: Floats,
    exact: Floats,
    origin: Floats,
    scale: float,
    scaled: Floats,
    norms: Floats,
    absolute: bool,
    root: bool,
    factor: float,
    labels: Ints,
    distances: Floats,
) -> None:
    """The frame is passed as its fields, which Numba's dispatcher types faster than a tuple."""
    tile, sums = allocate_tile(X.shape[1], scaled), allocate_tile(len(exact), scaled)
    frame, top = Frame(origin, scale, scaled), allocate_tile(3, scaled)
    _find_nearest_in_tiles(X, exact, frame, norms, absolute, tile, sums, top, labels, distances)
    for row in range(len(distances)):
        distances[row] = np.sqrt(distances[row]) if root else distances[row] * factor


@jit(_nrt=False)
def _find_nearest_in_tiles(
    X: Floats,
    exact: Floats,
    frame: Frame,
    norms: Floats,
    absolute: bool,
    tile: Floats,
    sums: Floats,
    top: Floats,
    labels: Ints,
    totals: Floats,
) -> None:
    for first in range(0, X.shape[0], tile.shape[1]):
        count = fill_tile(X, first, frame.origin, frame.scale, tile)
        compute_tile_sums(tile, frame.centers, absolute, sums)
        find_two_smallest(sums, np.intp(0), exact.shape[0], top)
        for lane in range(count):
            row, label = first + lane, np.intp(top[2, lane])
            limit = compute_rounding_bound(top[0, lane], norms[label], X.shape[1], absolute)
            total = compute_exact_sum(X, row, exact, label, absolute)
            if not top[1, lane] > limit:
                total = np.inf
                for candidate in range(exact.shape[0]):
                    if not sums[candidate, lane] > limit:
                        other = compute_exact_sum(X, row, exact, candidate, absolute)
                        if other < total:
                            label, total = np.intp(candidate), other
            labels[row], totals[row] = label, total


def sum_by_nearest(
    X: Floats,
    centers: Floats,
    metric: str = "euclidean",
    weights: Floats | None = None,
    labels: Ints | None = None,
) -> tuple[Floats, Floats]:
    """For each center, the weight of the rows nearest to it and their weighted distances' sum.

    `labels`, if given, receives each row's nearest center. No other memory grows with the rows.
    """
    index, totals = CenterIndex(centers, metric, X), np.zeros((2, len(centers)))

    def run_chunk(rows: slice) -> Floats:
        assignment = index.assign(X[rows], None if labels is None else labels[rows])
        return _sum_by_label(*assignment, slice_weights(weights, rows), len(centers))

    sum_chunks(run_chunk, len(X), index.get_chunk_size(len(X)), totals)
    return totals[0], totals[1]


def slice_weights(weights: Floats | None, rows: slice) -> Floats:
    """Return the weights of a chunk as compiled loops take them. None stands for all ones."""
    return as_readonly(np.ones(rows.stop - rows.start) if weights is None else weights[rows])


@jit
def _sum_by_label(labels: Ints, distances: Floats, weights: Floats, label_count: int) -> Floats:
    totals = np.zeros((2, label_count))
    for row in range(len(labels)):
        label = np.uintp(labels[row])
        totals[0, label] += weights[row]
        totals[1, label] += weights[row] * distances[row]
    return totals
