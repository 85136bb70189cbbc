"""An inverted file: spherical k-means cells, and the cells in which each row looks for a match.

A row's score for a cell is its similarity to the center, less its mean similarity to all centers.
It belongs to the cell of its best score, and probes each cell whose score is at least `min_ratio`
of that, so rows near borders probe more cells. On dictionary text and source code, this needs a
third of the comparisons that a fixed difference of scores needs for the same recall.
"""

from typing import NamedTuple

import numpy as np

from tamis.centers import Points, refine_centers, seed_centers
from tamis.compute import Floats, Ints, map_chunks
from tamis.duplicates.projection import ROUNDING_MARGIN

#: The share of pairs exactly at the threshold that probes must reach. Closer pairs are easier.
TARGET_RECALL = 0.995
_CALIBRATION_ROWS = 4096  # 20 pairs lie beyond the quantile: a standard error of 0.1% in recall.
_MIN_CALIBRATION_ROWS = 1024
_MIN_ROWS_PER_CENTER = 8
_LLOYD_STEPS = 3
_CHUNK_ROWS = 512


class Cells(NamedTuple):
    """Unit centers less their mean, and the share of its best score down to which a row probes."""

    centers: Floats
    min_ratio: float | None  # None probes every cell.

    def assign(self, rows: Floats) -> Ints:
        """Return the cell of each row."""
        labels = np.empty(len(rows), np.int16)

        def assign_chunk(chunk: slice) -> None:
            labels[chunk] = (rows[chunk] @ self.centers.T).argmax(axis=1)

        map_chunks(assign_chunk, len(rows), _CHUNK_ROWS)
        return labels

    def find_probes(self, rows: Floats) -> tuple[Ints, Ints]:
        """Return the cell of each row, and a row of bits for the cells that it probes."""
        labels = np.empty(len(rows), np.int16)
        probes = np.full((len(rows), -(-len(self.centers) // 8)), 255, np.uint8)

        def probe_chunk(chunk: slice) -> None:
            scores = rows[chunk] @ self.centers.T
            labels[chunk] = scores.argmax(axis=1)
            if self.min_ratio is not None:
                limits = np.take_along_axis(scores, labels[chunk, None], 1) * self.min_ratio
                is_probed = scores >= limits - ROUNDING_MARGIN
                probes[chunk] = np.packbits(is_probed, axis=1, bitorder="little")

        map_chunks(probe_chunk, len(rows), _CHUNK_ROWS)
        return labels, probes


def fit_cells(
    sample: Floats, cell_count: int, threshold: float, rng: np.random.Generator
) -> Cells | None:
    """Fit cells to a sample of distinct unit rows, and measure `min_ratio` on held-out rows."""
    held_out_count = min(_CALIBRATION_ROWS, len(sample) // 2)
    if held_out_count < _MIN_CALIBRATION_ROWS:
        # The rows form a few tight groups. Every cell is probed, and its radius prunes exactly.
        return Cells(sample, None) if len(sample) else None
    held_out, training = np.split(sample[rng.permutation(len(sample))], [held_out_count])
    points = Points(training, np.ones(len(training)), "sqeuclidean")
    seeds = seed_centers(points, min(cell_count, len(training) // _MIN_ROWS_PER_CENTER), rng)
    centers = _scale_to_unit(refine_centers(points, seeds, _LLOYD_STEPS).centers)
    centers -= centers.mean(axis=0)
    scores = _create_partners(held_out, training, threshold) @ centers.T
    labels = Cells(centers, None).assign(held_out)
    best_scores = np.maximum(scores.max(axis=1), ROUNDING_MARGIN)
    ratios = scores[np.arange(len(labels)), labels] / best_scores
    return Cells(centers, float(np.quantile(ratios, 1 - TARGET_RECALL)))


def _create_partners(rows: Floats, others: Floats, threshold: float) -> Floats:
    """Turn each row toward its nearest neighbor in `others`, to a similarity of `threshold`.

    These are the hardest pairs that count, in the directions in which the data varies. Unlike real
    duplicates, they exist in every sample, however rare duplicates are.
    """
    nearest = map_chunks(lambda chunk: (rows[chunk] @ others.T).argmax(axis=1), len(rows), 128)
    neighbors = others[np.concatenate(nearest)]
    tangents = _scale_to_unit(neighbors - rows * (neighbors * rows).sum(axis=1, keepdims=True))
    return threshold * rows + (1 - threshold**2) ** 0.5 * tangents


def _scale_to_unit(rows: Floats) -> Floats:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(norms > 0, norms, 1)).astype(np.float32)
