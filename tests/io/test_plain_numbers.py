"""Long columns, whose plain numbers skip the regular expressions, against short ones."""

import io
import re

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from tamis.io.batch import RecordBatch
from tamis.io.output_rows import find_lossy_columns
from tamis.io.plain_numbers import DECIMAL, INTEGER, OTHER, classify_cells
from tamis.io.sinks import DelimitedWriter, ParquetWriter


def generate_cells(count):
    rng, characters = np.random.default_rng(0), list("--..0001239+=e ,")
    cells = ["".join(rng.choice(characters, size)) for size in rng.integers(0, 5, count)]
    return [*cells, None, "1" * 15, "-" + "1" * 16, "0." + "1" * 17]


def test_cells_are_classified_as_by_a_regular_expression():
    def classify_cell(cell):
        if re.fullmatch(r"-?(?!0\d)\d{0,15}", cell or ""):
            return INTEGER
        return DECIMAL if re.fullmatch(r"-?(?!0\d)\d*\.[\d.]*", cell) else OTHER

    cells = generate_cells(5000)
    assert classify_cells(pa.array(cells)[3:]).tolist() == [*map(classify_cell, cells[3:])]


def test_formulas_are_escaped_alike_in_long_and_short_batches():
    cells = generate_cells(5000)
    table, outputs = pa.table({"a": cells, "b": -np.arange(len(cells)) / 7, "c": cells}), []
    for size in 500, len(table):
        writer = DelimitedWriter(stream := io.BytesIO())
        for start in range(0, len(table), size):
            writer.write(RecordBatch.from_table(table[start : start + size]))
        outputs.append((stream.getvalue(), [str(each) for each in writer.diagnostics]))
    assert b"'=" in outputs[0][0]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("cell", ["7", "-0.5", "007", "+1", "1" * 16, "1e3", "NA", "1,5", None])
def test_losses_are_alike_in_long_and_short_batches(cell):
    def find_losses(count):
        cells = pa.table({"a": ["12"] * (count + 1), "b": ["-3"] * count + [cell]})
        typed = pa.table({name: np.ones(count + 1) for name in "ab"})
        return find_lossy_columns(RecordBatch(cells, typed))

    assert find_losses(5000) == find_losses(5)


def test_parquet_has_dictionaries_except_for_distinct_numbers():
    table = pa.table({"a": np.arange(99) / 7, "b": np.arange(99) % 3, "c": ["x"] * 99})
    writer = ParquetWriter(stream := io.BytesIO())
    writer.write(RecordBatch.from_table(table))
    writer.close()
    file = parquet.ParquetFile(stream)
    assert file.read() == table
    columns = map(file.metadata.row_group(0).column, range(3))
    assert [column.has_dictionary_page for column in columns] == [False, True, True]
