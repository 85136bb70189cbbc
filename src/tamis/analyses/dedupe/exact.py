"""The rows whose fingerprint equals an earlier row's, found by external hash partitioning."""

import numpy as np

from tamis.analyses.dedupe.indexing import find_positions, group_positions
from tamis.analyses.dedupe.spill import SpillFile
from tamis.compute import Ints
from tamis.features.row_hashing import Hashes

_BUFFER_ROWS = 1 << 20  # 24 MB of fingerprints and indices.
_PARTITION_BITS = 8  # A partition is no larger than the buffer up to 268 million distinct rows.


class RepeatFinder:
    """Collects the fingerprints of consecutive rows, and spills the distinct ones to `spill`."""

    def __init__(self, spill: SpillFile, buffer_rows: int = _BUFFER_ROWS) -> None:
        self._spill, self._buffer_rows = spill, buffer_rows
        self._pending: list[Hashes] = []
        self._flushed_count = self._row_count = 0
        self._repeats: list[Ints] = [np.empty((2, 0), np.int64)]

    def update(self, fingerprints: Hashes) -> None:
        """Add the next rows."""
        self._pending.append(fingerprints)
        self._row_count += len(fingerprints)
        if self._row_count - self._flushed_count >= self._buffer_rows:
            self._flush(should_spill=True)

    def finish(self) -> tuple[Ints, Ints]:
        """Return the ascending indices of the repeats, and the first row that each one equals."""
        self._flush(should_spill=self._flushed_count > 0)
        for partition in self._spill.get_keys():
            runs = zip(*self._spill.read_values(partition), strict=True)
            self._remove_repeats(*map(np.concatenate, runs))
        repeats, self._repeats = np.concatenate(self._repeats, axis=1), []
        indices, first_indices = repeats[:, np.argsort(repeats[0])]
        # The first row of a run may itself repeat a row of an earlier run.
        positions, is_chained = find_positions(indices, first_indices)
        first_indices[is_chained] = first_indices[positions]
        return indices, first_indices

    def _flush(self, should_spill: bool) -> None:
        if not self._pending:
            return
        indices: Ints = np.arange(self._flushed_count, self._row_count)
        fingerprints, indices = self._remove_repeats(np.concatenate(self._pending), indices)
        self._pending, self._flushed_count = [], self._row_count
        if should_spill:
            partitions = fingerprints[:, 0] >> np.uint64(64 - _PARTITION_BITS)
            for partition, positions in group_positions(partitions):
                self._spill.append(partition, (fingerprints[positions], indices[positions]))

    def _remove_repeats(self, fingerprints: Hashes, indices: Ints) -> tuple[Hashes, Ints]:
        """Record the repeats and return the other rows. Equal rows come in ascending order."""
        order, is_first = sort_fingerprints(fingerprints)
        indices = indices[order]
        first_indices = indices[is_first][np.cumsum(is_first) - 1]
        self._repeats.append(np.stack([indices[~is_first], first_indices[~is_first]]))
        return fingerprints[order[is_first]], indices[is_first]


def sort_fingerprints(fingerprints: Hashes) -> tuple[Ints, np.ndarray]:
    """Return the stable order of `fingerprints`, and whether each in that order is a new value."""
    order = np.argsort(fingerprints[:, 0], kind="stable")
    changes = np.diff(fingerprints[order], axis=0) != 0
    if (changes[:, 1] & ~changes[:, 0]).any():  # The first 64 bits collide.
        order = np.lexsort(fingerprints.T[::-1])
        changes = np.diff(fingerprints[order], axis=0) != 0
    return order, np.concatenate([[True], changes[:, 0] | changes[:, 1]])[: len(order)]
