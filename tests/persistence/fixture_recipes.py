"""How each state in `version_1/expected.json` was made, and how a test continues it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import tamis
from tamis import kernels
from tests.persistence.fixture_data import (
    LARGE_ROW_COUNT,
    SMALL_ROW_COUNT,
    describe_result,
    generate_csv_stream,
    generate_rows,
    generate_table,
    generate_vector_table,
    generate_vectors,
)

SMALL_ROWS = generate_rows(SMALL_ROW_COUNT)
LARGE_ROWS = generate_rows(LARGE_ROW_COUNT).astype(np.float32)
SEED = {"random_state": 0}


def fit_diverse(**parameters):
    return tamis.Summarizer(3, "diverse", **parameters, **SEED).fit(SMALL_ROWS)


def fit_with_isolation_kernel(partition, is_fitted):
    kernel = tamis.IsolationKernel(partition, psi=4, t=10, **SEED)
    return fit_diverse(kernel=kernel.fit(SMALL_ROWS) if is_fitted else kernel)


def fit_precomputed():
    distances = np.abs(SMALL_ROWS[:30, None] - SMALL_ROWS[:30]).sum(axis=2)
    return tamis.KMedian(3, "precomputed", **SEED).fit(distances)


def fit_frame_with_given_rows():
    frame = pd.DataFrame(SMALL_ROWS, columns=["a", "b"])
    return tamis.Summarizer(2, given=frame[:1], **SEED).fit(frame)


ESTIMATOR_RECIPES = {
    "thinned-kmedian": lambda: tamis.KMedian(3, **SEED).partial_fit(LARGE_ROWS),
    "thinned-representative": lambda: tamis.Summarizer(3, **SEED).fit(LARGE_ROWS),
    "thinned-diverse": lambda: tamis.Summarizer(3, "diverse", **SEED).partial_fit(LARGE_ROWS),
    "thinned-stream": lambda: tamis.KMedian(3, algorithm="stream", memory=60, **SEED).partial_fit(
        generate_rows(2_000)
    ),
    "fitted-kmedian": lambda: tamis.KMedian("auto", **SEED).fit(SMALL_ROWS),
    "fitted-primal-dual": lambda: tamis.KMedian(3, algorithm="primal-dual", **SEED).fit(SMALL_ROWS),
    "fitted-precomputed": fit_precomputed,
    "fitted-streakhc": lambda: tamis.StreaKHC(4, 40, 3, t=20, **SEED).fit(SMALL_ROWS),
    "fitted-sieve": lambda: tamis.SieveStreaming(3, **SEED).fit(SMALL_ROWS),
    "fitted-given": fit_frame_with_given_rows,
    "kernel-angular": lambda: fit_diverse(metric="cosine"),
    "kernel-histograms": lambda: fit_diverse(
        kernel=kernels.Histograms(kernels.ExpChi2(), [0, 2, 7, 12, 17, 22, 30])
    ),
    "kernel-boxes": lambda: fit_with_isolation_kernel("box", is_fitted=True),
    "kernel-undrawn": lambda: fit_with_isolation_kernel("sphere", is_fitted=False),
}


@dataclass(frozen=True)
class CommandRecipe:
    """A function's state after `generate(row_count)`.

    With `is_merged`, each half of the rows has its own state and the two are merged. That empties
    the row buffer, so that even a small state holds statistics and an encoder.
    """

    function_name: str
    generate: Callable
    row_count: int = SMALL_ROW_COUNT
    options: dict = field(default_factory=dict)
    is_merged: bool = True

    def run(self, source, **options):
        return getattr(tamis, self.function_name)(source, **options)

    def describe(self, result):
        """Return what is compared. For outliers, that does not depend on the detector."""
        if self.function_name == "outliers":
            return {"n_rows": result.n_rows, "top_index": int(result.indices[0])}
        return describe_result(result)

    def add_rows(self, state_path, row_count, start):
        return self.run(self.generate(row_count, start), state=state_path, **self.options)


_GIVEN_OPTIONS = {"k": 2, "given": generate_table(2)}
_KERNEL_OPTIONS = {"k": 3, "goal": "diverse", "kernel": kernels.Laplace(2.0)}
COMMAND_RECIPES = {
    "command-thinned": CommandRecipe(
        "cluster", generate_csv_stream, LARGE_ROW_COUNT, {"k": 3}, is_merged=False
    ),
    "command-given": CommandRecipe("summarize", generate_table, options=_GIVEN_OPTIONS),
    "command-given-per": CommandRecipe(
        "summarize", generate_table, options=_GIVEN_OPTIONS | {"per": "shop"}
    ),
    "command-kernel": CommandRecipe("summarize", generate_table, options=_KERNEL_OPTIONS),
    "command-streakhc": CommandRecipe(
        "cluster", generate_table, options={"k": 3, "method": "streakhc"}
    ),
    "command-vectors": CommandRecipe("summarize", generate_vector_table, options={"k": 4}),
    "command-vectors-outliers": CommandRecipe("outliers", generate_vector_table),
    "command-array-cluster": CommandRecipe("cluster", generate_vectors, options={"k": 4}),
    "command-array-outliers": CommandRecipe("outliers", generate_vectors),
}
