"""A file that is one JSON value, with a table in any of several layouts."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import JSON_SINGLE_ROW, JSON_TABLE_SELECTED
from tamis.io.formats.json_records import DECODER, RecordCollector, create_syntax_error
from tamis.io.formats.streams import Block
from tamis.io.inference.literals import classify_cell
from tamis.io.raw_batch import RawBatch

_NEXT_VALUE = re.compile(rb"[}\]][ \t\r]*\n\s*[{\[]")  # Within one value, a comma would separate.


def parse_single_value(blocks: Iterator[Block], is_live: bool) -> tuple[Any, Iterator[Block]]:
    """Return the value if the text is exactly one. Otherwise return None and the same blocks."""
    buffered, size, tail = [], 0, b""
    for data, is_paused in blocks:
        buffered.append((data, is_paused))
        if (is_live and is_paused) or _NEXT_VALUE.search(tail + data):
            return None, chain(buffered, blocks)
        size, tail = size + len(data), (tail + data)[-16:]
        if size > limits.MAX_DOCUMENT_BYTES:
            break
    try:
        text = b"".join(data for data, _ in buffered).decode(errors="surrogateescape")
        value, end = DECODER.raw_decode(text, len(text) - len(text.lstrip()))
        if not text[end:].strip().removesuffix("```"):
            return value, iter(())
    except json.JSONDecodeError as error:
        if size > limits.MAX_DOCUMENT_BYTES and error.pos > len(text) / 2:
            raise InputError(
                f"it is one JSON value of over {limits.MAX_DOCUMENT_BYTES >> 20} MB; "
                "save it as JSON Lines, or as an array of records"
            ) from None
        # A single line can be the start of JSON Lines, whose reader rejects or withholds it.
        if not is_live and text.lstrip().startswith("{") and "\n" in text.lstrip():
            raise create_syntax_error(error.lineno) from None
    except RecursionError:
        pass
    return None, chain(buffered, blocks)


def read_document(value: Any, context: ReadContext) -> Iterator[RawBatch]:
    """Yield the largest table in `value`. An object that holds none is one row."""
    try:
        path, rows = max(
            _find_tables(value, ""), key=lambda table: _count_cells(table[1]), default=("", None)
        )
        is_unterminated = rows is None and context.may_grow and not context.ends_with_newline
        if rows is None and not is_unterminated:
            context.report(JSON_SINGLE_ROW())
        elif path:
            context.report(JSON_TABLE_SELECTED(path=path))
        records = RecordCollector(context)
        for row in [value] if rows is None else rows:
            records.add(row)
            if len(records.rows) >= limits.BATCH_ROWS:
                yield from records.flush_batches()
    except RecursionError:
        raise InputError("the JSON is nested too deeply; save its table as JSON Lines") from None
    yield from (
        replace(batch, is_unterminated=is_unterminated) for batch in records.flush_batches()
    )


def _count_cells(rows: list) -> int:
    return sum(map(len, rows))


def _find_tables(value: Any, path: str, is_only_child: bool = True) -> Iterator[tuple[str, list]]:
    """Yield the path and rows of each table. A list of scalars is one if `is_only_child`."""
    if isinstance(value, list):
        if (value or is_only_child) and all(isinstance(row, dict | list) for row in value):
            yield path, value
        elif is_only_child or not (value and _are_scalars(value)):
            yield path, [row if isinstance(row, dict) else {"value": row} for row in value]
    elif isinstance(value, dict):
        if rows := len(value) > 1 and (
            _parse_split_layout(value) or _parse_column_layout(value) or _parse_keyed_layout(value)
        ):
            yield path, rows
            return
        for key, item in value.items():
            yield from _find_tables(item, f"{path}.{key}" if path else key, len(value) == 1)


def _parse_split_layout(value: dict) -> list[dict]:
    """Return the rows of {"columns": ["a", "b"], "data": [[1, 2], [3, 4]]}."""
    names = value.get("columns") or value.get("headers") or value.get("fields")
    rows = value.get("data") or value.get("rows") or value.get("values")
    if not (isinstance(names, list) and _are_scalars(names) and isinstance(rows, list)):
        return []
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return []
    records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
    index = value.get("index")
    is_index = isinstance(index, list) and len(index) == len(rows)
    return _prepend_index(index, records) if is_index else records


def _parse_column_layout(value: dict) -> list[dict]:
    """Return the rows of {"a": [1, 3], "b": [2, 4]}."""
    columns = value.values()
    if not all(isinstance(column, list) for column in columns) or len(set(map(len, columns))) > 1:
        return []
    if all(isinstance(cell, dict) for column in columns for cell in column[:1]):
        return []  # Several lists of records.
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]


def _parse_keyed_layout(value: dict) -> list[dict]:
    """Return the rows of {"a": {"0": 1, "1": 3}, "b": {"0": 2, "1": 4}}, or of its transpose.

    Rows are on the side whose keys are numbers or dates or, failing that, on the longer side.
    """
    items = list(value.values())
    if _are_scalars(items) and _are_row_labels(value):
        return _prepend_index(list(value), [{"value": item} for item in items])
    if not all(isinstance(item, dict) for item in items) or not items[0].keys() & items[1].keys():
        return []
    if any(len(item) > 1 and _parse_column_layout(item) for item in items[:10]):
        return []  # A table beside its description.
    inner = dict.fromkeys(key for item in items for key in item)
    is_rectangular = all(len(item) == len(inner) for item in items)
    if is_rectangular and (_are_row_labels(inner), len(inner)) > (
        _are_row_labels(value),
        len(value),
    ):
        rows = [{name: column[key] for name, column in value.items()} for key in inner]
        return _prepend_index(list(inner), rows)
    return _prepend_index(list(value), items)


def _are_scalars(values: list) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def _are_row_labels(keys: dict) -> bool:
    return all(classify_cell(key) in ("number", "date") for key in islice(keys, 100))


def _prepend_index(index: Any, rows: list[dict]) -> list[dict]:
    """Return `rows` with `index` as their first column, unless it only numbers them."""
    if index == list(map(str, range(len(rows)))):
        return rows
    name = "level_0" if "index" in rows[0] else "index"
    return [{name: label, **row} for label, row in zip(index, rows, strict=True)]
