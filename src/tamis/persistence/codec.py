"""Converts a state tree to a JSON header and binary blocks, and back.

Values that JSON lacks are objects with one reserved key: `{"$block": index}` for an array or a
table, and `{"$float": "inf"}`. A dict with a key that starts with "$" is `{"$dict": {...}}`.
"""

import math
from typing import Any

import numpy as np

from tamis.persistence.blocks import BlockReader, BlockWriter, is_table
from tamis.serialization import State


def encode_state(state: State) -> tuple[dict[str, Any], list[Any]]:
    """Return the header and the blocks of `state`."""
    writer = BlockWriter()
    return {"root": _encode_value(state, writer), "blocks": writer.descriptors}, writer.blocks


def decode_state(header: dict[str, Any], data: memoryview) -> Any:
    """Return the state tree for a header and its concatenated blocks."""
    reader = BlockReader(data)
    return _decode_value(header["root"], [reader.read(each) for each in header["blocks"]])


def _encode_value(value: Any, writer: BlockWriter) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode_value(item, writer) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        fields = {key: _encode_value(item, writer) for key, item in value.items()}
        return {"$dict": fields} if any(key.startswith("$") for key in fields) else fields
    if isinstance(value, np.ndarray) or is_table(value):
        return {"$block": writer.add(value)}
    raise TypeError(f"a state cannot hold the {type(value).__name__} {value!r:.60}")


def _decode_value(value: Any, blocks: list[Any]) -> Any:
    match value:
        case list():
            return [_decode_value(item, blocks) for item in value]
        case {"$block": int(index)} if index >= 0:
            return blocks[index]
        case {"$float": str(text)}:
            return float(text)
        case {"$dict": dict(fields)} | dict(fields):
            return {key: _decode_value(item, blocks) for key, item in fields.items()}
    return value
