"""Decodes the node list of format 1 into plain values and `Node` records.

A node is an array, a table, an array of strings or an object, and refers only to earlier nodes.
A value is a JSON scalar or list, `{"node": index}`, `{"tuple": [...]}`, `{"float": "inf"}`,
`{"scalar": array}` for a NumPy scalar, or `{"keys": [...], "values": [...]}` for a dict.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tamis.persistence.blocks import BlockReader
from tamis.serialization import State

# The conversion copies a shared node for each reference. A chain of nodes that each refer to the
# previous one twice would grow exponentially, so the size of the expanded tree is limited.
_MAX_EXPANSION_FACTOR = 256


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A stored object: its format 1 class name and its attributes."""

    class_name: str
    attributes: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.attributes:
            raise KeyError(f"{self.class_name}.{name}")
        return self.attributes[name]

    def select(self, *names: str, **renamed: str) -> State:
        """Return the attributes in `names`, and those in `renamed` as `new_name="old_name"`."""
        return {new: self[old] for new, old in ({name: name for name in names} | renamed).items()}


def convert_optional(convert: Callable[[Any], Any], value: Any) -> Any:
    """Return `convert(value)`, or None for None."""
    return None if value is None else convert(value)


def decode_nodes(header: dict[str, Any], data: memoryview) -> Node:
    """Return the root object of a format 1 file."""
    decoder = _NodeDecoder(BlockReader(data), _MAX_EXPANSION_FACTOR * len(header["nodes"]))
    for descriptor in header["nodes"]:
        decoder.add_node(descriptor)
    root = decoder.decode_value(header["root"])
    if not isinstance(root, Node):
        raise TypeError("the root is not an object")
    return root


class _NodeDecoder:
    def __init__(self, blocks: BlockReader, max_expanded_size: int) -> None:
        self._blocks, self._max_expanded_size = blocks, max_expanded_size
        self._nodes: list[Any] = []
        self._expanded_sizes: list[int] = []
        self._current_size = 0

    def add_node(self, descriptor: Any) -> None:
        self._current_size = 1
        node: Any
        match descriptor:
            case {"class": str(name), "attributes": dict(attributes)}:
                node = Node(
                    name, {key: self.decode_value(item) for key, item in attributes.items()}
                )
            case {"texts": list(texts)}:
                node = texts
            case _:
                node = self._blocks.read(descriptor)
        if self._current_size > self._max_expanded_size:
            raise ValueError("too many references to shared nodes")
        self._nodes.append(node)
        self._expanded_sizes.append(self._current_size)

    def decode_value(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode_value(item) for item in value]
            case {"node": int(index)}:
                self._current_size += self._expanded_sizes[index]
                return self._nodes[index]
            case {"scalar": array}:
                return np.asarray(self.decode_value(array)).item()
            case {"float": str(text)}:
                return float(text)
            case {"tuple": list(items)}:
                return self.decode_value(items)
            case dict():
                keys = map(_convert_key, self.decode_value(value["keys"]))
                return dict(zip(keys, self.decode_value(value["values"]), strict=True))
        return value


def _convert_key(key: Any) -> Any:
    if isinstance(key, list):
        return tuple(map(_convert_key, key))
    if not isinstance(key, int | float | str | None):
        raise TypeError(f"a {type(key).__name__} is used as a dict key")
    return key
