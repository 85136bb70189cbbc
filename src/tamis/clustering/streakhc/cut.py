"""Flat clusters from StreaKHC's tree.

Its top k branches are a poor answer. The first rows decide the top, a group that arrives later
hangs deep inside another, and one group may grow in two places. So the tree is cut at any edges,
into more than k components; leaves move to the component they are most like; and the most similar
are joined.
"""

import numpy as np

from tamis.clustering.labels import relabel_by_size
from tamis.clustering.streakhc.tree import Branches
from tamis.compute import Floats, Ints, find_nearest
from tamis.kernels.isolation import count_cells, look_up
from tamis.sketches.rows import find_first_copies

_EXTRA_COMPONENTS = 24
_LEAVES_PER_COMPONENT = 8
_MAX_COUNT_VALUES = 1 << 22  # the components are joined only if all their cell counts fit in this
_REASSIGNMENT_ROUNDS = 3


def cut_tree(tree: Branches, codes: Ints, psi: int, values: Floats, k: int) -> Ints:
    """A label for each leaf: exactly k clusters, the largest first, or one per distinct row."""
    first = find_first_copies(values)
    if k >= np.count_nonzero(first == np.arange(len(first))):
        return relabel_by_size(first)
    count = max(k, min(2 * k + _EXTRA_COMPONENTS, len(codes) // _LEAVES_PER_COMPONENT))
    if count * max(count, psi * codes.shape[1]) > _MAX_COUNT_VALUES:
        count = max(k, min(count, _MAX_COUNT_VALUES // max(count, psi * codes.shape[1])))
    labels = _cut_edges(tree, codes, psi, count)
    if count > k:
        labels = _merge_components(_reassign_leaves(labels, codes, psi, k), codes, psi, k)
    return relabel_by_size(_split_until_k(relabel_by_size(labels[first]), values, first, k))


def _cut_edges(tree: Branches, codes: Ints, psi: int, count: int) -> Ints:
    """Cut, one at a time, the edge that most lowers the scatter in feature space.

    That gain is |A|^2/a + |B|^2/b - |A+B|^2/(a+b), for the counts and sizes on its two sides. A
    node's `sizes`, `squares` and `dots` (with its whole component) cover its own component's
    leaves.
    """
    codes, t = codes[tree.order], codes.shape[1]
    starts, stops = tree.starts, tree.starts + tree.sizes
    sizes, squares = tree.sizes.astype(float), tree.squares.astype(float)
    labels, owners = np.zeros(len(codes), np.intp), np.zeros(len(starts), np.intp)
    dots, gains = np.zeros(len(starts)), np.zeros(len(starts))

    def compute_products(component: int, other: int, nodes: Ints) -> Floats:
        """<N, the counts of `other`> for these nodes of `component`."""
        sums, is_member = np.zeros(len(codes) + 1), labels == component
        counts = count_cells(codes[labels == other], psi)
        sums[1:][is_member] = np.rint(t * look_up(codes[is_member], counts))
        sums = sums.cumsum()
        return sums[stops[nodes]] - sums[starts[nodes]]

    def update_gains(nodes: Ints) -> None:
        a, square, root = sizes[nodes], squares[nodes], nodes[-1]
        b, rest = sizes[root] - a, squares[root] - 2 * dots[nodes] + square
        gain = square / np.maximum(a, 1) + rest / np.maximum(b, 1) - squares[root] / sizes[root]
        gains[nodes] = np.where(a * b > 0, gain, 0)

    nodes = np.arange(len(starts))
    dots[:] = compute_products(0, 0, nodes)
    update_gains(nodes)
    for new in range(1, count):
        cut = gains.argmax()
        if gains[cut] < 1e-6:
            break
        old, span = owners[cut], slice(starts[cut], stops[cut])
        labels[span][labels[span] == old] = new
        nodes = np.flatnonzero(owners == old)
        below = (starts[nodes] >= span.start) & (stops[nodes] <= span.stop)
        taken, left = nodes[below], nodes[~below]
        owners[taken], dots[taken] = new, compute_products(new, new, taken)
        shared = compute_products(old, new, left)
        is_ancestor = (starts[left] <= span.start) & (stops[left] >= span.stop)
        above = left[is_ancestor]
        dots[left] -= shared
        dots[above] -= shared[-1] + squares[cut]
        squares[above] -= 2 * shared[is_ancestor] + squares[cut]
        sizes[above] -= sizes[cut]
        update_gains(taken)
        update_gains(left)
    return labels[np.argsort(tree.order)]


def _count_cells_by_label(labels: Ints, codes: Ints, psi: int) -> Floats:
    return np.array([count_cells(codes[labels == each], psi) for each in range(labels.max() + 1)])


def _reassign_leaves(labels: Ints, codes: Ints, psi: int, k: int) -> Ints:
    """Leaves move to the component with the highest cosine, unless fewer than k would be left."""
    for _ in range(_REASSIGNMENT_ROUNDS):
        cosines = [
            look_up(codes, N / np.linalg.norm(N)) for N in _count_cells_by_label(labels, codes, psi)
        ]
        moved = relabel_by_size(np.argmax(cosines, axis=0))
        if moved.max() + 1 < k:
            break
        labels = moved
    return labels


def _merge_components(labels: Ints, codes: Ints, psi: int, k: int) -> Ints:
    """Join the two components whose counts have the highest cosine, until k are left."""
    counts = _count_cells_by_label(labels, codes, psi).reshape(labels.max() + 1, -1)
    gram, merged_labels = counts @ counts.T, np.arange(len(counts))
    for _ in range(len(counts) - k):
        active = np.unique(merged_labels)
        lengths = np.sqrt(gram.diagonal()[active])
        cosines = gram[np.ix_(active, active)] / np.outer(lengths, lengths)
        np.fill_diagonal(cosines, -1)
        a, b = active[list(divmod(cosines.argmax(), len(active)))]
        gram[a] += gram[b]
        gram[:, a] += gram[:, b]
        merged_labels[merged_labels == b] = a
    return merged_labels[labels]


def _split_until_k(labels: Ints, values: Floats, first: Ints, k: int) -> Ints:
    """Where cells are too coarse to give k clusters, halve the one with most distinct rows."""
    distinct = np.flatnonzero(first == np.arange(len(first)))
    for new in range(labels.max() + 1, k):
        rows = distinct[labels[distinct] == np.bincount(labels[distinct]).argmax()]
        farthest_index = find_nearest(values[rows], values[rows[:1]])[1].argmax()
        order = np.argsort(
            find_nearest(values[rows], values[rows[[farthest_index]]])[1], kind="stable"
        )
        labels[rows[order[: len(rows) // 2]]] = new
    return labels[first]
