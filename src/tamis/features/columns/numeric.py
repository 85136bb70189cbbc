"""Numbers and dates, encoded as robust standard scores."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, Ints, jit, map_chunks
from tamis.compute.arrays import MAX_MAGNITUDE
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.features.columns.base import (
    ClusterMembers,
    ColumnEncoder,
    Contrasts,
    DetectorLayout,
    FitContext,
    Mask,
)
from tamis.features.columns.numeric_reader import CHUNK_VALUE_COUNT, NumericReader
from tamis.features.columns.quantities import (
    compute_rank_contrasts,
)
from tamis.features.columns.scaling import ColumnScales
from tamis.features.columns.statistics import ColumnStatistics, read_unique_strings
from tamis.io.buffers import to_arrow
from tamis.io.values import get_quantities, is_quantity
from tamis.serialization import State, StateReader, create_state

LOG_SCALED = DiagnosticType("log_scaled", "On a log scale, for a heavy tail: {names:list}.")
EXTREME_VALUES = DiagnosticType(
    "extreme_values", "Wild values were kept from setting the scale of {names:list}."
)
IMPUTED_VALUES = DiagnosticType(
    "imputed_values",
    "{count:noun=missing or infinite value} taken as {replacement}, in {names:list}.",
)

_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uid|key|zip|zipcode|postcode|rowid)|\w[\W_](?:no|nr|number))\.?$"
    r"|[a-z](?:Id|ID)$|#$"
    r"|(?i:^(?:(?:home|work|cell|mobile|contact)[\W_]?)?(?:(?:tele)?phone|tel|fax|msisdn)(?:number)?$)"
)
_MIN_COUNTER_ROWS = 10  # Fewer measurements are often distinct and consecutive by chance.
_MAX_COUNTER_RANGE = 1.5  # Relative to the value count: a third of the rows may have been deleted.
_MAGNITUDE_BITS, _INFINITY_BITS = 0x7FFF_FFFF_FFFF_FFFF, 0x7FF0_0000_0000_0000  # IEEE 754 binary64


@dataclass(frozen=True, eq=False)
class NumericEncoder(ColumnEncoder):
    """All numeric and date columns of a table.

    Attributes
    ----------
    is_date, is_clipped : ndarray of bool
        Whether each column holds dates, and whether it has values beyond its clipping limit.
    missing_counts : ndarray of int
        The number of missing or infinite values in each column.
    is_scaled : bool
        False if the columns keep their units. They are then encoded as float64, not float32.
    """

    state_type = "numeric_encoder"
    kinds = ("number", "date")
    roles: ClassVar = {"number": "numbers", "date": "dates"}
    fallback_roles: ClassVar = {"identifier": "number"}
    has_range = allows_constant_table = True

    names: list[str]
    is_date: Mask
    is_clipped: Mask
    missing_counts: Ints
    is_scaled: bool
    scales: ColumnScales

    @classmethod
    def accepts_type(cls, dtype: pa.DataType) -> bool:
        return is_quantity(dtype)

    @classmethod
    def summarize_columns(cls, typed: pa.Table, names: list[str]) -> list[ColumnStatistics]:
        reader = NumericReader(typed, names)
        counts, bounds = np.empty(len(names), np.int64), np.empty((len(names), 2), np.int64)
        step = _get_chunk_column_count(reader)
        for start in range(0, len(names), step):
            columns = slice(start, start + step)
            _compute_ranges(
                reader.read(columns=columns).view(np.int64), counts[columns], bounds[columns]
            )
        ranges = (bounds.view(np.float64) + 0.0).tolist()  # The addition turns -0.0 into 0.0.
        return [
            ColumnStatistics("date" if is_date else "number", count, *ends)
            if count
            else ColumnStatistics()
            for is_date, count, ends in zip(
                reader.is_timestamp.tolist(), counts.tolist(), ranges, strict=True
            )
        ]

    @classmethod
    def infer_role(cls, name: str, context: FitContext) -> str:
        kind = context.columns[name].kind
        if name in context.requested_columns:
            return kind
        if kind == "date":
            return "ignored" if context.config.exclude_dates else kind
        return "identifier" if _is_identifier(name, context) else kind

    @classmethod
    def fit(cls, names: list[str], context: FitContext) -> list[Self]:
        columns, method = [context.columns[name] for name in names], context.config.scale
        minimums, maximums = np.array([(column.minimum, column.maximum) for column in columns]).T
        reader = NumericReader(context.sample, names)

        def fit_chunk(chunk: slice) -> ColumnScales:
            return ColumnScales.fit(
                reader.read(columns=chunk), minimums[chunk], maximums[chunk], method
            )

        chunks = map_chunks(fit_chunk, len(names), _get_chunk_column_count(reader))
        scales = ColumnScales(*map(np.concatenate, zip(*chunks, strict=True)))
        is_constant = np.isinf(scales.spread)
        context.roles.update(dict.fromkeys(compress(names, is_constant), "constant"))
        with np.errstate(over="ignore"):
            max_offsets = np.maximum(maximums - scales.median, scales.median - minimums)
        is_clipped = (max_offsets > scales.limit) & ~is_constant & (scales.knee == 0)
        is_date = np.array([column.kind == "date" for column in columns])
        missing_counts = context.row_count - np.array([column.value_count for column in columns])
        return [cls(names, is_date, is_clipped, missing_counts, method != "none", scales)]

    @classmethod
    def compute_contrasts(cls, names: list[str], members: ClusterMembers) -> Iterator[Contrasts]:
        reader = NumericReader(members.typed, names)
        is_date = reader.is_timestamp.tolist()
        yield compute_rank_contrasts(
            names, is_date, lambda chunk: reader.read(columns=chunk), members
        )

    def get_feature_names(self) -> list[str]:
        return self.names

    def encode(self, typed: pa.Table) -> tuple[Floats, Mask]:
        reader = NumericReader(typed, self.names)
        scores = np.empty(
            (len(typed), len(self.names)), np.float32 if self.is_scaled else np.float64
        )
        is_usable = np.zeros(len(typed), bool)

        def encode_chunk(rows: slice) -> None:
            self.scales.transform(reader.read(rows), scores[rows], is_usable[rows])

        map_chunks(encode_chunk, len(typed), reader.chunk_row_count)
        return scores, is_usable

    def add_overflow(self, typed: pa.Table, encoded: Floats) -> None:
        reader = NumericReader(typed, self.names)

        def add_chunk(rows: slice) -> None:
            columns = reader.read(rows)
            with np.errstate(over="ignore"):
                is_beyond = np.abs(columns.T - self.scales.median) > self.scales.limit
            if len(offsets := np.flatnonzero(is_beyond.any(axis=1))):
                overflow = self.scales.compute_overflow(columns[:, offsets], self.is_clipped)
                encoded[rows][offsets] += overflow.T

        map_chunks(add_chunk, len(typed), reader.chunk_row_count)

    def decode_centers(self, centers: Floats, members: ClusterMembers) -> dict[str, pa.Array]:
        columns = np.ascontiguousarray(self.scales.invert(centers))
        return {
            name: to_arrow(values.round().astype(np.int64)).cast(pa.timestamp("s"))
            if is_date
            else to_arrow(values)
            for name, is_date, values in zip(self.names, self.is_date, columns, strict=True)
        }

    def read_detector_input(self, typed: pa.Table) -> DetectorInput:
        columns = NumericReader(typed, self.names).read()
        values = columns.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=columns).T
        return DetectorInput.create(len(typed), values)

    def get_detector_layout(self) -> DetectorLayout:
        return DetectorLayout(self.names, self.is_date.tolist())

    def describe_columns(self) -> Iterator[tuple[str, str]]:
        for name in compress(self.names, self.scales.knee):
            yield name, "heavy tail, on a log scale"
        for name in compress(self.names, self.is_clipped):
            yield name, "wild values pulled in"
        for name, count in zip(self.names, self.missing_counts.tolist(), strict=True):
            if count:
                yield name, f"{count:,} missing"

    def get_diagnostics(self, scaled: bool) -> list[Diagnostic]:
        diagnostics = []
        for diagnostic_type, mask in (
            (LOG_SCALED, self.scales.knee),
            (EXTREME_VALUES, self.is_clipped),
        ):
            if scaled and mask.any():
                diagnostics.append(diagnostic_type(names=list(compress(self.names, mask))))
        if (imputed_counts := self.missing_counts * np.isfinite(self.scales.spread)).any():
            diagnostics.append(
                IMPUTED_VALUES(
                    count=sum(imputed_counts.tolist()),
                    names=list(compress(self.names, imputed_counts)),
                    replacement="the column's middle" if scaled else "what suits the row",
                )
            )
        return diagnostics

    def to_state(self) -> State:
        return create_state(
            self.state_type,
            1,
            names=list(self.names),
            is_date=self.is_date,
            is_clipped=self.is_clipped,
            missing_counts=self.missing_counts,
            is_scaled=self.is_scaled,
            scales=self.scales.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        reader.check_type(cls.state_type)
        names = read_unique_strings(reader, "names")
        reader.require(names, "names", "is empty")
        return cls(
            names,
            reader.get_array("is_date", "b", [len(names)]),
            reader.get_array("is_clipped", "b", [len(names)]),
            reader.get_array("missing_counts", "i", [len(names)], minimum=0),
            reader.get_bool("is_scaled"),
            ColumnScales.from_state(reader.get_child("scales"), len(names)),
        )


def _get_chunk_column_count(reader: NumericReader) -> int:
    return max(1, CHUNK_VALUE_COUNT // max(1, reader.row_count))


def _is_identifier(name: str, context: FitContext) -> bool:
    """Return whether the column holds integers that are named like a key or that count the rows."""
    column, has_identifier_name = context.columns[name], bool(_IDENTIFIER_NAME.search(name))
    count, integer_count = column.value_count, column.maximum - column.minimum + 1
    is_dense = _MIN_COUNTER_ROWS <= count <= integer_count <= _MAX_COUNTER_RANGE * count
    if not (has_identifier_name or is_dense):
        return False
    values = get_quantities(context.sample, [name])[0]
    values = values[~np.isnan(values)]
    return not (values % 1).any() and (has_identifier_name or len(np.unique(values)) == len(values))


@jit(_nrt=False)
def _compute_ranges(columns: Ints, counts: Ints, bounds: Ints) -> None:
    """Count the finite values of each column, and find their minimum and maximum.

    Floats are given and returned as their bits. Inverting the magnitude of negative ones orders
    them as integers, whose minimum LLVM vectorizes. That of floats with NaN it does not.
    """
    for j in range(len(columns)):
        count, low, high = 0, _MAGNITUDE_BITS, -_MAGNITUDE_BITS
        for i in range(columns.shape[1]):
            bits = columns[j, i]
            is_finite = (bits & _MAGNITUDE_BITS) < _INFINITY_BITS
            key = bits ^ ((bits >> 63) & _MAGNITUDE_BITS)
            count += is_finite
            low = min(low, key if is_finite else _MAGNITUDE_BITS)
            high = max(high, key if is_finite else -_MAGNITUDE_BITS)
        counts[j] = count
        bounds[j, 0] = low ^ ((low >> 63) & _MAGNITUDE_BITS)
        bounds[j, 1] = high ^ ((high >> 63) & _MAGNITUDE_BITS)
