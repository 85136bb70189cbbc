"""`ColumnEncoder`, the interface of a column type, and the records that its methods exchange."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic
from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.config import FeatureConfig
from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader

Mask = NDArray[np.bool_]

#: The roles of columns that are not compared, with the reason that a diagnostic gives.
EXCLUDED_ROLES = {
    "constant": "constant",
    "identifier": "identifiers",
    "free text": "free text",
    "empty": "empty",
    "other": "of another type",
    "ignored": "left out",
    "embedding": "derived from text",  # No diagnostic lists it.
}


class FitContext(NamedTuple):
    """What roles are inferred and encoders are fitted from. `sample` holds typed rows."""

    config: FeatureConfig
    row_count: int
    columns: Mapping[str, ColumnStatistics]
    sample: pa.Table
    requested_columns: Collection[str]
    roles: dict[str, str]


class DetectorLayout(NamedTuple):
    """The columns of a `DetectorInput`, in its order, as explanations name them.

    `labels` has the labels of each label column, by code.
    """

    numeric_names: Sequence[str] = ()
    is_date: Sequence[bool] = ()
    label_names: Sequence[str] = ()
    labels: Sequence[Sequence[str]] = ()
    vector_names: Sequence[str] = ()


class ClusterMembers(NamedTuple):
    """Typed rows with positive `weights` and `labels` in `range(cluster_count)`."""

    typed: pa.Table
    weights: Floats
    labels: Ints
    cluster_count: int

    @classmethod
    def create(cls, typed: pa.Table, weights: Floats, labels: Ints, cluster_count: int) -> Self:
        """Return the rows that have weight and belong to a cluster."""
        offsets = np.flatnonzero((labels >= 0) & (labels < cluster_count) & (weights > 0))
        if len(offsets) < len(typed):
            typed = RecordBatch.from_table(typed).take(offsets).typed
        return cls(
            typed, weights[offsets].astype(float), labels[offsets].astype(np.int64), cluster_count
        )

    def sum_weights(self) -> Floats:
        """Return the total weight of each cluster."""
        return np.bincount(self.labels, self.weights, self.cluster_count).astype(float)


class Contrasts(NamedTuple):
    """How strongly some columns distinguish each cluster from the other clusters.

    `strengths[column, cluster]` lies between 0 and 1. `describe(column, cluster)` returns the text
    that follows the column's name, or "" if there is nothing to state.
    """

    names: list[str]
    strengths: Floats
    describe: Callable[[int, int], str]


class ColumnEncoder(ABC):
    """All that is particular to one column type. An instance is immutable.

    The class methods compute statistics, infer roles and fit. An instance encodes the columns in
    `names`, so that two random rows have a squared distance of about 2 in a scalar column. The
    outlier detector does its own scaling and calls `read_detector_input` instead.
    """

    #: The `type` field of the state.
    state_type: ClassVar[str]
    #: The values of `ColumnStatistics.kind` that this class handles.
    kinds: ClassVar[tuple[str, ...]]
    #: The roles that it encodes, each with its plural.
    roles: ClassVar[dict[str, str]]
    #: Replacements for excluded roles, applied if no column of the table would be compared.
    fallback_roles: ClassVar[dict[str, str]] = {}
    #: Whether its statistics have a minimum and a maximum.
    has_range: ClassVar[bool] = False
    #: Whether a table that has only constant columns of this type is valid input.
    allows_constant_table: ClassVar[bool] = False

    names: list[str]

    @classmethod
    @abstractmethod
    def accepts_type(cls, dtype: pa.DataType) -> bool:
        """Return whether this class computes the statistics and contrasts of columns of `dtype`."""

    @classmethod
    @abstractmethod
    def summarize_columns(cls, typed: pa.Table, names: list[str]) -> list[ColumnStatistics]:
        """Return the statistics of the named columns, whose types this class accepts."""

    @classmethod
    @abstractmethod
    def infer_role(cls, name: str, context: FitContext) -> str | None:
        """Return the role of a column of one of `kinds`, or None to defer to the next class."""

    @classmethod
    @abstractmethod
    def fit(cls, names: list[str], context: FitContext) -> Sequence[Self]:
        """Fit encoders for the named columns. Mark constant ones in `context.roles`."""

    @classmethod
    @abstractmethod
    def compute_contrasts(cls, names: list[str], members: ClusterMembers) -> Iterator[Contrasts]:
        """Compare the clusters in the named columns, whose types this class accepts."""

    @abstractmethod
    def get_feature_names(self) -> list[str]:
        """Return the name of each encoded feature."""

    def align_columns(self, typed: pa.Table, fitted_names: list[str]) -> pa.Table:
        """Convert rows from another source to the layout of the table with `fitted_names`."""
        return typed

    @abstractmethod
    def encode(self, typed: pa.Table) -> tuple[Floats, Mask]:
        """Return the finite encoded rows, and whether each row has a value to compare.

        A column of an unexpected type counts as missing.
        """

    def add_overflow(self, typed: pa.Table, encoded: Floats) -> None:
        """Change the `encoded` rows so that values which `encode` clips keep their order."""
        return

    @abstractmethod
    def decode_centers(self, centers: Floats, members: ClusterMembers) -> dict[str, pa.Array]:
        """Return each column's value for each encoded cluster center."""

    @abstractmethod
    def read_detector_input(self, typed: pa.Table) -> DetectorInput:
        """Return the rows for the outlier detector, unscaled."""

    @abstractmethod
    def get_detector_layout(self) -> DetectorLayout:
        """Return the names of the columns that `read_detector_input` gives."""

    @abstractmethod
    def describe_columns(self) -> Iterator[tuple[str, str]]:
        """Yield pairs of a column name and a detail of its treatment."""

    @property
    def replaces_role_summary(self) -> bool:
        """Whether `get_diagnostics` describes the whole table, so that no roles are listed."""
        return False

    @abstractmethod
    def get_diagnostics(self, scaled: bool) -> list[Diagnostic]:
        """Report the treatment by `encode` if `scaled`, or else by the outlier detector."""

    @abstractmethod
    def to_state(self) -> State:
        """Return the state."""

    @classmethod
    @abstractmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
