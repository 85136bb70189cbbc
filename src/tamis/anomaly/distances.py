"""Distance statistics of complete float32 rows, each against a reference drawn from a sample.

The samples are in random order, so that a prefix is a random subset.
"""

from typing import NamedTuple, Self

import numpy as np

from tamis.anomaly.neighbors import compute_cell_distances, compute_neighbor_distances
from tamis.anomaly.predictors import sort_codes
from tamis.anomaly.tail import TailModel
from tamis.compute import Floats, Ints, as_readonly, compute_distances, jit

NEIGHBOR_COUNT = 10
_COARSE_ROWS = 256  # Ten neighbors among them span 4% of the rows, more than outliers can fill.
_CORE_SAMPLE_ROWS = 4096
_CORE_STEP_COUNT = 2  # On ADBench, 1 to 4 steps and shares of 1/64 to 1/12 differ by 0.005 in AP.
_CORE_NEIGHBOR_SHARE = 1 / 32
# The reference sizes after which a search may stop, and the share of all rows that then go on.
_STAGES = (_COARSE_ROWS, 0.2), (1024, 0.06), (4096, 0.015)
_STAGE_NEIGHBOR_COUNT = 2
_PROBE_ROWS = 512
_MAX_UNSTAGED_ROWS = 2048
_CELL_ROWS = 12  # The least multiple of 4, the step of the search, above `NEIGHBOR_COUNT`.


def compute_mean_distances(rows: Floats, reference: Floats, count: int = NEIGHBOR_COUNT) -> Floats:
    """Return the mean distance to the `count` nearest other rows, or to all if there are fewer."""
    return _average(compute_neighbor_distances(rows, reference, min(count, len(reference) - 1)))


class CoreDistance:
    """The distance to the densest half of the sample, which a minority of outliers cannot mask.

    The half is found by concentration steps, as for the minimum covariance determinant, but with
    nearest-neighbor distances, so that it may have any shape. They are Manhattan distances, which
    raise the average precision on ADBench by 0.013 over Euclidean ones.
    """

    def __init__(self, sample: Floats) -> None:
        sample = sample[:_CORE_SAMPLE_ROWS]
        self._reference = sample[:_COARSE_ROWS]
        self._count = max(1, len(self._reference) // 8)
        for _ in range(_CORE_STEP_COUNT):
            core = np.argsort(self.compute(sample), kind="stable")[: max(2, len(sample) // 2)]
            # Evenly spaced ranks vary less between seeds than a random subset does.
            ranks = np.linspace(0, len(core) - 1, min(len(core), _COARSE_ROWS)).astype(int)
            self._reference = sample[core[ranks]]
            self._count = max(4, int(len(ranks) * _CORE_NEIGHBOR_SHARE))

    def compute(self, rows: Floats) -> Floats:
        """Return the statistic of each row."""
        count = min(self._count, len(self._reference) - 1)
        return _average(compute_neighbor_distances(rows, self._reference, count, True))


class CoreTail(NamedTuple):
    """The tail of a core distance, fitted beyond `edge`, the median of the rows outside the core.

    The step from the core to the other clusters would make a heavy tail look light.
    """

    edge: float
    whole: TailModel
    outer: TailModel

    @classmethod
    def fit(cls, distances: Floats, resolution: float = 0.0) -> Self:
        """Fit to the distances of a sample. Discrete ones differ by `resolution` or more."""
        edge = float(np.quantile(distances, 0.75))
        outer = TailModel.fit(np.maximum(distances, edge), resolution)
        return cls(edge, TailModel.fit(distances, resolution), outer)

    def score(self, distances: Floats) -> Floats:
        """Return the lower score of the two tails. Rows within `edge` keep their order."""
        scores = self.whole.score(distances)
        return np.minimum(scores, np.maximum(self.outer.score(distances), np.log1p(scores)))


class Cutoffs(NamedTuple):
    """For each row, its cell and the fine distance that is too small to matter.

    `coarse` is that of all rows.
    """

    cells: Ints
    coarse: float
    fine: Floats


class NeighborDistance:
    """The mean distance to the ten nearest rows of `reference`, and of its first 256 rows.

    As in Bay and Schwabacher (2003), the search stops early for a row that has close neighbors in a
    prefix of the reference. Its distance is then estimated from those.

    The rows of each prefix that are nearest to one of `centers` form its *cell*. Distances within
    any cell are upper bounds, which are tight for rows near its center.
    """

    def __init__(self, reference: Floats, centers: Floats | None = None) -> None:
        self._reference = reference
        self._count = min(NEIGHBOR_COUNT, max(1, len(reference) // 4))
        #: The size of a prefix, the distance in it that ends the search, and its factor.
        self._stages: list[tuple[int, float, float]] = []
        if len(reference) > _MAX_UNSTAGED_ROWS:
            probes = reference[-_MAX_UNSTAGED_ROWS:]
            exact = compute_mean_distances(probes[:_PROBE_ROWS], reference)
            for size, share in _STAGES:
                if 2 * size >= len(reference):
                    break
                distances = compute_mean_distances(probes, reference[:size], _STAGE_NEIGHBOR_COUNT)
                limit = float(np.quantile(distances, 1 - share))
                is_near = distances[:_PROBE_ROWS] <= limit
                total = distances[:_PROBE_ROWS][is_near].sum()
                self._stages.append((size, limit, exact[is_near].sum() / total if total else 0))
        #: For each stage and then for the whole reference, the rows of all cells.
        self._cells: list[Floats] = []
        if self._stages and centers is not None:
            squares = compute_distances(centers, reference, "sqeuclidean")
            for size in *(stage[0] for stage in self._stages), len(reference):
                indices = np.argpartition(squares[:, :size], _CELL_ROWS)[:, :_CELL_ROWS]
                self._cells.append(reference[indices])

    def compute(self, rows: Floats, cutoffs: Cutoffs | None = None) -> tuple[Floats, Floats]:
        """Return each row's distance in the first 256 rows of the reference, and in all of it.

        A distance that is at most its cutoff may be replaced by a bound that is so too.
        """
        coarse, fine = np.empty(len(rows)), np.empty(len(rows))
        pending: Ints = np.arange(len(rows))
        cutoffs = cutoffs if self._cells else None
        if cutoffs:
            pending = sort_codes(cutoffs.cells)
            ordered, cells = rows.take(pending, 0), cutoffs.cells[pending]
            nearest = compute_cell_distances(ordered, cells, self._cells[0], self._count)
            _, limit, factor = self._stages[0]
            distances = _average(nearest[:_STAGE_NEIGHBOR_COUNT])
            coarse[pending] = _average(nearest)
            fine[pending] = np.where(distances > limit, np.inf, distances * factor)
            pending = pending[((coarse > cutoffs.coarse) | (fine > cutoffs.fine))[pending]]
        prefix = self._reference[:_COARSE_ROWS]
        nearest = compute_neighbor_distances(rows.take(pending, 0), prefix, self._count)
        coarse[pending], distances = _average(nearest), _average(nearest[:_STAGE_NEIGHBOR_COUNT])
        for stage, (size, limit, factor) in enumerate(self._stages):
            if size > _COARSE_ROWS:
                prefix = self._reference[:size]
                distances = compute_mean_distances(rows[pending], prefix, _STAGE_NEIGHBOR_COUNT)
            fine[pending] = distances * factor
            pending = pending[distances > limit]
            if cutoffs:
                cells = cutoffs.cells[pending]
                fine[pending] = self._compute_bounds(rows[pending], cells, stage + 1)
                pending = pending[fine[pending] > cutoffs.fine[pending]]
        fine[pending] = compute_mean_distances(rows[pending], self._reference, self._count)
        return coarse, fine

    def _compute_bounds(self, rows: Floats, cells: Ints, stage: int) -> Floats:
        """Return an upper bound on the fine distance of rows whose search has reached `stage`."""
        if stage == len(self._stages):
            return _average(compute_cell_distances(rows, cells, self._cells[stage], self._count))
        _, limit, factor = self._stages[stage]
        nearest = compute_cell_distances(rows, cells, self._cells[stage], _STAGE_NEIGHBOR_COUNT)
        distances = _average(nearest)
        bounds = np.minimum(distances, limit) * factor
        if len(far := np.flatnonzero(distances > limit)):  # Their search may go on.
            later_bounds = self._compute_bounds(rows[far], cells[far], stage + 1)
            bounds[far] = np.maximum(bounds[far], later_bounds)
        return bounds


def _average(distances: Floats) -> Floats:
    """Return the mean of each column, summed in an order that does not depend on their number."""
    totals = np.zeros(distances.shape[1])
    _add_rows(as_readonly(distances), totals)
    return totals / len(distances)


@jit(_nrt=False)
def _add_rows(matrix: Floats, totals: Floats) -> None:
    for row in range(len(matrix)):
        for column in range(len(totals)):
            totals[column] += matrix[row, column]
