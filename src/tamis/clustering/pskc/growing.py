"""Growing one cluster at a time, under K(x, G) = the mean of k(x, y) over the rows y of G.

While two rows are unassigned:

1. p is the unassigned row most similar to the unassigned set, and q the one most similar to p.
2. gamma = (1 - rho) k(p, q). If gamma <= tau, stop: what is left is noise.
3. From G = {p, q}, while gamma > tau: add every unassigned x with K(x, G) > gamma, and multiply
   gamma by 1 - rho.

Ties go to the first row. Similarities are held as whole counts of shared cells, and rows that
join a cluster update only the rows in their own cells.
"""

from typing import NamedTuple

import numpy as np

from tamis.clustering.labels import NOISE
from tamis.compute import Ints, as_readonly, jit
from tamis.compute.compiling import jit_inline
from tamis.kernels.isolation import NO_CELL, count_cells, look_up


class CellIndex(NamedTuple):
    """Rows by cell. Cell c of partitioning i is number i psi + c."""

    codes: Ints
    psi: int
    starts: Ints  # a cell's rows are `members[starts[cell] : starts[cell + 1]]`
    members: Ints
    shared: Ints  # for each row, the summed sizes of its cells


def build_cell_index(codes: Ints, psi: int) -> CellIndex:
    """The index of rows with these `codes`."""
    by_partitioning, counts = np.ascontiguousarray(codes.T), count_cells(codes, psi)
    order = np.argsort(by_partitioning, axis=1, kind="stable").astype(np.uint32)
    members = order[np.take_along_axis(by_partitioning, order, axis=1) != NO_CELL]
    starts = np.append(0, counts.cumsum()).astype(np.int64)
    shared = np.rint(look_up(codes, counts) * codes.shape[1]).astype(np.int64)
    return CellIndex(
        as_readonly(codes), psi, as_readonly(starts), as_readonly(members), as_readonly(shared)
    )


def grow_clusters(index: CellIndex, tau: float, rho: float) -> Ints:
    """Each row's cluster, numbered in the order found, or `NOISE`."""
    n, n_cells = len(index.codes), len(index.starts) - 1
    labels, rows, cells = np.full(n, NOISE), np.zeros((2, n), int), np.zeros((2, n_cells), int)
    _grow_clusters(
        index, tau, rho, index.shared.copy(), rows[0], rows[1], cells[0], cells[1], labels
    )
    return labels


@jit(_nrt=False)
def _grow_clusters(
    index: CellIndex,
    tau: float,
    rho: float,
    unassigned_sums: Ints,
    cluster_sums: Ints,
    joined: Ints,
    gains: Ints,
    touched: Ints,
    labels: Ints,
) -> None:
    n, t = index.codes.shape
    for cluster in range(n // 2):
        p = joined[0] = _find_best_unassigned(unassigned_sums, labels)
        if p < 0:
            return
        labels[p] = cluster
        add_shared_counts(index, joined, np.intp(1), gains, touched, cluster_sums)
        q = joined[0] = _find_best_unassigned(cluster_sums, labels)
        gamma = (1 - rho) * (cluster_sums[q] / t)
        if q < 0 or gamma <= tau:
            labels[p] = NOISE
            return
        labels[q], size, added_count = cluster, 2, np.intp(1)
        while True:
            add_shared_counts(index, joined, added_count, gains, touched, cluster_sums)
            if gamma <= tau:
                break
            added_count, threshold = np.intp(0), int(gamma * (t * size))
            for x in range(n):
                if cluster_sums[x] > threshold and labels[x] == NOISE:
                    labels[x], joined[added_count] = cluster, x
                    added_count += 1
            size, gamma = size + int(added_count), gamma * (1 - rho)
        for x in range(n):
            unassigned_sums[x] -= cluster_sums[x]
            cluster_sums[x] = 0


@jit_inline
def _find_best_unassigned(scores: Ints, labels: Ints) -> int:
    best, max_score = -1, -1
    for x in range(len(scores)):
        if scores[x] > max_score and labels[x] == NOISE:
            best, max_score = x, scores[x]
    return best


@jit(_nrt=False, no_cpython_wrapper=True)
def add_shared_counts(
    index: CellIndex, rows: Ints, count: np.intp, gains: Ints, touched: Ints, sums: Ints
) -> None:
    """Add to each row's sum the cells that it shares with the first `count` of `rows`."""
    n_touched = 0
    for j in range(count):
        for i in range(index.codes.shape[1]):
            code = index.codes[rows[j], i]
            if code != NO_CELL:
                cell = i * index.psi + code
                if gains[cell] == 0:
                    touched[n_touched] = cell
                    n_touched += 1
                gains[cell] += 1
    for j in range(n_touched):
        cell = touched[j]
        gain, gains[cell] = gains[cell], 0
        for member_index in range(np.uintp(index.starts[cell]), np.uintp(index.starts[cell + 1])):
            sums[index.members[member_index]] += gain
