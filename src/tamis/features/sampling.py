"""Random sort keys for sampling rows, optionally with exponential decay.

The key of row i is `growth * i + G`, with G a Gumbel variate hashed from the salt and i. The rows
with the highest keys are a sample without replacement, with weights `exp(growth * i)`.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.features.hashing import mix_bits
from tamis.serialization import State, StateReader, create_state

_STREAM_SHIFT = 44  # Streams are disjoint while each has fewer than 2**44 rows.
_UNIFORM_BITS = 52  # The mantissa of a float64.
_ROUNDING_MARGIN = 1e-6  # Far above the rounding error of a key, and admits almost no extra rows.
_MAX_EXPONENT = 700  # math.exp overflows above 709.


@dataclass(frozen=True)
class SampleKeyGenerator:
    """Generates the key of any row from its index, so that batching does not affect a sample."""

    salt: int
    growth: float
    stream: int = 0

    @classmethod
    def create(cls, seed: int, half_life: float = math.inf) -> Self:
        """Return a generator under which a row's weight halves with each `half_life` later rows."""
        return cls(int(np.random.default_rng(seed).integers(2**62)), math.log(2) / half_life)

    def draw_candidates(self, indices: Ints, threshold: float) -> tuple[Ints, Floats]:
        """Return offsets into `indices` and their keys, including all keys above `threshold`."""
        # Inverting the key at the threshold spares two logarithms for each rejected row.
        max_trend = self.growth * int(indices.max(initial=0)) if self.growth else 0.0
        exponent = min(max_trend - threshold + _ROUNDING_MARGIN, _MAX_EXPONENT)
        min_bits = int(math.exp(-math.exp(exponent)) * 2**_UNIFORM_BITS) - 2
        salt = np.uint64((self.salt + (self.stream << _STREAM_SHIFT)) % 2**64)
        offsets, bits = _filter_hashes(
            as_readonly(indices.astype(np.int64, copy=False)), salt, min_bits
        )
        uniforms = (bits + 0.5) / 2**_UNIFORM_BITS
        return offsets, self.growth * indices[offsets] - np.log(-np.log(uniforms))

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "sample_key_generator", 1, salt=self.salt, growth=self.growth, stream=self.stream
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("sample_key_generator")
        salt = reader.get_int("salt", maximum=2**64 - 1)
        return cls(salt, reader.get_float("growth", 0, 1), reader.get_int("stream"))


@jit
def _filter_hashes(indices: Ints, salt: np.uint64, min_bits: int) -> tuple[Ints, Ints]:
    offsets, hashes = np.empty(len(indices), np.int64), np.empty(len(indices), np.int64)
    count = 0
    for offset in range(len(indices)):
        bits = np.int64(
            mix_bits(np.uint64(indices[offset]) + salt) >> np.uint64(64 - _UNIFORM_BITS)
        )
        if bits >= min_bits:
            offsets[count], hashes[count] = offset, bits
            count += 1
    return offsets[:count], hashes[:count]
