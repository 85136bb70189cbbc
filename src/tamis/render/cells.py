"""A column's values as short, harmless text."""

import math
from statistics import median

import pyarrow as pa

from tamis.formatting import escape_unprintable
from tamis.io.values import cast_to_text, get_vectors, is_number, is_vector

RULE_COLUMN = "tamis_rule"
WRAPPED_COLUMNS = {"tamis_reason", RULE_COLUMN}  # They are wrapped, not cut.
RESULT_COLUMNS = {
    f"tamis_{name}"
    for name in ("row", "share", "cluster", "score", "odd", "count", "precision", "recall")
}
_DIGITS = 4  # Significant digits of a typical value, or of the column's range if that is smaller.
_MAX_NUMBER_WIDTH = 18
_VECTOR_ENTRIES = 4
_MAX_TEXT_LENGTH = 400


def format_heading(name: str) -> str:
    """A column's name as people are shown it."""
    return (
        name.removeprefix("tamis_")
        if name in RESULT_COLUMNS | WRAPPED_COLUMNS
        else escape_unprintable(name)
    )


def format_column(name: str, cells: pa.ChunkedArray, typed: pa.ChunkedArray) -> list[str]:
    """Decimals rounded alike so that they line up; everything else as it was written."""
    if name == "tamis_share" and is_number(typed.type):
        return [f"{s:.1%}" if s >= 0.001 or s == 0 else "<0.1%" for s in typed.to_pylist()]
    if name in ("tamis_precision", "tamis_recall") and is_number(typed.type):
        return [_format_fraction(fraction) for fraction in typed.to_pylist()]
    if name == RULE_COLUMN and pa.types.is_string(typed.type):  # A cut rule would be another rule.
        return [escape_unprintable(rule or "") for rule in typed.to_pylist()]
    if name == "tamis_score" and is_number(typed.type):
        return ["" if s is None else f"{s:z.1f}" for s in typed.to_pylist()]
    if name == "tamis_odd":
        return ["yes" if odd else "no" for odd in typed.to_pylist()]
    if is_vector(typed.type):
        ellipsis = ", …" * (typed.type.list_size > _VECTOR_ENTRIES)
        starts = get_vectors(typed, typed.type.list_size)[:, :_VECTOR_ENTRIES].tolist()
        return [f"[{', '.join(f'{x:.3g}' for x in start)}{ellipsis}]" for start in starts]
    texts = [
        escape_unprintable((text or "")[:_MAX_TEXT_LENGTH])
        for text in cast_to_text(cells).to_pylist()
    ]
    if not pa.types.is_floating(typed.type):
        return texts
    values = typed.cast(pa.float64()).to_pylist()
    finite = {i: x for i, x in enumerate(values) if x is not None and math.isfinite(x)}
    decimals = _choose_decimals(list(finite.values()))
    for i, value in finite.items():
        fixed = f"{value:.{decimals}f}"
        is_readable = len(fixed) <= _MAX_NUMBER_WIDTH and (value == 0 or float(fixed) != 0)
        texts[i] = fixed if is_readable else f"{value:.{_DIGITS}g}"
    return texts


def _format_fraction(fraction: float | None) -> str:
    """A whole percentage, which is 100% only for exactly 1."""
    if fraction is None:
        return ""
    return ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def _choose_decimals(values: list[float]) -> int:
    """The fewest decimals that show what there is to see."""
    sizes = [abs(value) for value in values if value]
    if not sizes:
        return 0
    typical = min(median(sizes), (max(values) - min(values)) or math.inf, 1e300)
    max_decimals = max(0, _DIGITS - 1 - math.floor(math.log10(typical)))
    return next(
        (d for d in range(max_decimals) if all(round(v, d) == v for v in values)), max_decimals
    )
