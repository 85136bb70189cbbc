"""What the components of the default detector share: their input, and the meaning of a score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tamis.compute import Floats, Ints

#: The score of a value that a rule identifies as an error, and whose probability is not estimated.
#: It exceeds the default threshold of any table under ten billion rows.
CERTAIN_SCORE = 10.0


class DetectorInput(NamedTuple):
    """Rows by type of column.

    Attributes
    ----------
    values : ndarray of shape (row_count, numeric_count)
        Numbers and timestamps, with NaN where missing.
    codes : ndarray of shape (row_count, label_count)
        Each label's index among its column's labels; then one code for missing, one for unknown.
    vectors : tuple of ndarray
        A matrix for each column of vectors, with NaN in the rows that lack one.
    """

    values: Floats
    codes: Ints
    vectors: tuple[Floats, ...] = ()

    @classmethod
    def create(
        cls,
        row_count: int,
        values: Floats | None = None,
        codes: Ints | None = None,
        vectors: tuple[Floats, ...] = (),
    ) -> "DetectorInput":
        """Return rows that lack the types that are not given."""
        values = np.empty((row_count, 0)) if values is None else values
        return cls(values, np.empty((row_count, 0), np.int32) if codes is None else codes, vectors)

    @classmethod
    def join_columns(cls, parts: Sequence["DetectorInput"]) -> "DetectorInput":
        """Return the columns of all `parts` side by side."""

        def stack_matrices(matrices: list[np.ndarray]) -> np.ndarray:
            filled = [matrix for matrix in matrices if matrix.shape[1]] or matrices[:1]
            return filled[0] if len(filled) == 1 else np.hstack(filled)

        return cls(
            stack_matrices([part.values for part in parts]),
            stack_matrices([part.codes for part in parts]),
            tuple(matrix for part in parts for matrix in part.vectors),
        )

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.values)

    def take(self, rows: slice | Ints) -> "DetectorInput":
        """Return some of the rows."""
        vectors = tuple(matrix[rows] for matrix in self.vectors)
        return DetectorInput(self.values[rows], self.codes[rows], vectors)


class RowScores(NamedTuple):
    """`scores` take sentinels as missing. `sentinel_rows` is keyed by column index and value."""

    scores: Floats
    sentinel_rows: dict[tuple[int, float], Ints]

    def count_sentinels(self) -> Ints:
        """Return the number of sentinels in each row."""
        offsets = np.concatenate([np.empty(0, np.intp), *self.sentinel_rows.values()])
        return np.bincount(offsets, minlength=len(self.scores))

    def get_total_scores(self) -> Floats:
        """Return the scores, in which a sentinel counts as a certain fault."""
        if not self.sentinel_rows:
            return self.scores
        return np.where(self.count_sentinels(), self.scores.clip(CERTAIN_SCORE), self.scores)


class Component(ABC):
    """One kind of outlier. A component is fitted once, and is then immutable and picklable."""

    #: Its share of the false-alarm rate, relative to the other components that apply.
    weight: ClassVar[float]

    @abstractmethod
    def score(self, rows: DetectorInput) -> Floats:
        """Return -log10 of the probability that a normal row is as extreme as each of `rows`.

        It allows for all the tests that the component makes, and does not depend on other rows.
        """
