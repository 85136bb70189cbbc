"""Record boundaries in text, with the csv and json modules as oracles."""

import csv
import io
import json
import random

import pytest

from tamis import InputError
from tamis.io import limits
from tamis.io.options import ReadOptions
from tamis.io.sources import open_source

LETTERS = ["a", "é", "字", " ", '"', '"', "\n", "\r\n", ",", ";", "\t", "0", "'", "}", "{", "]"]


def read_rows(*tables):
    batches = [batch for table in tables for batch in table.read_batches()]
    return [[cell or "" for cell in row.values()] for b in batches for row in b.cells.to_pylist()]


def generate_text(rng, letters=LETTERS):
    return "".join(rng.choices(letters, k=rng.randrange(7)))


def generate_cell(rng, sep):
    """Return a quoted cell, or an unquoted one that can contain a literal quote."""
    text = generate_text(rng)
    if rng.random() < 0.5:
        return '"' + text.replace('"', '""') + '"'
    return "".join(letter for letter in "x" + text if letter not in (sep, "\r", "\n"))


@pytest.mark.parametrize("seed", range(6))
def test_records_are_those_of_the_csv_module_wherever_blocks_end(seed, tmp_path, monkeypatch):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    for _ in range(40):
        sep, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
        rows = [
            [f"r{n}", generate_cell(rng, sep), generate_cell(rng, sep)]
            for n in range(rng.randrange(1, 40))
        ]
        text = end.join(map(sep.join, [["id", "a", "b"], ["r", "x", "y"], *rows]))
        text += rng.choice(["", end, end * 2])
        path.write_bytes(text.encode())
        monkeypatch.setattr(limits, "BATCH_BYTES", rng.choice([17, 64, 301, 1 << 20]))
        expected = list(filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=sep)))
        options = ReadOptions(sep=sep, header=True, skip=0, encoding="utf-8")
        assert read_rows(open_source(path, options)) == expected[1:], text


@pytest.mark.parametrize("seed", range(3))
def test_any_text_is_read_or_gives_a_one_line_error(seed, tmp_path, monkeypatch):
    rng, path, success_count = random.Random(seed), tmp_path / "t.csv", 0
    letters = [*LETTERS, *"\r\0\\#[:.-1\n\n,,", "2024-01-31", "Total", "sep=", '{"a":', "\ufeff"]
    for _ in range(400):
        data = "".join(generate_text(rng, letters) for _ in range(rng.randrange(20))).encode()
        path.write_bytes(data[: rng.choice([None, -1])])
        monkeypatch.setattr(limits, "BATCH_BYTES", rng.choice([17, 1 << 20]))
        try:
            rows, message = read_rows(open_source(path, live=rng.random() < 0.3)), f"{path}: "
        except InputError as error:
            rows, message = [], str(error)
        assert message.startswith(f"{path}: "), data
        assert "\n" not in message, data
        assert len(rows) <= data.count(b"\n") + data.count(b"\r") + data.count(b"]") + 1, data
        success_count += bool(rows)
    assert success_count > 100


@pytest.mark.parametrize("variant", ["lines", "array", "indented", "in a row", "wrapped"])
def test_records_are_those_of_the_json_module_wherever_blocks_end(variant, tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "t.json"
    letters = [*LETTERS, "\\", "\u2028", "\x85", "😀"]
    for _ in range(40):
        rows = [
            ["x" + generate_text(rng, letters) for _ in "ab"] for _ in range(rng.randrange(2, 30))
        ]
        records, plain = [dict(zip("ab", row, strict=True)) for row in rows], rng.random() < 0.5
        text = {
            "lines": "\n".join(json.dumps(each, ensure_ascii=plain) for each in records),
            "array": json.dumps(records, ensure_ascii=plain),
            "indented": json.dumps(records, ensure_ascii=plain, indent=1),
            "in a row": "\n".join(json.dumps(each, indent=1) for each in records),
            "wrapped": json.dumps({"data": records}, ensure_ascii=plain),
        }[variant]
        path.write_bytes(text.encode())
        monkeypatch.setattr(limits, "BATCH_BYTES", rng.choice([17, 64, 301, 1 << 20]))
        assert read_rows(open_source(path, ReadOptions(encoding="utf-8"))) == rows, text


@pytest.mark.parametrize("seed", range(4))
def test_splits_give_the_rows_of_the_csv_module(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    rows = [[f"r{n}", "x" * rng.randrange(1, 200)] for n in range(3000)]
    for index in [[], [600], [2900], range(0, 3000, 7)][seed]:
        rows[index][1] = 'a "b",\nr1,c\n' * 500 if seed < 3 else "a\nr1,c"
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *rows])
    splits = open_source(path).split(1)
    assert read_rows(*splits) == rows
    assert seed or len(splits) > 2
