"""How clusters are numbered."""

import numpy as np

from tamis.compute import Ints

NOISE = -1


def relabel_by_size(labels: Ints) -> Ints:
    """The same clusters, numbered from 0 without gaps, the largest first. Noise stays noise."""
    numbered, kept = np.full(len(labels), NOISE), labels != NOISE
    _, compact, sizes = np.unique(labels[kept], return_inverse=True, return_counts=True)
    numbered[kept] = np.argsort(np.argsort(-sizes, kind="stable"))[compact]
    return numbered
