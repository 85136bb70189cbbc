"""k-median and facility location by brute force, and the published steps one at a time."""

from fractions import Fraction
from itertools import combinations

import numpy as np


def cost(D, weights, centers):
    return sum(w * min(D[j][c] for c in centers) for j, w in enumerate(weights))


def best_cost(D, weights, k):
    return min(cost(D, weights, centers) for centers in combinations(range(len(D)), k))


def best_facility_cost(D, weights, price):
    return min(price * k + best_cost(D, weights, k) for k in range(1, len(D) + 1))


def bids(D, weights, price):
    """Jain and Vazirani's first phase in exact arithmetic, for whole numbers."""
    n, time, final, is_open = len(D), Fraction(0), {}, set()

    def received(i):
        return sum(int(weights[j]) * max(0, final.get(j, time) - int(D[j][i])) for j in range(n))

    while True:
        is_open |= {i for i in range(n) if received(i) >= price}
        for j in range(n):
            if j not in final and any(D[j][i] <= time for i in is_open):
                final[j] = time
        bidding = [j for j in range(n) if j not in final]
        if not bidding:
            return np.array([float(final[j]) for j in range(n)])
        events = [Fraction(int(D[j][i])) for j in bidding for i in range(n) if D[j][i] > time]
        for i in set(range(n)) - is_open:
            if rate := sum(int(weights[j]) for j in bidding if D[j][i] <= time):
                events.append(time + Fraction(price - received(i)) / rate)
        time = min(events)


def try_candidate(D, weights, price, served_by, x):
    """LSEARCH's step: the best way to open x, found by trying every set of centers to close."""

    def total(assignment):
        return price * len(set(assignment)) + sum(
            weights[j] * D[j][c] for j, c in enumerate(assignment)
        )

    centers = sorted(set(served_by))
    options = [
        [x if c in closed or D[j][x] < D[j][c] else c for j, c in enumerate(served_by)]
        for size in range(len(centers) + 1)
        for closed in combinations(centers, size)
    ]
    return min([served_by, *options], key=total)
