"""Cells for the commands, each a whole process from start to exit.

A peer is the script that a pandas user would write. Its scaling differs from ours, so quality is
left to the other cells.
"""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.wide.cases import Case, Cell

_DIRECTORY = tempfile.TemporaryDirectory()
_READ = "import pandas; X = pandas.read_{form}({path!r})"
_KMEANS = (
    "; from sklearn import cluster, metrics; X = ((X - X.mean()) / X.std()).to_numpy()"
    "; model = cluster.MiniBatchKMeans(20, compute_labels=False)"
    "; [model.partial_fit(X[i : i + 4096]) for i in range(0, len(X), 4096)]"
    "; metrics.pairwise_distances_argmin(model.cluster_centers_, X)"
)
_FOREST = (
    "; from coniferest.isoforest import IsolationForest; X = X.to_numpy()"
    "; IsolationForest().fit(X).score_samples(X).argsort()"
)
# A process starts with its parent's peak memory, so a small one stands between.
_MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3)"
    "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


@cache
def saved(case, form):
    """The case's rows in a file, to four decimals."""
    path, X = Path(_DIRECTORY.name, f"{case.n}-{case.columns}.{form}"), case.rows()
    table = pa.table({f"x{j}": column.astype(float).round(4) for j, column in enumerate(X.T)})
    (pa.csv.write_csv if form == "csv" else pa.parquet.write_table)(table, path)
    return str(path)


def python(*arguments, **how):
    """Run Python, and give its peak megabytes."""
    command = [sys.executable, "-S", "-c", _MEASURED, sys.executable, *arguments]
    return float(subprocess.run(command, check=True, capture_output=True, **how).stdout)


def cell(words, case, form, peer, script):
    def ours(_):
        return python("-m", "tamis", *words.split(), saved(case, form))

    def theirs(_):
        return python("-c", script.format(form=form, path=saved(case, form)))

    return Cell(f"tamis {words.split()[0]}, {form}", case, ours, {peer: theirs}, process=True)


def cells():
    for case in Case(1_000, 16), Case(400_000, 16), Case(4_000_000, 16):
        for form in ("csv", "parquet")[: 1 + (case.n > 1_000)]:
            each = partial(cell, case=case, form=form)
            yield each("summarize", peer="pandas, MiniBatchKMeans", script=_READ + _KMEANS)
            yield each("cluster -k 20", peer="pandas, MiniBatchKMeans", script=_READ + _KMEANS)
            yield each("outliers", peer="pandas, coniferest", script=_READ + _FOREST)
