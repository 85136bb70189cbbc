"""Metrics, the distance loops that everything stands on, and the threads that run them."""

from tamis.compute.arrays import Floats, Ints, as_readonly, as_rows, as_weights
from tamis.compute.compiling import jit
from tamis.compute.distances import CenterIndex, compute_distances, find_nearest, sum_by_nearest
from tamis.compute.metrics import METRICS, normalize_rows
from tamis.compute.threads import get_thread_count, map_chunks, map_ordered, serial_blas, sum_chunks

__all__ = [
    "METRICS",
    "CenterIndex",
    "Floats",
    "Ints",
    "as_readonly",
    "as_rows",
    "as_weights",
    "compute_distances",
    "find_nearest",
    "get_thread_count",
    "jit",
    "map_chunks",
    "map_ordered",
    "normalize_rows",
    "serial_blas",
    "sum_by_nearest",
    "sum_chunks",
]
