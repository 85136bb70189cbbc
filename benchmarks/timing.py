"""Running contestants side by side, and printing what they took."""

import ctypes
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def timed(function, repeats=5, timeout=6.0):
    """The result and the best wall time of `repeats` calls; fewer once `timeout` seconds pass."""
    times = []
    while len(times) < repeats and sum(times) < timeout:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def extra_memory(function):
    """The megabytes by which a call raises this process's memory at its peak (Linux)."""
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be used unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    function()
    return max(0, _status("VmHWM") - before) / 1024


def alone(function, *arguments):
    """Call a function in a new process: its result, seconds, and that process's peak megabytes."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure, function, arguments).result()


def _measure(function, arguments):
    result, seconds = timed(lambda: function(*arguments), repeats=2)
    return result, seconds, _status("VmHWM") / 1024  # ru_maxrss would include the parent's peak


def _status(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def streamed(estimator, X, size=10_000):
    """`estimator` after `partial_fit` on `X` in batches."""
    for start in range(0, len(X), size):
        estimator.partial_fit(X[start : start + size])
    return estimator


def race(title, contestants, quality, measure):
    """Print a Markdown table of `{name: function}`, with times as multiples of the first's.

    `quality` turns a function's result into the figure that `measure` names.
    """
    heading(title, "Seconds", "Relative", measure)
    first = None
    for name, function in contestants.items():
        result, seconds = timed(function)
        first = first or seconds
        line(name, f"{seconds:.3f}", f"{seconds / first:.1f}", f"{quality(result):.4g}")


def heading(*titles):
    """Start a Markdown table."""
    print()
    line(*titles)
    line("---", *["--:"] * (len(titles) - 1))


def line(*cells):
    """A row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
