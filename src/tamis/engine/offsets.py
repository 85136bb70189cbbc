"""Which rows of which files a state has counted, so that none is counted twice."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Self

from tamis.engine.checksums import compute_fingerprint, update_checksums
from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader, create_state

_MAX_FILE_COUNT = 100_000

IndexRange = tuple[int, int]
"""The start and the stop of consecutive row indices in a state."""


@dataclass(frozen=True)
class FileOffset:
    """The first `row_count` rows of one file, which keeps its `serial` when it is renamed.

    Attributes
    ----------
    identity : str
        The path, URL or query under which the file was last read.
    checksums, fingerprint
        Of the rows counted, and of the first of them.
    stamp : pair of int, optional
        The size and modification time, once the file has been read to its end.
    is_resumable : bool
        False for a file that Dask workers read, of which only the stamp is known.
    index_ranges : tuple of IndexRange
        Where the state has the rows. It may lack those of a format 1 state.
    unterminated_row : RecordBatch, optional
        A last line without a line end. It is in every result, but not yet in the aggregators,
        because its writer may still complete it.
    """

    serial: int
    identity: str
    row_count: int = 0
    checksums: tuple[int, ...] = ()
    fingerprint: int | None = None
    stamp: tuple[int, int] | None = None
    is_resumable: bool = True
    index_ranges: tuple[IndexRange, ...] = ()
    unterminated_row: RecordBatch | None = None

    def advance(self, rows: RecordBatch, start_index: int) -> "FileOffset":
        """Return the offset after `rows`, which the state counts from `start_index`."""
        ranges, stop_index = self.index_ranges, start_index + len(rows)
        if ranges and ranges[-1][1] == start_index:
            ranges, start_index = ranges[:-1], ranges[-1][0]
        return replace(
            self,
            row_count=self.row_count + len(rows),
            checksums=update_checksums(self.checksums, rows),
            fingerprint=self.fingerprint if self.row_count else compute_fingerprint(rows),
            stamp=None,
            index_ranges=(*ranges, (start_index, stop_index)),
            unterminated_row=None,
        )

    def to_state(self) -> State:
        """Return the state. The serial is not stored."""
        row = self.unterminated_row
        return {
            "path": self.identity,
            "row_count": self.row_count,
            "checksums": list(self.checksums),
            "fingerprint": self.fingerprint,
            "stamp": None if self.stamp is None else list(self.stamp),
            "is_resumable": self.is_resumable,
            "index_ranges": [index for ends in self.index_ranges for index in ends],
            "unterminated_row": None if row is None else row.to_state(),
        }

    @classmethod
    def from_state(cls, reader: StateReader, serial: int) -> Self:
        """Validate and restore the state."""
        stamp: Any = None if reader.is_null("stamp") else tuple(reader.get_list("stamp", int, 2))
        ends, row = reader.get_list("index_ranges", int), None
        is_sorted = len(ends) % 2 == 0 and [0, *ends] == sorted([0, *ends])
        reader.require(is_sorted, "index_ranges", "are not ascending pairs")
        if not reader.is_null("unterminated_row"):
            row = RecordBatch.from_state(reader.get_child("unterminated_row"))
            reader.require(len(row) == 1, "unterminated_row", "is not one row")
        return cls(
            serial,
            reader.get_string("path"),
            reader.get_int("row_count"),
            tuple(reader.get_list("checksums", int)),
            reader.get_value("fingerprint", int | None),
            stamp,
            reader.get_bool("is_resumable"),
            tuple(zip(ends[::2], ends[1::2], strict=True)),
            row,
        )


class OffsetStore:
    """A `FileOffset` for each of the latest 100,000 files.

    `rotation_start_times` has, for each watched file, the earliest modification time in
    nanoseconds of a rotated copy that belongs to the watch.
    """

    def __init__(self) -> None:
        self.rotation_start_times: dict[str, int] = {}
        self._offsets: dict[int, FileOffset] = {}  # by serial, the least recently read first
        self._serials_by_identity: dict[str, int] = {}
        self._serials_by_fingerprint: defaultdict[int | None, set[int]] = defaultdict(set)
        self._unterminated: dict[int, FileOffset] = {}
        self._next_serial = 0

    def __len__(self) -> int:
        return len(self._offsets)

    def create_offset(self, identity: str) -> FileOffset:
        """Return the offset at the start of a new file, which is to be recorded next."""
        return FileOffset(self._next_serial, identity)

    def get_offset(self, identity: str) -> FileOffset | None:
        """Return the offset of the file that was last read under this name."""
        return self._offsets.get(self._serials_by_identity.get(identity, -1))

    def find_by_fingerprint(self, fingerprint: int) -> list[FileOffset]:
        """Return the offsets of the files that start with one row."""
        serials = self._serials_by_fingerprint.get(fingerprint, ())
        return [self._offsets[serial] for serial in sorted(serials)]

    def get_unterminated(self) -> list[FileOffset]:
        """Return the offsets that have an `unterminated_row`, in the order of those rows."""
        return list(self._unterminated.values())

    def record(self, offset: FileOffset) -> None:
        """Record how far a file has been counted, and under which name."""
        self._remove(offset.serial)
        self._offsets[offset.serial] = offset
        self._serials_by_identity[offset.identity] = offset.serial
        self._serials_by_fingerprint[offset.fingerprint].add(offset.serial)
        if offset.unterminated_row is not None:
            self._unterminated[offset.serial] = offset
        self._next_serial = max(self._next_serial, offset.serial + 1)
        if len(self._offsets) > _MAX_FILE_COUNT:
            self._remove(next(s for s in self._offsets if s not in self._unterminated))

    def merge(self, other: Self, row_offset: int) -> None:
        """Add what another state has counted, whose row indices rise by `row_offset`."""
        for offset in list(other._offsets.values()):
            ranges = tuple((a + row_offset, b + row_offset) for a, b in offset.index_ranges)
            self.record(replace(offset, serial=self._next_serial, index_ranges=ranges))
        self.rotation_start_times |= other.rotation_start_times

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "offset_store",
            1,
            files=[offset.to_state() for offset in self._offsets.values()],
            watched_paths=list(self.rotation_start_times),
            rotation_start_times=list(self.rotation_start_times.values()),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("offset_store")
        restored, paths = cls(), reader.get_list("watched_paths", str)
        times = reader.get_list("rotation_start_times", int, len(paths))
        restored.rotation_start_times = dict(zip(paths, times, strict=True))
        for serial, entry in enumerate(reader.get_children("files")):
            restored.record(FileOffset.from_state(entry, serial))
        return restored

    def _remove(self, serial: int) -> None:
        if (offset := self._offsets.pop(serial, None)) is None:
            return
        self._unterminated.pop(serial, None)
        if self._serials_by_identity.get(offset.identity) == serial:
            del self._serials_by_identity[offset.identity]
        self._serials_by_fingerprint[offset.fingerprint].remove(serial)
        if not self._serials_by_fingerprint[offset.fingerprint]:
            del self._serials_by_fingerprint[offset.fingerprint]
