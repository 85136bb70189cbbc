"""The Isolation Kernel (Ting, Zhu and Zhou 2018): rows are similar if random cells hold both.

Each of t samples of psi rows cuts the space into cells, which are small where rows are dense.
"""

from tamis.kernels.isolation.cells import NO_CELL, Cells, count_cells, look_up
from tamis.kernels.isolation.drawing import (
    PARTITIONS,
    UnfittedIsolationKernel,
    check_cells,
    draw_cells,
)
from tamis.kernels.isolation.mean_map import MeanMap

__all__ = [
    "NO_CELL",
    "PARTITIONS",
    "Cells",
    "MeanMap",
    "UnfittedIsolationKernel",
    "check_cells",
    "count_cells",
    "draw_cells",
    "look_up",
]
