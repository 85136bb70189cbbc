"""The resolution of the column names that a user gives."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from tamis.errors import InputError
from tamis.formatting import format_list
from tamis.options import ColumnNames


def parse_names(names: ColumnNames) -> tuple[str, ...]:
    """Return None, one name or an iterable of names as a tuple. Commas are not split here."""
    if names is None:
        return ()
    is_iterable = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names if is_iterable else [names]))


def find_columns(given: ColumnNames, names: Sequence[str], parameter: str) -> list[str]:
    """Return the entry of `names` for each `given` name. An exact match precedes a caseless one.

    The error for an unknown name cites `parameter`.
    """
    if not (entries := parse_names(given)):
        return []
    exact, by_lowercase = set(names), {name.lower(): name for name in reversed(names)}
    matches = []
    for entry in entries:
        for part in [entry] if entry.lower() in by_lowercase else map(str.strip, entry.split(",")):
            if part.lower() not in by_lowercase:
                similar = get_close_matches(part.lower(), by_lowercase, n=1)
                hint = f"did you mean {by_lowercase[similar[0]]!r}?" if similar else ""
                hint = hint or f"the columns are {format_list(names)}"
                raise InputError(f"no column {part!r}, named in {parameter}; {hint}")
            matches.append(part if part in exact else by_lowercase[part.lower()])
    return matches
