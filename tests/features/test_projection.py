"""Hashed labels and sparse vectors: bounded width, and preserved distances."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from tamis.errors import InputError
from tamis.features.contrasts import describe_contrasts
from tamis.features.encoder import fit_encoder
from tamis.features.hashing import HASHED_WIDTH
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.io.arrays import create_array_table
from tamis.io.sparse import from_csr_matrix, to_csr_matrix


def create_sparse_table(matrix):
    return pa.table({"vector": from_csr_matrix(sparse.csr_array(matrix))})


def assert_distances_preserved(encoded, expected):
    errors = pdist(encoded) / expected - 1
    assert np.sqrt(np.mean(errors**2)) < 0.03
    assert np.quantile(np.abs(errors), 0.99) < 0.08


def test_many_label_columns_are_hashed(compute_statistics):
    codes = np.random.default_rng(0).integers(0, 8, (120, 300))
    table = pa.table({f"c{j}": column.astype(str) for j, column in enumerate(codes.T)})
    encoder = fit_encoder(compute_statistics(table))
    encoded = encoder.encode(table)[0]
    assert encoded.shape[1] == len(encoder.feature_names) == HASHED_WIDTH
    assert_distances_preserved(encoded, np.sqrt(2 * 300 * pdist(codes, "hamming")))
    assert "hashed_labels" in [diagnostic.code for diagnostic in encoder.get_diagnostics()]
    assert encoder.read_detector_input(table).codes.shape == (120, 300)
    unknown = pa.table({name: [None, "new"] for name in table.column_names})
    assert not encoder.encode(unknown)[0].any()
    assert encoder.encode(unknown)[1].tolist() == [False, True]


@pytest.mark.parametrize("entries_per_row", [3, 30, 1000])
def test_sparse_distances_are_preserved(compute_statistics, entries_per_row):
    matrix = sparse.random_array((150, 100_000), density=entries_per_row / 1e5, format="csr", rng=0)
    matrix = matrix[np.diff(matrix.indptr) > 0]
    encoder = fit_encoder(compute_statistics(table := create_sparse_table(matrix)))
    encoded, is_usable = encoder.encode(table)
    assert encoded.shape[1] == HASHED_WIDTH
    assert is_usable.all()
    gram = (matrix @ matrix.T).toarray()
    squares = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    assert_distances_preserved(encoded, np.sqrt(squares[np.triu_indices(len(gram), 1)]))
    codes = [diagnostic.code for diagnostic in encoder.get_diagnostics()]
    assert codes == ["compared_array", "projected_sparse"]


def test_the_projection_is_a_matrix_with_unit_rows(compute_statistics):
    matrix = sparse.random_array((600, 5000), density=0.01, format="csr", rng=0)
    encoder = fit_encoder(compute_statistics(table := create_sparse_table(matrix)))
    projection = encoder.encode(create_sparse_table(sparse.eye_array(5000)))[0]
    np.testing.assert_allclose(np.linalg.norm(projection, axis=1), 1)
    np.testing.assert_allclose(encoder.encode(table)[0], matrix @ projection, atol=1e-12)


def test_dense_and_sparse_rows_are_interchangeable(compute_statistics):
    X = sparse.random_array((20, 5000), density=0.01, rng=0).toarray()
    X[3, 7] = np.inf
    tables = create_sparse_table(X), create_array_table(pa.array(X.ravel()), 5000)
    for table in tables:
        encoder = fit_encoder(compute_statistics(table))
        results = [encoder.encode(encoder.align_columns(rows)) for rows in tables]
        np.testing.assert_array_equal(results[0][0], results[1][0])
        assert np.flatnonzero(~results[0][1]).tolist() == [3]
        with pytest.raises(InputError, match="rows of 4999 numbers"):
            encoder.align_columns(create_sparse_table(X[:, 1:]))


def test_sparse_clusters_are_described_by_their_members(compute_statistics):
    X = np.zeros((5, 5000))
    X[:2, 10], X[2:4, 4000], X[4, 5] = [1, 5], 2, 9
    table, labels = create_sparse_table(X), np.array([0, 0, 1, 1, -1])
    weights, statistics = np.array([3.0, 1, 1, 1, 1]), compute_statistics(table)
    centers = fit_encoder(statistics).decode_centers(np.zeros((2, 1024)), table, weights, labels)
    np.testing.assert_array_equal(to_csr_matrix(centers[0]).toarray(), [2 * X[0], X[2]])
    expected = "column_10 1 (others 0); column_4000 0 (others 2)"
    assert describe_contrasts(table, weights, labels, 2)[0] == expected
    reason = TableOutlierScorer(statistics, 0).explain(table[4:], 3)[0]
    assert reason.text.endswith("far from its nearest rows")
