"""Bounded-distance decoding of labels: the one frequent label that a text is a misspelling of.

Labels are compared by their *key*: the letters and digits, in lower case. The distance is the
optimal string alignment distance, which counts insertions, deletions, substitutions and
transpositions (Damerau 1964). Labels with different numbers or signs are different labels.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.compute import Ints, jit
from tamis.compute.compiling import jit_inline
from tamis.features.outliers.cells import get_string_buffers

MAX_KEY_LENGTH = 256  # Bounds the quadratic cost of a distance. Longer labels are not decoded.
CHARACTERS_PER_EDIT = 5  # The mean length of an English word, so that each may have one edit.
# The columns of `Keys.fields`. The last three are a bit set and two hashes.
_START, _LENGTH, _CHARACTER_SET, _NUMBERS, _SIGNS = range(5)
_NINE = ord("9")  # All letters have higher codes.


class Keys(NamedTuple):
    """The concatenated `characters` of keys, which of them start a word, and a row for each key."""

    characters: NDArray[np.int32]
    is_word_start: NDArray[np.bool_]
    fields: Ints

    @classmethod
    def create(cls, labels: pa.Array) -> Self:
        """Return the keys of the strings `labels`."""
        return cls(*_extract_keys(*get_string_buffers(pc.utf8_lower(labels))))

    def take(self, indices: Ints) -> "Keys":
        """Return the keys at `indices`, which share the characters of these."""
        return self._replace(fields=self.fields[indices])

    def extract_letters(self) -> list[tuple[int, ...]]:
        """Return the characters of each key that are not digits."""
        return [
            tuple(code for code in self.characters[start : start + size].tolist() if code > _NINE)
            for start, size in self.fields[:, [_START, _LENGTH]].tolist()
        ]


class Matches(NamedTuple):
    """For each text: its target or -1, their distance, and the letters in the edited words."""

    targets: Ints
    distances: Ints
    letter_counts: Ints


def find_matches(texts: Keys, targets: Keys, target_counts: Ints | None = None) -> Matches:
    """Match each text to the nearest target, if that is unique and within its radius.

    A text is compared with as many of the first targets as `target_counts` says, or with all.
    """
    if target_counts is None:
        target_counts = np.full(len(texts.fields), len(targets.fields))
    return Matches(*_match_keys(*texts, *targets, target_counts.astype(np.int64)))


@jit
def _extract_keys(
    offsets: Ints, data: NDArray[np.uint8]
) -> tuple[NDArray[np.int32], NDArray[np.bool_], Ints]:
    characters = np.empty(offsets[-1] - offsets[0], np.int32)
    is_word_start = np.empty(len(characters), np.bool_)
    fields = np.zeros((len(offsets) - 1, 5), np.int64)
    end = 0
    for index in range(len(fields)):
        start, first, last = end, offsets[index], offsets[index + 1] - 1
        numbers, signs, character_set, is_in_word, is_in_number = 0, 0, 0, False, False
        for position in range(first, last + 1):
            byte = int(data[position])
            if 128 <= byte < 192 and end > start:  # A continuation byte of UTF-8.
                characters[end - 1] = characters[end - 1] << 6 | byte & 63
                continue
            is_digit = 48 <= byte <= 57
            if is_digit:
                numbers = (numbers * 31 + (not is_in_number)) * 31 + byte
            if is_character := is_digit or 97 <= byte <= 122 or byte >= 192:
                characters[end], is_word_start[end] = byte, not is_in_word
                end += 1
            elif byte in (43, 60, 62) or (byte == 45 and not first < position < last):  # + < > -
                signs = signs * 31 + byte
            is_in_word, is_in_number = is_character, is_digit
        end = end if end - start <= MAX_KEY_LENGTH else start
        for position in range(start, end):
            character_set |= 1 << (characters[position] % 61)
        row = fields[index]
        row[_START], row[_LENGTH], row[_CHARACTER_SET] = start, end - start, character_set
        row[_NUMBERS], row[_SIGNS] = numbers, signs
    return characters, is_word_start, fields


@jit
def _match_keys(
    characters: NDArray[np.int32],
    is_word_start: NDArray[np.bool_],
    fields: Ints,
    target_characters: NDArray[np.int32],
    is_target_word_start: NDArray[np.bool_],
    target_fields: Ints,
    target_counts: Ints,
) -> Ints:
    matches = np.zeros((3, len(fields)), np.int64)
    table = np.empty((3, MAX_KEY_LENGTH + 1), np.int64)
    character_sets = np.empty(len(target_fields), np.int64)
    radii = np.empty(len(target_fields), np.int64)
    is_candidate = np.empty(len(target_fields), np.bool_)
    for target in range(len(target_fields)):
        character_sets[target] = target_fields[target, _CHARACTER_SET]
        radii[target] = max(1, target_fields[target, _LENGTH] // CHARACTERS_PER_EDIT)
    for index in range(len(fields)):
        start, length = fields[index, _START], fields[index, _LENGTH]
        text, best, best_distance = characters[start : start + length], -1, MAX_KEY_LENGTH
        # An edit adds at most one character to the set, and removes at most one.
        target_count, character_set = target_counts[index], fields[index, _CHARACTER_SET]
        for target in range(target_count):
            difference = _count_bits(character_set ^ character_sets[target])
            is_candidate[target] = difference <= 2 * radii[target]
        for target in range(target_count if length else 0):
            if not is_candidate[target]:
                continue
            numbers, size = target_fields[target, _NUMBERS], target_fields[target, _LENGTH]
            radius = min(best_distance, radii[target])
            if (
                size == 0
                or abs(length - size) > radius
                or (numbers != 0 and numbers != fields[index, _NUMBERS])
                or target_fields[target, _SIGNS] != fields[index, _SIGNS]
            ):
                continue
            first = target_fields[target, _START]
            distance = _compute_distance(text, target_characters[first : first + size], table)
            if distance <= radius:
                best, best_distance = target if distance < best_distance else -1, distance
        if best >= 0:
            first, size = target_fields[best, _START], target_fields[best, _LENGTH]
            key = target_characters[first : first + size]
            letter_count = min(
                _count_edited_letters(key, is_target_word_start[first:], text),
                _count_edited_letters(text, is_word_start[start:], key) + best_distance,
            )
            # A word of one or two letters in a longer label is a code, as in "Type B".
            if best_distance and letter_count < min(3, max(2, size)):
                best = -1
            matches[1, index], matches[2, index] = best_distance, letter_count
        matches[0, index] = best
    return matches


@jit_inline
def _count_bits(bits: int) -> int:
    """Return the population count of a non-negative integer, in a form that vectorizes."""
    bits -= bits >> 1 & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
    return ((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@jit
def _compute_distance(first: NDArray[np.int32], second: NDArray[np.int32], table: Ints) -> int:
    """Return the optimal string alignment distance. `table` is scratch space for three rows."""
    for j in range(len(second) + 1):
        table[0, j] = j
    for i in range(1, len(first) + 1):
        row, previous, earlier = i % 3, (i + 2) % 3, (i + 1) % 3
        table[row, 0] = i
        for j in range(1, len(second) + 1):
            cost = table[previous, j - 1] + (first[i - 1] != second[j - 1])
            cost = min(cost, table[previous, j] + 1, table[row, j - 1] + 1)
            if min(i, j) > 1 and first[i - 1] == second[j - 2] and first[i - 2] == second[j - 1]:
                cost = min(cost, table[earlier, j - 2] + 1)
            table[row, j] = cost
    return int(table[len(first) % 3, len(second)])


@jit
def _count_edited_letters(
    key: NDArray[np.int32], is_word_start: NDArray[np.bool_], other: NDArray[np.int32]
) -> int:
    """Return the letters from the first to the last word in which `key` differs from `other`."""
    shortest, start, suffix = min(len(key), len(other)), 0, 0
    while start < shortest and key[start] == other[start]:
        start += 1
    while start + suffix < shortest and key[-1 - suffix] == other[-1 - suffix]:
        suffix += 1
    start = 0 if start == len(key) == len(other) else min(start, len(key) - 1)
    stop = max(start + 1, len(key) - suffix)
    while not is_word_start[start]:
        start -= 1
    while stop < len(key) and not is_word_start[stop]:
        stop += 1
    letter_count = 0
    for position in range(start, stop):
        letter_count += key[position] > _NINE
    return letter_count
