"""Sparse vectors. They stay sparse, and are encoded by a random projection of bounded width."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints, jit, map_chunks
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.features.columns.base import ClusterMembers, Contrasts
from tamis.features.columns.numeric_reader import CHUNK_VALUE_COUNT
from tamis.features.columns.quantities import compute_rank_contrasts
from tamis.features.columns.vectors import VectorEncoder, get_component_name
from tamis.features.hashing import HASHED_WIDTH, add_hashed_feature
from tamis.io.arrays import is_array_schema
from tamis.io.buffers import to_float_array
from tamis.io.schema import get_vector_width
from tamis.io.sparse import from_csr_matrix, is_sparse_vector, to_csr_matrix
from tamis.io.values import get_vectors

PROJECTED_SPARSE = DiagnosticType(
    "projected_sparse",
    "Projected {count:noun=sparse column} to {width:,} features; "
    "Euclidean distances are accurate to a few percent.",
)

_MAX_CONTRAST_CANDIDATES = 1024  # Bounds the matrix of candidates by clusters.


class SparseVectorEncoder(VectorEncoder):
    """One column of sparse vectors, projected to `HASHED_WIDTH` features."""

    state_type = "sparse_vector_encoder"
    kinds = ("sparse",)

    @classmethod
    def accepts_type(cls, dtype: pa.DataType) -> bool:
        return is_sparse_vector(dtype)

    @classmethod
    def compute_contrasts(cls, names: list[str], members: ClusterMembers) -> Iterator[Contrasts]:
        """Compare the components that are nonzero in the largest share of some cluster."""
        if not is_array_schema(members.typed.schema):
            return
        matrix = to_csr_matrix(members.typed.column(0))
        matrix.data[np.isinf(matrix.data)] = np.nan
        shares = _average_by_cluster(matrix != 0, members).tocoo()
        # A median differs from another only if at least half of one side is nonzero.
        ranked = shares.col[np.argsort(-shares.data, kind="stable")][: np.sum(shares.data >= 0.5)]
        components = sorted(list(dict.fromkeys(ranked.tolist()))[:_MAX_CONTRAST_CANDIDATES])
        if components:
            columns = matrix[:, components].T.tocsr().astype(float)
            names = [get_component_name(index) for index in components]
            yield compute_rank_contrasts(
                names, [False] * len(names), lambda chunk: columns[chunk].toarray(), members
            )

    @property
    def encoded_width(self) -> int:
        return HASHED_WIDTH

    def read_matrix(self, typed: pa.Table) -> Floats:
        matrix = self._read_csr_matrix(typed)
        out = np.zeros((len(typed), HASHED_WIDTH), matrix.dtype)
        offsets, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)

        def project_chunk(rows: slice) -> None:
            _project_rows(offsets[rows.start : rows.stop + 1], indices, matrix.data, out[rows])

        map_chunks(project_chunk, len(typed), 4 * CHUNK_VALUE_COUNT // HASHED_WIDTH)
        column = self.get_column(typed)
        if not get_vector_width(column.type):
            out[:] = np.nan
        elif column.null_count:
            out[to_float_array(column.is_null()) == 1] = np.nan
        return out

    def decode_centers(self, centers: Floats, members: ClusterMembers) -> dict[str, pa.Array]:
        """Return the weighted mean of each cluster's members."""
        means = _average_by_cluster(self._read_csr_matrix(members.typed), members)
        return {self.names[0]: from_csr_matrix(means)}

    def get_diagnostics(self, scaled: bool) -> list[Diagnostic]:
        projected = PROJECTED_SPARSE(column=self.names[0], count=self.width, width=HASHED_WIDTH)
        return [*super().get_diagnostics(scaled), projected]

    def _read_csr_matrix(self, typed: pa.Table) -> Any:
        """Return the column as a CSR array, which has no entries if its type is unexpected."""
        from scipy.sparse import csr_array

        column = self.get_column(typed)
        if not get_vector_width(column.type):
            return csr_array((len(typed), self.width), dtype=np.float32)
        if is_sparse_vector(column.type):
            return to_csr_matrix(column)
        return csr_array(get_vectors(column, self.width))


def _average_by_cluster(matrix: Any, members: ClusterMembers) -> Any:
    """Return the weighted mean of the rows of a CSR `matrix` in each cluster, as a CSR array."""
    from scipy.sparse import csr_array

    labels, row_count = members.labels, len(members.labels)
    shares = members.weights / members.sum_weights()[labels]
    shape = members.cluster_count, row_count
    return csr_array((shares, (labels, np.arange(row_count))), shape) @ matrix


@jit(_nrt=False)
def _project_rows(offsets: Ints, indices: Ints, values: Floats, out: Floats) -> None:
    for row in range(len(out)):
        for entry in range(offsets[row], offsets[row + 1]):
            add_hashed_feature(out, row, np.uint64(indices[entry]), values[entry])
