"""The rows behind the recorded states, and the values that are compared after loading one.

Integer arithmetic generates the rows, so they do not depend on NumPy's random streams.
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

FIXTURE_DIRECTORY = Path(__file__).with_name("version_1")
EXPECTED_PATH = FIXTURE_DIRECTORY / "expected.json"

LARGE_ROW_COUNT = 68_000  # More than one block, and more distinct rows than a coreset holds.
SMALL_ROW_COUNT = 240
CONTINUATION_ROW_COUNT = 120

PARTIAL_FILE_PATH = "/tmp/tamis/events.csv"  # The path that the recorded checkpoint names.
PARTIAL_FILE_ROW_COUNT = 30_000

WATCH_ROW_COUNT = 3_000
WATCH_HALF_LIFE = 1_000
WATCH_SPIKE_INDICES = [700, 1_900]
WATCH_BURST_START = 2_990  # The burst lasts to the final row, so its incident is still open.

VECTOR_OUTLIER_INDEX = 100


def generate_noise(row_count, column_count, start=0):
    """Return bell-shaped noise in (-1, 1) with two decimals, as a function of the row index."""
    cells = np.arange(start * column_count * 2, (start + row_count) * column_count * 2, dtype="u8")
    for multiplier in 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        cells = (cells ^ (cells >> np.uint64(30))) * np.uint64(multiplier)
    uniform = (cells >> np.uint64(40)).astype(np.int64) % 100
    return (uniform[::2] - uniform[1::2]).reshape(row_count, column_count) / 100


def generate_rows(row_count, start=0, column_count=2):
    """Return positive rows in three clusters. Row i is in cluster i % 3."""
    centers = np.resize([[2.0, 12.0, 22.0], [12.0, 22.0, 2.0]], (column_count, 3)).T
    labels = np.arange(start, start + row_count) % 3
    return (centers[labels] + generate_noise(row_count, column_count, start)).round(2)


def generate_table(row_count, start=0):
    """Return `generate_rows` with a label column that names the cluster."""
    labels = np.array([*"xyz"])[np.arange(start, start + row_count) % 3]
    return pd.DataFrame(generate_rows(row_count, start), columns=["a", "b"]).assign(shop=labels)


def generate_watch_table(row_count, start=0):
    """Return rows with two isolated spikes, and a burst from `WATCH_BURST_START` to row 3,005."""
    table, indices = generate_table(row_count, start), np.arange(start, start + row_count)
    table.loc[np.isin(indices, WATCH_SPIKE_INDICES), "a"] = 500
    table.loc[(indices >= WATCH_BURST_START) & (indices <= WATCH_ROW_COUNT + 5), "b"] = -400
    return table


def generate_watch_continuation():
    """Return the rows after a recorded watch: the end of its burst, and then a new spike."""
    table = generate_watch_table(CONTINUATION_ROW_COUNT, WATCH_ROW_COUNT)
    table.loc[100, "a"] = 5_000
    return table


def generate_vectors(row_count, start=0):
    """Return rows of four columns, with an outlier at `VECTOR_OUTLIER_INDEX`."""
    rows = generate_rows(row_count, start, column_count=4)
    rows[np.arange(start, start + row_count) == VECTOR_OUTLIER_INDEX] = [90, -80, 70, -60]
    return rows


def generate_vector_table(row_count, start=0):
    """Return a table with a vector column and a numeric column."""
    values = pa.array(generate_vectors(row_count, start).astype(np.float32).ravel())
    embeddings = pa.FixedSizeListArray.from_arrays(values, 4)
    return pa.table({"embedding": embeddings, "size": generate_rows(row_count, start)[:, 0]})


def generate_csv_stream(row_count, start=0):
    """Return `generate_table` as a pipe of CSV."""
    return io.BytesIO(generate_table(row_count, start).to_csv(index=False).encode())


def generate_partial_file():
    """Return a CSV file that its constant text column makes longer than one read."""
    table = generate_table(PARTIAL_FILE_ROW_COUNT).assign(padding="-x" * 400)
    return table.to_csv(index=False, lineterminator="\n").encode()


_ESTIMATOR_ATTRIBUTES = [
    "n_features_in_",
    "feature_names_in_",
    "indices_",
    "rows_",
    "weights_",
    "score_",
    "random_score_",
    "cluster_centers_",
    "cost_",
    "medoid_indices_",
    "lower_bound_",
    "labels_",
    "value_",
    "n_queries_",
    "n_sieves_",
    "leaf_indices_",
    "linkage_",
]


def describe_estimator(model):
    """Return the fitted attributes of an estimator as JSON values."""
    values = {name: getattr(model, name, None) for name in _ESTIMATOR_ATTRIBUTES}
    return {name: np.asarray(value).tolist() for name, value in values.items() if value is not None}


def describe_result(result):
    """Return the result of `summarize` or `cluster` as JSON values."""
    return {
        "n_rows": result.n_rows,
        "indices": result.indices.tolist(),
        "weights": result.weights.tolist(),
    }
