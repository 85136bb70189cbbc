"""Row hashes are equal exactly where the values are."""

import numpy as np
import pyarrow as pa
import pytest

from tamis.features.row_hashing import hash_rows


def hash_column(values):
    return hash_rows(pa.table({"a": values})).tolist()


def test_hashes_group_rows_as_python_equality_does():
    rng = np.random.default_rng(0)
    choices = {
        "x": [0.5, 1.0, None],
        "y": [0.5, 1.0, None],
        "large": [2**63 - 1, 2**63 - 2, -(2**63), None],
        "text": ["", "ab", "ba", None],
        "list": [[], [1, 2], [2, 1], [None], None],
        "struct": [{"a": 1}, {"a": None}, None],
    }
    table = pa.table(
        {k: [v[i] for i in rng.integers(len(v), size=4000)] for k, v in choices.items()}
    )
    hashes, rows = hash_rows(table).tolist(), [*map(str, table.to_pylist())]
    assert len(set(hashes)) == len(set(rows)) == len(set(zip(hashes, rows, strict=True)))
    chunked = pa.concat_tables([table[:7], table[7:7], table[7:]])
    assert hash_rows(chunked, reversed(table.column_names)).tolist() == hashes


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([0, -3, None], pa.int8()), pa.array([-0.0, -3, np.nan], pa.float32())),
        (pa.array([2**63], pa.uint64()), pa.array([2.0**63])),
        (pa.array(["a", None, "a"]), pa.array(["a", None, "a"]).dictionary_encode()),
        (pa.array(["a", None]), pa.array(["a", None], pa.large_string())),
        (pa.array([1], pa.timestamp("s")), pa.array([1000], pa.timestamp("ms"))),
        (pa.array([[1, 2], None]), pa.array([[1, 2], None], pa.list_(pa.float32(), 2))),
        (pa.nulls(1), pa.array([None], pa.string())),
    ],
)
def test_the_representation_changes_no_hash(first, second):
    assert hash_column(first) == hash_column(second)


def test_a_grid_of_integers_has_no_collision():
    x, y = np.divmod(np.arange(250_000), 500)
    hashes = hash_rows(pa.table({"x": x, "y": y}))
    assert len(np.unique(hashes)) == len(hashes)
    assert np.mean(hashes < 2**60) == pytest.approx(1 / 16, rel=0.04)
