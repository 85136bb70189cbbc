"""The joint tests of numeric columns."""

import math

import numpy as np

from tamis.anomaly.columns import ColumnScaler
from tamis.anomaly.distances import CoreDistance, CoreTail, Cutoffs, NeighborDistance
from tamis.anomaly.mixture import Mixture, MixtureTail, find_peaks, fit_mixture
from tamis.anomaly.neighbors import find_partial_neighbors, project_rows
from tamis.anomaly.tail import MAX_OUTLIER_SHARE, TailModel
from tamis.anomaly.vector_model import reduce_width
from tamis.anomaly.weights import (
    NEGLIGIBLE_SECONDARY_SCORE,
    weight_primary_scores,
    weight_secondary_scores,
)
from tamis.anomaly.whitening import RobustWhitener
from tamis.compute import Floats, Ints, map_chunks, serial_blas

#: Wider tables get no covariance matrix, and so no test of relations.
MAX_WHITENED_COLUMNS = 128
_CORE, _COARSE, _FINE, _RELATION = range(4)
# The core distance finds most labelled outliers. The coarse one only guards against masking.
_WEIGHTS = np.array([0.5, 0.05, 0.3, 0.15])
_FIT_ROWS = 16_384  # Scales and correlations then have a standard error under 1%.
_REFERENCE_ROWS, _REFERENCE_VALUES = (4096, _FIT_ROWS), 1 << 19
_DONOR_ROWS = 4096  # The rows from which missing and expected values are taken.
_MAX_RESIDUAL_SHARE = 0.5  # A column is in a relation if the others explain half its variance.
_REIMPUTED_SCORE = 1.0  # Lower scores pass no threshold of practical use.
_CHUNK_VALUES = 1 << 17


class NumericModel:
    """Calibrates four statistics of the scaled columns on a `sample` in random order.

    - Core: the distance to the densest half of the rows or, in a `mixture`, to the row's group.
    - Coarse and fine: the whitened distance to the nearest 4% of the rows, and the nearest 10.
    - Relation: the largest standardized residual of a column's regression on the others.
    """

    def __init__(self, sample: Floats) -> None:
        column_count = sample.shape[1]
        self.scaler = ColumnScaler.fit(sample[:_FIT_ROWS])
        self.whitener: RobustWhitener | None = None
        self._related, self._residual_axes = np.empty(0, int), np.empty((0, column_count), "f4")
        reference_count = int(np.clip(_REFERENCE_VALUES // column_count, *_REFERENCE_ROWS))
        steps = np.full(len(_WEIGHTS), self.scaler.steps.max(), np.float64)
        if column_count <= MAX_WHITENED_COLUMNS:
            scaled = self.scaler.transform(sample[:_FIT_ROWS])
            with serial_blas():
                self.whitener = whitener = RobustWhitener.fit(scaled)
            precisions = whitener.precision.diagonal()
            variances = np.linalg.inv(whitener.precision).diagonal()
            self._related = np.flatnonzero(precisions * variances * _MAX_RESIDUAL_SHARE > 1)
            axes = (whitener.precision / np.sqrt(precisions)[:, None])[self._related]
            self._residual_axes, self._residual_means = axes.astype("f4"), axes @ whitener.mean
            whitened_steps = self.scaler.steps * np.sqrt(precisions)
            steps[[_COARSE, _FINE]] = whitened_steps.max()
            steps[_RELATION] = 0
            #: Rows of the sample as they were given, and scaled and imputed.
            self.reference_values = sample[: min(reference_count, _DONOR_ROWS)].copy()
            reference = whitener.impute(scaled[:reference_count])
            self.reference = reference[:_DONOR_ROWS].copy()
        else:
            reference = self._prepare_rows(sample[:reference_count])
        self.mixture: Mixture | None = None
        if column_count > 1 and (centers := find_peaks(reference)) is not None:
            self.mixture = fit_mixture(self._prepare_rows(sample), centers)
        self._core = self.mixture or CoreDistance(reference)
        self._fine_ratios: Floats | None = None
        centers = self._whiten(self.mixture.centers) if self.mixture else None
        self._neighbors = NeighborDistance(self._whiten(reference), centers)

        def compute_chunk(chunk: slice) -> Floats:
            return self._compute_statistics(self._complete(self.scaler.transform(sample[chunk])))

        statistics = np.hstack(map_chunks(compute_chunk, len(sample), self._chunk_rows))
        resolutions = [steps[_CORE], *map(_compute_resolution, statistics[1:], steps[1:])]
        self._core_tail: CoreTail | MixtureTail = (
            self.mixture.fit_tail(statistics[_CORE], resolutions[_CORE])
            if self.mixture
            else CoreTail.fit(statistics[_CORE], resolutions[_CORE])
        )
        secondary_tails = map(TailModel.fit, statistics[_COARSE:], resolutions[_COARSE:])
        self._tails = dict(enumerate(secondary_tails, _COARSE))
        if self.mixture:
            # Neighbors are farther apart in a wide or small group. The tail is fitted without this
            # correction, so that it still covers the rows of groups that were not found.
            labels = self.assign_groups(sample)
            self._fine_ratios = self.mixture.compute_median_ratios(statistics[_FINE], labels)
        weights = _WEIGHTS[: len(statistics)]
        self._penalties = np.log10(weights.sum() / weights).tolist()
        self._range = None
        if column_count == 1:
            # The column's own tails judge its ends. Here only a gap between its modes counts.
            self._range = np.quantile(reference, [MAX_OUTLIER_SHARE, 1 - MAX_OUTLIER_SHARE])
            # Within one column's sample, the coarse distance understates a heavy tail.
            self._penalties[_COARSE] = math.inf
        #: The value up to which each secondary statistic cannot change a row's score.
        self._cutoffs = {
            index: tail.get_limit(self._penalties[index] + NEGLIGIBLE_SECONDARY_SCORE)
            for index, tail in self._tails.items()
        }

    def score(self, values: Floats) -> Floats:
        """Return the score of each row, allowing for the number of tests."""
        scaled = self.scaler.transform(values)
        if self._range is not None:
            scaled = scaled.clip(*self._range.astype(scaled.dtype))
        scores = self._score_complete(self._complete(scaled))
        # A conditional mean can lie between clusters, where the nearest row's values do not.
        suspects = np.flatnonzero(scores > _REIMPUTED_SCORE)
        suspects = suspects[np.isnan(scaled[suspects]).any(axis=1)]
        if self.whitener and len(suspects):
            rows = scaled[suspects]
            # One of the two nearest may be the row itself.
            for donors in find_partial_neighbors(rows, self.reference, 2).T:
                others = self._score_complete(
                    np.where(np.isnan(rows), self.reference[donors], rows)
                )
                scores[suspects] = np.minimum(scores[suspects], others)
        return scores

    def assign_groups(self, values: Floats) -> Ints:
        """Return the index of each row's group in `mixture`, or 0 if there is none."""
        if self.mixture is None or not len(values):
            return np.zeros(len(values), np.int64)
        mixture = self.mixture

        def assign_chunk(chunk: slice) -> Ints:
            return mixture.assign_groups(self._prepare_rows(values[chunk]))

        return np.concatenate(map_chunks(assign_chunk, len(values), self._chunk_rows))

    @property
    def _chunk_rows(self) -> int:
        return max(64, _CHUNK_VALUES // max(16, len(self.scaler.origins)))

    def _prepare_rows(self, values: Floats) -> Floats:
        """Return the rows scaled and complete."""

        def prepare_chunk(chunk: slice) -> Floats:
            return self._complete(self.scaler.transform(values[chunk]))

        return np.vstack(map_chunks(prepare_chunk, len(values), self._chunk_rows))

    def _complete(self, scaled: Floats) -> Floats:
        if self.whitener:
            return self.whitener.impute(scaled)
        return reduce_width(np.nan_to_num(scaled))

    def _whiten(self, rows: Floats) -> Floats:
        return project_rows(rows, self.whitener.axes) if self.whitener else rows

    def _compute_statistics(self, rows: Floats, is_exact: bool = True) -> Floats:
        """Unless `is_exact`, a statistic within its cutoff may be a bound within that cutoff."""
        ratios, cutoffs = None, None
        if isinstance(self._core, Mixture):
            labels = self._core.assign_groups(rows)
            core = self._core.compute_distances(rows, labels)
            ratios = None if self._fine_ratios is None else self._fine_ratios[labels]
            if ratios is not None and not is_exact:
                cutoffs = Cutoffs(labels, self._cutoffs[_COARSE], self._cutoffs[_FINE] * ratios)
        else:
            core = self._core.compute(rows)
        coarse, fine = self._neighbors.compute(self._whiten(rows), cutoffs)
        if ratios is not None:
            fine /= ratios
        statistics = [core, coarse, fine]
        if len(self._related):
            residuals = project_rows(rows, self._residual_axes) - self._residual_means
            statistics.append(np.abs(residuals).max(axis=1))
        return np.array(statistics)

    def _score_complete(self, rows: Floats) -> Floats:
        statistics = self._compute_statistics(rows, is_exact=False)
        core = self._core_tail.score(statistics[_CORE])
        scores = weight_primary_scores(core, self._penalties[_CORE])
        for index, tail in self._tails.items():
            high = np.flatnonzero(statistics[index] > self._cutoffs[index])
            secondary = tail.score(statistics[index, high])
            secondary = weight_secondary_scores(secondary, self._penalties[index])
            scores[high] = np.maximum(scores[high], secondary)
        return scores


def _compute_resolution(distances: Floats, step: float) -> float:
    """Return what a `step` in one discrete column adds to a large Euclidean distance."""
    large = float(np.quantile(distances, 1 - MAX_OUTLIER_SHARE))
    return math.hypot(large, step) - large
