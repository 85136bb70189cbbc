"""Sensitivity sampling: fewer rows, with weights, that cost about the same under any k centers.

Given rough centers, a row is kept with probability

    p = min(1, a w d + b w / (weight of its cluster) + c w)

and then weighs w / p. Of the sample, a gives half to rows by their cost, b a quarter to clusters
in equal parts, and c a quarter to rows by their weight. Each cluster's weight is conserved.
"""

from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.compute.compiling import REORDER


class SamplingRates(NamedTuple):
    """A row is kept with probability min(1, weight * (by_cost * distance + by_cluster[label]))."""

    by_cost: float
    by_cluster: Floats


def compute_rates(
    weights: Floats, labels: Ints, distances: Floats, size: int, cluster_count: int = 0
) -> SamplingRates:
    """Return the rates at which about `size` of these rows are kept."""
    totals = np.bincount(labels, weights, cluster_count)
    totals[totals == 0] = np.inf
    by_cluster = size / 4 / np.count_nonzero(totals < np.inf) / totals + size / 4 / weights.sum()
    return SamplingRates(
        _solve_cost_rate(as_readonly(weights), as_readonly(distances), size / 2), by_cluster
    )


def thin(
    weights: Floats,
    labels: Ints,
    distances: Floats,
    size: int,
    rng: np.random.Generator,
    rates: SamplingRates | None = None,
) -> tuple[Ints, Floats]:
    """The indices, in order, of about `size` rows, and their new weights.

    `size` must be at least 8 times the number of clusters, so that each gets a row. `rates` are
    those of `compute_rates`, if the caller has them already.
    """
    weights, labels, distances = as_readonly(weights), as_readonly(labels), as_readonly(distances)
    by_cost, by_cluster = rates or compute_rates(weights, labels, distances, size)
    totals = np.bincount(labels, weights, len(by_cluster))

    kept, multipliers = np.empty(2 * size, np.int64), np.empty(2 * size)
    uniforms, progress = rng.random(2 * size + len(totals)), np.zeros((3, len(totals)))
    count = _sample_systematically(
        weights, labels, distances, by_cost, by_cluster, uniforms, progress, kept, multipliers
    )
    kept, multipliers = kept[:count], multipliers[:count]

    # Restore each cluster's weight: on its rows with p < 1 or, if it has none, on the others.
    labels, weights = labels[kept], weights[kept] * multipliers
    for adjustable in (weights * (multipliers != 1), weights):
        deficit = totals - np.bincount(labels, weights, len(totals))
        adjustable_totals = np.bincount(labels, adjustable, len(totals))
        factors = np.divide(
            deficit, adjustable_totals, out=np.zeros(len(totals)), where=adjustable_totals > 0
        )
        weights += adjustable * np.maximum(factors, -0.9)[labels]
    return kept, weights


@jit(fastmath=REORDER, _nrt=False)
def _solve_cost_rate(weights: Floats, distances: Floats, size: float) -> float:
    """About the largest `a` for which min(1, a w d) sums to at most `size`.

    Solving for it, instead of dividing by the total cost, keeps one extreme row from taking the
    whole sample.
    """
    rate = 0.0
    for _ in range(16):
        certain, rest = 0.0, 0.0
        for i in range(len(weights)):
            cost = weights[i] * distances[i]
            is_certain = cost * rate >= 1.0
            certain += 1.0 if is_certain else 0.0
            rest += 0.0 if is_certain else cost
        if rest == 0 or certain + rest * rate > 0.98 * size:
            break
        rate = (size - certain) / rest
    return rate


@jit(_nrt=False)
def _sample_systematically(
    weights: Floats,
    labels: Ints,
    distances: Floats,
    by_cost: float,
    by_cluster: Floats,
    uniforms: Floats,
    progress: Floats,
    kept: Ints,
    multipliers: Floats,
) -> int:
    """Stratified sampling: keep one row per unit of each cluster's cumulative probability."""
    covered, unit, thresholds = progress[0], progress[1], progress[2]
    for label in range(len(thresholds)):
        thresholds[label] = uniforms[label]
    count, used = 0, len(thresholds)
    for i in range(len(weights)):
        if count == len(kept):  # Reached only if subnormal weights made a rate infinite.
            break
        label_index = np.uintp(labels[i])
        probability = weights[i] * (by_cost * distances[i] + by_cluster[label_index])
        if probability >= 1.0:
            kept[count], multipliers[count] = i, 1.0
            count += 1
            continue
        covered[label_index] += probability
        if covered[label_index] > thresholds[label_index]:
            kept[count], multipliers[count] = i, 0.0
            while covered[label_index] > thresholds[label_index]:
                multipliers[count] += 1.0 / probability
                unit[label_index] += 1.0
                thresholds[label_index] = unit[label_index] + uniforms[used]
                used += 1
            count += 1
    return count
