"""An iterator of records or frames, as frames. It is read on the caller's thread."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from tamis.errors import InputError

_MAX_PENDING_RECORDS = 1024  # Spreads the fixed cost of a batch, about 1 ms, to 1 µs a record.
# A record is pending for at most 20 ms of requests, within the latency target of 50 ms. After a
# pause, a burst of several hundred records is scored one record at a time.
_MIN_BUDGET_SECONDS, _MAX_BUDGET_SECONDS = -0.02, 1.0
_RANGE_MARGIN = 0.25  # A timestamp or counter stops exceeding this after four steps.
_END = object()


def batch_items(items: Iterator[Any], stop: threading.Event) -> Iterator[Any]:
    """Yield the frames of `items`, or its records in batches. After `stop`, request no item."""
    items = _iterate_until(items, stop)
    for first in items:
        items = chain([first], items)
        yield from _batch_records(items) if is_record(first) else items


def is_record(item: Any) -> bool:
    """Return whether `item` is one row: a mapping with a scalar, a sequence, or a number."""
    if isinstance(item, Mapping):
        return any(isinstance(v, str | Mapping) or not np.iterable(v) for v in item.values())
    if isinstance(item, np.ndarray):
        return item.ndim < 2
    return isinstance(item, list | tuple | int | float | np.number)


def _iterate_until(items: Iterator[Any], stop: threading.Event) -> Iterator[Any]:
    while not stop.is_set() and (item := next(items, _END)) is not _END:
        yield item


def _batch_records(records: Iterator[Any]) -> Iterator[Any]:
    """Yield batches that are as small as the rate of `records` allows.

    Any request for a record may block, and delay the alerts of the pending ones. So the time spent
    in requests is a budget for scoring (a token bucket): while it is positive, each record is a
    batch. In a backlog, a batch ends when it is full or a value leaves its column's range.
    """
    batch: list[dict[Any, Any]] = []
    ranges: dict[Any, tuple[float, float]] = {}
    budget_seconds = _MIN_BUDGET_SECONDS
    while True:
        start = time.perf_counter()
        try:
            if (record := next(records, _END)) is _END:
                break
            budget_seconds = min(budget_seconds + time.perf_counter() - start, _MAX_BUDGET_SECONDS)
            batch.append(_copy_record(record))
        except Exception:
            if batch:
                yield _convert_records(batch)
            raise
        is_extreme = _extend_ranges(ranges, batch[-1])
        if budget_seconds > 0 or is_extreme or len(batch) == _MAX_PENDING_RECORDS:
            start = time.perf_counter()
            yield _convert_records(batch)
            budget_seconds = max(budget_seconds - time.perf_counter() + start, _MIN_BUDGET_SECONDS)
            batch = []
    if batch:
        yield _convert_records(batch)


def _extend_ranges(ranges: dict[Any, tuple[float, float]], record: dict[Any, Any]) -> bool:
    """Add the numbers of `record` to `ranges`, and return whether one lies far outside."""
    is_extreme = False
    for name, value in record.items():
        if isinstance(value, float | int) and abs(value) <= sys.float_info.max:
            value = float(value)
            low, high = ranges.get(name) or ranges.setdefault(name, (value, value))
            if not low <= value <= high:
                is_extreme |= max(low - value, value - high) > _RANGE_MARGIN * (high - low)
                ranges[name] = min(low, value), max(high, value)
    return is_extreme


def _copy_record(record: Any) -> dict[Any, Any]:
    """Return a new dict, because the producer may reuse its object for the next record."""
    if isinstance(record, Mapping):
        return dict(record)
    if hasattr(record, "_asdict"):
        return record._asdict()
    if not is_record(record):
        raise InputError(f"a record is a {type(record).__name__}; give dicts, tuples or numbers")
    cells = record.tolist() if isinstance(record, np.ndarray | np.number) else record
    cells = cells if isinstance(cells, list | tuple) else [cells]
    return {f"column_{index}": cell for index, cell in enumerate(cells)}


def _convert_records(records: list[dict[Any, Any]]) -> dict[Any, list[Any]]:
    names = dict.fromkeys(chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}
