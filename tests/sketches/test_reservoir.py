from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import chisquare

from tamis.sketches import Reservoir

X = np.arange(7.0)[:, None]


def generate_samples(cuts, seed_offset):
    """Many samples of `X`: two parts merged, and the rest streamed after them."""
    first, second, rest = np.split(X, cuts)
    for seed in range(840):
        other = Reservoir(2, seed + seed_offset).update(second)
        sample = Reservoir(2, seed).update(first).merge(other).update(rest).result()
        assert list(sample.values[:, 0]) == list(sample.positions)
        assert sample.weights.sum() == len(X)
        yield tuple(sample.positions)


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(Reservoir, "block_rows", 3)


@pytest.mark.parametrize("cuts", [(7, 7), (1, 7), (3, 6), (0, 4)])
def test_every_pair_is_as_likely_also_after_a_merge(cuts, short_blocks):
    counts = Counter(generate_samples(cuts, seed_offset=10_000))
    assert set(counts) == set(combinations(range(7), 2))
    assert chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("cuts", [(1, 7), (2, 7), (3, 6)])
def test_every_row_is_as_likely_after_merging_equal_seeds(cuts, short_blocks):
    counts = np.bincount(np.ravel(list(generate_samples(cuts, seed_offset=0))), minlength=7)
    assert chisquare(counts).pvalue > 1e-3


def test_a_long_stream_is_sampled_evenly():
    positions = Reservoir(5000).update(np.zeros((300_000, 1))).result().positions
    assert len(set(positions)) == 5000
    assert chisquare(np.bincount(positions // 10_000, minlength=30)).pvalue > 1e-3
