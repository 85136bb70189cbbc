"""Drawing the samples that partitionings are made from."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.kernels.base import Kernel, KernelLoader
from tamis.kernels.isolation.boxes import Boxes
from tamis.kernels.isolation.cells import MAX_CELLS, MAX_PSI, Cells
from tamis.kernels.isolation.spheres import Spheres
from tamis.serialization import State, StateReader
from tamis.validation import check_choice, check_count

PARTITIONS = ("voronoi", "sphere", "box")


def check_cells(partition: str, psi: int, t: int) -> None:
    """Refuse settings that no partitionings can be drawn with."""
    check_choice("partition", partition, PARTITIONS)
    if check_count("psi", psi, maximum=MAX_PSI) * check_count("t", t) > MAX_CELLS:
        raise InputError(f"psi times t must be at most {MAX_CELLS:,}, not {psi * t:,}")


def draw_cells(X: Floats, partition: str, psi: int, t: int, rng: np.random.Generator) -> Cells:
    """`t` partitionings, each from `psi` rows of `X`, or from all if there are fewer."""
    check_cells(partition, psi, t)
    samples = draw_samples(len(X), psi, t, rng)
    if partition == "box":
        return Boxes.grow(X, samples, rng)
    return Spheres(X[samples], bounded=partition == "sphere")


def draw_samples(n: int, psi: int, t: int, rng: np.random.Generator) -> Ints:
    """`t` samples of up to `psi` of `n` indices, without replacement within a sample."""
    return np.array([rng.choice(n, min(psi, n), replace=False) for _ in range(t)])


@dataclass(frozen=True)
class UnfittedIsolationKernel(Kernel):
    """An Isolation Kernel that has yet to see the data for its cells."""

    partition: str
    psi: int
    t: int
    seed: int = field(compare=False)

    state_type = "unfitted_isolation_kernel"
    needs_data = True

    def __post_init__(self) -> None:
        check_cells(self.partition, self.psi, self.t)

    @property
    def constant_diagonal(self) -> float | None:
        return None if self.partition == "sphere" else 1.0

    def resolved(self, sample: np.ndarray) -> Any:
        rng = np.random.default_rng(self.seed)
        return draw_cells(sample, self.partition, self.psi, self.t, rng)

    def gram(self, X: np.ndarray, Y: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        return self.resolved(np.concatenate([X, Y])).gram(X, Y, dtype)

    @classmethod
    def from_state(cls, reader: StateReader, load_operand: KernelLoader) -> Self:
        psi = reader.get_int("psi", 1, MAX_PSI)
        t, seed = reader.get_int("t", 1, MAX_CELLS // psi), reader.get_int("seed", 0, math.inf)
        return cls(reader.get_string("partition", PARTITIONS), psi, t, seed)

    def _get_state_fields(self) -> State:
        psi, t = int(self.psi), int(self.t)
        return {"partition": self.partition, "psi": psi, "t": t, "seed": self.seed}
