import gzip
import io
import random
import threading

import pytest

from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.options import ReadOptions
from tamis.io.sinks import FileSink
from tamis.io.sources import open_source
from tamis.io.sources.followed import FollowedSource

MESSAGES = ["worker pool started", "cache miss for key", "lost the connection", "user signed in"]
TEMPLATES = {
    "sentences": "We saw that {message}.",
    "commas": "Well, {message}",
    "two commas": "Yes, {message}, I think",
    "quotes": '"{message}" she said, and "left',
    "open quote": '"{message} again',
    "colons": "app: main: {message}",
    "python": "2024-01-31 10:00:{n:02},{n:03} INFO {message}",
    "python, padded": "2024-01-31 10:00:{n:02},{n:03} - app - INFO - {message}",
    "tabs": "2024-01-31T10:00:{n:02}Z\tINFO\t{message}",
    "tab after level": "INFO\t{message}",
    "bars": "2024-01-31 10:00:{n:02}.123 | INFO | {message}",
    "syslog": "Jan 31 10:00:{n:02} host sshd[{n}]: {message}; port {n}",
    "brackets": "[2024-01-31 10:00:{n:02}] [error] {message}",
    "kernel": "[   {n}.000123] {message}",
    "constant spaces": "2024-01-31 10:00:{n:02} status {message} {n}",
    "access": '10.0.0.{n} - - [31/Jan/2024:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "A (B, like C)"',
    "logfmt": 'level=info n={n} msg="{message}"',
    "chinese": "我的银行卡还没有到，请问第{n}天可以收到吗。",  # noqa: RUF001
}
TABLES = {
    "csv": ("n,text\n1,a b c d\n2,e f g h\n", ["n", "text"]),
    "words": ("label,review\ngood,it works very well\nbad,it broke at once\n", ["label", "review"]),
    "padded": ("name, city\nAnn Lee, Paris\nBo Chen, New York\n", ["name", "city"]),
    "questions": (
        "How old are you this year?\tWhy did you come here today?\n3\tI like it\n4\tTo see you\n",
        ["How old are you this year?", "Why did you come here today?"],
    ),
    "tsv": ("a\tb\nx\t1\ny\t2\n", ["a", "b"]),
    "spaces": ("1 2.5 3\n4 5.5 6\n7 8.5 9\n", ["column_0", "column_1", "column_2"]),
    "named spaces": ("name x\nann 1\nbo 2\n", ["name", "x"]),
    "no header": (
        "2024-01-31 10:00:00,a,1\n2024-01-31 10:00:01,b,2\n",
        [f"column_{i}" for i in range(3)],
    ),
    "numbers": ("1\n2\n3\n", ["column_0"]),
    "dates": ("day\n2024-01-31 10:00:00\n2024-01-31 11:00:00\n", ["day"]),
    "labels": ("color\nred\nblue\nred\nblue\n", ["color"]),
    "json": ('{"a": "one two three"}\n{"a": "four five six"}\n', ["a"]),
}


def create_lines(template, count=40):
    rng = random.Random(0)
    return [template.format(n=n % 60, message=rng.choice(MESSAGES)) for n in range(count)]


def read_rows(source, **options):
    return [t for batch in source.read_batches(**options) for t in batch.cells["text"].to_pylist()]


@pytest.mark.parametrize("name", ["a.log", "a.txt", "messages", "a.log.1", "a.log.2.gz", None])
@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
@pytest.mark.parametrize("count", [2, 40])
def test_each_line_is_a_row(read, save, template, name, count):
    lines = create_lines(template, count)
    data = "\n".join(lines).encode()
    data = gzip.compress(data) if name and name.endswith(".gz") else data
    result = read(save(data, name) if name else io.BytesIO(data))
    assert result.cells == {"text": lines}
    assert result.typed.schema.types == ["string"]
    assert not result.messages


@pytest.mark.parametrize("name", ["a.log", "a.txt", "part"])
@pytest.mark.parametrize(("content", "expected"), TABLES.values(), ids=TABLES)
def test_tables_stay_tables_under_any_name(read, save, content, expected, name):
    assert list(read(save(content, name)).cells) == expected


def test_options_and_table_suffixes_override_detection(read, save):
    for content in ("a,b\n1,2\n", '{"a": 1}\n{"a": 2}\n', "<html>\n</html>\n", "1\n2\n"):
        assert read(save(content), sep="lines").values == {"text": content.splitlines()}
    content = "What they said\nit works very well\nit broke at once\n"
    assert list(read(save(content)).cells) == ["What they said"]
    assert list(read(save(content, "a.txt"), header=True).cells) == ["What they said"]
    assert read(save(content, "a.txt"), skip=1).cells == {"text": content.splitlines()[1:]}


def test_blank_lines_and_terminators_are_removed(read, save):
    result = read(save("\ufeff\r\nthe first line\r\n \t\r\n  an indented line \r\n", "a.txt"))
    assert result.cells == {"text": ["the first line", "  an indented line "]}


def test_later_files_and_runs_keep_the_format(read, save):
    lines = create_lines(TEMPLATES["syslog"])
    first, second = save("\n".join(lines), "a.log.1"), save("a,b\n1,2\n", "a.log")
    result = read([first, second])
    assert result.cells == {"text": [*lines, "a,b", "1,2"]}
    source = open_source(second)
    source.type_hints = result.source.type_hints
    assert read_rows(source) == ["a,b", "1,2"]


@pytest.mark.parametrize("skip", [None, 3])
def test_splits_give_the_same_rows(save, small_batches, skip):
    lines = create_lines(TEMPLATES["quotes"], 8000)
    source = open_source(save("\n".join(lines), "a.log"), ReadOptions(skip=skip))
    splits = source.split(70_000)
    assert len(splits) > 2
    assert [row for split in splits for row in read_rows(split)] == lines[skip:]
    assert read_rows(source) == lines[skip:]


def test_an_unterminated_line_of_a_growing_file_is_withheld(save):
    source = open_source(save("the first line\nthe second line\nthe thi", "a.log"))
    assert read_rows(source, may_grow=True) == ["the first line", "the second line"]
    assert source.unterminated_row.cells.to_pydict() == {"text": ["the thi"]}


def test_a_followed_file_yields_appended_lines(save):
    lines, cancelled = create_lines(TEMPLATES["python"], 3), threading.Event()
    path = save("\n".join(lines) + "\n", "a.log")
    batches = FollowedSource(path, cancelled=cancelled).read_batches()
    assert next(batches).cells["text"].to_pylist() == lines
    with path.open("a") as file:
        file.write('a,"b\n')
    assert next(batches).cells["text"].to_pylist() == ['a,"b']
    cancelled.set()
    assert not list(batches)


@pytest.mark.parametrize("name", ["out.txt", "out.log"])
def test_writing_gives_the_lines_back(read, save, tmp_path, name):
    content = "\n".join(line for t in TEMPLATES.values() for line in create_lines(t, 2)) + "\n=1\n"
    cells = read(save(content, "a.log")).batches[0].cells
    with FileSink(tmp_path / name).open() as writer:
        writer.write(RecordBatch.from_table(cells.add_column(0, "tamis_row", [range(len(cells))])))
    assert (tmp_path / name).read_bytes() == content.encode()
    assert "tamis_row" in str(writer.diagnostics[0])
    FileSink(tmp_path / f"both{name}").concatenate([tmp_path / name] * 2)
    assert (tmp_path / f"both{name}").read_bytes() == 2 * content.encode()


def test_several_columns_are_not_written_as_lines(read_text, tmp_path):
    with (
        pytest.raises(InputError, match="holds one column"),
        FileSink(tmp_path / "a.txt").open() as w,
    ):
        w.write(read_text("a,b\n1,2\n").batches[0])
    assert not (tmp_path / "a.txt").exists()
