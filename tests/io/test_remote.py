"""URLs, against servers on the loopback interface."""

import gzip
import io
import pickle
import traceback

import deltalake
import pyarrow as pa
import pytest
from pyarrow import parquet

import tamis
from benchmarks.servers import serve_http, serve_s3
from tamis.errors import InputError
from tamis.io.remote import redact_url
from tamis.io.sources import open_source

TABLE = pa.table({"n": range(3000), "x": [0.5] * 3000})
CSV = ("n,x\n" + "".join(f"{n},0.5\n" for n in range(3000))).encode()
parquet.write_table(TABLE, _file := io.BytesIO(), row_group_size=1000)
PARQUET = _file.getvalue()


@pytest.fixture
def http():
    with serve_http() as server:
        server.files |= {"/d/1.csv": CSV, "/d/2.parquet": PARQUET, "/t.gz": gzip.compress(CSV)}
        yield server


@pytest.fixture(scope="module")
def s3():
    with serve_s3() as filesystem:
        yield filesystem


def test_http_files_globs_and_directories(read, http):
    for path, count in {"d/1.csv": 1, "d/2.parquet": 1, "t.gz": 1, "d/": 2, "d/*.csv": 1}.items():
        result = read(f"{http.url}/{path}")
        assert result.values["n"] == list(range(3000)) * count
        assert (result.source.paths, result.source.is_rereadable) == ([], True)


def test_parquet_splits_use_range_requests(read, http):
    splits = pickle.loads(pickle.dumps(open_source(f"{http.url}/d/2.parquet").split(1)))
    http.requests.clear()
    assert [read(split).values["n"][0] for split in splits] == [0, 1000, 2000]
    assert any(byte_range for _, byte_range in http.requests)


@pytest.mark.parametrize("sends_length", [True, False])
@pytest.mark.parametrize("path", ["d/1.csv", "d/2.parquet", "t.gz"])
def test_a_dropped_connection_is_an_error(read, http, path, sends_length):
    splits = open_source(url := f"{http.url}/{path}").split(1)
    http.byte_limit, http.sends_length = CSV.index(b"\n500,") + 1, sends_length
    for source in url, splits[-1]:
        with pytest.raises(InputError, match="connection"):
            read(source)


def test_credentials_reach_only_the_server(http, tmp_path):
    base, query = http.url.replace("//", "//user:SECRET@"), "?signature=SECRET%2F%3D"
    http.files["/bad.csv"] = CSV + b"x,0.5\n"
    urls = [f"{base}/d/1.csv{query}", f"{base}/bad.csv{query}"]
    result = tamis.summarize(urls, 2, state=tmp_path / "s")
    assert all(path.endswith(query) for path, _ in http.requests)
    assert "bad.csv" in (text := f"{result} {result!r} {result.diagnostics}")
    assert "SECRET" not in text + (tmp_path / "s").read_text("latin-1")
    assert open_source(urls).split_by_file()[0].identity == f"{http.url}/d/1.csv"
    http.byte_limit = 100
    for path, cause in {"absent": "404", "private": "403", "d/1.csv": "connection"}.items():
        with pytest.raises(InputError, match=cause) as error:
            tamis.summarize(f"{base}/{path}{query}")
        assert "SECRET" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("s3://key:a/b+c@bucket/part-?.csv", "s3://bucket/part-?.csv"),
        ("https://a@b:p@ss@host:80/t.csv?token#x", "https://host:80/t.csv"),
        ("https://host:80/me@2.csv", "https://host:80/me@2.csv"),
        ("abfs://c/t.csv?sig=a/b", "abfs://c/t.csv"),
        ("a?b=c@d.csv", "a?b=c@d.csv"),
    ],
)
def test_redact_url(url, expected):
    assert redact_url(url) == expected


def test_s3_files_globs_and_partitions(read, s3):
    s3.pipe({"bucket/t/p=1/a.csv": CSV, "bucket/t/p=2/a.pq": PARQUET, "bucket/t/_SUCCESS": b""})
    for path in "t", "t/", "t/*", "t/p=?/a.*", "t/**":
        assert read(f"s3://bucket/{path}").values["p"] == [1] * 3000 + [2] * 3000
    source = open_source("s3://bucket/t/p=1/a.csv")
    stamp = source.get_stamp()
    assert source.get_stamp() == stamp
    s3.pipe("bucket/t/p=1/a.csv", CSV.replace(b"0.5", b"0.7"))
    assert (source.get_stamp() != stamp, read(source).values["x"][0]) == (True, 0.7)
    with pytest.raises(InputError, match=r"^s3://bucket/absent: .*no such file"):
        open_source("s3://bucket/absent")


def test_delta_on_s3(read, s3, tmp_path):
    deltalake.write_deltalake(tmp_path, TABLE)
    deltalake.DeltaTable(tmp_path).delete("n > 1")
    s3.put(f"{tmp_path}/", "bucket/delta", recursive=True)
    assert read("s3://bucket/delta").values["n"] == [0, 1]
