"""Who can read a file, so that what is derived from it can be made no more readable."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

FileReference = str | os.PathLike[str] | int
"""A path or a file descriptor."""


class ReadRestriction(NamedTuple):
    """Only the owner, and the members of `group_id` if there is one, can read a source.

    If the cause is the mode of a parent `directory`, files below that are restricted already.
    """

    group_id: int | None
    directory: Path | None = None


ReadRestrictions = frozenset[ReadRestriction]


def find_read_restrictions(sources: Iterable[FileReference]) -> ReadRestrictions:
    """Return the restrictions of `sources` and of their parent directories.

    Anonymous pipes, sockets, terminals and missing files have none.
    """
    if os.name != "posix":
        return frozenset()
    restrictions, directories = set(), set[Path]()
    for source in sources:
        is_descriptor = isinstance(source, int)
        if is_descriptor and not os.path.isfile(source):
            continue
        name = f"/dev/fd/{source}" if isinstance(source, int) else os.path.expanduser(source)
        path = Path(os.path.realpath(name))
        if is_descriptor or (os.path.exists(path) and not path.is_char_device()):
            restrictions.add(_find_restriction(source if is_descriptor else path))
            directories.update(path.parents)
    restrictions.update(_find_restriction(directory, directory) for directory in directories)
    return frozenset(filter(None, restrictions))


def compute_mode_mask(restrictions: ReadRestrictions, path: Path, group_id: int) -> int:
    """Return the permission bits that a file at `path` with `group_id` may have."""
    group_ids = {each.group_id for each in restrictions if each.directory not in path.parents}
    if not group_ids:
        return 0o777
    return 0o770 if group_ids == {group_id} else 0o700


def predict_group_id(directory: Path) -> int:
    """Return the group that a new file in `directory` gets."""
    status = directory.stat()
    is_inherited = sys.platform != "linux" or status.st_mode & stat.S_ISGID
    return status.st_gid if is_inherited else os.getegid()


def _find_restriction(file: FileReference, directory: Path | None = None) -> ReadRestriction | None:
    """Check the read bits of a source, or the search bits of its parent `directory`."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    other_bit = stat.S_IXOTH if directory else stat.S_IROTH
    has_group_access = status.st_mode & (other_bit << 3)
    if has_group_access and status.st_mode & other_bit:
        return None
    # With an access control list, the group bits are a mask and not the group's permissions.
    is_shared = has_group_access and not _has_access_control_list(file)
    return ReadRestriction(status.st_gid if is_shared else None, directory)


def _has_access_control_list(file: FileReference) -> bool:
    try:
        return sys.platform == "linux" and "system.posix_acl_access" in os.listxattr(file)
    except OSError:
        return False
