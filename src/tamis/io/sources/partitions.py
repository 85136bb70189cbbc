"""Hive partitioning: columns whose values are directory names such as `year=2024`.

The types are those of `pyarrow.dataset`, which is not used because it imports pandas.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from tamis.io.buffers import to_arrow, to_string_array
from tamis.io.formats.splits import Partition
from tamis.io.raw_batch import RawBatch

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_SEGMENT = re.compile(r"([^/\\=]+)=([^/\\]*)[/\\]")


def parse_partitions(relative_paths: list[str]) -> list[Partition]:
    """Return each file's partition values. A column is int32 if all its values are, else text."""
    segments = [
        {unquote(key): unquote(value) for key, value in _SEGMENT.findall(path)}
        for path in relative_paths
    ]
    columns = {}
    for key in dict.fromkeys(key for values in segments for key in values):
        texts = [values.get(key) for values in segments]
        columns[key] = to_string_array([None if text == _NULL_VALUE else text for text in texts])
        with suppress(pa.ArrowInvalid):
            columns[key] = columns[key].cast(pa.int32())
    return [
        tuple((key, pa.concat_arrays([column.slice(index, 1)])) for key, column in columns.items())
        for index in range(len(segments))
    ]


def append_partition(batch: RawBatch, partition: Partition) -> RawBatch:
    """Return `batch` with the columns of `partition` that the file does not store itself."""
    values = {name: value for name, value in partition if name not in batch.cells.column_names}
    if not values:
        return batch
    zeros = to_arrow(np.zeros(len(batch.cells), np.int8))

    def append_values(table: pa.Table, values: Mapping[str, pa.Array]) -> pa.Table:
        for name, value in values.items():
            table = table.append_column(name, value.take(zeros))
        return table

    cells, records, plan = batch.cells, batch.records, batch.plan
    if records and plan:
        converted = {
            name: conversion.try_convert(values[name], plan.options)
            for name, conversion in plan.appended.items()
        }
        if all(value is not None for value in converted.values()):
            cells = append_values(cells, converted)
        else:
            cells, plan = records.parse_cells(plan.names), None
    if plan is None:
        cells = append_values(cells, values)
    records = records and replace(records, table=append_values(records.table, values))
    return replace(batch, cells=cells, records=records, plan=plan)
