"""Watching, merging and Dask: python -m benchmarks.streams"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from distributed import Client, LocalCluster
from pyarrow import csv

import tamis
from benchmarks.baselines import nearest_distances
from benchmarks.data import data_path, mixture
from benchmarks.timing import heading, line, streamed, timed
from benchmarks.wide.cases import Case
from benchmarks.wide.commands import python, saved

WATCH = "-m", "tamis", "watch"
STREAM_ROWS = 1_000_000
#: By name: the number of keys, or None for events, and the number of columns.
STREAMS = {
    "Events, 16 columns": (None, 16),
    "Sensors, 16 columns": (1, 16),
    "Sensors, 10,000 keys": (10_000, 1),
}
CLEAN_EVENTS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "Student's t(3)": lambda rng, shape: rng.standard_t(3, shape),
    "Poisson(0.05)": lambda rng, shape: rng.poisson(0.05, shape),
}


def measure_latencies(has_time):
    """Seconds from writing each of 30 odd rows to reading its alert, at about 1,000 rows/s."""
    rng, found = np.random.default_rng(0), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *WATCH], text=True, bufsize=1, **pipes) as watch:
        print(*["timestamp"] * has_time, *(f"x{j}" for j in range(16)), sep=",", file=watch.stdin)
        for number in range(16_000):
            row, is_odd = rng.normal(size=16), number % 500 == 499
            row[number // 500 % 16] += 500 * is_odd
            start = time.perf_counter()
            print(*[1_700_000_000 + number] * has_time, *row.round(4), sep=",", file=watch.stdin)
            while is_odd and json.loads(watch.stdout.readline())["tamis_row"] != number:
                pass
            found += [time.perf_counter() - start] * is_odd
            time.sleep(0.001)
        watch.stdin.close()
    return found[2:]  # the first wait for the process to start


def write_stream(path, row_count, key_count, column_count):
    """Write normal noise as CSV. With a `key_count`, each key has a row a minute."""
    rng = np.random.default_rng(0)
    with open(path, "wb") as file:
        for start in range(0, row_count, STREAM_ROWS):
            indices, columns = np.arange(start, min(start + STREAM_ROWS, row_count)), {}
            if key_count:
                columns["timestamp"] = 1_700_000_000 + 60 * (indices // key_count)
            if key_count and key_count > 1:
                columns["sensor"] = np.char.add("s", (indices % key_count).astype(str))
            for column in range(column_count):
                columns[f"x{column}"] = rng.normal(size=len(indices)).round(4)
            options = csv.WriteOptions(include_header=not start, quoting_style="none")
            csv.write_csv(pa.table(columns), file, options)


def watch_pipe(path):
    """Peak megabytes of a watch that reads a file through a pipe."""
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        return python(*WATCH, stdin=cat.stdout)


def report_throughput(row_counts=(2 * STREAM_ROWS, 10 * STREAM_ROWS)):
    heading("`tamis watch`", "Rows", "Rows/s", "Rows per CPU second", "Process MB")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        for name, shape in STREAMS.items():
            write_stream(file.name, 20_000, *shape)
            watch_pipe(file.name)  # Compiles the loops.
            for row_count in row_counts:
                write_stream(file.name, row_count, *shape)
                start = sum(os.times()[2:4])
                megabytes, seconds = timed(partial(watch_pipe, file.name), repeats=1)
                rates = row_count / seconds, row_count / (sum(os.times()[2:4]) - start)
                line(name, f"{row_count:,}", *(f"{r:,.0f}" for r in rates), f"{megabytes:.0f}")


def report_latencies():
    heading("From a row to its alert", "Median ms", "Maximum ms")
    for name, has_time in ("Events", False), ("Sensors", True):
        latencies = 1000 * np.array(measure_latencies(has_time))
        line(name, f"{np.median(latencies):.0f}", f"{latencies.max():.0f}")


def report_false_alarms():
    heading("A million clean events of 4 columns", "Alerts")
    for name, draw_values in CLEAN_EVENTS.items():
        values = draw_values(np.random.default_rng(0), (4, STREAM_ROWS))
        line(name, len(list(tamis.watch(dict(zip("abcd", values, strict=True))))))


def report_nab():
    hit_count = window_count = outside_count = 0
    for name, windows in json.loads(data_path("nab/windows.json").read_text()).items():
        alerts = tamis.watch(data_path(f"nab/{name}"))
        times = np.array([alert["timestamp"].rstrip("Z") for alert in alerts], "M8[s]")
        starts, stops = np.array(windows, "M8[us]").reshape(-1, 2).T
        is_inside = (starts <= times[:, None]) & (times[:, None] <= stops)
        hit_count += is_inside.any(axis=0).sum()
        outside_count += (~is_inside.any(axis=1)).sum()
        window_count += len(windows)
    heading("NAB", "Windows with an alert", "Alerts outside them")
    line("`tamis.watch`", f"{hit_count} of {window_count}", outside_count)


def merging():
    X, _ = mixture(1_000_000, ordered=True)
    heading("Mean distance, sorted mixture", "One pass", "16 shards", "1,024 shards")
    for model, name in (tamis.KMedian, "cluster_centers_"), (tamis.Summarizer, "rows_"):
        costs = []
        for count in 1, 16, 1024:
            shards = enumerate(np.array_split(X, count))
            parts = (streamed(model(50, random_state=seed), rows) for seed, rows in shards)
            costs.append(nearest_distances(X, getattr(reduce(model.merge, parts), name)).mean())
        line(f"`{model.__name__}`", *(f"{cost:.4f}" for cost in costs))


def spreading():
    source = [saved(Case(4_000_000, 16), "parquet")]
    heading("`cluster()`, 4M rows of Parquet", "Seconds", "Cost")
    for workers in 1, 2:
        threads = {"TAMIS_THREADS": "1", "OMP_NUM_THREADS": "1"}
        settings = {"threads_per_worker": 1, "dashboard_address": None, "env": threads}
        with LocalCluster(n_workers=workers, **settings) as cluster, Client(cluster) as client:
            result, seconds = timed(partial(tamis.cluster, source, 20, client=client), 3, 60)
        line(f"Workers: {workers}", f"{seconds:.2f}", f"{result.cost:.4f}")
    result, seconds = timed(partial(tamis.cluster, source, 20))
    line("No Dask", f"{seconds:.2f}", f"{result.cost:.4f}")


if __name__ == "__main__":
    report_throughput()
    report_latencies()
    report_false_alarms()
    report_nab()
    merging()
    spreading()
