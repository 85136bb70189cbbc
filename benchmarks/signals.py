"""Signals with odd cycles planted in them, clean noise, and real series with labels."""

import json
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score

from benchmarks.data import data_path


class Signal(NamedTuple):
    """`values` in cycles that begin at `starts`, of which some are `odd`."""

    values: np.ndarray
    starts: np.ndarray
    odd: np.ndarray
    period: int

    def auc(self, scores):
        """The chance that an odd cycle's highest score beats a usual cycle's."""
        ranks, n = rankdata(np.maximum.reduceat(scores, self.starts)), self.odd.sum()
        return (ranks[self.odd].sum() - n * (n + 1) / 2) / (n * (len(ranks) - n))


def _drift(rng, n, length):
    """Smooth noise of unit size that changes over about `length` steps."""
    knots = rng.normal(size=int(n / length * 4) + 40)
    knots = gaussian_filter1d(knots, 2)
    return np.interp(np.arange(n) * 4 / length, np.arange(len(knots)), knots / knots.std())


def _bump(t, centre, width):
    return np.exp(-0.5 * ((t - centre) / width) ** 2)


def _box(t, start, stop, edge):
    return (np.tanh((t - start) / edge) - np.tanh((t - stop) / edge)) / 2


def _plant(rng, cycles, share):
    odd = np.zeros(cycles, bool)
    odd[1 + rng.choice(cycles - 2, max(1, round(share * cycles)), replace=False)] = True
    return odd


def _joined(parts, odd, period):
    starts = np.cumsum([0, *map(len, parts)])[:-1]
    return Signal(np.concatenate(parts), starts, odd, period)


def heartbeats(rng, period, cycles):
    """A varying rate, wander, breathing and bursts of noise. Ectopic beats of two forms recur."""
    odd = _plant(rng, cycles, rng.choice([0.01, 0.03, 0.08]))
    rate = 1 + rng.uniform(0.03, 0.12) * _drift(rng, cycles, 40) + rng.normal(0, 0.03, cycles)
    forms = rng.choice(["wide", "inverted", "early", "repolarised"], 2)
    beats = np.cumsum(rate * np.where(odd, rng.uniform(0.7, 0.85), 1) * (1 + 0.2 * np.roll(odd, 1)))
    t = np.arange(int((beats[-1] + 0.6) * period)) / period
    x, tall = np.zeros(len(t)), rng.uniform(0.1, 0.4)
    for beat, is_odd in zip(beats, odd, strict=True):
        p, r, s = (0.12, -0.19, 0.025), (1, 0, 0.013), (-0.25, 0.035, 0.013)
        waves = {
            "usual": [p, r, s, (tall, 0.3, 0.055)],
            "wide": [(0.9, 0, 0.035), (-0.3, 0.08, 0.03), (-0.3, 0.3, 0.07)],
            "inverted": [(0.2, -0.03, 0.015), (-0.8, 0.02, 0.028), (0.45, 0.28, 0.07)],
            "early": [(-0.1, -0.14, 0.02), r, s, (tall, 0.28, 0.05)],
            "repolarised": [p, r, s, (-0.12, 0.25, 0.07)],
        }[rng.choice(forms) if is_odd else "usual"]
        near = slice(max(0, int((beat - 0.5) * period)), int((beat + 0.7) * period))
        for height, place, width in waves:
            x[near] += height * rng.normal(1, 0.05) * _bump(t[near], beat + place, width)
    breath = np.sin(2 * np.pi * (t / 4.3 + 0.3 * _drift(rng, len(t), 10 * period)))
    x *= 1 + 0.08 * breath + 0.1 * _drift(rng, len(t), 60 * period)
    x += rng.uniform(0, 0.08) * breath + rng.uniform(0.03, 0.25) * _drift(rng, len(t), 5 * period)
    bursts = 1 + 3 * (_drift(rng, len(t), 4 * period) > 1.9)
    x += rng.uniform(0.008, 0.025) * bursts * rng.normal(size=len(t))
    starts = np.r_[0, (beats[1:] - 0.4 * np.diff(beats)) * period].astype(int)
    return Signal(x, starts, odd, period)


def load(rng, period, cycles):
    """Five working days and a weekend, through the seasons. A holiday looks like a Sunday."""
    odd, parts = _plant(rng, cycles, rng.choice([0.04, 0.12])), []
    t = np.linspace(0, 24, period // 7, endpoint=False)
    for week in range(cycles):
        work = np.array([1, 1, 1, 1, 0.93, 0.12, 0.04]) * rng.normal(1, 0.04, 7)
        if odd[week]:
            work[rng.choice(5, rng.choice([1, 1, 2]), replace=False)] = 0.05
        winter = np.cos(2 * np.pi * week / 52)
        work *= 1 + 0.1 * winter - 0.15 * (28 <= week % 52 < 32)
        days = [
            busy * (_box(t, rng.normal(7.5, 0.15), rng.normal(17, 0.2), 1) - _bump(t, 12.5, 1) / 9)
            + (0.1 + 0.06 * winter) * _bump(t, 19.5 - winter, 1.8)
            for busy in work
        ]
        parts.append(np.concatenate(days) + 0.08 * winter)
    signal = _joined(parts, odd, period)
    n = len(signal.values)
    noise = 0.04 * _drift(rng, n, period / 3) + 0.025 * _drift(rng, n, period / 60)
    return signal._replace(values=900 + 700 * (signal.values + noise + rng.normal(0, 0.015, n)))


def valves(rng, period, cycles):
    """A solenoid's current, with sharp edges and a kick in every cycle. Faults are small."""
    odd, parts = _plant(rng, cycles, 0.07), []
    for is_odd in odd:
        t = np.arange(int(period * rng.normal(1, 0.008))) / period
        on, off, notch = rng.normal([0.12, 0.5, 0.19], 0.004)
        fault = rng.choice(["notch", "dip", "slow", "bump", "spike"]) if is_odd else ""
        x = 1 - np.exp(-np.maximum(t - on, 0) / (0.055 if fault == "slow" else 0.03))
        x -= (fault != "notch") * rng.normal(0.25, 0.015) * _bump(t, notch, 0.012)
        x *= np.exp(-np.maximum(t - off, 0) / 0.012) * rng.normal(1, 0.025)
        x += 0.2 * _bump(t, off + 0.07, 0.015) - rng.uniform(0.2, 0.6) * _bump(t, off + 0.02, 0.002)
        x -= (fault == "dip") * 0.2 * _bump(t, rng.uniform(0.28, 0.45), 0.012)
        x += (fault == "bump") * 0.15 * _bump(t, rng.uniform(0.6, 0.9), 0.02)
        x += (fault == "spike") * 0.5 * _bump(t, rng.uniform(0.65, 0.9), 0.003)
        parts.append(np.round(100 * x + rng.normal(0, 1.5, len(t))))
    return _joined(parts, odd, period)


def sines(rng, period, cycles):
    """A sine in heavy noise. An odd cycle is weak, clipped, rippled, twice as fast or shifted."""
    odd, t = _plant(rng, cycles, 0.04), np.arange(period) / period
    x = np.sin(2 * np.pi * t)
    ripple, shift = 0.4 * np.sin(12 * np.pi * t), 0.6 * _box(t, 0.3, 0.7, 0.02)
    faults = [0.5 * x, np.clip(x, -1, 0.3), x + ripple, np.sin(4 * np.pi * t), x + shift]
    noise = rng.uniform(0.1, 0.4)
    parts = [rng.normal(faults[rng.integers(5)] if is_odd else x, noise) for is_odd in odd]
    return _joined(parts, odd, period)


def autoregressive(rng, period, cycles):
    """No cycle at all. In an odd stretch, the process has other coefficients or other noise."""
    odd, parts, past = _plant(rng, cycles, 0.04), [], np.zeros(2)
    faults = [(-0.3, 0.2, 1), (1.5, -0.8, 0.6), (0.6, 0.2, 2), (0.6, 0.2, 0.35)]
    for is_odd in odd:
        a, b, noise = faults[rng.integers(4)] if is_odd else (0.6, 0.2, 1)
        state = [a * past[-1] + b * past[-2], b * past[-1]]
        past = lfilter([1], [1, -a, -b], rng.normal(0, noise, period), zi=state)[0]
        parts.append(past)
    return _joined(parts, odd, period)


def breathing(rng, period, cycles):
    """Breaths of very uneven length and depth. An odd one is held, doubled or a deep sigh."""
    odd, parts = _plant(rng, cycles, 0.03), []
    pace, depth = np.exp(0.12 * _drift(rng, cycles, 15)), np.exp(0.15 * _drift(rng, cycles, 10))
    for i in range(cycles):
        fault = rng.choice(["held", "doubled", "sigh"]) if odd[i] else ""
        length = period * pace[i] * rng.normal(1, 0.07) * (1.6 if fault in ("held", "sigh") else 1)
        t = np.linspace(0, 1, int(length), endpoint=False)
        x = np.sin(np.pi * t ** rng.normal(0.75, 0.04)) ** 2
        x *= {"held": 0.1, "doubled": 1 - 0.8 * _bump(t, 0.4, 0.07), "sigh": 2.2}.get(fault, 1)
        parts.append(x * depth[i] * rng.normal(1, 0.08))
    signal = _joined(parts, odd, period)
    n = len(signal.values)
    noise = 0.2 * _drift(rng, n, 8 * period) + 0.015 * _drift(rng, n, period / 8)
    return signal._replace(values=signal.values + noise + rng.normal(0, 0.01, n))


def gestures(rng, period, cycles):
    """A random shape, warped anew in each cycle, and tampered with as in the UCR archive."""
    odd, parts, k = _plant(rng, cycles, 0.01), [], np.arange(1, 11)[:, None]
    sizes, phases = rng.normal(size=(10, 1)) / k, rng.uniform(0, 7, (10, 1))
    sizes /= np.linalg.norm(sizes)
    for is_odd in odd:
        t = np.linspace(0, 1, int(period * rng.normal(1, 0.04)), endpoint=False)
        t += rng.normal(0, 0.015) * np.sin(2 * np.pi * t)
        x = (sizes * rng.normal(1, 0.06, (10, 1)) * np.sin(2 * np.pi * k * t + phases)).sum(axis=0)
        x += rng.normal(0, 0.02, len(t))
        if is_odd:
            part = x[(start := int(rng.uniform(0.1, 0.55) * len(x))) : start + len(x) // 3]
            line, noise = np.linspace(part[0], part[-1], len(part)), rng.normal(0, 0.12, len(part))
            spike = part + 0.6 * (np.arange(len(part)) == 5)
            turned = line + (part - line)[::-1]
            part[:] = [line, part + noise, 2 * line - part, turned, spike][rng.integers(5)]
        parts.append(x)
    signal = _joined(parts, odd, period)
    return signal._replace(values=signal.values + 0.1 * _drift(rng, len(signal.values), 6 * period))


def requests(rng, period, cycles):
    """Counts with a daily cycle, a trend and a job each night. Outages, surges and bursts."""
    odd, parts, t = _plant(rng, cycles, 0.06), [], np.arange(period) / period
    for day, is_odd in enumerate(odd):
        rate = (30 + 100 * _box(t, 0.33, 0.8, 0.08)) * rng.normal(1 + 0.3 * day / cycles, 0.06)
        rate += rng.uniform(80, 140) * _bump(t, rng.normal(0.1, 0.003), 0.004)
        if is_odd:
            length, factor = [(0.08, 0.1), (0.25, 1.7), (0.01, 3)][rng.integers(3)]
            rate[np.abs(t - rng.uniform(0.4, 0.7)) <= length / 2] *= factor
        parts.append(rng.poisson(rate * rng.gamma(80, 1 / 80, period)).astype(float))
    return _joined(parts, odd, period)


#: The periods and numbers of cycles of each kind. The last three had no part in the design.
SIZES = {
    heartbeats: [(100, 1000), (128, 300), (250, 60), (360, 20)],
    load: [(168, 100), (336, 30), (672, 52), (2016, 8)],
    valves: [(200, 200), (1000, 15), (1000, 8), (2500, 20)],
    sines: [(50, 1000), (100, 100), (300, 30), (2500, 8)],
    autoregressive: [(50, 200), (100, 100), (500, 40), (1000, 12)],
    breathing: [(50, 400), (150, 60), (400, 100), (800, 15)],
    gestures: [(80, 500), (150, 70), (600, 40), (2000, 10)],
    requests: [(96, 120), (288, 14), (288, 60), (1440, 21)],
}


def suite(kind, seeds):
    """The signals of one kind, at each of its sizes."""
    for seed in seeds:
        for period, cycles in SIZES[kind]:
            yield kind(np.random.default_rng([seed, period, cycles]), period, cycles)


def nab():
    """Each series by name, with days as cycles. A day is odd if it touches a labelled window."""
    found = {}
    for name, windows in json.loads(data_path("nab/windows.json").read_text()).items():
        times, values = np.loadtxt(data_path(f"nab/{name}"), str, delimiter=",", skiprows=1).T
        times = times.astype("M8[s]")
        days, starts = np.unique(times.astype("M8[D]"), return_index=True)
        inside = sum((np.datetime64(a) <= times) & (times <= np.datetime64(b)) for a, b in windows)
        period = round(np.timedelta64(1, "D") / np.median(np.diff(times)))
        odd = np.maximum.reduceat(inside, starts) > 0
        found[name] = Signal(
            values.astype(float), starts, odd, min(period, len(times) // len(days))
        )
    return found


#: Series without anomalies, as functions of a generator and a length.
CLEAN_NOISE = {
    "Normal": lambda rng, n: rng.normal(size=n),
    "Student's t(3)": lambda rng, n: rng.standard_t(3, n),
    "Lognormal": lambda rng, n: rng.lognormal(size=n),
    "Sparse counts": lambda rng, n: rng.poisson(0.05, n),
    "Random walk": lambda rng, n: rng.normal(size=n).cumsum(),
}


class LabeledSeries(NamedTuple):
    """`values`, and for each step whether it is labelled anomalous."""

    values: np.ndarray
    labels: np.ndarray

    def compute_precision(self, scores):
        """Return the point-wise average precision of `scores`."""
        return average_precision_score(self.labels, scores)


def load_labeled(name):
    """Return the series of the data set "kpi" or "smd", in the order of their file names."""
    files = map(np.load, sorted(data_path(name).glob("*.npz")))
    return [LabeledSeries(file["value"], file["label"] > 0) for file in files]
