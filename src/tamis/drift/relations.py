"""Tests of the relations between variables: correlations, and residuals of a pooled regression.

Every score is computed from the pooled rows, without their sides, so its permutation null holds.
"""

from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints
from tamis.drift.mean_maps import MIN_DENSITY_RATIO
from tamis.drift.significance import Evidence, compute_mean_p_value, compute_normal_tail, scan_cells

_RIDGE = 0.01  # Keeps the regression defined for collinear features of unit variance.
_RIDGE_PER_FEATURE = 1.0  # In rows: a unit prior on the total of the squared coefficients.
_MAX_RESIDUAL = 3.0  # In root mean squares. Outliers would otherwise dominate a mean.
_MAX_OUTSIDE_RATIO = 0.2  # A smaller change outside a group, relative to inside, counts as none.
_TAIL_WEIGHT = 0.2  # What the other four kinds leave of the significance level.
_TAIL_ROW_COUNTS = (16 * 1.5 ** np.arange(9)).astype(int)  # Fewer than 16 cannot be significant.
_CANDIDATE_COUNT = 3  # The highest z-scores of each kind get an accurate p-value.


class RelationChange(NamedTuple):
    """The strongest change in a relation, between the features `target` and `partner`.

    `kind` is "correlation", "level" (of the target, given all others), "spread" (of the same
    residual), "tail" (the share of its most extreme values, which `residuals` then marks with their
    sign), or "group" (the level within the rows of the indicator `partner`).
    `residuals` are those of the target, if the change has drift.
    """

    kind: str
    evidence: Evidence
    target: int
    partner: int
    residuals: Floats = np.empty(0)


def find_relation_change(
    features: Floats, owners: Ints, groups: Floats, group_owners: Ints, split: int, is_aligned: bool
) -> RelationChange:
    """Compare `features[:, :split]` with the other rows. The evidence is adjusted for all tests.

    `features` has one standardized feature per row, and `groups` one indicator per row. `owners`
    and `group_owners` give their variables, of which `owners` must have at least two. With
    `is_aligned`, a change of level in all rows is disregarded.
    """
    count = features.shape[1]
    correlations = (features @ features.T).astype(float) / count
    residuals = _compute_residuals(features, owners, correlations)
    limits = _MAX_RESIDUAL * np.sqrt(np.mean(residuals**2, axis=1, keepdims=True))
    clipped, constant = np.clip(residuals, -limits, limits), np.ones((1, count), np.float32)
    clipped -= clipped.mean(axis=1, keepdims=True)
    is_pair = owners[:, None] != owners
    aligned = clipped.copy()
    for part in np.split(aligned, [split], axis=1) if is_aligned else []:
        part -= part.mean(axis=1, keepdims=True)
    is_single = np.ones((len(owners), 1), bool)
    families = {
        "level": (clipped, constant, is_single & (not is_aligned), 0.25),
        "spread": (np.abs(clipped), constant, is_single, 0.1),
        "group": (aligned, groups, owners[:, None] != group_owners, 0.25),
        "correlation": (features, features, np.triu(is_pair), 0.2),
    }
    changes, strengths = [], {}
    for kind, (left, right, is_tested, weight) in families.items():
        if not is_tested.any():
            continue
        strengths[kind] = strength = _compute_squared_scores(left, right, split) * is_tested
        for index in np.argsort(-strength, axis=None)[: min(_CANDIDATE_COUNT, is_tested.sum())]:
            target, partner = divmod(int(index), len(right))
            p_value = compute_mean_p_value(left[target] * right[partner], split)
            effect = _compute_effect_size(kind, left[target], right[partner], split)
            evidence = Evidence(p_value, effect).adjust(weight / is_tested.sum())
            changes.append(RelationChange(kind, evidence, target, partner))

    # A changed variable also disturbs the residuals of its partners. It is told from them by
    # having the most changed correlations, beyond the largest that chance gives.
    pair_strengths = strengths["correlation"] + strengths["correlation"].T
    excesses = np.maximum(pair_strengths - 2 * np.log(len(owners)), 0).sum(axis=1)

    def compute_priority(change: RelationChange) -> tuple[bool, float]:
        strength = strengths[change.kind][change.target, change.partner]
        return change.evidence.has_drift, strength + excesses[change.target]

    for index, change in enumerate(changes):
        if change.kind == "correlation" and excesses[change.partner] > excesses[change.target]:
            changes[index] = change._replace(target=change.partner, partner=change.target)
    strengths["correlation"] = pair_strengths
    p_value = min(change.evidence.p_value for change in changes)
    best = max(changes, key=compute_priority)
    if not best.evidence.has_drift:
        tail = _scan_residual_tails(residuals, split)
        partners = (np.abs(correlations[tail.target]) + 1) * is_pair[tail.target]
        changes.append(tail._replace(partner=int(partners.argmax())))
        return min(changes, key=lambda each: (not each.evidence.has_drift, each.evidence.p_value))
    if best.kind in ("level", "spread"):
        partners = np.abs(correlations[best.target]) * is_pair[best.target] + is_pair[best.target]
        best = best._replace(partner=int(partners.argmax()))
        partner = int(pair_strengths[best.target].argmax())
        effect = _compute_effect_size(
            "correlation", features[best.target], features[partner], split
        )
        if best.kind == "spread" and excesses[best.target] and effect >= best.evidence.effect_size:
            best = RelationChange("correlation", Evidence(p_value, effect), best.target, partner)
    evidence = best.evidence._replace(p_value=p_value)
    return best._replace(evidence=evidence, residuals=clipped[best.target])


def find_changed_group(scores: Floats, groups: Floats, split: int) -> int | None:
    """Return the index of the indicator in `groups` outside which `scores` kept their level."""
    differences, errors = [], []
    for members in groups, 1 - groups:
        parts = np.split(members, [split], axis=1)
        counts = [np.maximum(part.sum(axis=1), 1e-9) for part in parts]
        differences.append(
            parts[1] @ scores[split:] / counts[1] - parts[0] @ scores[:split] / counts[0]
        )
        errors.append(scores.std() * np.sqrt(1 / counts[0] + 1 / counts[1]) + 1e-9)
    inside, outside = np.abs(differences)
    is_confined = outside <= np.maximum(_MAX_OUTSIDE_RATIO * inside, 2 * errors[1])
    contrasts = is_confined * (inside - outside) / np.hypot(*errors)
    index = int(contrasts.argmax())
    evidence = Evidence(2 * compute_normal_tail(contrasts[index])).adjust(1 / len(groups))
    return index if evidence.is_significant else None


def _scan_residual_tails(residuals: Floats, split: int) -> RelationChange:
    """Find a small subgroup that breaks a relation, among the extreme residuals of each feature."""
    count = residuals.shape[1]
    lengths, ordered = _TAIL_ROW_COUNTS[count > 2 * _TAIL_ROW_COUNTS], np.sort(residuals, axis=1)
    if not len(lengths):
        return RelationChange("tail", Evidence(), 0, 0)
    limits = np.hstack([ordered[:, lengths], ordered[:, -1 - lengths]])
    signs = np.repeat(np.array([-1, 1], np.float32), len(lengths))
    counts = np.empty((2, *limits.shape))
    for column, sign in enumerate(signs):
        is_extreme = (np.greater if sign > 0 else np.less)(residuals, limits[:, column, None])
        counts[:, :, column] = is_extreme[:, :split].sum(axis=1), is_extreme[:, split:].sum(axis=1)
    evidence, index = scan_cells(counts.reshape(2, -1), (split, count - split))
    target, column = divmod(index, len(signs))
    shares = counts[:, target, column] / (split, count - split)
    if shares.max() < MIN_DENSITY_RATIO * shares.min():  # A negligible shift can explain this.
        evidence = evidence._replace(effect_size=0.0)
    marks = signs[column] * (signs[column] * (residuals[target] - limits[target, column]) > 0)
    return RelationChange("tail", evidence.adjust(_TAIL_WEIGHT), target, 0, marks)


def _compute_residuals(features: Floats, owners: Ints, correlations: Floats) -> Floats:
    """Return each feature's residual from a ridge regression on those of all other variables."""
    ridge = _RIDGE + _RIDGE_PER_FEATURE * len(owners) / features.shape[1]
    precision = np.linalg.inv(correlations + ridge * np.eye(len(owners)))
    blocks = precision * (owners[:, None] == owners)
    return np.linalg.solve(blocks, precision).astype(np.float32) @ features


def _compute_squared_scores(left: Floats, right: Floats, split: int) -> Floats:
    """Return the squared z-score, between the sides, of the product of each pair of rows."""
    count = left.shape[1]
    first = (left[:, :split] @ right[:, :split].T).astype(float)
    means = (first + left[:, split:] @ right[:, split:].T) / count
    squares = np.square(left) @ np.square(right).T / count
    variances = np.maximum(squares - means**2, 1e-4 * squares + 1e-12)  # The float32 precision.
    return (first - split * means) ** 2 / (variances * split * (count - split) / (count - 1))


def _compute_effect_size(kind: str, left: Floats, right: Floats, split: int) -> float:
    """Return the change of a correlation, or of a residual in deviations of its variable."""
    products = left * right
    difference = abs(float(products[:split].mean() - products[split:].mean()))
    # A shift by d in a share s of the rows has the Hellinger distance of d * sqrt(s) in all.
    return difference / float(np.sqrt(right.mean())) if kind == "group" else difference
