"""The character patterns of strings, at four levels of generalization.

==========  ============================================================  ===================
Level       What it keeps                                                 `St. Paul 12.5`
==========  ============================================================  ===================
`EXACT`     the class of each character: upper, lower, digit, or itself   `Aa. Aaaa 99.9`
`RUNS`      the same, with one symbol for a run of a class                `Aa. Aa 9.9`
`TOKENS`    one symbol for a phrase and one for a number; the cases used  `a 9`, both cases
`LETTERS`   whether there is a letter                                     yes
==========  ============================================================  ===================
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tamis.compute import Ints, jit
from tamis.features.outliers.cells import get_string_buffers

EXACT, RUNS, TOKENS, LETTERS = range(4)
#: Further rows of `compute_patterns`: counts of bytes, and whether a number has a leading zero.
DIGIT_COUNT, LETTER_COUNT, IS_PADDED = range(4, 7)
MAX_PATTERN_BYTES = 64  # Longer than a UUID, a timestamp or most addresses. The rest is not read.
#: The characters that a phrase includes if a letter follows.
PHRASE_PUNCTUATION = b" .,'&/()-"

_UPPER, _LOWER, _DIGIT = b"Aa9"
_POINT, _COMMA, _CLOSING_PARENTHESIS, _ZERO = b".,)0"
_CLASSES = np.arange(256)
_CLASSES[48:58], _CLASSES[65:91], _CLASSES[97:123], _CLASSES[128:] = _DIGIT, _UPPER, _LOWER, _LOWER
_IS_PHRASE_PUNCTUATION = np.isin(np.arange(256), list(PHRASE_PUNCTUATION))
_MULTIPLIER = 0x100000001B3  # The 64-bit prime of the FNV hash.


def compute_patterns(texts: pa.Array, is_letters_only: bool = False) -> Ints:
    """Return a row of hashes for each level, then the further rows, with a column for each text.

    With `is_letters_only`, a text is read up to its first letter, and only `LETTERS` is valid.
    """
    return _hash_patterns(*get_string_buffers(texts), is_letters_only)


@jit
def _hash_patterns(offsets: Ints, data: NDArray[np.uint8], is_letters_only: bool) -> Ints:
    out = np.empty((7, len(offsets) - 1), np.int64)
    for index in range(len(offsets) - 1):
        start = offsets[index]
        stop = min(offsets[index + 1], start + MAX_PATTERN_BYTES)
        exact = runs = tokens = cases = digit_count = letter_count = is_padded = 0
        # `token` is the open phrase or number, and `closed` the hash up to its last character.
        previous = token = closed = 0
        for position in range(start, stop):
            byte = data[position]
            if 128 <= byte < 192:  # A continuation byte of UTF-8.
                continue
            symbol = _CLASSES[byte]
            exact = exact * _MULTIPLIER + symbol
            runs = runs if symbol == previous else runs * _MULTIPLIER + symbol
            if symbol in (_UPPER, _LOWER):
                closed = closed if token == _LOWER else tokens * _MULTIPLIER + _LOWER
                tokens, token, letter_count = closed, _LOWER, letter_count + 1
                cases |= (byte < 128) * (1 if symbol == _UPPER else 2)
                if is_letters_only:
                    break
            elif symbol == _DIGIT:
                closed = closed if token == _DIGIT else tokens * _MULTIPLIER + _DIGIT
                if byte == _ZERO and token != _DIGIT and position + 1 < stop:
                    is_padded |= _CLASSES[data[position + 1]] == _DIGIT
                tokens, token, digit_count = closed, _DIGIT, digit_count + 1
            elif token == _LOWER and _IS_PHRASE_PUNCTUATION[byte]:
                is_ending = byte in (_POINT, _CLOSING_PARENTHESIS) and tokens == closed
                tokens = tokens if is_ending else tokens * _MULTIPLIER + symbol
            else:
                tokens = tokens * _MULTIPLIER + symbol
                token = _DIGIT if previous == _DIGIT and byte in (_POINT, _COMMA) else 0
            previous = symbol
        if token and stop < offsets[index + 1]:
            tokens = closed
        out[EXACT, index], out[RUNS, index] = exact, runs
        out[TOKENS, index], out[LETTERS, index] = tokens * _MULTIPLIER + cases, letter_count > 0
        out[DIGIT_COUNT, index], out[LETTER_COUNT, index] = digit_count, letter_count
        out[IS_PADDED, index] = is_padded
    return out
