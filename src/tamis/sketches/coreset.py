"""The weighted coreset: a bounded set of real rows that any k centers serve at about the cost
of the whole stream. Summaries and k-median both read their results from it.

While the distinct rows fit, it holds them all. After that, each block takes three steps:

1. Approximate centers, the *anchors*, are improved on a small sample of kept and new rows.
2. Kept and new rows are assigned to the anchors.
3. Sensitivity sampling thins them back to the capacity.

Blocks that the anchors already fit skip those steps: they are only sampled, on the pool, and the
steps run on the accumulated sample (see `staging`).

A sample rarely holds the row that is nearest to a cluster's center, and in many dimensions that
costs several percent. So the rows nearest to each anchor can be kept too, without weight.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tamis.centers import (
    Points,
    draw_weighted_indices,
    find_centers,
    find_smallest_per_label,
    improve_by_swaps,
    move_centers,
    refine_centers,
    seed_centers,
)
from tamis.centers.large import find_many_centers, is_large_problem
from tamis.compute import METRICS, CenterIndex, Floats, Ints, find_nearest
from tamis.serialization import State, StateReader
from tamis.sketches.base import BLOCK_VALUES, Sketch
from tamis.sketches.rows import Rows, read_matrix
from tamis.sketches.sensitivity import compute_rates, thin
from tamis.sketches.staging import Staging
from tamis.validation import check_choice, check_count

#: The largest k. Time per row grows with k, and the state holds at least 16 k rows.
MAX_K = 100_000
#: Staged rows are reduced once the stream has grown by this factor, or once they number twice the
#: capacity. Larger factors save little: the reductions are already logarithmic in number.
_MAX_GROWTH = 3
#: The capacity for many centers, in rows and in values (256 MiB of float32). A center in many
#: columns overfits the 16 rows that it would otherwise get.
_LARGE_CAPACITY_ROWS, _LARGE_CAPACITY_VALUES = 1 << 17, 1 << 26


class Coreset(Sketch):
    """A weighted sample of at most `capacity + k` rows.

    With its staged, guide and central rows and one block, it retains at most
    `(5 * capacity + block_rows) * (d * itemsize + 16)` bytes for `d` columns. `capacity * d` and
    `block_rows * d` are at most 2^24, unless the minimum of `max(16 * k, 64)` rows is larger.
    Where `is_large` holds, they are at most 2^26.
    """

    def __init__(
        self, k: int, metric: str = "euclidean", seed: int = 0, keep_central: bool = False
    ) -> None:
        super().__init__(seed)
        self.k = check_count("k", k, maximum=MAX_K)
        self.metric = check_choice("metric", metric, METRICS)
        self.keep_central = keep_central
        self.rows = Rows.empty()  # the coreset itself
        self.guide = Rows.empty()  # a much smaller one, on which the anchors are improved
        self.central = Rows.empty()  # the rows nearest to the anchors
        self.anchors: Floats = np.empty((0, 0))
        self.staging: Staging | None = None

    @property
    def capacity(self) -> int:
        """256 rows for a center, which misplace it by 0.2% of its cost; fewer for wide rows."""
        if self.is_large(self.k):
            limit = min(_LARGE_CAPACITY_ROWS, _LARGE_CAPACITY_VALUES // self.n_columns)
            return max(min(limit, self.max_row_count or limit), 16 * self.k)
        affordable = min(1 << 16, BLOCK_VALUES // max(1, self.n_columns))
        preferred = max(min(max(256 * self.k, 8192), affordable), 4096)
        return max(min(preferred, self.row_limit), 16 * self.k)

    @property
    def block_rows(self) -> int:
        """Long enough that handling the kept rows again is a small part of the work."""
        return max(super().block_rows, min(2 * self.capacity, self.row_limit), self.capacity)

    @property
    def exact(self) -> bool:
        """Whether every distinct row absorbed is still here, with its true weight."""
        return not len(self.anchors)

    def is_large(self, k: int) -> bool:
        """Return whether `k` centers are placed by the search for many centers."""
        return is_large_problem(k, self.n_columns, self.metric)

    def has_all_rows_for_large_k(self) -> bool:
        """Return whether k is large and no row was sampled out, so a second pass can be skipped."""
        return self.is_large(self.k) and self.exact and self.n_rows <= self.capacity

    def join_central(self, rows: Rows) -> Rows:
        """Return `rows` followed by the central rows."""
        return Rows.join(rows, self.central) if len(self.central) else rows

    def points(self, rows: Rows) -> Points:
        """`rows` under this sketch's metric."""
        return Points(rows.values, rows.weights, self.metric)

    def _absorb(self, block: Rows) -> None:
        if not block.weights.all():
            block = block.take(block.weights > 0)
        if not len(block):
            return
        rng = self.rng(block.positions[0])
        if self.staging is not None:
            anchors = CenterIndex(self.anchors, self.metric, block.values)
            key = int(rng.integers(1 << 63))
            staging = self.staging.add_block(
                block, anchors, self.capacity, self._central_count, key
            )
            if staging is not None:
                self.staging, block = staging, Rows.empty()
                if staging.growth < _MAX_GROWTH and staging.row_count < 2 * self.capacity:
                    return
            self._unstage(rng)
        self._add(block, Rows.empty(), Rows.empty(), rng)

    def _flush(self) -> None:
        if self.staging is not None and self.staging.cluster_weights.any():
            self._unstage(rng := self.rng(self.blocks.start, 0, 0))
            self._add(Rows.empty(), Rows.empty(), Rows.empty(), rng)
        self.staging = None

    def _unstage(self, rng: np.random.Generator) -> None:
        """Move the staged rows into the coreset, and give each cluster its exact weight."""
        staging, self.staging = self.staging, None
        if staging is None or not staging.cluster_weights.any():
            return
        sampled = Rows.join(Rows.empty(), *(part.take(part.weights > 0) for part in staging.parts))
        self.central = Rows.join(
            self.central, *(part.take(part.weights == 0) for part in staging.parts)
        )
        # Every step-th row of a sensitivity sample is a sensitivity sample too.
        step = 1 + len(sampled) // (2 * self._guide_size)
        guide = sampled.take(slice(rng.integers(step), None, step))
        self.guide = Rows.join(self.guide, guide.with_weights(guide.weights * step))
        rows, k = Rows.join(self.rows, sampled), len(self.anchors)
        labels = find_nearest(rows.values, self.anchors, self.metric)[0]
        exact = (
            np.bincount(labels[: len(self.rows)], self.rows.weights, k) + staging.cluster_weights
        )
        weights = rows.weights * (exact[labels] / np.bincount(labels, rows.weights, k)[labels])
        # The factor differs from 1 only if a cluster has weight but no row.
        self.rows = rows.with_weights(weights * (exact.sum() / weights.sum()))

    @property
    def _central_count(self) -> int:
        """Central rows for each anchor: at most a quarter of the capacity in all."""
        return max(4, min(16, self.capacity // (4 * self.k))) if self.keep_central else 0

    def _merge(self, other: Self, offset: int) -> None:
        parts = [rows.shift_positions(offset) for rows in (other.rows, other.guide, other.central)]
        if not len(self.rows):
            (self.rows, self.guide, self.central), self.anchors = parts, other.anchors
        elif len(other.rows):
            self._add(parts[0], parts[1], parts[2], self.rng(offset, other.n_rows))

    def _add(self, new: Rows, guide: Rows, central: Rows, rng: np.random.Generator) -> None:
        """Absorb `new` rows, with their guide and central rows if they have any."""
        if self.exact and not len(guide) and self._may_fit(new):
            distinct_rows = Rows.join(self.rows, new).deduplicate()
            if len(distinct_rows) <= self.capacity:
                self.rows = distinct_rows
                return
        guides = [
            given if len(given) else self.sample_guide(rows, rng)
            for given, rows in ((self.guide, self.rows), (guide, new))
        ]
        self._update_anchors(self.points(Rows.join(*guides)), rng)
        self._reduce([Rows.join(self.central, central), self.rows, new], rng)

    def _may_fit(self, new: Rows) -> bool:
        """False if the start of `new` alone has too many distinct rows, which is a cheap check."""
        if len(new) <= self.capacity:
            return True
        return len(new.take(slice(self.capacity * 9 // 8)).deduplicate()) <= self.capacity

    @property
    def _guide_size(self) -> int:
        return max(min(1024, self.capacity // 2), 8 * self.k)

    def sample_guide(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Return a guide for rows that have none: a sample in proportion to weight."""
        if len(rows) <= self._guide_size:
            return rows
        drawn, counts = np.unique(
            draw_weighted_indices(rows.weights, self._guide_size, rng), return_counts=True
        )
        return rows.take(drawn).with_weights(counts * (rows.weights.sum() / self._guide_size))

    def _update_anchors(self, guide: Points, rng: np.random.Generator) -> None:
        if self.is_large(self.k):
            self.anchors = find_many_centers(guide, self.k, rng)
            return
        if self.exact:
            self.anchors = find_centers(guide, self.k, rng).centers
            return
        before = seed_centers(guide, self.k, rng, self.anchors)
        after = improve_by_swaps(guide, before, rng)
        # Unless they changed, the anchors stay as the whole coreset placed them.
        self.anchors = (
            after.centers if after is before else refine_centers(guide, after, steps=2).centers
        )

    def _reduce(self, parts: list[Rows], rng: np.random.Generator) -> None:
        """Thin the parts into the new state. The first part holds central rows, without weight."""
        found = [
            find_nearest(part.values, self.anchors, self.metric) for part in parts if len(part)
        ]
        labels, distances = (np.concatenate(item) for item in zip(*found, strict=True))
        weights = np.concatenate([part.weights for part in parts])
        if self.keep_central:
            central = _gather_rows(
                parts, find_smallest_per_label(labels, distances, self.k, self._central_count)
            )
            self.central = central.with_weights(np.zeros(len(central)))

        rates = compute_rates(weights, labels, distances, self.capacity, len(self.anchors))
        kept, weights = thin(weights, labels, distances, self.capacity, rng, rates)
        rows, labels, distances = (
            _gather_rows(parts, kept).with_weights(weights),
            labels[kept],
            distances[kept],
        )
        kept, weights = thin(weights, labels, distances, self._guide_size, rng)
        self.guide = rows.take(kept).with_weights(weights)
        self.anchors = move_centers(self.points(rows), self.anchors, labels, distances)
        self.rows = rows.deduplicate()
        radii, weight = self._compute_central_radii(), float(rows.weights.sum())
        self.staging = Staging(rates, radii, weight, (), np.zeros(len(self.anchors)))

    def _compute_central_radii(self) -> Floats:
        """For each anchor, the distance to its farthest central row; infinite if it lacks any."""
        radii = np.zeros(len(self.anchors))
        if self.keep_central:
            labels, distances = find_nearest(self.central.values, self.anchors, self.metric)
            np.maximum.at(radii, labels, distances)
            radii[np.bincount(labels, minlength=len(radii)) < self._central_count] = np.inf
        return radii

    def _get_retained_rows(self) -> list[Rows]:
        return [*super()._get_retained_rows(), *(self.staging.parts if self.staging else ())]

    def _recode(self, encode: Callable[[Ints], Floats]) -> None:
        self._flush()
        old = self.rows
        super()._recode(encode)
        if not self.exact:  # each anchor goes to the mean of the rows that it had
            labels, distances = find_nearest(old.values, self.anchors, self.metric)
            _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
            new = Points(self.rows.values, self.rows.weights, "sqeuclidean")
            self.anchors = move_centers(new, new.values[first], labels, distances)

    def _get_base_fields(self) -> State:
        return {
            **super()._get_base_fields(),
            "k": self.k,
            "metric": self.metric,
            "rows": self.rows.to_state(),
            "guide": self.guide.to_state(),
            "central": self.central.to_state(),
            "anchors": self.anchors,
            "staging": None if self.staging is None else self.staging.to_state(),
        }

    def _load_base_fields(self, reader: StateReader) -> None:
        super()._load_base_fields(reader)
        self.rows, self.guide, self.central = (
            self._load_rows(reader, name) for name in ("rows", "guide", "central")
        )
        self.anchors = read_matrix(reader, "anchors", self.n_columns)
        reader.require(len(self.anchors) <= self.k, "anchors", f"has more than k={self.k} rows")
        for name, rows in (("rows", self.rows), ("guide", self.guide)):
            reader.require(rows.weights.all(), name, "has a weight of 0")
            reader.require(self.exact or len(rows), name, "is empty although there are anchors")
        reader.require(not self.central.weights.any(), "central", "has a weight above 0")
        if not reader.is_null("staging"):
            reader.require(not self.exact, "staging", "is present although there are no anchors")
            self.staging = Staging.from_state(reader.get_child("staging"), len(self.anchors))
            self._check_absorbed(reader, "staging", *self.staging.parts)
        has_samples = len(self.guide) or len(self.central)
        reader.require(not (self.exact and has_samples), "anchors", "is empty after thinning")

    def _get_merge_settings(self) -> dict[str, Any]:
        return {"k": self.k, "metric": self.metric}


def _gather_rows(parts: list[Rows], indices: Ints) -> Rows:
    """`Rows.join(*parts).take(indices)` for rising indices, without copying all the rows."""
    starts = np.cumsum([0, *map(len, parts)])
    groups = np.split(indices, np.searchsorted(indices, starts[1:-1]))
    return Rows.join(*(p.take(g - s) for p, g, s in zip(parts, groups, starts, strict=False)))
