"""Operations on arrays of row indices."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Ints
from tamis.duplicates import Matches


def find_positions(ordered: Ints, values: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """Return the position in `ordered` of each of `values` that it has, and the mask of those."""
    positions = np.searchsorted(ordered, values)
    is_found = positions < len(ordered)
    is_found[is_found] = ordered[positions[is_found]] == values[is_found]
    return positions[is_found], is_found


def find_range(ordered: Ints, start: int, length: int) -> slice:
    """Return the slice of `ordered` whose values are in `range(start, start + length)`."""
    return slice(*np.searchsorted(ordered, [start, start + length]).tolist())


def find_unlisted_offsets(ordered: Ints, start: int, length: int) -> Ints:
    """Return each offset in `range(length)` for which `start + offset` is not in `ordered`."""
    return np.delete(np.arange(length), ordered[find_range(ordered, start, length)] - start)


def group_positions(keys: NDArray) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct integer of `keys` with its positions, in ascending order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def select_matches(matches: Matches, selection: NDArray | slice) -> Matches:
    """Return the pairs that `selection` indexes."""
    indices, match_indices, similarities = matches
    return Matches(indices[selection], match_indices[selection], similarities[selection])


def concatenate_matches(parts: Sequence[Matches]) -> Matches:
    """Return the pairs of all `parts`, ordered by `indices`."""
    empty = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    matches = Matches(*map(np.concatenate, zip(empty, *parts, strict=True)))
    return select_matches(matches, np.argsort(matches.indices, kind="stable"))
