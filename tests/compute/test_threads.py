import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tamis import InputError
from tamis.compute import map_chunks, map_ordered, serial_blas
from tamis.compute.threads import run_in_background


@pytest.mark.parametrize("threads", ["1", "2", "7"])
@pytest.mark.parametrize("n", [0, 1, 10, 101])
def test_chunk_results_are_ordered(threads, n, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", threads)
    expected = [slice(start, min(n, start + 10)) for start in range(0, n, 10)]
    assert map_chunks(lambda chunk: chunk, n, 10) == expected


def test_chunks_run_concurrently_and_may_nest(monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", "2")
    barrier = threading.Barrier(2, timeout=30)

    def run_chunk(outer):
        barrier.wait()
        return map_chunks(lambda inner: (outer.start, inner.start), 2, 1)

    assert map_chunks(run_chunk, 2, 1) == [[(0, 0), (0, 1)], [(1, 0), (1, 1)]]


def test_an_error_in_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", "2")
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def run_chunk(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise KeyError("lost")

    for _ in range(2):  # the pool is free again afterwards
        with pytest.raises(KeyError, match="lost"):
            map_chunks(run_chunk, 2, 1)


@pytest.mark.parametrize("setting", ["0", "-1", "many", "1.5"])
def test_a_bad_thread_count_is_named(setting, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", setting)
    with pytest.raises(InputError, match="TAMIS_THREADS"):
        map_chunks(str, 2, 1)


def test_the_blas_thread_limit_is_restored():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with serial_blas():
            with serial_blas():
                pass
            assert 1 in [pool["num_threads"] for pool in threadpool_info()]
        assert threadpool_info() == before


FORK = """
import os, signal, threading
from tamis.compute import map_chunks

def job():
    both = threading.Barrier(2, timeout=20)
    return sorted(map_chunks(lambda chunk: both.wait(), 2, 1))

job()
if os.fork() == 0:
    signal.alarm(30)
    print(job())
else:
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_gets_threads_of_its_own(monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", "2")
    assert subprocess.check_output([sys.executable, "-c", FORK], text=True) == "[0, 1]\n"


@pytest.mark.parametrize("threads", ["1", "2", "7"])
def test_ordered_map_keeps_order_and_bounds_its_lookahead(threads, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", threads)
    produced = []
    items = (produced.append(index) or index for index in range(100))
    for index, result in enumerate(map_ordered(lambda item: 2 * item, items, max_pending=4)):
        assert result == 2 * index
        assert len(produced) <= index + 4
    assert len(produced) == 100


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("input_fails", [False, True])
def test_ordered_map_raises_at_the_position_of_the_error(threads, input_fails, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", threads)
    source = (1 // item if input_fails else item for item in [1, 1, 0, 1])
    results = map_ordered(lambda item: 1 // item, source)
    assert (next(results), next(results)) == (1, 1)
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_background_task_runs_once_and_its_error_reaches_the_caller(threads, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", threads)
    items = [1, 2]
    with run_in_background(items.pop):
        pass
    assert items == [1]
    with pytest.raises(IndexError), run_in_background([].pop):
        pass
