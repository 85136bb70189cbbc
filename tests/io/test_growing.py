"""Files whose last record may be incomplete."""

import io

import pytest

from tamis.io.sources import open_source

NAMES = ["é€", "two\r\nlines, 3", "z"]
CSV_LINES = ["x,näme\r\n", "10.5,é€\r\n", '11.5,"two\r\nlines, 3"\r\n', "12.5,z\r\n"]
JSON_LINES = [
    f'{{"x": {x}, "näme": "{name}"}}\n'
    for x, name in [(10.5, "é€"), (11.5, r"two\r\nlines, 3"), (12.5, "z")]
]


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("lines", [CSV_LINES, JSON_LINES])
def test_only_terminated_records_are_yielded(save, lines, is_stream):
    data = "".join(lines).encode()
    ends = [len("".join(lines[: index + 1]).encode()) for index in range(len(lines))][-3:]
    for size in range(1, len(data) + 1):
        source = open_source(io.BytesIO(data[:size]) if is_stream else save(data[:size]))
        rows = [row for b in source.read_batches(may_grow=True) for row in b.typed.to_pylist()]
        assert [row["näme"] for row in rows] == NAMES[: sum(end <= size for end in ends)], size
        assert not [d for d in source.diagnostics if d.code != "json_single_row"], size
        if size in ends:
            assert source.unterminated_row is None
        elif size + 1 in ends:
            assert source.unterminated_row.typed["näme"].to_pylist() == [NAMES[len(rows)]]
