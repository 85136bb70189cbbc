"""Broken relations: the residual of each channel's linear regression on the other channels."""

from collections.abc import Iterator

import numpy as np

from tamis.compute import Floats
from tamis.timeseries.views import get_sample

MAX_CHANNEL_COUNT = 256  # The regression takes time quadratic in the number of channels.
_MIN_STEPS_PER_CHANNEL = 10
_MAX_UNEXPLAINED_SHARE = (
    0.25  # Of its variance. A weaker relation adds little to a channel's views.
)
_TRIMMED_SHARE = 0.1
_RIDGE = 1e-4


def iterate_relation_residuals(channels: list[Floats]) -> Iterator[tuple[int, Floats]]:
    """Yield the index and residuals of each standardized channel that the others predict well.

    The regressions are the rows of the precision matrix. It is estimated by concentration steps
    (Rousseeuw and Van Driessen 1999), which exclude the steps that break a relation.
    """
    if not 2 <= len(channels) <= min(MAX_CHANNEL_COUNT, len(channels[0]) // _MIN_STEPS_PER_CHANNEL):
        return
    sample = subset = np.column_stack([get_sample(x) for x in channels]).astype(float)
    for _ in range(3):
        mean, covariance = subset.mean(axis=0), np.cov(subset.T)
        precision = np.linalg.inv(covariance + _RIDGE * np.eye(len(channels)))
        distances = np.einsum("ij,ij->i", (sample - mean) @ precision, sample - mean)
        subset = sample[distances <= np.quantile(distances, 1 - _TRIMMED_SHARE)]
    is_predicted = 1 / np.diag(precision) < _MAX_UNEXPLAINED_SHARE * np.diag(covariance)
    for index in np.flatnonzero(is_predicted).tolist():
        weights = precision[index] / precision[index, index]
        residuals = np.full_like(channels[0], -(weights @ mean))
        for weight, x in zip(weights.tolist(), channels, strict=True):
            residuals += weight * x
        yield index, residuals
