"""The options that a state was made with, which a later run or a merge must share."""

from collections.abc import Mapping
from typing import Any

from tamis.errors import InputError
from tamis.kernels import Kernel, load_kernel
from tamis.serialization import State, StateReader

Settings = dict[str, Any]
"""By public name: None, a scalar, a list, or a kernel. "command" names the analysis."""


def check_settings(stored: Settings, requested: Mapping[str, Any], problem: str) -> None:
    """Raise an error that starts with `problem` and names the first setting that differs."""
    for name, value in requested.items():
        if stored.get(name) != value:
            raise InputError(f"{problem} {name}: {stored.get(name)!r} and {value!r}")


def serialize_settings(settings: Settings) -> list[State]:
    """Return a `name` and a `value` for each setting."""
    return [
        {"name": name, "value": value.to_state() if isinstance(value, Kernel) else value}
        for name, value in settings.items()
    ]


def deserialize_settings(entries: list[StateReader]) -> Settings:
    """Validate and restore what `serialize_settings` returned."""
    settings = {}
    for entry in entries:
        value = entry.get_value("value", str | int | float | list | dict | None)
        if isinstance(value, dict):
            value = load_kernel(entry.get_child("value"))
        elif isinstance(value, list):
            entry.get_list("value", str | int)
        settings[entry.get_string("name")] = value
    return settings
