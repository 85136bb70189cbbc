"""The inputs, and what a cell of the table is made of."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from benchmarks.data import kdd, load_flights, parkinsons, standardised

REAL_DATA = {
    "KDD": kdd,
    "flights": load_flights,
    "Parkinsons": lambda: standardised(parkinsons()),
}
_GROUPS, _ODD_SHARE = 120, 0.002


@dataclass(frozen=True)
class Case:
    """An input and settings. `batch` is the size for `partial_fit`; 0 stands for `fit`."""

    n: int = 1_000_000
    columns: int = 32
    k: int = 50
    dtype: str = "float32"
    data: str = "shuffled"
    metric: str = "euclidean"
    batch: int = 0

    def __str__(self):
        changed = [f.name for f in fields(self)[2:] if getattr(self, f.name) != f.default]
        words = {"k": f"k={self.k:,}", "batch": f"batches of {self.batch:,}"}
        shape = f"{self.n:,} by {self.columns}"
        return ", ".join([shape, *(words.get(name, getattr(self, name)) for name in changed)])

    def rows(self):
        if self.data in REAL_DATA:
            return load_real_data(self.data)
        return generated(self.n, self.columns, self.dtype, self.data)[0]

    def odd(self):
        return generated(self.n, self.columns, self.dtype, self.data)[1]


class Cell(NamedTuple):
    """Functions of the rows. `loss` turns a result into a figure, of which less is better."""

    name: str
    case: Case
    ours: Callable
    peers: dict[str, Callable]
    loss: Callable | None = None
    slack: float = 0.0  # what a peer's loss may exceed ours by, beyond 1%, and count as equal
    process: bool = False  # `ours` runs a process, and gives its peak megabytes


@lru_cache(1)
def load_real_data(name):
    return REAL_DATA[name]().astype(np.float32)


@lru_cache(1)
def generated(n, columns, dtype, data):
    """Groups of unequal size, spread and shape, some overlapping; and a few odd rows between."""
    rng = np.random.default_rng([n, columns])
    centres = rng.normal(0, 3, (_GROUPS, columns)).astype(dtype)
    spreads = rng.lognormal(-0.2, 0.35, (_GROUPS, 1)) * rng.lognormal(0, 0.3, (_GROUPS, columns))
    labels = rng.choice(_GROUPS, n, p=rng.dirichlet(np.full(_GROUPS, 0.7)))
    labels = np.sort(labels) if data == "sorted" else labels
    X, spreads = rng.standard_normal((n, columns), dtype), spreads.astype(dtype)
    if data == "heavy-tailed":
        X /= np.sqrt(rng.chisquare(3, (n, 1)) / 3).astype(dtype)
    for start in range(0, n, 65536):
        part = slice(start, start + 65536)
        X[part] = X[part] * spreads[labels[part]] + centres[labels[part]]
    if data == "repeated":
        copies = np.flatnonzero(rng.random(n) < 0.9)
        X[copies] = X[rng.integers(300, size=len(copies))]
    odd = rng.permutation(n) < max(5, _ODD_SHARE * n)
    X[odd] = rng.normal(0, 3.5, (odd.sum(), columns))
    return X, odd


SHAPES = [
    Case(1_000),
    Case(100_000),
    Case(),
    Case(10_000_000),
    Case(columns=2),
    Case(100_000, 768),
    Case(dtype="float64"),
    *(Case(data=data) for data in ("sorted", "heavy-tailed", "repeated")),
]
REAL_CASES = [
    Case(494_021, 34, data="KDD"),
    Case(327_346, 13, data="flights"),
    Case(5_875, 16, data="Parkinsons"),
]
BATCHES = [Case(5_000, batch=1), Case(200_000, batch=100), Case(batch=100_000)]
KS = [Case(k=5), Case(200_000, k=1_000)]
