"""Importing the libraries that only some sources need."""

from importlib import import_module
from typing import Any

from tamis.errors import InputError


def import_extra(module_name: str, extra: str) -> Any:
    """Return the module `module_name`, or raise an `InputError` that names `extra`."""
    try:
        return import_module(module_name)
    except ImportError:
        raise InputError(f"this needs {module_name}; run: pip install 'tamis[{extra}]'") from None
