"""What is wrong with a row, in words."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import pyarrow as pa

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats

_MAX_NAMED_FINDINGS = 3  # What fits in one cell of a terminal table.


class TableRows(NamedTuple):
    """The same rows as `typed` values, and as the detector's components take them."""

    typed: pa.Table
    detector_input: DetectorInput


class Finding(NamedTuple):
    """One fault of one row.

    Attributes
    ----------
    row : int
        The row's index among those that were explained.
    score : float
        On the scale of the check or component that found it.
    columns : tuple of str
        The columns whose repair removes the fault.
    text : str
        The explanation, such as `speed 1048 (usually 0 to 26)`.
    tag : str
        Equal for faults of one kind, such as `speed high`.
    degree : float
        The size of the fault, in deviations where that applies. It is positive.
    context : tuple of str
        Other columns that it relies on. It is dropped if one of them has a fault of its own.
    """

    row: int
    score: float
    columns: tuple[str, ...]
    text: str
    tag: str
    degree: float
    context: tuple[str, ...] = ()


class Explainer(ABC):
    """Gives the findings of one component of the detector."""

    @abstractmethod
    def explain(self, rows: TableRows) -> Iterable[Finding]:
        """Yield findings for `rows`, of which there are few. A row's best has the row's score."""


class TableCheck(Explainer):
    """A component that needs the text of the cells. It is immutable and picklable."""

    #: Its share of the false-alarm rate, where the detector's components together have 1.
    weight: ClassVar[float]

    @abstractmethod
    def score(self, rows: TableRows) -> Floats:
        """Return each row's score, as `Component.score` defines it."""


class Reason(NamedTuple):
    """Why a row is an outlier.

    Attributes
    ----------
    text : str
        The explanation.
    signature : tuple of str
        The tags of its findings. It is equal for rows with the same faults.
    extremes : dict of str to float
        The degree of each finding that concerns one column, by its tag.
    degree, magnitude : float
        The degree of the main finding, and the sum over all.
    is_relative : bool
        Whether the main finding depends on other columns. The signature is then its tag alone.
    """

    text: str
    signature: tuple[str, ...]
    extremes: dict[str, float]
    degree: float
    magnitude: float
    is_relative: bool = False

    @classmethod
    def combine(cls, findings: Sequence[Finding]) -> "Reason":
        """Return the reason that consists of `findings`, the main one first."""
        if not findings:
            return cls("no fault", (), {}, 1.0, 0.0)
        named, hidden_count = findings[:_MAX_NAMED_FINDINGS], len(findings) - _MAX_NAMED_FINDINGS
        texts = [finding.text for finding in named]
        # How far a value lies from its group depends on the group, and so defines no kind.
        is_relative = bool(named[0].context)
        return cls(
            "; ".join(texts + [f"and {hidden_count:,} more"] * (hidden_count > 0)),
            tuple(sorted(finding.tag for finding in named[: 1 if is_relative else None])),
            {finding.tag: finding.degree for finding in named if len(finding.columns) == 1},
            named[0].degree,
            sum(finding.degree for finding in named),
            is_relative,
        )

    def is_similar(self, other: "Reason") -> bool:
        """Return whether the signatures are equal and absolute degrees within a factor of 2."""
        low, high = sorted((self.degree, other.degree))
        return self.signature == other.signature and (self.is_relative or high <= 2 * low)
