"""The comparison of a text column: the shares of topics, which are regions of its embeddings."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from tamis.clustering.kmedian import KMedianSketch
from tamis.compute import Floats, Ints, find_nearest, map_chunks
from tamis.drift.significance import (
    Evidence,
    compare_histograms,
    compute_fisher_p_values,
    compute_share_effects,
)
from tamis.features.drift.findings import ColumnComparison, Feature, Finding, format_shares
from tamis.features.drift.vectors import project_on_principal_axes
from tamis.formatting import truncate_text
from tamis.io.embedding_columns import get_embedding_name
from tamis.io.schema import get_vector_width
from tamis.io.values import get_vectors

_Topic = tuple[Ints, Evidence]  # The indices of its pooled rows, and the test of its share.

_CLUSTER_COUNT = 128  # A cluster has about 1% of the rows.
_AXIS_COUNT = 96
_MIN_TOPIC_ROWS = 8  # On the smaller side, on average. A smaller cluster cannot be significant.
_MAX_FITTED_ROWS = 4096  # 32 rows for each cluster.
_ANCHOR_COUNT = 512  # A topic of 1% of one of two equal sides has an anchor 92% of the time.
# The expected rows of the smaller side. With fewer than 12, a neighborhood that lacks them all
# cannot be significant among this many tests.
_NEIGHBOR_COUNTS = 12, 24, 48, 96, 192
_MAX_SHIFT_ROWS, _CHUNK_ANCHORS = 64, 32  # A chunk's distances take 8 MB.
_HISTOGRAM_WEIGHT, _CLUSTER_WEIGHT = 0.2, 0.4  # Of the significance level.
_MAX_QUOTE_LENGTH = 60


def compare_texts(
    name: str, samples: Sequence[pa.Table], rng: np.random.Generator
) -> ColumnComparison:
    """Compare the embedded column `name` of `samples`.

    The topics are fitted to the pooled rows without their sides, so Fisher's test stays exact.
    """
    columns = [sample[get_embedding_name(name)] for sample in samples]
    width, split = max(get_vector_width(column.type) or 1 for column in columns), len(samples[0])
    vectors = np.vstack([get_vectors(column, width) for column in columns])
    is_present = ~np.isnan(vectors[:, 0])
    sizes = int(is_present[:split].sum()), int(is_present[split:].sum())

    def quote_row(row: int) -> str:
        value = samples[int(row >= split)][name][row - split * (row >= split)].as_py()
        return f'"{truncate_text(" ".join(str(value).split()), _MAX_QUOTE_LENGTH)}"'

    def describe_row(row: int) -> str:
        return f"{name} {quote_row(int(row)) if is_present[row] else 'missing'}"

    def describe_topic(row: int, shares: Floats) -> str:
        return f"texts like {quote_row(row)}: {format_shares(*shares)}"

    if not min(sizes):
        return ColumnComparison([], [], [], describe_row)
    rows, X = np.flatnonzero(is_present), vectors[is_present]
    findings, is_current = [], rows >= split
    topics, overall = _test_clusters(X, sizes, rng)
    for members, evidence in topics + _test_neighborhoods(X, sizes, rng):
        region = np.zeros(len(vectors), bool)
        region[rows[members]] = True
        shares = np.bincount(is_current[members], minlength=2) / sizes
        denser = members[is_current[members] == (shares[1] > shares[0])]
        typical = denser[(X[denser] @ X[denser].mean(axis=0)).argmax()]
        describe = partial(describe_topic, int(rows[typical]), shares)
        findings.append(Finding("topics", evidence, describe, region))
    findings.append(Finding("topics", overall, lambda: "the mix of topics changed", None, True))
    findings.sort(key=lambda finding: (finding.evidence.p_value, -finding.evidence.effect_size))
    centered = np.where(is_present[:, None], vectors - X.mean(axis=0), 0)
    axes = project_on_principal_axes(centered, rng)
    features = [
        Feature(f"{name} principal axis {index + 1}", axis / (axes[0].std() or 1))
        for index, axis in enumerate(axes)
    ]
    return ColumnComparison(findings, features, [], describe_row)


def _test_clusters(
    X: Floats, sizes: tuple[int, int], rng: np.random.Generator
) -> tuple[list[_Topic], Evidence]:
    """Test the share of each cluster, and all shares together."""
    cluster_count = min(_CLUSTER_COUNT, max(2, min(sizes) // _MIN_TOPIC_ROWS))
    sketch = KMedianSketch(cluster_count, "euclidean", False, int(rng.integers(2**31)))
    sketch.update(X[rng.permutation(len(X))[:_MAX_FITTED_ROWS]])
    labels = find_nearest(X, sketch.result().centers.astype(X.dtype))[0]
    topics: list[Ints] = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    overall = compare_histograms(_count_sides(topics, sizes), sizes).adjust(_HISTOGRAM_WEIGHT)
    return _select_topics(topics, sizes, _CLUSTER_WEIGHT), overall


def _test_neighborhoods(
    X: Floats, sizes: tuple[int, int], rng: np.random.Generator
) -> list[_Topic]:
    """Scan the nearest rows of random anchors, each moved by one step of mean shift.

    This finds a small topic, which a cluster would mix with its neighbors.
    """
    counts = sorted({min(len(X), count * len(X) // min(sizes)) for count in _NEIGHBOR_COUNTS})
    order = rng.permutation(len(X))  # Equal texts must not rank by position, which tells the side.
    X = _whiten_partly(X[order])
    anchors = X[rng.permutation(len(X))[:_ANCHOR_COUNT]]

    def find_neighborhoods(chunk: slice) -> list[Ints]:
        nearest = _find_most_similar(anchors[chunk], X, min(counts[0], _MAX_SHIFT_ROWS))
        nearest = _find_most_similar(X[nearest].mean(axis=1), X, counts[-1])
        return [indices[:count] for indices in order[nearest] for count in counts]

    topics = [*chain(*map_chunks(find_neighborhoods, len(anchors), _CHUNK_ANCHORS))]
    return _select_topics(topics, sizes, 1 - _CLUSTER_WEIGHT - _HISTOGRAM_WEIGHT)


def _find_most_similar(anchors: Floats, X: Floats, count: int) -> Ints:
    """Return the indices of the `count` unit rows of `X` nearest to each anchor, in that order."""
    distances = -(anchors @ X.T)
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)


def _whiten_partly(X: Floats) -> Floats:
    """Return unit rows on the leading principal axes, each divided by the root of its deviation.

    This weakens the words that all topics share. Of 16 banking77 topics of 1%, neighborhoods
    found 7 without whitening, 11 with this, and 10 with full whitening.
    """
    centered = X - X.mean(axis=0)
    variances, axes = np.linalg.eigh(centered.T @ centered)
    variances = variances[-_AXIS_COUNT:].clip(1e-3 * variances[-1] + 1e-12)
    whitened = centered @ (axes[:, -_AXIS_COUNT:] / variances**0.25)
    return whitened / np.linalg.norm(whitened, axis=1, keepdims=True).clip(1e-12)


def _count_sides(topics: list[Ints], sizes: tuple[int, int]) -> Ints:
    return np.array([np.bincount(members >= sizes[0], minlength=2) for members in topics]).T


def _select_topics(topics: list[Ints], sizes: tuple[int, int], weight: float) -> list[_Topic]:
    """Return the most changed topic, and further significant ones that are mostly other rows."""
    counts = _count_sides(topics, sizes)
    p_values = compute_fisher_p_values(counts, sizes)
    effects = compute_share_effects(counts[0] / sizes[0], counts[1] / sizes[1])
    selected: list[_Topic] = []
    is_covered = np.zeros(sum(sizes), bool)
    for index in np.argsort(p_values, kind="stable"):
        evidence = Evidence(float(p_values[index]), float(effects[index]))
        evidence = evidence.adjust(weight / len(topics))
        if selected and not evidence.is_significant:
            break
        if is_covered[topics[index]].mean() < 0.5:
            selected.append((topics[index], evidence))
            is_covered[topics[index]] = True
    return selected
