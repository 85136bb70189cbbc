"""The files that log rotation leaves beside a watched file."""

import re
from contextlib import suppress
from pathlib import Path

from tamis.formatting import get_natural_sort_key

_SEQUENCE = r"[._-]\d[\d._:T-]*"  # A number, a date or a time.
_COMPRESSION = r"(\.(gz|zst|bz2|xz))?"


def find_rotated_files(path: Path) -> dict[Path, int]:
    """Return the modification times of files such as app.log.1 or app-2024-01-31.log, oldest first.

    Of two files with one time, the one with the higher number is the older.
    """
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    pattern = re.compile(f"({name}{_SEQUENCE}|{stem}{_SEQUENCE}{suffix}){_COMPRESSION}")
    names = [sibling.name for sibling in path.parent.iterdir() if pattern.fullmatch(sibling.name)]
    times = {}
    for rotated_name in sorted(names, key=get_natural_sort_key, reverse=True):
        with suppress(FileNotFoundError):  # It has just been rotated again.
            times[path.with_name(rotated_name)] = path.with_name(rotated_name).stat().st_mtime_ns
    return dict(sorted(times.items(), key=lambda item: item[1]))
