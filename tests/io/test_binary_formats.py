"""Metadata of Parquet and Arrow data, concatenated members, and Python objects that stream."""

import base64
import bz2
import gzip
import io
import lzma
import os
import socket
import sys
import threading
from datetime import datetime
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import dataset, feather, parquet
from pyarrow.parquet import encryption

import tamis
from tamis.errors import InputError
from tamis.io.sources import open_source

TABLE = pa.table({"n": [1, 2, 3], "k": ["a", "b", None]})


def serialize_stream(table):
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_int96_timestamps_keep_distant_years(read, tmp_path):
    values = {"at": [datetime(1, 1, 1), datetime(9999, 12, 31)]}
    parquet.write_table(pa.table(values), tmp_path / "t", flavor="spark", store_schema=False)
    assert read(tmp_path / "t").values == values


def test_struct_fields_are_columns(read):
    records = [{"user": {"age": 3, "home": {"city": "a"}}}, {"user": None}]
    for source in pa.Table.from_pylist(records), pl.DataFrame(records), records:
        assert read(source).values == {"user.age": [3, None], "user.home.city": ["a", None]}


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (["a", None], pl.List(pl.String)),
        (["a", "b"], pl.List(pl.Categorical)),
        (["a", "b"], pl.Array(pl.String, 2)),
        ([{"k": "a"}], pl.List(pl.Struct({"k": pl.String}))),
        (b"a", pl.Binary),
    ],
)
def test_nested_polars_strings_can_be_selected(value, dtype):
    frame = pl.DataFrame({"v": pl.Series([value, None, value], dtype=dtype)})[1:]
    (batch,) = open_source(frame).read_batches()
    assert batch.take([1, 0]).cells["v"].to_pylist() == [value, None]


def test_strings_beyond_two_gibibytes_of_their_buffer(read):
    data = np.zeros(2**31 + 2, np.uint8)  # Pages that are not written take no memory.
    data[-2:] = list(b"ab")
    buffers = [None, pa.py_buffer(2**31 + np.arange(3)), pa.py_buffer(data)]
    column = pa.Array.from_buffers(pa.large_string(), 2, buffers)
    assert read(pd.DataFrame({"k": pd.arrays.ArrowExtensionArray(column)})).values["k"] == [*"ab"]


def test_a_named_range_index_is_a_column(read, tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"x": [0.5] * 5}, pd.RangeIndex(9, -1, -2, name="t")))
    parquet.write_table(table, tmp_path / "p", row_group_size=2)
    feather.write_feather(table, tmp_path / "f", chunksize=2)
    for source in table, tmp_path / "p", tmp_path / "f":
        assert read(source).values["t"] == [9, 7, 5, 3, 1]
    splits = open_source(tmp_path / "p").split(1)
    assert [read(split).values["t"] for split in splits] == [[9, 7], [5, 3], [1]]
    assert list(read(table.slice(1)).values) == ["x"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_offset_timestamps_are_written(read, tmp_path, suffix):
    times = pd.date_range("2024-01-01T00:00+05:30", periods=20, freq="h")
    frame = pd.DataFrame({"at": times, "x": np.arange(20.0)})
    frame.to_csv(tmp_path / "in.csv", index=False)
    for source in frame, tmp_path / "in.csv":
        assert str(tamis.cluster(source, 2, labels=tmp_path / f"out.{suffix}"))
        assert read(tmp_path / f"out.{suffix}").values["at"] == list(times)


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, partial(pa.compress, codec="zstd", asbytes=True)],
)
def test_data_after_a_compressed_member_is_read_or_refused(read_text, compress):
    first, second = compress(b"n\n1\n"), compress(b"2\n")
    assert read_text(first + second).values == {"n": [1, 2]}
    if not isinstance(compress, partial):
        assert read_text(first + bytes(100_000) + second + bytes(4)).values == {"n": [1, 2]}
    for rest in b"3\n" * 20, second[:-5]:
        with pytest.raises(InputError):
            read_text(first + rest)


def test_data_after_an_arrow_stream_or_array_is_read_or_refused(read, read_text):
    assert read_text(serialize_stream(TABLE) * 2).values["n"] == [1, 2, 3] * 2
    np.save(array := io.BytesIO(), np.ones((2, 2)))
    for content in serialize_stream(TABLE) + b"4,c\n", array.getvalue() * 2:
        for read_content in read_text, lambda data: read(io.BytesIO(data)):
            with pytest.raises(InputError, match="data follows"):
                read_content(content)


class PlainKeyClient(encryption.KmsClient):
    def wrap_key(self, key_bytes, master_key_identifier):
        return base64.b64encode(key_bytes)


@pytest.mark.parametrize("has_plain_footer", [False, True])
@pytest.mark.parametrize("column", ["n", "k"])
def test_encrypted_parquet_is_named(read, tmp_path, has_plain_footer, column):
    config = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": [column]}, plaintext_footer=has_plain_footer
    )
    factory = encryption.CryptoFactory(lambda _: PlainKeyClient())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), config)
    parquet.write_table(TABLE, tmp_path / "t", encryption_properties=properties)
    with pytest.raises(InputError, match="is encrypted"):
        read(tmp_path / "t")


def test_a_failed_page_checksum_is_named(read, save):
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    parquet.write_table(pa.table({"k": ["original"]}), file := io.BytesIO(), **options)
    path = save(file.getvalue().replace(b"original", b"modified"), "t.parquet")
    for source in path, dataset.dataset(path):
        with pytest.raises(InputError, match="fails its checksum"):
            read(source)


@pytest.mark.parametrize("content", [b"PARENT\n1\n", b'{"PARENT": 1}\n'])
def test_leading_nul_bytes_are_skipped(read, save, content):
    padded = bytes(3_000_001) + content
    for source in save(padded), io.BytesIO(padded), io.BytesIO(gzip.compress(padded, 1)):
        result = read(source)
        assert result.values == {"PARENT": [1]}
        assert "3,000,001 NUL bytes" in result.messages


@pytest.mark.skipif(os.name == "nt", reason="a socket is not a file descriptor on Windows")
def test_a_non_blocking_socket_is_read_as_standard_input(read, monkeypatch):
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        monkeypatch.setattr(sys, "stdin", reader)
        writer.sendall(b"n\n1\n")
        threading.Timer(0.05, writer.shutdown, [socket.SHUT_WR]).start()
        assert read("-").values == {"n": [1]}


class OneShotStream:
    def __init__(self, table):
        self.reader = table.to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


class Cursor:
    def __init__(self, table):
        self.fetch_record_batch = table.to_reader


@pytest.mark.parametrize(
    ("create", "is_rereadable"),
    [
        (dataset.dataset, True),
        (lambda table: dataset.dataset(table).scanner(), False),
        (lambda table: duckdb.from_arrow(table), False),
        (OneShotStream, False),
        (Cursor, False),
        (lambda table: iter([table[:1], table[1:1], pl.from_arrow(table[1:])]), False),
        (lambda table: [table[:1].to_pandas(), table[1:].to_pydict()], True),
        (
            lambda table: pd.read_csv(
                io.StringIO(table.to_pandas().to_csv(index=False)), chunksize=2
            ),
            False,
        ),
    ],
)
def test_streaming_objects(read, tmp_path, create, is_rereadable):
    result = read(create(TABLE))
    assert (result.values, result.source.is_rereadable) == (TABLE.to_pydict(), is_rereadable)
    tamis.cluster(create(TABLE), 1, labels=tmp_path / "labels.csv")
    assert read(tmp_path / "labels.csv").values["n"] == [1, 2, 3]


def test_a_filtered_dataset_guards_its_files(read, tmp_path):
    parquet.write_table(TABLE, path := tmp_path / "t.parquet")
    result = read(dataset.dataset(path).filter(dataset.field("n") > 1))
    assert (result.values["n"], result.source.paths) == ([2, 3], [path])


def test_a_generator_may_reuse_its_buffer(read):
    def generate_arrays():
        array = np.empty((1, 2))
        for value in range(3):
            array[:] = value
            yield array

    assert read(generate_arrays()).values == {"vector": [[0, 0], [1, 1], [2, 2]]}
    with pytest.raises(InputError, match="item 0 is a ndarray; give frames"):
        read(iter(np.ones((3, 2))))
