"""What counts as rows and weights, validated once on input."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tamis.compute.compiling import jit
from tamis.compute.threads import map_chunks
from tamis.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Index = int | np.intp
A = TypeVar("A", bound=NDArray[Any])

#: Below this size, sums of squared differences cannot overflow.
MAX_MAGNITUDE = 1e100
_CHECK_CHUNK_VALUES = 1 << 20  # About 0.3 ms, several times the cost of waking a thread.


def as_rows(X: Any, name: str = "X") -> Floats:
    """`X` as a matrix of finite float32 or float64 numbers, copied only if its type must change."""
    rows = _as_floats(X, name)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise InputError(
            f"{name} must be a matrix of rows by columns, but its shape is {rows.shape}. "
            "Reshape your data with reshape(-1, 1) for one column or reshape(1, -1) for one row"
        )
    limit = rows.dtype.type(min(MAX_MAGNITUDE, float(np.finfo(rows.dtype).max)))

    def check_chunk(chunk: slice) -> slice | None:
        is_invalid = _has_value_beyond(as_readonly(rows[chunk].ravel("K")), limit)
        return chunk if is_invalid else None

    for chunk in map_chunks(check_chunk, len(rows), max(1, _CHECK_CHUNK_VALUES // rows.shape[1])):
        if chunk is not None:
            row, column = np.argwhere(~(np.abs(rows[chunk]) <= limit))[0] + (chunk.start, 0)
            raise InputError(
                f"{name} holds {rows[row, column]} in row {row}, column {column}; "
                f"drop or replace NaN, infinity and values beyond {MAX_MAGNITUDE:g}"
            )
    return rows


@jit(_nrt=False)
def _has_value_beyond(values: Floats, limit: Any) -> bool:
    """Return whether any value is NaN or exceeds `limit` in magnitude."""
    is_within = True
    for i in range(len(values)):
        is_within &= abs(values[i]) <= limit
    return not is_within


def as_weights(weights: Any, n: int) -> Floats | None:
    """`weights` as `n` finite float64 numbers, none negative. None stands for all ones."""
    if weights is None:
        return None
    checked = _as_floats(weights, "sample_weight").astype(np.float64, copy=False)
    if checked.shape not in ((), (n,)):
        raise InputError(f"sample_weight must have shape ({n},), not {checked.shape}")
    if not ((checked >= 0) & (checked <= MAX_MAGNITUDE)).all():
        raise InputError("sample_weight must be finite and not negative")
    return np.broadcast_to(checked, n)


def _as_floats(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"found {array.dtype}")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers only ({error})") from None


def as_readonly(array: A) -> A:
    """A read-only view in C order. Numba compiles once per layout, so loops get this one alone."""
    view: Any = np.ascontiguousarray(array).view()
    view.setflags(False)
    return view
