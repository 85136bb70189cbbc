"""Output files, and the writer of each format."""

from tamis.io.sinks.file_sink import FileSink
from tamis.io.sinks.writers import DelimitedWriter, JsonLinesWriter, ParquetWriter, Writer

__all__ = ["DelimitedWriter", "FileSink", "JsonLinesWriter", "ParquetWriter", "Writer"]
