"""The one way in which Tamis compiles a loop: serial, free of the GIL, and cached on disk."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event
from numba.extending import is_jitted

from tamis.compute import lanes
from tamis.compute.cache import LoopCache

F = TypeVar("F", bound=Callable[..., Any])

#: Lets sums vectorize, and leaves NaN and infinity their meaning.
REORDER = {"reassoc", "contract", "nsz"}


@overload
def jit(function: F, /) -> F: ...
@overload
def jit(**options: Any) -> Callable[[F], F]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Compile `function` with Numba on its first call. Options go to `numba.njit`."""
    if function is None:
        return partial(jit, **options)
    function.__qualname__ += f"_{_compute_source_checksum(function):08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    loop = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # no cache directory is writable
        loop._cache = LoopCache(function)
    return loop


def jit_inline(function: F, /) -> F:
    """Compile a helper that only other loops call, to be inlined there. It cannot allocate."""
    return jit(forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)


def _compute_source_checksum(function: Callable[..., Any]) -> int:
    """A checksum of the files whose code `function` may inline, and of the compilation target.

    Numba names a cache file after the function and watches the function's own file alone. With
    this in the name, an edit to a helper in another file is noticed too, and machines that share
    a cache directory never load a loop that was compiled for another vector width.
    """
    helpers = [
        value.py_func.__qualname__
        for value in function.__globals__.values()
        if is_jitted(value) and value.py_func.__module__ != function.__module__
    ]
    files = (function.__code__.co_filename, lanes.__file__)
    checksums = [_compute_file_checksum(file) for file in files]
    return zlib.crc32(repr((sorted(helpers), checksums, lanes.WIDTH, lanes.CPU_FEATURES)).encode())


@cache
def _compute_file_checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())


class _FirstCompileListener(event.Listener):
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callbacks = [callback]

    def on_start(self, _: object) -> None:
        while self.callbacks:
            self.callbacks.pop()()

    def on_end(self, _: object) -> None:
        pass


def register_compile_callback(callback: Callable[[], object]) -> None:
    """Call `callback` once, if and when a loop has to be compiled instead of loaded."""
    event.register("numba:compile", cast(Any, _FirstCompileListener(callback)))
