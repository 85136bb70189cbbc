"""Sketches: small states that take rows, merge with each other, and give a result."""

from tamis.sketches.base import Sketch
from tamis.sketches.reservoir import Reservoir
from tamis.sketches.rows import Rows

__all__ = ["Reservoir", "Rows", "Sketch"]
