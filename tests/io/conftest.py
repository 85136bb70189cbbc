import pyarrow as pa
import pytest

from tamis.io import limits
from tamis.io.options import ReadOptions
from tamis.io.sources import open_source


class ReadResult:
    """The batches, values, cells and diagnostic messages of a whole source."""

    def __init__(self, source, **options):
        self.source = open_source(source, ReadOptions(**options))
        self.batches = list(self.source.read_batches())
        self.typed = pa.concat_tables([batch.typed for batch in self.batches])
        self.values = self.typed.to_pydict()
        cells = [batch.cells for batch in self.batches]
        self.cells = pa.concat_tables(cells, promote_options="permissive").to_pydict()
        self.messages = " ".join(map(str, self.source.diagnostics))


@pytest.fixture
def read():
    return ReadResult


@pytest.fixture
def save(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read_text(save):
    return lambda content, **options: ReadResult(save(content), **options)


@pytest.fixture
def small_batches(monkeypatch):
    """Shrink the batches, so that a few thousand rows span many."""
    monkeypatch.setattr(limits, "BATCH_BYTES", 3001)
    monkeypatch.setattr(limits, "LOOK_AHEAD_BYTES", 200_000)
