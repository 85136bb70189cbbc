"""The disk cache of compiled loops. An unusable entry is a cache miss, never an error."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class LoopCache(FunctionCache):
    """What `cache=True` sets up, but loading does not import the compiler, which takes 0.4 s."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _VerifiedCacheFile(self._cache_file)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(Exception):  # Unpickling a damaged file raises many exception types.
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            self._save_overload(sig, data)


class _VerifiedCacheFile:
    """Numba's index and data files, with a checksum and the key in each data file.

    LLVM aborts the process on damaged object code. Two processes that add different signatures
    concurrently can choose the same data file, so the index alone does not identify an entry.
    """

    def __init__(self, file: Any) -> None:
        self._file = file

    def load(self, key: Any) -> Any:
        if (entry := self._file.load(key)) is None or entry[0] != zlib.crc32(entry[1]):
            return None
        stored_key, data = pickle.loads(entry[1])
        return data if stored_key == key else None

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((key, data))
        entry = zlib.crc32(payload), payload
        try:
            self._file.save(key, entry)
        except Exception:  # Saving reads the index first, which may be damaged.
            self.flush()
            self._file.save(key, entry)

    def flush(self) -> None:
        self._file.flush()
