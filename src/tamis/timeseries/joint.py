"""The scores of several channels as one: their maximum, their relations, and their sum."""

import numpy as np

from tamis.compute import Floats
from tamis.timeseries.calibration import (
    compute_block_maxima,
    compute_typical_peak,
    estimate_limit,
    get_block_size,
    get_normal_limit,
)
from tamis.timeseries.channel import ChannelScores, score_views
from tamis.timeseries.findings import INCIDENT_KINDS
from tamis.timeseries.medians import compute_quantile
from tamis.timeseries.relations import MAX_CHANNEL_COUNT, iterate_relation_residuals
from tamis.timeseries.steps import Mask, dilate
from tamis.timeseries.views import create_view

_RELATION_RADII = 1, 4
_RELATION_WEIGHT = 0.5  # A broken relation shows in at least two channels.
# Correlated channels repeat one chance peak, so their sum is anomalous only where one nearly is.
_MIN_SUPPORT = 0.85
_MIN_TOTAL_SCALE = 0.1
_MAX_MISSING_SHARE = 0.2  # A channel with more gaps takes no part in relations.


class JointScorer:
    """Accumulates the channels of a series. A *cause* encodes a channel and a kind in one index."""

    def __init__(self, step_count: int, channel_count: int) -> None:
        self._channel_count = channel_count
        self._scores = np.zeros(step_count, np.float32)
        self._total = np.zeros(step_count, np.float32)
        self._related: dict[int, Floats] = {}
        self._any_missing, self._all_missing = np.zeros(step_count, bool), np.ones(step_count, bool)
        self._scored_count = 0
        self.causes = np.zeros(step_count, np.min_scalar_type(channel_count * len(INCIDENT_KINDS)))

    def add_channel(self, channel: int, x: Floats, missing: Mask, scored: ChannelScores) -> None:
        """Include the scores of one channel, whose standardized values are `x`."""
        self._scored_count += 1
        self._update_maxima(channel, scored.scores, scored.kinds)
        if self._channel_count == 1:
            return
        self._total += np.log1p(scored.evidence)
        self._all_missing &= missing
        if self._channel_count <= MAX_CHANNEL_COUNT and missing.mean() <= _MAX_MISSING_SHARE:
            self._related[channel] = x
            self._any_missing |= missing

    def compute_scores(self) -> Floats:
        """Return the score of each step. Above 1 it grows as the logarithm of the evidence."""
        if self._scored_count == 1:
            return _compress_scores(self._scores, 1)
        self._add_relations()
        is_unsupported = self._scores < _MIN_SUPPORT
        # If a quarter of all blocks have an incident in some channel, only the largest count.
        maxima = compute_block_maxima(self._scores, get_block_size(len(self._scores)))
        if (usual_peak := compute_quantile(maxima, 0.75)) > 1:
            self._scores /= min(usual_peak * 1.5, self._scored_count**0.5)
        # The more channels there are, the more a fault in several outranks a fault in one.
        scores = _compress_scores(self._scores, self._scored_count**0.5)
        known = ~self._all_missing
        total = np.maximum(self._total - compute_quantile(self._total[known]), 0)
        total /= compute_typical_peak(total[known]) + _MIN_TOTAL_SCALE
        total /= estimate_limit(total[known], get_normal_limit(len(total), 1), 1)
        np.tanh(total, out=total, where=is_unsupported)
        return np.maximum(scores, _compress_scores(total, 1), out=scores)

    def _update_maxima(self, channel: int, scores: Floats, kinds: np.ndarray | np.uint8) -> None:
        causes = kinds + self.causes.dtype.type(channel * len(INCIDENT_KINDS))
        np.copyto(self.causes, causes, where=scores > self._scores)
        np.maximum(self._scores, scores, out=self._scores)

    def _add_relations(self) -> None:
        """Score the relations. Steps that a single channel explains keep that cause."""
        if self._any_missing.mean() > 0.5:
            return
        is_explained = dilate(self._scores > 1, max(_RELATION_RADII))
        channels, kind = list(self._related), np.uint8(INCIDENT_KINDS.index("relation"))
        for index, residuals in iterate_relation_residuals(list(self._related.values())):
            residuals[self._any_missing] = 0
            views = (create_view("relation", residuals, radius, 1) for radius in _RELATION_RADII)
            evidence, _, threshold = score_views(views, self._any_missing, [], len(channels), 0)
            evidence[self._any_missing] = 0
            self._total += _RELATION_WEIGHT * np.log1p(evidence)
            evidence[is_explained] = 0
            self._update_maxima(channels[index], evidence / threshold, kind)


def _compress_scores(scores: Floats, power: float) -> Floats:
    """In place, raise `scores` below 1 to `power`, and map others to 1 + log(score) / `power`."""
    is_high = scores > 1
    high_scores = 1 + np.log(scores[is_high]) / power
    if power != 1:
        np.power(scores, power, out=scores, where=~is_high)
    scores[is_high] = high_scores
    return scores
