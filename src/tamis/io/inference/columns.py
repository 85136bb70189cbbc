"""One set of columns for a whole source, whatever names each file or record uses."""

import unicodedata
from dataclasses import replace

import pyarrow as pa

from tamis.errors import InputError
from tamis.formatting import format_list
from tamis.io import limits
from tamis.io.context import ReadContext
from tamis.io.diagnostic_types import ABSENT_COLUMNS, UNKNOWN_COLUMNS
from tamis.io.inference.hints import get_match_key
from tamis.io.location import Location
from tamis.io.raw_batch import RawBatch


def collect_column_names(batches: list[RawBatch], context: ReadContext) -> list[str]:
    """Return the column names of the first file, or all keys that occur in `batches`."""
    first, hints = batches[0], context.type_hints
    if hints and not first.has_header and first.cells.num_columns >= len(hints.columns):
        # Only in a live source are surplus cells taken for columns that were appended.
        added_names = _normalize_names(first)[len(hints.columns) :]
        if not added_names or (context.is_live and not context.options.drop):
            return hints.names + added_names
    names = [
        name
        for batch in batches
        if batch is first or (batch.has_dynamic_columns and first.has_dynamic_columns)
        for name in _normalize_names(batch)
    ]
    if hints and first.has_dynamic_columns and hints.match_columns(names):
        matched = {hint.name: name for name, hint in hints.match_columns(names).items()}
        names = [matched.get(name, name) for name in hints.names] + names  # Keys are optional.
    return list(dict.fromkeys(names))


def align_columns(
    batch: RawBatch, names: list[str], unknown_names: set[str], context: ReadContext
) -> RawBatch:
    """Return `batch` with the columns `names`. `unknown_names` collects the reported extras."""
    batch_names = _normalize_names(batch)
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in batch.cells.columns]
    if batch_names != names and (batch.has_header or len(batch_names) != len(names)):
        columns_by_name = dict(zip(batch_names, columns, strict=True))
        batch, expected_names = replace(batch, records=None), set(names)
        names_by_key = {
            get_match_key(name): name for name in batch_names if name not in expected_names
        }
        matches = [
            name if name in columns_by_name else names_by_key.get(get_match_key(name))
            for name in names
        ]
        if not any(matches) and not batch.has_dynamic_columns:
            raise InputError(
                f"the columns of {batch.file_name} ({format_list(batch_names, 3)}) are not "
                f"those of the first file ({format_list(names, 3)}); read them separately"
            )
        absent = [name for name, match in zip(names, matches, strict=True) if match is None]
        if absent and not batch.has_dynamic_columns:
            context.count_event(ABSENT_COLUMNS, lambda: Location(batch.file_name), names=absent)
        used_names = set(matches)
        extra = [
            name for name in columns_by_name if name not in used_names and name not in unknown_names
        ]
        if extra and len(unknown_names) < limits.MAX_COLUMNS:
            unknown_names.update(extra)
            origin = f" of {batch.file_name}" if batch.file_name else ""
            context.report(UNKNOWN_COLUMNS(count=len(extra), names=extra, origin=origin))
        columns = [
            columns_by_name[match] if match else pa.nulls(len(batch.cells)) for match in matches
        ]
    return replace(batch, cells=pa.Table.from_arrays(columns, names))


def _normalize_names(batch: RawBatch) -> list[str]:
    """Return the column names: single-line, nonempty and unique."""
    limits.check_column_count(batch.cells.num_columns)
    raw_names = batch.cells.column_names
    if batch.is_text:
        raw_names = [unicodedata.normalize("NFC", " ".join(name.split())) for name in raw_names]
    raw_names = [name or f"column_{index}" for index, name in enumerate(raw_names)]
    used_names, next_count, names = set(raw_names), dict[str, int](), []
    for name in raw_names:
        unique = name
        if name in next_count:
            while (unique := f"{name}_{next_count[name]}") in used_names:
                next_count[name] += 1
            used_names.add(unique)
        next_count.setdefault(name, 2)
        names.append(unique)
    return names
