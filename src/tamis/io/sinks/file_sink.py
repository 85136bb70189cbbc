"""A file to write rows to."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tamis.io.batch import RecordBatch
from tamis.io.formats.lines import PLAIN_TEXT_SUFFIXES
from tamis.io.output_file import OutputFile
from tamis.io.sinks.writers import WRITERS, LineWriter, Writer
from tamis.io.sources import open_source

_DELIMITED_SUFFIXES = (".csv", ".tsv")


class FileSink(OutputFile):
    """An output file, whose suffix selects its format."""

    def __init__(self, path: str | os.PathLike[str], verbatim: bool = False) -> None:
        super().__init__(path, [*WRITERS, *PLAIN_TEXT_SUFFIXES])
        self._verbatim = verbatim

    @property
    def is_typed(self) -> bool:
        """Whether the format keeps values with their types, and not cells as text."""
        return self.suffix not in (*_DELIMITED_SUFFIXES, *PLAIN_TEXT_SUFFIXES)

    @contextmanager
    def open(self) -> Iterator[Writer]:
        """Yield a writer. The file is created or replaced only if the block completes."""
        with self.open_atomic() as stream:
            writer = self.create_writer(stream)
            try:
                yield writer
            finally:
                writer.close()

    def create_writer(self, stream: BinaryIO) -> Writer:
        """Return a writer of this file's format to `stream`."""
        return WRITERS.get(self.suffix, LineWriter)(stream, self._verbatim)

    def concatenate(self, part_paths: list[Path]) -> None:
        """Write the file by concatenating `part_paths`, which are in its format."""
        part_paths = [part_path for part_path in part_paths if part_path.stat().st_size]
        if self.suffix == ".parquet":
            with self.open() as writer:
                for rows in open_source(part_paths).read_batches():
                    writer.write(RecordBatch.from_table(rows.cells))
            return
        with self.open_atomic() as stream:
            for part_path in part_paths:
                with part_path.open("rb") as source:
                    if stream.tell() and self.suffix in _DELIMITED_SUFFIXES:
                        source.readline()  # The header.
                    shutil.copyfileobj(source, stream)
