"""The index that a state gives to each row of a source."""

from collections.abc import Sequence

import numpy as np

from tamis.compute import Ints
from tamis.engine.offsets import IndexRange


class RowNumbering:
    """Maps the source's positions, in order, onto `ranges`. The last range has no end."""

    def __init__(self, ranges: Sequence[IndexRange] = ()) -> None:
        starts, stops = np.array(ranges or [(0, 0)], np.int64).T
        self._positions = np.cumsum(stops - starts) - (stops - starts)
        self._shifts = starts - self._positions

    def get_indices(self, positions: Ints) -> Ints:
        """Return the state's index for each of `positions`."""
        return positions + self._shifts[np.searchsorted(self._positions, positions, "right") - 1]
