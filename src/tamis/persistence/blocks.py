"""Arrays and Arrow tables as binary blocks, each described by a JSON descriptor."""

import re
import sys
from typing import Any

import numpy as np

_PLAIN_DTYPE = re.compile(r"[<>|][biufU]\d+")


def is_table(value: Any) -> bool:
    """Return whether `value` is an Arrow table, without importing PyArrow."""
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.Table)


class BlockWriter:
    """Collects `blocks` and their `descriptors`. An object that is added twice is stored once."""

    def __init__(self) -> None:
        self.descriptors: list[dict[str, Any]] = []
        self.blocks: list[Any] = []
        self._byte_count = 0
        self._entries: dict[int, tuple[int, Any]] = {}

    def add(self, value: Any) -> int:
        """Add an array or a table, and return the index of its descriptor."""
        if id(value) not in self._entries:
            # The entry keeps `value` alive, so that no other object can reuse its id.
            self._entries[id(value)] = len(self.descriptors), value
            self.descriptors.append(self._encode(value))
        return self._entries[id(value)][0]

    def _encode(self, value: Any) -> dict[str, Any]:
        if is_table(value):
            from tamis.io.buffers import serialize_table

            return {"table": self._append(serialize_table(value))}
        if not _PLAIN_DTYPE.fullmatch(value.dtype.str):
            raise TypeError(f"a state cannot hold an array of dtype {value.dtype}")
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return {"array": self._append(data), "dtype": value.dtype.str, "shape": value.shape}

    def _append(self, data: Any) -> list[int]:
        self.blocks.append(data)
        self._byte_count += len(data)
        return [self._byte_count - len(data), self._byte_count]


class BlockReader:
    """Decodes the blocks in `data`, in order."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._offset = data, 0

    def read(self, descriptor: Any) -> Any:
        """Return the next block as an array or a table that owns its memory."""
        match descriptor:
            case {"table": [start, stop]}:
                from tamis.io.buffers import deserialize_table

                return deserialize_table(bytes(self._consume(start, stop)))
            case {"array": [start, stop], "dtype": str(dtype)} if _PLAIN_DTYPE.fullmatch(dtype):
                array = np.frombuffer(self._consume(start, stop), dtype)
                return array.reshape(descriptor["shape"]).astype(array.dtype.newbyteorder("="))
        raise ValueError("unknown block descriptor")

    def _consume(self, start: int, stop: int) -> memoryview:
        """Blocks must be contiguous, so that a small file cannot fill the memory with copies."""
        if not self._offset == start <= stop <= len(self._data):
            raise ValueError(f"block [{start}, {stop}] does not follow offset {self._offset}")
        self._offset = stop
        return self._data[start:stop]
