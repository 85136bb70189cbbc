"""The words that distinguish each cluster of texts from the other clusters.

Words are ranked by the z-score of their log-odds ratio under an informative Dirichlet prior
(Monroe, Colaresi and Quinn 2008). The prior is the pooled word counts, which shrinks the ratios of
words that are common everywhere, so no stop list is needed.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Floats, Ints
from tamis.features.columns.base import ClusterMembers
from tamis.features.text.masking import mask_log_fields

_MAX_WORD_COUNT = 5  # What fits in one cell of a terminal table.
_MIN_Z_SCORE = 1.96
_MIN_MEMBER_FRACTION = 0.1  # A rarer word describes a subgroup, and not the cluster.
_MAX_TEXT_LENGTH = 2048  # About the 512 tokens that are embedded.
_MAX_WORD_LENGTH = 30
_NON_WORD = r"[^\pL\pM\pN_']+"
_UNSPACED_RUN = re.compile(r"([\u3040-\u30ff\u3400-\u9fff]+)")


def find_distinctive_words(name: str, members: ClusterMembers) -> list[list[str]]:
    """Return the most distinctive words of the column `name` in each cluster, best first."""
    k = members.cluster_count
    rows, word_indices, vocabulary = _index_words(members.typed[name])
    if len(vocabulary) < 2:
        return [[] for _ in range(k)]
    keys, inverse = np.unique(
        members.labels[rows] * len(vocabulary) + word_indices, return_inverse=True
    )
    labels, word_indices = np.divmod(keys, len(vocabulary))
    counts = np.bincount(inverse, members.weights[rows]).astype(float)
    cluster_totals = np.bincount(labels, counts).astype(float)
    word_totals = np.bincount(word_indices, counts).astype(float)
    z_scores = _compute_z_scores(counts, cluster_totals[labels], word_totals[word_indices])
    is_frequent = counts >= _MIN_MEMBER_FRACTION * members.sum_weights()[labels]
    candidates = np.flatnonzero(is_frequent & (z_scores >= _MIN_Z_SCORE))
    words: list[list[str]] = [[] for _ in range(k)]
    for index in candidates[np.argsort(-z_scores[candidates].round(6), kind="stable")]:
        words[labels[index]].append(vocabulary[word_indices[index]])
    return [ranked[:_MAX_WORD_COUNT] for ranked in words]


def _compute_z_scores(counts: Floats, cluster_totals: Floats, word_totals: Floats) -> Floats:
    """Return the z-score of each count of a word in a cluster, against all other clusters."""
    total = counts.sum()
    inside, outside = counts + word_totals, 2 * word_totals - counts
    inside_odds = inside / (cluster_totals + total - inside)
    outside_odds = outside / (2 * total - cluster_totals - outside)
    return np.log(inside_odds / outside_odds) / np.sqrt(1 / inside + 1 / outside)


def _index_words(texts: pa.ChunkedArray) -> tuple[Ints, Ints, list[str]]:
    """Return the row and the vocabulary index of each distinct word of each text."""
    texts = mask_log_fields(pc.utf8_slice_codeunits(texts, 0, _MAX_TEXT_LENGTH))
    texts = pc.replace_substring(pc.utf8_lower(texts), "\u2019", "'")
    vocabulary: dict[str, int] = {}
    pairs = [
        (row, vocabulary.setdefault(word, len(vocabulary)))
        for row, text in enumerate(pc.replace_substring_regex(texts, _NON_WORD, " ").to_pylist())
        for word in dict.fromkeys(_split_words(text or ""))
    ]
    rows, word_indices = np.array(pairs, np.int64).reshape(-1, 2).T
    return rows, word_indices, list(vocabulary)


def _split_words(text: str) -> list[str]:
    """Return the words without digits. Chinese and Japanese have no spaces, and give bigrams."""
    words = []
    for index, part in enumerate(_UNSPACED_RUN.split(text)):
        if index % 2:
            words += [part[start : start + 2] for start in range(len(part) - 1)]
        else:
            words += [word.strip("'_") for word in part.split()]
    return [w for w in words if 1 < len(w) <= _MAX_WORD_LENGTH and not any(map(str.isdigit, w))]
