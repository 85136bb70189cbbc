"""Detecting a file's format from its first bytes, and decompressing it."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from tamis.diagnostics import DiagnosticType
from tamis.errors import InputError
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import JSON_COMMENTS_SKIPPED
from tamis.io.formats import streams
from tamis.io.formats.arrow import ARROW_STREAM_MAGIC, read_arrow_file, read_arrow_stream
from tamis.io.formats.delimited import read_delimited
from tamis.io.formats.json_document import parse_single_value, read_document
from tamis.io.formats.json_records import read_json_array, read_json_lines
from tamis.io.formats.npy import read_npy
from tamis.io.formats.parquet import ENCRYPTED, read_parquet
from tamis.io.formats.sheets import convert_sheet_to_csv
from tamis.io.formats.splits import (
    DATABASE_MAGIC,
    NPY_MAGIC,
    PARQUET_MAGIC,
    FileSplit,
    skip_comments,
)
from tamis.io.formats.streams import Block, MemberDecompressor, PeekableStream
from tamis.io.formats.text import NOT_A_TABLE, split_at_lines, transcode_blocks, validate_chunks
from tamis.io.formats.text_splits import open_text_split
from tamis.io.options import LINES, ReadOptions
from tamis.io.paths import STDIN, select_table_files
from tamis.io.raw_batch import RawBatch
from tamis.io.remote import RemoteFile, is_url, redact_url

_ZIP_MAGIC, _XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ZSTD_MAGICS = b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"  # pzstd starts with a skippable frame.
_NUL_RUN = bytes(4)  # UTF-32 text can start with three.
_NUL_BYTES_SKIPPED = DiagnosticType(
    "nul_bytes_skipped", "Skipped {count:noun=NUL byte} at the start, as truncating a log leaves."
)
# A smaller remote Parquet file is downloaded with one request.
_MIN_RANGE_REQUEST_BYTES = 16 << 20
_MAX_COMPRESSION_DEPTH = 3
_HEAD_BYTES = 1 << 16
_JSON_START = re.compile(rb'\{\s*"|\[\s*[{\["]')
# A stream can start in the middle of its first record.
_JSON_LINES = re.compile(rb'\{\s*["}]|[^\n]*\n\{"[^"\n]*" ?:')
_JSON_LIST_LINES = re.compile(rb'\[([-\d][^\[\]\n]*|"[^\n]*)\]\s*\n')


def read_file(split: FileSplit, context: ReadContext) -> Iterator[RawBatch]:
    """Yield the rows of `split`, whose path can also be a named pipe, standard input or a URL."""
    context.path = redact_url(split.path)
    if is_url(split.path):
        yield from _read_remote(split, context)
        return
    is_stdin = split.path == STDIN
    size = os.path.getsize(split.path) if not is_stdin and os.path.isfile(split.path) else None
    target = sys.stdin.fileno() if is_stdin else split.path
    with open(target, "rb", buffering=0, closefd=not is_stdin) as file:
        stream = PeekableStream(file)
        for batch in _read_any(stream, context, size is None, split if size else None):
            has_progress = not size or batch.progress or split.is_partial
            yield batch if has_progress else replace(batch, progress=file.tell() / (size or 1))


def read_stream(file: Any, context: ReadContext) -> Iterator[RawBatch]:
    """Yield the rows of an open binary or text file."""
    if isinstance(file, io.TextIOBase):
        context.options = replace(context.options, encoding="utf-8")
    return _read_any(PeekableStream(file), context, is_pipe=True)


def probe_batches(
    read: Callable[[ReadContext], Iterator[RawBatch]], options: ReadOptions
) -> RawBatch | None:
    """Return the first nonempty batch that `read` yields, or None if it finds no table."""
    with suppress(ValueError, EOFError, pa.ArrowException):
        batches = read(ReadContext(options, False, lambda _: None))
        return next((batch for batch in batches if len(batch.cells)), None)
    return None


def _read_remote(split: FileSplit, context: ReadContext) -> Iterator[RawBatch]:
    if split.is_partial or split.size_bytes >= _MIN_RANGE_REQUEST_BYTES:
        with RemoteFile(split.path, random_access=True) as file:
            if file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC:
                yield from read_parquet(pa.PythonFile(file, "r"), slice(split.start, split.stop))
                return
    with RemoteFile(split.path) as file:
        for batch in _read_any(PeekableStream(file), context, is_pipe=False):
            progress = batch.progress or (file.tell() / file.size if file.size else None)
            yield replace(batch, progress=progress)


def _read_any(
    stream: PeekableStream,
    context: ReadContext,
    is_pipe: bool,
    split: FileSplit | None = None,
    depth: int = 0,
) -> Iterator[RawBatch]:
    """Dispatch on the format. `split` is None unless `stream` is a regular file."""
    if depth > _MAX_COMPRESSION_DEPTH:
        raise InputError("it is compressed too many times; decompress it first")
    if stream.starts_with(_NUL_RUN):
        context.report(_NUL_BYTES_SKIPPED(count=stream.skip_nul_bytes()))
        if not stream.peek(1) and not context.is_live:
            raise InputError(NOT_A_TABLE)
        split = None
    path, selection = (split.path, slice(split.start, split.stop)) if split else (None, slice(None))
    context.plan = None
    if decompressor := _open_decompressor(stream):
        inner = PeekableStream(decompressor, stream.tell)
        yield from _read_any(inner, context, is_pipe, depth=depth + 1)
    elif stream.starts_with(NPY_MAGIC):
        yield from read_npy(io.BufferedReader(stream), path, selection)
    elif stream.starts_with(PARQUET_MAGIC):
        yield from read_parquet(path or pa.py_buffer(_buffer_stream(stream).getbuffer()), selection)
    elif stream.starts_with(b"PAR1", b"PARE") and re.match(
        rb"(?s).{4}(\x15|...\0)", stream.peek(8)
    ):
        raise InputError(ENCRYPTED)  # The length of an encrypted page header follows the magic.
    elif DATABASE_MAGIC.match(stream.get_buffered()):
        raise InputError("a database cannot be streamed; name a local, uncompressed copy")
    elif stream.starts_with(b"ARROW1\0"):
        yield from read_arrow_file(pa.OSFile(path) if path else _buffer_stream(stream))
    elif stream.starts_with(ARROW_STREAM_MAGIC):
        yield from read_arrow_stream(io.BufferedReader(stream))
    elif stream.starts_with(_ZIP_MAGIC, _XLS_MAGIC):
        is_zip = stream.starts_with(_ZIP_MAGIC)
        with open(path, "rb") if path else _buffer_stream(stream) as file:
            yield from _read_zip(file, context, depth) if is_zip else _read_sheet(file, context)
    elif is_pipe:
        yield from _read_text(streams.read_pipe_blocks(stream, context.is_live), context)
    elif split:
        blocks = streams.read_line_blocks(stream.file, 0)
        yield from _read_text(blocks, context, split if split.is_partial else None)
    else:
        yield from _read_text(streams.read_full_blocks(stream), context)


def _open_decompressor(stream: PeekableStream) -> Any:
    if stream.starts_with(b"\x1f\x8b"):
        import gzip

        return gzip.open(stream)
    if stream.starts_with(*(b"BZh%d1AY" % level for level in range(1, 10))):
        import bz2

        return MemberDecompressor(stream, bz2.BZ2Decompressor)
    if stream.starts_with(b"\xfd7zXZ"):
        import lzma

        return MemberDecompressor(stream, lzma.LZMADecompressor)
    if stream.starts_with(*_ZSTD_MAGICS):
        return pa.CompressedInputStream(stream, "zstd")
    return None


def _buffer_stream(stream: PeekableStream) -> io.BytesIO:
    """Read all of a stream whose format has its index at the end."""
    buffer = io.BytesIO()
    for data, _ in streams.read_full_blocks(stream):
        if buffer.write(data) and buffer.tell() > limits.MAX_BUFFERED_BYTES:
            raise InputError("this format cannot be streamed past 1 GB; name the plain file")
    buffer.seek(0)
    return buffer


def _read_zip(file: IO[bytes], context: ReadContext, depth: int) -> Iterator[RawBatch]:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        sizes = {member.filename: member.file_size for member in members}
        total_bytes, completed_bytes, archive_name = sum(sizes.values()), 0, context.file_name
        limits.check_compression_ratio(total_bytes, sum(m.compress_size for m in members))
        if any(member.flag_bits & 1 for member in members):
            raise InputError("the archive has a password; extract it first")
        if sizes.keys() & {"[Content_Types].xml", "META-INF/manifest.xml"}:
            if total_bytes > limits.MAX_BUFFERED_BYTES:
                raise InputError("the workbook decompresses to over 1 GB; save it as CSV")
            yield from _read_sheet(file, context)
            return

        def read_member(name: str, context: ReadContext) -> Iterator[RawBatch]:
            context.path = name
            with archive.open(name) as member:
                stream = PeekableStream(member)
                for batch in _read_any(stream, context, is_pipe=False, depth=depth + 1):
                    yield replace(batch, progress=(completed_bytes + stream.tell()) / total_bytes)

        def probe_member(name: str) -> RawBatch | None:
            return probe_batches(partial(read_member, name), context.options)

        if not (names := select_table_files(sizes, probe_member, context.report)):
            raise InputError("no table in this archive; extract it and name the file to read")
        total_bytes = max(sum(sizes[name] for name in names), 1)
        for name in names:
            context.file_name = name if names[1:] else archive_name
            yield from read_member(name, context)
            completed_bytes += sizes[name]


def _read_sheet(file: IO[bytes], context: ReadContext) -> Iterator[RawBatch]:
    file.seek(0)
    context = replace(context, options=replace(context.options, sep=","))
    return read_delimited(split_at_lines(convert_sheet_to_csv(file, context)), context)


def _read_text(
    blocks: Iterator[Block], context: ReadContext, split: FileSplit | None = None
) -> Iterator[RawBatch]:
    """Dispatch on the text format. `blocks` start the file, also for a partial `split`."""
    blocks, may_be_json = transcode_blocks(blocks, context), context.options.sep is None
    data, is_paused = next(blocks, (b"", False))
    offset = skip_comments(data)
    if may_be_json and data[:offset].strip() and _JSON_START.match(data, offset):
        context.report(JSON_COMMENTS_SKIPPED())
        data = b"\n" * data.count(b"\n", 0, offset) + data[offset:]
    blocks, head = chain([(data, is_paused)], blocks), data[:_HEAD_BYTES].lstrip()
    if context.options.sep != LINES and re.match(rb"(?i)<(!doctype|html|\?xml|table)", head):
        raise InputError("this is a web page or XML; export its table as CSV")
    if head.startswith(b"%PDF") or (head.count(b"\0") > len(head) / 8 and not context.is_live):
        raise InputError(NOT_A_TABLE)
    if may_be_json:
        if split is None and re.match(rb'\{\s*"|\[\s*[-\d]', head):
            value, blocks = parse_single_value(blocks, context.is_live)
            if value is not None:
                return read_document(value, context)
        if re.match(rb"\[\s*([{\[]|\]\s*$)|\{\s*\n", head):
            return read_json_array(blocks, context, in_brackets=head.startswith(b"["))
        if _JSON_LIST_LINES.match(head) or _JSON_LINES.match(head):
            chunks, first_line = split_at_lines(blocks), 1
            if split:
                chunks, first_line, _ = open_text_split(split, context)
            return read_json_lines(validate_chunks(chunks, context, first_line), context)
    return read_delimited(split_at_lines(blocks), context, split)
