"""Threads, rows, the distance loops and start-up: python -m benchmarks.scaling [SECTION ...]

The serial share is given twice. "Outside the pool" is the share of one thread's CPU time that is
not spent in a task of the pool. "Implied" follows from the speed-up on the most threads by Amdahl's
law (Karp and Flatt 1990), so it also counts code in tasks that holds the GIL, and idle threads.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from io import BytesIO, StringIO, TextIOWrapper
from unittest.mock import patch

import numpy as np

import tamis
from benchmarks.data import mixture
from benchmarks.timing import heading, line, streamed, timed
from benchmarks.wide.cases import Case
from benchmarks.wide.commands import python, saved
from tamis.cli import main
from tamis.compute import compute_distances, find_nearest, get_thread_count, threads

ESTIMATORS = {
    "`KMedian`": lambda k: tamis.KMedian(k, random_state=0),
    "`Summarizer`": lambda k: tamis.Summarizer(k, random_state=0),
    "Diverse": lambda k: tamis.Summarizer(k, "diverse", random_state=0),
}
SHAPES = [(1_000_000, 32, 50), (4_000_000, 16, 20)]  # rows, columns, k
BATCH_ROWS = 100_000


def measure_seconds(function, *arguments, **keywords):
    return timed(partial(function, *arguments, **keywords))[1]


class TaskClock:
    """Sums the CPU time of the outermost tasks, in a process that uses one thread."""

    def __init__(self):
        self.seconds, self.is_in_task = 0.0, False
        self._map_chunks, self._map_ordered = threads.map_chunks, threads.map_ordered

    def map_chunks(self, function, item_count, chunk_size):
        task = partial(self._run_task, function) if item_count > chunk_size else function
        return self._map_chunks(task, item_count, chunk_size)

    def map_ordered(self, function, *arguments, **keywords):
        return self._map_ordered(partial(self._run_task, function), *arguments, **keywords)

    def _run_task(self, function, item):
        if self.is_in_task:
            return function(item)
        self.is_in_task, start = True, time.process_time()
        try:
            return function(item)
        finally:
            self.is_in_task, self.seconds = False, self.seconds + time.process_time() - start


@contextmanager
def install_task_clock():
    """Route the pool calls of every Tamis module that is already imported through a clock."""
    clock = TaskClock()
    originals = {name: getattr(threads, name) for name in ("map_chunks", "map_ordered")}
    with ExitStack() as stack:
        for module in [module for name, module in sys.modules.items() if name.startswith("tamis.")]:
            for name, original in originals.items():
                if vars(module).get(name) is original:
                    stack.enter_context(patch.object(module, name, getattr(clock, name)))
        yield clock


def measure_serial_share(function):
    """Return the share of CPU time outside pool tasks on one thread, after a warm-up call."""
    with patch.dict(os.environ, TAMIS_THREADS="1"):
        function()
        with install_task_clock() as clock:
            start = time.process_time()
            function()
            return 1 - clock.seconds / (time.process_time() - start)


def get_thread_counts():
    """Return the powers of two below the available thread count, and that count."""
    available = get_thread_count()
    return sorted({available, *(1 << power for power in range(available.bit_length()))})


def print_speedup_heading(title):
    speedups = [f"{count} threads" for count in get_thread_counts()[1:]]
    heading(title, "One thread, s", *speedups, "Serial: outside the pool", "Serial: implied")


def print_speedups(name, function, serial_share):
    counts, seconds = get_thread_counts(), []
    for count in counts:
        with patch.dict(os.environ, TAMIS_THREADS=str(count)):
            seconds.append(measure_seconds(function))
    implied = (seconds[-1] / seconds[0] * counts[-1] - 1) / max(1, counts[-1] - 1)
    speedups = [f"{seconds[0] / each:.2f} times" for each in seconds[1:]]
    implied_text = f"{implied:.1%}" if speedups else ""
    line(name, f"{seconds[0]:.2f}", *speedups, f"{serial_share:.1%}", implied_text)


def fit_estimator(create_estimator, k, X):
    return create_estimator(k).fit(X).weights_


def stream_estimator(create_estimator, k, X):
    return streamed(create_estimator(k), X, BATCH_ROWS).weights_


def report_estimators():
    for row_count, column_count, k in SHAPES:
        X = mixture(row_count, groups=k, columns=column_count)[0]
        print_speedup_heading(f"{row_count:,} by {column_count}, k={k}")
        for name, create_estimator in ESTIMATORS.items():
            for method, run in {"fit": fit_estimator, "partial_fit": stream_estimator}.items():
                function = partial(run, create_estimator, k, X)
                print_speedups(f"{name}, `{method}`", function, measure_serial_share(function))


def run_command_in_process(*arguments):
    with redirect_stdout(TextIOWrapper(BytesIO())), redirect_stderr(StringIO()) as errors:
        status = main(list(arguments))
    if status:
        raise RuntimeError(errors.getvalue())


def report_commands():
    """Speed-ups are of whole processes. The share outside the pool excludes the imports."""
    path = saved(Case(4_000_000, 16), "csv")
    print_speedup_heading("4,000,000 by 16, CSV")
    for command in "summarize", "cluster", "outliers":
        share = measure_serial_share(partial(run_command_in_process, command, path))
        print_speedups(f"`tamis {command}`", partial(python, "-m", "tamis", command, path), share)


def score_outliers(X):
    return tamis.OutlierDetector(random_state=0).fit(X).score_samples(X)


def report_rows():
    X = Case(10_000_000).rows()
    functions = {name: partial(fit_estimator, create, 50) for name, create in ESTIMATORS.items()}
    heading("10M by 32", "Seconds", "One thread takes", "A tenth of the rows takes")
    for name, function in {**functions, "`OutlierDetector`": score_outliers}.items():
        tenth, whole = measure_seconds(function, X[: len(X) // 10]), measure_seconds(function, X)
        with patch.dict(os.environ, TAMIS_THREADS="1"):
            serial = measure_seconds(function, X)
        line(name, f"{whole:.2f}", f"{serial / whole:.2f} times", f"1/{whole / tenth:.1f}")


def report_distances():
    """A pair of rows counts two operations for each column, as in a product."""
    square = np.ones((4096, 4096), np.float32)
    rate = 2 * 4096**3 / measure_seconds(np.matmul, square, square)
    heading(
        f"Share of {rate / 1e9:.0f} GFLOP/s, 256 centers", "`compute_distances`", "`find_nearest`"
    )
    for columns in 2, 32, 768:
        X = Case(100_000, columns).rows()
        product_seconds = 2 * 256 * X.size / rate
        times = (
            measure_seconds(compute_distances, X[:256], X, dtype=np.float32),
            measure_seconds(find_nearest, X, X[:256]),
        )
        line(f"{columns} columns", *(f"{product_seconds / each:.0%}" for each in times))


def report_startup():
    path = saved(Case(1_000, 16), "csv")
    imports = measure_seconds(python, "-c", "import pandas, sklearn.cluster")
    heading("1,000 rows of CSV", "First run, s", "Later, s", f"Of the imports' {imports:.2f} s")
    for command in "summarize", "cluster", "outliers", "series":
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            run = partial(python, "-m", "tamis", command, path)
            first, later = timed(run, repeats=1)[1], measure_seconds(run)
        line(f"`tamis {command}`", f"{first:.1f}", f"{later:.2f}", f"{later / imports:.2f}")


def report_reading():
    path = saved(Case(4_000_000, 16), "csv")
    heading("4M rows of CSV", "Seconds")
    for name, arguments in {
        "`tamis summarize`": ("-m", "tamis", "summarize", path),
        "`pandas.read_csv` alone": ("-c", f"import pandas; pandas.read_csv({path!r})"),
    }.items():
        line(name, f"{timed(partial(python, *arguments), 3, 60)[1]:.2f}")


SECTIONS = {
    "estimators": report_estimators,
    "commands": report_commands,
    "rows": report_rows,
    "distances": report_distances,
    "startup": report_startup,
    "reading": report_reading,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
