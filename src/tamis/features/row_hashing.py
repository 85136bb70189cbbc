"""A 64-bit hash of each row of an Arrow table, which depends on the values alone.

A row's hash is the sum of its cells' hashes, each salted with the column's name. It is therefore
independent of batching, column order, dictionary encoding, the unit of timestamps, and integer
against float. NaN equals null, and -0.0 equals 0.0. It is not cryptographic.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.compute.compiling import jit_inline
from tamis.features.hashing import mix_bits
from tamis.features.outliers.cells import find_nulls, get_string_buffers, read_indices
from tamis.io.buffers import to_float_array
from tamis.io.values import cast_to_text

Hashes = NDArray[np.uint64]

_NULL_HASH = np.uint64(0x7FF8000000000000)  # The bits of a NaN, which no number has.
_FNV_OFFSET, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3
_NANOSECONDS_PER_TICK = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def hash_rows(table: pa.Table, names: Iterable[str] | None = None) -> Hashes:
    """Return each row's hash over the columns `names`, or over all.

    The hashes over disjoint sets of columns add up to the hash over their union, modulo 2**64.
    """
    hashes = np.zeros(len(table), np.uint64)
    for name in table.column_names if names is None else names:
        salt, start = _create_salt(name), 0
        for chunk in filter(len, table[name].chunks):
            _add_salted(as_readonly(_hash_values(chunk)), salt, hashes[start : start + len(chunk)])
            start += len(chunk)
    return hashes


def _create_salt(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little"))


def _hash_values(values: pa.Array) -> Hashes:
    """Return 64 bits that identify each value. They are not yet uniformly distributed."""
    dtype = values.type
    if values.null_count == len(values):
        return np.full(len(values), _NULL_HASH)
    if pa.types.is_dictionary(dtype):
        hashes = np.append(_hash_values(values.dictionary), _NULL_HASH)
        return hashes[read_indices(values.indices.cast(pa.int32()), -1)]
    if pa.types.is_floating(dtype) or pa.types.is_boolean(dtype):
        return _get_float_bits(to_float_array(values))
    if pa.types.is_integer(dtype):
        hashes = _hash_integers(values)
    elif pa.types.is_timestamp(dtype):
        hashes = _view_values(values, np.uint64) * np.uint64(_NANOSECONDS_PER_TICK[dtype.unit])
    elif pa.types.is_struct(dtype):
        names = [field.name for field in dtype]
        hashes = hash_rows(pa.Table.from_arrays(values.flatten(), names))
    elif isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) and (
        not pa.types.is_map(dtype)
    ):
        lengths = read_indices(pc.list_value_length(values).cast(pa.int32()), 0)
        hashes = _hash_lists(_hash_values(values.flatten()), lengths.astype(np.int64))
    else:
        if not pa.types.is_string(dtype):
            values = cast_to_text(pa.chunked_array([values]))
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        hashes = _hash_strings(*get_string_buffers(values))
    return np.where(find_nulls(values), _NULL_HASH, hashes) if values.null_count else hashes


def _view_values(values: pa.Array, dtype: type) -> NDArray:
    return np.frombuffer(values.buffers()[1], dtype, len(values), 8 * values.offset)


def _get_float_bits(floats: Floats) -> Hashes:
    floats += 0.0  # This turns -0.0 into 0.0.
    bits = floats.view(np.uint64)
    bits[np.isnan(floats)] = _NULL_HASH
    return bits


def _hash_integers(values: pa.Array) -> Hashes:
    """Return the bits of the nearest float, changed by the rounding error if there is one."""
    is_unsigned = pa.types.is_unsigned_integer(values.type)
    widened = values.cast(pa.uint64() if is_unsigned else pa.int64())
    integers = _view_values(widened, np.uint64 if is_unsigned else np.int64)
    floats = integers.astype(np.float64)
    low_bits = integers & 0xFFFFFFFF  # Both parts are exact as floats.
    errors = ((integers - low_bits).astype(np.float64) - floats + low_bits).astype(np.int64)
    return _get_float_bits(floats) + errors.view(np.uint64) * np.uint64(_FNV_OFFSET)


@jit_inline
def _mix_all_bits(bits: np.uint64) -> np.uint64:
    bits = mix_bits(bits ^ (bits >> np.uint64(32)))  # Small integers differ in high bits only.
    return bits ^ (bits >> np.uint64(31))


@jit
def _add_salted(values: Hashes, salt: np.uint64, out: Hashes) -> None:
    for index in range(len(out)):
        out[index] += _mix_all_bits(values[index] + salt)


@jit
def _hash_strings(offsets: Ints, data: NDArray[np.uint8]) -> Hashes:
    """Return the FNV-1a hash of each string."""
    out = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(out)):
        bits = np.uint64(_FNV_OFFSET)
        for byte in data[offsets[index] : offsets[index + 1]]:
            bits = (bits ^ np.uint64(byte)) * np.uint64(_FNV_PRIME)
        out[index] = bits
    return out


@jit
def _hash_lists(items: Hashes, lengths: Ints) -> Hashes:
    out, start = np.empty(len(lengths), np.uint64), 0
    for index in range(len(out)):
        bits, salt = np.uint64(_FNV_PRIME), np.uint64(0)
        for item in items[start : start + lengths[index]]:
            salt += np.uint64(_FNV_OFFSET)
            bits += _mix_all_bits(item + salt)
        out[index], start = bits, start + lengths[index]
    return out
