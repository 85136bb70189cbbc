"""Sampling a stationary stream on the pool, between two reductions of a coreset.

A reduction fixes the anchors and the rates of sensitivity sampling. While further blocks have the
distribution that those rates expect, each chunk of rows is assigned and sampled independently:
a row of weight w is kept with its probability p, and then weighs w / p. The coreset's serial
steps then run once each time the stream has grown by a constant factor.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tamis.centers import find_smallest_per_label
from tamis.compute import CenterIndex, Floats, Ints, as_readonly, jit, map_chunks
from tamis.compute.compiling import jit_inline
from tamis.serialization import State, StateReader, create_state
from tamis.sketches.rows import MAX_WEIGHT, Rows, read_weights
from tamis.sketches.sensitivity import SamplingRates

#: A block has drifted if its expected sample size is off by this factor. The excess is
#: five standard errors over `_PROBE_ROWS`, for probabilities with a relative deviation of 1.
_MAX_DRIFT = 1.25
_PROBE_ROWS = 400


@dataclass(frozen=True, eq=False)
class Staging:
    """The rows sampled since the last reduction. Those of weight 0 are near an anchor."""

    rates: SamplingRates
    central_radii: Floats  # For each anchor, the distance below which a row may become central.
    reduced_weight: float  # The weight that the last reduction represents.
    parts: tuple[Rows, ...]  # The sampled rows of each block.
    cluster_weights: Floats  # For each anchor, the exact weight of the rows that `parts` represent.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def row_count(self) -> int:
        """The number of sampled rows."""
        return sum(map(len, self.parts))

    @property
    def growth(self) -> float:
        """The weight of the stream, as a multiple of its weight at the last reduction."""
        return 1 + float(self.cluster_weights.sum()) / self.reduced_weight

    def add_block(
        self, block: Rows, anchors: CenterIndex, capacity: int, central_count: int, key: int
    ) -> Self | None:
        """Return the staging after `block`, or None if the block has drifted.

        The rates kept `capacity` rows. `key` seeds the sampling.
        """
        if not self.row_count:  # Sorted input drifts in every block: detect that on a few rows.
            probe = block.take(np.arange(0, len(block), 1 + len(block) // _PROBE_ROWS))
            if self._sample_block(probe, anchors, capacity, 0, key) is None:
                return None
        return self._sample_block(block, anchors, capacity, central_count, key)

    def to_state(self) -> State:
        """Return all fields."""
        return create_state(
            "coreset_staging",
            1,
            cost_rate=self.rates.by_cost,
            cluster_rates=self.rates.by_cluster,
            central_radii=self.central_radii,
            reduced_weight=self.reduced_weight,
            rows=Rows.join(Rows.empty(), *self.parts).to_state(),
            cluster_weights=self.cluster_weights,
        )

    @classmethod
    def from_state(cls, reader: StateReader, anchor_count: int) -> Self:
        """Load and validate the staging of a coreset with `anchor_count` anchors."""
        reader.check_type("coreset_staging")
        cluster_rates, radii = (
            reader.get_array(name, "f", [anchor_count], 0, allow_infinite=True).astype(np.float64)
            for name in ("cluster_rates", "central_radii")
        )
        return cls(
            SamplingRates(reader.get_float("cost_rate", 0), cluster_rates),
            radii,
            reader.get_float("reduced_weight", np.nextafter(0, 1), MAX_WEIGHT),
            (Rows.from_state(reader.get_child("rows")),),
            read_weights(reader, "cluster_weights", anchor_count),
        )

    def _sample_block(
        self, block: Rows, anchors: CenterIndex, capacity: int, central_count: int, key: int
    ) -> Self | None:
        growth, weights = self.growth, as_readonly(block.weights)
        by_cost, by_cluster = self.rates.by_cost / growth, self.rates.by_cluster / growth
        labels, distances = np.empty(len(block), np.int64), np.empty(len(block))

        def run_chunk(rows: slice) -> tuple[Ints, Floats, Floats, float]:
            assignment = anchors.assign(block.values[rows], labels[rows], distances[rows])
            return _sample_chunk(
                *assignment, weights[rows], by_cost, by_cluster, self.central_radii, key, rows.start
            )

        results = map_chunks(run_chunk, len(block), anchors.get_chunk_size(len(block)))
        chunk_indices, chunk_weights, totals, expected_counts = zip(*results, strict=True)
        cluster_weights = np.sum(totals, axis=0)
        stationary_count = capacity * cluster_weights.sum() / (self.reduced_weight * growth)
        if (
            not stationary_count / _MAX_DRIFT
            <= sum(expected_counts)
            <= stationary_count * _MAX_DRIFT
        ):
            return None
        indices, new_weights = np.concatenate(chunk_indices), np.concatenate(chunk_weights)
        is_kept = new_weights > 0
        if central_count:
            near = np.flatnonzero(~is_kept)
            near_labels, near_distances = labels[indices[near]], distances[indices[near]]
            central = find_smallest_per_label(
                near_labels, near_distances, len(by_cluster), central_count
            )
            is_kept[near[central]] = True
        sampled = block.take(indices[is_kept]).with_weights(new_weights[is_kept])
        parts = (*self.parts, sampled) if len(sampled) else self.parts
        return replace(self, parts=parts, cluster_weights=self.cluster_weights + cluster_weights)


@jit
def _sample_chunk(
    labels: Ints,
    distances: Floats,
    weights: Floats,
    by_cost: float,
    by_cluster: Floats,
    central_radii: Floats,
    key: int,
    offset: int,
) -> tuple[Ints, Floats, Floats, float]:
    """Return the kept indices, their weights, each cluster's weight, and the sum of probabilities.

    A row that is only kept for being within its anchor's central radius has weight 0.
    """
    indices, new_weights = np.empty(len(labels), np.int64), np.empty(len(labels))
    cluster_weights, count, expected_count = np.zeros(len(by_cluster)), 0, 0.0
    for i in range(len(labels)):
        label = np.uintp(labels[i])
        probability = min(1.0, weights[i] * (by_cost * distances[i] + by_cluster[label]))
        cluster_weights[label] += weights[i]
        expected_count += probability
        is_drawn = _hash_to_uniform(key, offset + i) < probability
        if is_drawn or distances[i] < central_radii[label]:
            indices[count] = offset + i
            new_weights[count] = weights[i] / probability if is_drawn else 0.0
            count += 1
    return indices[:count].copy(), new_weights[:count].copy(), cluster_weights, expected_count


@jit_inline
def _hash_to_uniform(key: int, index: int) -> float:
    """A number in [0, 1) from the two mixing rounds of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = np.uint64(key) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53
