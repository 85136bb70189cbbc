"""The inverse hyperbolic sine of scaled columns in float32, in one pass that LLVM vectorizes."""

import math

import numpy as np

from tamis.compute import Floats, as_readonly, jit
from tamis.compute.compiling import jit_inline

_MIN_PERIOD = 256  # The inner loop covers this many values or more, however few columns there are.
_SQRT_HALF_BITS = 0x3F3504F3  # The float32 nearest to sqrt(1 / 2).
_MANTISSA_BITS = 23


def compute_arcsinh(
    values: Floats,
    origins: Floats,
    knees: Floats,
    offsets: Floats | float = 0.0,
    factors: Floats | float = 1.0,
) -> Floats:
    """Return `(arcsinh((values - origins) / knees) - offsets) * factors`, in float32 and C order.

    NaN stays.
    """
    values = as_readonly(values if values.dtype == np.float32 else np.asarray(values, np.float64))
    out, shape = (
        np.empty(values.shape, np.float32),
        (2, -(-_MIN_PERIOD // len(origins)), len(origins)),
    )
    inner, outer = np.empty(shape), np.empty(shape, np.float32)
    inner[0], inner[1], outer[0], outer[1] = origins, 1 / knees, offsets, factors
    parameters = *inner.reshape(2, -1), *outer.reshape(2, -1)
    _fill_arcsinh(values.reshape(-1), out.reshape(-1), *parameters)
    if (is_overflow := np.isinf(out)).any():
        with np.errstate(over="ignore"):
            exact = np.arcsinh(np.clip((values - origins) * (1 / knees), -1e308, 1e308))
        out[is_overflow] = ((exact.astype(np.float32) - offsets) * factors)[is_overflow]
    return out


@jit(_nrt=False)
def _fill_arcsinh(
    values: Floats, out: Floats, origins: Floats, scales: Floats, offsets: Floats, factors: Floats
) -> None:
    """The parameters repeat along `values`. A result is infinite if float32 overflows."""
    for start in range(0, len(values), len(origins)):
        part, results = values[start : start + len(origins)], out[start : start + len(origins)]
        for i in range(len(part)):
            ratio = np.float32((part[i] - origins[i]) * scales[i])
            argument = np.sqrt(ratio * ratio + np.float32(1)) + abs(ratio)
            logarithm = _compute_logarithm(argument) if argument < np.inf else argument
            results[i] = (math.copysign(logarithm, ratio) - offsets[i]) * factors[i]


@jit_inline
def _compute_logarithm(value: np.float32) -> np.float32:
    """With `value = m * 2**e`, it is `2 * atanh(s) + e * log(2)` for `s = (m - 1) / (m + 1)`.

    `m` is within a factor of sqrt(2) of 1, so the series to the 9th power has an error of 1e-9.
    """
    bits, one = np.float32(value).view(np.int32), np.float32(1)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    s = (mantissa - one) / (mantissa + one)
    square = s * s
    series = np.float32(2 / 7) + square * np.float32(2 / 9)
    series = np.float32(2 / 3) + square * (np.float32(2 / 5) + square * series)
    return np.float32(
        np.float32(exponent) * np.float32(math.log(2)) + (s + s + s * square * series)
    )
