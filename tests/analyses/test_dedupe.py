import csv
import json
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import tamis
from tamis.analyses.dedupe import sparse as sparse_search
from tamis.analyses.dedupe.exact import RepeatFinder
from tamis.analyses.dedupe.spill import SpillFile
from tamis.io import blocks
from tests.naive.dedupe import (
    compute_cosines,
    find_exact_duplicates,
    find_leaks,
    find_near_duplicates,
)

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


@pytest.fixture(params=[False, True], ids=["one_block", "many_blocks"])
def block_size(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(blocks, "_MIN_BLOCK_ROWS", 1)
        monkeypatch.setattr(blocks, "_MAX_BLOCK_ROWS", 97)
        monkeypatch.setattr(sparse_search, "_BLOCK_ROWS", 200)


class WordCountModel:
    """Counts the words w0 to w39, and knows no other."""

    def __init__(self):
        self.texts = []

    def encode(self, texts):
        self.texts += texts
        return [[text.split().count(f"w{index}") for index in range(40)] for text in texts]


def create_vectors(seed, row_count=500, width=32):
    rng = np.random.default_rng(seed)
    X = np.random.default_rng(0).normal(size=(150, width))[rng.integers(150, size=row_count)]
    X = (X + 0.33 * rng.normal(size=X.shape)) * rng.uniform(0.1, 10, (row_count, 1))
    X[rng.integers(row_count, size=60)] = X[rng.integers(row_count, size=60)]
    return X


def create_texts(seed, row_count=400):
    rng = np.random.default_rng(seed)
    words = np.random.default_rng(0).integers(40, size=(120, 9))[rng.integers(120, size=row_count)]
    words[::2, 0] = rng.integers(40, size=len(words[::2]))
    return [" ".join(f"w{word}" for word in row) for row in words]


def get_pairs(result):
    return dict(zip(result.indices.tolist(), result.match_indices.tolist(), strict=True))


def check_pairs(result, X, threshold, reference=None):
    cosines = compute_cosines(X, X if reference is None else reference)
    assert result.similarities == pytest.approx(cosines[result.indices, result.match_indices], 1e-5)
    assert (result.similarities >= threshold - 1e-6).all()
    if reference is None:
        assert (result.match_indices < result.indices).all()
        assert not np.isin(result.match_indices, result.indices).any()


def write_file(name, text):
    with open(name, "w", newline="", encoding="utf-8") as file:
        file.write(text)
    return name


def read_rows(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def run_command(*arguments, stdin=""):
    command = [sys.executable, "-m", "tamis", "dedupe", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("threshold", [None, 0.8])
def test_vectors_agree_with_all_pairs(block_size, threshold):
    X = create_vectors(1)
    result = tamis.dedupe(X, threshold=threshold)
    assert result.indices.tolist() == find_near_duplicates(X, threshold or 0.9)
    check_pairs(result, X, threshold or 0.9)
    frame = pd.DataFrame({"price": np.arange(len(X)) / 3, "embedding": list(X)})
    assert get_pairs(tamis.dedupe(frame, threshold=threshold)) == get_pairs(result)
    assert result.to_pandas()["tamis_match"].tolist() == result.match_indices.tolist()
    assert sorted([*result.kept_indices, *result.indices]) == list(range(len(X)))


def test_vector_leaks_agree_with_all_pairs(block_size):
    X, reference = create_vectors(1), create_vectors(2, 200)
    X[:5] = X[300:305] = reference[:5]
    for other in reference, pd.DataFrame(reference):
        result = tamis.dedupe(X, reference=other)
        assert result.indices.tolist() == find_leaks(X, reference, 0.9)
        check_pairs(result, X, 0.9, reference)
    with pytest.raises(tamis.InputError, match="vectors of 9 numbers, not 32"):
        tamis.dedupe(X, reference=reference[:, :9])


def test_wide_sparse_vectors_agree_with_all_pairs(block_size):
    X = create_vectors(3)
    X[np.abs(X) < 0.5 * X.std(axis=1, keepdims=True)] = 0
    matrix = sparse.hstack([sparse.csr_array((len(X), 50_000)), sparse.csr_array(X)]).tocsr()
    result = tamis.dedupe(matrix)
    assert result.indices.tolist() == find_near_duplicates(X, 0.9)
    check_pairs(result, X, 0.9)
    leaks = tamis.dedupe(matrix[:200], reference=matrix[200:])
    assert leaks.indices.tolist() == find_leaks(X[:200], X[200:], 0.9)


def test_vectors_without_direction_match_only_if_equal():
    X = np.eye(16)[:6]
    X[0] = X[3] = 0
    X[1, 9] = X[4, 9] = np.nan
    assert get_pairs(tamis.dedupe(X)) == {3: 0}


@pytest.mark.parametrize(("width", "offset"), [(3, 0), (12, 50)])
def test_array_of_measurements_is_compared_exactly(width, offset):
    X = offset + np.random.default_rng(0).normal(size=(300, width))
    X[200] = X[7]
    assert get_pairs(tamis.dedupe(X)) == {200: 7}
    assert tamis.dedupe(X, threshold=0.9).indices.tolist() == find_near_duplicates(X, 0.9)


def test_texts_agree_with_all_pairs_and_are_embedded_once(block_size):
    texts, model = create_texts(1), WordCountModel()
    result = tamis.dedupe(texts, model=model, threshold=0.87, pairs="pairs.csv", output="kept.csv")
    assert sorted(model.texts) == sorted(set(texts))
    X = model.encode(texts)
    assert result.indices.tolist() == find_near_duplicates(X, 0.87)
    check_pairs(result, X, 0.87)
    header, *rows = read_rows("pairs.csv")
    assert header == ["tamis_row", "tamis_match", "tamis_similarity", "text", "match_text"]
    assert [row[3:] for row in rows] == [[texts[i], texts[j]] for i, j in get_pairs(result).items()]
    assert read_rows("kept.csv")[1:] == [[texts[index]] for index in result.kept_indices]
    assert get_pairs(tamis.dedupe(iter(texts), exact=True)) == find_exact_duplicates(texts)


def test_labels_beside_text_must_be_equal_unless_text_is_named(block_size):
    texts, options = create_texts(2), {"model": WordCountModel(), "threshold": 0.87}
    labels = np.random.default_rng(0).integers(3, size=len(texts))
    frame = pd.DataFrame(
        {"id": range(len(texts)), "body": texts, "topic": np.array([*"abc"])[labels]}
    )
    X = options["model"].encode(texts)
    result = tamis.dedupe(frame, **options)
    assert result.indices.tolist() == find_near_duplicates(X, 0.87, labels)
    assert result.compared == ["body", "topic"]
    assert "body as text" in result.notes[0]
    named = tamis.dedupe(frame, text="body", **options)
    assert named.indices.tolist() == find_near_duplicates(X, 0.87)
    leaks = tamis.dedupe(frame[:150], reference=texts[150:], **options)
    assert leaks.indices.tolist() == find_leaks(X[:150], X[150:], 0.87)


def test_missing_text_does_not_match_unless_the_rows_are_equal():
    frame = pd.DataFrame({"body": [None, None, None, "x y", "x y", "y z"], "n": [1, 2, 1, 3, 4, 5]})
    assert get_pairs(tamis.dedupe(frame, text="body", model=WordCountModel())) == {2: 0, 4: 3}


def test_real_model_separates_texts_of_unknown_tokens():
    pytest.importorskip("model2vec_rs")
    texts = [
        "Where is my card?",
        "where is my card",
        "ᚠᚢ",
        "ᚦᚨ",
        "ᚠᚢ",
        "再见了?",
        "你好吗?",
        "😀!",
        "😡!",
    ]
    result = tamis.dedupe(texts)
    assert get_pairs(result) == {1: 0, 4: 2}
    assert "where is my card" in repr(result)


def test_table_agrees_with_a_dictionary_of_rows(block_size):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "order_id": rng.permutation(600),
            "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(600)],
            "city": rng.choice(["Oslo", "Lima", None], 600),
            "price": rng.integers(20, size=600) / 4,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9, size=600), "D"),
        }
    )
    expected = find_exact_duplicates(map(str, frame.iloc[:, 2:].to_numpy().tolist()))
    frame.to_csv("table.csv", index=False)
    for source in frame, "table.csv", iter([frame[:250], frame[250:]]):
        assert get_pairs(tamis.dedupe(source)) == expected
    by_city = find_exact_duplicates(map(str, frame["city"]))
    assert get_pairs(tamis.dedupe(frame, columns="city")) == by_city
    assert get_pairs(tamis.dedupe(frame, ignore="price,day")) == by_city
    assert not len(tamis.dedupe(frame, columns="order_id,city").indices)


@pytest.mark.parametrize(
    "column",
    [
        {"price": range(300)},
        {"timestamp": range(1_700_000_000, 1_700_000_300)},
        {"created": pd.date_range("2024", periods=300, freq="s")},
        {"email": [f"user{index}@example.org" for index in range(300)]},
        {"index": np.arange(300) ** 2},
        {"grid_id": np.arange(300) + 0.5},
        {"amount": [Decimal(10**18 + index) / 100 for index in range(300)]},
        {"time": [f"2024-01-01 00:00:00.{index:09}" for index in range(300)]},
        {"position": [[10.0 + index, 50.0] for index in range(300)]},
        {"account": 2**60 + np.arange(300)},
    ],
    ids=lambda column: next(iter(column)),
)
def test_distinct_values_are_not_identifiers(column):
    frame = pd.DataFrame({**column, "kind": "a"})
    frame.to_csv("table.csv", index=False)
    assert not len(tamis.dedupe(frame).indices)
    assert not len(tamis.dedupe("table.csv").indices)


def test_foreign_key_that_repeats_late_is_content(block_size):
    frame = pd.DataFrame({"user_id": [*range(299), 0], "rating": [1] * 299 + [2]})
    assert not len(tamis.dedupe(frame).indices)


@pytest.mark.parametrize("rare_cells", [("007", "07"), ("pending", "refused"), ("$7", "€7")])
def test_cells_that_parse_to_one_value_stay_distinct(rare_cells):
    cells = [*map(str, range(100, 400)), *rare_cells, "7", "", "7"]
    write_file("table.csv", "code,kind\n" + "".join(f"{cell},a\n" for cell in cells))
    assert get_pairs(tamis.dedupe("table.csv")) == {304: 302}
    assert get_pairs(tamis.dedupe({"code": [5, 7], "kind": ["a"] * 2}, reference="table.csv")) == {
        1: 302
    }


def test_threshold_compares_encoded_rows():
    X = np.random.default_rng(0).normal(size=(200, 30))
    X[150:] = X[:50] + 0.01
    frame = pd.DataFrame(X * np.arange(1, 31) + 1000).add_prefix("x")
    assert not len(tamis.dedupe(frame).indices)
    assert get_pairs(tamis.dedupe(frame, threshold=0.99)) == {150 + i: i for i in range(50)}
    assert tamis.dedupe(frame[140:], reference=frame[:140], threshold=0.99).indices.tolist() == [
        *range(10, 60)
    ]


def test_reference_may_have_another_format_and_column_order():
    write_file("test.csv", "id,a,b,day\n1,1.50,x,2024-01-02\n2,2,y,2024-01-03\n3,2,y,2024-01-03\n")
    days = pd.to_datetime(["2024-01-01", "2024-01-02"])
    train = pd.DataFrame({"B": ["y", "x"], "day": days, "a": [2, 1.5], "label": [0, 1]})
    train.to_parquet("train.parquet")
    result = tamis.dedupe("test.csv", reference="train.parquet", pairs="pairs.jsonl")
    assert get_pairs(result) == {0: 1}
    with open("pairs.jsonl") as file:
        assert json.load(file)["match_label"] == 1
    with pytest.raises(tamis.InputError, match="lacks the columns b"):
        tamis.dedupe("test.csv", reference=train.drop(columns="B"))


def test_kept_rows_are_written_unchanged():
    lines = ["zip,price,note\n", "007,1.50,=A1\n", '010,2e3,"a,b"\n', "007,1.50,=A1\n", "1,NA,-x\n"]
    tamis.dedupe(write_file("table.csv", "".join(lines)), output="kept.csv", pairs="pairs.csv")
    with open("kept.csv", newline="") as file:
        assert list(file) == lines[:3] + lines[4:]
    assert read_rows("pairs.csv")[1] == ["2", "0", "1", *["007", "1.50", "'=A1"] * 2]
    tamis.dedupe("table.csv", output="kept.parquet")
    assert pd.read_parquet("kept.parquet")["zip"].tolist() == ["007", "010", "1"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_outputs_without_rows(suffix):
    write_file("table.csv", "a,b\n1,x\n2,y\n")
    tamis.dedupe("table.csv", reference="table.csv", output=f"kept{suffix}")
    tamis.dedupe("table.csv", pairs=f"pairs{suffix}")
    read = {".csv": pd.read_csv, ".parquet": pd.read_parquet}.get(suffix, lambda p: list(open(p)))  # noqa: SIM115
    assert len(read(f"kept{suffix}")) == len(read(f"pairs{suffix}")) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "table.csv"}, "also an input"),
        ({"reference": "train.csv", "pairs": "train.csv"}, "also an input"),
        ({"output": "out.csv", "pairs": "out.csv"}, "also an input or output"),
        ({"threshold": 90}, "threshold must be above 0 and at most 1, not 90"),
        ({"threshold": float("nan")}, "threshold must be"),
        ({"threshold": 0.9, "exact": True}, "exact takes no threshold"),
        ({"ignore": "a,b"}, "no column is left"),
        ({"text": "c"}, "no column 'c'"),
    ],
)
def test_invalid_options(options, message):
    for name in "table.csv", "train.csv":
        write_file(name, "a,b\n1,x\n1,x\n")
    with pytest.raises(tamis.InputError, match=message):
        tamis.dedupe("table.csv", **options)
    assert len(read_rows("table.csv")) == len(read_rows("train.csv")) == 3


def test_state_is_refused():
    tamis.summarize(create_vectors(0, 50), 2, state="rows.tamis")
    with pytest.raises(tamis.InputError, match="a state holds few"):
        tamis.dedupe("rows.tamis")


def test_list_of_paths_names_files():
    paths = [write_file(name, "a,b\n1,x\n") for name in ("first.csv", "second.csv")]
    assert get_pairs(tamis.dedupe(paths)) == {1: 0}
    with pytest.raises(tamis.InputError, match="third"):
        tamis.dedupe([*paths, "third.csv"])


def test_dask_collections():
    array, X = pytest.importorskip("dask.array"), create_vectors(1)
    assert get_pairs(tamis.dedupe(array.from_array(X, (200, 9)))) == get_pairs(tamis.dedupe(X))
    frame = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame({"a": [1, 2, 1]}), 2)
    assert get_pairs(tamis.dedupe(frame)) == {2: 0}


def test_nested_columns_are_compared():
    table = pa.table({"tags": [["a"], ["a", "b"], ["a"]], "data": [b"x", b"x", b"x"]})
    assert get_pairs(tamis.dedupe(table)) == {2: 0}


@pytest.mark.parametrize("buffer_rows", [64, 10_000])
def test_spilled_fingerprints_use_all_128_bits(buffer_rows):
    rng = np.random.default_rng(0)
    first_halves = rng.integers(2**64, size=60, dtype=np.uint64)
    fingerprints = np.stack(
        [rng.choice(first_halves, 900), rng.integers(5, size=900, dtype=np.uint64)], 1
    )
    with SpillFile() as spill:
        finder = RepeatFinder(spill, buffer_rows)
        for part in np.array_split(fingerprints, 31):
            finder.update(part)
        pairs = dict(zip(*finder.finish(), strict=True))
    assert pairs == find_exact_duplicates(map(bytes, fingerprints))


def test_command_filters_a_pipe():
    process = run_command("--pairs", "pairs.csv", stdin="id,a\n1,x\n2,y\n3,x\n")
    assert process.stdout == "id,a\n1,x\n2,y\n"
    assert "1 of 3 rows" in process.stderr
    assert "id (identifiers)" in process.stderr
    assert read_rows("pairs.csv")[1] == ["2", "0", "1", "3", "x", "1", "x"]


def test_command_keeps_plain_text_as_lines():
    lines = ['- disk "a" is full, retrying\n', "user logged in\n"]
    write_file("app.log", "".join(lines * 3))
    assert run_command("app.log", "--exact").stdout == "".join(lines)


def test_short_names_beside_labels_are_not_embedded():
    frame = pd.DataFrame({"name": [f"Ada Smith {index}" for index in range(99)], "city": "Oslo"})
    assert tamis.dedupe(frame).threshold is None
