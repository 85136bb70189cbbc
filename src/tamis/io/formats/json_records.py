"""JSON Lines, and JSON arrays of records. Every value becomes the text that it was written as."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tamis.errors import InputError
from tamis.io import limits
from tamis.io.buffers import to_string_array
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import COMMENT_SKIPPED
from tamis.io.formats.streams import Block
from tamis.io.formats.text import TextChunk
from tamis.io.inference.literals import classify_cell
from tamis.io.raw_batch import RawBatch


class _Number(str):
    """A number, as it was written."""


DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
_LINE_PADDING = " \t\r\n,\ufeff"
_RECORD_SEPARATOR = re.compile(r"[\s,]*")


class RecordCollector:
    """Collects JSON values as rows. A first list of words names the cells of later lists."""

    def __init__(self, context: ReadContext) -> None:
        self.rows: list[dict[str, str | None]] = []
        self._line_numbers: list[int] = []
        self._names: list[str] = []
        self._header, self._is_first = context.options.header, True

    def add(self, value: Any, line: int | None = None) -> None:
        """Add an object or a list. Any other `value` raises ValueError."""
        if isinstance(value, list):
            if self._is_first and self._is_header(value):
                self._names, self._is_first = list(map(str, value)), False
                return
            value = self._name_cells(value)
        if not isinstance(value, dict):
            raise ValueError
        self.rows.append(_flatten_record(value))
        self._is_first = False
        if line is not None:
            self._line_numbers.append(line)

    def flush_batches(self, is_paused: bool = False) -> Iterator[RawBatch]:
        """Yield and remove the collected rows."""
        records, line_numbers, self.rows, self._line_numbers = self.rows, self._line_numbers, [], []
        names = list(dict.fromkeys(key for record in records for key in record))
        limits.check_column_count(len(names))
        step = limits.get_batch_row_count(len(names))
        for start in range(0, len(records) if names else 0, step):
            rows, lines = records[start : start + step], line_numbers[start : start + step]
            columns = [_to_valid_strings([row.get(name) for row in rows]) for name in names]
            cells = pa.Table.from_arrays(columns, _to_valid_strings(names).to_pylist())
            get_line_numbers = lines.copy if lines else None
            yield RawBatch(
                cells,
                is_text=True,
                get_line_numbers=get_line_numbers,
                is_paused=is_paused,
                has_dynamic_columns=True,
            )

    def _is_header(self, cells: list) -> bool:
        if self._header is not None:
            return self._header
        return all(type(cell) is str and classify_cell(cell) == "word" for cell in cells)

    def _name_cells(self, cells: list) -> dict[str, Any]:
        """Lists are vectors, unless there is a header or the first holds more than numbers."""
        if self._is_first and not set(map(type, cells)) <= {_Number, type(None)}:
            self._names = ["column_0"]
        if not self._names:
            return {"vector": cells}
        self._names += [f"column_{index}" for index in range(len(self._names), len(cells))]
        return dict(zip(self._names, cells, strict=False))


def create_syntax_error(line: int) -> InputError:
    """Return the error for JSON that cannot be parsed at `line`."""
    return InputError(f"line {line:,}: the JSON is broken or cut short; fix it")


def read_json_lines(chunks: Iterable[TextChunk], context: ReadContext) -> Iterator[RawBatch]:
    """Yield the rows of text that has one record on each line."""
    collector = RecordCollector(context)
    for chunk in chunks:
        for number, line in enumerate(chunk.data.decode().split("\n"), chunk.first_line):
            if (line := line.strip(_LINE_PADDING)).startswith(("#", "//", "```")):
                context.count_line(COMMENT_SKIPPED, number)
            elif line:
                try:
                    collector.add(DECODER.decode(line), number)
                except (ValueError, RecursionError):
                    context.reject_line(number, "it is not a JSON record", "fix or remove it")
        yield from collector.flush_batches(chunk.is_paused)
        if chunk.withheld:
            with suppress(ValueError, RecursionError):
                collector.add(DECODER.decode(chunk.withheld.decode().strip(_LINE_PADDING)))
            yield from (replace(batch, is_unterminated=True) for batch in collector.flush_batches())


def read_json_array(
    blocks: Iterable[Block], context: ReadContext, in_brackets: bool
) -> Iterator[RawBatch]:
    """Yield the records of an array or of concatenated values, whatever their line breaks."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    collector, text, line, is_opened = RecordCollector(context), "", 1, not in_brackets
    for data, is_paused in blocks:
        text += decoder.decode(data)
        offset = 0 if is_opened else text.index("[") + 1
        counted_offset, is_opened = 0, True
        while (separator := _RECORD_SEPARATOR.match(text, offset)) and (
            offset := separator.end()
        ) < len(text):
            line, counted_offset = line + text.count("\n", counted_offset, offset), offset
            try:
                value, end = DECODER.raw_decode(text, offset)
                collector.add(value, line)
            except (ValueError, RecursionError):
                break
            offset = end
        line += text.count("\n", counted_offset, offset)
        text = text[offset:]
        yield from collector.flush_batches(is_paused)
        if len(text) > limits.MAX_LINE_BYTES:
            break
    if text.strip().removesuffix("```").strip() != "]" * in_brackets:
        raise create_syntax_error(line)


def _flatten_record(value: dict) -> dict[str, str | None]:
    flat: dict[str, str | None] = {}
    for key, item in value.items():
        if item is None or isinstance(item, str):
            flat[key] = item
        elif isinstance(item, dict):
            flat.update({f"{key}.{inner}": cell for inner, cell in _flatten_record(item).items()})
        else:
            flat[key] = _format_json(item)
    return flat


def _format_json(value: Any) -> str:
    if isinstance(value, list):
        is_numeric = set(map(type, value)) == {_Number}
        return f"[{', '.join(value if is_numeric else map(_format_json, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_format_json(k)}: {_format_json(v)}' for k, v in value.items())}}}"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _to_valid_strings(cells: list) -> pa.Array:
    try:
        return to_string_array(cells)
    except UnicodeEncodeError:  # JSON can encode a lone surrogate, as in a truncated emoji.
        return to_string_array([cell and cell.encode(errors="replace").decode() for cell in cells])
