import numpy as np
import pyarrow as pa
import pytest

from tamis.features.config import FeatureConfig
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch
from tamis.io.blocks import iterate_blocks


@pytest.fixture
def compute_statistics():
    def compute(table, **config):
        statistics = TableStatistics(FeatureConfig(**config), 0)
        for block in iterate_blocks([RecordBatch.from_table(table)]):
            statistics.update(block, statistics.row_count + np.arange(len(block)))
        return statistics

    return compute


@pytest.fixture
def mixed_table():
    rng, row_count = np.random.default_rng(0), 300
    return pa.table(
        {
            "id": np.arange(row_count),
            "mass": pa.array(rng.normal(50, 5, row_count), mask=rng.random(row_count) < 0.1),
            "day": pa.array(rng.integers(0, 99, row_count) * 86_400, pa.timestamp("s")),
            "color": rng.choice(["red", "green", None], row_count),
            "town": rng.choice([f"town {index}" for index in range(30)], row_count),
            "embedding": pa.FixedSizeListArray.from_arrays(rng.normal(size=3 * row_count), 3),
            "record": [{"a": 1}] * row_count,
            "nothing": pa.nulls(row_count),
        }
    )
