"""The formulas of the null model that `tail.py` describes, for its batch and streaming fits.

They are plain functions, which the streaming fit compiles. Those typed `Any` also take arrays.
"""

import math
from typing import Any

import numpy as np

# The mean spacing in a band over that between the band and the median. It is about 0.5 for normal
# data, and 0.85 for Student's t with 5 degrees of freedom, which needs the power 0.
_LIGHT_RATIO, _HEAVY_RATIO = 0.55, 0.8


def choose_power(spacing_ratio: float) -> float:
    """Return the Box-Cox power: 1 for a light tail, and 0 for a heavy one."""
    return min(max((_HEAVY_RATIO - spacing_ratio) / (_HEAVY_RATIO - _LIGHT_RATIO), 0.0), 1.0)


def transform_ratio(ratio: Any, power: float) -> Any:
    """Return the Box-Cox transform of a value's `ratio` to the start of the tail."""
    return np.expm1(power * np.log(ratio)) / power if power else np.log(ratio)


def restore_ratio(distance: float, power: float) -> float:
    """Invert `transform_ratio`."""
    return math.exp(min(math.log1p(power * distance) / power if power else distance, 300.0))


def compute_decay(distance: Any, spacing_sum: float, spacing_count: int) -> Any:
    """Return -log10 of the share of the tail that lies beyond a transformed `distance`."""
    return spacing_count * np.log10(1 + distance / spacing_sum)


def compute_distance(decay: float, spacing_sum: float, spacing_count: int) -> float:
    """Invert `compute_decay`."""
    return spacing_sum * (10.0 ** min(decay / spacing_count, 100.0) - 1)
