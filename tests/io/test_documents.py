import json
from datetime import datetime

import pandas as pd
import pytest

from tamis import InputError
from tamis.io import limits
from tamis.io.sources import open_source

VALUES = {"k": ["é", "b", None], "n": [1, 2, 3], "x": [0.5, None, 2.5], "y": [4, 5, 6]}
FRAME = pd.DataFrame(VALUES)
RECORDS = json.loads(FRAME.to_json(orient="records"))
LISTS = [list(record.values()) for record in RECORDS]
LAYOUTS = {
    "wrapped": {"data": RECORDS},
    "beside details": {"n": 3, "tags": ["a"], "links": [{"next": None}], "data": RECORDS},
    "wrapped twice": {"ok": True, "result": {"total": 3, "records": RECORDS}},
    "lists by column": VALUES,
    "wrapped columns": {"units": {"x": "m"}, "hourly": VALUES},
    "lists under a header": [list(VALUES), *LISTS],
    "wrapped lists": {"range": "A1:D4", "values": [list(VALUES), *LISTS]},
    **{name: json.loads(FRAME.to_json(orient=name)) for name in ("columns", "index", "split")},
    "table": json.loads(FRAME.to_json(orient="table", index=False)),
}


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_table(read_text, save, layout, indent):
    text = json.dumps(LAYOUTS[layout], indent=indent) + "\n"
    assert read_text(text).values == VALUES
    [batch] = open_source(save(text), live=True).read_batches()
    assert batch.typed.to_pydict() == VALUES


def test_the_path_of_the_rows_is_reported(read_text):
    assert "under 'result.records'" in read_text(json.dumps(LAYOUTS["wrapped twice"])).messages


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_row_labels_become_a_column(read_text, orient):
    days = [datetime(2024, 1, day) for day in (1, 2, 3)]
    text = FRAME.set_axis(days).to_json(orient=orient, date_format="iso")
    assert read_text(text).values == {"index": days, **VALUES}
    named = FRAME[["n", "y"]].set_axis([*"pqr"]).to_json(orient=orient)
    assert read_text(named).values == {"index": [*"pqr"], "n": [1, 2, 3], "y": [4, 5, 6]}


@pytest.mark.parametrize("text", ["[1, 2, 3]", '{"n": [1, 2, 3]}', FRAME.n.to_json()])
def test_scalars_are_one_column(read_text, text):
    assert read_text(text).values == {"value": [1, 2, 3]}


def test_lists_of_mixed_cells_are_rows(read_text):
    assert list(read_text(json.dumps(LISTS)).values.values()) == list(VALUES.values())
    assert read_text("\n".join(map(json.dumps, [list(VALUES), *LISTS]))).values == VALUES


def test_records_that_hold_lists_stay_records(read_text):
    record = json.dumps({"id": 1, "items": [{"a": 1}, {"a": 2}]})
    for between in ("\n", ",\n", "\r\n\r\n"):
        assert read_text(record + between + record).values["id"] == [1, 1]
    single = read_text('{"id": 1, "e": [1, 2]}')
    assert single.values == {"id": [1], "e": [[1, 2]]}
    assert "one row" in single.messages


@pytest.mark.usefixtures("small_batches")
def test_a_long_object_is_not_split(save):
    path = save('{"data": [\n' + ",\n".join(f'{{"n": {n}}}' for n in range(30_000)) + "\n]}\n")
    [part] = open_source(path).split(1000)
    assert [n for b in part.read_batches() for n in b.typed["n"].to_pylist()] == list(range(30_000))


@pytest.mark.usefixtures("small_batches")
def test_an_object_that_cannot_be_read_is_named(read_text, monkeypatch):
    text = json.dumps({"data": RECORDS * 500}, indent=1)
    with pytest.raises(InputError, match="line 5: the JSON is broken"):
        read_text(text.replace('"n"', "n", 1))
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 10_000)
    with pytest.raises(InputError, match=r"one JSON value of over .* JSON Lines"):
        read_text(text)


@pytest.mark.parametrize("variant", ["# one\n# two\n\n{}\n", "// one\n{}\n", "```json\n{}\n```\n"])
def test_comments_around_json_are_skipped(read_text, variant):
    indented = [json.dumps(each, indent=1) for each in (RECORDS, {"data": RECORDS})]
    for text in "\n# between\n".join(map(json.dumps, RECORDS)), *indented:
        result = read_text(variant.format(text))
        assert result.values == VALUES
        assert "comments above" in result.messages
