"""Writing rows as CSV, TSV, Parquet or JSON Lines, batch by batch."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.buffers import (
    contains_any_byte,
    get_string_bytes,
    to_arrow,
    to_float_array,
    to_string_array,
)
from tamis.io.plain_numbers import OTHER, classify_cells
from tamis.io.values import cast_to_text, to_json_values

_SPECIAL_CHARACTERS = ',;\t"\r\n'  # A spreadsheet may split unquoted text at any of these.
_MIN_GROUP_CELLS = 1 << 15  # Short columns are matched together, to compile each regex less often.
_DICTIONARY_SAMPLE_ROWS = 4096
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"(?i)^\s*[+\-](?:[\d.,' \x{a0}\x{202f}]*(?:e[+\-]?\d+)?%?|inf|infinity|nan)\s*$"

FORMULAS_ESCAPED = DiagnosticType(
    "formulas_escaped",
    "Put ' before {count:noun=cell} that a spreadsheet would run as a formula; "
    "--verbatim leaves them as they are.",
)
COLUMNS_OMITTED = DiagnosticType(
    "columns_omitted", "Wrote only the lines; a .csv file also has {names:list}."
)


class Writer(ABC):
    """Writes batches with the same columns to a binary stream, which it leaves open."""

    def __init__(self, stream: BinaryIO, verbatim: bool = False) -> None:
        self._stream = stream
        self._verbatim = verbatim

    @abstractmethod
    def write(self, batch: RecordBatch) -> None:
        """Add rows. Text formats take the cells as written, the others the typed values."""

    def prepare_write(self, batch: RecordBatch) -> Callable[[], None]:
        """Return a function that writes `batch`. This changes nothing, and is thread-safe."""
        return partial(self.write, batch)

    def close(self) -> None:
        """Finish the format."""
        self._stream.flush()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The changes that were made to cells on writing."""
        return []


class DelimitedWriter(Writer):
    """CSV or TSV in UTF-8. Unless `verbatim`, an apostrophe goes before spreadsheet formulas."""

    def __init__(self, stream: BinaryIO, verbatim: bool = False, sep: str = ",") -> None:
        super().__init__(stream, verbatim)
        self._sep = sep
        self._has_header = False
        self._formula_count = 0

    def write(self, batch: RecordBatch) -> None:
        self.prepare_write(batch)()

    def prepare_write(self, batch: RecordBatch) -> Callable[[], None]:
        columns = [_get_single_chunk(column) for column in batch.cells.columns]
        return partial(self._write_lines, batch.cells.column_names, *self._format_lines(columns))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [FORMULAS_ESCAPED(count=self._formula_count)] if self._formula_count else []

    def _write_lines(self, names: list[str], lines: pa.Buffer, formula_count: int) -> None:
        if not self._has_header:
            self._has_header = True
            self._write_lines(names, *self._format_lines([to_string_array([n]) for n in names]))
        self._stream.write(lines)
        self._formula_count += formula_count

    def _format_lines(self, columns: list[pa.Array]) -> tuple[pa.Buffer, int]:
        """Return the bytes of the lines, and the number of formulas that were escaped."""
        if not (row_count := len(columns[0])):
            return pa.py_buffer(b""), 0
        fields, formula_count = [cast_to_text(column) for column in columns], 0
        # The text of a number is no formula, and needs no quotes.
        indices = [index for index, column in enumerate(columns) if not _is_numeric(column.type)]
        step = max(1, _MIN_GROUP_CELLS // row_count)
        for start in range(0, len(indices), step):
            group = indices[start : start + step]
            cells = pa.concat_arrays([fields[index] for index in group])
            cells, count = (cells, 0) if self._verbatim else _escape_formulas(cells)
            cells, formula_count = _quote_cells(cells), formula_count + count
            for position, index in enumerate(group):
                fields[index] = cells.slice(position * row_count, row_count)
        sep, empty, newline = to_string_array([self._sep, "", "\n"])
        join = partial(pc.binary_join_element_wise, null_handling="replace")
        return get_string_bytes(
            join(*fields[:-1], join(fields[-1], empty, newline), sep)
        ), formula_count


class LineWriter(Writer):
    """The one source column, without a header or quotes. A line break in a cell becomes a space."""

    _omitted_names: tuple[str, ...] = ()

    def write(self, batch: RecordBatch) -> None:
        names = batch.cells.column_names
        self._omitted_names = tuple(name for name in names if name.startswith("tamis_"))
        source_names = [name for name in names if name not in self._omitted_names]
        if len(source_names) != 1:
            raise InputError(
                f"a .txt or .log file holds one column, but the rows have {len(source_names):,}; "
                "write a .csv file, or remove columns with --drop"
            )
        lines = cast_to_text(batch.cells[source_names[0]].combine_chunks())
        if contains_any_byte(lines, b"\n"):
            lines = pc.replace_substring_regex(lines, r"\r?\n", " ")
        empty, newline = to_string_array(["", "\n"])
        lines = pc.binary_join_element_wise(lines, empty, newline, null_handling="replace")
        self._stream.write(get_string_bytes(lines))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [COLUMNS_OMITTED(names=list(self._omitted_names))] if self._omitted_names else []


class JsonLinesWriter(Writer):
    """One JSON object to a row. NaN becomes null, and an infinity text: JSON has neither."""

    def write(self, batch: RecordBatch) -> None:
        columns = [to_json_values(column) for column in batch.typed.columns]
        names = batch.typed.column_names
        for row in zip(*columns, strict=True):
            line = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False)
            self._stream.write(f"{line}\n".encode())


class ParquetWriter(Writer):
    """Parquet, with the types of the first batch."""

    _file: Any = None

    def write(self, batch: RecordBatch) -> None:
        from pyarrow import parquet

        if self._file is None:
            names = _select_dictionary_columns(batch.typed)
            self._file = parquet.ParquetWriter(
                self._stream, batch.typed.schema, use_dictionary=names
            )
        self._file.write_table(batch.typed.cast(self._file.schema))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


WRITERS: dict[str, Callable[[BinaryIO, bool], Writer]] = {
    ".csv": DelimitedWriter,
    ".tsv": partial(DelimitedWriter, sep="\t"),
    ".parquet": ParquetWriter,
    ".jsonl": JsonLinesWriter,
}


def _is_numeric(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype))


def _get_single_chunk(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _select_dictionary_columns(table: pa.Table) -> list[str] | bool:
    """Return Parquet's `use_dictionary`. Most of the time goes into it for distinct numbers."""
    names, sample = [], table[:_DICTIONARY_SAMPLE_ROWS]
    for name, column in zip(sample.column_names, sample.columns, strict=True):
        if pa.types.is_nested(column.type):  # Its leaves have other names.
            return True
        if not _is_numeric(column.type) or 2 * len(np.unique(to_float_array(column))) <= len(
            sample
        ):
            names.append(name)
    return names


def _escape_formulas(column: Any) -> tuple[Any, int]:
    """Return `column` with an apostrophe before each formula, and their number."""
    if not contains_any_byte(column, b"=+-@\t\r"):
        return column, 0
    if not (is_tested := classify_cells(column) == OTHER).any():
        return column, 0
    cells = column.filter(mask := to_arrow(is_tested))
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _SIGNED_NUMBER)
    )
    if count := pc.sum(is_formula, min_count=0).as_py():
        escaped = pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
        column = pc.replace_with_mask(column, mask, escaped)
    return column, count


def _quote_cells(column: Any) -> Any:
    """Quote the cells that need it. PyArrow's writer quotes all strings or none."""
    if not contains_any_byte(column, _SPECIAL_CHARACTERS.encode()):
        return column
    quote, empty = to_string_array(['"', ""])
    doubled = pc.replace_substring(column, '"', '""')
    quoted = pc.binary_join_element_wise(quote, doubled, quote, empty)
    return pc.if_else(pc.match_substring_regex(column, f"[{_SPECIAL_CHARACTERS}]"), quoted, column)
