"""The k-medoids cost, by trying everything. `distances` is candidates by points."""

from itertools import combinations


def cost(distances, weights, chosen):
    return float(distances[list(chosen)].astype(float).min(axis=0) @ weights)


def best_cost(distances, weights, k):
    return min(cost(distances, weights, item) for item in combinations(range(len(distances)), k))


def best_cost_after_one_swap(distances, weights, chosen):
    chosen = list(chosen)
    return min(
        cost(distances, weights, [*chosen[:index], candidate, *chosen[index + 1 :]])
        for index in range(len(chosen))
        for candidate in range(len(distances))
    )
