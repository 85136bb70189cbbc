"""Converts format 1 table statistics and the containers of source rows."""

import math

import numpy as np

from tamis.persistence.migration.nodes import Node
from tamis.persistence.migration.tables import concat_batches
from tamis.serialization import State, create_state


def convert_statistics(survey: Node) -> State:
    """Return the state of the table statistics in a `Survey`."""
    config = survey["choice"].select("columns", "ignore", "scale", "keys", exclude_dates="timeless")
    columns, sample = survey["profile"]["columns"], survey["sample"]
    key_fields = sample.select("salt", "growth")
    return create_state(
        "table_statistics",
        1,
        config=create_state("feature_config", 1, **config),
        row_count=survey["profile"]["n_rows"],
        column_names=list(columns),
        columns=[_convert_column(tally) for tally in columns.values()],
        sample=convert_top_rows(sample),
        key_generator=create_state("sample_key_generator", 1, **key_fields, stream=0),
    )


def convert_top_rows(node: Node) -> State:
    """Return the state of the rows with the highest keys. They may exceed the capacity."""
    rows = _concat_runs(node["runs"])
    return create_state("top_k_rows", 1, capacity=node["size"], rows=rows, byte_cutoff=-math.inf)


def convert_retained_rows(node: Node) -> State:
    """Return the state of the source rows behind a sketch."""
    return create_state("retained_rows", 1, rows=_concat_runs(node["runs"]))


def _convert_column(tally: Node) -> State:
    return create_state(
        "column_statistics",
        1,
        **tally.select("width", kind="form", value_count="n_values", minimum="low", maximum="high"),
        labels=list(tally["levels"]),
        label_counts=list(tally["levels"].values()),
    )


def _concat_runs(runs: list[Node]) -> State | None:
    if not (runs := [run for run in runs if len(run["keys"])]):
        return None
    return create_state(
        "indexed_rows",
        1,
        rows=concat_batches([run["rows"] for run in runs]),
        indices=np.concatenate([run["numbers"] for run in runs]),
        keys=np.concatenate([run["keys"] for run in runs]),
    )
