"""Parsing of the literals for numbers, Booleans, vectors and missing values."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import contains_any_byte, to_arrow, to_float_array, to_string_array

NULL_LITERALS = ["", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "#N/A", "<NA>", "NaT", "\\N"]
# These are nulls among numbers or dates, but can be valid labels.
VALUE_NULL_LITERALS = {
    *map(str.lower, NULL_LITERALS),
    *["none", "nil", "missing", "n.a.", "-nan", "(null)", "-", "--", "\u2013", "\u2014", "?", "."],
    *["..", "...", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"],
}
_MISSING_TEXT, _MISSING_VALUE = (
    to_string_array(NULL_LITERALS),
    to_string_array(sorted(VALUE_NULL_LITERALS)),
)
_MISSING_CODE = to_string_array([text for text in NULL_LITERALS if text != "NA"])
_BOOLEAN_LITERALS, _BOOLEANS = (
    to_string_array(["false", "true"]),
    to_arrow(np.arange(2)).cast(pa.bool_()),
)

_PROBE_THRESHOLD = 256
_SPACES = " \xa0\u202f\u2009"
_MINUS = "-\u2212\u2013"
_FULL_WIDTH_DIGIT = "[\uff10-\uff19]"
DURATION_PATTERN = (
    r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)"
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
_CURRENCY = "(?:(?:US|R|A|C)?[$€£¥₹]|USD|EUR|GBP|CHF)"


def _build_number_pattern(mark: str) -> str:
    """Return the pattern of a number with decimal `mark`, including its sign and unit."""
    group = f"[{'.' if mark == ',' else ','}'\u2019{_SPACES}]"
    integer = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}}|\d+"
    digits = rf"(?:(?:{integer})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?)"
    before = f"[{_MINUS}+(]?(?:{_CURRENCY}[{_SPACES}]*[{_MINUS}(]?)?"
    after = f"[{_SPACES}]?(?:%|{_CURRENCY})?[-)]?"
    return f"^(?P<before>{before})(?P<digits>{digits})(?P<after>{after})$"


_NUMBER_PATTERNS = {mark: _build_number_pattern(mark) for mark in ".,"}
_NUMBER_REGEXES = [re.compile(pattern) for pattern in _NUMBER_PATTERNS.values()]
_DATE = re.compile(
    r"(\w{3,9},? )?(\d{1,4}[-/.] ?\d\d?[-/.] ?\d|\d{4}-\d\d$|\d\d?:\d\d"
    r"|-?\d+ days?,? \+?\d+:|\d+:\d\d:"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ,]+\d\d|[A-Za-z]{3,9}\.? \d\d?, \d{4})"
)


def is_numeric_cell(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return any(regex.match(cell.strip()) for regex in _NUMBER_REGEXES)


def classify_cell(cell: str) -> str:
    """Return 'number', 'date' or 'word' by a quick test, or '' for a missing value."""
    if not cell.isascii() and re.search(_FULL_WIDTH_DIGIT, cell):
        cell = unicodedata.normalize("NFKC", cell)
    if (cell := cell.strip()).lower() in VALUE_NULL_LITERALS:
        return ""
    return "number" if is_numeric_cell(cell) else "date" if _DATE.match(cell) else "word"


def mask_values(values: pa.Array, mask: pa.Array) -> pa.Array:
    """Return `values` with nulls where `mask` is not true."""
    if mask.true_count == len(values) - values.null_count == len(mask) - mask.null_count:
        return values
    return pc.if_else(mask, values, pa.nulls(1, values.type)[0])


def normalize_labels(cells: pa.Array, is_code: bool = False) -> pa.Array:
    """Trim the cells of a label column, and replace its null literals by nulls.

    If `is_code`, the column holds uppercase codes, of which NA is one.
    """
    cells = pc.utf8_trim_whitespace(cells)
    if contains_any_byte(cells, b"\xa0"):
        cells = pc.replace_substring(cells, "\xa0", " ")
    if contains_any_byte(cells, b"\xcc"):  # The first byte of the common combining accents.
        distinct = pc.dictionary_encode(cells)  # Arrow's own normalization does not compose.
        texts = [unicodedata.normalize("NFC", text) for text in distinct.dictionary.to_pylist()]
        cells = to_string_array(texts).take(distinct.indices)
    return mask_values(
        cells, pc.invert(pc.is_in(cells, _MISSING_CODE if is_code else _MISSING_TEXT))
    )


def normalize_values(cells: pa.Array) -> pa.Array:
    """Trim the cells of any other column, and replace its null literals by nulls."""
    cells = pc.utf8_trim_whitespace(cells)
    if contains_any_byte(cells, b"\xef"):  # The first byte of the full-width forms.
        is_full_width = pc.match_substring_regex(cells, _FULL_WIDTH_DIGIT)
        cells = pc.if_else(is_full_width, pc.utf8_normalize(cells, "NFKC"), cells)
    return mask_values(cells, pc.invert(pc.is_in(pc.ascii_lower(cells), _MISSING_VALUE)))


def parse_plain_numbers(cells: pa.Array) -> pa.Array | None:
    """Return the numbers, or None unless every cell is a plain float literal."""
    with suppress(pa.ArrowInvalid):
        if len(cells) > _PROBE_THRESHOLD:
            cells[:16].cast(pa.float64())  # Fail early: a cast visits every cell.
        values = cells.cast(pa.float64())
        is_nan = pc.is_nan(values)
        return mask_values(values, pc.invert(is_nan)) if is_nan.true_count else values
    return None


def parse_numbers(cells: pa.Array, mark: str) -> pa.Array:
    """Return the numbers, with null for each cell that is invalid under decimal `mark`."""
    if mark == "." and (values := parse_plain_numbers(cells)) is not None:
        return values
    is_simple = pc.match_substring_regex(cells, rf"^-?\d+([{mark}]\d+)?$")
    values = pc.replace_substring(mask_values(cells, is_simple), ",", ".").cast(pa.float64())
    if not is_simple.false_count:
        return values
    is_formatted = pc.and_kleene(cells.is_valid(), pc.invert(is_simple))
    return pc.replace_with_mask(
        values, is_formatted, _parse_formatted_numbers(cells.filter(is_formatted), mark)
    )


def _parse_formatted_numbers(cells: pa.Array, mark: str) -> pa.Array:
    before, digits, after = pc.extract_regex(cells, _NUMBER_PATTERNS[mark]).flatten()
    digits = pc.replace_substring_regex(digits, rf"[^-+\w{mark}]", "")
    values = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    affixes = pc.binary_join_element_wise(before, after, _MISSING_TEXT[0])
    values = pc.if_else(
        pc.match_substring_regex(affixes, f"[{_MINUS}(]"), pc.negate(values), values
    )
    hundredths = pc.divide(values, to_arrow(np.array([100.0]))[0])
    return pc.if_else(pc.match_substring(affixes, "%"), hundredths, values)


def parse_durations(cells: pa.Array) -> pa.Array:
    """Return the seconds of cells such as 26:30:00 or 1 day, 2:30:00, and null for others."""
    parts = pc.extract_regex(cells, DURATION_PATTERN)
    days, sign, *clock = parts.flatten()

    def parse_part(texts: pa.Array) -> np.ndarray:
        return np.nan_to_num(to_float_array(parse_numbers(texts, ".")))

    seconds = np.array([3600.0, 60, 1]) @ [*map(parse_part, clock)]
    seconds *= np.where(to_float_array(pc.utf8_length(sign)) > 0, -1, 1)
    return mask_values(to_arrow(86_400 * parse_part(days) + seconds), parts.is_valid())


def parse_booleans(cells: pa.Array) -> pa.Array:
    """Parse true and false in any letter case. Any other cell gives null."""
    return _BOOLEANS.take(pc.index_in(pc.ascii_lower(cells), _BOOLEAN_LITERALS))


def parse_number_lists(cells: pa.Array) -> pa.Array:
    """Parse lists such as [1, 2.5] or [1 2.5]. Any other cell gives null."""
    bracketed = mask_values(cells, pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]")))
    spaced = pc.replace_substring(pc.ascii_trim(bracketed, "[] \r\n"), ",", " ")
    lists = pc.ascii_split_whitespace(spaced)
    items = parse_numbers(lists.values, ".")
    parsed = pa.ListArray.from_arrays(lists.offsets, items)
    failed = pc.list_parent_indices(parsed).filter(items.is_null())
    is_valid = pc.invert(pc.is_in(to_arrow(np.arange(len(cells))), failed))
    return mask_values(parsed, pc.and_(is_valid, lists.is_valid()))
