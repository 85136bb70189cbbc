"""One thread pool for all of Tamis.

Work is cut into chunks whose size does not depend on the number of threads, so neither do
results. `TAMIS_THREADS` sets that number; the default is every core the process may use. The
calling thread counts as one: it runs queued tasks instead of waiting, so calls may nest.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from tamis.validation import check_count

Item = TypeVar("Item")
T = TypeVar("T")

_MAX_PARTIAL_SUM_VALUES = 1 << 20  # 8 MiB of float64 results await addition in `sum_chunks`.
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return how many threads a job may use."""
    if setting := os.environ.get("TAMIS_THREADS"):
        return check_count("TAMIS_THREADS", int(setting) if setting.isdecimal() else setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_chunks(function: Callable[[slice], T], item_count: int, chunk_size: int) -> list[T]:
    """Call `function` on each slice of `chunk_size` items, and return the results in order."""
    if 0 < item_count <= chunk_size:
        return [function(slice(0, item_count))]
    starts = range(0, item_count, chunk_size)
    chunks = [slice(start, min(start + chunk_size, item_count)) for start in starts]
    thread_count = min(get_thread_count(), len(chunks))
    if thread_count <= 1 or getattr(_thread_state, "is_pool_saturated", False):
        return [function(chunk) for chunk in chunks]
    results: list[Any] = [None] * len(chunks)
    pending, is_saturating = list(enumerate(chunks))[::-1], len(chunks) >= get_thread_count()

    def drain_chunks() -> None:
        # With a chunk for every thread, nested calls would only add scheduling overhead.
        _thread_state.is_pool_saturated = is_saturating
        try:
            while True:
                try:
                    index, chunk = pending.pop()
                except IndexError:
                    return
                results[index] = function(chunk)
        finally:
            _thread_state.is_pool_saturated = False
            pending.clear()  # After an exception or Ctrl-C, the other threads stop too.

    futures = []
    with serial_blas():
        try:
            futures += [_submit_task(drain_chunks) for _ in range(thread_count - 1)]
            drain_chunks()
        finally:
            started = _cancel_or_wait(futures)
    for future in started:
        future.result()
    return results


def sum_chunks(
    function: Callable[[slice], NDArray[Any]], item_count: int, chunk_size: int, total: NDArray[Any]
) -> None:
    """Add `function(chunk)` to `total` for each chunk in order, holding few results at a time."""
    step = chunk_size * max(2 * get_thread_count(), _MAX_PARTIAL_SUM_VALUES // max(1, total.size))
    for offset in range(0, item_count, step):

        def run_chunk(chunk: slice, offset: int = offset) -> NDArray[Any]:
            return function(slice(offset + chunk.start, offset + chunk.stop))

        for partial_sum in map_chunks(run_chunk, min(step, item_count - offset), chunk_size):
            total += partial_sum


def map_ordered(
    function: Callable[[Item], T], items: Iterable[Item], max_pending: int | None = None
) -> Generator[T, None, None]:
    """Yield `function(item)` for each item in order, computing later ones on the pool meanwhile.

    At most `max_pending` items are in flight, by default one more than there are threads. `items`
    is advanced on the calling thread and ahead of the results, so it must not wait for live input.
    An exception, from `function` or from `items`, is raised at its position in the order.
    """
    if (thread_count := get_thread_count()) == 1:
        yield from map(function, items)
        return

    def run_task(item: Item) -> T:
        with serial_blas():
            return function(item)

    iterator, limit = iter(items), max_pending or thread_count + 1
    pending: deque[tuple[Any, Future[T]]] = deque()
    input_error: Exception | None = None
    try:
        while True:
            while len(pending) < limit and input_error is None:
                try:
                    item = next(iterator)
                except Exception as error:
                    input_error = error
                else:
                    pending.append((item, _submit_task(run_task, item)))
                    del item
            if not pending:
                break
            for index in range(len(pending)):  # Run queued tasks until the first is done.
                if not pending[0][1].done() and pending[index][1].cancel():
                    pending[index] = None, _run_inline(run_task, pending[index][0])
            yield pending.popleft()[1].result()
    finally:
        _cancel_or_wait([future for _, future in pending])
    if input_error is not None and not isinstance(input_error, StopIteration):
        raise input_error


@contextmanager
def run_in_background(function: Callable[[], object]) -> Iterator[None]:
    """Run `function` on the pool during the `with` block, or after it if no thread was free."""
    futures = [_submit_task(function)] if get_thread_count() > 1 else []
    try:
        yield
    finally:
        started = _cancel_or_wait(futures)
    if started:
        started[0].result()
    else:
        function()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its own threads spin after each call, on cores the pool needs."""
    limiter = _get_blas_limiter()
    with limiter.lock:
        if not limiter.holder_count:
            limiter.limit = limiter.controller.limit(limits=1)
        limiter.holder_count += 1
    try:
        yield
    finally:
        with limiter.lock:
            limiter.holder_count -= 1
            if not limiter.holder_count:
                limiter.limit.restore_original_limits()


def _submit_task(function: Callable[..., T], *arguments: Any) -> Future[T]:
    try:
        return _get_pool(get_thread_count() - 1).submit(function, *arguments)
    except RuntimeError:  # No thread can start while the interpreter shuts down.
        return _run_inline(function, *arguments)


def _run_inline(function: Callable[..., T], *arguments: Any) -> Future[T]:
    future: Future[T] = Future()
    try:
        future.set_result(function(*arguments))
    except Exception as error:
        future.set_exception(error)
    return future


def _cancel_or_wait(futures: list[Future[T]]) -> list[Future[T]]:
    """Cancel the futures that are still queued. Wait for the others, and return those."""
    started = [future for future in futures if not future.cancel()]
    wait(started)
    return started


@cache
def _get_pool(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, "tamis")


class _BlasLimiter:
    """The limit on BLAS threads, which all threads of a process share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.controller = ThreadpoolController().select(user_api="blas")
        self.holder_count = 0
        self.limit: Any = None


_get_blas_limiter = cache(_BlasLimiter)

if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_get_pool.cache_clear)
    os.register_at_fork(after_in_child=_get_blas_limiter.cache_clear)
