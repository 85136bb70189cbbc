"""Anomalous groups for the command: IDK's mean maps, compared with allowance for each group's size.

The mean map of n rows is off by noise of squared length about 1/n. IDK² ignores that, so it finds
small groups anomalous. Here the noise is taken off each distance, and a group must stand out
against it.
"""

import numpy as np

from tamis.anomaly.residuals import compute_normal_scores
from tamis.compute import Floats, compute_distances

_MAX_REFERENCE_COUNT = 256
_MIN_UNIT = 0.3


def score_groups(counts: Floats, sizes: Floats, rng: np.random.Generator) -> Floats:
    """Return -log10 of the probability of each group's distance from its nearest quarter."""
    maps = counts / sizes[:, None]
    overall = counts.sum(axis=0) / sizes.sum()
    scatter = sizes * (maps.sum(axis=1) - np.einsum("ij,ij->i", maps, maps))
    # A small group's own scatter is unsure, so it is drawn towards that of all rows.
    noise = (scatter + 4 * overall @ (1 - overall)) / (sizes + 3) / sizes
    reference_indices = np.sort(rng.permutation(len(maps))[:_MAX_REFERENCE_COUNT])
    distances = (
        compute_distances(maps[reference_indices], maps, "sqeuclidean", np.float32).T
        - noise[reference_indices]
    )
    distances[reference_indices, np.arange(len(reference_indices))] = np.inf
    rank = len(reference_indices) // 4
    neighbor_distances = np.maximum(0, np.partition(distances, rank)[:, rank] - noise)
    logs = np.log1p(
        neighbor_distances / (np.median(neighbor_distances) + noise + np.median(noise) + 1e-9)
    )
    median, high = np.quantile(logs, [0.5, 0.75], method="lower")
    deviates = (logs - median) / max(_MIN_UNIT, (high - median) / 0.674)
    return compute_normal_scores(deviates.clip(0))
