"""The joint tests of a column of vectors, such as embeddings."""

import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from tamis.anomaly.distances import CoreDistance, CoreTail, NeighborDistance, compute_mean_distances
from tamis.anomaly.tail import MAX_OUTLIER_SHARE, TailModel
from tamis.compute import Floats

#: From this width on, distances between unit vectors are sums of enough terms to be about normal.
MIN_EMBEDDING_WIDTH = 32
_MAX_WIDTH = 1024  # Hashing to this width changes a distance by about 2%.
_REFERENCE_ROWS = 8192
_NORMAL_BAND = 0.5, 0.9  # Outliers hardly move these quantiles.
_OUTLIER_SCORE = 4.0
_EXACT_ROWS = 4096
_UNIT_TOLERANCE = 0.01  # Half precision, or three decimals, stay within it.
_COPY_DEVIATION = 0.1  # About that of the distances among embedded sentences.
_MAX_MAGNITUDE = 1e15  # A sum of its squares is finite in float32.
_CORE_WEIGHT = 0.1  # The core distance only guards against masking.


class NormalTail(NamedTuple):
    """A normal distribution through two upper quantiles of a sample."""

    mean: float
    deviation: float

    @classmethod
    def fit(cls, distances: Floats, width: int) -> Self:
        """Fit to distances between unit vectors of this `width`."""
        low, high = np.quantile(distances, _NORMAL_BAND).tolist()
        z_low, z_high = map(NormalDist().inv_cdf, _NORMAL_BAND)
        # The distance between isotropic vectors varies by this share of its size.
        deviation = max((high - low) / (z_high - z_low), high / math.sqrt(2 * width))
        # Add the standard error of a deviation from these quantiles.
        deviation = max(deviation * (1 + 1.4 / math.sqrt(len(distances))), _UNIT_TOLERANCE)
        if low < _UNIT_TOLERANCE:  # Most rows are copies, whose distances show no variation.
            deviation = max(deviation, _COPY_DEVIATION)
        return cls(high - z_high * deviation, deviation)

    def score(self, distances: Floats) -> Floats:
        """Return -log10 of the upper tail probability, by Birnbaum's bound on the Mills ratio."""
        z = (distances - self.mean) / self.deviation
        size = np.abs(z)
        logs = size**2 / 2 + np.log((size + np.sqrt(size**2 + 8 / math.pi)) * (math.pi / 2) ** 0.5)
        return np.where(z > 0, logs, -np.log1p(-np.exp(-logs))) / math.log(10)


class VectorModel:
    """Tests the distance to the ten nearest vectors, and to the densest half of them.

    The `sample` is in random order. A vector that holds NaN is missing, and scores 0.
    """

    def __init__(self, sample: Floats, metric: str) -> None:
        sample = sample[~np.isnan(sample).any(axis=1)]
        sample = sample if len(sample) > 1 else np.resize(sample, (2, sample.shape[1]))
        self._is_cosine = metric == "cosine"
        self._origin, self._scale = np.zeros(sample.shape[1]), 1.0
        is_unit = self._is_cosine or has_unit_length(sample)
        if not is_unit:
            self._origin = np.median(sample[:256], axis=0).astype(np.float64)
            sizes = np.abs(sample[:256] - self._origin).max(axis=1)
            self._scale = 1 / max(np.median(sizes[sizes > 0]), 1e-300) if sizes.any() else 1.0
        rows = self._prepare(sample)
        reference = rows[:_REFERENCE_ROWS]
        self._core, self._neighbors = CoreDistance(reference), NeighborDistance(reference)
        distances = self._neighbors.compute(rows)[1]
        self._tail: NormalTail | TailModel = TailModel.fit(distances)
        self.is_embedding = is_unit and sample.shape[1] >= MIN_EMBEDDING_WIDTH
        if self.is_embedding:
            # Off-topic rows are each other's neighbors, unless the reference lacks them.
            distances = distances[:_REFERENCE_ROWS]
            limit = np.quantile(distances, 1 - MAX_OUTLIER_SHARE, method="higher")
            trimmed = reference[distances <= limit]
            distances = compute_mean_distances(rows[:_EXACT_ROWS], trimmed)
            tail = NormalTail.fit(distances, sample.shape[1])
            # More than the allowed share beyond the normal tail is a diffuse group of its own.
            if np.mean(tail.score(distances) > _OUTLIER_SCORE) <= MAX_OUTLIER_SHARE:
                self._neighbors, self._tail = NeighborDistance(trimmed), tail
        self._core_tail = CoreTail.fit(self._core.compute(rows))

    def score(self, vectors: Floats) -> Floats:
        """Return the score of each vector, allowing for the number of tests."""
        scores, is_present = np.zeros(len(vectors)), ~np.isnan(vectors).any(axis=1)
        rows = self._prepare(vectors[is_present])
        scores[is_present] = np.maximum(
            self._tail.score(self._neighbors.compute(rows)[1]) + math.log10(1 - _CORE_WEIGHT),
            self._core_tail.score(self._core.compute(rows)) + math.log10(_CORE_WEIGHT),
        )
        return scores

    def _prepare(self, vectors: Floats) -> Floats:
        with np.errstate(over="ignore"):
            rows = np.subtract(vectors, self._origin, order="C") * self._scale
        if self._is_cosine:
            rows /= np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)
            rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
        return reduce_width(rows.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE).astype(np.float32))


def has_unit_length(vectors: Floats) -> bool:
    """Return whether nine tenths of the first 256 `vectors` have length 1."""
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(vectors[:256], axis=1)
    return bool(np.mean(np.abs(lengths - 1) < _UNIT_TOLERANCE) >= 0.9)


def reduce_width(rows: Floats) -> Floats:
    """Return at most 1,024 columns that keep distances, as sums with random signs (CountSketch)."""
    if rows.shape[1] <= _MAX_WIDTH:
        return rows
    signs = np.random.default_rng(0).choice(np.array([-1, 1], rows.dtype), rows.shape[1])
    out = np.zeros((len(rows), _MAX_WIDTH), rows.dtype)
    for start in range(0, rows.shape[1], _MAX_WIDTH):
        part = rows[:, start : start + _MAX_WIDTH] * signs[start : start + _MAX_WIDTH]
        out[:, : part.shape[1]] += part
    return out
