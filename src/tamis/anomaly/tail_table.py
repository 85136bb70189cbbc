"""Fitted tails packed into arrays, so that one compiled loop scores values of many of them."""

from typing import Any, NamedTuple

import numpy as np

from tamis.anomaly.streaming_tail import compute_decay, transform_ratio
from tamis.compute import Floats, Ints, as_readonly, jit

MAX_EXCESS = 1e150


class TailTable(NamedTuple):
    """Tail `i` has the `knots` and `knot_scores` from `offsets[i]` to `offsets[i + 1]`.

    Its row of `parameters` holds the origin, resolution and score offset of a `TailModel`, and
    then the threshold, power, spacing sum and spacing count of its null model.
    """

    knots: Floats
    knot_scores: Floats
    offsets: Ints
    parameters: Floats

    @classmethod
    def concatenate(cls, tables: list["TailTable"]) -> "TailTable":
        """Join `tables` of one tail each."""
        knots, knot_scores, _, parameters = map(np.concatenate, zip(*tables, strict=True))
        offsets = np.cumsum([0, *(len(table.knots) for table in tables)], dtype=np.int64)
        return cls(knots, knot_scores, offsets, parameters)

    def score(self, values: Floats, indices: Ints | None = None) -> Floats:
        """Return the score of each value in the tail with its index, by default 0. NaN scores 0."""
        flat = np.asarray(values, np.float64).ravel()
        indices = np.zeros(len(flat), np.int64) if indices is None else indices.astype(np.int64)
        scores = np.empty(len(flat))
        inputs: list[Any] = [flat, indices, *self]
        _score_values(scores, *map(as_readonly, inputs))
        return scores.reshape(np.shape(values))


@jit(_nrt=False)
def _score_values(
    scores: Floats,
    values: Floats,
    indices: Ints,
    knots: Floats,
    knot_scores: Floats,
    offsets: Ints,
    parameters: Floats,
) -> None:
    for i in range(len(values)):
        tail = indices[i]
        low, last = offsets[tail], offsets[tail + 1] - 1
        value = values[i] - parameters[tail, 1] / 2
        if value > knots[last]:
            threshold = parameters[tail, 3]
            excess = min(max(value - parameters[tail, 0], threshold), MAX_EXCESS)
            distance = transform_ratio(excess / threshold, parameters[tail, 4])
            decay = compute_decay(distance, parameters[tail, 5], parameters[tail, 6])
            scores[i] = parameters[tail, 2] + decay
        elif value > knots[low]:
            count = last - low
            while count > 1:  # Binary search without branches for the last knot below `value`.
                half = count >> 1
                low += half * (knots[np.uintp(low + half)] < value)
                count -= half
            share = (value / 2 - knots[low] / 2) / (knots[low + 1] / 2 - knots[low] / 2)
            rise = knot_scores[low + 1] - knot_scores[low]
            scores[i] = knot_scores[low] + share * rise if share < 1 else knot_scores[low + 1]
        else:
            scores[i] = knot_scores[low] if value == value else 0.0
