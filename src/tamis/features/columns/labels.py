"""Strings and Booleans. Each label is a unit vector, and a missing or unknown one is zero."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, Self
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, Ints, jit, map_chunks
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.features.columns.base import (
    ClusterMembers,
    ColumnEncoder,
    Contrasts,
    DetectorLayout,
    FitContext,
    Mask,
)
from tamis.features.columns.statistics import (
    MAX_LABEL_COUNT,
    ColumnStatistics,
    get_label_budget,
    prune_label_counts,
    read_unique_strings,
)
from tamis.features.hashing import HASHED_WIDTH, add_hashed_feature
from tamis.formatting import format_count, format_percent, truncate_text
from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.io.values import is_label
from tamis.serialization import MAX_COUNT, State, StateReader, create_state

HASHED_LABELS = DiagnosticType(
    "hashed_labels",
    "Hashed the labels of {count:noun=column} into {width:,} features; "
    "distances are accurate to a few percent.",
)

MAX_LABEL_LENGTH = 500  # In characters. Longer values are not counted, and encode as unknown.
# A column with more labels gets pseudo-random unit vectors of this dimension. The distance between
# two of them has a relative standard deviation of 1 / (2 * sqrt(24)), or 10%.
MAX_ONE_HOT_WIDTH = 24
_FREQUENT_LABEL_COUNT = 256  # In a category, this many labels cover half of the values.
_SENTENCE_WORD_COUNT = 6
_CHUNK_ROWS = 4096  # About 1 MB of output for 64 features.


@dataclass(frozen=True, eq=False)
class LabelVocabulary:
    """The sorted `labels` of one column.

    A value's *code* is its index in `labels`, or `len(labels)` if it is missing, or
    `len(labels) + 1` if it is unknown. `shares` has the share of the rows for each code.
    """

    name: str
    labels: list[str]
    shares: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.labels, self.shares)  # Without the cached tables.

    @property
    def width(self) -> int:
        """The dimension of `vectors`."""
        return min(max(len(self.labels), 1), MAX_ONE_HOT_WIDTH)

    @property
    def is_one_hot(self) -> bool:
        """Whether each label has a feature of its own."""
        return len(self.labels) == self.width

    @cached_property
    def vectors(self) -> Floats:
        """The encoded vector of each code."""
        vectors = np.zeros((len(self.labels) + 2, self.width), np.float32)
        if self.is_one_hot:
            np.fill_diagonal(vectors, 1)
        else:
            hashes = (blake2b(label.encode(), digest_size=self.width) for label in self.labels)
            digests = np.frombuffer(b"".join(each.digest() for each in hashes), np.uint8)
            centered = digests.reshape(-1, self.width) - np.float32(127.5)
            vectors[:-2] = centered / np.linalg.norm(centered, axis=1, keepdims=True)
        return vectors

    @cached_property
    def feature_hashes(self) -> NDArray[np.uint64]:
        """A hash of the column name and each label, which is independent of the other labels."""
        hashes = np.array([crc32(label.encode()) for label in self.labels], np.uint64)
        return hashes | np.uint64(crc32(self.name.encode()) << 32)

    @cached_property
    def _value_set(self) -> pa.Array:
        return to_string_array([*self.labels, None])

    def compute_codes(self, column: pa.ChunkedArray) -> Ints:
        """Return the code of each value."""
        indices = pc.index_in(_cast_to_labels(column), value_set=self._value_set)
        return np.fmin(to_float_array(indices), len(self.labels) + 1).astype(np.int32)


@dataclass(frozen=True, eq=False)
class LabelEncoder(ColumnEncoder):
    """All categorical columns of a table.

    Each column has its own features, unless those exceed `HASHED_WIDTH` together. In that case all
    pairs of a column and a label are hashed into that many features.
    """

    state_type = "label_encoder"
    kinds = ("label",)
    roles: ClassVar = {"category": "categories"}

    names: list[str]
    vocabularies: list[LabelVocabulary]

    @classmethod
    def accepts_type(cls, dtype: pa.DataType) -> bool:
        return is_label(dtype)

    @classmethod
    def summarize_columns(cls, typed: pa.Table, names: list[str]) -> list[ColumnStatistics]:
        columns = typed.select(names).columns
        label_budget = get_label_budget(sum(column.null_count < len(typed) for column in columns))
        return [_count_labels(column, label_budget) for column in columns]

    @classmethod
    def infer_role(cls, name: str, context: FitContext) -> str:
        if name in context.requested_columns:
            return "category"
        column = context.columns[name]
        if not (labels := column.get_top_labels(_FREQUENT_LABEL_COUNT)):
            return "free text"
        counts = [column.label_counts[label] for label in labels]
        mean_word_count = len(" ".join(labels).split()) / len(labels)
        if mean_word_count >= _SENTENCE_WORD_COUNT and 3 * counts.count(1) > len(counts):
            return "free text"
        is_repetitive = 2 * sum(counts) >= column.value_count >= 2 * len(column.label_counts)
        if is_repetitive or column.label_counts.keys() <= {"true", "false"}:
            return "category"
        return "free text" if mean_word_count >= _SENTENCE_WORD_COUNT / 2 else "identifier"

    @classmethod
    def fit(cls, names: list[str], context: FitContext) -> list[Self]:
        vocabularies = []
        for name in names:
            column = context.columns[name]
            labels, missing_count = (
                sorted(column.label_counts),
                context.row_count - column.value_count,
            )
            counts = [*map(column.label_counts.__getitem__, labels), missing_count, 0]
            vocabularies.append(
                LabelVocabulary(name, labels, np.maximum(counts, 1) / context.row_count)
            )
            if len(labels) == 1 and not missing_count:
                context.roles[name] = "constant"
        return [cls(names, vocabularies)]

    @classmethod
    def compute_contrasts(cls, names: list[str], members: ClusterMembers) -> Iterator[Contrasts]:
        for name in names:
            yield _compute_share_contrasts(name, members)

    @cached_property
    def is_hashed(self) -> bool:
        """Whether the columns share `HASHED_WIDTH` features."""
        return sum(vocabulary.width for vocabulary in self.vocabularies) > HASHED_WIDTH

    def get_feature_names(self) -> list[str]:
        if self.is_hashed:
            return [f"label_hash_{index}" for index in range(HASHED_WIDTH)]
        return [
            f"{vocabulary.name}={vocabulary.labels[index]}"
            if vocabulary.is_one_hot
            else f"{vocabulary.name}_{index}"
            for vocabulary in self.vocabularies
            for index in range(vocabulary.width)
        ]

    def encode(self, typed: pa.Table) -> tuple[Floats, Mask]:
        vocabularies, is_usable = self.vocabularies, np.zeros(len(typed), bool)
        all_codes = self._compute_codes(typed)
        for vocabulary, codes in zip(vocabularies, all_codes, strict=True):
            is_usable |= codes != len(vocabulary.labels)
        starts = np.cumsum([0, *(vocabulary.width for vocabulary in vocabularies)]).tolist()
        out = np.zeros((len(typed), min(starts[-1], HASHED_WIDTH)), np.float32)

        def encode_chunk(rows: slice) -> None:
            for vocabulary, codes, start in zip(vocabularies, all_codes, starts, strict=False):
                if self.is_hashed:
                    _add_hashed_labels(codes[rows], vocabulary.feature_hashes, out[rows])
                else:
                    _copy_vectors(codes[rows], vocabulary.vectors, start, out[rows])

        map_chunks(encode_chunk, len(typed), _CHUNK_ROWS)
        return out, is_usable

    def decode_centers(self, centers: Floats, members: ClusterMembers) -> dict[str, pa.Array]:
        """Return the weighted mode of each cluster, which is null if most values are missing."""
        return {name: to_string_array(find_label_modes(name, members)) for name in self.names}

    def read_detector_input(self, typed: pa.Table) -> DetectorInput:
        return DetectorInput.create(len(typed), codes=np.array(self._compute_codes(typed)).T)

    def get_detector_layout(self) -> DetectorLayout:
        labels = [vocabulary.labels for vocabulary in self.vocabularies]
        return DetectorLayout(label_names=self.names, labels=labels)

    def describe_columns(self) -> Iterator[tuple[str, str]]:
        for vocabulary in self.vocabularies:
            yield vocabulary.name, format_count(len(vocabulary.labels), "label")

    def get_diagnostics(self, scaled: bool) -> list[Diagnostic]:
        if not (scaled and self.is_hashed):
            return []
        return [HASHED_LABELS(count=len(self.names), width=HASHED_WIDTH)]

    def to_state(self) -> State:
        vocabularies = [
            {"labels": list(vocabulary.labels), "shares": vocabulary.shares.tolist()}
            for vocabulary in self.vocabularies
        ]
        return create_state(self.state_type, 1, names=list(self.names), vocabularies=vocabularies)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        reader.check_type(cls.state_type)
        names, children = read_unique_strings(reader, "names"), reader.get_children("vocabularies")
        reader.require(
            0 < len(names) == len(children), "vocabularies", "must have one item per name"
        )
        vocabularies = []
        for name, child in zip(names, children, strict=True):
            labels = read_unique_strings(child, "labels")
            shares = np.array(child.get_list("shares", float, len(labels) + 2))
            is_valid = ((shares >= 1 / MAX_COUNT) & (shares <= 1)).all()
            child.require(is_valid, "shares", "has a value outside (0, 1]")
            vocabularies.append(LabelVocabulary(name, labels, shares))
        return cls(names, vocabularies)

    def _compute_codes(self, typed: pa.Table) -> list[Ints]:
        def compute_chunk(columns: slice) -> list[Ints]:
            return [each.compute_codes(typed[each.name]) for each in self.vocabularies[columns]]

        chunks = map_chunks(compute_chunk, len(self.names), 1 + _CHUNK_ROWS // max(1, len(typed)))
        return [codes for chunk in chunks for codes in chunk]


def find_label_modes(name: str, members: ClusterMembers) -> list[str | None]:
    """Return each cluster's weighted mode of the column `name`. A missing value is None."""
    dictionary, clusters, codes, weights = _sum_label_weights(name, members)
    best = _find_cluster_maxima(clusters, weights)
    labels = dictionary.take(to_arrow(codes[best])).to_pylist()
    modes = dict(zip(clusters[best].tolist(), labels, strict=True))
    return [modes.get(index) for index in range(members.cluster_count)]


def _cast_to_labels(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a column to strings. One that cannot be cast becomes missing values."""
    try:
        return column if pa.types.is_string(column.type) else column.cast(pa.string())
    except pa.ArrowException:
        return pa.chunked_array([pa.nulls(len(column), pa.string())])


def _format_label(label: str | None) -> str:
    return "missing" if label is None else truncate_text(label)


def _count_labels(column: pa.ChunkedArray, label_budget: int) -> ColumnStatistics:
    if not (value_count := len(column) - column.null_count):
        return ColumnStatistics()
    labels, counts = pc.value_counts(column).flatten()
    labels = _cast_to_labels(labels)
    is_counted = to_float_array(pc.utf8_length(labels)) <= MAX_LABEL_LENGTH  # False for null.
    counts = to_float_array(counts).astype(np.int64) * is_counted
    top = np.argsort(-counts, kind="stable")[: min(MAX_LABEL_COUNT, np.count_nonzero(counts))]
    label_counts = dict(
        zip(labels.take(to_arrow(top)).to_pylist(), counts[top].tolist(), strict=True)
    )
    return ColumnStatistics(
        "label", value_count, label_counts=prune_label_counts(label_counts, label_budget)
    )


def _sum_label_weights(name: str, members: ClusterMembers) -> tuple[pa.Array, Ints, Ints, Floats]:
    """Return a column's distinct values, and the cluster, value index and weight of each pair."""
    column = _cast_to_labels(members.typed[name]).combine_chunks()
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    value_count = max(1, len(encoded.dictionary))
    pairs = members.labels * value_count + to_float_array(encoded.indices).astype(np.int64)
    pairs, inverse = np.unique(pairs, return_inverse=True)
    clusters, codes = np.divmod(pairs, value_count)
    return encoded.dictionary, clusters, codes, np.bincount(inverse, members.weights).astype(float)


def _find_cluster_maxima(clusters: Ints, values: Floats) -> Ints:
    """Return the index of the first maximum of `values` within each cluster that occurs."""
    order = np.lexsort((-values, clusters))
    return order[np.flatnonzero(np.diff(clusters[order], prepend=-1))]


def _compute_share_contrasts(name: str, members: ClusterMembers) -> Contrasts:
    """Find, for each cluster, the label whose share most exceeds its share in the other rows."""
    dictionary, clusters, codes, weights = _sum_label_weights(name, members)
    cluster_weights = members.sum_weights()
    other_weights = (cluster_weights.sum() - cluster_weights)[clusters]
    inside = weights / cluster_weights[clusters]
    outside = np.bincount(codes, weights)[codes] - weights
    outside = np.divide(outside, other_weights, out=inside.copy(), where=other_weights > 0)
    best = _find_cluster_maxima(clusters, inside - outside)
    clusters, inside, outside = clusters[best], inside[best], outside[best]
    labels = dictionary.take(to_arrow(codes[best]))
    strengths = np.zeros((1, members.cluster_count))
    strengths[0, clusters] = inside - outside

    def describe(column: int, cluster: int) -> str:
        index = int(np.searchsorted(clusters, cluster))
        label = _format_label(labels[index].as_py())
        return f"{label} {format_percent(inside[index])} (others {outside[index]:z.0%})"

    return Contrasts([name], strengths, describe)


@jit(_nrt=False)
def _copy_vectors(codes: Ints, vectors: Floats, start: int, out: Floats) -> None:
    for row in range(len(codes)):
        source, target = vectors[codes[row]], out[row][start:]
        for j in range(len(source)):
            target[j] = source[j]


@jit(_nrt=False)
def _add_hashed_labels(codes: Ints, feature_hashes: NDArray[np.uint64], out: Floats) -> None:
    for row in range(len(codes)):
        if codes[row] < len(feature_hashes):
            add_hashed_feature(out, row, feature_hashes[codes[row]], 1.0)
