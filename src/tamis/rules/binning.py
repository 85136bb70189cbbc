"""A stratified, binned subsample of clustered rows, and what single columns tell about them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints
from tamis.rules.columns import BIN_COUNT, MISSING_BIN, RuleColumn, create_rule_column

MAX_COLUMNS = 64  # The search is linear in the column count.
_SUBSAMPLE_ROWS = 4096  # 64 rows in a bin.
_MIN_STRATUM_ROWS = 32  # Gives a recall with a standard error under 0.1.
_MIN_DECISIVE_ACCURACY = 0.95  # Binning alone loses about 0.4% at each boundary between clusters.


class BinnedRows(NamedTuple):
    """`columns` with the bins of a subsample, whose rows have `weights` and `strata`.

    A row's stratum is its cluster, or `cluster_count` if it is in none.
    """

    columns: list[RuleColumn]
    weights: Floats
    strata: Ints
    cluster_count: int

    def count_rows(self, column: RuleColumn) -> Ints:
        """Return the row count of each cluster in each bin of `column`."""
        size = self.cluster_count * BIN_COUNT
        counts = np.bincount(self.strata * BIN_COUNT + column.bins, minlength=size)
        return counts[:size].reshape(-1, BIN_COUNT)


def bin_rows(typed: pa.Table, labels: Ints, cluster_count: int) -> BinnedRows:
    """Bin a subsample with equally many rows of each cluster, in its most informative columns."""
    strata = np.where((labels >= 0) & (labels < cluster_count), labels, cluster_count)
    sizes = np.bincount(strata)
    quota = max(_MIN_STRATUM_ROWS, _SUBSAMPLE_ROWS // int(np.count_nonzero(sizes)))
    quota = len(labels) if len(labels) <= _SUBSAMPLE_ROWS else quota
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(strata[shuffled].astype(np.uint16), kind="stable")]
    ranks = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    subsample = order[ranks < quota]
    columns = [
        create_rule_column(name, column, subsample)
        for name, column in zip(typed.column_names, typed.columns, strict=True)
    ]
    strata = strata[subsample]
    binned = BinnedRows(columns, np.maximum(sizes / quota, 1)[strata], strata, cluster_count)
    if len(columns) <= MAX_COLUMNS:
        return binned
    associations = np.array([_compute_association(binned.count_rows(c)) for c in columns])
    selected = np.sort(np.argsort(-associations, kind="stable")[:MAX_COLUMNS])
    return binned._replace(columns=[columns[index] for index in selected])


def find_decisive_columns(binned: BinnedRows) -> list[str]:
    """Return the columns whose one-rule classifier (Holte 1993) reproduces nearly all labels.

    Both the accuracy and the mean recall of the clusters must be high. Each interval or label
    beyond one for a cluster counts as an error, so that memorizing a few rows does not qualify.
    """
    count = binned.cluster_count
    sizes = np.bincount(binned.strata, minlength=count)[:count]
    weights = np.bincount(binned.strata, binned.weights, count)[:count]
    if np.count_nonzero(sizes) < 2:
        return []
    names = []
    for column in binned.columns:
        counts = binned.count_rows(column)
        majority, is_occupied = counts.argmax(axis=0), counts.sum(axis=0) > 0
        hits = np.bincount(majority, counts.max(axis=0), count)
        recalls = hits[sizes > 0] / sizes[sizes > 0]
        accuracy = min(recalls.mean(), recalls @ weights[sizes > 0] / weights.sum())
        part_count = np.count_nonzero(is_occupied)
        if column.dictionary is None:
            ordered = majority[:MISSING_BIN][is_occupied[:MISSING_BIN]]
            part_count = 1 + np.count_nonzero(np.diff(ordered))
        if accuracy - max(0, part_count - count) / sizes.sum() >= _MIN_DECISIVE_ACCURACY:
            names.append(column.name)
    return names


def _compute_association(counts: Ints) -> float:
    """Return the Gini gain of a table of clusters by bins, less that of chance, plus a constant."""
    totals = counts.sum(axis=0)
    purity = ((counts * counts).sum(axis=0) / np.maximum(totals, 1)).sum()
    impurity = 1 - ((counts.sum(axis=1) / max(1, totals.sum())) ** 2).sum()
    return float(purity - impurity * np.count_nonzero(totals))
