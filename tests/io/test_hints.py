"""Type hints, which carry the decisions of one source to the next."""

import pickle
from datetime import datetime

import pyarrow as pa
import pytest

from tamis.io.inference.hints import TypeHints
from tamis.io.sources import open_source
from tamis.serialization import StateError, StateReader

FIRST_FILE = "site;day;x;code\n" + "a;25/01/2024;1,5;007\n" * 30


@pytest.fixture
def hints(read_text):
    return read_text(FIRST_FILE).source.type_hints


@pytest.fixture
def read_hinted(save, hints):
    def read_hinted(text, live=False):
        source = open_source(save(text, "next.csv"), live=live)
        source.type_hints = hints
        (split,) = source.split_by_file()
        return pa.concat_tables(batch.typed for batch in split.read_batches()).to_pydict(), split

    return read_hinted


def test_hints_survive_a_state_and_a_pickle(hints, save):
    assert open_source(save(FIRST_FILE)).type_hints is None
    assert hints.names == ["site", "day", "x", "code"]
    assert TypeHints.from_state(StateReader(hints.to_state())) == hints
    assert pickle.loads(pickle.dumps(hints)) == hints
    with pytest.raises(StateError, match="date_orders"):
        TypeHints.from_state(StateReader(hints.to_state() | {"date_orders": ["x"] * 4}))


def test_ambiguous_cells_follow_the_hints(read_hinted):
    values, _ = read_hinted("Code;X;day\n123;1,234;01/02/2024\n124;ERR;01/02/2024\n")
    assert values == {"Code": ["123", "124"], "X": [1.234, None], "day": [datetime(2024, 2, 1)] * 2}


def test_evidence_overrules_the_hints(read_hinted):
    values, _ = read_hinted("day,x,new\n01/02/2024,1.234,u\n01/25/2024,2.500,v\n")
    assert values["day"][0] == datetime(2024, 1, 2)
    assert (values["x"], values["new"]) == ([1.234, 2.5], ["u", "v"])
    assert read_hinted("site;x\n" + "a;red\nb;blue\n" * 20)[0]["x"][:2] == ["red", "blue"]


@pytest.mark.parametrize("start", ["", "5;008\n", "site;day;x;code\n"])
def test_rotated_file_needs_no_header(read_hinted, start):
    values, source = read_hinted(start + "b;01/02/2024;ERR;1\nb;01/02/2024;2,5;2\n", live=True)
    assert (values["site"], values["x"]) == (["b", "b"], [None, 2.5])
    assert ("fragment" in str([*map(str, source.diagnostics)])) == (start == "5;008\n")


def test_header_with_other_names_is_a_header(read_hinted):
    assert list(read_hinted("a;b;c;d\nb;01/02/2024;2,5;2\n", live=True)[0]) == [*"abcd"]


def test_rotated_file_can_have_an_appended_column(read_hinted):
    values, _ = read_hinted("b;01/02/2024;2,5;2;new\n" * 2, live=True)
    assert (values["x"], values["column_4"]) == ([2.5] * 2, ["new"] * 2)
