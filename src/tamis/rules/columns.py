"""A column as rules see it: comparable values, their bins, and the conditions on them."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.features.columns.base import Mask
from tamis.io.buffers import to_arrow, to_float_array
from tamis.io.values import is_label
from tamis.rules.thresholds import find_round_date, find_round_number, format_date, format_number

BIN_COUNT = 64  # The histograms of 32 columns fit the L1 cache. Thresholds are refined afterwards.
MISSING_BIN = BIN_COUNT - 1
OTHER_LABELS_BIN = BIN_COUNT - 2  # Rare or long labels, which no condition names.
_MAX_LABEL_LENGTH = 80  # One line of a terminal. A rule cannot truncate a label and stay exact.
_MICROSECONDS_PER_TICK = {"s": 10**6, "ms": 10**3, "us": 1}


@dataclass(frozen=True, eq=False)
class RuleColumn:
    """One column of typed rows.

    Attributes
    ----------
    values : ndarray of float
        Numbers, Unix microseconds, or indices into `dictionary`. NaN is missing.
    edges : ndarray of float
        For a quantity, the least value of each bin but the first. For labels, each bin's value.
    bins : ndarray of uint8
        The bin of each row of the subsample.
    """

    name: str
    dtype: pa.DataType
    values: Floats
    edges: Floats
    bins: NDArray[np.uint8]
    dictionary: pa.Array | None = None

    @property
    def number_type(self) -> type:
        """The type in which NumPy and pandas compare this column with a literal."""
        return np.float32 if self.dtype == pa.float32() else float

    def find_threshold(self, low: float, high: float) -> float:
        """Return the threshold in (`low`, `high`] that has the fewest digits."""
        if pa.types.is_timestamp(self.dtype):
            return find_round_date(low, high)
        with np.errstate(over="ignore"):
            return find_round_number(low, high, self.number_type)

    def format_value(self, value: float) -> str:
        """Return one of `values` as a literal."""
        if self.dictionary is not None:
            return json.dumps(self.dictionary[int(value)].as_py(), ensure_ascii=False)
        if pa.types.is_timestamp(self.dtype):
            return format_date(value, self.dtype.tz is not None)
        return format_number(value)


class Condition(NamedTuple):
    """A test on one column. `operator` is <, >=, =, in, "is missing" or "is not missing"."""

    column: RuleColumn
    operator: str
    operands: tuple[float, ...] = ()

    def evaluate(self) -> Mask:
        """Return whether each row passes. A missing value fails every comparison."""
        values = self.column.values
        if not self.operands:
            return np.isnan(values) == (self.operator == "is missing")
        operands = [float(self.column.number_type(operand)) for operand in self.operands]
        if self.operator in ("<", ">="):
            return values < operands[0] if self.operator == "<" else values >= operands[0]
        return np.logical_or.reduce([values == operand for operand in operands])

    def __str__(self) -> str:
        name = self.column.name
        if not name.replace(".", "_").isidentifier():
            name = "`{}`".format(name.replace("`", "``"))
        literals = ", ".join(sorted(map(self.column.format_value, self.operands)))
        if self.operator == "in":
            literals = f"({literals})"
        return f"{name} {self.operator} {literals}".removesuffix(" ")


def create_rule_column(name: str, column: pa.ChunkedArray, subsample: Ints) -> RuleColumn:
    """Bin the rows `subsample` of a column of numbers, timestamps or labels."""
    if is_label(column.type):
        return _create_label_column(name, column, subsample)
    values = _read_quantities(column)
    selected = values[subsample]
    ordered = np.sort(selected[np.isfinite(selected)])
    distinct = ordered[1:][ordered[1:] > ordered[:-1]]
    edges = distinct
    if len(distinct) >= MISSING_BIN:
        # A quantile that is a tied value also needs an edge above it, to isolate the tie.
        quantiles = ordered[np.arange(1, MISSING_BIN) * len(ordered) // MISSING_BIN]
        tied = quantiles[1:][quantiles[1:] == quantiles[:-1]]
        above = np.searchsorted(distinct, tied, "right").clip(max=len(distinct) - 1)
        edges = np.union1d(quantiles, distinct[above])
    bins = np.searchsorted(edges, selected, "right").astype(np.uint8)
    bins[np.isnan(selected)] = MISSING_BIN
    return RuleColumn(name, column.type, values, edges, bins)


def _read_quantities(column: pa.ChunkedArray) -> Floats:
    if not pa.types.is_timestamp(column.type):
        return to_float_array(column)
    if column.type.unit == "ns":
        column = pc.floor_temporal(column, unit="microsecond").cast(pa.timestamp("us"))
    return to_float_array(column.cast(pa.int64())) * _MICROSECONDS_PER_TICK[column.type.unit]


def _create_label_column(name: str, column: pa.ChunkedArray, subsample: Ints) -> RuleColumn:
    encoded = pc.dictionary_encode(column.combine_chunks())
    values, dictionary = to_float_array(encoded.indices), encoded.dictionary
    codes = np.fmin(values[subsample], len(dictionary)).astype(np.int64)
    counts = np.bincount(codes, minlength=len(dictionary) + 1)[:-1]
    frequent = np.argsort(-counts, kind="stable")[:OTHER_LABELS_BIN]
    lengths = pc.utf8_length(dictionary.take(to_arrow(frequent)).cast(pa.string()))
    frequent = frequent[to_float_array(lengths) <= _MAX_LABEL_LENGTH]
    bin_by_code = np.full(len(dictionary) + 1, OTHER_LABELS_BIN, np.uint8)
    bin_by_code[frequent], bin_by_code[-1] = np.arange(len(frequent)), MISSING_BIN
    edges = frequent.astype(float)
    return RuleColumn(name, column.type, values, edges, bin_by_code[codes], dictionary)
