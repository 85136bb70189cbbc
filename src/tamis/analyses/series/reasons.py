"""Incidents and lengths of time, in words."""

import numpy as np

from tamis.compute import Floats
from tamis.formatting import format_numbers
from tamis.timeseries import Incident

_UNITS = ("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1)
_SAMPLE_STEPS = 100_003
_MAX_SPIKE_STEPS, _LEVEL_STEPS = 16, 27


def format_duration(seconds: float) -> str:
    """'7 days', '1 hour', '0.25 seconds'."""
    unit, size = next((each for each in _UNITS if seconds >= 0.999 * each[1]), _UNITS[-1])
    amount = f"{seconds / size:,.0f}" if seconds >= 100 * size else f"{seconds / size:.3g}"
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def explain_incidents(incidents: list[Incident], values: Floats) -> list[str]:
    """What is odd about each incident, in the units of its channel."""
    baseline = {each.channel: _compute_baseline(values[:, each.channel]) for each in incidents}
    return [
        _explain_incident(each, values[:, each.channel], baseline[each.channel])
        for each in incidents
    ]


def _compute_baseline(x: Floats) -> tuple[float, ...]:
    """Return the 5%, 50% and 95% quantiles, the interquartile range and the mean absolute step."""
    known = np.flatnonzero(~np.isnan(x))
    sampled = (
        known[1 :: 1 + len(known) // _SAMPLE_STEPS],
        known[: -1 : 1 + len(known) // _SAMPLE_STEPS],
    )
    shares = 0.05, 0.25, 0.5, 0.75, 0.95
    low, lower, median, upper, high = np.quantile(x[sampled[0]], shares, method="nearest").tolist()
    return low, median, high, upper - lower, float(np.abs(x[sampled[0]] - x[sampled[1]]).mean())


def _explain_shift(x: Floats, start: int) -> str:
    sides = x[:start][::-1], x[start:]
    before, after = (float(np.median(side[~np.isnan(side)][:_LEVEL_STEPS])) for side in sides)
    return "level shift from about {} to about {}".format(*format_numbers(before, after))


def _explain_incident(incident: Incident, x: Floats, baseline: tuple[float, ...]) -> str:
    low, median, high, interquartile_range, mean_step = baseline
    inside = x[incident.start : incident.end + 1]
    inside = inside[~np.isnan(inside)]
    if not len(inside):
        return "odd shape"
    minimum, level, maximum = np.quantile(inside, [0, 0.5, 1]).tolist()
    if incident.kind == "stuck" or (minimum == maximum and len(inside) > 8):
        return f"stuck at {format_numbers(level)[0]}"
    if incident.kind == "shift":
        return _explain_shift(x, incident.peak)
    if incident.kind == "relation":
        return f"about {format_numbers(level)[0]}, which does not fit the other channels"
    if incident.kind == "season" and len(inside) > _MAX_SPIKE_STEPS and low <= level <= high:
        return f"about {format_numbers(level)[0]}, which is unusual at this point of the cycle"
    if incident.kind in ("spike", "season") and len(inside) <= _MAX_SPIKE_STEPS:
        neighbors = x[max(0, incident.peak - 8) : incident.peak + 9]
        base = float(np.median(np.r_[neighbors[~np.isnan(neighbors)], level]))
        extreme = maximum if maximum - base > base - minimum else minimum
        extreme = maximum if maximum > high + (high - low) / 4 and minimum >= low else extreme
        return "{} to {} from about {}".format(
            "spike" if extreme > base else "dip", *format_numbers(extreme, base)
        )
    extreme, excess = (
        (maximum if maximum - high > low - minimum else minimum),
        max(maximum - high, low - minimum),
    )
    is_shifted = not low <= level <= high or abs(level - median) > 1.5 * interquartile_range
    if (is_shifted or incident.kind == "level") and abs(extreme - level) <= 2 * abs(level - median):
        direction = "high" if level > median else "low"
        return "{} level: about {}, against a median of {}".format(
            direction, *format_numbers(level, median)
        )
    description = "odd level" if incident.kind == "level" else "odd shape"
    if incident.kind == "roughness" and len(inside) > 1:
        description = (
            "unusually noisy" if np.abs(np.diff(inside)).mean() > mean_step else "unusually quiet"
        )
    if excess <= 0.1 * (high - low):
        return description
    return "{}, reaching {} (mostly {} to {})".format(
        description, *format_numbers(extreme, low, high)
    )
