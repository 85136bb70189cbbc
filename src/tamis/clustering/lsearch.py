"""LSEARCH (Guha, Meyerson, Mishra, Motwani and O'Callaghan 2003): k-median by facility location.

At a price z for each center, local search lowers  z |C| + sum of w d(x, C).  Opening a candidate
draws the points that are nearer to it, and closes each center whose points can all move to it for
less than z. Bisection on z leads to between k and 2k centers, and a last step makes it k.
"""

import math

import numpy as np

from tamis.clustering.medoids import select_best_candidates
from tamis.clustering.space import STRIP_CELLS, Space
from tamis.compute import Floats, Ints, as_readonly, jit

#: A pass that gains a smaller share of the cost is the last at its price.
_MIN_RELATIVE_PROGRESS = 0.01
_MIN_PRICE_RATIO = 0.999  # the bisection ends once its prices are this close


def lsearch(space: Space, k: int, rng: np.random.Generator) -> Ints:
    """Exactly `k` medians, as indices into the points, if as many points differ."""
    if len(space) <= k:
        return space.fill_to_k(np.arange(len(space)), k)
    low, high = 0.0, space.cost(np.zeros(1, np.int64))
    centers = open_online(space, high / 2, rng)
    while len(centers) < k and space.cost(centers) > 0 and high > 1e-300:
        high /= 2
        centers = open_online(space, high / 2, rng)
    candidates = _draw_candidates(space, k, rng)
    while low < _MIN_PRICE_RATIO * high and high > 1e-300:
        price = (low + high) / 2
        centers = search(space, centers, candidates, price, rng)
        if k <= len(centers) <= 2 * k or (len(centers) < k and space.cost(centers) == 0):
            break
        low, high = (low, price) if len(centers) < k else (price, high)
    return space.fill_to_k(_reduce_to_k(space, centers, k) if len(centers) > k else centers, k)


def _reduce_to_k(space: Space, centers: Ints, k: int) -> Ints:
    """The best `k` centers by swaps: for all points if memory allows, else for the centers."""
    if len(centers) * len(space) <= 4 * STRIP_CELLS:
        return select_best_candidates(space, centers, k)
    cluster_weights = np.bincount(space.assign(centers)[0], space.weights, len(centers)).astype(
        float
    )
    medians = Space(space.rows.take(centers).with_weights(cluster_weights), space.metric)
    return centers[select_best_candidates(medians, np.arange(len(centers)), k)]


def open_online(space: Space, price: float, rng: np.random.Generator) -> Ints:
    """The start: in random order, each point opens with probability min(1, w d / z)."""
    pending, thresholds = rng.permutation(len(space)), rng.random(len(space)) * price
    costs, centers = np.full(len(space), np.inf), []
    while len(pending):
        centers.append(pending[0])
        pending = pending[1:]
        queried = space.take(np.r_[centers[-1], pending])
        costs[pending] = np.minimum(
            costs[pending], (queried.distances([0])[0] * queried.weights)[1:]
        )
        pending = pending[
            costs[pending] > thresholds[pending]
        ]  # costs only fall: the rest never open
    return np.array(centers)


def search(
    space: Space, centers: Ints, candidates: Ints, price: float, rng: np.random.Generator
) -> Ints:
    """Try all candidates at one price, again and again until that gains little."""
    while True:
        labels, distances = space.assign(centers)
        cost, gain = price * len(centers) + float(space.weights @ distances), 0.0
        order = rng.permutation(candidates)
        savings, first = np.zeros(len(centers) + len(order)), len(centers)
        for part in space.split_into_strips(order):
            rows, weights = as_readonly(space.distances(part)), as_readonly(space.weights)
            gain += _open_candidates(rows, first, weights, price, labels, distances, savings)
            first += len(part)
        centers = np.unique(np.concatenate([centers, order])[np.unique(labels)])
        if gain <= _MIN_RELATIVE_PROGRESS * cost:
            return centers


def _draw_candidates(space: Space, k: int, rng: np.random.Generator) -> Ints:
    """(1/p) log k points by weight, where a cluster is taken to hold a share p = 1 / 3k or more."""
    count = max(32, math.ceil(3 * k * math.log(k)))
    return np.argsort(rng.exponential(size=len(space)) / space.weights)[:count]


@jit(_nrt=False)
def _open_candidates(
    candidates: Floats,
    first: int,
    weights: Floats,
    price: float,
    labels: Ints,
    distances: Floats,
    savings: Floats,
) -> float:
    """Open each candidate, labelled from `first` on, that pays. Returns the total gain."""
    total = 0.0
    for c in range(len(candidates)):
        for center in range(first + c):
            savings[center] = np.inf  # stays so for a center that has no points
        gain = -price
        for x in range(len(weights)):
            label, change = np.uintp(labels[x]), weights[x] * (distances[x] - candidates[c, x])
            gain += max(change, 0.0)
            savings[label] = min(savings[label], price) + min(change, 0.0)
        for center in range(first + c):
            gain += savings[center] if 0 < savings[center] < np.inf else 0.0
        if gain > 1e-9 * price:
            total += gain
            for x in range(len(weights)):
                if candidates[c, x] < distances[x] or savings[np.uintp(labels[x])] > 0:
                    labels[x], distances[x] = first + c, candidates[c, x]
    return total
