"""The exchange factors of `exchange`, in one compiled pass for a radial kernel and few picks."""

import numpy as np

from tamis.compute import Floats, as_readonly, jit, map_chunks
from tamis.compute.distances import get_chunk_size
from tamis.compute.lanes import add_product, if_less, load, splat, store
from tamis.compute.tiles import allocate_tile, compute_tile_products, compute_tile_sums, fill_tile
from tamis.selection.screening import RadialForm, exponentiate


def compute_radial_factors(form: RadialForm, picks: Floats, inverse: Floats, X: Floats) -> Floats:
    """Return each row's best exchange factor in float32. `form` must have a prior of 1."""
    origin = picks.mean(axis=0, dtype=np.float64)
    centers = np.ascontiguousarray((picks - origin) * form.scale, np.float32)
    inverse, factors = np.ascontiguousarray(inverse, np.float32), np.empty(len(X), np.float32)

    def run_chunk(rows: slice) -> None:
        _fill_factors(form, origin, centers, inverse, as_readonly(X[rows]), factors[rows])

    map_chunks(run_chunk, len(X), get_chunk_size(len(X), *picks.shape))
    return factors


@jit
def _fill_factors(
    form: RadialForm, origin: Floats, centers: Floats, inverse: Floats, X: Floats, factors: Floats
) -> None:
    size = len(centers)
    tile = allocate_tile(X.shape[1], centers)
    gram, solved = allocate_tile(size, centers), allocate_tile(size, centers)
    zero = splat(tile, 0.0)
    for first in range(0, len(X), tile.shape[1]):
        count = fill_tile(X, first, origin, form.scale, tile)
        compute_tile_sums(tile, centers, form.absolute, gram)
        exponentiate(gram, 0, size, form.root)
        compute_tile_products(gram, inverse, solved)
        explained = best = zero
        for i in range(size):
            explained = add_product(explained, load(gram, i), load(solved, i))
        pivot = add_product(splat(tile, 2.0), explained, splat(tile, -1.0))
        for i in range(size):
            value = load(solved, i)
            factor = add_product(add_product(zero, value, value), pivot, splat(tile, inverse[i, i]))
            best = if_less(best, factor, factor, best)
        store(solved, 0, best)
        for lane in range(count):
            factors[first + lane] = solved[0, lane]
