import copy
import io
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from tamis.errors import InputError
from tamis.io import blocks, limits
from tamis.io.arrays import expand_arrays, gather_columns, is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.output_rows import build_output_rows
from tamis.io.schema import conform_batch
from tamis.io.sources import FollowedSource, SpooledSource, open_source
from tamis.io.sparse import from_csr_matrix, get_sparse_width, to_csr_matrix
from tamis.serialization import StateError, StateReader


def read_rows(source):
    return RecordBatch.concat(list(open_source(source).read_batches()))


def test_a_batch_survives_pickling_and_its_state(save):
    rows = read_rows(save('x,k\n1.50,a\n\n2.5,"b\nc"\nNA,d\n')).take([2, 0, 1])
    assert copy.deepcopy(rows) is rows
    for clone in (
        pickle.loads(pickle.dumps(rows)),
        RecordBatch.from_state(StateReader(rows.to_state())),
    ):
        assert clone.cells.to_pydict() == {"x": ["NA", "1.50", "2.5"], "k": ["d", "a", "b\nc"]}
        assert clone.typed == rows.typed
    assert rows.take([]).cells.shape == (0, 2)
    with pytest.raises(StateError, match="row count"):
        RecordBatch.from_state(StateReader(rows.to_state() | {"cells": rows.cells.slice(1)}))


@pytest.mark.parametrize("batch_rows", [1, 37, 5000])
def test_block_boundaries_do_not_depend_on_batching_or_saving(batch_rows, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", 5000)
    lengths = np.random.default_rng(0).integers(0, 400, 600)
    rows = RecordBatch.from_table(pa.table({"n": range(600), "text": ["x" * n for n in lengths]}))
    expected, row_count, byte_count = [], 0, 0
    for length in lengths:
        row_count, byte_count = row_count + 1, byte_count + 16 + length
        if byte_count >= 5000:
            expected.append(row_count)
            row_count = byte_count = 0
    buffer, actual = blocks.BlockBuffer(), []
    for start in range(0, 600, batch_rows):
        actual += map(len, buffer.push(rows.slice(start, batch_rows)))
        buffer = blocks.BlockBuffer.from_state(StateReader(buffer.to_state()))
    assert (actual, buffer.row_count) == (expected, row_count)
    assert blocks.estimate_row_bytes(rows.typed) == pytest.approx(16 + lengths.mean())


def test_small_rows_end_a_block_by_count():
    batches = open_source(np.zeros((70_000, 2))).read_batches()
    assert list(map(len, blocks.iterate_blocks(batches))) == [32_768, 32_768, 4464]


@pytest.mark.parametrize("dtype", [int, float])
def test_the_array_marker_survives_pickling(dtype):
    table = pickle.loads(pickle.dumps(read_rows(np.eye(2, dtype=dtype)).typed))
    assert expand_arrays(table).to_pydict() == {"column_0": [1, 0], "column_1": [0, 1]}
    assert is_array_schema(gather_columns(expand_arrays(table)).schema)
    assert not is_array_schema(read_rows({"vector": [[1.0, 2.0]]}).typed.schema)


@pytest.mark.usefixtures("small_batches")
def test_a_wide_sparse_matrix_stays_sparse():
    matrix = sparse.random_array((300, 5000), density=0.002, random_state=0, format="csr")
    rows = read_rows(matrix)
    assert get_sparse_width(rows.typed[0].type) == 5000
    assert (to_csr_matrix(rows.slice(7).typed[0]) != matrix[7:]).nnz == 0
    output = build_output_rows(rows.take([3]), {"tamis_row": np.array([3])})
    assert list(output.typed.to_pylist()[0].values()) == [3, *matrix.toarray()[3]]
    with pytest.raises(InputError, match="5001 numbers here"):
        conform_batch(read_rows(sparse.eye_array(2, 5001)), rows.typed.schema)


def test_a_sparse_index_outside_the_vector_is_refused():
    column = from_csr_matrix(sparse.eye_array(9, format="csr"))
    narrow_type = from_csr_matrix(sparse.eye_array(3, format="csr")).type
    table = pa.table(
        {"vector": pa.ListArray.from_arrays(column.offsets, column.values, narrow_type)}
    )
    with pytest.raises(StateError, match="sparse index"):
        RecordBatch.from_state(StateReader(RecordBatch.from_table(table).to_state()))


def test_output_columns_get_the_simplest_lossless_type(save):
    rows = read_rows(save("n,x,code,tamis_row\n1,1.0,01,5\n2,2.5,02,6\n"))
    output = build_output_rows(rows, {"tamis_row": np.arange(2)})
    assert output.typed.column_names == ["tamis_row", "n", "x", "code", "tamis_row_1"]
    assert output.typed.schema.types[1:4] == [pa.int64(), pa.float64(), pa.string()]


def test_diagnostics_have_fields(save):
    source = open_source(save("k,v\n" + "a,1\n" * 50 + "b,oops\nc,oops\n"))
    assert sum(map(len, source.read_batches(start_row=10))) == 42
    [diagnostic] = source.diagnostics
    assert (diagnostic.code, diagnostic.column) == ("invalid_value", "v")
    assert (diagnostic.line, diagnostic.count) == (52, 2)


@pytest.mark.usefixtures("small_batches")
def test_a_spooled_stream_is_reread_even_after_a_partial_pass():
    source = SpooledSource(open_source(io.BytesIO(b"n\n" + b"1.50\n" * 9000)))
    next(source.read_batches())
    for _ in range(2):
        assert read_rows(source).cells["n"].to_pylist() == ["1.50"] * 9000


def test_a_followed_file_ends_when_it_is_truncated(save):
    path = save("k,v\na,1\n")
    batches = FollowedSource(path).read_batches()
    assert len(next(batches)) == 1
    with path.open("a") as file:
        file.write("b,2\n")
    assert next(batches).typed["v"].to_pylist() == [2]
    path.write_text("")
    assert list(batches) == []


def test_a_lazy_frame_is_not_collected(monkeypatch):
    frame = pl.LazyFrame({"n": range(1000)})
    monkeypatch.setattr(limits, "BATCH_ROWS", 100)
    monkeypatch.setattr(pl.LazyFrame, "collect", None)
    assert read_rows(frame).typed["n"].to_pylist() == list(range(1000))


@pytest.mark.parametrize("thread_count", ["1", "3"])
def test_parquet_batches_are_bounded_in_decoded_bytes(tmp_path, monkeypatch, thread_count):
    monkeypatch.setenv("TAMIS_THREADS", thread_count)
    table = pa.table({"n": range(900), "text": ["x" * 20_000] * 900, "pair": [{"a": 1}] * 900})
    parquet.write_table(table, tmp_path / "t.parquet", row_group_size=500)
    batches = list(open_source(tmp_path / "t.parquet").read_batches())
    assert max(batch.typed.nbytes for batch in batches) < 1.1 * limits.BATCH_BYTES
    assert RecordBatch.concat(batches).typed == table.flatten()
