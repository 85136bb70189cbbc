"""The primal-dual algorithm (Jain and Vazirani 2001), for facility location and k-median.

All clients raise their bids together. What a bid exceeds the distance to a facility by goes
toward that facility's price z. A facility that is paid for opens, and clients that reach an open
one stop bidding. Of open facilities that share a paying client, only the first stays.

The bids solve the dual program, so their sum is a lower bound for facility location, and their sum
minus k z is one for k-median. Under a true metric the cost is within 3 and 6 times the optimum.
"""

import math
from typing import NamedTuple

import numpy as np

from tamis.clustering.space import Space
from tamis.compute import Floats, Ints, as_readonly, jit
from tamis.compute.compiling import jit_inline
from tamis.errors import InputError

#: The most points: all distances between them are held and sorted.
MAX_POINTS = 4096
_ROUNDINGS = 32
_BOUND_MARGIN = 1 - 1e-9  # so that rounding cannot lift a bound above the optimum


class Facilities(NamedTuple):
    """Open facilities, as indices into the points, their cost, and a bound on the least cost."""

    indices: Ints
    cost: float
    lower_bound: float


class _BidState(NamedTuple):
    bids: Floats  # of each client; infinite while it still bids
    paying: Ints  # whether a client's bid has reached a facility that was not yet open
    paid: Floats  # what each facility had received at the time `since`
    since: Floats
    rate: Floats  # how fast that grows
    payers: Ints  # how many clients make it grow; -1 once it is open
    due: Floats  # when it will be paid for


class Auction:
    """The sorted distances of a space, on which bidding can be run at any price."""

    def __init__(self, space: Space) -> None:
        if len(space) > MAX_POINTS:
            raise InputError(
                f"primal-dual takes at most {MAX_POINTS:,} distinct points, not {len(space):,}; "
                "give it a sample, or use the default algorithm"
            )
        self.weights = as_readonly(space.weights)
        self.distances = as_readonly(space.distances(slice(None)))
        self.order = np.argsort(self.distances, axis=None)

    def cost(self, facilities: Ints) -> float:
        """What it costs the clients to reach these facilities."""
        return float(self.weights @ self.distances[facilities].min(axis=0))

    def run(self, price: float) -> tuple[Ints, Floats]:
        """The facilities that stay open at this price, and each client's bid."""
        n = len(self.weights)
        (bids, due), (paid, since, rate) = np.full((2, n), np.inf), np.zeros((3, n))
        payers, opened = np.zeros((2, n), np.int64)
        bid_state = _BidState(bids, np.zeros((n, n), bool), paid, since, rate, payers, due)
        count = _run_bidding(self.distances, self.order, self.weights, price, bid_state, opened)
        return opened[
            : _select_independent_facilities(
                self.distances, bids, opened[:count], np.zeros(n, bool)
            )
        ], bids


def facility_location(space: Space, price: float) -> Facilities:
    """Facilities that minimize `price` times their number plus the weighted distances to them."""
    auction = Auction(space)
    opened, bids = auction.run(price)
    cost = price * len(opened) + auction.cost(opened)
    return Facilities(np.sort(opened), cost, float(space.weights @ bids) * _BOUND_MARGIN)


def primal_dual(space: Space, k: int, rng: np.random.Generator) -> Facilities:
    """Exactly `k` medians, if as many points differ, by bisection on the price."""
    auction, bound = Auction(space), 0.0
    smaller: Ints = np.zeros(1, np.int64)
    larger: Ints = np.arange(len(space))
    low, high = 0.0, 2 * float(space.weights.sum() * auction.distances.max())
    while len(larger) > k and high > low * (1 + 1e-6) and high > 1e-300:
        price = math.sqrt(low) * math.sqrt(high) if low else high / 16
        opened, bids = auction.run(price)
        bound = max(bound, float(space.weights @ bids) * _BOUND_MARGIN - k * price)
        if len(opened) >= k:
            larger, low = opened, price
        else:
            smaller, high = opened, price
            if auction.cost(smaller) == 0:
                larger = smaller
    if len(larger) > k:
        larger = min(
            (_round_mixture(auction, smaller, larger, k, rng) for _ in range(_ROUNDINGS)),
            key=auction.cost,
        )
    chosen = space.fill_to_k(larger, k)
    return Facilities(chosen, auction.cost(chosen), bound)


def _round_mixture(
    auction: Auction, smaller: Ints, larger: Ints, k: int, rng: np.random.Generator
) -> Ints:
    """One random rounding of the mixture of two solutions that has k facilities on average."""
    matched = np.unique(larger[auction.distances[np.ix_(larger, smaller)].argmin(axis=0)])
    others = rng.permutation(np.setdiff1d(larger, matched))
    deficit = len(smaller) - len(matched)
    matched, others = np.concatenate([matched, others[:deficit]]), others[deficit:]
    use_smaller = rng.random() < (len(larger) - k) / (len(larger) - len(smaller))
    return np.concatenate([smaller if use_smaller else matched, others[: k - len(smaller)]])


@jit(_nrt=False)
def _run_bidding(
    distances: Floats,
    order: Ints,
    weights: Floats,
    price: float,
    bid_state: _BidState,
    opened: Ints,
) -> int:
    """Run the clock from event to event, and return how many facilities opened."""
    n = bidding = len(weights)
    count, edge, time, first = 0, 0, 0.0, 0
    while bidding:
        edge_time = distances[order[edge] // n, order[edge] % n] if edge < len(order) else np.inf
        if edge_time <= bid_state.due[first]:  # a bid reaches a facility
            i, j, time = order[edge] // n, order[edge] % n, edge_time
            edge += 1
            if bid_state.bids[j] < np.inf:
                continue
            if bid_state.payers[i] >= 0:
                _update_payment(bid_state, i, 1, weights[j], time, price)
                bid_state.paying[j, i] = True
                first = i if bid_state.due[i] < bid_state.due[first] else first
                continue
            start, stop = j, j + 1
        else:  # a facility is paid for
            i, time, start, stop = first, max(time, bid_state.due[first]), 0, n
            bid_state.payers[i], bid_state.due[i], opened[count] = -1, np.inf, i
            count += 1
        for j in range(start, stop):
            if bid_state.bids[j] == np.inf and distances[i, j] <= time:
                bid_state.bids[j], bidding = time, bidding - 1
                for other in range(n):
                    if bid_state.paying[j, other] and bid_state.payers[other] > 0:
                        _update_payment(bid_state, other, -1, weights[j], time, price)
        for i in range(n):
            first = i if bid_state.due[i] < bid_state.due[first] else first
    return count


@jit_inline
def _update_payment(
    bid_state: _BidState, i: int, sign: int, weight: float, time: float, price: float
) -> None:
    """Note that a client starts (1) or stops (-1) raising what it gives to facility i."""
    bid_state.paid[i] += bid_state.rate[i] * (time - bid_state.since[i])
    bid_state.since[i] = time
    bid_state.payers[i] += sign
    bid_state.rate[i] = max(bid_state.rate[i] + sign * weight, 0.0) if bid_state.payers[i] else 0.0
    if bid_state.rate[i] > 0:
        bid_state.due[i] = time + (price - bid_state.paid[i]) / bid_state.rate[i]
    else:
        bid_state.due[i] = np.inf


@jit(_nrt=False)
def _select_independent_facilities(
    distances: Floats, bids: Floats, opened: Ints, paying: Ints
) -> int:
    """Move the facilities that share no paying client with an earlier one to the front."""
    count = 0
    for i in opened:
        has_conflict = False
        for j in range(len(bids)):
            has_conflict |= paying[j] and bids[j] > distances[i, j]
        if not has_conflict:
            for j in range(len(bids)):
                paying[j] |= bids[j] > distances[i, j]
            opened[count] = i
            count += 1
    return count
