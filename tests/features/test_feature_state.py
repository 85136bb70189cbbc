import math
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from tamis.errors import InputError
from tamis.features.config import FeatureConfig
from tamis.features.encoder import FittedEncoder, fit_encoder
from tamis.features.retention import IndexedRows, RetainedRows
from tamis.features.statistics import TableStatistics
from tamis.io.arrays import create_array_table
from tamis.io.batch import RecordBatch
from tamis.io.sparse import from_csr_matrix
from tamis.persistence import StateFile, read_state
from tamis.serialization import StateError, StateReader


@pytest.fixture(params=["mixed", "array", "sparse"])
def table(request, mixed_table):
    if request.param == "array":
        return create_array_table(pa.array(np.random.default_rng(0).normal(size=900)), 3)
    if request.param == "sparse":
        matrix = sparse.random_array((300, 5000), density=1e-3, format="csr", rng=0)
        return pa.table({"vector": from_csr_matrix(matrix)})
    return mixed_table


def save_and_load(value, path):
    StateFile(path).write(value.to_state())
    return type(value).from_state(read_state(path))


def test_loaded_statistics_continue_like_the_original(table, tmp_path):
    original = TableStatistics(FeatureConfig(scale="standard"), 7, 50, half_life=200)
    original.set_random_stream(3)
    assert save_and_load(original, tmp_path / "empty").row_count == 0
    original.update(RecordBatch.from_table(table[:150]), np.arange(150))
    loaded = save_and_load(original, tmp_path / "state")
    for statistics in original, loaded:
        statistics.update(RecordBatch.from_table(table[150:]), np.arange(150, 300))
    assert (loaded.config, loaded.columns) == (original.config, original.columns)
    np.testing.assert_array_equal(loaded.get_sample().indices, original.get_sample().indices)
    np.testing.assert_array_equal(*(fit_encoder(s).encode(table)[0] for s in (original, loaded)))


def test_a_loaded_encoder_equals_the_original(compute_statistics, table, tmp_path):
    original = fit_encoder(compute_statistics(table))
    loaded = save_and_load(original, tmp_path / "state")
    np.testing.assert_array_equal(loaded.encode(table)[0], original.encode(table)[0])
    assert loaded.is_close(original, table, 0)
    assert loaded.describe_columns() == original.describe_columns()
    assert loaded.get_diagnostics() == original.get_diagnostics()


def generate_corruptions(value):
    """Yield copies of a state, each with one value replaced."""
    yield None
    if isinstance(value, dict):
        for name, item in value.items():
            yield from ({**value, name: corrupt} for corrupt in generate_corruptions(item))
    elif isinstance(value, list):
        yield from ([], value[1:], value + value[:1], value[::-1])
        for index, item in enumerate(value[:8]):
            for corrupt in generate_corruptions(item):
                yield [*value[:index], corrupt, *value[index + 1 :]]
    elif isinstance(value, np.ndarray):
        yield from (value[1:], value[::-1], value.astype(np.float32), np.zeros_like(value))
        if value.dtype.kind == "f":
            yield from (np.full_like(value, x) for x in (-1, 1e-320, 1e308, np.inf, np.nan))
    elif isinstance(value, pa.Table):
        yield from (
            value[1:],
            value.remove_column(0),
            value.set_column(0, "id", [["x"] * len(value)]),
        )
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from (-1, 0, 1, value + 1, 2**62, 2**70)
    elif isinstance(value, float):
        yield from (-1.0, 0.0, 1e-320, 1e308, math.inf, -math.inf, math.nan)
    elif isinstance(value, str):
        yield from (
            "",
            "\ud800",
            "number",
            "date",
            "label",
            "vector",
            "sparse",
            "category",
            "empty",
        )


def exercise_encoder(encoder, table):
    encoder.validate()
    list(map(str, encoder.get_diagnostics()))
    encoder.describe_columns()
    values = encoder.encode(encoder.align_columns(table))[0]
    assert np.isfinite(values).all()
    assert values.shape == (len(table), len(encoder.feature_names))
    encoder.decode_centers(values[:1], table, np.ones(len(table)), np.zeros(len(table), int))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_corrupt_statistics_are_rejected_or_usable(compute_statistics, table):
    rows = RecordBatch.from_table(table[:80])
    for state in generate_corruptions(compute_statistics(rows.typed).to_state()):
        with suppress(InputError):
            statistics = TableStatistics.from_state(StateReader(state))
            exercise_encoder(fit_encoder(statistics), rows.typed)
            statistics.update(rows, np.arange(80, 160))
            exercise_encoder(fit_encoder(statistics), rows.typed)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_corrupt_encoder_is_rejected_or_usable(compute_statistics, table):
    for state in generate_corruptions(fit_encoder(compute_statistics(table)).to_state()):
        with suppress(InputError):
            exercise_encoder(FittedEncoder.from_state(StateReader(state)), table[:20])


@pytest.mark.parametrize("keys", [[1, 0], [0, 0], [-1, 0], [0.0, 1.0]])
def test_retained_positions_must_be_increasing_integers(keys):
    rows = IndexedRows(
        RecordBatch.from_table(pa.table({"n": [1, 2]})), np.arange(2), np.array(keys)
    )
    with pytest.raises(StateError, match=r"state\.rows"):
        RetainedRows.from_state(StateReader(RetainedRows().to_state() | {"rows": rows.to_state()}))
