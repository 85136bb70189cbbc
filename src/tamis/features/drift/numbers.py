"""The comparison of a column of numbers or dates."""

import math

import numpy as np

from tamis.compute import Floats
from tamis.drift.ranks import compare_ranks
from tamis.drift.significance import compute_share_effects
from tamis.features.drift.findings import ColumnComparison, Feature, Finding, format_shares
from tamis.io.values import format_quantities

_GROUP_SCORE = 0.67  # The normal score of the upper quartile.
_UNIT_QUANTILES = np.linspace(0.1, 0.9, 9)
_MIN_UNIT_FACTOR = 1.5  # Below miles to kilometers, and above common growth.
_UNIT_TOLERANCE = (
    0.25  # The relative misfit of scaled deciles, which is sampling noise at 100 rows.
)


def compare_numbers(name: str, values: Floats, split: int, is_date: bool) -> ColumnComparison:
    """Compare `values[:split]` with the rest. NaN is missing, and dates are Unix seconds."""
    is_present = ~np.isnan(values)
    present, count = values[is_present], int(is_present[:split].sum())

    def format_values(*values: float) -> list[str]:
        return format_quantities(is_date, *map(float, values))

    def describe_row(row: int) -> str:
        return f"{name} {format_values(values[row])[0] if is_present[row] else 'missing'}"

    if not 0 < count < len(present):
        return ColumnComparison([], [], [], describe_row)
    first, second = present[:count], present[count:]
    if _is_float32(first) != _is_float32(second) and np.abs(present).max() < 1e38 and not is_date:
        present = present.astype(np.float32).astype(float)  # The storage type is not a change.
    result = compare_ranks(present, count)
    low, high = result.bounds
    scores, region = np.zeros(len(values), np.float32), np.zeros(len(values), bool)
    scores[is_present], region[is_present] = result.scores, (low <= present) & (present <= high)

    def describe_level() -> str:
        medians = float(np.median(first)), float(np.median(second))
        text = "median about {} → {}".format(*format_values(*medians))
        means = np.sum(first / len(first)), np.sum(second / len(second))
        if (medians[1] - medians[0]) * np.sign(means[1] - means[0]) <= 0:
            text = "mean about {} → {}".format(*format_values(*means))
        return text if is_date else _describe_unit_change(first, second) + text

    def describe_spread() -> str:
        ends = format_values(*np.quantile(first, [0.05, 0.95]), *np.quantile(second, [0.05, 0.95]))
        text = "middle 90% about {} to {} → {} to {}".format(*ends)
        return text if is_date else _describe_unit_change(first, second) + text

    def describe_interval() -> str:
        start, stop = format_values(low, high)
        text = f"equal to {start}" if low == high else f"from {start} to {stop}"
        shares = format_shares(
            region[:split].sum() / len(first), region[split:].sum() / len(second)
        )
        return f"values {text}: about {shares}"

    def describe_values() -> str:
        distinct, codes = np.unique(present, return_inverse=True)
        parts = np.split(codes, [count])
        shares = np.array([np.bincount(part, None, len(distinct)) / len(part) for part in parts])
        index = compute_share_effects(*shares).argmax()
        value, text = format_values(distinct[index])[0], format_shares(*shares[:, index])
        return f"the shares of single values changed, most for {value}: about {text}"

    findings = [
        Finding("level", result.level, describe_level),
        Finding("spread", result.spread, describe_spread),
        Finding("shape", result.interval, describe_interval, region),
        Finding("shape", result.values, describe_values, is_fallback=True),
    ]
    groups = []
    for sign, word in (-1, "at most"), (1, "at least"):
        if (is_member := sign * scores > _GROUP_SCORE).any():
            bound = sign * (sign * values[is_member]).min()
            groups.append(Feature(f"{name} is {word} {format_values(bound)[0]}", is_member))
    features = [Feature(name, scores, None if is_date else values)] if scores.any() else []
    return ColumnComparison(findings, features, groups, describe_row)


def _is_float32(values: Floats) -> bool:
    """Return whether `values` have fractions and were evidently stored in single precision."""
    with np.errstate(over="ignore"):
        return bool((values == values.astype(np.float32)).all() and (values % 1).any())


def _describe_unit_change(first: Floats, second: Floats) -> str:
    """Return a prefix that states the factor between the sides, if one explains them."""
    if not (first.any() and second.any()):
        return ""
    before, after = (np.quantile(side[side != 0], _UNIT_QUANTILES) for side in (first, second))
    with np.errstate(all="ignore"):
        factor = np.abs(after).sum() / np.abs(before).sum()
        misfit = np.abs(after - factor * before).sum() / np.abs(after).sum()
        stretch = np.ptp(after) / np.ptp(before) / factor
        ratio = max(factor, 1 / factor)
    is_scaled = misfit <= _UNIT_TOLERANCE and 1 / _MIN_UNIT_FACTOR < stretch < _MIN_UNIT_FACTOR
    if not (is_scaled and _MIN_UNIT_FACTOR <= ratio < math.inf):
        return ""
    power = 10.0 ** round(math.log10(ratio))
    ratio = power if abs(ratio / power - 1) <= _UNIT_TOLERANCE / 2 else float(f"{ratio:.2g}")
    direction = "larger" if factor > 1 else "smaller"
    return f"about {ratio:,.10g} times {direction}, as if the unit changed: "
