"""Contrasts of scalar quantities, for table columns and array components alike."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from tamis.compute import Floats, Ints, jit, map_chunks
from tamis.features.columns.base import (
    ClusterMembers,
    Contrasts,
)
from tamis.features.columns.numeric_reader import CHUNK_VALUE_COUNT, Doubles
from tamis.io.values import format_quantities

_CACHED_COLUMN_COUNT = 32  # Clusters mostly name the same few columns, which are sorted once.


def compute_rank_contrasts(
    names: list[str],
    is_date: Sequence[bool],
    read_columns: Callable[[slice], Doubles],
    members: ClusterMembers,
) -> Contrasts:
    """Compare each cluster with the rest by the absolute value of the weighted Cliff's delta.

    That is the probability that a member's value exceeds another row's, minus the reverse.
    `read_columns` returns a slice of the columns by rows, with NaN for missing values.
    """
    strengths = np.zeros((len(names), members.cluster_count))

    def compare_chunk(columns: slice) -> None:
        values = np.ascontiguousarray(read_columns(columns), np.float64)
        orders = np.argsort(values)
        _compute_deltas(values, orders, members.weights, members.labels, strengths[columns])

    map_chunks(compare_chunk, len(names), 1 + CHUNK_VALUE_COUNT // len(members.labels))

    @lru_cache(_CACHED_COLUMN_COUNT)
    def sort_column(column: int) -> tuple[Doubles, Floats, Ints]:
        values = read_columns(slice(column, column + 1))[0]
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        return values[order], members.weights[order], members.labels[order]

    def describe(column: int, cluster: int) -> str:
        values, weights, labels = sort_column(column)
        masks = labels == cluster, labels != cluster
        inside, outside = (_compute_weighted_median(values[mask], weights[mask]) for mask in masks)
        if inside == outside:
            return ""
        return "{} (others {})".format(*format_quantities(is_date[column], inside, outside))

    return Contrasts(names, strengths, describe)


def _compute_weighted_median(ordered: Doubles, weights: Floats) -> float:
    cumulative = np.cumsum(weights)
    return float(ordered[np.searchsorted(cumulative, cumulative[-1] / 2)])


@jit
def _compute_deltas(
    columns: Doubles, orders: Ints, weights: Floats, labels: Ints, out: Floats
) -> None:
    for j in range(len(columns)):
        values, order = columns[j], orders[j]
        cluster_weights, rank_sums = np.zeros(out.shape[1]), np.zeros(out.shape[1])
        total, start = 0.0, 0
        while start < len(order) and not np.isnan(values[order[start]]):
            stop, tied_weight = start, 0.0
            while stop < len(order) and values[order[stop]] == values[order[start]]:
                tied_weight += weights[order[stop]]
                stop += 1
            for row in order[start:stop]:
                cluster_weights[labels[row]] += weights[row]
                rank_sums[labels[row]] += weights[row] * (total + tied_weight / 2)
            total, start = total + tied_weight, stop
        total = cluster_weights.sum()  # A lone cluster then has exactly this weight.
        for cluster, weight in enumerate(cluster_weights):
            if 0 < weight < total:
                out[j, cluster] = abs(2 * rank_sums[cluster] / weight - total) / (total - weight)
