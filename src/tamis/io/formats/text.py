"""From blocks of bytes to chunks of complete, numbered lines of UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import ENCODING_GUESSED
from tamis.io.formats.regular import ParsedChunk
from tamis.io.formats.streams import Block

_UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_NON_ASCII_BYTES = bytes(range(128, 256))
NOT_A_TABLE = "this is not a table; give CSV, JSON Lines, Parquet, Arrow, xlsx or .npy"


@dataclass(frozen=True)
class TextChunk:
    """Complete lines, each with its terminator. `validate_chunks` sets the line fields."""

    data: bytes
    is_paused: bool = False
    is_last: bool = False
    is_overlong: bool = False
    """Whether the chunk is empty and marks a line that exceeds `limits.MAX_LINE_BYTES`."""
    is_unterminated: bool = False
    """Whether the terminator of the last line was added at the end of the text."""
    withheld: bytes = b""
    """In a file that may grow, the unterminated line that follows `data`."""
    first_line: int = 0
    line_count: int = 0
    parsed: ParsedChunk | None = None
    """The rows of `data`, if a pool task has validated and parsed it."""

    def append(self, other: "TextChunk") -> "TextChunk":
        """Return this chunk followed by `other`."""
        line_count = self.line_count + other.line_count
        data, first_line = self.data + other.data, self.first_line
        return replace(other, data=data, first_line=first_line, line_count=line_count, parsed=None)

    def skip_to_line(self, number: int) -> "TextChunk":
        """Return the lines from line `number` on."""
        if not (count := min(max(number - self.first_line, 0), self.line_count)):
            return self
        data = self.data.split(b"\n", count)[-1]
        first_line, line_count = self.first_line + count, self.line_count - count
        return replace(self, data=data, first_line=first_line, line_count=line_count, parsed=None)


def transcode_blocks(blocks: Iterable[Block], context: ReadContext) -> Iterator[Block]:
    """Yield the same text in UTF-8. Bytes that are invalid in their encoding are unchanged."""
    encoding, decoder = context.options.encoding, None
    for index, (data, is_paused) in enumerate(blocks):
        sample = data
        if context.may_grow and b"\0" not in data:  # The last character can be incomplete.
            sample = data.rstrip(_NON_ASCII_BYTES)
        if encoding is None and (not sample.isascii() or (index == 0 and b"\0" in data)):
            encoding = _detect_encoding(sample, index == 0, context)
        if encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            decoder = decoder or codecs.getincrementaldecoder(encoding)("surrogateescape")
            data = decoder.decode(data).encode(errors="surrogateescape")
        if data:
            context.ends_with_newline = data.endswith(b"\n")
        yield data.removeprefix(codecs.BOM_UTF8) if index == 0 else data, is_paused


def split_at_lines(blocks: Iterable[Block]) -> Iterator[TextChunk]:
    """Cut `blocks` at line ends. An overlong line becomes a marker chunk and an empty line."""
    remainder, has_return_endings, is_overlong = b"", None, False
    for (data, is_paused), is_last in _mark_last_block(blocks):
        if has_return_endings is None and (b"\n" in data or b"\r" in data[:-1]):
            has_return_endings = data.count(b"\r", 0, 1 << 16) > 3 * data.count(b"\n", 0, 1 << 16)
        data = data.replace(b"\r", b"\n") if has_return_endings else data
        data = data.removesuffix(b"\x1a") if is_last else data
        if is_unterminated := is_last and not data.endswith(b"\n"):
            data += b"\n"
        length = data.find(b"\n") if b"\n" in data else len(data)
        if len(remainder) + length > limits.MAX_LINE_BYTES and not is_overlong:
            yield TextChunk(b"", is_paused=True, is_overlong=True)
            is_overlong = True
        if is_overlong:
            remainder, data, is_overlong = b"", data[length:], length == len(data)
        if not (end := data.rfind(b"\n") + 1):
            data, remainder = b"", remainder + data
        elif remainder or end < len(data):
            data, remainder = remainder + memoryview(data)[:end], data[end:]
        if data or is_last or is_paused:
            yield TextChunk(data, is_paused, is_last, is_unterminated=is_unterminated)


def validate_chunks(
    chunks: Iterable[TextChunk], context: ReadContext, first_line: int = 1
) -> Iterator[TextChunk]:
    """Number the lines and check their encoding. A line that is skipped remains as an empty one."""
    for chunk in chunks:
        if chunk.is_overlong:
            problem = f"it is longer than {limits.MAX_LINE_BYTES >> 20} MB"
            context.reject_line(first_line, problem, "give one row to a line")
        if chunk.is_unterminated and context.may_grow:
            end = chunk.data.rfind(b"\n", 0, -1) + 1
            withheld = chunk.data[end:] if _is_utf8(chunk.data[end:]) else b""
            chunk = replace(chunk, data=chunk.data[:end], withheld=withheld, parsed=None)
        if chunk.data or chunk.is_last:
            if chunk.parsed:
                data, line_count = chunk.data, chunk.parsed.line_count
            else:
                data = _remove_invalid_lines(chunk.data, first_line, context)
                line_count = count_byte(data, b"\n")
            yield replace(chunk, data=data, first_line=first_line, line_count=line_count)
            first_line += line_count
        if context.is_live:  # Lines that gave no batch are reported before waiting for more.
            context.flush_events()


def count_byte(data: bytes, byte: bytes) -> int:
    """Count with NumPy, which is several times as fast as `bytes.count` and releases the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _detect_encoding(data: bytes, is_first_block: bool, context: ReadContext) -> str:
    import chardet

    # A few names cannot distinguish the code pages, so only the most common is a candidate.
    # A live source has none, or one corrupt line would decide the encoding of all later ones.
    candidates = _UNICODE_ENCODINGS if is_first_block else ["utf-8"]
    candidates = candidates + ([] if context.is_live else ["cp1252"])
    encoding = chardet.detect(
        data, max_bytes=len(data), include_encodings=candidates, no_match_encoding="utf-8"
    )["encoding"]
    if encoding is None and is_first_block and not context.is_live:
        raise InputError(NOT_A_TABLE)
    if encoding == "Windows-1252":
        context.report(ENCODING_GUESSED())
    return encoding or "utf-8"


def _mark_last_block(blocks: Iterable[Block]) -> Iterator[tuple[Block, bool]]:
    """Yield each block and whether it is the last. A block before a pause is not delayed."""
    previous = b""
    for data, is_paused in blocks:
        if previous and (data or is_paused):
            yield (previous, is_paused and not data), False
            previous = b""
        if data and is_paused:
            yield (data, True), False
        elif data:
            previous = data
    yield (previous, False), True


def _remove_invalid_lines(data: bytes, first_line: int, context: ReadContext) -> bytes:
    if data.isascii() or _is_utf8(data):
        return data
    lines = data.split(b"\n")
    for index, line in enumerate(lines):
        if not _is_utf8(line):
            problem = "its bytes do not fit the text's encoding"
            context.reject_line(first_line + index, problem, "give --encoding, such as cp1252")
            lines[index] = b""
    return b"\n".join(lines)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
