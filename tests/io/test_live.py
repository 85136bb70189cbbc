import queue
import time

import pytest

from tamis.io.sources import open_source


class BlockingStream:
    """A stream that blocks until data is sent, and the live source that reads it."""

    def __init__(self):
        self._sent = queue.Queue()
        self.send = self._sent.put
        self.source = open_source(self, live=True)
        self.batches = self.source.read_batches()

    def read1(self, size):
        return self._sent.get(timeout=20)

    def send_and_read(self, data):
        self.send(data)
        return [list(row.values()) for row in next(self.batches).typed.to_pylist()]

    def drain_diagnostics(self):
        messages = " ".join(map(str, self.source.diagnostics))
        self.source.diagnostics.clear()
        return messages


@pytest.fixture
def stream():
    yield (stream := BlockingStream())
    stream.send(b"")


def test_invalid_csv_lines_are_skipped_and_reported(stream):
    assert stream.send_and_read(b"k,v\na,1\n") == [["a", 1]]
    for invalid_line, message in [
        (b"\xff\xfe\x81,1\n", "encoding: line 3"),
        (b'"open,1\n', "not closed: line 5"),
        (b"k,v\n", ""),
    ]:
        assert stream.send_and_read(invalid_line + "é,2\n".encode()) == [["é", 2]]
        assert message in stream.drain_diagnostics()
    assert stream.send_and_read(b"b,oops\n") == [["b", None]]
    assert (
        stream.drain_diagnostics()
        == "In 'v', counted as missing for not being a number: 'oops' on line 9."
    )
    assert stream.send_and_read(b'"two\nlines",3\n') == [["two\nlines", 3]]
    assert not stream.drain_diagnostics()


def test_invalid_records_and_new_keys_are_reported_once(stream):
    assert stream.send_and_read(b'{"a": 1, "b": null}\n') == [[1, None]]
    assert stream.send_and_read(b'{"a": \n{"a": 2, "b": "x", "c": 0}\n') == [[2, "x"]]
    assert [
        part in str(stream.source.diagnostics[i]) for i, part in enumerate(["out c", "line 2"])
    ] == [True] * 2
    stream.drain_diagnostics()
    assert stream.send_and_read(b'{"c": 1, "a": 3}\n') == [[3, None]]
    assert not stream.drain_diagnostics()


def test_ambiguous_cells_do_not_block(stream):
    [[day, number]] = stream.send_and_read(b"d;v\n01/02/2024;1.234\n")
    assert (day.month, number) == (2, 1.234)
    assert {"--decimal", "--date-format"} <= set(stream.drain_diagnostics().split())
    assert stream.send_and_read(b"02/25/2024;1\n")[0][0].day == 25


def test_a_row_is_yielded_without_delay(stream):
    stream.send_and_read(b"k,v\na,1\n")
    start = time.perf_counter()
    for n in range(20):
        assert stream.send_and_read(b"a,%d\n" % n) == [["a", n]]
    assert time.perf_counter() - start < 2


def test_a_footer_is_skipped_unless_kept(save):
    table = open_source(save("k,v\na,1\nb,2\nTotal,3\n"), live=True)
    assert sum(map(len, table.read_batches())) == 2
    assert "'Total' on line 4" in str(table.diagnostics[0])
    assert sum(map(len, table.read_batches(keep_footer=True))) == 3


@pytest.mark.parametrize("header", [b"", b"k,new,v\n"])
def test_rows_are_compared_after_a_column_is_added(stream, header):
    stream.send_and_read(b"k,v\na,1\n")
    assert stream.send_and_read(header + b"b,x,2\nc,y,3\n") == [["b", 2], ["c", 3]]
    assert "line 3" in stream.drain_diagnostics()
    assert stream.send_and_read(b"d,z,4\n") == [["d", 4]]


def test_a_column_that_was_added_before_reading_began(save):
    source = open_source(save("k,v\na,1\nb,2\n" + "c,3,4\n" * 9), live=True)
    assert next(source.read_batches()).typed["v"].to_pylist() == [1, 2] + [3] * 9


def test_a_word_in_the_first_row_does_not_settle_the_type(stream):
    assert stream.send_and_read(b"k,v,w\na,ERR,1\n") == [["a", "ERR", 1]]
    assert stream.send_and_read(b"a,1,1\na,2,1\na,3,1\n")[-1] == ["a", 3, 1]
    assert "'v' holds numbers" in stream.drain_diagnostics()
