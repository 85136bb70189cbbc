"""Near duplicates by comparing each row with all others, in float64."""

import numpy as np


def find_matches_naively(X, threshold, reference=None):
    """Map each matched row to its match and their cosine similarity."""
    Y = np.asarray(X if reference is None else reference, float)
    norms = np.linalg.norm(Y, axis=1)
    is_candidate = np.isfinite(norms) & (norms > 0)
    matches = {}
    for index, row in enumerate(np.asarray(X, float)):
        candidates = np.flatnonzero(is_candidate[: index if reference is None else None])
        if len(candidates) and np.isfinite(row).all() and row.any():
            cosines = Y[candidates] @ row / norms[candidates] / np.linalg.norm(row)
            best = np.flatnonzero(cosines >= cosines.max() - 1e-13)[0]
            if cosines[best] >= threshold - 1e-13:
                matches[index] = candidates[best], cosines[best]
                if reference is None:
                    is_candidate[index] = False
    return matches
