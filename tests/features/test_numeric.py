from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tamis.features.columns.numeric_reader import NumericReader
from tamis.features.encoder import fit_encoder
from tamis.features.statistics import summarize_block
from tamis.io.values import get_quantities


@pytest.fixture
def numeric_table():
    """Return every storage type, with nulls, offsets and chunks that do not line up."""
    rng, row_count = np.random.default_rng(0), 20_000
    floats = rng.normal(size=row_count)
    floats[rng.integers(0, row_count, 90)] = [np.nan, np.inf, -np.inf] * 30
    integers = rng.integers(-(2**62), 2**62, row_count)
    columns = [floats, -np.abs(floats), floats.astype("f4"), floats.astype("f2"), integers]
    columns += [integers.astype(dtype) for dtype in ("u8", "i4", "u1", "M8[ns]")]
    columns += [(integers >> 32).astype("M8[s]")]
    arrays = [pa.array(column, mask=rng.random(row_count) < 0.1) for column in columns]
    arrays += [pa.array(floats), pa.array([Decimal("1.25")] * row_count)]
    arrays += [pa.nulls(row_count, pa.float64()), pa.nulls(row_count), pa.array(["x"] * row_count)]
    chunked = []
    for array in arrays:
        split = int(rng.integers(row_count))
        chunked.append(pa.chunked_array([array[:split], array[:0], array[split:]]))
    return pa.table(chunked, [f"c{index}" for index in range(len(chunked))]).slice(3)


@pytest.mark.parametrize("rows", [slice(None), slice(5, 13_001), slice(7, 7), slice(19_990, 10**6)])
@pytest.mark.parametrize("columns", [slice(None), slice(2, 9)])
def test_the_reader_equals_get_quantities(numeric_table, rows, columns):
    names = numeric_table.column_names[::-1]
    actual = NumericReader(numeric_table, names).read(rows, columns)
    np.testing.assert_array_equal(actual, get_quantities(numeric_table, names)[columns, rows])


def test_ranges_equal_those_of_numpy(numeric_table):
    columns, names = summarize_block(numeric_table).columns, numeric_table.column_names[:-3]
    for name, values in zip(names, get_quantities(numeric_table, names), strict=True):
        column, values = columns[name], values[~np.isnan(values)]
        assert column.value_count == len(values)
        assert (column.minimum, column.maximum) == (values.min(), values.max())
    assert [column.kind for column in columns.values()][-7:] == [
        *["date", "date", "number", "number", "empty", "empty", "label"]
    ]


@pytest.mark.parametrize("thread_count", ["1", "3"])
def test_encoding_equals_the_formula(monkeypatch, compute_statistics, numeric_table, thread_count):
    monkeypatch.setenv("TAMIS_THREADS", thread_count)
    table = numeric_table.select(range(10))
    encoder = fit_encoder(compute_statistics(table))
    median, limit, knee, center, spread = encoder.column_encoders[0].scales
    assert not knee.any()
    values = get_quantities(table, table.column_names).T
    expected = np.nan_to_num(((values - median).clip(-limit, limit) - center) / spread)
    np.testing.assert_allclose(encoder.encode(table)[0], expected, atol=1e-6)
    assert encoder.encode(table[:0])[0].shape == (0, 10)


def test_a_row_is_usable_if_it_has_any_value(compute_statistics):
    table = pa.table({"a": [1.5, None, np.inf, 2.5], "b": [None, 2.5, np.nan, 3.5]})
    is_usable = fit_encoder(compute_statistics(table)).encode(table)[1]
    assert is_usable.tolist() == [True, True, False, True]
