"""psKC from rows to labels: a bounded sample, a search for psi and tau, and the other rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tamis.clustering.labels import NOISE, relabel_by_size
from tamis.clustering.pskc.growing import build_cell_index, grow_clusters
from tamis.clustering.pskc.refining import refine_clusters
from tamis.clustering.pskc.valleys import Valleys
from tamis.compute import Floats, Ints, as_rows, find_nearest, map_chunks
from tamis.errors import InputError
from tamis.kernels.isolation import NO_CELL, Cells, check_cells, draw_cells
from tamis.validation import check_count, check_positive

#: The most rows that are clustered. Further rows are assigned.
SAMPLE_ROWS = 4096
_PSIS = (4, 8, 16, 32, 64, 128, 256)
_TAUS_TIMES_PSI = tuple(2.0**power for power in range(-7, 4))  # a cell holds 1 / psi of the rows
_MIN_RHO = 1e-4


@dataclass(frozen=True, eq=False)
class Clusters:
    """`labels` has one entry for each row given: 0 for the largest cluster, and -1 for noise."""

    labels: Ints
    tau: float
    cells: Cells
    sample: Floats
    sample_codes: Ints
    sample_labels: Ints

    @property
    def psi(self) -> int:
        """The number of spheres in each partitioning."""
        return self.cells.psi

    def assign(self, X: Any) -> Ints:
        """For each row, the label of the nearest clustered row, or noise if they share no cell."""
        X = as_rows(X)
        labels = np.empty(len(X), np.intp)
        for rows, codes in self.cells.iterate_codes(X):
            neighbor_indices = find_nearest(X[rows], self.sample)[0]
            shares_cell = ((codes == self.sample_codes[neighbor_indices]) & (codes != NO_CELL)).any(
                axis=1
            )
            labels[rows] = np.where(shares_cell, self.sample_labels[neighbor_indices], NOISE)
        return labels


def find_clusters(
    X: Any,
    psi: int | None = None,
    tau: float | None = None,
    t: int = 100,
    rho: float = 0.1,
    seed: int = 0,
) -> Clusters:
    """Cluster `X` with psKC.

    A `psi` or `tau` of None takes the value whose clusters best follow the valleys of the density.
    When `tau` is chosen so, tiny clusters and sparse background count as noise.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers.
    psi, tau, t, rho
        As for `tamis.PSKC`.
    seed : int, default=0
        Seed of the sample and of the partitionings.

    Returns
    -------
    Clusters
        `labels` for the rows of `X`, and `assign` for other rows.
    """
    check_cells("sphere", _PSIS[-1] if psi is None else check_count("psi", psi, minimum=2), t)
    tau = None if tau is None else check_positive("tau", tau, below=1)
    if check_positive("rho", rho, below=1) < _MIN_RHO:
        raise InputError(f"rho must be at least {_MIN_RHO:g}, not {rho!r}")
    rng, X = np.random.default_rng(check_count("the seed", seed, minimum=0)), as_rows(X)
    if not len(X):
        raise InputError("there are no rows to cluster")
    sample = X[np.sort(rng.choice(len(X), min(len(X), SAMPLE_ROWS), replace=False))]
    trials = partial(_iterate_trials, sample, tau, t, float(rho), seed)
    if psi is None or tau is None:
        valleys = Valleys(sample)
        best = partial(max, key=lambda trial: valleys.compute_score(trial.labels))
        sizes = [psi] if psi else [each for each in _PSIS if 2 * each <= len(sample)] or [2]
        best_trial = best(map_chunks(lambda i: best(trials(sizes[i.start])), len(sizes), 1))
        labels = (
            valleys.remove_noise_clusters(best_trial.labels) if tau is None else best_trial.labels
        )
    else:
        best_trial = next(trials(psi))
        labels = best_trial.labels
    if len(X) > len(sample):
        all_labels = replace(best_trial, sample_labels=labels).assign(X)
        # Every sampled row is among the rest, so both are numbered by the sizes in all of X.
        numbered, numbers = relabel_by_size(all_labels), np.full(labels.max() + 2, NOISE)
        numbers[all_labels] = numbered
        return replace(best_trial, labels=numbered, sample_labels=numbers[labels])
    return replace(
        best_trial, labels=relabel_by_size(labels), sample_labels=relabel_by_size(labels)
    )


def _iterate_trials(
    X: Floats, tau: float | None, t: int, rho: float, seed: int, psi: int
) -> Iterator[Clusters]:
    """The clusters for each tau worth trying. A psi has the same cells, given or chosen."""
    cells = draw_cells(X, "sphere", psi, t, np.random.default_rng([psi, seed]))
    index = build_cell_index(cells.codes(X), cells.psi)
    for trial_tau in [tau] if tau else [each / psi for each in _TAUS_TIMES_PSI if each < psi]:
        labels = refine_clusters(index, grow_clusters(index, trial_tau, rho))
        yield Clusters(labels, trial_tau, cells, X, index.codes, labels)
