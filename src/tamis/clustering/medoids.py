"""k-medoids on a whole matrix of distances, by variable neighborhood search.

Swaps lead to a local optimum. Then a few medoids are moved at random and the swaps run again; the
result is kept unless it is worse (Hansen and Mladenovic 1997).
"""

import math

import numpy as np

from tamis.centers import draw_weighted_indices
from tamis.centers.swaps import MAX_FLOAT32_DISTANCE, NearestCenters, register_centers, run_swaps
from tamis.clustering.space import Space
from tamis.compute import Floats, Ints, as_readonly

_WORK_BUDGET = 2e8  # matrix entries times perturbations
_MAX_PERTURBATIONS = 200
_MAX_PERTURBATION_SIZE = 12


def search_medoids(space: Space, k: int, rng: np.random.Generator) -> Ints:
    """Up to `k` points of low cost. Holds the square matrix of `space`, in float32."""
    n, weights = len(space), space.weights
    if k >= n:
        return space.fill_to_k(np.arange(n), n)
    matrix = _compute_matrix(space, np.arange(n))
    best, nearest = _descend(matrix, weights, rng.choice(n, k, replace=False))
    size = 0
    for _ in range(min(_MAX_PERTURBATIONS, int(_WORK_BUDGET / n**2), k * (n - k))):
        costs = weights * nearest.first
        if not costs.any():
            break
        size = size % min(k, _MAX_PERTURBATION_SIZE) + 1
        incoming = np.setdiff1d(draw_weighted_indices(costs, size, rng), best)
        start = best.copy()
        start[rng.choice(k, len(incoming), replace=False)] = incoming
        found, trial_nearest = _descend(matrix, weights, start)
        if weights @ trial_nearest.first <= costs.sum() * (1 + 1e-7):
            best, nearest = found, trial_nearest
    return space.fill_to_k(best, k)


def select_best_candidates(space: Space, candidates: Ints, k: int) -> Ints:
    """`k` of the `candidates`, by swaps from the first ones."""
    return candidates[_descend(_compute_matrix(space, candidates), space.weights, np.arange(k))[0]]


def _compute_matrix(space: Space, candidates: Ints) -> Floats:
    """Distances, divided by a power of two that brings them into the range of float32."""
    first = space.distances([0])[0]
    unit = 2.0 ** math.frexp(np.median(first[first > 0]) if first.any() else 1.0)[1]
    matrix = np.empty((len(candidates), len(space)), np.float32)
    for part in space.split_into_strips(np.arange(len(candidates))):
        matrix[part] = np.minimum(space.distances(candidates[part]) / unit, MAX_FLOAT32_DISTANCE)
    return as_readonly(matrix)


def _descend(matrix: Floats, weights: Floats, chosen: Ints) -> tuple[Ints, NearestCenters]:
    nearest = NearestCenters.none(len(weights))
    register_centers(matrix, chosen, 0, nearest)
    run_swaps(matrix, weights, chosen, nearest, passes=100)
    return chosen, nearest
