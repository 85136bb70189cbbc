"""Vector columns and arrays. A vector keeps its geometry, and is scaled only as a whole."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, jit, map_chunks
from tamis.compute.arrays import MAX_MAGNITUDE
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.features.columns.base import (
    EXCLUDED_ROLES,
    ClusterMembers,
    ColumnEncoder,
    Contrasts,
    DetectorLayout,
    FitContext,
    Mask,
)
from tamis.features.columns.numeric_reader import CHUNK_VALUE_COUNT
from tamis.features.columns.quantities import (
    compute_rank_contrasts,
)
from tamis.features.columns.statistics import MAX_VECTOR_WIDTH, ColumnStatistics
from tamis.formatting import format_count
from tamis.io.arrays import ARRAY_COLUMN, create_array_table, gather_columns, is_array_schema
from tamis.io.buffers import to_arrow
from tamis.io.schema import get_vector_width
from tamis.io.sparse import is_sparse_vector, to_csr_matrix
from tamis.io.values import get_vectors, is_vector
from tamis.serialization import State, StateReader, create_state

COMPARED_ARRAY = DiagnosticType("compared_array", "Compared the rows as they are, not scaled.")
COMPARED_ARRAY_COLUMNS = DiagnosticType("compared_array_columns", "Compared all columns.")

_WINSORIZING_QUANTILE = 0.99  # The farthest 1% of the vectors cannot inflate the variance.


@dataclass(frozen=True, eq=False)
class VectorEncoder(ColumnEncoder):
    """One column of dense or sparse vectors.

    Attributes
    ----------
    width : int
        The dimension of the source's vectors.
    factor : float
        The scale that gives the column the variance of all scalar columns together.
    is_whole_table : bool
        Whether the source is an array, whose components are presented as columns.
    """

    roles: ClassVar = {"vector": "vectors"}

    names: list[str]
    width: int
    factor: float
    is_whole_table: bool

    @property
    @abstractmethod
    def encoded_width(self) -> int:
        """The number of encoded features."""

    @abstractmethod
    def read_matrix(self, typed: pa.Table) -> Floats:
        """Return a new matrix of the unscaled features. A missing vector is a row of NaN."""

    @classmethod
    def summarize_columns(cls, typed: pa.Table, names: list[str]) -> list[ColumnStatistics]:
        return [
            ColumnStatistics(cls.kinds[0], count, width=get_vector_width(column.type) or 0)
            if (count := len(column) - column.null_count)
            else ColumnStatistics()
            for column in typed.select(names).columns
        ]

    @classmethod
    def infer_role(cls, name: str, context: FitContext) -> str | None:
        return "vector" if context.columns[name].width else "empty"

    @classmethod
    def fit(cls, names: list[str], context: FitContext) -> list[Self]:
        roles = list(context.roles.values())
        compared_count = sum(role not in EXCLUDED_ROLES for role in roles)
        is_whole_table = is_array_schema(context.sample.schema)
        encoders = [cls([name], context.columns[name].width, 1.0, is_whole_table) for name in names]
        if compared_count == 1 or context.config.scale == "none":
            return encoders
        variance = max(1, compared_count - roles.count("vector") - roles.count("text"))
        return [encoder._scale_to_variance(variance, context.sample) for encoder in encoders]

    def get_feature_names(self) -> list[str]:
        return [f"{self.names[0]}_{index}" for index in range(self.encoded_width)]

    def align_columns(self, typed: pa.Table, fitted_names: list[str]) -> pa.Table:
        if fitted_names == [ARRAY_COLUMN] and ARRAY_COLUMN not in typed.column_names:
            typed = gather_columns(typed)
        if self.names[0] in typed.column_names:
            self.get_column(typed)
        return typed

    def get_column(self, typed: pa.Table) -> pa.ChunkedArray:
        """Return the column. Raise `InputError` if it holds vectors of another width."""
        column = typed[self.names[0]]
        if (width := get_vector_width(column.type)) and width != self.width:
            raise InputError(f"rows of {width} numbers, where {self.width} are needed")
        return column

    def encode(self, typed: pa.Table) -> tuple[Floats, Mask]:
        values, is_usable = self.read_matrix(typed), np.empty(len(typed), bool)

        def encode_chunk(rows: slice) -> None:
            if self.factor != 1:
                with np.errstate(over="ignore", invalid="ignore"):
                    values[rows] *= self.factor
            _zero_invalid_rows(values[rows], is_usable[rows])

        map_chunks(encode_chunk, len(typed), 1 + 4 * CHUNK_VALUE_COUNT // self.encoded_width)
        return values, is_usable

    def read_finite_matrix(self, typed: pa.Table) -> Floats:
        """Return `read_matrix`, with NaN for infinite and huge values."""
        values = self.read_matrix(typed)
        if (
            values.size
            and not -MAX_MAGNITUDE <= float(values.min()) <= float(values.max()) <= MAX_MAGNITUDE
        ):
            values[~(np.abs(values, dtype=float) <= MAX_MAGNITUDE)] = np.nan
        return values

    def read_detector_input(self, typed: pa.Table) -> DetectorInput:
        matrix = self.read_finite_matrix(typed)
        if self._names_components:
            return DetectorInput.create(len(typed), matrix)
        return DetectorInput.create(len(typed), vectors=(matrix,))

    def get_detector_layout(self) -> DetectorLayout:
        if self._names_components:
            return DetectorLayout(
                [*map(get_component_name, range(self.width))], [False] * self.width
            )
        return DetectorLayout(vector_names=self.names)

    def describe_columns(self) -> Iterator[tuple[str, str]]:
        yield self.names[0], format_count(self.width, "number")

    @property
    def replaces_role_summary(self) -> bool:
        return self.is_whole_table

    def get_diagnostics(self, scaled: bool) -> list[Diagnostic]:
        if not self.is_whole_table:
            return []
        return [COMPARED_ARRAY() if scaled else COMPARED_ARRAY_COLUMNS()]

    def to_state(self) -> State:
        return create_state(
            self.state_type,
            1,
            name=self.names[0],
            width=self.width,
            factor=self.factor,
            is_whole_table=self.is_whole_table,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        reader.check_type(cls.state_type)
        factor = reader.get_float("factor")
        reader.require(0 < factor < np.inf, "factor", "must be positive and finite")
        width = reader.get_int("width", 1, MAX_VECTOR_WIDTH)
        return cls([reader.get_string("name")], width, factor, reader.get_bool("is_whole_table"))

    @property
    def _names_components(self) -> bool:
        """Whether explanations name single components, which a projection does not preserve."""
        return self.is_whole_table and self.encoded_width == self.width

    def _scale_to_variance(self, target_variance: int, sample: pa.Table) -> Self:
        values = self.read_finite_matrix(sample)
        values = values[np.isfinite(values).all(axis=1)]
        if not len(values):
            return self
        squares = np.square(values - np.median(values, axis=0), dtype=float).sum(axis=1)
        variance = float(np.minimum(squares, np.quantile(squares, _WINSORIZING_QUANTILE)).mean())
        factor = float(np.sqrt(target_variance / variance)) if variance else 1.0
        return replace(self, factor=factor) if 0 < factor < np.inf else self


class DenseVectorEncoder(VectorEncoder):
    """One column of fixed-size lists of numbers. Each component is a feature."""

    state_type = "dense_vector_encoder"
    kinds: ClassVar[tuple[str, ...]] = ("vector",)

    @classmethod
    def accepts_type(cls, dtype: pa.DataType) -> bool:
        return is_vector(dtype)

    @classmethod
    def compute_contrasts(cls, names: list[str], members: ClusterMembers) -> Iterator[Contrasts]:
        if is_array_schema(members.typed.schema):
            column = members.typed.column(0)
            components = get_vectors(column, column.type.list_size).T
            components[np.isinf(components)] = np.nan
            names = [get_component_name(index) for index in range(len(components))]
            yield compute_rank_contrasts(
                names, [False] * len(names), lambda chunk: components[chunk].astype(float), members
            )

    @property
    def encoded_width(self) -> int:
        return self.width

    def read_matrix(self, typed: pa.Table) -> Floats:
        column = self.get_column(typed)
        if is_sparse_vector(column.type):
            return to_csr_matrix(column).toarray()
        return get_vectors(column, self.width)

    def decode_centers(self, centers: Floats, members: ClusterMembers) -> dict[str, pa.Array]:
        values = to_arrow((centers / self.factor).ravel())
        if self.is_whole_table:
            return {self.names[0]: create_array_table(values, self.width).column(0)}
        return {self.names[0]: pa.FixedSizeListArray.from_arrays(values, self.width)}


def get_component_name(index: int) -> str:
    """Return the name that `expand_arrays` gives to a component of an array."""
    return f"column_{index}"


@jit(_nrt=False)
def _zero_invalid_rows(values: Floats, is_valid: Mask) -> None:
    for row in range(len(values)):
        valid_count = 0
        for j in range(values.shape[1]):
            valid_count += abs(values[row, j]) <= MAX_MAGNITUDE
        is_valid[row] = valid_count == values.shape[1]
        if not is_valid[row]:
            values[row] = 0
