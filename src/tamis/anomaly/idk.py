"""The Isolation Distributional Kernel (Ting, Xu, Washio and Zhou 2020), for rows and for groups.

IDK scores a row by its similarity K(x, all rows) under sphere cells. IDK² maps each group of rows
to its mean map, treats those vectors as rows, and applies IDK to them. Low is anomalous.
"""

import numpy as np

from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.errors import InputError
from tamis.kernels.isolation import Cells, MeanMap, draw_cells

MAX_MAP_VALUES = 1 << 27


def fit_idk(X: Floats, psi: int, t: int, rng: np.random.Generator) -> MeanMap:
    """The mean map of `X` under spheres drawn from it."""
    return MeanMap.from_rows(draw_cells(X, "sphere", psi, t, rng), X)


def compute_similarities(data: MeanMap, X: Floats) -> Floats:
    """K(x, data) for each row."""
    return data.cells.look_up(X, data.mean)


def count_group_cells(cells: Cells, X: Floats, groups: Ints, counts: Floats) -> None:
    """Add each row's feature map to the row of `counts` that its group names."""
    for rows, codes in cells.iterate_codes(X):
        _accumulate_group_counts(
            as_readonly(codes), as_readonly(groups[rows].astype(np.intp)), cells.psi, counts
        )


def compute_group_maps(cells: Cells, X: Floats, groups: Ints) -> Floats:
    """The mean map of each group as a row. Groups are numbered from 0, without gaps."""
    sizes = np.bincount(groups)
    check_map_size(len(sizes), cells)
    counts = np.zeros((len(sizes), cells.t * cells.psi))
    count_group_cells(cells, X, groups, counts)
    return np.divide(counts, sizes[:, None], out=counts)


def check_map_size(n_groups: int, cells: Cells) -> None:
    """Refuse more mean maps than a gigabyte holds."""
    if n_groups > (max_count := MAX_MAP_VALUES // (cells.t * cells.psi)):
        raise InputError(f"{n_groups:,} groups, and the limit is {max_count:,}; lower psi or t")


def fit_second_level(maps: Floats, psi: int, t: int, rng: np.random.Generator) -> MeanMap:
    """IDK on mean maps, with `psi` held below their number."""
    if len(maps) < 3:
        raise InputError(f"comparing groups needs at least 3 of them, not {len(maps)}")
    return fit_idk(maps, min(psi, max(2, len(maps) // 2)), t, rng)


@jit(_nrt=False)
def _accumulate_group_counts(codes: Ints, groups: Ints, psi: int, counts: Floats) -> None:
    for row in range(codes.shape[0]):
        group = np.uintp(groups[row])
        for i in range(codes.shape[1]):
            code = codes[row, i]  # A branch on it could not be predicted.
            counts[group, np.uintp(i * psi + max(code, 0))] += code >= 0
