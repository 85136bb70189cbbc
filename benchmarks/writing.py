"""The cost of `--scores` and `--labels`: python -m benchmarks.writing [ROW_COUNT]

The cost is the time of a run that writes every row, minus that of the same run without the output.
The peer is PyArrow, writing the same rows from memory. `cluster` labels rows only to write them, so
its cost includes the labelling.
"""

import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from pyarrow import csv, parquet

import tamis
from benchmarks.timing import heading, line
from benchmarks.wide.cases import Case
from benchmarks.wide.commands import saved

FUNCTIONS = {"scores": tamis.outliers, "labels": partial(tamis.cluster, k=20)}
FORMATS = {
    "csv": (csv.read_csv, csv.write_csv),
    "parquet": (parquet.read_table, parquet.write_table),
}


def measure_seconds(function, *arguments, **options):
    """Return the wall and the CPU seconds of a call."""
    start = time.perf_counter(), time.process_time()
    function(*arguments, **options)
    return np.subtract((time.perf_counter(), time.process_time()), start)


def main(row_count="1000000"):
    heading("Option", "Input", "Output", "Wall, CPU seconds", "PyArrow", "Wall, CPU ratio")
    with tempfile.TemporaryDirectory() as output_directory:
        for (option, function), input_format in product(FUNCTIONS.items(), FORMATS):
            paths = {name: str(Path(output_directory, f"rows.{name}")) for name in FORMATS}
            for path in paths.values():  # This loads the compiled loops.
                function(saved(Case(10_000, 16), input_format), **{option: path})
            source = saved(Case(int(row_count), 16), input_format)
            baseline = measure_seconds(function, source)
            for output_format, (read_table, write_table) in FORMATS.items():
                path = paths[output_format]
                cost = measure_seconds(function, source, **{option: path}) - baseline
                peer = measure_seconds(write_table, read_table(path), path)
                cells = ("{:.2f}, {:.2f}".format(*pair) for pair in (cost, peer, cost / peer))
                line(f"--{option}", input_format, output_format, *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
