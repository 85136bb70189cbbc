"""The option `drop`, whose columns must reach nothing that is kept or shown."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tamis
from tamis.cli import main
from tamis.errors import InputError
from tamis.persistence.file import read_state

ROWS = [{"x": n % 17 + 0.5, "Token": f"SECRET{n}", "k": "ab"[n % 2]} for n in range(400)]
LINES = [",".join(map(str, row.values())) + "\n" for row in ROWS]
CSV = "x,Token,k\n" + "".join(LINES)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", ["csv", "ragged", "jsonl", "parquet", "rows", "arrow", "files"])
def test_dropped_cells_reach_no_batch_or_diagnostic(read, save, tmp_path, kind):
    pq.write_table(table := pa.Table.from_pylist(ROWS), tmp_path / "t.parquet")
    ragged = "By SECRET\n" + CSV + "SECRET,a\n1,5,SECRET,a\n" + LINES[0] + "# SECRET\n"
    source = {
        "csv": save(CSV),
        "ragged": save(ragged, "ragged.csv"),
        "jsonl": save("\n".join(map(str, ROWS)).replace("'", '"'), "t.jsonl"),
        "parquet": tmp_path / "t.parquet",
        "rows": ROWS,
        "arrow": table,
        "files": [save(CSV), save("TOKEN,k,x\nSECRET,a,1\n", "next.csv")],
    }[kind]
    result = read(source, drop="token")
    assert list(result.values) == ["x", "k"]
    assert result.values["x"][:400] == [row["x"] for row in ROWS]
    kept = result.batches, result.source.diagnostics, result.source.type_hints
    assert b"SECRET" not in pickle.dumps(kept)


def test_dropped_cells_reach_no_file(save, tmp_path):
    path, state = save(CSV + LINES[0].strip()), tmp_path / "s.tamis"
    result = tamis.cluster(path, 2, drop=["token"], state=state, labels=tmp_path / "labels.csv")
    assert not main(["report", str(path), "--drop", "token", "-o", f"{tmp_path}/report.html"])
    contents = [(tmp_path / name).read_bytes() for name in ("labels.csv", "report.html")]
    contents.append(pickle.dumps(read_state(state)))
    assert b"SECRET" not in b"".join([*contents, str(result).encode()])


@pytest.mark.parametrize(
    ("drop", "cause"), [("tokn", "did you mean 'Token'"), ("x,k,token", "every")]
)
def test_invalid_names_are_refused(read_text, drop, cause):
    with pytest.raises(InputError, match=cause):
        read_text(CSV, drop=drop)
