"""Columns on a common scale, with tails that are about as short as normal ones.

Each column gets Johnson's (1949) unbounded transform, `asinh((x - origin) / knee)`, and is then
standardized. The transform is nearly linear in the bulk of a symmetric column, so that gaps between
clusters and linear relations survive, as they would not in ranks. In a skewed column it is the
shifted logarithm that makes three quantiles more symmetric.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tamis.anomaly.arcsinh import compute_arcsinh
from tamis.anomaly.tail import MAX_OUTLIER_SHARE
from tamis.compute import Floats, map_chunks

_KNEE = 2.0  # In deviations. Beyond it, the values of a symmetric column grow logarithmically.
# The ratio of the two half ranges that is left as it is. On ADBench, 1.3 is as good and 4 is worse.
_MAX_SKEW = 2.0
# The share of the longer half range that lies beyond 95%. It is 0.23 in an exponential tail, and
# near 0 if the skew comes from a second cluster, whose gap a logarithm would close.
_MIN_OUTER_SHARE = 0.1
_MIN_DEVIATION = 0.25  # Of a discrete column, in steps. Uniform rounding error has 0.29.
_ROUNDING = 8 * np.finfo(np.float64).eps
_CHUNK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class ColumnScaler:
    """Maps `x` to `(asinh((x - origins) / knees) - offsets) * factors`.

    `steps` is the transformed distance from each column's median to the nearest other value, which
    is about 0 in a continuous column.
    """

    origins: Floats
    knees: Floats
    offsets: Floats
    factors: Floats
    steps: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Fit to rows that may hold NaN."""

        def fit_chunk(columns: slice) -> Floats:
            return _fit_sorted(np.sort(np.ascontiguousarray(values.T[columns], np.float64)))

        chunks = map_chunks(fit_chunk, values.shape[1], 1 + _CHUNK_VALUES // len(values))
        origins, knees, *others = np.hstack(chunks)
        return cls(origins, knees, *(each.astype(np.float32) for each in others))

    def transform(self, values: Floats) -> Floats:
        """Return the standard scores as float32. NaN stays."""
        return compute_arcsinh(values, self.origins, self.knees, self.offsets, self.factors)


def _fit_sorted(ordered: Floats) -> Floats:
    """Return the fields of a `ColumnScaler` for columns that are the sorted rows of `ordered`."""
    shares = np.array([MAX_OUTLIER_SHARE, 0.5, 1 - MAX_OUTLIER_SHARE])
    low, median, high = np.nan_to_num(get_sorted_quantiles(ordered, shares)).T
    deviations = np.abs(ordered - median[:, None])
    deviations[deviations <= _ROUNDING * np.abs(median[:, None])] = 0
    steps = np.where(deviations > 0, deviations, np.inf).min(axis=1)
    is_constant = np.isinf(steps)
    steps[is_constant] = 1
    spreads = np.maximum(_compute_winsorized_deviation(deviations), _MIN_DEVIATION * steps)

    shorter, longer = np.sort([median - low, high - median], axis=0)
    shorter = np.maximum(shorter, steps / 2)
    skews = longer / shorter / _MAX_SKEW
    inner_low, inner_high = get_sorted_quantiles(ordered, np.array([0.05, 0.95])).T
    outer_widths = np.where(high - median > median - low, high - inner_high, inner_low - low)
    is_skewed = (skews > 1) & (outer_widths > _MIN_OUTER_SHARE * longer)
    # A logarithm would also flatten the values beside a point mass, such as many zeros.
    is_skewed &= (low < median) & (median < high)
    # A logarithm from this far behind the median reduces the ratio of the half ranges.
    margins = shorter / np.where(is_skewed, skews - 1, 1)
    signs = np.where(high - median > median - low, 1, -1)
    origins = np.where(is_skewed, median - signs * (shorter + margins), median)
    knees = np.maximum(np.where(is_skewed, margins, _KNEE * spreads), 1e-300)

    anchors = np.array([median, median + signs * steps])
    offsets, next_values = compute_arcsinh(anchors, origins, knees)
    steps = np.abs(next_values - offsets)
    deviations = np.abs((compute_arcsinh(ordered.T, origins, knees) - offsets).T, order="C")
    spreads = np.maximum(_compute_winsorized_deviation(deviations), _MIN_DEVIATION * steps)
    factors = 1 / np.maximum(spreads, 1e-6)
    return np.array([origins, knees, offsets, factors, np.where(is_constant, 0, steps * factors)])


def _compute_winsorized_deviation(deviations: Floats) -> Floats:
    """Return the root mean square of each row, with its largest 1% reduced to the next."""
    caps = np.nan_to_num(get_sorted_quantiles(np.sort(deviations), np.array([0.99])))
    squares = np.square(np.minimum(deviations, caps) / np.where(caps > 0, caps, 1))
    counts = np.maximum(1, np.count_nonzero(deviations == deviations, axis=1))
    return np.asarray(caps[:, 0] * np.sqrt(np.nansum(squares, axis=1) / counts))


def get_sorted_quantiles(ordered: Floats, shares: Floats) -> Floats:
    """Return the values of each sorted row at these `shares`, rounded inwards. NaN is ignored."""
    last = np.maximum(0, np.count_nonzero(ordered == ordered, axis=1) - 1)
    positions = last[:, None] * shares
    indices = np.where(shares < 0.5, np.ceil(positions), np.floor(positions)).astype(np.intp)
    return np.take_along_axis(ordered, indices, axis=1)
