"""Recognizing a file that a state has counted, by its rows and not by its name alone.

A file is a known one if it starts with the rows that were counted, and either has the same name or
those rows are no longer under their old name. That covers growth, renaming, rotation by copying
and compression. A copy beside its original is another file.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from tamis.engine.checksums import compute_fingerprint, is_truncation_of, update_checksums
from tamis.engine.offsets import FileOffset, OffsetStore
from tamis.errors import FileError, InputError
from tamis.io.batch import RecordBatch
from tamis.io.sources import Source, open_source


def match_file(offsets: OffsetStore, file: Source) -> FileOffset:
    """Return how far `file` has been counted. Its stamp is set only if the file is unchanged."""
    identity, stamp = file.identity, file.get_stamp()
    current = offsets.get_offset(identity)
    if current and stamp is not None and current.stamp == stamp:
        return current
    if current and not current.is_resumable:
        raise FileError(file.name, "it has changed since workers counted it; start a new state")
    candidates = [current] if current else []
    if len(offsets) > len(candidates):
        candidates += _find_moved(offsets, file, current)
    for candidate in sorted(candidates, key=lambda offset: -offset.row_count):
        if stamp is not None and candidate.stamp == stamp:
            return replace(candidate, identity=identity)
        if verified := _verify_offset(candidate, file):
            return replace(verified, identity=identity, stamp=None)
    if current and file.is_versioned:
        raise FileError(file.name, "rows that the state counted have changed; start a new state")
    return offsets.create_offset(identity)


def _find_moved(offsets: OffsetStore, file: Source, current: FileOffset | None) -> list[FileOffset]:
    if (first_rows := next(_read_all_rows(file), None)) is None:
        return []
    similar = offsets.find_by_fingerprint(compute_fingerprint(first_rows))
    similar += [offset for offset in offsets.get_unterminated() if not offset.row_count]
    return [o for o in similar if o is not current and not _is_under_old_name(offsets, o, file)]


def _is_under_old_name(offsets: OffsetStore, offset: FileOffset, file: Source) -> bool:
    if offsets.get_offset(offset.identity) is not offset:
        return False
    if not os.path.isfile(offset.identity):  # Only a local file can be seen to have moved.
        return not (file.paths and os.path.isabs(offset.identity))
    try:
        original = open_source(offset.identity, file.options, live=file.is_live)
        (original,) = original.split_by_file()
        return original.get_stamp() == offset.stamp or bool(_verify_offset(offset, original))
    except InputError:  # What is there now is no table.
        return False


def _verify_offset(offset: FileOffset, file: Source) -> FileOffset | None:
    """Return `offset` with all its checksums, if `file` starts with the rows that it counted."""
    checksums: tuple[int, ...] = ()
    fingerprint, remaining_count = None, offset.row_count
    for rows in _read_all_rows(file):
        if not offset.row_count:
            row = offset.unterminated_row
            return offset if row is None or is_truncation_of(row, rows) else None
        if fingerprint is None:
            fingerprint = compute_fingerprint(rows)
            if offset.fingerprint not in (None, fingerprint):
                return None
        checksums = update_checksums(checksums, rows.slice(0, remaining_count))
        if (remaining_count := remaining_count - len(rows)) <= 0:
            if offset.checksums not in (checksums, checksums[: len(checksums) // 2]):
                return None
            return replace(offset, checksums=checksums, fingerprint=fingerprint)
    return offset if not offset.row_count and offset.unterminated_row is None else None


def _read_all_rows(file: Source) -> Iterator[RecordBatch]:
    def read_unterminated_row() -> Iterator[RecordBatch]:
        yield from filter(None, [file.unterminated_row])

    # A followed file has no last line, so what resembles a footer was counted as a row.
    return chain(file.read_batches(keep_footer=True, may_grow=True), read_unterminated_row())
