"""The fast paths of the checks of cells, against slow and obvious implementations."""

import re
from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from tamis.features.outliers import patterns
from tamis.features.outliers.cells import quote_labels
from tamis.features.outliers.coincidence import CoincidenceModel
from tamis.features.outliers.dependencies import fit_dependency, screen_pairs
from tamis.features.outliers.spelling import CHARACTERS_PER_EDIT, Keys, find_matches


def create_texts(rng, alphabet, count, min_length, max_length):
    lengths = rng.integers(min_length, max_length + 1, count)
    return ["".join(rng.choice(list(alphabet), length)) for length in lengths]


@cache
def compute_distance(first, second):
    if not first or not second:
        return len(first + second)
    options = [
        compute_distance(first[1:], second) + 1,
        compute_distance(first, second[1:]) + 1,
        compute_distance(first[1:], second[1:]) + (first[0] != second[0]),
    ]
    if len(first) > 1 and first[:2] == second[:2][::-1]:
        options.append(compute_distance(first[2:], second[2:]) + 1)
    return min(options)


@pytest.mark.parametrize(("alphabet", "length"), [("abcé北", 5), ("ab", 11)])
def test_matches_equal_exhaustive_search(alphabet, length):
    rng = np.random.default_rng(0)
    targets = create_texts(rng, alphabet, 25, length - 1, length + 1)
    texts = create_texts(rng, alphabet, 200, length - 1, length + 1)
    sliced = pa.array(["unused", *(text.upper() for text in texts)])[1:]
    matches = find_matches(Keys.create(sliced), Keys.create(pa.array(targets)))
    for text, target, distance in zip(texts, matches.targets, matches.distances, strict=True):
        near = {
            index: compute_distance(text, other)
            for index, other in enumerate(targets)
            if compute_distance(text, other) <= max(1, len(other) // CHARACTERS_PER_EDIT)
        }
        nearest = [index for index in near if near[index] == min(near.values())]
        assert target == (nearest[0] if len(nearest) == 1 else -1)
        assert target < 0 or distance == near[target]
    assert (matches.targets >= 0).sum() >= 10


@pytest.mark.parametrize(("prefix", "alphabet"), [("", "acgt"), ("item", "abcdefghijklmnopqrst")])
def test_match_probability_bounds_the_simulated_rate(prefix, alphabet):
    rng, length = np.random.default_rng(0), 7 if len(alphabet) == 4 else 3
    targets = [prefix + text for text in create_texts(rng, alphabet, 30, length, length)]
    texts = [prefix + text for text in create_texts(rng, alphabet, 20_000, length, length)]
    keys = Keys.create(pa.array(targets))
    matches = find_matches(Keys.create(pa.array(texts)), keys)
    is_matched = matches.targets >= 0
    probabilities = CoincidenceModel(keys.extract_letters()).compute_probabilities(
        matches.targets[is_matched], matches.distances[is_matched]
    )
    for rate in 0.003, 0.01, 0.03, 0.1:
        assert (probabilities <= rate).sum() <= 2 * rate * len(texts)


def compute_exact_pattern(text):
    return re.sub("[a-zé]", "a", re.sub("[A-Z]", "A", re.sub(r"\d", "9", text)))


def compute_token_pattern(text):
    tokens = re.sub(r"[A-Za-zé]([ .,'&/()-]*[A-Za-zé])*[.)]*", "a", text)
    return re.sub(r"\d+([.,]\d+)*", "9", tokens), *(
        bool(re.search(c, text)) for c in ("[A-Z]", "[a-z]")
    )


PATTERN_ORACLES = {
    patterns.EXACT: compute_exact_pattern,
    patterns.RUNS: lambda text: re.sub(r"(.)\1+", r"\1", compute_exact_pattern(text)),
    patterns.TOKENS: compute_token_pattern,
    patterns.LETTERS: lambda text: any(character.isalpha() for character in text),
    patterns.DIGIT_COUNT: lambda text: sum(character.isdigit() for character in text),
}


@pytest.mark.parametrize("level", PATTERN_ORACLES)
def test_pattern_hashes_partition_texts_as_regular_expressions_do(level):
    texts = create_texts(np.random.default_rng(0), "abZé07 .,-)_", 5000, 0, 6)
    hashes = patterns.compute_patterns(pa.array(["unused", *texts])[1:])[level].tolist()
    expected = [PATTERN_ORACLES[level](text) for text in texts]
    assert len(set(hashes)) == len(set(expected)) == len(set(zip(hashes, expected, strict=True)))


@pytest.mark.parametrize("group_count", [10, 400])
def test_expected_codes_are_the_modes_of_their_groups(group_count):
    rng = np.random.default_rng(0)
    determinant = rng.integers(-1, group_count, 4000)
    dependent = np.where(rng.random(4000) < 0.01, rng.integers(-1, 99, 4000), determinant // 2)
    expected, includes_gaps = fit_dependency(determinant, dependent)
    assert includes_gaps
    assert (expected[:-2] >= 0).mean() > 0.9
    for group in np.flatnonzero(expected >= 0):
        assert expected[group] == Counter(dependent[determinant == group]).most_common(1)[0][0]


@pytest.mark.parametrize("seed", range(3))
def test_screening_keeps_the_pairs_that_exhaustive_fitting_accepts(seed):
    rng = np.random.default_rng(seed)
    key = rng.integers(0, 60, 2000)
    columns = [key, key // 2, key // 30, key % 7, rng.integers(0, 5, 2000), rng.random(2000) < 0.01]
    codes = np.where(rng.random((6, 2000)) < 0.004, rng.integers(-1, 2, (6, 2000)), columns)
    is_allowed = ~np.eye(6, dtype=bool)
    accepted = {(i, j) for i, j in np.argwhere(is_allowed) if fit_dependency(codes[i], codes[j])}
    assert accepted == {(0, 1), (0, 2), (0, 3), (1, 2)}
    assert accepted <= set(screen_pairs(codes.T, is_allowed))


def test_quoted_labels_show_their_difference():
    assert quote_labels("x" * 50, "short") == [f'"{"x" * 39}…"', '"short"']
    assert quote_labels("x" * 50 + "a", "x" * 50 + "b") == [f'"…{"x" * 15}{end}"' for end in "ab"]
