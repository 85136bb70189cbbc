"""The metadata of an option, which a field of a configuration carries in `Annotated`.

The keywords and the docstring of a function, and the options and the help of its command, are all
generated from such fields.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, get_args, get_type_hints

FilePath = str | os.PathLike[str]
ColumnNames = str | Iterable[str] | None

COLUMN_GROUP = "Columns"
STATE_GROUP = "State and clusters"
READING_GROUP = "Reading (detected unless given)"
OUTPUT_GROUP = "Output"
GROUPS = (COLUMN_GROUP, OUTPUT_GROUP, READING_GROUP, STATE_GROUP)


@dataclass(frozen=True)
class Option:
    """Describes a field. The other attributes say how the command line differs from Python.

    `flag` replaces the name derived from the field's, and `cli_type` its type. `parse` converts
    the command line's value to the field's, and `cli_description` replaces the description.
    """

    description: str
    group: str | None = None
    flag: str | None = None
    negative_flag: str | None = None
    cli_type: Any = None
    cli_description: str | None = None
    parse: Callable[[Any], Any] | None = None
    is_python_only: bool = False


class OptionField(NamedTuple):
    """A field of a configuration."""

    name: str
    type: Any
    default: Any
    is_keyword_only: bool
    option: Option


def create_names_option(description: str, group: str | None = None) -> Option:
    """Describe a field that names columns."""
    return Option(description, group, cli_type=list[str] | None)


def create_path_option(description: str, group: str | None = None) -> Option:
    """Describe a field that names a file."""
    return Option(description, group, cli_type=str | None)


def get_option_fields(config_class: type) -> list[OptionField]:
    """Return the fields: the positional ones, then the class's own, then the inherited ones."""
    hints = get_type_hints(config_class, include_extras=True)
    order = [name for cls in config_class.__mro__ for name in vars(cls).get("__annotations__", ())]
    found = []
    for field in fields(config_class):
        field_type, option = get_args(hints[field.name])
        found.append(
            OptionField(field.name, field_type, field.default, field.kw_only is True, option)
        )
    return sorted(found, key=lambda field: order.index(field.name) if field.is_keyword_only else -1)
