"""Giving each row its cluster."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats, Ints
from tamis.engine.scan import ScanAggregator
from tamis.features.cluster_space import ClusterSpace
from tamis.features.encoder import FittedEncoder
from tamis.io.batch import RecordBatch


class ClusterLabeler(ScanAggregator[Ints]):
    """Labels rows, with -1 for noise or a row with nothing to compare, and counts each label."""

    def __init__(
        self,
        encoder: FittedEncoder,
        assign: Callable[[Floats], Ints],
        cluster_count: int,
        space: ClusterSpace | None = None,
    ) -> None:
        self.encoder, self._assign, self._space = encoder, assign, space or encoder
        self.counts = np.zeros(cluster_count)

    def compute_labels(self, rows: pa.Table) -> Ints:
        """Return the cluster of each typed row."""
        values, is_usable = self._space.encode(rows)
        return np.where(is_usable, self._assign(values), -1)

    def evaluate(self, rows: RecordBatch, indices: Ints) -> Ints:
        return self.compute_labels(rows.typed)

    def annotate(self, rows: RecordBatch, evaluation: Ints) -> dict[str, Any]:
        return {"tamis_cluster": evaluation}

    def update(self, rows: RecordBatch, indices: Ints, evaluation: Ints) -> None:
        self.counts += np.bincount(evaluation + 1, minlength=len(self.counts) + 1)[1:]

    def merge(self, other: Self) -> None:
        self.counts += other.counts
