"""IDK², s-IDK² and k-IDK, one window and one sphere at a time."""

import numpy as np


def draw_samples(X, psi, t, rng):
    return [X[rng.choice(len(X), psi, replace=False)] for _ in range(t)]


def compute_feature_map(x, samples):
    """A 1 for the nearest sampled point of each sample, if `x` is within that point's radius."""
    out = np.zeros((len(samples), len(samples[0])))
    for i, sample in enumerate(samples):
        distances = np.linalg.norm(sample - x, axis=1)
        nearest = np.flatnonzero(distances <= distances.min() * (1 + 1e-14))[0]
        others = np.linalg.norm(sample - sample[nearest], axis=1)
        radius = min(others[others > 0], default=0)
        out[i, nearest] = distances[nearest] <= radius * (1 + 1e-14)
    return out.ravel()


def compute_mean_maps(X, starts, window, psi, t, rng):
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    samples = draw_samples(X, psi, t, rng)
    features = np.array([compute_feature_map(x, samples) for x in X])
    return np.array([features[start : start + window].mean(axis=0) for start in starts])


def compute_idk(maps, psi, t, rng):
    samples = draw_samples(maps, psi, t, rng)
    features = np.array([compute_feature_map(each, samples) for each in maps])
    return features @ features.mean(axis=0) / t


def compute_similarities(X, method, window, psi, psi2, t, k, seed):
    """One for each period or, for s-IDK², for each window."""
    rng = np.random.default_rng(seed)
    starts = range(0, len(X) - window + 1, 1 if method == "s-idk2" else window)
    maps = compute_mean_maps(X, starts, window, psi, t, rng)
    if method != "k-idk":
        return compute_idk(maps, psi2, t, rng)
    maps /= np.linalg.norm(maps, axis=1, keepdims=True)
    return np.array([np.sort(np.delete(maps, i, 0) @ own)[-k] for i, own in enumerate(maps)])


def compute_residuals(
    windows, window_starts, references, reference_starts, exclusion_zone, match_count, tolerance
):
    """What each window's closest matches, one from each stretch, leave of each bin."""
    residuals = np.zeros(windows.shape)
    for row, window in enumerate(windows):
        matches = []
        for segment, phases in enumerate(references):
            distances = ((phases - window) ** 2).sum(axis=1)
            if (
                abs(reference_starts[segment, best := distances.argmin()] - window_starts[row])
                >= exclusion_zone
            ):
                matches.append((distances[best], segment, best))
        for _, segment, best in sorted(matches)[:match_count]:
            error = np.abs(window - references[segment, best]) - tolerance[segment, best]
            residuals[row] += np.maximum(error, 0) ** 2 / match_count
    return residuals
