"""The exemplar objective: it favors rows that lie near many others, as in k-medoids.

    f(S) = mean over w in W of  d(w, e0) - min over v in S + e0 of d(w, v)

W, the ground, is the data or a sample of it, and e0 is a phantom that is always chosen. With each
w's nearest distance cached, the gain of x is the mean of max(0, nearest(w) - d(w, x)).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from tamis.compute import METRICS, as_rows, compute_distances, normalize_rows
from tamis.errors import InputError
from tamis.selection.ground import Ground
from tamis.selection.objective import Objective, Selection
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_choice, check_count


@dataclass(frozen=True)
class Exemplar(Objective):
    """How much nearer the data is to the chosen rows than to a phantom point, on average.

    Parameters
    ----------
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine"}, default="euclidean"
        The distance between rows.
    reservoir : int, "all" or "auto", default="auto"
        The maximum number of rows that the mean is taken over. "auto" is 10,000 for `Greedy` and
        2,048 for `SieveStreaming`. "all" needs `fit`.
    phantom : sequence of float, optional
        The point e0, which is always chosen. By default it is derived from the data.

    Examples
    --------
    >>> Exemplar(phantom=[0.0])([[4.0]], data=[[4.0], [6.0]])
    4.0
    """

    metric: str = "euclidean"
    reservoir: int | Literal["auto", "all"] = "auto"
    phantom: Sequence[float] | None = None

    def __post_init__(self) -> None:
        check_choice("metric", self.metric, METRICS)
        if self.reservoir not in ("auto", "all"):
            check_count('reservoir, unless "auto" or "all",', self.reservoir)
        if self.phantom is not None:
            point = as_rows(np.reshape(self.phantom, (1, -1)), "phantom")[0]
            object.__setattr__(self, "phantom", tuple(point.tolist()))

    def to_state(self) -> State:
        if type(self) is not Exemplar:
            return super().to_state()
        reservoir = self.reservoir if isinstance(self.reservoir, str) else int(self.reservoir)
        phantom = None if self.phantom is None else list(self.phantom)
        return create_state("exemplar", 1, metric=self.metric, reservoir=reservoir, phantom=phantom)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate the parameters."""
        reader.check_type("exemplar")
        phantom = None if reader.is_null("phantom") else reader.get_list("phantom", float)
        reservoir = reader.get_value("reservoir", int | str)
        return cls(reader.get_string("metric", METRICS), reservoir, phantom)

    def start(self, ground: np.ndarray) -> "Coverage":
        self.check(ground)
        tiled = Ground.of(ground, self.metric)
        if self.phantom is not None:
            return Coverage(tiled, tiled.distances(np.array(self.phantom)), 1.0)
        return Coverage(tiled, *_compute_default_phantom(tiled))

    def bounds(self, selections: Sequence["Coverage"], X: np.ndarray) -> np.ndarray:
        nearest = np.array([item.nearest for item in selections])
        return selections[0].ground.compute_savings(nearest, X) * (1 + 1e-9)

    def check(self, X: np.ndarray) -> None:
        if self.phantom is not None and len(self.phantom) != X.shape[1]:
            raise InputError(
                f"phantom must have one value for each of the {X.shape[1]} columns, "
                f"not {len(self.phantom)}"
            )

    def ground_size(self, default: float) -> float:
        if isinstance(self.reservoir, str):
            return default if self.reservoir == "auto" else math.inf
        return self.reservoir

    def unit(self, selection: "Coverage") -> float:
        return selection.unit


class Coverage(Selection):
    """Chosen rows, with each ground row's distance to the nearest. A gain costs O(|W| d)."""

    def __init__(self, ground: Ground, nearest: np.ndarray, unit: float) -> None:
        super().__init__(ground.rows.shape[1])
        self.ground, self.nearest, self.unit = ground, nearest, unit

    def gains(self, X: np.ndarray) -> np.ndarray:
        return self.ground.compute_savings(self.nearest[None], X)[0]

    def grow(self, row: np.ndarray) -> float:
        before, self.nearest = self.nearest, np.minimum(self.nearest, self.ground.distances(row))
        return float(np.mean(before - self.nearest))


def _compute_default_phantom(ground: Ground) -> tuple[np.ndarray, float]:
    """The default d(w, e0) = d(w, c) + r, and r: c is the median row and r the typical d(w, c).

    By the triangle inequality, any chosen row within r of c is at least as near to every w as the
    phantom, which then drops out. Squared metrics need twice the sum for that.
    """
    metric = METRICS[ground.metric]
    rows = normalize_rows(ground.rows)[:, :-1] if metric.angular else ground.rows
    median_distances = compute_distances(np.median(rows, axis=0)[None], ground.rows, ground.metric)[
        0
    ]
    positive = median_distances[median_distances > (1e-24 if metric.angular else 0)]
    radius = float(np.median(positive)) if len(positive) else 1.0
    return (median_distances + radius) * (1 if metric.absolute or metric.root else 2), radius
