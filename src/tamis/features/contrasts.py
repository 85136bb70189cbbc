"""Descriptions of how each cluster differs from the others, in the source's units."""

from itertools import islice

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints
from tamis.features.columns import group_columns_by_type
from tamis.features.columns.base import ClusterMembers

_MAX_NAMED_COLUMNS = 3  # What fits in one cell of a terminal table.
# Strengths run from 0 (same distribution) to 1 (disjoint). For numbers, 0.2 means that a member
# exceeds another row with probability 0.6. For labels, it is a share that is 20 points higher.
_MIN_STRENGTH = 0.2
_STRENGTH_DECIMALS = 6  # Strengths that differ by rounding alone are ordered by column.


def describe_contrasts(typed: pa.Table, weights: Floats, labels: Ints, k: int) -> list[str]:
    """Return the most distinctive columns of each of `k` clusters: 'mass 5000 (others 3700)'.

    The rows of `typed` have `weights` and cluster `labels`. The label -1 is no cluster.
    """
    members = ClusterMembers.create(typed, weights, labels, k)
    positions = {name: position for position, name in enumerate(typed.column_names)}
    contrast_sets = [
        contrasts
        for encoder_type, names in group_columns_by_type(typed.schema).items()
        for contrasts in (
            encoder_type.compute_contrasts(names, members) if len(members.labels) else ()
        )
    ]
    if not contrast_sets:
        return [""] * k
    candidates = [
        (contrasts, index, positions.get(name, index))
        for contrasts in contrast_sets
        for index, name in enumerate(contrasts.names)
    ]
    column_order = np.array([position for *_, position in candidates])
    strengths = np.vstack([contrasts.strengths for contrasts in contrast_sets])

    def describe_cluster(cluster: int) -> str:
        strong = np.flatnonzero(strengths[:, cluster] >= _MIN_STRENGTH)
        rounded = strengths[strong, cluster].round(_STRENGTH_DECIMALS)
        ranked = (candidates[i] for i in strong[np.lexsort((column_order[strong], -rounded))])
        texts = (
            f"{contrasts.names[index]} {text}"
            for contrasts, index, _ in ranked
            if (text := contrasts.describe(index, cluster))
        )
        return "; ".join(islice(texts, _MAX_NAMED_COLUMNS))

    return [describe_cluster(cluster) for cluster in range(k)]
