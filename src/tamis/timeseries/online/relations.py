"""Broken relations: the residual of each channel of a key, given its other channels.

With the precision matrix P of the deviations z, that residual is (Pz)_i / P_ii. Only channels that
the others predict are tested.
"""

import math
from typing import Any

import numpy as np

from tamis.compute import Floats
from tamis.compute.compiling import REORDER, jit, jit_inline
from tamis.timeseries.online.views import (
    CENTER,
    LASTING_STEPS,
    LEARNED_RUN_STEPS,
    OUTLYING_LIMIT,
    SCALE,
    SETTLING_STEPS,
    STATISTIC,
    clip_value,
)

MAX_RELATED_CHANNELS = 64
_MEMORY_STEPS = 2048
_STEPS_PER_CHANNEL = 4  # before the first fit
_MIN_EXPLAINED_SHARE = 0.5
_RIDGE = 1e-4
_SMOOTHING_RATE = 1 / 3


def create_relation_type(channel_count: int) -> np.dtype[Any]:
    """Return the record of one key with `channel_count` related channels."""
    vector, matrix = (channel_count,), (channel_count, channel_count)
    return np.dtype(
        [
            ("age", "f8"),
            ("scored_count", "f8"),
            ("next_fit", "f8"),
            ("run", "f8"),
            ("means", "f8", vector),
            ("residuals", "f8", vector),  # smoothed
            ("residual_variances", "f8", vector),
            ("covariance", "f8", matrix),
            ("weights", "f8", matrix),  # row i gives the residual of channel i, or is 0
        ]
    )


@jit(_nrt=False, fastmath=REORDER)
def update_relations(
    relation: Any, values: Floats, resolutions: Floats, deviations: Floats, out: Floats
) -> None:
    """Learn one row. The rows of `out` get each channel's statistic, center and scale."""
    count, is_complete, largest = len(relation.means), True, 0.0
    for i in range(count):
        is_missing = math.isnan(values[i])
        if not is_missing and not relation.covariance[i, i] and not relation.means[i]:
            relation.means[i] = values[i]
        deviations[i] = 0.0 if is_missing else values[i] - relation.means[i]
        is_complete &= not (is_missing and relation.weights[i, i])
    if not is_complete:
        return
    is_settled = relation.scored_count >= SETTLING_STEPS
    for i in range(count):
        if relation.weights[i, i]:
            residual = 0.0
            for j in range(count):
                residual += relation.weights[i, j] * deviations[j]
            relation.residuals[i] += _SMOOTHING_RATE * (residual - relation.residuals[i])
            out[CENTER, i] = values[i] - residual
            out[SCALE, i] = max(math.sqrt(relation.residual_variances[i]), resolutions[i], 1e-300)
            out[STATISTIC, i] = abs(relation.residuals[i]) if is_settled else 0.0
            largest = max(largest, out[STATISTIC, i] / out[SCALE, i])
    relation.run = relation.run + 1 if largest > OUTLYING_LIMIT else 0.0
    if relation.run >= LASTING_STEPS:
        relation.age = relation.scored_count = relation.next_fit = relation.run = 0.0
        relation.weights[:] = 0.0
    if relation.run <= LEARNED_RUN_STEPS:
        _learn_row(relation, deviations, largest <= OUTLYING_LIMIT, out[SCALE])


@jit(_nrt=False, fastmath=REORDER)
def _learn_row(relation: Any, deviations: Floats, is_inlier: bool, scales: Floats) -> None:
    count = len(relation.means)
    if relation.next_fit:
        relation.scored_count += 1
        rate = max(2 / (relation.scored_count + 1), 1 / _MEMORY_STEPS)
        for i in range(count):
            residual, variance = relation.residuals[i], relation.residual_variances[i]
            if relation.weights[i, i]:
                residual = (
                    residual if is_inlier else clip_value(residual, OUTLYING_LIMIT * scales[i])
                )
                relation.residual_variances[i] += rate * (residual * residual - variance)
    if not is_inlier:
        return
    relation.age += 1
    rate = max(1 / relation.age, 1 / _MEMORY_STEPS)
    for i in range(count):
        relation.means[i] += rate * deviations[i]
        for j in range(count):
            relation.covariance[i, j] = (1 - rate) * (
                relation.covariance[i, j] + rate * deviations[i] * deviations[j]
            )
    if relation.age >= max(relation.next_fit, SETTLING_STEPS + _STEPS_PER_CHANNEL * count):
        relation.next_fit = relation.age + min(relation.age, _MEMORY_STEPS) // 8
        _fit_weights(relation)


@jit_inline
def _fit_weights(relation: Any) -> None:
    """Invert the covariance by the sweep operator (Goodnight 1979), and scale its rows."""
    count, matrix, covariance = len(relation.means), relation.weights, relation.covariance
    for i in range(count):
        for j in range(count):
            matrix[i, j] = covariance[i, j]
        matrix[i, i] = covariance[i, i] * (1 + _RIDGE) if covariance[i, i] else 1.0
    for k in range(count):
        pivot = 1 / matrix[k, k]
        for i in range(count):
            if i != k:
                factor = matrix[i, k] * pivot
                for j in range(count):
                    matrix[i, j] -= factor * matrix[k, j]
                matrix[i, k] = factor
        for j in range(count):
            matrix[k, j] *= pivot
        matrix[k, k] = -pivot
    for i in range(count):
        variance = -1 / matrix[i, i]
        is_predicted = 0 < variance < (1 - _MIN_EXPLAINED_SHARE) * covariance[i, i]
        if not is_predicted:
            relation.residuals[i] = relation.residual_variances[i] = 0.0
        elif not relation.residual_variances[i]:
            relation.residual_variances[i] = variance
        for j in range(count):
            matrix[i, j] = -variance * matrix[i, j] if is_predicted else 0.0
