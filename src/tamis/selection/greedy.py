"""Greedy (Nemhauser, Wolsey and Fisher 1978) and Lazy Greedy (Minoux 1978).

k times, take the row with the largest gain. That reaches 1 - 1/e of the best value. Gains only
shrink, so the lazy form treats old gains as upper bounds and recomputes only those that could win.
Of rows with equal gains the first is taken, and copies of a chosen row are skipped.
"""

from typing import NamedTuple

import numpy as np

from tamis.compute import Ints, as_readonly, map_chunks
from tamis.selection.logdet import MAX_SCREENED_PICKS, RadialCholesky
from tamis.selection.objective import Objective, Scan, Selection
from tamis.selection.screening import allocate_screen, refresh_bounds, update_screen

TIE = 1e-12  # gains this close, relatively, differ only by rounding
MAX_BATCH_ROWS = 1 << 15  # Bounds the copy of the rows whose gains are recomputed.
_MIN_CHUNK_ROWS = 1 << 16  # Screening them takes about as long as a thread's wake-up.


class Picks(NamedTuple):
    """Chosen rows: their indices in the input, in the order taken, and the query count."""

    indices: np.ndarray
    selection: Selection
    n_queries: int

    @property
    def value(self) -> float:
        """The objective's value."""
        return self.selection.value


def greedy(
    objective: Objective,
    X: np.ndarray,
    k: int,
    lazy: bool | None = None,
    ground: np.ndarray | None = None,
) -> Picks:
    """Pick k distinct rows of X, or all there are, as a summary of `ground` (X by default).

    The picks are the same whether `lazy` or not; None takes the faster way.
    """
    return extend(objective.resolved(X).start(X if ground is None else ground), X, k, lazy)


def extend(selection: Selection, X: np.ndarray, k: int, lazy: bool | None = None) -> Picks:
    """Grow `selection`, in place, to k rows. The indices are those of the rows added."""
    if lazy is False or k > MAX_SCREENED_PICKS or not isinstance(selection, RadialCholesky):
        return _extend_exactly(selection, X, k, lazy)
    indices, n_queries = _extend_by_screening(selection, as_readonly(X), k)
    if len(selection.rows) >= k:
        return Picks(indices, selection, n_queries)
    rest = _extend_exactly(selection, X, k, lazy)
    return Picks(np.append(indices, rest.indices), selection, n_queries + rest.n_queries)


def _extend_by_screening(selection: RadialCholesky, X: np.ndarray, k: int) -> tuple[Ints, int]:
    """Run Lazy Greedy on float32 bounds for as long as they rule out most rows.

    Returns the indices of the rows added, and the query count.
    """
    picks, n_queries = [], 0
    if len(X) and not len(selection.rows):  # All single rows have the same value.
        selection.add(X[0])
        picks, n_queries = [0], len(X)
    screen, screened_count = allocate_screen(k, X.shape[1]), 0
    bounds, seeds = np.zeros(len(X)), np.empty(0, np.int64)

    def refresh_chunk(chunk: slice) -> tuple[float, Ints, Ints]:
        return refresh_bounds(
            screen, selection.form, selection.rows, X, bounds, chunk.start, chunk.stop, seeds
        )

    chunk_count = min(16, 1 << (len(X) // _MIN_CHUNK_ROWS).bit_length())
    while len(X) and (size := len(selection.rows)) < k:
        update_screen(
            screen, selection.form, selection.rows, selection.inverse, screened_count, size
        )
        results = map_chunks(refresh_chunk, len(X), -(-len(X) // chunk_count))
        limits, queried_parts, seed_parts = zip(*results, strict=True)
        queried, seeds = np.concatenate(queried_parts), np.concatenate(seed_parts)
        candidates, screened_count = queried[bounds[queried] <= min(limits)], size
        if not 0 < len(candidates) <= 64 + len(X) // 16:  # Exact lazy gains are then cheaper.
            break
        if len(candidates) > 1:
            gains = selection.gains(X[candidates])
            candidates = candidates[gains >= get_tie_threshold(gains.max())]
        picks.append(best := int(candidates[0]))
        selection.add(X[best])
        bounds[best], n_queries = np.inf, n_queries + len(queried)
    return np.array(picks, np.int64), n_queries


def _extend_exactly(selection: Selection, X: np.ndarray, k: int, lazy: bool | None) -> Picks:
    steps = min(k - len(selection.rows), len(X))
    cached = None if lazy else selection.scan(X, steps)
    scan = cached or Scan(selection, X)
    if lazy is None:
        lazy = cached is None
    gains = np.full(len(X), np.inf)  # -inf marks an excluded row
    gains[selection.contains_rows(X)] = -np.inf
    picks: list[int] = []
    n_queries, checksums, queried = 0, X[:, 0] + X[:, -1], np.empty(0, np.intp)
    while len(picks) < steps:
        if lazy:
            queried = _refresh_gains(gains, selection, X, _select_runners_up(gains, queried))
        else:
            queried = np.arange(len(X))
            np.copyto(gains, scan.gains(), where=gains > -np.inf)
        n_queries += len(queried)
        fresh = gains[queried]
        if (top := fresh.max(initial=-np.inf)) == -np.inf:
            break
        best = int(queried[fresh >= get_tie_threshold(top)].min())
        scan.take(best)
        picks.append(best)
        same_checksum = np.flatnonzero(checksums == checksums[best])
        gains[same_checksum[(X[same_checksum] == X[best]).all(axis=1)]] = -np.inf
    return Picks(np.array(picks, np.int64), selection, n_queries)


def _refresh_gains(
    gains: np.ndarray, selection: Selection, X: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Recompute the gains of the rows `first`, then, largest first, of all that could win.

    Returns the rows that were queried.
    """

    def query_gains(rows: np.ndarray) -> float:
        for start in range(0, len(rows), MAX_BATCH_ROWS):
            batch = rows[start : start + MAX_BATCH_ROWS]
            gains[batch] = selection.gains(X.take(batch, axis=0))
        return float(gains[rows].max(initial=-1e300))

    best, queried, size = query_gains(first), [first], 1
    is_candidate = gains >= get_tie_threshold(best)
    is_candidate[first] = False
    stale = np.flatnonzero(is_candidate)
    while len(stale):
        limits, size = gains[stale], 4 * max(size, len(stale) // 256)
        limit_sample = np.sort(limits[:: 1 + len(stale) // 1024])
        taken = (
            limits
            >= limit_sample[max(0, len(limit_sample) - 1 - size * len(limit_sample) // len(stale))]
        )
        queried.append(stale[taken])
        best = max(best, query_gains(queried[-1]))
        stale = stale[~taken & (limits >= get_tie_threshold(best))]
    return np.concatenate(queried)


def _select_runners_up(gains: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The few of `rows` that are not excluded and gain most."""
    if len(rows) > (count := 4 + len(rows) // 128):
        rows = rows[np.argpartition(gains[rows], -count)[-count:]]
    return rows[gains[rows] > -np.inf]


def get_tie_threshold(gain: float) -> float:
    """The least gain that counts as equal to `gain`."""
    return gain - TIE * abs(gain)
