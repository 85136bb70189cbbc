"""Groups of columns that state one fact: dummies, shared missingness, and copies."""

from collections.abc import Callable

import numpy as np

from tamis.compute import Floats
from tamis.features.columns.base import Mask

#: Cochran's rule: a count is informative if its expectation is at least 5. A Poisson count with
#: that expectation is 0 with a probability below 1%.
MIN_EXPECTED_COUNT = 5
_MAX_DUMMY_DISTANCE = 64  # In flags, between two dummies of one label. Keeps the search linear.
_BLOCK_SIZE = 1024  # Columns are correlated within blocks, which bounds the matrix to 4 MB.
# A variance inflation factor of 10, the customary limit for collinearity.
_MIN_CORRELATION = 0.9**0.5
_MIN_PATTERN_SHARE = 0.02  # The smallest cluster that is looked for has about n / 50 rows.
# In Gaussian data with a correlation of 0.99, a typical window of a fortieth of the rows is as
# long as the data is wide. In up to ten spherical groups on a line, it is shorter.
_WINDOW_COUNT = 40
_MAD_TO_DEVIATION = 1.4826


def find_dummy_groups(flags: Mask) -> list[list[int]]:
    """Return groups of mutually exclusive `flags`, which is a matrix of columns by rows.

    Independent flags would have to overlap in `MIN_EXPECTED_COUNT` rows. A flag that is too rare
    for that test joins only the group of the preceding flag.
    """
    row_count, groups = flags.shape[1], []
    bitsets = {index: int.from_bytes(np.packbits(flag)) for index, flag in enumerate(flags)}
    for first in range(len(flags)):
        if not (union := bitsets.pop(first, 0)):
            continue
        group, total_overlap = [first], 0.0
        for index in range(first + 1, len(flags)):
            if index - group[-1] > _MAX_DUMMY_DISTANCE:
                break
            if not (bits := bitsets.get(index, 0)) or bits & union:
                continue
            overlap = bits.bit_count() * union.bit_count() / row_count
            if overlap >= MIN_EXPECTED_COUNT or index == group[-1] + 1:
                group.append(index)
                union, total_overlap = union | bits, total_overlap + overlap
        if total_overlap >= MIN_EXPECTED_COUNT:
            groups.append(group)
            for index in group[1:]:
                del bitsets[index]
    return groups


def find_missingness_patterns(is_missing: Mask) -> list[list[int]]:
    """Return groups of columns that are missing in nearly the same rows, and in enough of them."""
    row_count, counts = is_missing.shape[1], is_missing.sum(axis=1)
    min_count = max(MIN_EXPECTED_COUNT, _MIN_PATTERN_SHARE * row_count)
    indices = np.flatnonzero(np.minimum(counts, row_count - counts) >= min_count)
    indicators = is_missing[indices].astype(np.float32)
    groups = _group_correlated(indicators, lambda x, y: bool(x @ y > 0))
    return [indices[group].tolist() for group in groups]


def find_copies(columns: Floats) -> list[list[int]]:
    """Return groups of `columns` that are collinear, both overall and within groups of rows."""
    return _group_correlated(columns, _is_locally_collinear)


def is_binned_copy(codes: Floats, values: Floats) -> bool:
    """Return whether each of the `codes` covers its own interval of `values`."""
    is_present = ~np.isnan(codes + values)
    codes, values = codes[is_present], values[is_present]
    ordered = codes[np.lexsort((codes, values))]
    change_count = np.count_nonzero(np.diff(ordered))
    is_function = change_count == np.count_nonzero(np.diff(ordered) * np.diff(np.sort(values)))
    return bool(is_function and change_count == len(np.unique(codes)) - 1)


def _group_correlated(
    columns: Floats, is_confirmed: Callable[[Floats, Floats], bool]
) -> list[list[int]]:
    """Group each column with the first that it is collinear with (leader clustering).

    `is_confirmed` gets two centered columns of unit norm, with 0 for missing values.
    """
    groups = []
    for start in range(0, len(columns), _BLOCK_SIZE):
        block = columns[start : start + _BLOCK_SIZE].astype(np.float64)
        is_present = ~np.isnan(block)
        means = np.nansum(block, axis=1) / np.maximum(is_present.sum(axis=1), 1)
        block = np.where(is_present, block - means[:, None], 0)
        norms = np.linalg.norm(block, axis=1, keepdims=True)
        units = (block / np.where(norms > 0, norms, 1)).astype(np.float32)
        is_collinear = np.triu(np.abs(units @ units.T) >= _MIN_CORRELATION, 1)
        is_free = np.ones(len(units), bool)
        for leader in np.flatnonzero(is_collinear.any(axis=1)).tolist():
            candidates = np.flatnonzero(is_collinear[leader] & is_free & is_free[leader]).tolist()
            if members := [i for i in candidates if is_confirmed(units[leader], units[i])]:
                is_free[members] = False
                groups.append([start + index for index in (leader, *members)])
    return groups


def _is_locally_collinear(x: Floats, y: Floats) -> bool:
    """Return whether neighborhoods along the common axis of `x` and `y` are longer than wide.

    Columns that are correlated only because both separate the same groups fail this test.
    """
    is_present = (x != 0) & (y != 0)
    x, y = x[is_present], y[is_present] * np.sign(x @ y)
    order = np.argsort(x + y)
    along, across = (x + y)[order], (x - y)[order]
    if len(along) <= (lag := max(1, len(along) // _WINDOW_COUNT)):
        return False
    lengths = np.sort(along[lag:] - along[:-lag])
    # The interquartile mean ignores gaps between groups and, unlike the median, averages over ties.
    length = lengths[len(lengths) // 4 : len(lengths) - len(lengths) // 4].mean()
    width = _MAD_TO_DEVIATION * np.median(np.abs(across[lag:] - across[:-lag])) / np.sqrt(2)
    return bool(length >= width)
