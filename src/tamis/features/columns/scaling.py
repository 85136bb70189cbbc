"""Standard scores that are robust to a few extreme values and to heavy tails.

The values farthest from the median are *extreme* if they are few and a wide gap separates them from
the rest. They, and sentinels, are excluded from the scale and clipped.
 A column whose farthest 1% still holds most
of its variance is *heavy-tailed*, and is transformed by arcsinh. All other columns are standardized
by their mean and standard deviation.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from tamis.anomaly.sentinels import find_sentinels
from tamis.compute import Floats, as_readonly, jit
from tamis.compute.compiling import REORDER, jit_inline
from tamis.features.columns.base import Mask
from tamis.features.columns.numeric_reader import Doubles
from tamis.serialization import State, StateReader, create_state

EXTREME_GAP = 16  # An extreme value is this many times as far from the median as any other.
MAX_EXTREME_SHARE = 0.02  # At most this share of the values off the median are extreme,
MAX_EXTREME_COUNT = 3  # or this many, if that is more.
CLIP_MARGIN = 5  # Extreme values are clipped to this many deviations beyond the others.
_MAX_MAGNITUDE = 1e300  # Values are clipped to this, so that their differences are finite.
_MAX_SCORE = 1e30  # Below the float32 maximum, with headroom for sums.
_MIN_SPREAD = float(np.finfo(np.float64).tiny)  # Its reciprocal is finite.
_MIN_RELATIVE_KNEE = 1e-100  # The square of a value divided by the knee stays finite.
_RELATIVE_ROUNDING = 4 * float(np.finfo(np.float64).eps)  # A few operations' rounding error.
_STRIP_ROWS = 256  # The scores of this many rows stay in the cache while their columns are filled.


class ColumnScales(NamedTuple):
    """Per column, the score of x is `(f(clip(x - median, -limit, limit)) - center) / spread`.

    f is `arcsinh(x / knee)` if `knee` is positive, and the identity otherwise. A constant column
    has an infinite `spread`.
    """

    median: Doubles
    limit: Doubles
    knee: Doubles
    center: Doubles
    spread: Doubles

    @classmethod
    def fit(
        cls, sample: Doubles, minimums: Doubles, maximums: Doubles, method: str = "auto"
    ) -> Self:
        """Fit to a `sample` of columns by rows, with NaN for missing values, and exact ranges."""
        ordered = np.clip(sample, -_MAX_MAGNITUDE, _MAX_MAGNITUDE, order="C")
        ordered.sort()
        if method == "auto":
            _remove_sentinels(ordered)
        ranges = np.clip([minimums, maximums], -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        return cls(*_fit_columns(ordered, ranges, method != "none", method == "auto"))

    def transform(self, columns: Doubles, out: Floats, is_present: Mask) -> None:
        """Write the scores of `columns` by rows to `out`, which is rows by columns.

        A missing value gets the score of the column's center. `is_present` is set for each row that
        has a value.
        """
        _compute_scores(
            as_readonly(columns), *self, np.empty(_STRIP_ROWS, out.dtype), out, is_present
        )

    def compute_overflow(self, columns: Doubles, has_extremes: Mask) -> Doubles:
        """Return what to add to the scores of `columns` to undo their clipping.

        In a column that `has_extremes`, the excess is compressed by a double logarithm instead, so
        that no float scores over 8 times the limit.
        """
        median, limit, knee, _, spread = (field[:, None] for field in self)
        with np.errstate(all="ignore"):
            offsets = columns / 2 - median / 2
            logs = np.log(np.abs(offsets)) - np.log(limit / 2)
            excesses = limit * np.where(has_extremes[:, None], np.log1p(logs), np.expm1(logs))
            overflow = np.minimum(np.where(knee > 0, logs, excesses) / spread, _MAX_SCORE)
        return np.where((logs > 0) & np.isfinite(logs), np.sign(offsets) * overflow, 0)

    def invert(self, scores: Floats) -> Doubles:
        """Return the values, as columns by rows, that have these rows of `scores`."""
        values = (scores * np.where(np.isfinite(self.spread), self.spread, 0) + self.center).T
        is_heavy = self.knee > 0
        values[is_heavy] = np.sinh(values[is_heavy]) * self.knee[is_heavy, None]
        return np.asarray(values + self.median[:, None])

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "column_scales",
            1,
            median=self.median,
            limit=self.limit,
            knee=self.knee,
            center=self.center,
            spread=self.spread,
        )

    @classmethod
    def from_state(cls, reader: StateReader, column_count: int) -> Self:
        """Restore and validate the scales of `column_count` columns."""
        reader.check_type("column_scales")
        shape = [column_count]
        arrays = (
            reader.get_array("median", "f", shape),
            reader.get_array("limit", "f", shape, minimum=0),
            reader.get_array("knee", "f", shape, minimum=0),
            reader.get_array("center", "f", shape),
            reader.get_array("spread", "f", shape, minimum=_MIN_SPREAD, allow_infinite=True),
        )
        return cls(*(np.array(array, np.float64) for array in arrays))


def _remove_sentinels(ordered: Doubles) -> None:
    """Replace the sentinels in each sorted column by NaN, which stays at the end."""
    if ordered.shape[1] < 3:
        return
    counts, columns = np.count_nonzero(ordered == ordered, axis=1), np.arange(len(ordered))
    has_repeated_end = ordered[columns, counts - 1] == ordered[columns, counts - 2]
    for column in np.flatnonzero(has_repeated_end | (ordered[:, 0] == ordered[:, 1])):
        values = ordered[column]
        if sentinels := find_sentinels(values[: counts[column]]):
            values[np.isin(values, sentinels)] = np.nan
            values.sort()


@jit_inline
def _clip(value: float, limit: float) -> float:
    """Clip `value` to the range from `-limit` to `limit`. NaN becomes `-limit`."""
    value = value if value > -limit else -limit
    return value if value < limit else limit


@jit(_nrt=False)
def _compute_scores(
    columns: Doubles,
    medians: Doubles,
    limits: Doubles,
    knees: Doubles,
    centers: Doubles,
    spreads: Doubles,
    strip: Floats,
    out: Floats,
    is_present: Mask,
) -> None:
    for start in range(0, len(out), len(strip)):
        count = min(len(strip), len(out) - start)
        strip_out, strip_present = out[start : start + count], is_present[start : start + count]
        is_complete = False
        for j in range(len(columns)):
            median, limit, knee = medians[j], limits[j], knees[j]
            center, factor, values = centers[j], 1 / spreads[j], columns[j][start : start + count]
            if knee:
                for i in range(count):
                    x = _clip(values[i] - median, limit) / knee if values[i] == values[i] else 0.0
                    x = math.copysign(math.log(abs(x) + math.sqrt(x * x + 1)), x)  # Fast arcsinh.
                    strip[i] = _clip((x - center) * factor, _MAX_SCORE)
            else:
                for i in range(count):
                    x = _clip(values[i] - median if values[i] == values[i] else center, limit)
                    strip[i] = _clip((x - center) * factor, _MAX_SCORE)
            if not is_complete:
                present_count = 0
                for i in range(count):
                    strip_present[i] |= values[i] == values[i]
                    present_count += strip_present[i]
                is_complete = present_count == count
            for i in range(count):
                strip_out[i, j] = strip[i]


@jit(fastmath=REORDER)
def _compute_moments(values: Doubles) -> tuple[float, float, float]:
    """Return the mean, the standard deviation and the sum of squares."""
    total = squares = residuals = 0.0
    for i in range(len(values)):
        total += values[i]
        squares += values[i] ** 2
    mean = total / len(values)
    for i in range(len(values)):
        residuals += (values[i] - mean) ** 2
    return mean, math.sqrt(residuals / len(values)), squares


@jit
def _get_largest_magnitudes(offsets: Doubles, count: int) -> Doubles:
    """Return the `count` largest absolute values of the sorted `offsets`, in descending order."""
    magnitudes, low, high = np.empty(count), 0, len(offsets) - 1
    for i in range(count):
        if -offsets[low] > offsets[high]:
            magnitudes[i], low = -offsets[low], low + 1
        else:
            magnitudes[i], high = offsets[high], high - 1
    return magnitudes


@jit
def _count_extremes(offsets: Doubles, varying_count: int) -> int:
    """Return how many of the sorted `offsets` from the median are extreme."""
    # At most a third: a very short column has no majority that could be called normal.
    max_count = int(
        min(max(MAX_EXTREME_COUNT, MAX_EXTREME_SHARE * varying_count), varying_count / 3)
    )
    magnitudes = _get_largest_magnitudes(offsets, max_count + 1)
    for count in range(max_count, 0, -1):
        if magnitudes[count - 1] / EXTREME_GAP >= magnitudes[count]:
            return count
    return 0


@jit
def _fit_column(
    values: Doubles, minimum: float, maximum: float, is_scaled: bool, is_robust: bool
) -> tuple[float, float, float, float, float]:
    """Return one column's fields of `ColumnScales`. The sorted, finite `values` are overwritten."""
    median = values[len(values) // 2] if len(values) else minimum
    noise = _RELATIVE_ROUNDING * abs(median)
    if maximum - minimum <= noise:
        return median, 0.0, 0.0, 0.0, math.inf
    if not is_scaled:
        return median, _MAX_SCORE, 0.0, 0.0, 1.0
    varying_count = 0
    for i in range(len(values)):
        values[i] -= median
        varying_count += abs(values[i]) > noise
    if not varying_count:  # The column varies too rarely for the sample to show it.
        return median, _MAX_MAGNITUDE, 0.0, 0.0, (maximum - minimum) / (2 * CLIP_MARGIN)

    extreme_count = _count_extremes(values, varying_count) if is_robust else 0
    unit = _get_largest_magnitudes(values, extreme_count + 1)[-1]
    varying_count -= extreme_count
    while values[0] < -unit:
        values = values[1:]
    while values[-1] > unit:
        values = values[:-1]
    for i in range(len(values)):
        values[i] /= unit  # Squares can now neither overflow nor all underflow.
    center, spread, squares = _compute_moments(values)
    center, spread = center * unit, spread * unit
    if not is_robust:
        return median, min(_MAX_MAGNITUDE, _MAX_SCORE * spread), 0.0, center, spread

    limit = unit + CLIP_MARGIN * spread
    if 2 * _compute_moments(_get_largest_magnitudes(values, varying_count // 100))[2] <= squares:
        return median, limit, 0.0, center, spread
    magnitudes = _get_largest_magnitudes(values, varying_count // 2 + 1)
    knee = max(magnitudes[-1] + magnitudes[(varying_count - 1) // 2], _MIN_RELATIVE_KNEE)
    for i in range(len(values)):
        values[i] = math.asinh(values[i] / knee)
    center, spread, _ = _compute_moments(values)
    return median, limit, knee * unit, center, spread


@jit
def _fit_columns(ordered: Doubles, ranges: Doubles, is_scaled: bool, is_robust: bool) -> Doubles:
    fields = np.empty((5, len(ordered)))
    for j in range(len(ordered)):
        count = ordered.shape[1]
        while count and math.isnan(ordered[j, count - 1]):
            count -= 1
        fitted = _fit_column(ordered[j][:count], ranges[0, j], ranges[1, j], is_scaled, is_robust)
        for field in range(4):
            fields[field, j] = fitted[field]
        fields[4, j] = max(fitted[4], _MIN_SPREAD)
    return fields
