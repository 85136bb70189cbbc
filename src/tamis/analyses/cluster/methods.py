"""The clusters of a pipeline state by any method, in one form."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tamis.centers import Points, move_centers
from tamis.clustering.automatic import (
    CountRange,
    compute_silhouette,
    find_clear_groups,
    find_segments,
)
from tamis.clustering.choosing import MIN_CLEAR_SILHOUETTE
from tamis.clustering.kmedian import KMedianSketch
from tamis.compute import Floats, Ints, find_nearest
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.sketch import RowRetainingSketch
from tamis.engine.state import PipelineState
from tamis.features.cluster_space import ClusterSpace, fit_cluster_space
from tamis.features.retention import IndexedRows
from tamis.formatting import format_percent
from tamis.io.batch import RecordBatch

#: Each method, and the parameters that it takes.
METHODS = {
    "auto": ("k", "metric", "medoids"),
    "kmedian": ("k", "metric", "medoids"),
    "pskc": ("psi", "tau"),
    "streakhc": ("k", "psi"),
}

_DEFAULT_STREAKHC_PSI = 15
_PSKC_NOISE = DiagnosticType(
    "pskc_noise", "psKC with psi {psi} and tau {tau:.3g} left {share} as noise (-1)."
)


@dataclass(frozen=True)
class Clustering:
    """Clusters of encoded rows, the largest first, and the weighted `members` behind them."""

    assign: Callable[[Floats], Ints]
    centers: Floats
    weights: Floats
    typical_rows: IndexedRows
    members: RecordBatch
    member_weights: Floats
    member_labels: Ints
    cost: float
    usable_row_count: int
    separation: float | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    is_clear: bool = True
    #: What `assign` takes, if not the encoder's rows. The `centers` are always the encoder's.
    space: ClusterSpace | None = None


def cluster_sketch(finalized: RowRetainingSketch, k: int | None, medoids: bool) -> Clustering:
    """Return the k-median clusters of a finalized sketch."""
    sketch = finalized.sketch
    sketch.medoids |= medoids
    clusters = sketch.result(k)
    return Clustering(
        partial(_find_nearest_center, clusters.centers, sketch.metric),
        clusters.centers,
        clusters.weights,
        finalized.get_rows(clusters.typical),
        finalized.get_rows(clusters.rows.positions).rows,
        clusters.rows.weights,
        clusters.labels,
        clusters.cost,
        sketch.n_rows,
        clusters.separation,
        is_clear=_is_separated(clusters.separation),
    )


def cluster_sample(
    state: PipelineState, method: str, k: int | None, psi: int | None, tau: float | None
) -> Clustering:
    """Return the clusters that psKC or StreaKHC finds in the state's sample."""
    (sample, X), separation = _encode_sample(state), None
    assign: Callable[[Floats], Ints]
    if method == "pskc":
        from tamis.clustering.pskc import find_clusters

        model = find_clusters(X, psi, tau, seed=state.seed)
        labels, assign = model.labels, model.assign
        noise_share = format_percent(float(np.mean(labels < 0)))
        diagnostics = [_PSKC_NOISE(psi=model.psi, tau=model.tau, share=noise_share)]
    else:
        from tamis.clustering.streakhc import StreaKHC

        if k is None:
            chosen = KMedianSketch(None, seed=state.seed).update(X).result()
            k, separation = len(chosen.weights), chosen.separation
        sketch = StreaKHC(_DEFAULT_STREAKHC_PSI if psi is None else psi, seed=state.seed)
        assign, diagnostics = partial(sketch.start_from_sample(X).result().assign, k=k), []
        labels = assign(X)
    clustering = _summarize_labels(state, sample, X, labels, assign)
    is_clear = _is_separated(separation)
    return replace(clustering, separation=separation, diagnostics=diagnostics, is_clear=is_clear)


def cluster_automatically(state: PipelineState, bounds: CountRange | None) -> Clustering:
    """Return the natural groups in the state's sample or, if it has none, a few segments."""
    sample, X = _encode_sample(state)
    typed = sample.rows.typed
    space = fit_cluster_space(state.features.get_encoder(), typed, 0)
    values, is_usable = (X, np.ones(len(X), bool)) if space.is_plain else space.encode_sample(typed)
    groups = find_clear_groups(values[is_usable], state.seed, bounds)
    if not space.is_plain:
        space = space if groups else space.get_segment_space()
        values, is_usable = space.encode(typed)
    groups = groups or find_segments(values[is_usable], bounds)
    offsets = np.flatnonzero(is_usable)
    if len(offsets) < len(X):
        sample, X, values = sample.take(offsets), X[offsets], values[offsets]
    groups, labels = groups.sort_by_size(values)
    return replace(
        _summarize_labels(state, sample, X, labels, groups.assign),
        separation=compute_silhouette(values, labels),
        diagnostics=space.diagnostics,
        is_clear=groups.is_clear,
        space=space,
    )


def _is_separated(silhouette: float | None) -> bool:
    return silhouette is None or silhouette >= MIN_CLEAR_SILHOUETTE


def _encode_sample(state: PipelineState) -> tuple[IndexedRows, Floats]:
    """Return the sampled rows that have something to compare, and their encoding."""
    sample = state.features.statistics.get_sample()
    X, is_usable = state.features.get_encoder().encode(sample.rows.typed)
    return (
        (sample, X) if is_usable.all() else (sample.take(np.flatnonzero(is_usable)), X[is_usable])
    )


def _summarize_labels(
    state: PipelineState,
    sample: IndexedRows,
    X: Floats,
    labels: Ints,
    assign: Callable[[Floats], Ints],
) -> Clustering:
    """Return the clusters that have these `labels` in the encoded sample `X`."""
    clustered, cluster_count = np.flatnonzero(labels >= 0), labels.max() + 1
    points = Points(X[clustered], np.ones(len(clustered)), "sqeuclidean")
    point_labels = labels[clustered]
    origin = np.zeros((cluster_count, X.shape[1]))
    centers = move_centers(points, origin, point_labels, points.weights)
    distances = np.linalg.norm(points.values - centers[point_labels], axis=1)
    order = np.lexsort((distances, point_labels))
    typical = clustered[order[np.searchsorted(point_labels[order], np.arange(cluster_count))]]
    row_weights = np.full(len(X), state.n_rows / len(state.features.statistics.sample))
    return Clustering(
        assign,
        centers,
        np.bincount(point_labels, row_weights[clustered], cluster_count).astype(float),
        sample.take(typical),
        sample.rows,
        row_weights,
        labels,
        float(distances.sum() / max(1, len(clustered))),
        round(row_weights.sum()),
    )


def _find_nearest_center(centers: Floats, metric: str, X: Floats) -> Ints:
    return find_nearest(X, centers, metric)[0]
