"""The probability that an unrelated label is close to a frequent one by coincidence.

Under the null model, two letters are equal with probability c, the index of coincidence (Friedman
1922). A label then agrees with L letters in all but d positions with probability C(L, d) c^(L - d).
L is the *effective length* of the target. A letter that its *peers*, the targets of about its
length, predict from the letters before or after it, as in a common prefix, counts for less than
one. A label could match any peer, so the probability is multiplied by the target's rank among them.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np

from tamis.compute import Floats, Ints

# The index of coincidence of English is 0.066. Letters also depend on their neighbors, so it is
# rounded up.
_MIN_COINCIDENCE = 0.1
_ABOVE_ANY_LETTER = 1 << 31

Letters = tuple[int, ...]


class CoincidenceModel:
    """Fitted to the letters of the `targets`, which are in descending order of frequency."""

    def __init__(self, targets: list[Letters]) -> None:
        self._targets = targets
        self._distinct = list(dict.fromkeys(targets))
        counts = Counter(chain.from_iterable(self._distinct))
        pair_count = max(1, counts.total() * (counts.total() - 1))
        coincidence = sum(count * (count - 1) for count in counts.values()) / pair_count
        self._coincidence = max(_MIN_COINCIDENCE, coincidence)

    def compute_probabilities(self, targets: Ints, distances: Ints) -> Floats:
        """Return the probability of each match, given its target's index and its distance."""
        matches = list(zip(targets.tolist(), distances.tolist(), strict=True))
        keys_by_length: dict[int, set[Letters]] = defaultdict(set)
        for target, _ in matches:
            keys_by_length[len(self._targets[target])].add(self._targets[target])
        ranks, lengths = {}, {}
        for length, keys in keys_by_length.items():
            peers = [key for key in self._distinct if abs(len(key) - length) <= 1]
            forward, backward = sorted(peers), sorted(key[::-1] for key in peers)
            for key in keys:
                ranks[key] = peers.index(key) + 1
                lengths[key] = self._compute_effective_length(key, forward, backward)
        probabilities = {}
        for target, distance in set(matches):
            key = self._targets[target]
            probability = ranks[key] * self._compute_agreement_probability(lengths[key], distance)
            probabilities[target, distance] = min(1.0, probability)
        return np.array([probabilities[match] for match in matches])

    def _compute_effective_length(
        self, key: Letters, forward: list[Letters], backward: list[Letters]
    ) -> float:
        """`forward` are the sorted peers of `key`, and `backward` their sorted reversals."""
        from_prefix = _predict_letters(key, forward)
        from_suffix = reversed([*_predict_letters(key[::-1], backward)])
        log_agreement = sum(
            math.log(max(*shares, self._coincidence))
            for shares in zip(from_prefix, from_suffix, strict=True)
        )
        return log_agreement / math.log(self._coincidence) if log_agreement else 0.0

    def _compute_agreement_probability(self, length: float, distance: int) -> float:
        if length <= distance:
            return 1.0
        combination_count = math.prod((length - i) / (i + 1) for i in range(distance))
        return combination_count * math.pow(self._coincidence, length - distance)


def _predict_letters(key: Letters, ordered: list[Letters]) -> Iterator[float]:
    """Yield for each letter of `key` the share that have it, of the other keys with its prefix."""
    other_count = len(ordered) - 1
    for stop in range(1, len(key) + 1):
        if previous_count := other_count:
            start = bisect_left(ordered, key[:stop])
            other_count = bisect_left(ordered, (*key[:stop], _ABOVE_ANY_LETTER)) - start - 1
        yield other_count / max(1, previous_count)
