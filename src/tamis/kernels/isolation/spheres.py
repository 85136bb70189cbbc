"""Cells around sampled rows.

Voronoi: a row belongs to its nearest sampled row, ties going to the lowest index.
Spheres: the same, but only within that row's radius, which reaches the nearest different sampled
row (boundary included) and is 0 if there is none. A farther sphere never counts.
"""

from typing import Any, Self

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.compute.arrays import MAX_MAGNITUDE
from tamis.compute.compiling import jit_inline
from tamis.compute.metrics import compute_exact_sum
from tamis.compute.tiles import (
    Frame,
    allocate_scratch,
    compute_frame,
    compute_rounding_bound,
    compute_tile_sums,
    fill_tile,
    find_two_smallest,
)
from tamis.kernels.base import KernelLoader
from tamis.kernels.isolation.cells import MAX_PSI, NO_CELL, Cells
from tamis.serialization import State, StateReader

_TIE_FACTOR = 1 + 1e-13  # squared distances this close differ only in the order of their sums
_AMBIGUOUS = -2
_SQUARES: Any = np.bool_(False)  # a plain False would make Numba compile the helpers once more


class Spheres(Cells):
    """`samples` is t by psi by columns. Unless `bounded`, the cells are Voronoi cells."""

    __slots__ = ("_layout",)
    state_type = "sphere_kernel"

    def __init__(self, samples: Floats, bounded: bool) -> None:
        self.t, self.psi, self.n_columns = samples.shape
        self.centers = as_readonly(samples.reshape(-1, self.n_columns).astype(np.float64))
        self.squared_radii = np.full(len(self.centers), np.inf)
        self.is_duplicate = np.zeros(
            len(self.centers), bool
        )  # by an earlier copy in the same sample
        _compute_radii(self.centers, self.psi, self.squared_radii, self.is_duplicate)
        self.bounded = bounded

    @property
    def constant_diagonal(self) -> float | None:
        return None if self.bounded else 1.0

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        psi = reader.get_int("psi", 1, MAX_PSI)
        centers = reader.get_array("centers", "f", [None, None], -MAX_MAGNITUDE, MAX_MAGNITUDE)
        is_complete = centers.size and len(centers) % psi == 0
        reader.require(is_complete, "centers", f"must have a positive multiple of {psi} rows")
        return cls(centers.reshape(-1, psi, centers.shape[1]), reader.get_bool("is_bounded"))

    def _get_state_fields(self) -> State:
        return {"psi": self.psi, "centers": self.centers, "is_bounded": self.bounded}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def get_layout(self) -> tuple[Frame, Floats, Floats]:
        """The centers in float32, each sample's reach there, and the squared radii there."""
        if not hasattr(self, "_layout"):
            origin, scale, scaled_centers = compute_frame(self.centers)
            max_norms = (
                np.linalg.norm(scaled_centers.astype(np.float64), axis=1)
                .reshape(self.t, -1)
                .max(axis=1)
            )
            scaled_centers = as_readonly(
                np.where(self.is_duplicate[:, None], np.float32(1e38), scaled_centers)
            )
            radii = np.where(self.bounded, self.squared_radii * scale * scale, np.inf)
            self._layout = Frame(origin, scale, scaled_centers), max_norms, radii
        return self._layout

    def _encode(self, X: Floats, out: Ints) -> None:
        tile, sums, top = (
            allocate_scratch(size, np.float32) for size in (self.n_columns, self.psi, 4)
        )
        radii = as_readonly(self.squared_radii)
        _encode(
            X,
            as_readonly(self.centers),
            radii,
            self.bounded,
            *self.get_layout(),
            tile,
            sums,
            top,
            out,
        )


@jit(_nrt=False)
def _compute_radii(centers: Floats, psi: int, squared_radii: Floats, is_duplicate: Ints) -> None:
    for a in range(len(centers)):
        for b in range(a - a % psi, a):
            total = compute_exact_sum(centers, a, centers, b, _SQUARES)
            if total == 0:
                is_duplicate[a] = True
            else:
                squared_radii[a] = min(squared_radii[a], total)
                squared_radii[b] = min(squared_radii[b], total)
    for a in range(len(centers)):
        squared_radii[a] = squared_radii[a] if squared_radii[a] < np.inf else 0.0


@jit(_nrt=False)
def _encode(
    X: Floats,
    centers: Floats,
    squared_radii: Floats,
    bounded: bool,
    frame: Frame,
    max_norms: Floats,
    framed_radii: Floats,
    tile: Floats,
    sums: Floats,
    top: Floats,
    out: Ints,
) -> None:
    """Search in float32, and decide again in float64 wherever that is too close to call."""
    psi, columns = len(sums), X.shape[1]
    for first in range(0, len(X), tile.shape[1]):
        count = fill_tile(X, first, frame.origin, frame.scale, tile)
        for i in range(len(max_norms)):
            base = i * psi
            compute_tile_sums(tile, frame.centers[base : base + psi], _SQUARES, sums)
            find_two_smallest(sums, np.intp(0), psi, top)
            for lane in range(count):
                top[3, lane] = framed_radii[np.uintp(base + np.int32(top[2, lane]))]
            for lane in range(count):
                best, cell, radius = top[0, lane], top[2, lane], top[3, lane]
                limit = compute_rounding_bound(best, max_norms[i], columns, _SQUARES)
                is_certain = (top[1, lane] > limit) & (abs(radius - best) > limit - best)
                cell = cell if best <= radius else np.float32(NO_CELL)
                top[2, lane] = cell if is_certain else np.float32(_AMBIGUOUS)
            for lane in range(count):
                code = int(top[2, lane])
                if code == _AMBIGUOUS:
                    limit = compute_rounding_bound(top[0, lane], max_norms[i], columns, _SQUARES)
                    code, total = _find_exact_cell(
                        X, first + lane, centers, base, sums, lane, limit
                    )
                    if bounded and total > squared_radii[base + code] * _TIE_FACTOR:
                        code = NO_CELL
                out[np.uintp(first + lane), i] = code


@jit_inline
def _find_exact_cell(
    X: Floats, row: int, centers: Floats, base: int, sums: Floats, lane: int, limit: float
) -> tuple[int, float]:
    best, min_distance = 0, np.inf
    for cell in range(len(sums)):
        if not sums[cell, lane] > limit:
            total = compute_exact_sum(X, row, centers, base + cell, _SQUARES)
            if total * _TIE_FACTOR < min_distance:
                best, min_distance = cell, total
    return best, min_distance
