"""Columns whose numbers or dates are written in several notations, such as `5%` and `0.05`.

The outlier detector's formats cover rare exceptions only. A notation may be frequent.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tamis.analyses.report.findings import Rule
from tamis.features.outliers.cells import MAX_ERROR_SHARE, find_nulls, quote_labels, read_labels
from tamis.formatting import format_percent
from tamis.io.batch import RecordBatch
from tamis.io.buffers import get_string_bytes, to_float_array
from tamis.io.inference.literals import classify_cell, mask_values

_MAX_NOTATION_COUNT = 6  # If more are needed to cover a column, it holds names, such as addresses.
_PROBE_COUNT = 100
_NUMBER = r"[-+]?(?:\d[\d.,']*|\.\d+)(?:[eE][-+]?\d+)?"
# A single letter after a number is a code, as in seat 12A, unless a space precedes it.
_QUANTITY = rf"^[$€£¥₹]?{_NUMBER}(?: *[%$€£¥₹°].*| +\pL\D*|\pL\pL\D*)?$"
#: Regular expressions and replacements that reduce a cell to its notation.
_REDUCTIONS = {
    "number": [(rf"{_NUMBER}|[-+\x{{2212}}()\pZ\s]|(?i:inf(?:inity)?)", "")],
    "quantity": [(_NUMBER, "9"), (r"^9(?:st|nd|rd|th)\b", "9th"), (r"(\pL\pL\pL)s$", r"\1")],
    "date": [(r"[ T]*\d+:\d.*", ""), (r"\pL+", "a"), (r"\d{4}", "Y"), (r"\d+", "9")],
}


def create_notation_rule(name: str, kind: str, sample: RecordBatch) -> Rule | None:
    """Return the rule for column `name`, whose statistics have this `kind`, if it is mixed."""
    if not pa.types.is_string(sample.cells[name].type):
        return None
    cells = _read_cells(name, kind != "label", sample).drop_null()
    if not len(cells) or not (form := _choose_form(kind, cells)):
        return None
    labels, counts = pc.value_counts(cells).flatten()
    notations = _reduce_cells(labels, form).dictionary_encode()
    codes, counts = to_float_array(notations.indices).astype(int), to_float_array(counts)
    totals = np.bincount(codes, counts)
    order = np.argsort(-totals, kind="stable")[:_MAX_NOTATION_COUNT].tolist()
    if len(totals) < 2 or totals[order].sum() < (1 - MAX_ERROR_SHARE) * len(cells):
        return None
    if kind == "label" and totals[order[-1]] == 1 and len(totals) > len(cells) ** 0.5:
        return None  # Too few rows to tell notations from names.
    examples = quote_labels(*(labels[int(np.argmax(counts * (codes == c)))].as_py() for c in order))
    shares = [format_percent(totals[code] / len(cells)) for code in order]
    listed = ", ".join(
        f"{example} ({share})" for example, share in zip(examples, shares, strict=True)
    )
    description = f"Written as {listed}{' and in other ways' * (len(totals) > len(order))}."
    if kind == "number" and any("%" in example for example in examples):
        description += " Percentages were divided by 100."
    usual = notations.dictionary.slice(order[0], 1)
    find_rows = partial(_find_other_notations, name, kind != "label", form, usual)
    return Rule("mixed_formats", name, description, find_rows)


def _choose_form(kind: str, cells: pa.Array) -> str | None:
    """Return the key of `_REDUCTIONS` that suits `cells`, if they can have several notations."""
    if kind == "number":
        is_plain = not get_string_bytes(cells).to_pybytes().translate(None, b"0123456789.+-eE ")
        return None if is_plain else "number"
    if kind == "date":
        return "date"
    probe = [cells[index].as_py() for index in range(0, len(cells), 1 + len(cells) // _PROBE_COUNT)]
    if sum(classify_cell(cell) == "date" for cell in probe) >= (1 - MAX_ERROR_SHARE) * len(probe):
        return "date"
    if 2 * sum(any(map(str.isdigit, cell[:3])) for cell in probe) < len(probe):
        return None
    quantity_count = pc.match_substring_regex(cells, _QUANTITY).true_count
    return "quantity" if quantity_count >= (1 - MAX_ERROR_SHARE) * len(cells) else None


def _read_cells(name: str, is_parsed: bool, rows: RecordBatch) -> pa.Array:
    """Return the cells as they were written, with null for those that gave no value."""
    if not is_parsed:
        return read_labels(rows.typed, name)
    return mask_values(read_labels(rows.cells, name), rows.typed[name].combine_chunks().is_valid())


def _reduce_cells(cells: pa.Array, form: str) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    for pattern, replacement in _REDUCTIONS[form]:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _find_other_notations(
    name: str, is_parsed: bool, form: str, usual: pa.Array, rows: RecordBatch
) -> NDArray[np.bool_]:
    encoded = _read_cells(name, is_parsed, rows).dictionary_encode()
    positions = pc.index_in(_reduce_cells(encoded.dictionary, form), value_set=usual)
    return find_nulls(positions.take(encoded.indices)) & ~find_nulls(encoded.indices)
