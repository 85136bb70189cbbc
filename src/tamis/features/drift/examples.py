"""Real rows that stand for what is new and for what has vanished."""

from collections.abc import Sequence

import numpy as np

from tamis.compute import find_nearest
from tamis.drift.mean_maps import MIN_DENSITY_RATIO, find_changed_regions
from tamis.drift.significance import Mask
from tamis.features.drift.changes import ExampleRow
from tamis.features.drift.findings import format_shares
from tamis.features.drift.relations import PooledSample
from tamis.selection.representative import Representative

_MAX_EXAMPLE_COUNT = 3
_MAX_SCORE_DISTANCE = 0.25  # In deviations per column. Rows this near need no further example.
_MIN_EXAMPLE_RATIO = 2.0  # At least half of the rows that an example stands for are new.
_MAX_CANDIDATE_COUNT = 512  # Three representatives of so many rows have shares to within 2%.


def select_examples(
    pooled: PooledSample, names: Sequence[str], regions: Sequence[Mask], sizes: Sequence[int]
) -> tuple[list[ExampleRow], list[ExampleRow]]:
    """Return the vanished and the new rows, judged by the changed columns in `names`.

    `regions` mark the pooled sample rows that tests of single columns have found. They add the
    changes that are too rare for the kernel's cells.
    """
    split = sizes[0]
    examples: list[list[ExampleRow]] = []
    masks = np.zeros((2, sum(sizes)), bool)
    for region in regions:
        shares = region[:split].mean(), region[split:].mean()
        for side in 0, 1:
            masks[side] |= region & (shares[side] > MIN_DENSITY_RATIO * shares[1 - side])
    weights = np.ones((2, sum(sizes))) * masks
    features, matrix, _ = pooled.stack_features(names)
    if features:
        found = find_changed_regions(np.ascontiguousarray(matrix.T), pooled.split, pooled.rng)
        # A row of the subsample counts for the sample rows that were not drawn.
        scales = np.where(
            pooled.rows < split, split / pooled.split, sizes[1] / (len(pooled.rows) - pooled.split)
        )
        for side in 0, 1:
            weights[side, pooled.rows] += scales * (found[side] & ~masks[side, pooled.rows])
    scores = [feature.scores for name in names for feature in pooled.columns[name].features]
    for side in 0, 1:
        rows = np.flatnonzero(weights[side])
        is_own = (rows >= split) == side
        if not is_own.any():
            examples.append([])
            continue
        X = np.array([np.zeros(len(rows)), *(each[rows] for each in scores)], np.float32).T.copy()
        candidates = np.sort(pooled.rng.permutation(np.flatnonzero(is_own))[:_MAX_CANDIDATE_COUNT])
        sketch = Representative(_MAX_EXAMPLE_COUNT, seed=int(pooled.rng.integers(2**31)))
        sketch.update(X[candidates], weights[side, rows[candidates]])
        for count in range(1, _MAX_EXAMPLE_COUNT + 1):
            chosen = candidates[sketch.result(count).positions]
            distances = find_nearest(X[candidates], X[chosen])[1]
            if np.median(distances) <= _MAX_SCORE_DISTANCE * np.sqrt(len(names)):
                break
        cells = 2 * find_nearest(X, X[chosen])[0] + (rows >= split)
        totals = np.bincount(cells, weights[side, rows], 2 * len(chosen)).reshape(-1, 2)
        side_examples = [
            ExampleRow(
                int(row - side * split),
                float(shares[side]),
                f"rows like {pooled.describe_row(row, names)}: about {format_shares(*shares)}",
            )
            for row, shares in zip(rows[chosen], np.minimum(totals / sizes, 1), strict=True)
            if shares[side] >= _MIN_EXAMPLE_RATIO * shares[1 - side]
        ]
        examples.append(sorted(side_examples, key=lambda example: -example.share))
    return examples[0], examples[1]
