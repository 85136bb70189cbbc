"""Values that stand for a missing measurement, such as -999, 99999, or 0 where 0 is impossible."""

import re

import numpy as np

from tamis.anomaly.tail import TailModel, estimate_resolution
from tamis.compute import Floats

#: A third of the rows, plus what sampling adds to that in a thousand.
MAX_SENTINEL_SHARE = 0.38
_NINES = re.compile(r"-?9+(\.9*)?[89]")  # 98 and 9998 follow the same convention.
# With fewer distinct values, a column is a code or a flag, and its lowest value is one of them.
_MIN_DISTINCT_COUNT = 10
_MAX_EXPECTED_COUNT = 0.1  # The other values must predict fewer rows than this beyond a sentinel.
_FAR_RANGES = 10  # Any repeated value is a sentinel if it lies this many ranges from the others.
_MAX_PER_SIDE = 2


def find_sentinels(ordered: Floats) -> list[float]:
    """Return the sentinels among the finite values of a column, which are in ascending order."""
    sentinels: list[float] = []
    max_count = MAX_SENTINEL_SHARE * len(ordered)
    for sign in 1, -1:
        for _ in range(_MAX_PER_SIDE):
            if len(ordered) < 3 or ordered[-1] != ordered[-2]:
                break
            others = ordered[: np.searchsorted(ordered, ordered[-1])]
            count = len(ordered) - len(others)
            if count > max_count or not _is_sentinel(float(ordered[-1]), sign, others):
                break
            sentinels.append(sign * float(ordered[-1]) + 0.0)
            ordered, max_count = others, max_count - count
        ordered = -ordered[::-1]
    return sentinels


def _is_sentinel(value: float, sign: int, others: Floats) -> bool:
    """Return whether a repeated `value` above `others` is one. Both are multiplied by `sign`."""
    gap, median = value - float(others[-1]), float(others[len(others) // 2])
    has_nines = abs(value) >= 98 and bool(_NINES.fullmatch(f"{value:.12g}"))
    is_far = gap / _FAR_RANGES > float(others[-1]) - float(others[len(others) // 3])
    if not (has_nines or is_far or sign * value in (0, -1)):
        return False
    distinct_count = np.count_nonzero(np.diff(others)) + 1
    if distinct_count < _MIN_DISTINCT_COUNT:
        return has_nines and is_far
    resolution = estimate_resolution(others)
    if gap <= 2 * resolution:
        return False
    if has_nines and gap > float(others[-1]) - median:
        return True  # A heavy tail could reach it, but not with several equal values.
    score = TailModel.fit_sorted(others, resolution).score(np.array([value]))[0]
    return bool(len(others) * 10.0**-score < _MAX_EXPECTED_COUNT)
