"""Blocks of bytes from files and pipes: large when data is available, and prompt otherwise."""

import io
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from tamis.io import limits

# A pipe's data is yielded after this many idle seconds, or this many seconds in total.
_FIRST_TIMEOUTS = (0.3, 1.0)
_LIVE_TIMEOUTS = (0.002, 0.02)
_BULK_TIMEOUTS = (0.1, 1.0)
_PIPE_BYTES = 1 << 16
_NUL_SCAN_BYTES = 1 << 20

Block = tuple[bytes, bool]
"""Bytes, and whether the source paused after them."""


class PeekableStream(io.RawIOBase):
    """A source of bytes whose first bytes can be inspected before they are read."""

    def __init__(self, file: Any, get_compressed_size: Callable[[], int] | None = None) -> None:
        """For a decompressor, `get_compressed_size` returns how many bytes it has consumed."""
        self.file = file
        self._read = getattr(file, "read1", None) or file.read
        self._get_compressed_size = get_compressed_size
        self._head = b""
        self._byte_count = 0

    def starts_with(self, *prefixes: bytes) -> bool:
        """Return whether the stream starts with one of `prefixes`, waiting only as needed."""
        while any(prefix.startswith(self._head) and prefix != self._head for prefix in prefixes):
            if not (more := self._read_more(_PIPE_BYTES)):
                break
            self._head += more
        return self._head.startswith(prefixes)

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end, without consuming them."""
        while len(self._head) < size and (more := self._read_more(_PIPE_BYTES)):
            self._head += more
        return self._head[:size]

    def get_buffered(self) -> bytes:
        """Return the bytes that have been inspected and not read, without waiting."""
        return self._head

    def skip_nul_bytes(self) -> int:
        """Consume the NUL bytes at the current position, and return their count."""
        start = self.tell()
        while self._head == bytes(len(self._head)):  # Far faster than `lstrip`.
            self._head = b""
            if not (more := self._read_more(_NUL_SCAN_BYTES)):
                break
            self._head = more
        self._head = self._head.lstrip(b"\0")
        return self.tell() - start

    def read1(self, size: int) -> bytes:
        """Return up to `size` bytes, waiting only if none have arrived."""
        data, self._head = self._head[:size], self._head[size:]
        return data or self._read_more(size)

    def readinto(self, buffer: Any) -> int:
        data = self.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._byte_count - len(self._head)

    def _read_more(self, size: int) -> bytes:
        while (data := self._read(size)) is None:  # A non-blocking pipe or socket has no data yet.
            select.select([self.file], [], [])
        data = data.encode() if isinstance(data, str) else data
        self._byte_count += len(data)
        if self._get_compressed_size:
            limits.check_compression_ratio(self._byte_count, self._get_compressed_size())
        return data


class MemberDecompressor:
    """Decompresses all members of `stream`. `bz2.open` and `lzma.open` stop at padding or junk."""

    def __init__(self, stream: PeekableStream, create_decompressor: Callable[[], Any]) -> None:
        self._stream, self._create_decompressor = stream, create_decompressor
        self._decompressor = create_decompressor()

    def read1(self, size: int) -> bytes:
        """Return up to `size` bytes, and none only at the end."""
        while True:
            data = b""
            if self._decompressor.eof:
                if not (data := self._decompressor.unused_data.lstrip(b"\0")):
                    self._stream.skip_nul_bytes()
                    if not self._stream.peek(1):
                        return b""
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (data := self._stream.read1(_PIPE_BYTES)):
                raise EOFError("the compressed data ends before its end marker")
            if output := self._decompressor.decompress(data, size):
                return output


def read_full_blocks(stream: PeekableStream) -> Iterator[Block]:
    """Yield full blocks of a `stream` that never waits for input."""
    while True:
        parts, capacity = [], limits.BATCH_BYTES
        while capacity > 0 and (part := stream.read1(capacity)):
            parts.append(part)
            capacity -= len(part)
        if not parts:
            return
        yield b"".join(parts), False


def read_line_blocks(file: BinaryIO, start: int, stop: int = sys.maxsize) -> Iterator[Block]:
    """Yield a byte range of a seekable `file`. Blocks that end at a newline need no later copy."""
    while start < stop:
        size, window = min(limits.BATCH_BYTES, stop - start), limits.BATCH_BYTES // 64
        if size == limits.BATCH_BYTES:
            file.seek(start + size - window)
            if end := file.read(window).rfind(b"\n") + 1:
                size -= window - end
        file.seek(start)
        if not (data := file.read(size)):
            return
        start += len(data)
        yield data, False


def read_range_blocks(path: str, start: int, stop: int) -> Iterator[Block]:
    """Yield the bytes of the file at `path` from `start` to `stop`."""
    with open(path, "rb", buffering=0) as file:
        yield from read_line_blocks(file, start, stop)


def read_pipe_blocks(stream: PeekableStream, is_live: bool) -> Iterator[Block]:
    """Yield the data as it arrives. The first block waits for two lines, or one JSON record."""
    parts: queue.Queue[bytes | Exception] = queue.Queue(64)
    cancelled = threading.Event()
    threading.Thread(target=_read_into_queue, args=(stream, parts, cancelled), daemon=True).start()
    data, timeouts, is_first, is_full, is_ended = bytearray(), _FIRST_TIMEOUTS, True, False, False
    try:
        while not is_ended:
            # After a full block, a pause must be signaled, since later stages read ahead.
            is_ended = _collect_parts(parts, data, *timeouts, can_block=not is_full)
            line_count = max(data.count(b"\n"), data.count(b"\r")) if is_first else 2
            is_full = len(data) >= limits.BATCH_BYTES
            if is_ended or is_full or line_count >= (1 if data.startswith(b"{") else 2):
                yield bytes(data), not (is_full or is_ended)
                data, is_first = bytearray(), False
                timeouts = _LIVE_TIMEOUTS if is_live else _BULK_TIMEOUTS
    finally:
        cancelled.set()
        with suppress(queue.Empty):
            parts.get_nowait()  # Unblocks the reader thread if the queue is full.


def _collect_parts(
    parts: queue.Queue, data: bytearray, idle_seconds: float, max_seconds: float, can_block: bool
) -> bool:
    """Append to `data` until the pipe is idle or a block is full. Return whether it ended."""
    with suppress(queue.Empty):
        part = parts.get(timeout=None if can_block else idle_seconds)
        deadline = time.monotonic() + max_seconds
        while part:
            if isinstance(part, Exception):
                raise part
            data += part
            if len(data) >= limits.BATCH_BYTES or time.monotonic() > deadline:
                return False
            part = parts.get(timeout=idle_seconds)
        return True
    return False


def _read_into_queue(
    stream: PeekableStream, parts: queue.Queue, cancelled: threading.Event
) -> None:
    """Read on a separate thread, the only portable way to time out on any stream."""
    try:
        while not cancelled.is_set():
            parts.put(part := stream.read1(_PIPE_BYTES))
            if not part:
                return
    except Exception as error:
        parts.put(error)
