"""Which files a directory or glob expands to, and the partition columns in their paths."""

import gzip
import os
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import dataset, parquet

from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.raw_records import RawRecords
from tamis.io.sources import open_source


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tables_of_any_extension_are_read_and_other_files_are_not(read, save):
    members = {
        "1.csv": b"n,x\n1,0.5\n",
        "2.json": b'{"n": 2, "x": 0.5}\n',
        "3.txt": b"n\tx\n3\t0.5\n",
        "4.csv.1": b"n,x\n4,0.5\n",
        "5.json.gz": gzip.compress(b'[{"n": 5, "x": 0.5}]'),
        "README.txt": b"n,x\n9,9\n",
        "about.txt": b"These were measured in June.\nAsk Ana.\n",
        "datapackage.json": b'{"name": "d", "licence": "CC0"}',
        "_SUCCESS": b"",
    }
    with zipfile.ZipFile("d.zip", "w") as archive:
        for name, content in members.items():
            archive.write(save(content, f"d/{name}"), name)
    for result in read("d"), read("d.zip"):
        assert result.values["n"] == [1, 2, 3, 4, 5]
        assert "Skipped about.txt, datapackage.json" in result.messages


@pytest.mark.parametrize("source", ["d", "d/**", "d/**/*.csv", ["d", "d/a/1.csv", "./d/"]])
def test_each_file_is_read_once(read, save, source):
    save("n\n0\n", "d/0.csv"), save("n\n1\n", "d/a/1.csv"), save("n\n2\n", "outside/2.csv")
    save("n\n9\n", "sibling.csv")
    os.link("d/0.csv", "d/hard.csv")
    links = {"d/soft.csv": "0.csv", "d/latest": "a", "d/a/up": "..", "d/a/top": "../.."}
    for link, target in {**links, "d/z": "../outside", "d/broken.csv": "absent"}.items():
        os.symlink(target, link)
    assert read(source).values == {"n": [0, 1, 2]}


def test_a_glob_reads_both_files_and_directories(read, save):
    save("n\n0\n", "d/0.csv"), save("n\n1\n", "d/a/1.csv"), save("About", "d/README.md")
    assert read("d/*").values == {"n": [0, 1]}


@pytest.mark.parametrize("source", ["d", "d/*"])
def test_earlier_outputs_are_skipped_beside_other_tables(read, save, source):
    save("n\n1\n", "d/in.csv"), save("tamis_row,n\n0,1\n", "d/labels.csv")
    save('{"tamis_cluster":0,"n":1}\n', "d/o.jsonl"), save('{"tamis_state": 2}\n', "d/s.json")
    parquet.write_table(pa.table({"tamis_row": [0], "n": [1]}), "d/scores.parquet")
    result = read(source)
    assert result.values == {"n": [1]}
    assert "which Tamis wrote" in result.messages
    assert read("d/*s.*[vt]").values["tamis_row"] == [0, 0]


def test_exclude_applies_only_to_expansion(save):
    included, excluded = save("n\n1\n", "d/a.csv"), save("n\n2\n", "d/b.csv")
    for source in included.parent, included.parent / "*.csv":
        assert open_source(source, exclude=["d/b.csv", "absent"]).paths == [included]
    assert open_source([included.parent, excluded], exclude=[excluded]).paths[-1] == excluded


def test_identity_and_stamp_of_a_file(save):
    os.symlink(path := save("n\n1\n"), "link.csv")
    (file,) = open_source("link.csv").split_by_file()
    assert (file.identity, file.get_stamp()) == (str(path.resolve()), (4, path.stat().st_mtime_ns))


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.usefixtures("small_batches")
def test_partitions_are_those_of_pyarrow(read, file_format):
    sites = ["a b/c=é", None, "007"] * 1000
    table = pa.table({"x": [i + 0.5 for i in range(3000)], "site": sites, "year": [9, 10] * 1500})
    options = {"partitioning": ["site", "year"], "partitioning_flavor": "hive"}
    dataset.write_dataset(table, "run=1/lake", format=file_format, **options)
    expected = dataset.dataset("run=1/lake", format=file_format, partitioning="hive").to_table()
    paths = open_source("run=1/lake").paths
    for source in "run=1/lake", "run=1/lake/*", "run=1/lake/**/part*", paths:
        assert read(source).typed.sort_by("x") == expected.sort_by("x")
    splits = open_source("run=1/lake").split(1000)
    assert pa.concat_tables(read(s).typed for s in splits).sort_by("x") == expected.sort_by("x")


@pytest.mark.parametrize(
    ("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/properties", "Hudi")]
)
def test_unsupported_table_formats_are_refused(save, marker, name):
    os.makedirs("warehouse/t")
    save("{}", f"warehouse/t/{marker}"), save("n\n1\n", "warehouse/t/data/a.csv")
    for source in "warehouse", "warehouse/t", "warehouse/t/data", "warehouse/t/**/*.csv":
        with pytest.raises(InputError, match=f"Apache {name} table"):
            open_source(source)


@pytest.mark.parametrize("keys", [["1", "2"], ["a", "b"], ["2024-01-31", "2024-02-01"]])
def test_partitioned_text_is_parsed_once_and_keeps_its_cells(keys, tmp_path, monkeypatch):
    monkeypatch.setattr("tamis.io.limits.BATCH_BYTES", 20_000)
    expected = []
    for key in keys:
        rows = [{"x": f"{index}.50", "name": f"n{index % 7}", "p": key} for index in range(20_000)]
        lines = ["x,name", *(f"{row['x']},{row['name']}" for row in rows), ""]
        (directory := tmp_path / "table" / f"p={key}").mkdir(parents=True)
        (directory / "part.csv").write_text("\n".join(lines))
        expected += rows
    batches = list(open_source(tmp_path / "table").read_batches())
    assert all(isinstance(batch._original, RawRecords) for batch in batches)
    taken = RecordBatch.concat(batches).take(np.arange(0, 40_000, 7))
    assert [row | {"p": str(row["p"])} for row in taken.cells.to_pylist()] == expected[::7]
    assert taken.typed["x"].to_pylist() == [float(row["x"]) for row in expected[::7]]
    assert [str(p)[:10] for p in taken.typed["p"].to_pylist()] == [r["p"] for r in expected[::7]]
