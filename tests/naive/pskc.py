"""psKC, straight from its definition, on a matrix of how many of t cells each two rows share."""

from fractions import Fraction


def count_shared_cells(codes):
    return ((codes[:, None] == codes[None]) & (codes[None] >= 0)).sum(axis=2)


def compute_similarity(shared, t, x, group):
    return Fraction(int(shared[x, group].sum()), t * len(group))


def grow_clusters(shared, t, tau, rho):
    unassigned, clusters = list(range(len(shared))), []
    while len(unassigned) >= 2:
        p = max(unassigned, key=lambda x: compute_similarity(shared, t, x, unassigned))
        q = max((x for x in unassigned if x != p), key=lambda x: shared[p, x])
        gamma, group = (1 - Fraction(rho)) * compute_similarity(shared, t, p, [q]), [p, q]
        if gamma <= tau:
            break
        while gamma > tau:
            group += [
                x
                for x in unassigned
                if x not in group and compute_similarity(shared, t, x, group) > gamma
            ]
            gamma *= 1 - Fraction(rho)
        clusters.append(group)
        unassigned = [x for x in unassigned if x not in group]
    return clusters


def refine_clusters(shared, t, clusters):
    refined = [[] for _ in clusters]
    for label_index, group in enumerate(clusters):
        threshold = sorted(compute_similarity(shared, t, x, group) for x in group)[len(group) // 10]
        for x in group:
            scores = [compute_similarity(shared, t, x, other) for other in clusters]
            should_move = scores[label_index] < min(threshold, max(scores))
            refined[scores.index(max(scores)) if should_move else label_index].append(x)
    return refined


def get_labels(clusters, n):
    label_by_row = {x: label for label, group in enumerate(clusters) for x in group}
    return [label_by_row.get(x, -1) for x in range(n)]
