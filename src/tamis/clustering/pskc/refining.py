"""psKC's last step: rows that joined a cluster late may be more similar to one found later.

The weakest tenth of each cluster, by K(x, G), move to the cluster with the highest K, if that is
higher. The rest stay, and so do rows that tie with them: no cluster is emptied, no copies parted.
"""

import numpy as np

from tamis.clustering.pskc.growing import CellIndex, add_shared_counts
from tamis.compute import Floats, Ints, jit

_WEAK_FRACTION_DIVISOR = 10


def refine_clusters(index: CellIndex, labels: Ints) -> Ints:
    """`labels`, from `grow_clusters`, after the moves."""
    n, order = len(labels), np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))
    own_similarities, best, best_labels = np.zeros(n), np.zeros(n), labels.copy()
    cells = np.zeros((2, len(index.starts) - 1), int)
    _compare_clusters(
        index,
        labels,
        order,
        starts,
        cells[0],
        cells[1],
        np.zeros(n, int),
        own_similarities,
        best,
        best_labels,
    )
    thresholds = own_similarities[
        np.lexsort((own_similarities, labels))[
            starts[:-1] + np.diff(starts) // _WEAK_FRACTION_DIVISOR
        ]
    ]
    is_weak = own_similarities < np.append(thresholds, 0)[labels]  # noise takes the last entry
    return np.where(is_weak & (best > own_similarities), best_labels, labels)


@jit(_nrt=False)
def _compare_clusters(
    index: CellIndex,
    labels: Ints,
    order: Ints,
    starts: Ints,
    gains: Ints,
    touched: Ints,
    sums: Ints,
    own_similarities: Floats,
    best: Floats,
    best_labels: Ints,
) -> None:
    """Compute t K(x, G) for each row's own cluster, and for its most similar one."""
    for cluster in range(len(starts) - 1):
        size = starts[cluster + 1] - starts[cluster]
        add_shared_counts(index, order[starts[cluster] :], size, gains, touched, sums)
        for x in range(len(sums)):
            if sums[x]:
                similarity, sums[x] = sums[x] / size, 0
                if labels[x] == cluster:
                    own_similarities[x] = similarity
                if similarity > best[x]:
                    best[x], best_labels[x] = similarity, cluster
