"""Inference of a column's type from its first rows."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.arrays import ARRAY_ITEM
from tamis.io.buffers import contains_any_byte, get_string_bytes, to_arrow
from tamis.io.inference import literals
from tamis.io.inference.dates import (
    DATE_ORDERS,
    SERIAL_DATE_PATTERN,
    TIME_ZONE_PATTERN,
    TIMESTAMP,
    DateStyle,
    parse_dates,
    parse_formatted_dates,
)
from tamis.io.values import is_label, is_number, is_vector

SAMPLE_ROWS = 1000
MIN_EVIDENCE_CELLS = 20  # Fewer values than this do not overrule or settle a type.
_VERSION = re.compile(r"\d+\.\d+\.\d\d?")
# How a number, a date or a list can start. Testing this spares labels the expensive parsers.
_VALUE_PREFIX = re.compile(
    r"(?i)[\W\d]|inf|usd|eur|gbp|chf|(us|[rac])[$€£¥₹]|mon|tue|wed|thu|fri|sat|sun"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_DOTTED_DATE = re.compile(r"\d\d\.\d\d\.\d\d")
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(?:date(?:time)?|datum|fecha)(?![a-z])|_at$|^day$)|[a-z]Date\b"
)
_DURATION_NAME = re.compile(r"(?i)duration|elapsed|spent|run.?time|(?<![a-z])(lap|length|wait)")
_AFFIXED_CODE = re.compile(r"[A-Z]{1,4}-?\d{3,}|\d{4,}[A-Z]{1,2}")
_PHONE_NUMBER = re.compile(r"\+\d[\d ]{7,}")
NOTATIONS = ("code", "duration")
"""Text among which NA is a label, and numbers of seconds that are written as a clock time."""


def infer_column_type(
    name: str, parts: list[pa.Array], is_text: bool, date_format: str | None
) -> pa.DataType:
    """Return the type of the column that starts with `parts`, or null if it has no values yet."""
    same_type = [part for part in parts if part.type == parts[0].type]
    if pa.types.is_floating(parts[0].type):
        return parts[0].type
    if pa.types.is_integer(parts[0].type) and any(pa.types.is_floating(p.type) for p in parts):
        return pa.float64()
    if pa.types.is_string(parts[0].type):
        return _infer_text_type(name, pa.concat_arrays(same_type), is_text, date_format)
    return _infer_value_type(pa.concat_arrays(same_type) if same_type[1:] else same_type[0])


def infer_notation(name: str, dtype: pa.DataType, parts: list[pa.Array]) -> str | None:
    """Return which of `NOTATIONS` the text `parts` of a column of `dtype` have, if any."""
    parts = [part for part in parts if pa.types.is_string(part.type)]
    if dtype == pa.float64() and not any(contains_any_byte(part, b":") for part in parts):
        return None
    if not parts or dtype not in (pa.float64(), pa.string()):
        return None
    cells = literals.normalize_values(take_sample(pa.concat_arrays(parts).drop_null())).drop_null()
    if dtype == pa.float64():
        return "duration" if _are_durations(name, cells) else None
    codes = [text for text in cells.unique().to_pylist() if text.isupper() and len(text) <= 5]
    is_code = len(codes) > 0.9 * len(cells.unique()) and 4 * [*map(len, codes)].count(2) >= len(
        codes
    )
    return "code" if is_code else None


def count_values(parts: list[pa.Array]) -> int:
    """Count the cells of `parts` that are not missing, up to `SAMPLE_ROWS` in each part."""
    samples = (take_sample(part.drop_null()) for part in parts)
    return sum(
        len(literals.normalize_values(cells).drop_null() if cells.type == pa.string() else cells)
        for cells in samples
    )


def apply_type_hint(hint: pa.DataType, inferred: pa.DataType, parts: list[pa.Array]) -> pa.DataType:
    """Return `hint` for text `parts`, unless enough of their values have the type `inferred`."""
    if pa.types.is_string(hint) and pa.types.is_integer(parts[0].type):
        return hint
    if pa.types.is_null(hint) or not pa.types.is_string(parts[0].type):
        return inferred
    if is_number(hint):
        hint = pa.float64()
    elif not (is_label(hint) or pa.types.is_timestamp(hint) or is_vector(hint)):
        return inferred
    if hint in (inferred, pa.string()) or count_values(parts) < MIN_EVIDENCE_CELLS:
        return hint
    if hint == pa.float64() and pa.types.is_string(inferred):  # Digits can also be read as codes.
        cells = literals.normalize_values(take_sample(parts[0].drop_null())).drop_null()
        if 2 * literals.parse_numbers(cells, ".").null_count < len(cells):
            return hint
    return inferred


def _infer_text_type(
    name: str, cells: pa.Array, is_text: bool, date_format: str | None
) -> pa.DataType:
    """Return the type that strings encode. Unless `is_text`, plain digits are labels."""
    cells = take_sample(cells.drop_null() if cells.null_count else cells)
    if not (date_format or _DATE_NAME.search(name)) and _are_plain_decimals(cells):
        return pa.float64()
    cells = literals.normalize_values(cells).drop_null()
    if not len(cells):
        return pa.null()
    texts = cells.to_pylist()
    if date_format and _is_mostly_parsed(texts, parse_formatted_dates(cells, date_format)):
        return pa.timestamp("us", "UTC") if "%z" in date_format else TIMESTAMP
    if not any(map(re.compile(r"(?i)\d|^[-+]?inf(inity)?$").search, texts)):
        return (
            pa.bool_() if _is_mostly_parsed(texts, literals.parse_booleans(cells)) else pa.string()
        )
    if not any(map(_VALUE_PREFIX.match, set(texts))):
        return pa.string()
    if _DATE_NAME.search(name) and all(map(re.compile(SERIAL_DATE_PATTERN).match, texts)):
        return TIMESTAMP
    if _are_durations(name, cells):
        return pa.float64()
    values = literals.parse_numbers(cells, ".")
    if values.null_count:
        values = pc.coalesce(values, literals.parse_numbers(cells, ","))
    if _is_mostly_parsed(texts, values):
        are_labels = _are_identifiers(texts) or (not is_text and all(map(str.isdigit, texts)))
        return pa.string() if are_labels else pa.float64()
    if any(text.startswith("[") for text in texts):
        return _infer_value_type(literals.parse_number_lists(cells), default=pa.string())
    if any(_VERSION.fullmatch(text) and not _DOTTED_DATE.fullmatch(text) for text in texts[:20]):
        cells = literals.mask_values(cells, pc.match_substring_regex(cells, r"\d{4}"))
    dates = pc.coalesce(*(parse_dates(cells, DateStyle(order)) for order in DATE_ORDERS))
    if _is_mostly_parsed(texts, dates):
        return pa.timestamp("us", "UTC" if re.search(TIME_ZONE_PATTERN, texts[0]) else None)
    return pa.string()


def _infer_value_type(values: pa.Array, default: pa.DataType | None = None) -> pa.DataType:
    """Return the type for a column of a source that has its own types."""
    dtype = values.type
    if pa.types.is_date(dtype):
        return TIMESTAMP
    if pa.types.is_duration(dtype):
        return pa.float64()
    if pa.types.is_decimal(dtype):
        return (
            pa.string()
            if dtype.scale == 0 and _are_identifiers(_sample_texts(values))
            else pa.float64()
        )
    if is_number_list(dtype):
        item = dtype.value_type
        if pa.types.is_fixed_size_list(dtype) and item in (pa.float32(), pa.float64()):
            return pa.list_(_create_item_field(dtype, item), dtype.list_size)
        lengths = Counter(filter(None, pc.list_value_length(take_sample(values)).to_pylist()))
        if not lengths:
            return default or pa.null()
        length, count = lengths.most_common(1)[0]
        if count >= 0.9 * lengths.total():
            is_single = item.bit_width < 32 or item == pa.float32()
            return pa.list_(
                _create_item_field(dtype, pa.float32() if is_single else pa.float64()), length
            )
    return default or dtype


def is_number_list(dtype: pa.DataType) -> bool:
    """Return whether cells of `dtype` could be vectors."""
    return isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        pa.types.is_floating(dtype.value_type) or pa.types.is_integer(dtype.value_type)
    )


def _create_item_field(list_type: pa.DataType, item_type: pa.DataType) -> pa.Field:
    """Return a list's item field, whose name is kept only if it marks an array."""
    return pa.field(ARRAY_ITEM if list_type.value_field.name == ARRAY_ITEM else "item", item_type)


def take_sample(cells: pa.Array) -> pa.Array:
    if len(cells) <= SAMPLE_ROWS:
        return cells
    return cells.take(to_arrow(np.linspace(0, len(cells) - 1, SAMPLE_ROWS).astype(np.int64)))


def _are_plain_decimals(cells: pa.Array) -> bool:
    """Return whether all `cells` are float literals, and too many have a point for identifiers."""
    point_count = get_string_bytes(cells).to_pybytes().count(b".")
    return 2 * point_count > len(cells) and literals.parse_plain_numbers(cells) is not None


def _sample_texts(values: pa.Array) -> list[str]:
    return take_sample(values.drop_null()).cast(pa.string()).to_pylist()


def _is_mostly_parsed(texts: list[str], values: pa.Array) -> bool:
    """Return whether the unparsed cells are few enough to be errors rather than labels."""
    if values.null_count <= 0.05 * len(texts):
        return True
    failed = values.is_null().to_pylist()
    invalid_texts = {text for text, is_invalid in zip(texts, failed, strict=True) if is_invalid}
    are_few = len(invalid_texts) <= 3 and 3 * values.null_count <= len(texts)
    return are_few or len(set(texts)) > 10 * len(invalid_texts)


def _are_durations(name: str, cells: pa.Array) -> bool:
    """Return whether `cells` are clock times that their range or `name` shows to be durations."""
    if not contains_any_byte(cells, b":"):
        return False
    texts, seconds = cells.to_pylist(), literals.parse_durations(cells)
    exceeds_day = any(not 0 <= value <= 86_400 for value in seconds.drop_null().to_pylist())
    is_duration = exceeds_day or "day" in texts[0] or bool(_DURATION_NAME.search(name))
    return is_duration and _is_mostly_parsed(texts, seconds)


def _are_identifiers(texts: list[str]) -> bool:
    """Return whether integers have leading zeros, letters, a dialing prefix or too many digits."""
    if sum(map(bool, map(_PHONE_NUMBER.fullmatch, texts))) > 0.9 * len(texts):
        return True
    integers = [text for text in texts if text.removeprefix("-").isdigit()]
    affixed = [*filter(_AFFIXED_CODE.fullmatch, texts)]
    has_leading_zeros = any(len(text) > 2 and text[0] == "0" for text in integers)
    long_count = sum(len(text.removeprefix("-")) >= 16 for text in integers)
    return len(integers) + len(affixed) > 0.9 * len(texts) and (
        has_leading_zeros or len(set(affixed)) > 2 or long_count > 0.1 * len(integers)
    )
