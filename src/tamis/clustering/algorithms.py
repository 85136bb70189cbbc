"""The k-median algorithms by name: as a sketch for rows, or at once for a matrix of distances."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from tamis.clustering import primal_dual as jain_vazirani
from tamis.clustering.kmedian import KMedianSketch
from tamis.clustering.medoids import search_medoids
from tamis.clustering.result import Clusters
from tamis.clustering.space import Space, as_distances
from tamis.clustering.stream import Stream
from tamis.compute import METRICS, Floats, as_rows, as_weights
from tamis.errors import InputError
from tamis.serialization import State, StateReader, create_state
from tamis.sketches import Rows
from tamis.sketches.coreset import Coreset
from tamis.validation import check_choice, check_count, check_positive

ALGORITHMS = ("coreset", "stream", "lsearch", "primal-dual")
_MAX_PRIMAL_DUAL_K = jain_vazirani.MAX_POINTS // 16  # A coreset needs 16 rows per center.


class PrimalDualSketch(Coreset):
    """Primal-dual on all distinct rows while they fit, and on their coreset after that.

    Its bound in bytes is that of `Coreset`. `result` adds 17 bytes per pair of rows, up to 272 MiB.
    """

    def __init__(self, k: int, metric: str = "euclidean", seed: int = 0) -> None:
        super().__init__(check_count("n_clusters", k, maximum=_MAX_PRIMAL_DUAL_K), metric, seed)

    @property
    def capacity(self) -> int:
        return max(min(jain_vazirani.MAX_POINTS, self.row_limit), 16 * self.k)

    def result(self, k: int | None = None) -> Clusters:
        """`k` medians, with a lower bound if no row was dropped."""
        sketch, rng = self.copy_flushed(), self.rng()
        space = Space(sketch.rows if sketch.exact else sketch.guide, self.metric)
        found = _cluster_by_primal_dual(space, k or self.k, rng)
        if sketch.exact:
            return found
        medians = Rows(found.centers, found.typical, found.weights)
        rows = Rows.join(medians.with_weights(np.zeros(len(medians))), sketch.rows).deduplicate()
        return Clusters.among(Space(rows, self.metric), medians)

    @property
    def _guide_size(self) -> int:
        return self.capacity * 3 // 4

    def to_state(self) -> State:
        """Return the coreset."""
        return create_state("primal_dual_sketch", 1, **self._get_base_fields())

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a sketch."""
        reader.check_type("primal_dual_sketch")
        sketch = cls(
            reader.get_int("k", 1, _MAX_PRIMAL_DUAL_K), reader.get_string("metric", METRICS)
        )
        sketch._load_base_fields(reader)
        return sketch


def create_kmedian_sketch(
    k: int | None,
    metric: str = "euclidean",
    algorithm: str = "coreset",
    medoids: bool = False,
    memory: int | None = None,
    seed: int = 0,
) -> KMedianSketch | Stream | PrimalDualSketch:
    """An empty sketch whose `result()` is `Clusters`."""
    check_choice("metric", metric, METRICS)
    if check_choice("algorithm", algorithm, ALGORITHMS) == "coreset":
        return KMedianSketch(k, metric, medoids, seed)
    if algorithm == "primal-dual":
        return PrimalDualSketch(_require_k(k), metric, seed)
    return Stream(_require_k(k), metric, memory, algorithm == "lsearch", seed)


def load_kmedian_sketch(reader: StateReader) -> KMedianSketch | Stream | PrimalDualSketch:
    """Load any sketch that `create_kmedian_sketch` returns."""
    classes: dict[str, type[KMedianSketch | Stream | PrimalDualSketch]] = {
        "kmedian_sketch": KMedianSketch,
        "stream_sketch": Stream,
        "primal_dual_sketch": PrimalDualSketch,
    }
    return reader.select_type(classes).from_state(reader)


def cluster_matrix(
    distances: Floats,
    weights: Floats | None,
    k: int | None,
    algorithm: str = "coreset",
    memory: int | None = None,
    seed: int = 0,
) -> Clusters:
    """Medoids for a checked square matrix, whose entry [i, j] is what j costs as i's center."""
    rows, k, rng = (
        _create_index_rows(len(distances), weights),
        _require_k(k),
        np.random.default_rng(seed),
    )
    if check_choice("algorithm", algorithm, ALGORITHMS) in ("stream", "lsearch"):
        sketch = Stream(k, distances, memory, algorithm == "lsearch", seed)
        return sketch.update(rows.values, rows.weights).result()
    space = Space(rows.take(rows.weights > 0), distances)
    if algorithm == "primal-dual":
        return _cluster_by_primal_dual(space, k, rng)
    return Clusters.among(space, space.rows.take(search_medoids(space, k, rng)))


def facility_location(
    X: Any, price: float, *, metric: str = "euclidean", sample_weight: Any = None
) -> jain_vazirani.Facilities:
    """Choose rows that minimize `price` times their number plus all rows' distances to them.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        At most 4,096 distinct rows, or their distances if `metric` is "precomputed".
    price : float
        The positive cost of opening one facility.
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine", "precomputed"}, default="euclidean"
        The distance between rows.
    sample_weight : array-like of shape (n_samples,), optional
        Non-negative weights, by default all 1.

    Returns
    -------
    Facilities
        The `indices` of the chosen rows, their `cost`, and a `lower_bound` on the optimal cost.
        Under a true metric the cost is at most 3 times the bound.
    """
    if check_choice("metric", metric, [*METRICS, "precomputed"]) == "precomputed":
        X = as_distances(X)
        space = Space(_create_index_rows(len(X), as_weights(sample_weight, len(X))), X)
    else:
        X = as_rows(X)
        space = Space(Rows.of(X, 0, as_weights(sample_weight, len(X))).deduplicate(), metric)
    if not space.weights.any():
        raise InputError("there are no rows of a weight above zero")
    space = space.take(np.flatnonzero(space.weights))
    found = jain_vazirani.facility_location(space, check_positive("price", price))
    return found._replace(indices=space.rows.positions[found.indices])


def _cluster_by_primal_dual(space: Space, k: int, rng: np.random.Generator) -> Clusters:
    found = jain_vazirani.primal_dual(space, k, rng)
    clusters = Clusters.among(space, space.rows.take(found.indices))
    return replace(clusters, lower_bound=found.lower_bound / space.weights.sum())


def _create_index_rows(n: int, weights: Floats | None) -> Rows:
    return Rows.of(np.arange(n, dtype=float)[:, None], 0, weights)


def _require_k(k: int | None) -> int:
    if k is None:
        raise InputError('n_clusters="auto" needs rows and the default algorithm: give a number')
    return k
