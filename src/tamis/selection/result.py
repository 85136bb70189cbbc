"""What the default summaries give."""

from dataclasses import dataclass

import numpy as np

from tamis.compute import Floats, Ints
from tamis.kernels import Kernel, load_kernel
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows

#: Random summaries behind a `random_score`.
RANDOM_DRAWS = 3


@dataclass(frozen=True, eq=False)
class Summary:
    """Real rows, those that stand for the most first, and how they score against random ones."""

    values: Floats
    positions: Ints
    weights: Floats
    score: float
    random_score: float
    kernel: Kernel | None = None  # of a diverse summary, with the bandwidth that it used

    def to_state(self) -> State:
        """Return all fields."""
        return create_state(
            "summary",
            1,
            rows=Rows(self.values, self.positions, self.weights).to_state(),
            score=float(self.score),
            random_score=float(self.random_score),
            kernel=None if self.kernel is None else self.kernel.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> "Summary":
        """Load and validate a summary."""
        reader.check_type("summary")
        rows = Rows.from_state(reader.get_child("rows"))
        scores = reader.get_float("score"), reader.get_float("random_score")
        kernel = None if reader.is_null("kernel") else load_kernel(reader.get_child("kernel"))
        return cls(rows.values, rows.positions, rows.weights, *scores, kernel)

    @classmethod
    def of(
        cls, picks: Rows, score: float, random_score: float, kernel: Kernel | None = None
    ) -> "Summary":
        """The summary of `picks`, put in order."""
        total = picks.weights.sum() or 1.0
        picks = picks.take(np.lexsort((picks.positions, -np.round(picks.weights / total, 12))))
        return cls(picks.values, picks.positions, picks.weights, score, random_score, kernel)
