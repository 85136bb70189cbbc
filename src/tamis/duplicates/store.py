"""Unit vectors in source order, held in memory up to a budget and in a temporary file beyond it."""

import tempfile
import threading
from contextlib import suppress
from itertools import pairwise
from typing import Any, Self

import numpy as np

from tamis.compute import Floats, Ints
from tamis.errors import FileError, InputError
from tamis.validation import check_count

MEMORY_BYTES = 128 << 20
_READ_BYTES = 4 << 20  # The largest read of `take`. It stays in the processor's cache.
_MAX_GAP_BYTES = 32 << 10  # Copying this much costs about as much as one more read call.


class VectorStore:
    """Rows of `width` float32 values, normalized to length 1.

    A row that is zero or not finite is stored as zeros, which match nothing. Beyond `memory_bytes`
    the rows move to a private temporary file, which disappears on `close` or with the process.
    """

    def __init__(self, width: int, memory_bytes: int = MEMORY_BYTES) -> None:
        self.width = check_count("width", width)
        self.row_bytes = 4 * self.width
        max_size = max(1, check_count("memory_bytes", memory_bytes, 0))  # 0 would never spill.
        self._file = tempfile.SpooledTemporaryFile(max_size)  # noqa: SIM115 (closed by `close`)
        self._lock = threading.Lock()
        self._row_count = 0

    def __len__(self) -> int:
        return self._row_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the memory or the temporary file."""
        with suppress(OSError):  # On a full disk, the flush of unneeded rows fails again.
            self._file.close()

    def append(self, X: Any) -> None:
        """Normalize the rows of `X`, and add them after the rows already stored."""
        X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != self.width or X.dtype.kind not in "biuf":
            raise InputError(
                f"X must be a matrix of real numbers with {self.width} columns, "
                f"not {X.dtype} of shape {X.shape}"
            )
        step = max(1, _READ_BYTES // self.row_bytes)
        for start in range(0, len(X), step):
            self.append_normalized(_normalize_block(X[start : start + step]))

    def append_normalized(self, rows: Floats) -> None:
        """Add float32 rows that were read from a store, unchanged."""
        try:
            with self._lock:
                self._file.seek(self._row_count * self.row_bytes)
                self._file.write(np.ascontiguousarray(rows).data)
                self._file.flush()
                self._row_count += len(rows)
        except OSError as error:
            name = f"the temporary file of vectors in {tempfile.gettempdir()} (TMPDIR)"
            raise FileError(name, f"could not write: {error.strerror or error}") from error

    def read(self, start: int, stop: int) -> Floats:
        """Return a copy of the rows from `start` up to `stop`, or up to the last."""
        rows = np.empty((max(0, min(stop, len(self)) - start), self.width), np.float32)
        if len(rows):
            with self._lock:
                self._file.seek(start * self.row_bytes)
                self._file.readinto(rows.data)
        return rows

    def take(self, indices: Ints) -> Floats:
        """Return a copy of the rows at `indices`, which are in ascending order."""
        rows = np.empty((len(indices), self.width), np.float32)
        if not len(indices):
            return rows
        offsets = indices.astype(np.int64) * self.row_bytes
        is_break = (np.diff(offsets) > _MAX_GAP_BYTES) | (np.diff(offsets // _READ_BYTES) > 0)
        bounds = [0, *(np.flatnonzero(is_break) + 1).tolist(), len(indices)]
        for start, stop in pairwise(bounds):
            first = int(indices[start])
            block = self.read(first, int(indices[stop - 1]) + 1)
            np.take(block, indices[start:stop] - first, 0, rows[start:stop], "clip")
        return rows


def _normalize_block(X: Floats) -> Floats:
    values = X.astype(np.float64, order="C")
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", values, values)
        # These rows are invalid, or their squares may have overflowed or underflowed.
        extreme = np.flatnonzero(~((squares > 1e-200) & (squares < 1e200)))
        scaled = values[extreme] / np.abs(values[extreme]).max(axis=1, keepdims=True)
        squares[extreme], values[extreme] = np.einsum("ij,ij->i", scaled, scaled), scaled
        values /= np.sqrt(squares)[:, None]
    values[np.isnan(squares)] = 0
    return values.astype(np.float32)
