"""Intermediate results that are held on disk."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from tamis.io.file_errors import translate_write_errors

_MAX_MEMORY_BYTES = 8 << 20  # Small inputs need no file.


class SpillFile(AbstractContextManager["SpillFile"]):
    """Lists of objects by integer key, in one unnamed temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        self._offsets = defaultdict[int, list[int]](list)
        self._size = 0

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def get_keys(self) -> list[int]:
        """Return the keys that have objects, in ascending order."""
        return sorted(self._offsets)

    def append(self, key: int, value: Any) -> None:
        """Add `value` to the list of `key`."""
        with translate_write_errors(f"the spill file in {tempfile.gettempdir()} (TMPDIR)"):
            self._file.seek(self._size)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._offsets[key].append(self._size)
        self._size = self._file.tell()

    def read_values(self, key: int) -> Iterator[Any]:
        """Yield the objects of `key` in the order in which they were added."""
        for offset in self._offsets.get(key, ()):
            self._file.seek(offset)
            yield pickle.load(self._file)  # Only this object can have written the file.
