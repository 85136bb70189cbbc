"""A uniform sample whose size is bounded in values as well as in rows."""

from typing import Any, Self

from tamis.serialization import StateReader
from tamis.sketches.reservoir import Reservoir
from tamis.sketches.rows import Rows

MAX_SAMPLE_ROWS = 1 << 16
_MIN_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 1 << 21


def get_sample_size(column_count: int, max_count: int = MAX_SAMPLE_ROWS) -> int:
    """Return how many rows of this width a sample holds."""
    return max(_MIN_SAMPLE_ROWS, min(max_count, _SAMPLE_VALUES // max(1, column_count)))


class BoundedReservoir(Reservoir):
    """A uniform sample of at most `max_count` rows, fewer if they are wide."""

    def __init__(self, max_count: int = MAX_SAMPLE_ROWS, seed: int = 0) -> None:
        super().__init__(max_count, seed)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load the state of a plain reservoir, which is what `to_state` returns."""
        sample, sketch = Reservoir.from_state(reader), cls()
        sketch._load_base_fields(reader)
        is_valid = _MIN_SAMPLE_ROWS <= sample.k <= MAX_SAMPLE_ROWS
        reader.require(is_valid, "k", f"is outside [{_MIN_SAMPLE_ROWS}, {MAX_SAMPLE_ROWS}]")
        sketch.k, sketch.rows, sketch.keys = sample.k, sample.rows, sample.keys
        return sketch

    def _absorb(self, block: Rows) -> None:
        self.k = get_sample_size(self.n_columns, self.k)
        super()._absorb(block)

    def _merge(self, other: Any, offset: int) -> None:
        self.k = min(self.k, other.k)
        super()._merge(other, offset)

    def _get_merge_settings(self) -> dict[str, Any]:
        return {}
