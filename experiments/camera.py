"""A generator of FACT telescope events, fitted to real ones: python -m experiments.camera [PNG]

An event is a photon count for each of 1,440 hexagonal pixels. Its expectation is a background rate
for each pixel, times a level for the event, plus one shower: an elliptical Gaussian. The counts are
negative binomial, with a variance that is a fixed multiple of the mean.
"""

import sys
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

from benchmarks.data import data_path
from benchmarks.timing import heading, line
from tamis.kernels import histogram

SAMPLES = ("simulated", "observed")
PITCH = 9.5  # millimetres between neighbouring pixels
BINS = 50
#: How far a drawn shower strays from a fitted one, in each parameter of `shower`.
JITTER = np.array([0.15, 0.1, 0.1, PITCH / 2, 0, 0.05])


@cache
def pixels():
    """The pixels' positions in millimetres."""
    return np.loadtxt(data_path("fact/pixels.csv"), delimiter=",", skiprows=1)[:, 1:]


def real_events(sample):
    """The 114 "simulated" or 100 "observed" events of the FACT collaboration."""
    return np.load(data_path(f"fact/{sample}_counts.npy")).astype(float)


def shower(parameters):
    """The photons expected in each pixel, for one row of parameters or many.

    These are the logarithms of size, length and width, then the centre's radius and azimuth, and
    the angle between the long axis and the radius.
    """
    *logs, radius, azimuth, tilt = np.transpose(parameters)[..., None]
    size, length, width = np.exp(logs)
    offset = (pixels() @ [1, 1j] * np.exp(-1j * azimuth) - radius) * np.exp(-1j * tilt)
    shape = np.exp(-0.5 * ((offset.real / length) ** 2 + (offset.imag / width) ** 2))
    return size * shape * PITCH**2 * np.sqrt(3) / (4 * np.pi * length * width)


def fit_shower(counts, background, smoother):
    """The parameters of highest Poisson likelihood, searched from the brightest patch."""
    excess = smoother @ (counts - background)
    peak = pixels()[excess.argmax()] @ [1, 1j]
    start = [np.log(2 * excess.max()), np.log(1.5 * PITCH), np.log(0.7 * PITCH)]
    extent = np.log([PITCH / 3, 8 * PITCH])
    bounds = [(0, 12), extent, extent, (0, np.hypot(*pixels().T).max()), *[(None, None)] * 2]

    def loss(parameters):
        expected = background + shower(parameters)
        return np.sum(expected - counts * np.log(expected))

    return minimize(loss, [*start, abs(peak), np.angle(peak), 0], bounds=bounds, tol=1e-6).x


@dataclass(frozen=True)
class Camera:
    rates: np.ndarray  # each pixel's mean background
    drift: float  # the relative spread of the background's level between events
    dispersion: float  # a count's variance over its mean
    showers: np.ndarray  # the parameters of each real event's shower

    @classmethod
    def fit(cls, events):
        """Fit a shower to each event, and the background to the pixels that it leaves dark."""
        smoother = np.exp(-cdist(pixels(), pixels(), "sqeuclidean") / (2 * PITCH**2))
        rough = np.minimum(events, np.quantile(events, 0.99)).mean(axis=0) + 0.01
        showers = np.array([fit_shower(event, rough, smoother) for event in events])
        dark = np.ma.array(events, mask=shower(showers) > 0.05)
        dispersion = dark.var(axis=0, ddof=1).mean() / dark.mean()

        def true_variance(axis):
            """Of the means along an axis, less what counting noise explains."""
            noise = np.mean(dispersion * dark.mean() / dark.count(axis))
            return max(dark.mean(axis).var() - noise, 0)

        # Measured rates scatter more than true ones. Faulty pixels, far below the rest, stay put.
        rates = dark.mean(axis=0).filled(dark.mean())
        sound = rates > np.median(rates) / 2
        middle, spread = rates[sound].mean(), rates[sound].var()
        keep = np.sqrt(max(0, 1 - (rates.var() - true_variance(0)) / spread))
        rates = np.where(sound, middle + keep * (rates - middle), rates)
        return cls(rates, np.sqrt(true_variance(1)) / dark.mean(), dispersion, showers)

    def events(self, n, rng):
        """`n` new events. Each shower is a fitted one, jittered and turned about the middle."""
        showers = rng.normal(rng.choice(self.showers, n), JITTER)
        showers[:, 4] = rng.uniform(0, 2 * np.pi, n)
        expected = self.rates * rng.lognormal(0, self.drift, (n, 1)) + shower(showers)
        excess = self.dispersion - 1
        return rng.poisson(rng.gamma(expected / excess, excess)).astype(float)


@cache
def fitted(sample):
    """The camera that imitates a sample of real events."""
    return Camera.fit(real_events(sample))


def chi2_distance(a, b):
    """The chi-squared distance between histograms, row by row."""
    return np.sum((a - b) ** 2 / np.maximum(a + b, 1), axis=1)


def statistics(events):
    """Figures for each event, pixel or pair of events, by which samples can be compared."""
    a, b = np.triu_indices(len(events), 1)
    counted = histogram(events, BINS)
    patches = events @ (cdist(pixels(), pixels()) < 2.1 * PITCH)
    return {
        "Photons in an event": events.sum(axis=1),
        "Variance within an event": events.var(axis=1),
        "Empty pixels": np.sum(events == 0, axis=1),
        "Brightest pixel": events.max(axis=1),
        "Brightest patch of 19 pixels": patches.max(axis=1),
        "Mean of a pixel": events.mean(axis=0),
        "Euclidean distance of a pair": pdist(events),
        "χ² distance of a pair": chi2_distance(counted[a], counted[b]),
    }


def compare(sample):
    """Print the percentiles of real events beside their mean over ten generated samples."""
    real, rng = real_events(sample), np.random.default_rng(0)
    made = [statistics(fitted(sample).events(len(real), rng)) for _ in range(10)]
    heading(f"{sample.capitalize()} events: 10th, 50th, 90th percentile", "Real", "Generated")
    for name, values in statistics(real).items():
        groups = [values], [one[name] for one in made]
        figures = (np.percentile(group, [10, 50, 90], axis=1).mean(axis=1) for group in groups)
        line(name, *(", ".join(f"{x:.{int(x < 30)}f}" for x in three) for three in figures))


def draw(rows, path):
    """Save a picture with a row of events for each array in `rows`."""
    from matplotlib.figure import Figure

    figure = Figure((1.6 * len(rows[0]), 1.75 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]))
    for axes, event in zip(grid.flat, np.vstack(rows), strict=True):
        axes.scatter(*pixels().T, c=event, s=9, marker="H", linewidths=0)
        axes.set_title(f"0 to {event.max():.0f} photons", fontsize=8)
        axes.set_aspect(1)
        axes.set_axis_off()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    for name in SAMPLES:
        compare(name)
    if sys.argv[1:]:
        draw([fitted(name).events(6, np.random.default_rng(0)) for name in SAMPLES], sys.argv[1])
