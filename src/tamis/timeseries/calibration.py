"""The scale of a view: its typical peak, and the limit that its own upper tail implies."""

import math

import numpy as np

from tamis.anomaly.tail import TailModel
from tamis.compute import Floats
from tamis.timeseries.medians import MAX_CYCLE_RADIUS, compute_quantile, compute_seasonal_median
from tamis.timeseries.steps import dilate, find_runs

_BLOCK_STEPS, _MIN_BLOCK_COUNT = 256, 16
_MAX_PEAK_COUNT = 4096
_PHASE_BIN_COUNT = 96  # With a daily period, a recurring job may be 15 minutes early or late.
# Expected incidents in a clean series, with normal noise and with an estimated tail.
_NORMAL_ALARM_RATE, _TAIL_ALARM_RATE = 0.02, 0.3
_MIN_TAIL_INDEX = 4  # With 3, service metrics that fall to zero a dozen times have no incident.
_MIN_CAP_BLOCK_COUNT = 128  # A short series may have the limit of one this long.
_MIN_RECURRING_PEAK = 1.3  # Lower peaks are below every limit, and need no discount.
_MIN_EVENT_COUNT = 6  # Fewer events in an otherwise constant signal are anomalies.
_MIN_SCALE = 0.003  # In standard units, of which the signal spans 4.


def compute_block_maxima(values: Floats, size: int) -> Floats:
    """Return the maximum of each block of `size` values. A short remainder joins the last block."""
    return np.maximum.reduceat(values, np.arange(0, max(1, len(values) - size // 2), size or 1))


def get_block_size(step_count: int) -> int:
    return max(2, min(_BLOCK_STEPS, step_count // _MIN_BLOCK_COUNT))


def compute_typical_peak(values: Floats) -> float:
    """Return the median of the block maxima, which a long anomaly does not move."""
    maxima = compute_block_maxima(values, get_block_size(len(values)))
    return compute_quantile(maxima) + 0.1 * float(values.mean()) + _MIN_SCALE


def discount_recurring_peaks(values: Floats, period: int) -> None:
    """Divide `values`, in units of their typical peak, by any higher peak typical of the phase."""
    cycle_maxima = compute_block_maxima(values, period)
    if np.count_nonzero(cycle_maxima > _MIN_RECURRING_PEAK) < min(
        MAX_CYCLE_RADIUS, len(cycle_maxima) / 2
    ):
        return
    bin_count = min(period, _PHASE_BIN_COUNT)
    starts = np.arange(-(-len(values) * bin_count // period)) * period // bin_count
    maxima = dilate(np.maximum.reduceat(values, starts), 1)
    envelope = np.maximum(compute_seasonal_median(maxima, bin_count), 1)
    values /= np.repeat(envelope, np.diff(starts, append=len(values)))


def get_normal_limit(step_count: int, channel_count: int) -> float:
    """Return the limit of normal noise in typical peaks. k values reach about sqrt(2 log k)."""
    test_count = step_count * channel_count / _NORMAL_ALARM_RATE
    return math.sqrt(math.log(test_count) / math.log(1 + get_block_size(step_count) / 2))


def estimate_limit(values: Floats, normal_limit: float, channel_count: int) -> float:
    """Return the limit that the upper tail of `values`, in typical peaks, implies for an incident.

    It is at least `normal_limit`. It is at most that of a Pareto tail with the index
    `_MIN_TAIL_INDEX`: a heavier tail is taken to consist of anomalies.
    """
    if values.max() < 0.7 * normal_limit:  # The fit would dominate the time of a short series.
        return normal_limit
    step_count, block_size = len(values), get_block_size(len(values))
    maxima = compute_block_maxima(values, max(3, step_count // _MAX_PEAK_COUNT))
    # Runs declustering: adjacent high blocks count once, so that a long anomaly is one outlier.
    is_high = maxima > compute_quantile(compute_block_maxima(values, block_size))
    peaks = np.concatenate([maxima[~is_high], np.maximum.reduceat(maxima, find_runs(is_high)[0])])
    peaks = np.sort(peaks).astype(float)[:-1]  # The highest peak is judged by the others.
    rate = _TAIL_ALARM_RATE / channel_count
    limit = TailModel.fit_sorted(peaks).get_limit(math.log10(len(maxima) / rate))
    block_count = max(step_count / block_size * channel_count, _MIN_CAP_BLOCK_COUNT)
    return max(normal_limit, min(limit, block_count ** (1 / _MIN_TAIL_INDEX)))


def estimate_resolution(x: Floats) -> float:
    """Return the size of change that is noise in a discrete signal, and about 0 in any other.

    That is the smallest change or, if most blocks are constant, the typical change in the others.
    """
    changes = np.abs(np.diff(x))
    maxima = compute_block_maxima(changes, get_block_size(len(x)))
    event_sizes = maxima[maxima > 0]
    if len(event_sizes) < min(_MIN_EVENT_COUNT, 2 + len(x) // 100):
        return 0.0
    if len(event_sizes) <= len(maxima) / 2:
        return compute_quantile(event_sizes)
    return float(changes.min(where=changes > 0, initial=np.inf))
