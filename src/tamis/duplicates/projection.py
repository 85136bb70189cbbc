"""Rows in their principal components, where a partial dot product bounds the complete one.

By the Cauchy-Schwarz inequality, the components that are left add at most the product of their
norms. A projected row is a series of stages: `STAGE_WIDTH` components, then the norm of the rest.
"""

import numpy as np

from tamis.compute import Floats, as_readonly, jit, map_chunks

STAGE_WIDTH = 16
#: An allowance for the rounding of a float32 similarity, whose typical error is below 1e-6.
ROUNDING_MARGIN = 3e-5
_MAX_ROTATED_WIDTH = 2048  # The eigendecomposition takes seconds here, and grows with the cube.
_CHUNK_ROWS = 1024


def fit_rotation(sample: Floats) -> Floats | None:
    """Return the uncentered principal axes as columns, or None if they would not save time."""
    if not STAGE_WIDTH < sample.shape[1] <= min(_MAX_ROTATED_WIDTH, len(sample)):
        return None
    axes = np.linalg.eigh((sample.T @ sample).astype(np.float64))[1]
    return np.ascontiguousarray(axes[:, ::-1], np.float32)


def project_rows(rows: Floats, rotation: Floats | None) -> Floats:
    """Rotate `rows`, and lay them out in stages."""
    stage_count = -(-rows.shape[1] // STAGE_WIDTH)
    projected = np.empty((len(rows), stage_count * (STAGE_WIDTH + 1)), np.float32)

    def project_chunk(chunk: slice) -> None:
        rotated = rows[chunk] if rotation is None else rows[chunk] @ rotation
        if padding := -rows.shape[1] % STAGE_WIDTH:
            rotated = np.pad(rotated, ((0, 0), (0, padding)))
        _fill_stages(as_readonly(rotated), projected[chunk])

    map_chunks(project_chunk, len(rows), _CHUNK_ROWS)
    return projected


@jit(fastmath={"reassoc", "contract"}, _nrt=False)
def _fill_stages(rotated: Floats, out: Floats) -> None:
    for i in range(len(rotated)):
        source, target, remainder = rotated[i], out[i], np.float32(0)
        for stage in range(rotated.shape[1] // STAGE_WIDTH - 1, -1, -1):
            # Unsigned indices need no wraparound test, so the loop vectorizes.
            start, offset = np.uint64(stage * STAGE_WIDTH), np.uint64(stage * (STAGE_WIDTH + 1))
            target[offset + np.uint64(STAGE_WIDTH)] = np.sqrt(remainder)
            for j in range(STAGE_WIDTH):
                value = source[start + np.uint64(j)]
                target[offset + np.uint64(j)] = value
                remainder += value * value
