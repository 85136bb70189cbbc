"""The matrix in which natural groups are looked for, for tables of mixed column types.

A discrete column has perfect gaps in density. It therefore becomes one feature with uniform dither
across its step, which leaves a valley only where several columns change together. Its variance is
the share of it that another column explains. A missing value is copied from the nearest sampled
row (hot-deck imputation), unless it belongs to a missingness pattern, which is a feature itself.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.compute import Floats, jit
from tamis.compute.projection import refine_axes
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.features.cluster_variables import VariableReader
from tamis.features.cluster_weights import DISCRETE_COLUMNS, Feature, describe_groups, fit_features
from tamis.features.columns.base import Mask
from tamis.features.columns.labels import LabelEncoder
from tamis.features.columns.numeric import NumericEncoder
from tamis.features.encoder import FittedEncoder
from tamis.features.hashing import mix_bits
from tamis.io.batch import RecordBatch

DUMMY_COLUMNS = DiagnosticType("dummy_columns", "Counted as one label: {summary}.")
MISSING_TOGETHER = DiagnosticType(
    "missing_together", 'Blank in the same rows, taken as "does not apply": {summary}.'
)
SENTINELS_AS_MISSING = DiagnosticType(
    "sentinels_as_missing", "Placeholder values were taken as missing in {names:list}."
)

# With 4,096 rows, a correlation has a standard error of 0.016. With 512, a medium effect is still
# significant. Between the two, the fitted matrix has at most `_MAX_FIT_VALUE_COUNT` values.
_MIN_FIT_ROWS, _MAX_FIT_ROWS, _MAX_FIT_VALUE_COUNT = 512, 4096, 1 << 20
_DONOR_COUNT = 512  # A group of n / 50 rows has about ten donors.
_CHUNK_ROWS = 4096  # The distances to the donors take 8 MB.
_COMPONENT_COUNT = 8  # Of a vector column. The centers of nine groups span that many dimensions.
_INAPPLICABLE_WIDTH = 2.0  # A value that does not apply is within one deviation of the mean.


@dataclass(frozen=True, eq=False)
class ClusterSpace:
    """An immutable mapping from typed rows to the vectors that are clustered.

    Attributes
    ----------
    reader : VariableReader or None
        None if the rows pass through `encoder` unchanged.
    donors : ndarray or None
        Dithered sample rows of `features`, from which missing values are copied. If None, there is
        no dither, and a missing value is the mean of its feature.
    """

    encoder: FittedEncoder
    diagnostics: list[Diagnostic] = field(default_factory=list)
    reader: VariableReader | None = None
    features: list[Feature] = field(default_factory=list)
    donors: Floats | None = None
    seed: int = 0

    @property
    def is_plain(self) -> bool:
        """Whether the rows are the encoder's."""
        return self.reader is None

    def encode(self, typed: pa.Table) -> tuple[Floats, Mask]:
        """Return the finite encoded rows, and whether each row has a value to compare.

        Each result depends on its row alone, so equal rows get equal dither.
        """
        return self._encode_rows(typed, np.zeros(len(typed), np.uint64))

    def encode_sample(self, typed: pa.Table) -> tuple[Floats, Mask]:
        """Return `encode` with independent dither for each row, for estimating densities.

        In a table of discrete columns many rows are equal, and `encode` leaves them point masses.
        """
        return self._encode_rows(typed, np.arange(len(typed), dtype=np.uint64))

    def get_segment_space(self) -> "ClusterSpace":
        """Return this space without dither, so that no boundary runs through equal values."""
        if self.donors is None:
            return self
        diagnostics = [each for each in self.diagnostics if each.type != DISCRETE_COLUMNS]
        return replace(self, diagnostics=diagnostics, donors=None)

    def _encode_rows(self, typed: pa.Table, salts: NDArray[np.uint64]) -> tuple[Floats, Mask]:
        if self.reader is None:
            return self.encoder.encode(typed)
        self.encoder.check_columns(typed)
        variables = self.reader.read(typed)
        is_usable = np.asarray(~np.isnan(variables[: self.reader.pattern_start]).all(axis=0))
        values = _transform_features(self.features, variables)
        if self.donors is None:
            rows = np.nan_to_num(np.ascontiguousarray(values.T), copy=False)
        else:
            widths = self._fill_inapplicable(self.reader, variables, values)
            rows = np.ascontiguousarray(values.T)
            bits = np.nan_to_num(variables, nan=np.inf, copy=False).view(np.uint32)
            # Dither comes first, or all rows with equal discrete values would get the same donor.
            _add_dither(bits, salts + np.uint64(self.seed), widths, rows)
            _impute_from_donors(rows, self.donors)
        if not (vectors := self.reader.read_vectors(typed)):
            return rows, is_usable
        matrices, masks = zip(*vectors, strict=True)
        return np.hstack([rows, *matrices]), np.logical_or.reduce([is_usable, *masks])

    def _fill_inapplicable(
        self, reader: VariableReader, variables: Floats, values: Floats
    ) -> Floats:
        """Set the `values` that do not apply to 0, and return the dither width of each value."""
        widths = np.empty_like(values)
        widths.T[:] = [feature.dither_width for feature in self.features]
        offsets = {feature.variable: offset for offset, feature in enumerate(self.features)}
        for index, group in enumerate(reader.patterns, reader.pattern_start):
            for offset in (offsets[column] for column in group if column in offsets):
                is_inapplicable = np.isnan(values[offset]) & (variables[index] == 1)
                feature, values[offset, is_inapplicable] = self.features[offset], 0
                width = feature.dither_width or _INAPPLICABLE_WIDTH * feature.scale
                widths[offset, is_inapplicable] = width
        return widths


def fit_cluster_space(encoder: FittedEncoder, sample: pa.Table, seed: int) -> ClusterSpace:
    """Fit the space to a typed uniform `sample`. Vectors and unscaled columns pass through."""
    encoders = encoder.column_encoders
    column_count = sum(
        len(e.names) for e in encoders if isinstance(e, NumericEncoder | LabelEncoder)
    )
    is_unscaled = any(isinstance(e, NumericEncoder) and not e.is_scaled for e in encoders)
    if is_unscaled or not column_count or not len(sample):
        return ClusterSpace(encoder)
    rng = np.random.default_rng(seed)
    row_count = min(max(_MAX_FIT_VALUE_COUNT // column_count, _MIN_FIT_ROWS), _MAX_FIT_ROWS)
    if len(sample) > row_count:
        offsets = np.sort(rng.choice(len(sample), row_count, replace=False))
        sample = RecordBatch.from_table(sample).take(offsets).typed
    reader = VariableReader.fit(encoder, sample)
    variables = reader.read(sample)
    components = [
        component
        for vectors, _ in reader.read_vectors(sample)
        for component in _compute_components(vectors, rng)
    ]
    requested = set(encoder.requested_columns)
    features, diagnostics = fit_features(reader, variables, components, requested, rng)
    values = _transform_features(features, variables)
    is_plain = all(f.variable < reader.numeric_count and f.scale == 1 for f in features)
    is_plain = is_plain and not (any(f.step for f in features) or np.isnan(values).any())
    if not (features or components) or (is_plain and not diagnostics):
        return ClusterSpace(encoder)
    diagnostics = _describe_variables(reader) + diagnostics
    widths = np.array([feature.dither_width for feature in features])
    values += rng.uniform(-0.5, 0.5, values.shape) * widths[:, None]
    donors = _select_donors(values, rng)
    return ClusterSpace(encoder, diagnostics, reader, features, donors, int(rng.integers(1 << 62)))


def _describe_variables(reader: VariableReader) -> list[Diagnostic]:
    names, start = reader.get_source_names(), len(reader.column_names)
    diagnostics = describe_groups(DUMMY_COLUMNS, names[start : reader.pattern_start])
    diagnostics += describe_groups(MISSING_TOGETHER, names[reader.pattern_start :])
    if reader.sentinels:
        diagnostics.append(SENTINELS_AS_MISSING(names=[names[i][0] for i in reader.sentinels]))
    return diagnostics


def _transform_features(features: list[Feature], variables: Floats) -> Floats:
    values = np.empty((len(features), variables.shape[1]), np.float32)
    for offset, feature in enumerate(features):
        values[offset] = feature.transform(variables)
    return values


def _compute_components(vectors: Floats, rng: np.random.Generator) -> Floats:
    """Return the leading principal components, by a randomized SVD with one power iteration."""
    centered = vectors - vectors.mean(axis=0, dtype=np.float64)
    basis = refine_axes(centered.T, rng.normal(size=(len(centered), 2 * _COMPONENT_COUNT)), 2)
    rotation = np.linalg.svd(basis.T @ centered, full_matrices=False)[0]
    return np.asarray(basis @ rotation[:, :_COMPONENT_COUNT]).T


def _select_donors(values: Floats, rng: np.random.Generator) -> Floats:
    """Return random rows of `values`, with each NaN copied from the nearest of the fullest rows."""
    rows = values.T[rng.permutation(values.shape[1])]
    fullest = rows[np.argsort(np.isnan(rows).sum(axis=1), kind="stable")[:_DONOR_COUNT]]
    for offset in np.flatnonzero(np.isnan(fullest).any(axis=0)):
        column, is_missing = values[offset], np.isnan(fullest[:, offset])
        fullest[is_missing, offset] = rng.choice(column[~np.isnan(column)], is_missing.sum())
    donors = rows[:_DONOR_COUNT].copy()
    _impute_from_donors(donors, fullest)
    return donors


def _impute_from_donors(rows: Floats, donors: Floats) -> None:
    """Replace each NaN in `rows` by the value of the nearest donor in the other features."""
    incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
    coefficients = np.vstack([np.square(donors.T, dtype=np.float64), -2 * donors.T])
    for start in range(0, len(incomplete), _CHUNK_ROWS):
        offsets = incomplete[start : start + _CHUNK_ROWS]
        is_present = ~np.isnan(chunk := rows[offsets])
        distances = np.hstack([is_present, np.where(is_present, chunk, 0)]) @ coefficients
        rows[offsets] = np.where(is_present, chunk, donors[distances.argmin(axis=1)])


@jit(_nrt=False)
def _add_dither(
    bits: NDArray[np.uint32], hashes: NDArray[np.uint64], widths: Floats, rows: Floats
) -> None:
    """Mix the `bits` of each row into `hashes`, and add uniform noise of `widths` from those."""
    for j in range(len(bits)):
        for i in range(len(hashes)):
            mixed = mix_bits(hashes[i] ^ (np.uint64(bits[j, i]) << np.uint64(32)))
            hashes[i] = mixed ^ (mixed >> np.uint64(31))
    for i in range(len(rows)):
        for j in range(len(widths)):
            if widths[j, i]:
                fraction = (mix_bits(hashes[i] + np.uint64(j + 1)) >> np.uint64(40)) / (1 << 24)
                rows[i, j] += (fraction - 0.5) * widths[j, i]
