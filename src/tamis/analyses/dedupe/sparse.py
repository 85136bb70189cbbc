"""Near duplicates among wide sparse vectors: an exact block nested-loop join with a prefix filter.

The filter is that of Bayardo, Ma and Srikant (2007). If x is split into x_common + x_rare and y has
unit length, then x . y <= |x_common| + x_rare . y. Only the rare features are multiplied.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from tamis.analyses.dedupe.indexing import concatenate_matches
from tamis.analyses.dedupe.spill import SpillFile
from tamis.compute import Floats, Ints
from tamis.duplicates import Matches

_BLOCK_ROWS = 2048  # The product of two blocks has at most 4 million entries.
_VERIFIED_ENTRIES = 1 << 21
_COMMON_NORM_SHARE = 0.7  # Of the threshold. More gives cheaper products and more to verify.
_ROUNDING = 1e-9


def find_sparse_matches(
    blocks: Iterable[tuple[Ints, Any]], reference_count: int, threshold: float
) -> Matches:
    """Return the rows to remove. Indices below a nonzero `reference_count` are the reference's."""
    found, threshold = [], threshold - _ROUNDING
    with SpillFile() as kept:
        for indices, X in _merge_blocks(blocks, reference_count):
            if indices[0] < reference_count:
                kept.append(0, (indices, X))
                continue
            rare, bounds = _remove_common_features(X, threshold)
            match_indices, best = np.full(len(indices), -1), np.zeros(len(indices))
            for kept_indices, Y in kept.read_values(0):
                rows, columns, values = _find_pairs(X, rare, bounds, Y, threshold)
                order = np.lexsort((-values, rows))
                top = order[np.unique(rows[order], return_index=True)[1]]
                top = top[values[top] > best[rows[top]]]
                match_indices[rows[top]], best[rows[top]] = kept_indices[columns[top]], values[top]
            if not reference_count:
                rows, columns, values = _find_pairs(X, rare, bounds, X, threshold)
                ends = np.searchsorted(rows, np.arange(len(indices) + 1))
                for row in np.unique(rows[columns < rows]):
                    entries = slice(ends[row], ends[row + 1])
                    others = columns[entries]
                    scores = values[entries] * ((others < row) & (match_indices[others] < 0))
                    if scores.max() > best[row]:
                        match_indices[row], best[row] = (
                            indices[others[scores.argmax()]],
                            scores.max(),
                        )
                if len(offsets := np.flatnonzero(match_indices < 0)):
                    kept.append(0, (indices[offsets], X[offsets]))
            mask = match_indices >= 0
            found.append(Matches(indices[mask], match_indices[mask], np.minimum(best[mask], 1)))
    return concatenate_matches(found)


def _merge_blocks(
    blocks: Iterable[tuple[Ints, Any]], reference_count: int
) -> Iterable[tuple[Ints, Any]]:
    """Yield unit rows in blocks of about `_BLOCK_ROWS`, none with rows of both sources."""
    pending: list[tuple[Ints, Any]] = []
    for indices, X in blocks:
        if pending and (
            sum(len(part) for part, _ in pending) + len(indices) > _BLOCK_ROWS
            or pending[0][0][0] < reference_count <= indices[0]
        ):
            yield _stack_blocks(pending)
            pending = []
        pending.append((indices, X))
    if pending:
        yield _stack_blocks(pending)


def _stack_blocks(blocks: list[tuple[Ints, Any]]) -> tuple[Ints, Any]:
    X = csr_array(vstack([matrix for _, matrix in blocks]), dtype=float)
    rows = _get_entry_rows(X)
    with np.errstate(invalid="ignore", divide="ignore"):
        X.data /= np.sqrt(np.bincount(rows, X.data**2, X.shape[0]))[rows]
    X.data[~np.isfinite(X.data)] = 0
    return np.concatenate([indices for indices, _ in blocks]), X


def _get_entry_rows(X: Any) -> Ints:
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def _remove_common_features(X: Any, threshold: float) -> tuple[Any, Floats]:
    """Return the rare part of each row, and the least product that it has with a match."""
    _, features, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    rows = _get_entry_rows(X)
    order = np.lexsort((-counts[features], rows))
    totals = np.concatenate([[0], np.cumsum(X.data[order] ** 2)])
    common = order[totals[1:] - totals[X.indptr[rows]] < (_COMMON_NORM_SHARE * threshold) ** 2]
    norms = np.sqrt(np.bincount(rows[common], X.data[common] ** 2, X.shape[0]))
    rare = X.copy()
    rare.data[common] = 0
    rare.eliminate_zeros()
    return rare, threshold - norms


def _find_pairs(
    X: Any, rare: Any, bounds: Floats, Y: Any, threshold: float
) -> tuple[Ints, Ints, Floats]:
    """Return the ascending rows of `X`, the rows of `Y` and the similarities of all matches."""
    products = csr_array(rare @ Y.T)
    rows = _get_entry_rows(products)
    is_candidate = products.data >= bounds[rows]
    rows, columns = rows[is_candidate], products.indices[is_candidate].astype(np.int64)
    values = np.empty(len(rows))
    step = max(1, _VERIFIED_ENTRIES // max(1, np.diff(X.indptr).max(), np.diff(Y.indptr).max()))
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        values[chunk] = X[rows[chunk]].multiply(Y[columns[chunk]]).sum(axis=1)
    is_match = values >= threshold
    return rows[is_match], columns[is_match], values[is_match]
