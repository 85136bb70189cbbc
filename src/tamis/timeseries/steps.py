"""A signal as an array of steps: checking it, runs of steps, and running means."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.formatting import format_count

Mask = NDArray[np.bool_]
MIN_STEP_COUNT = 32
#: Standard values beyond this are compressed, so that one glitch cannot dominate a fit or a match.
LINEAR_RANGE = 8.0


def as_channels(values: Any) -> NDArray[Any]:
    """`values` as real numbers, time by channel. NaN and infinity stand for missing values."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"found {array.dtype}")
        if array.dtype == object and hasattr(values, "iloc"):  # pandas, with its own missing value
            array = values.to_numpy(float, na_value=np.nan)
        elif np.ma.is_masked(values):
            array = values.astype(float).filled(np.nan)
        array = array if array.dtype.kind in "fiu" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"a series must hold real numbers only ({error})") from None
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise InputError(f"a series must be 1-D, or time by channel, not of shape {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def iterate_channels(
    X: NDArray[Any], linear_range: float = LINEAR_RANGE
) -> Iterator[tuple[int, Floats, Mask]]:
    """Each channel that has enough values: its number, standard values and missing steps."""
    max_count = 0
    for channel, column in enumerate(X.T):
        missing = ~np.isfinite(column)
        count = len(column) - int(np.count_nonzero(missing))
        max_count = max(max_count, count)
        if count >= MIN_STEP_COUNT:
            yield channel, standardize(column, missing, linear_range), missing
    if max_count < MIN_STEP_COUNT:
        raise InputError(
            f"the series is too short to judge: it has {format_count(max_count, 'value')} "
            f"in time, and needs at least {MIN_STEP_COUNT}"
        )


def standardize(column: Any, missing: Mask, linear_range: float) -> Floats:
    """The values without their offset and unit, with far ones compressed and gaps bridged."""
    x = column.astype(float)
    low, median, high = compute_quantiles(x[~missing], (0.02, 0.5, 0.98))
    x[missing] = median
    x -= median
    unit = (high - low) / 4 or (np.median(np.abs(x[x != 0])) / LINEAR_RANGE if x.any() else 1)
    compress_tails(x, linear_range * unit)
    x /= unit
    return interpolate_gaps(x.astype(np.float32), missing)


def compute_quantiles(values: Floats, shares: tuple[float, ...]) -> list[float]:
    """Return what `np.quantile` does, at a tenth of its fixed cost. `values` is reordered."""
    positions = [share * (len(values) - 1) for share in shares]
    pairs = [(int(each), min(int(each) + 1, len(values) - 1)) for each in positions]
    values.partition([index for pair in pairs for index in pair])
    return [
        float(values[low] + (position - low) * (values[high] - values[low]))
        for position, (low, high) in zip(positions, pairs, strict=True)
    ]


def compress_tails(x: Floats, limit: float) -> Floats:
    """Return `x`, changed in place to grow as a double logarithm beyond `limit` on each side."""
    indices = np.flatnonzero((x > limit) | (x < -limit))
    log_excess = np.log(np.abs(x[indices])) - np.log(limit)
    x[indices] = np.sign(x[indices]) * limit * (1 + np.log1p(np.maximum(log_excess, 0)))
    return x


def find_runs(mask: Mask) -> tuple[Ints, Ints]:
    """Where each run of true values starts, and where it stops (one past its last)."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def create_run_mask(starts: Ints, stops: Ints, n: int) -> Mask:
    """The mask of `n` steps that has these runs."""
    lengths = np.diff(np.r_[0, np.column_stack([starts, stops]).ravel(), n])
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def interpolate_gaps(x: Floats, missing: Mask) -> Floats:
    """`x`, with straight lines drawn in place across its missing steps."""
    if missing.any():
        starts, stops = find_runs(missing)
        known_indices = np.union1d(starts[starts > 0] - 1, stops[stops < len(x)])
        x[missing] = np.interp(np.flatnonzero(missing), known_indices, x[known_indices])
    return x


def dilate(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """Return the maximum of the values within `radius` of each."""
    out, reach = values.copy(), 0
    while distance := min(reach + 1, radius - reach):  # The reach doubles with each pass.
        np.maximum(out[distance:], out[:-distance], out=out[distance:])
        np.maximum(out[:-distance], out[distance:], out=out[:-distance])
        reach += distance
    return out


def compute_bin_means(x: NDArray[Any], size: int) -> Floats:
    """The mean of each whole bin of `size` steps."""
    if size == 1:
        return x.astype(np.float32, copy=False)
    bins = x[: len(x) - len(x) % size].reshape(-1, size)
    return np.einsum("ij->i", bins, dtype=np.float32) / np.float32(size)


def compute_moving_average(x: Floats, radius: int) -> Floats:
    """The mean of the values within `radius` of each, mirrored at the ends."""
    if not radius:
        return x
    weights = np.full(2 * radius + 1, 1 / (2 * radius + 1), x.dtype)
    return np.convolve(np.concatenate([x[:radius][::-1], x, x[::-1][:radius]]), weights, "valid")
