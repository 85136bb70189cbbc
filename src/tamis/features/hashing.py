"""SplitMix64, and the sparse random projection of hashed features that is built on it.

The projection is the block construction of Kane and Nelson, "Sparser Johnson-Lindenstrauss
Transforms" (2014): eight CountSketches side by side, each scaled by 1 / sqrt(8). A squared distance
is preserved in expectation, with a relative standard deviation of at most sqrt(2 / HASHED_WIDTH).
"""

import numpy as np

from tamis.compute import Floats
from tamis.compute.compiling import jit_inline

#: By the bound above, distances have a relative standard deviation of at most 2.2%.
HASHED_WIDTH = 1024
# With one block, two features that collide merge or cancel. With eight, a collision changes their
# squared distance by an eighth. Each block takes a sign and 7 index bits from one 64-bit hash.
_BLOCK_COUNT, _BITS_PER_BLOCK = 8, 8
_BLOCK_WIDTH = HASHED_WIDTH // _BLOCK_COUNT
_BLOCK_SCALE = _BLOCK_COUNT**-0.5


@jit_inline
def mix_bits(counter: np.uint64) -> np.uint64:
    """Return the SplitMix64 output for `counter`, without the final shift of its low bits."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)


@jit_inline
def add_hashed_feature(out: Floats, row: int, feature: np.uint64, value: float) -> None:
    """Add `value` times the unit vector of `feature` to `out[row]`, of length `HASHED_WIDTH`."""
    bits = mix_bits(feature + np.uint64(1))  # The counter 0 maps to 0.
    bits ^= bits >> np.uint64(31)
    for block in range(_BLOCK_COUNT):
        digit = np.int64((bits >> np.uint64(block * _BITS_PER_BLOCK)) & np.uint64(0xFF))
        sign = 1 - 2 * (digit & 1)
        out[row, block * _BLOCK_WIDTH + (digit >> 1) % _BLOCK_WIDTH] += sign * _BLOCK_SCALE * value
