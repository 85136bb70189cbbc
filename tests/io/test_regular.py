"""The typed parse on the pool, with the in-order parse of strings as its oracle."""

import random
import threading

import pyarrow as pa
import pytest

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.batch import RecordBatch
from tamis.io.formats.regular import RegularParser
from tamis.io.raw_records import RecordFormat
from tamis.io.sources import open_source

GENERATORS = [
    lambda rng: f"{rng.gauss(0, 9):.4f}",
    lambda rng: f"{rng.gauss(0, 9):.2e}",
    lambda rng: str(rng.randrange(-99, 999)),
    lambda rng: f'"{rng.uniform(0, 99):.2f}"'.replace(".", ","),
    lambda rng: f"${rng.randrange(99)}",
    lambda rng: rng.choice(["red", " é ", '"a,b"', '"two\nlines"', '"say ""x"""', '5" nail']),
    lambda rng: f"2024-03-{rng.randrange(1, 29):02}T10:00:00Z",
    lambda rng: f"{rng.randrange(1, 14):02}/02/2024",
    lambda rng: rng.choice(["true", "FALSE"]),
    lambda rng: f"[{rng.randrange(9)} 2.5]",
    lambda rng: "",
]
IRREGULAR_CELLS = [
    *["oops", "NAN", "-nan", "nan(1)", "-", " ", "inf", "+5", " 7 ", "0x10", "1.234", "1e3", '""'],
    *["\ufeff1", "\xa0", "1\r2", "02/25/2024", "2024-02-30", "[1]", '"1,5"', '"NA"', '"a"b'],
]


def generate_csv(rng):
    sep, terminator = rng.choice(",,;\t"), rng.choice(["\n", "\r\n"])
    generators = rng.choices(GENERATORS, k=rng.randrange(1, 6))
    header = sep.join(rng.choice(["c", "c", "202"]) + str(n) for n in range(len(generators)))
    suffix, rate = rng.choice(["", "", "", sep]), rng.choice([0, 0.001, 0.004])
    lines = [header + suffix]
    for _ in range(3000):
        cells = [rng.choice(["", "NA"]) if rng.random() < 0.02 else g(rng) for g in generators]
        if rng.random() < rate:
            cells[rng.randrange(len(cells))] = rng.choice(IRREGULAR_CELLS)
        lines.append(sep.join(cells) + suffix)
        if rng.random() < rate:
            blank_row = sep * (len(cells) - 1) + suffix
            ragged_rows = [cells[0], lines[-1] + "NA", lines[-1] + sep + "9"]
            lines.append(rng.choice([lines[0], "", "  ", blank_row, "# note", *ragged_rows]))
    data = (terminator.join(lines) + rng.choice(["", terminator + "Total"])).encode()
    return data if rng.random() < 0.95 else data[:9000] + b"\x81" + data[9000:]


def read_outcome(path):
    source = open_source(path)
    try:
        batches = list(source.read_batches())
    except InputError as error:
        return str(error)
    rows = RecordBatch.concat(batches)
    sample = rows.take(range(0, len(rows), 7))
    assert sample.cells.to_pylist() == rows.cells.to_pylist()[::7]
    return [(batch.typed, batch.cells) for batch in batches], source.diagnostics


@pytest.mark.parametrize("seed", range(60))
def test_typed_parsing_gives_the_same_rows_and_diagnostics(seed, save, monkeypatch):
    rng = random.Random(seed)
    path = save(generate_csv(rng))
    monkeypatch.setattr(limits, "BATCH_BYTES", rng.choice([900, 3001]))
    monkeypatch.setattr(limits, "LOOK_AHEAD_BYTES", rng.choice([5000, 200_000]))
    monkeypatch.setenv("TAMIS_THREADS", rng.choice("125"))
    actual = read_outcome(path)
    monkeypatch.setattr(RegularParser, "parse_values", lambda *_: None)
    monkeypatch.setattr(RegularParser, "_index_records", lambda *_: None)
    assert actual == read_outcome(path)


@pytest.fixture
def regular_path(save):
    lines = (f'{n}.25,{n},"a,{n}",2024-01-31\n' for n in range(20_000))
    return save("x,n,text,day\n" + "".join(lines))


@pytest.mark.usefixtures("small_batches")
def test_regular_text_is_parsed_once_and_cells_on_demand(regular_path, monkeypatch):
    sizes, parse_records = {True: 0, False: 0}, RecordFormat.parse_records

    def record_size(self, data, types=(), *arguments):
        sizes[pa.float64() in types] += len(data)
        return parse_records(self, data, types, *arguments)

    monkeypatch.setenv("TAMIS_THREADS", "1")
    monkeypatch.setattr(RecordFormat, "parse_records", record_size)
    rows = RecordBatch.concat(list(open_source(regular_path).read_batches()))
    kept = rows.slice(10_000).take([5, 1])
    assert kept.cells["x"].to_pylist() == ["10005.25", "10001.25"]
    assert kept.nbytes < 500
    assert sizes[True] + sizes[False] < regular_path.stat().st_size + 100
    assert sizes[False] < 0.1 * sizes[True]


@pytest.mark.usefixtures("small_batches")
def test_one_thread_means_no_other_thread(regular_path, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", "1")
    expected = set(threading.enumerate())
    for _ in open_source(regular_path).read_batches():
        assert set(threading.enumerate()) <= expected
