import gzip
import json
import pickle
import re

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from tamis.errors import InputError
from tamis.io.formats import text_splits
from tamis.io.sources import open_source

N = 30_000
ROWS = "".join(f"{n};{n:05};{'0,5' if n < 9 else '1.000'}\n" for n in range(N))
CSV = "Title\n\nn;code;x\n" + ROWS + "x;1;1\nTotal;;7\n"


def read_typed(table):
    return pa.concat_tables(batch.typed for batch in table.read_batches())


def check_splits(source, target_bytes=100_000):
    """Return the splits, after checking that they give the rows of the whole source."""
    table = open_source(source)
    splits = pickle.loads(pickle.dumps(table.split(target_bytes)))
    assert pa.concat_tables(map(read_typed, splits)) == read_typed(table)
    return splits


def test_text_is_split_between_lines(save):
    splits = check_splits(save(CSV))
    assert len(splits) > 3
    assert f"'x' on line {N + 4:,}" in " ".join(map(str, splits[-1].diagnostics))
    assert len(check_splits(save("".join(json.dumps({"n": n}) + "\n" for n in range(N))))) > 3


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode("utf-16"),
        CSV.replace("\n", "\r"),
        gzip.compress(CSV.encode(), 0),
        json.dumps([{"n": n} for n in range(N)], indent=1),
    ],
    ids=["utf-16", "cr", "gzip", "json"],
)
def test_unsplittable_formats_give_one_split(save, content):
    assert len(check_splits(save(content))) == 1


def test_row_groups_and_rows(tmp_path):
    parquet.write_table(pa.table({"n": range(N)}), tmp_path / "t.parquet", row_group_size=1000)
    np.save(tmp_path / "t.npy", np.arange(2.0 * N).reshape(N, 2))
    assert len(check_splits(tmp_path / "t.parquet")) > 1
    assert len(check_splits(tmp_path / "t.npy")) == 5


def test_later_files_take_the_first_ones_columns(save):
    paths = [save("code,n\n007,1\n"), save("N,Code\n,123\n", "b.csv")]
    assert len(check_splits(paths, target_bytes=1)) == 2
    assert [
        read_typed(split)["code"][0].as_py() for split in open_source(paths).split_by_file()
    ] == [
        "007",
        "123",
    ]


def test_a_pipe_cannot_be_split():
    with pytest.raises(InputError, match="standard input: a stream cannot be split"):
        open_source("-").split(1000)


def test_small_files_are_combined(save):
    paths = [save(f"n\n{n:03}\n", f"{n}.csv") for n in range(100)]
    splits = check_splits(paths, target_bytes=60)
    assert [split.paths for split in splits] == [paths[n : n + 10] for n in range(0, 100, 10)]
    assert [split.size_bytes for split in splits] == [60] * 10


@pytest.mark.parametrize("cell", ["two\nlines", "a\n1,b\n2,c\n", '""\n1,""x""', "\n", "1,x\n" * 30])
def test_quoted_text_is_split_between_records(save, cell):
    assert (
        len(check_splits(save("n,text\n" + "".join(f'{n},"{cell}"\n' for n in range(N))), 70_001))
        > 2
    )


def test_planning_does_not_read_past_the_first_batch(save, monkeypatch):
    monkeypatch.setattr("tamis.io.limits.BATCH_BYTES", 50_000)
    splits = open_source(save(b"n,text\n" + b'1,"x"\n' * 200_000 + b'2,"open\n')).split(1)
    assert len(splits) > 8
    with pytest.raises(InputError, match="line 200,002: a quote is opened"):
        read_typed(splits[-1])


def test_a_boundary_inside_a_quoted_cell_is_an_error(save, monkeypatch):
    def find_line_start(file, offset, dialect):
        file.seek(offset - 1)
        file.readline()
        return file.tell()

    monkeypatch.setattr(text_splits, "_find_record_start", find_line_start)
    splits = open_source(save('n,text\n1,"' + "2,x\n" * 100_000 + '"\n3,y\n')).split(100_000)
    with pytest.raises(InputError, match="without splitting it"):
        read_typed(splits[0])


def test_a_distant_split_numbers_lines_from_its_offset(save, monkeypatch):
    monkeypatch.setattr(text_splits, "MAX_COUNTED_BYTES", 0)
    invalid = next(d for d in check_splits(save(CSV))[-1].diagnostics if d.code == "invalid_value")
    position = re.search(r"line ([\d,]+) after byte ([\d,]+)", str(invalid))
    line, offset = (int(number.replace(",", "")) for number in position.groups())
    assert CSV[offset:].splitlines()[line - 1] == "x;1;1"
    assert invalid.line is None
