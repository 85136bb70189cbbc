"""The two sides of a comparison, and the alignment of their columns."""

import copy
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pyarrow as pa

from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.config import FeatureConfig
from tamis.features.retention import TopKRows
from tamis.features.statistics import TableStatistics
from tamis.io.arrays import expand_arrays, is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.column_names import find_columns
from tamis.io.embedding_columns import is_embedding_name
from tamis.io.inference.hints import get_match_key
from tamis.io.values import is_vector
from tamis.options import ColumnNames

#: The kinds of change of a column that only one side has.
ONE_SIDED_KINDS = "removed", "added"
# Two wider arrays are taken for embeddings, whose single coordinates have no meaning.
_MAX_EXPANDED_WIDTH = 64
_WORD_SEPARATOR = re.compile(r" |(?<=[^\W\d])[-.]")  # After a digit, these may be part of a number.


class Side(NamedTuple):
    """A table or a period, with the `name` that messages give it."""

    name: str
    statistics: TableStatistics


def align_sides(
    reference: TableStatistics,
    current: TableStatistics,
    config: FeatureConfig,
    excluded: Collection[str] = (),
    text: ColumnNames = None,
) -> tuple[TableStatistics, TableStatistics]:
    """Return the selected columns of both sides, in the reference's spelling and order.

    `config` may name a column that only one side has. The `excluded` columns are left out unless
    it requests them, and those in `text` are requested too. Each sample keeps its rows in their
    positions.
    """
    schemas = [side.get_sample().rows.typed.schema for side in (reference, current)]
    is_embedding = [
        is_array_schema(schema)
        and (not is_vector(schema.types[0]) or schema.types[0].list_size > _MAX_EXPANDED_WIDTH)
        for schema in schemas
    ]
    if not all(is_embedding):
        reference, current = _expand_array(reference), _expand_array(current)
    reference_names, current_names = _match_names(list(reference.columns), list(current.columns))
    names = [name for name in reference_names | current_names if not is_embedding_name(name)]
    aliases = {
        source_name: name
        for mapping in (current_names, reference_names)
        for name, source_name in mapping.items()
    }
    known = list(dict.fromkeys([*names, *aliases]))
    requested = [aliases.get(n, n) for n in find_columns(config.columns, known, "columns")]
    ignored = {aliases.get(n, n) for n in find_columns(config.ignore, known, "ignore")}
    if requested:
        requested += [aliases.get(n, n) for n in find_columns(text, known, "text")]
    included = {*requested} if requested else {*names} - {*excluded}
    selected = [name for name in names if name in included and name not in ignored]
    reference = _select_columns(reference, reference_names, selected, bool(requested))
    current = _select_columns(current, current_names, selected, bool(requested))
    return _convert_flags(reference, current), _convert_flags(current, reference)


def normalize_name(name: str) -> str:
    """Return what ZipCode, zip_code, zip-code and zip.code share."""
    return _WORD_SEPARATOR.sub("", get_match_key(name))


def _match_names(reference: list[str], current: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return, for each side, its own name of each column by the name that both sides share.

    An exact match has precedence. A table without a header is matched by position.
    """
    default_names = [f"column_{index}" for index in range(len(reference))]
    if (
        len(reference) == len(current)
        and default_names in (reference, current)
        and not {*reference} & {*current}
    ):
        names = current if reference == default_names else reference
        return dict(zip(names, reference, strict=True)), dict(zip(names, current, strict=True))
    reference_set, current_set = {*reference}, {*current}
    unmatched = {normalize_name(name): name for name in reference if name not in current_set}
    current_names = {
        name if name in reference_set else unmatched.pop(normalize_name(name), name): name
        for name in current
    }
    return {name: name for name in reference}, current_names


def _expand_array(statistics: TableStatistics) -> TableStatistics:
    """Return the statistics of an array's sample with one column for each coordinate."""
    sample = statistics.get_sample()
    if not is_array_schema(sample.rows.typed.schema):
        return statistics
    expanded = TableStatistics(statistics.config, 0, len(sample.keys))
    expanded.update(RecordBatch.from_table(expand_arrays(sample.rows.typed)), sample.indices)
    return replace_sample(expanded, statistics, expand_arrays(sample.rows.typed))


def _select_columns(
    statistics: TableStatistics,
    source_names: Mapping[str, str],
    selected: list[str],
    is_requested: bool,
) -> TableStatistics:
    names = [name for name in selected if name in source_names]
    typed = statistics.get_sample().rows.typed.select([source_names[name] for name in names])
    aligned = replace_sample(statistics, statistics, typed.rename_columns(names))
    aligned.config = FeatureConfig(tuple(names) if is_requested else ())
    aligned.columns = {name: statistics.columns[source_names[name]] for name in names}
    return aligned


def _convert_flags(statistics: TableStatistics, other: TableStatistics) -> TableStatistics:
    """Cast each Boolean column to integers if `other` stores it as 0 and 1, as SQLite does."""
    if not statistics.columns:
        return statistics
    typed, flag_columns = statistics.get_sample().rows.typed, {}
    for index, field in enumerate(typed.schema):
        column, numbers = statistics.columns[field.name], other.columns.get(field.name)
        if not (pa.types.is_boolean(field.type) and column.value_count and numbers):
            continue
        if numbers.kind == "number" and {numbers.minimum, numbers.maximum} <= {0, 1}:
            typed = typed.set_column(index, field.name, typed[index].cast(pa.int8()))
            values = [float(label == "true") for label in column.label_counts]
            flag_columns[field.name] = ColumnStatistics(
                "number", column.value_count, min(values), max(values)
            )
    if not flag_columns:
        return statistics
    converted = replace_sample(statistics, statistics, typed)
    converted.columns = statistics.columns | flag_columns
    return converted


def replace_sample(
    statistics: TableStatistics, sampled: TableStatistics, typed: pa.Table
) -> TableStatistics:
    """Return a copy of `statistics` whose sample is `typed`, with the indices of `sampled`."""
    sample, replaced = sampled.get_sample(), copy.copy(statistics)
    replaced.sample = TopKRows(sampled.sample.capacity)
    if typed.num_columns:
        replaced.sample.offer(RecordBatch.from_table(typed), sample.indices, sample.keys)
    return replaced
