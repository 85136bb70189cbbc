"""Local search for the log-determinant: exchange a chosen row for another while that helps.

With A = I + K_S, b = K(S, x) and u = A^-1 b, replacing pick i by x multiplies det A by

    (1 + K(x, x) - b.u) A^-1[i, i] + u[i]^2.

So one matrix product prices every row against every pick.
"""

from typing import Any

import numpy as np

from tamis.compute import Floats, Ints, jit, map_chunks
from tamis.compute.compiling import REORDER
from tamis.kernels import Kernel
from tamis.kernels.radial import Radial
from tamis.selection.logdet import LogDet, create_radial_form
from tamis.selection.pricing import compute_radial_factors

_TILE_ENTRIES = 1 << 17  # Two float32 matrices of this size fit in a 1 MiB cache.
_MIN_TILE_ROWS = 512
_MAX_FUSED_PICKS = 128  # Their float32 kernel values for a tile of rows fit in the L1 cache.
_MAX_EXHAUSTIVE_PICKS = 512  # Beyond it, the k^2 products of a price take 80% of its time.
MIN_EXCHANGE_FACTOR = 1.0005  # a smaller factor is not worth an exchange
_MIN_GAIN_PER_PICK = 1e-4  # nor is a round whose total log factor is less for each pick
_MAX_ROUNDS = 24
_FLOAT32_ERROR = 1e-3  # of a kernel value; rows are only ranked with it


def compute_exchange_factors(kernel: Kernel, picks: Floats, X: Floats) -> Floats:
    """For each row of `X`, the factor by which its best exchange would raise the determinant.

    Against many picks, only the rows that they explain least are priced. The others get 0.
    """
    inverse, count = _invert_gram(kernel, picks), max(len(X) // 8, 2 * len(picks))
    form = create_radial_form(LogDet(kernel))
    if form and len(picks) <= _MAX_FUSED_PICKS and _select_dtype(kernel, picks) is np.float32:
        return compute_radial_factors(form, picks, inverse, X)
    if not _is_large(kernel, picks) or count >= len(X):
        return _compute_factors(kernel, picks, inverse, X)
    shortlist = np.sort(np.argsort(_bound_explained(kernel, picks, X), kind="stable")[:count])
    factors = np.zeros(len(X))
    factors[shortlist] = _compute_factors(kernel, picks, inverse, X[shortlist])
    return factors


def exchange(kernel: Kernel, pool: Floats, chosen: Ints) -> tuple[Ints, Floats]:
    """Improve the `chosen` rows of a pool of distinct rows. Also return all exchange factors.

    Each round prices the pool, and then makes exchanges with its most promising rows. Against many
    picks, later rounds price only the better part of the pool, and the rest keep their factors.
    """
    chosen, inverse = chosen.copy(), _invert_gram(kernel, pool[chosen])
    factors, active = np.zeros(len(pool)), np.setdiff1d(np.arange(len(pool)), chosen)
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        picks = pool[chosen]
        factors[chosen], factors[active] = 0, _compute_factors(kernel, picks, inverse, pool[active])
        ranked = active[np.argsort(-factors[active], kind="stable")]
        best = ranked[: 32 + len(chosen) // 4]
        best = best[factors[best] > MIN_EXCHANGE_FACTOR]
        if not rounds_left or np.log(factors[best]).sum() <= _MIN_GAIN_PER_PICK * len(chosen):
            break
        gram, challenger_gram = kernel.gram(pool[best], picks), kernel.gram(pool[best], pool[best])
        before, gram = chosen.copy(), np.ascontiguousarray(gram)
        vectors, weights = _make_exchanges(
            gram, _multiply(gram, inverse), inverse, challenger_gram, best, chosen
        )
        if (chosen == before).all():
            break
        inverse += _multiply(vectors.T * weights, vectors)
        kept = ranked[: len(chosen)] if _is_large(kernel, picks) else ranked
        active = np.setdiff1d(np.append(kept, before), chosen)
    return chosen, factors


def _is_large(kernel: Kernel, picks: Floats) -> bool:
    return len(picks) > _MAX_EXHAUSTIVE_PICKS and isinstance(kernel, Radial)


def _bound_explained(kernel: Kernel, picks: Floats, X: Floats) -> Floats:
    """Return a lower bound on each row's b.u, in O(k) for a kernel with no negative value.

    With the row sums of A on the diagonal of D, D - A is positive semidefinite by Gershgorin's
    theorem. So b.u is at least b.D^-1 b.
    """
    dtype = _select_dtype(kernel, picks)
    weights = (1 / (1 + kernel.gram(picks, picks, dtype).sum(axis=1))).astype(dtype)

    def run_chunk(rows: slice) -> Floats:
        gram = kernel.gram(picks, X[rows], dtype)
        return weights @ np.square(gram, out=gram)

    return np.concatenate(map_chunks(run_chunk, len(X), _MIN_TILE_ROWS))


def _select_dtype(kernel: Kernel, picks: Floats) -> Any:
    return np.float32 if kernel.float32_error(picks) < _FLOAT32_ERROR else np.float64


def _multiply(left: Floats, right: Floats) -> Floats:
    """Return `left @ right`, computed on the thread pool."""
    product = np.empty((len(left), right.shape[1]))
    map_chunks(lambda rows: np.matmul(left[rows], right, out=product[rows]), len(left), 256)
    return product


def _invert_gram(kernel: Kernel, picks: Floats) -> Floats:
    matrix = np.eye(len(picks)) + kernel.gram(picks, picks)
    return _invert_by_blocks(matrix) if _is_large(kernel, picks) else np.linalg.inv(matrix)


def _invert_by_blocks(matrix: Floats) -> Floats:
    """Invert a well-conditioned, positive definite matrix through its Schur complement."""
    if (half := len(matrix) // 2) < 64:
        return np.linalg.inv(matrix)
    first = _invert_by_blocks(matrix[:half, :half])
    solved = _multiply(matrix[half:, :half], first)
    last = _invert_by_blocks(matrix[half:, half:] - _multiply(solved, matrix[:half, half:]))
    corner = -_multiply(last, solved)
    return np.block([[first - _multiply(solved.T, corner), corner.T], [corner, last]])


def _compute_factors(kernel: Kernel, picks: Floats, inverse: Floats, X: Floats) -> Floats:
    dtype = _select_dtype(kernel, picks)
    inverse = inverse.astype(dtype)
    diagonal, factors = inverse.diagonal().copy(), np.empty(len(X), dtype)

    def run_chunk(rows: slice) -> None:
        gram = kernel.gram(picks, X[rows], dtype)
        pivots = (1 + kernel.diagonal(X[rows])).astype(dtype)
        _fill_best_factors(gram, inverse @ gram, diagonal, pivots, factors[rows])

    map_chunks(run_chunk, len(X), max(_MIN_TILE_ROWS, _TILE_ENTRIES // len(picks)))
    return factors


@jit(_nrt=False)
def _fill_best_factors(
    gram: Floats, solved: Floats, diagonal: Floats, pivots: Floats, best: Floats
) -> None:
    """Turn `pivots` from 1 + K(x, x) into 1 + K(x, x) - b.u, and set each row's `best` factor."""
    for x in range(len(best)):
        best[x] = 0
    for i in range(len(diagonal)):
        for x in range(len(best)):
            pivots[x] -= gram[i, x] * solved[i, x]
    for i in range(len(diagonal)):
        weight = diagonal[i]
        for x in range(len(best)):
            factor = pivots[x] * weight + solved[i, x] * solved[i, x]
            best[x] = factor if factor > best[x] else best[x]


@jit
def _make_exchanges(
    gram: Floats,
    solved: Floats,
    inverse: Floats,
    challenger_gram: Floats,
    challengers: Ints,
    chosen: Ints,
) -> tuple[Floats, Floats]:
    """Exchange each challenger in turn for the best entry of `chosen`, if that helps.

    `gram` and `solved` have b and u for one challenger in each row. `inverse` is left unchanged:
    the new one is `inverse + vectors.T @ diag(weights) @ vectors`, for the two arrays returned.
    """
    n, k = gram.shape
    vectors, weights, diagonal, rank = np.empty((2 * n, k)), np.empty(2 * n), np.empty(k), 0
    for i in range(k):
        diagonal[i] = inverse[i, i]
    for x in range(n):
        pivot, best, slot = 1 + challenger_gram[x, x] - _dot(gram[x], solved[x]), 0.0, 0
        for i in range(k):
            factor = pivot * diagonal[i] + solved[x, i] * solved[x, i]
            if factor > best:
                best, slot = factor, i
        if not best > MIN_EXCHANGE_FACTOR:
            continue
        outgoing, incoming = vectors[rank], vectors[rank + 1]
        for i in range(k):
            outgoing[i] = inverse[slot, i]
        for term in range(rank):
            weight, vector = weights[term] * vectors[term, slot], vectors[term]
            for i in range(k):
                outgoing[i] += weight * vector[i]
        corner = outgoing[slot]
        chosen[slot], pivot = challengers[x], best / corner
        for i in range(k):
            outgoing[i] /= corner
            incoming[i] = solved[x, i] - outgoing[i] * solved[x, slot]  # u among those that stay
        incoming[slot] = -1
        weights[rank], weights[rank + 1], rank = -corner, 1 / pivot, rank + 2
        for i in range(k):
            diagonal[i] += incoming[i] * incoming[i] / pivot - corner * outgoing[i] * outgoing[i]
        for y in range(x + 1, n):
            gram[y, slot], row = challenger_gram[x, y], solved[y]
            added, removed = _dot(incoming, gram[y]) / pivot, row[slot]
            for i in range(k):
                row[i] += added * incoming[i] - removed * outgoing[i]
    return vectors[:rank], weights[:rank]


@jit(_nrt=False, fastmath=REORDER)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total
