"""Choosing the source class for what the user passed."""

import os
from collections.abc import Iterable
from typing import Any

from tamis.errors import InputError
from tamis.io.options import ReadOptions
from tamis.io.sources.arrays import ArraySource, SparseSource
from tamis.io.sources.arrow import ArrowDatasetSource, ArrowSource, ArrowStreamSource
from tamis.io.sources.base import Source
from tamis.io.sources.files import NOT_A_DATABASE, FileSource
from tamis.io.sources.iterators import IteratorSource
from tamis.io.sources.memory import MemorySource
from tamis.io.sources.pandas import PandasSource
from tamis.io.sources.polars import LazyPolarsSource, PolarsSource
from tamis.io.sources.python import PythonSource, is_text_list
from tamis.io.sources.stream import StreamSource

# The first class that accepts an object reads it, so the generic protocols come last.
_SOURCE_CLASSES: list[type[StreamSource] | type[MemorySource]] = [
    StreamSource,
    LazyPolarsSource,
    PolarsSource,
    PandasSource,
    SparseSource,
    PythonSource,
    ArrowSource,
    ArrowDatasetSource,
    ArrowStreamSource,
    ArraySource,
]


def open_source(
    source: Any,
    options: ReadOptions | None = None,
    *,
    live: bool = False,
    exclude: Iterable[str | os.PathLike] = (),
) -> Source:
    """Return the `Source` for `source`, without reading rows.

    Parameters
    ----------
    source : path or URL, list of them, file object, frame, array, rows, or iterator of frames
        A `Source` is returned as it is.
    options : ReadOptions, optional
        Overrides for what is detected in text.
    live : bool
        Skip and report lines that cannot be parsed, and never wait for rows to infer types.
    exclude : iterable of paths
        Files that directories and globs do not expand to. Naming one still reads it.
    """
    if isinstance(source, Source):
        return source
    if is_text_list(source):
        source = {"text": source}
    patterns = source if isinstance(source, list | tuple) else [source]
    if patterns and all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return FileSource(patterns, options, live, exclude)
    if options is not None and options.query is not None:
        raise InputError(f"the data: {NOT_A_DATABASE}")
    if IteratorSource.accepts(source) and not (
        StreamSource.accepts(source) or ArrowStreamSource.accepts(source)
    ):
        return IteratorSource(source, open_source, options, live)
    for source_class in _SOURCE_CLASSES:
        if source_class.accepts(source):
            return source_class(source, options, live)
    type_name = type(source).__name__
    raise InputError(f"the data: a {type_name} is not a table; give a path, frame or array")
