"""A permutation test and a density ratio from the Isolation Kernel mean maps of two samples."""

import numpy as np

from tamis.compute import Floats, Ints, jit
from tamis.drift.significance import (
    SIGNIFICANCE_LEVEL,
    Evidence,
    Mask,
    compute_fisher_p_values,
    compute_normal_tail,
    compute_share_effects,
)
from tamis.kernels.isolation import count_cells, draw_cells, look_up

#: A region is new if its share of the rows grew by this factor, so that most of its rows are new.
MIN_DENSITY_RATIO = 3.0
_PARTITIONING_COUNT = 16
_MAX_PSI = 256  # A subgroup of 1% of one side then has a cell in most partitionings.
_MIN_CELL_ROWS = 8  # On the smaller side, on average. A smaller cell cannot be significant.
_ASSIGNMENT_COUNT = 512  # The observed sides and their permutations. The least p-value is 0.002.


def compare_mean_maps(X: Floats, split: int, rng: np.random.Generator) -> tuple[Evidence, Mask]:
    """Compare `X[:split]` with the other rows. Also return the rows of the most changed cell.

    The statistics are the squared distance between the mean maps, with each cell standardized,
    and its largest term. Both are summed over a coarse and a fine resolution.
    """
    sizes = split, len(X) - split
    is_first = _draw_assignments(sizes, rng.integers(0, 2**32, _ASSIGNMENT_COUNT, np.uint32))
    psi = _get_psi(sizes)
    codes = np.hstack([_draw_codes(X, size, rng) for size in (max(2, psi // 8), psi)])
    sums, maxima = np.zeros((2, _ASSIGNMENT_COUNT))
    best_term, is_member, excess = -1.0, np.zeros(len(X), bool), 0.0
    for cells in np.ascontiguousarray(codes.T):
        totals = np.bincount(cells, minlength=psi).astype(np.float32)[:, None]
        terms = _count_assigned_rows(cells, is_first, psi) - totals * np.float32(split / len(X))
        variances = totals * (len(X) - totals) * (sizes[0] * sizes[1] / len(X) ** 2 / (len(X) - 1))
        terms *= terms / (variances + 1)  # One more row of variance damps the smallest cells.
        total = terms.sum(axis=0)
        sums += total / np.sqrt(np.count_nonzero(totals))
        excess += (total[0] - total[1:].mean()) / codes.shape[1]
        np.maximum(maxima, terms.max(axis=0), out=maxima)
        if terms[:, 0].max() > best_term:
            best_term, is_member = terms[:, 0].max(), cells == terms[:, 0].argmax()
    effect = np.sqrt(max(excess, 0) * (1 / sizes[0] + 1 / sizes[1]))
    cell_effect = compute_share_effects(is_member[:split].mean(), is_member[split:].mean())
    p_value = min(_compute_permutation_p_value(sums), _compute_permutation_p_value(maxima))
    return Evidence(p_value, float(max(effect, cell_effect))).adjust(0.5), is_member


def find_changed_regions(X: Floats, split: int, rng: np.random.Generator) -> tuple[Mask, Mask]:
    """Return which rows of both sides lie where the first side is far denser, and the second.

    Such a row has a cell with a significant density ratio in at least half of the partitionings.
    """
    sizes = split, len(X) - split
    psi = _get_psi(sizes)
    masks = np.zeros((2, len(X)), bool)
    for size in {max(2, psi // 8), psi}:
        codes = _draw_codes(X, size, rng)
        counts = np.array([count_cells(part, size) for part in (codes[:split], codes[split:])])
        p_values = compute_fisher_p_values(counts.reshape(2, -1), sizes).reshape(-1, size)
        shares = counts / np.reshape(sizes, (2, 1, 1))
        for side, mask in enumerate(masks):
            is_denser = shares[side] >= MIN_DENSITY_RATIO * shares[1 - side]
            mask |= look_up(codes, is_denser & (p_values <= SIGNIFICANCE_LEVEL / size)) >= 0.5
    return masks[0], masks[1]


def _get_psi(sizes: tuple[int, int]) -> int:
    return min(_MAX_PSI, max(2, min(sizes) // _MIN_CELL_ROWS))


def _draw_codes(X: Floats, psi: int, rng: np.random.Generator) -> Ints:
    return draw_cells(X, "voronoi", psi, _PARTITIONING_COUNT, rng).codes(X)


def _compute_permutation_p_value(statistics: Floats) -> float:
    """Rank `statistics[0]` among the others. Beyond all of them, a log-normal tail continues."""
    rank = np.count_nonzero(statistics >= statistics[0] * (1 - 1e-6))
    logarithms = np.log(statistics + 1e-9)
    if rank > 1 or not (deviation := logarithms[1:].std()):
        return rank / len(statistics)
    tail = compute_normal_tail((logarithms[0] - logarithms[1:].mean()) / deviation)
    return min(1 / len(statistics), tail)


@jit
def _draw_assignments(sizes: tuple[int, int], states: Ints) -> Ints:
    """Return columns that mark the first side: as observed, then by selection sampling."""
    split, is_first = sizes[0], np.empty((sizes[0] + sizes[1], len(states)), np.uint8)
    remaining = np.full(len(states), split, np.float32)
    for row in range(len(is_first)):
        target, scale = is_first[row], np.float32((len(is_first) - row) / 2**24)
        for j in range(len(states)):
            # The top 24 bits of the linear congruential generator of Numerical Recipes.
            states[j] = np.uint32(states[j] * np.uint32(1664525) + np.uint32(1013904223))
            is_chosen = np.float32(np.int32(states[j] >> 8)) * scale < remaining[j]
            target[j] = is_chosen
            remaining[j] -= np.float32(is_chosen)
        target[0] = row < split
    return is_first


@jit
def _count_assigned_rows(cells: Ints, is_first: Ints, psi: int) -> Floats:
    """Return the rows of the first side in each cell, for each assignment. The limit is 65,535."""
    counts = np.zeros((psi, is_first.shape[1]), np.uint16)
    for row in range(len(cells)):
        source, target = is_first[row], counts[cells[row]]
        for j in range(len(source)):
            target[j] += source[j]
    return counts.astype(np.float32)
