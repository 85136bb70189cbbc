"""Poisson sampling at fixed sensitivity rates, one row at a time."""

from tests.naive.distances import nearest


def generate_splitmix64(seed):
    """Yield uniform numbers from the top 53 bits of SplitMix64's first two mixing rounds."""
    while True:
        bits = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield (bits >> 11) / 2**53
        seed = (seed + 0x9E3779B97F4A7C15) % 2**64


def sample_rows(X, weights, anchors, metric, by_cost, by_cluster, seed):
    """Return the new weight of each kept row by index, and the total weight of each cluster."""
    kept, totals, uniforms = {}, [0.0] * len(anchors), generate_splitmix64(seed)
    for index, (label, distance) in enumerate(zip(*nearest(X, anchors, metric), strict=True)):
        probability = min(1, weights[index] * (by_cost * distance + by_cluster[label]))
        totals[label] += weights[index]
        if next(uniforms) < probability:
            kept[index] = weights[index] / probability
    return kept, totals
