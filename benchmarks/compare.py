"""The speed and memory of `compare`: python -m benchmarks.compare [files] [evidently]

"files" runs the command on two files, against `tamis summarize` on each. "evidently" runs both
libraries on two frames. EVIDENTLY_PYTHON may name an interpreter in which Evidently is installed.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.timing import heading, line

COLUMN_COUNT, BATCH_ROWS = 16, 250_000
FILE_ROW_COUNTS = {"parquet": 10_000_000, "csv": 4_000_000}
FRAME_ROWS = 1_000_000
# Prints the wall and CPU seconds of one call, after a small call that loads the code.
FRAME_SCRIPT = """
import sys, time, pandas
{setup}
a, b = map(pandas.read_parquet, sys.argv[1:])
compare(a[:2000], b[:2000])
wall, cpu = time.perf_counter(), time.process_time()
compare(a, b)
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
EVIDENTLY_SETUP = """
from evidently import Report
from evidently.presets import DataDriftPreset
compare = lambda a, b: Report([DataDriftPreset()]).run(current_data=b, reference_data=a)
"""


def write_table(path, row_count, seed, shift):
    """Write rows from 20 Gaussian clusters, with `shift` added to the first column."""
    centers = 3 * np.random.default_rng(0).normal(size=(20, COLUMN_COUNT))
    rng = np.random.default_rng(seed)
    schema = pa.schema([(f"x{index}", pa.float64()) for index in range(COLUMN_COUNT)])
    writer_class = pa.csv.CSVWriter if path.suffix == ".csv" else pa.parquet.ParquetWriter
    with writer_class(str(path), schema) as writer:
        for _ in range(row_count // BATCH_ROWS):
            rows = centers[rng.integers(20, size=BATCH_ROWS)]
            rows += rng.normal(size=rows.shape)
            rows[:, 0] += shift
            writer.write_table(pa.table([*rows.round(4).T], schema=schema))


def write_pair(directory, suffix, row_count):
    paths = [Path(directory, f"{name}.{suffix}") for name in ("reference", "current")]
    # In other processes, because a command's ru_maxrss includes the peak of its parent.
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(write_table, paths, [row_count] * 2, (1, 2), (0, 1)))
    return paths


def measure_command(*arguments):
    """Return the wall seconds, CPU seconds and peak megabytes of the faster of two runs."""
    runs = []
    for _ in range(2):
        start = time.perf_counter()
        command = [sys.executable, "-m", "tamis", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} ended with wait status {status}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        runs.append((time.perf_counter() - start, cpu_seconds, usage.ru_maxrss / 1024))
    return np.array(min(runs))


def benchmark_files():
    heading("Two files", "Seconds", "CPU seconds", "MB", "Against summarize: time", "CPU")
    for suffix, row_count in FILE_ROW_COUNTS.items():
        with tempfile.TemporaryDirectory() as directory:
            paths = write_pair(directory, suffix, row_count)
            wall, cpu, megabytes = measure_command("compare", *paths)
            baseline = sum(measure_command("summarize", path) for path in paths)
        figures = f"{wall:.1f}", f"{cpu:.1f}", f"{megabytes:.0f}"
        ratios = f"{wall / baseline[0]:.2f}", f"{cpu / baseline[1]:.2f}"
        line(f"{row_count:,} rows each, {suffix}", *figures, *ratios)


def benchmark_evidently():
    contestants = {
        "Tamis": (sys.executable, "from tamis import compare"),
        "Evidently": (os.environ.get("EVIDENTLY_PYTHON", sys.executable), EVIDENTLY_SETUP),
    }
    heading(f"Two frames of {FRAME_ROWS:,} rows", "Seconds", "CPU seconds")
    with tempfile.TemporaryDirectory() as directory:
        paths = write_pair(directory, "parquet", FRAME_ROWS)
        for name, (python, setup) in contestants.items():
            command = [python, "-c", FRAME_SCRIPT.format(setup=setup), *paths]
            output = subprocess.check_output(command, env=os.environ | {"DO_NOT_TRACK": "1"})
            line(name, *(f"{float(seconds):.2f}" for seconds in output.split()[-2:]))


SECTIONS = {"files": benchmark_files, "evidently": benchmark_evidently}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
