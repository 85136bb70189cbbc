"""Placing k centers among weighted points that fit in memory: seeding, swapping and moving."""

from tamis.centers.moving import move_centers, move_centers_in_pass, refine_centers
from tamis.centers.points import Points, Solution, draw_weighted_indices
from tamis.centers.search import (
    find_centers,
    find_medoids,
    find_smallest_per_label,
    improve_by_swaps,
    seed_centers,
)

__all__ = [
    "Points",
    "Solution",
    "draw_weighted_indices",
    "find_centers",
    "find_medoids",
    "find_smallest_per_label",
    "improve_by_swaps",
    "move_centers",
    "move_centers_in_pass",
    "refine_centers",
    "seed_centers",
]
